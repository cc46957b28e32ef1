//! A spec as Markdown. Whatever a person or a planner wrote goes through `line` or `quoted`, and so never starts
//! a line of the page: it cannot open a section, close a prompt or add an owned path.

use wavelock_core::claims::SCALES;

use super::cast;
use super::spec::{Spec, Worker};
use crate::diagnostics::printable;
use crate::profile::Profile;
use crate::waves::Role;
use crate::waves::config::Config;

fn line(text: &str) -> String {
    printable(&text.trim().replace('\r', "").replace(['\u{85}', '\u{2028}', '\u{2029}'], " "))
}

pub(super) fn quoted(text: &str) -> String {
    let text = text.trim().replace("\r\n", "\n");
    let lines = text.split(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']);
    lines.map(|line| format!("> {}", printable(line)).trim_end().to_owned() + "\n").collect()
}

fn bullets(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().map(|item| format!("- {}\n", line(item.as_ref()))).collect()
}

/// Nothing if there are no items.
pub(super) fn section(heading: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    match bullets(items) {
        list if list.is_empty() => list,
        list => format!("\n{heading}\n\n{list}"),
    }
}

pub(super) fn pair(key: &str, value: &str) -> Option<String> {
    (!value.trim().is_empty()).then(|| format!("{key}: {}", value.trim()))
}

pub(super) fn write(spec: &Spec, cast: &[Worker], config: &Config, profile: &Profile) -> String {
    // The commit message is looked for anywhere, and ends at a backtick.
    let (title, message) =
        (line(&spec.title).replace("**", r"\*\*"), line(&spec.commit_message).replace('`', "'"));
    let context7 = [pair("bundle", &spec.context7.bundle), pair("query", &spec.context7.query)];
    let deploys = cast.iter().any(|member| matches!(member.role(), Role::Infra | Role::Deploy));
    let chosen = &spec.deploy_environment;
    let environments =
        profile.deploy_environments.iter().filter(|_| deploys || !chosen.is_empty()).map(|it| {
            let is_default = if chosen.is_empty() { it.is_default } else { it.id == *chosen };
            format!("{}: {}{}", it.id, it.kind, if is_default { " default" } else { "" })
        });
    let promotions =
        spec.component_promotions.iter().map(|it| format!("{}: {}", it.component_id, it.target_level));
    let head = [
        format!("# Wave {} - {title}\n\n**Commit message**: `{message}`\n", spec.number()),
        section(
            "## Project profile",
            spec.oversight_mode.and_then(|mode| pair("oversight-mode", mode.name())),
        ),
        section("## Deploy environments", environments),
        section("## Component promotions", promotions),
        section("## Context7 defaults", context7.iter().flatten()),
        section("## Eval targets", &spec.eval_targets),
    ];
    head.into_iter().chain(cast.iter().map(|member| agent(spec, member, config))).collect()
}

fn agent(spec: &Spec, member: &Worker, config: &Config) -> String {
    let has_capability = member.builds() && member.role() != Role::Implementation;
    let declares_docs = config.requires("Context7Declarations", spec.number());
    let mut contract = Vec::from_iter(&member.exit_contract);
    contract.sort_by_key(|(key, _)| SCALES.iter().position(|(known, _)| known == key));
    [
        format!("\n## Agent {}: {}\n", line(&member.agent_id), line(&member.title)),
        section("### Role prompts", member.role_prompt(config).map(|path| path.to_string())),
        section("### Executor", pair("profile", &member.executor_profile)),
        section("### Context7", pair("bundle", &spec.context7.bundle).filter(|_| declares_docs)),
        section("### Capabilities", has_capability.then(|| member.role().name())),
        section(
            "### Deploy environment",
            Some(&member.deploy_environment).filter(|id| !id.trim().is_empty()),
        ),
        section("### Components", &member.components),
        section("### Deliverables", &member.deliverables),
        section("### Proof artifacts", cast::proof(spec, member, config)),
        section("### Exit contract", contract.into_iter().filter_map(|(key, value)| pair(key, value))),
        format!("\n### Prompt\n\n```text\n{}```\n", prompt(spec, member, config)),
    ]
    .concat()
}

fn prompt(spec: &Spec, member: &Worker, config: &Config) -> String {
    let mut parts = Vec::new();
    if member.builds() {
        let brief = match member.role() {
            Role::Research => {
                "Find out what is asked below, and write down what you found, with its evidence."
            }
            _ => spec.template().brief,
        };
        parts.extend([format!("{brief}\n"), format!("Goal:\n{}", quoted(&member.goal))]);
    } else {
        parts.push(format!("{}\n", member.goal));
        let goal = |it: &Worker| format!("The goal of agent {}:\n{}", line(&it.agent_id), quoted(&it.goal));
        parts.extend(spec.agents.iter().map(goal));
    }
    if !member.validation_command.trim().is_empty() {
        parts.push(format!("Before you finish, this must pass:\n{}", quoted(&member.validation_command)));
    }
    parts.extend(pair("Read first", &config.required_references().join(", ")).map(|it| line(&it) + "\n"));
    parts.push(format!("File ownership (only touch these paths):\n{}", bullets(&member.owned_paths)));
    parts.join("\n")
}
