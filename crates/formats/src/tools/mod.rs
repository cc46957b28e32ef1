//! The one evaluator of tool rules, for every runtime. The rules guide; the walls enforce.

mod denial;
mod matcher;
mod rule;

use wavelock_core::Policy;

pub use crate::skills::{body as without_front_matter, server as mcp_server, servers_in as mcp_servers_in};
pub use denial::Denial;
pub(crate) use matcher::check_matcher;
pub use matcher::matches;
pub(crate) use rule::Rule;
use rule::Side;

use crate::shell::{Doubt, Reading};

/// The write scope decides these.
pub(crate) const WRITERS: [&str; 2] = ["Write", "Edit"];

/// Their argument is a path.
pub(crate) const FILE_TOOLS: &[&str] =
    &["Read", "Glob", "Grep", "LS", "NotebookRead", "Write", "Edit", "MultiEdit", "NotebookEdit"];

const SEARCHERS: [&str; 3] = ["Glob", "Grep", "LS"];

/// They touch only the agent's own session.
const BOOKKEEPING: &[&str] = &[
    "TodoRead",
    "TodoWrite",
    "ToolSearch",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
    "BashOutput",
    "KillBash",
    "KillShell",
    "EnterPlanMode",
    "ExitPlanMode",
    "StructuredOutput",
];

/// `tool` is in Claude Code's vocabulary. `argument` is the command for Bash, the URL for WebFetch, and
/// for file tools a normalised path: from the project's root if it is inside, else absolute.
pub fn decide(policy: &Policy, tool: &str, argument: &str) -> Result<(), Denial> {
    let binds_search =
        |rule: &Rule<'_>| SEARCHERS.contains(&tool) && rule.names("Read") && rule.argument.is_some();
    let denied: Vec<_> =
        rules(&policy.denied_tools).filter(|rule| rule.names(tool) || binds_search(rule)).collect();
    let allowed: Vec<_> = rules(&policy.allowed_tools).filter(|rule| rule.names(tool)).collect();
    let is_open = policy.allowed_tools.is_empty()
        || BOOKKEEPING.contains(&tool)
        || allowed.iter().any(|rule| rule.argument.is_none());
    if is_open && denied.is_empty() {
        Ok(())
    } else if tool == "Bash" {
        decide_code(policy, &denied, (!is_open).then_some(&allowed), argument)
    } else if let Some(rule) = denied.iter().find(|rule| rule.covers(tool, argument, Side::Deny)) {
        Err(Denial::denied(policy, rule, tool, argument))
    } else if is_open || allowed.iter().any(|rule| rule.covers(tool, argument, Side::Allow)) {
        Ok(())
    } else {
        Err(Denial::unlisted(policy, tool, argument))
    }
}

/// Whether the policy has any rule that could refuse a tool other than Write and Edit.
pub fn restricts(policy: &Policy) -> bool {
    let allows_all = policy.allowed_tools.is_empty()
        || rules(&policy.allowed_tools).any(|rule| rule.tool == "*" && rule.argument.is_none());
    !allows_all || rules(&policy.denied_tools).any(|rule| !WRITERS.contains(&rule.tool))
}

fn rules(written: &[String]) -> impl Iterator<Item = Rule<'_>> {
    written.iter().map(|rule| Rule::new(rule))
}

/// `allowed` is absent if any command is.
fn decide_code(
    policy: &Policy,
    denied: &[Rule<'_>],
    allowed: Option<&[Rule<'_>]>,
    code: &str,
) -> Result<(), Denial> {
    let reading = Reading::of(code);
    for rule in denied {
        let matches = rule.commands();
        let commands = reading.commands.iter();
        let spellings = commands.flat_map(|command| command.disguised.iter().chain([&command.text]));
        let compounds = reading.compounds.iter().filter(|_| rule.spans_commands() || rule.argument.is_none());
        if let Some(found) = spellings.chain(compounds).find(|text| matches(text)) {
            return Err(Denial::denied(policy, rule, "Bash", found));
        }
    }
    if allowed.is_some_and(<[_]>::is_empty) {
        let first = reading.commands.iter().find(|command| !command.is_harmless).or(reading.commands.first());
        return Err(Denial::unlisted(policy, "Bash", first.map_or("", |command| &command.text)));
    }
    if let Some(doubt) = &reading.doubt {
        return Err(Denial::unreadable(doubt));
    }
    let may_be_denied = |rule: &Rule<'_>| {
        let texts = reading.compounds.iter().chain(reading.commands.iter().map(|command| &command.text));
        rule.is_completed_by(&reading.computed) || rule.is_mentioned_in(texts)
    };
    if !reading.computed.is_empty() && (allowed.is_some() || denied.iter().any(may_be_denied)) {
        return Err(Denial::unreadable(&Doubt::Computed));
    }
    let Some(allowed) = allowed else { return Ok(()) };
    let tests: Vec<_> = allowed.iter().map(Rule::commands).collect();
    let mut commands = reading.commands.iter().filter(|command| !command.is_harmless);
    match commands.find(|command| !tests.iter().any(|matches| matches(&command.text))) {
        Some(command) => Err(Denial::unlisted(policy, "Bash", &command.text)),
        None => Ok(()),
    }
}
