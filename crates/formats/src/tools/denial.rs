//! What the agent and the user are told when a call is refused.

use wavelock_core::{Policy, Topic};

use super::FILE_TOOLS;
use super::rule::{Rule, host};
use crate::diagnostics::printable;
use crate::shell::Doubt;

const MAX_QUOTED: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// For the agent: what was refused, by which rule, and what it may do instead.
    pub reason: String,
    /// For the user: the one line that would allow it.
    pub remedy: String,
}

impl Denial {
    pub(super) fn denied(policy: &Policy, rule: &Rule<'_>, tool: &str, argument: &str) -> Self {
        let (call, written) = (call(tool, argument), rule.written);
        let explained = format!("deny {written}");
        let reason = policy.reasons.iter().find(|why| why.topic == Topic::Tools && why.rule == explained);
        let place = reason.map(|why| format!(" ({})", why.source)).unwrap_or_default();
        Self {
            reason: format!(
                "{call} is refused by the deny rule `{written}`. Go on without it, and say in your final \
                 message if the task needs it."
            ),
            remedy: format!("to allow it, remove `{written}` from `deny`{place}"),
        }
    }

    pub(super) fn unlisted(policy: &Policy, tool: &str, argument: &str) -> Self {
        let (near, far): (Vec<_>, Vec<_>) =
            policy.allowed_tools.iter().map(String::as_str).partition(|rule| Rule::new(rule).names(tool));
        let allowed = if near.is_empty() { far } else { near }.join(", ");
        let narrowed = match tool {
            "Bash" => command_prefix(argument),
            "WebFetch" => host(argument).map(|host| format!("domain:{host}")),
            _ => FILE_TOOLS.contains(&tool).then(|| globset::escape(argument)),
        };
        let narrowed = narrowed.filter(|argument| (1..=MAX_QUOTED).contains(&argument.len()));
        let rule = narrowed.map_or(brief(tool), |argument| printable(&format!("{tool}({argument})")));
        Self {
            reason: format!(
                "{} matches no allow rule. You may use: {}.",
                call(tool, argument),
                brief(&allowed)
            ),
            remedy: format!("to allow it, add `{rule}` to the persona's `allowed_tools`"),
        }
    }

    pub(super) fn unreadable(doubt: &Doubt) -> Self {
        let (why, instead) = match doubt {
            Doubt::Syntax => {
                ("it cannot be parsed, or is too large", "Check its quotes and brackets, or split it up.")
            }
            Doubt::Computed => ("what it runs is computed", "Write the command's name out."),
            Doubt::Piped => ("a shell would run code from its input", "Run those commands directly."),
        };
        Self {
            reason: format!("This command cannot be checked against the Bash rules: {why}. {instead}"),
            remedy: "to allow it, have `Bash` in `allowed_tools` and no `Bash` rule in `deny`".into(),
        }
    }
}

/// The program, and its subcommand if it seems to have one.
fn command_prefix(command: &str) -> Option<String> {
    let mut words = command.split_whitespace();
    let program = words.next().filter(|program| !program.contains('='))?;
    Some(match words.next().filter(|word| word.chars().all(|c| c.is_ascii_lowercase())) {
        Some(subcommand) => format!("{program} {subcommand} *"),
        None => format!("{program} *"),
    })
}

fn call(tool: &str, argument: &str) -> String {
    match argument {
        "" => format!("`{}`", brief(tool)),
        _ => format!("`{}({})`", brief(tool), brief(argument)),
    }
}

/// Cut between words, since half of a secret would escape masking.
fn brief(text: &str) -> String {
    if text.len() <= MAX_QUOTED {
        return printable(text);
    }
    let end = text[..text.floor_char_boundary(MAX_QUOTED)].rfind(' ').map_or(0, |space| space + 1);
    printable(&format!("{}...", &text[..end]))
}
