//! Which tool calls a persona's hook is for.

use regex::Regex;
use wavelock_core::Policy;

/// `Tool(ARGUMENT)`, as opposed to a regular expression for tools' names.
fn is_rule(matcher: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric());
    matcher == "*" || matcher.ends_with(')') && matcher.split_once('(').is_some_and(|(tool, _)| is_name(tool))
}

fn names(matcher: &str) -> Result<Regex, regex::Error> {
    Regex::new(&format!("^(?i:{matcher})$"))
}

/// The error says how to correct it.
pub(crate) fn check_matcher(matcher: &str) -> Result<(), String> {
    (is_rule(matcher) || names(matcher).is_ok()).then_some(()).ok_or_else(|| {
        "write a rule such as `Bash(git commit*)`, or a regular expression such as `Write|Edit`".into()
    })
}

/// A hook is a guard, so a rule matches whatever it would deny.
pub fn matches(matcher: &str, tool: &str, argument: &str) -> bool {
    if is_rule(matcher) {
        super::decide(&Policy { denied_tools: vec![matcher.into()], ..Policy::default() }, tool, argument)
            .is_err()
    } else {
        names(matcher).is_ok_and(|names| names.is_match(tool))
    }
}
