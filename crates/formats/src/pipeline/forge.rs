//! The forge as a pipeline sees it: its variables, and each step's rights.

use wavelock_core::forge::{Forge, Kind, Resource, Rights};

use super::compiler::Compiler;
use super::personas::Persona;
use crate::shape::Shape;
use crate::suggestion::suggest;
use crate::yaml::Node;

const OFF: [&str; 2] = ["local", "none"];

pub(super) const KIND: Shape = Shape::Valid("a kind of forge", |name| {
    let (name, known) = (name.to_lowercase(), Kind::KNOWN.map(Kind::name).into_iter().chain(OFF));
    let is_known = name.is_empty() || known.clone().any(|known| known == name);
    is_known.then_some(()).ok_or_else(|| suggest(&name, known, ""))
});

pub(super) const SCOPES: Shape = Shape::List(&Shape::Valid("`RESOURCE:LEVEL`", |text| scope(text).map(drop)));

/// The resource, and whether it may be written.
fn scope(text: &str) -> Result<(Resource, bool), String> {
    let text = text.to_lowercase();
    let (name, level) = text.split_once(':').ok_or("write it like `issues:write`")?;
    let resource = Resource::ALL.into_iter().find(|resource| resource.name() == name.trim());
    let resource = resource.ok_or_else(|| suggest(name, Resource::ALL.map(Resource::name), ""))?;
    match level.trim() {
        "read" => Ok((resource, false)),
        "write" | "admin" => Ok((resource, true)),
        other => Err(suggest(other, ["read", "write", "admin"], "")),
    }
}

/// `remote` is the forge that the repository's remote points to.
pub(super) fn of_project(manifest: &Node, remote: Option<&Forge>) -> Option<Forge> {
    let Some(name) = manifest.at("metadata.forge").text() else { return remote.cloned() };
    let kind = Kind::KNOWN.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))?;
    Some(Forge { kind, ..remote.cloned().unwrap_or_default() })
}

impl Compiler<'_> {
    /// The value of `forge.KEY`.
    pub(super) fn forge_variable(&self, key: &str) -> Option<String> {
        let Forge { kind, host, owner, repo, .. } = &self.plan.forge.clone().unwrap_or_default();
        Some(String::from(match key {
            "type" | "prefix" if self.plan.forge.is_none() => "local",
            "type" => kind.name(),
            "prefix" => kind.prefix(),
            "cli_tool" => kind.cli(),
            "pr_term" => kind.pull_words().0,
            "pr_command" => kind.pull_words().1,
            "host" => host,
            "owner" => owner,
            "repo" => repo,
            _ => return None,
        }))
    }

    pub(super) fn forge_rights(&mut self, step: &Node, persona: Option<&Persona<'_>>) -> Rights {
        self.require_forge(step, persona.is_some());
        let scopes = persona.map_or(&[][..], |persona| persona.node.get("token_scopes").items());
        let writable =
            scopes.iter().filter_map(|item| scope(item.text()?).ok()).filter(|(_, writes)| *writes);
        let outcomes = step.get("outcomes").items();
        let creates = outcomes.iter().filter_map(|outcome| match outcome.get("type").text()? {
            "pr" => Some(Resource::Pulls),
            "issue" => Some(Resource::Issues),
            _ => None,
        });
        Rights {
            ceiling: (!scopes.is_empty()).then(|| writable.map(|(resource, _)| resource).collect()),
            has_outcomes: !outcomes.is_empty(),
            creates: creates.collect(),
        }
    }

    /// Without a forge its tool has no name, and the step would run a command with the first word missing.
    fn require_forge(&mut self, step: &Node, has_persona: bool) {
        let (lack, remedy) = match &self.plan.forge {
            Some(forge) if forge.kind != Kind::Unknown => return,
            Some(_) => {
                ("the remote's kind is not known", "set `metadata.forge` in wave.yaml, such as `gitlab`")
            }
            None if self.manifest.at("metadata.forge").is_set() => {
                ("`metadata.forge` turns forges off", "remove that key from wave.yaml")
            }
            None => ("the repository has no remote", "add one with `git remote add origin URL`"),
        };
        let uses = |node: &Node, name: &str| {
            let inside = node.text().unwrap_or_default().split("{{").skip(1);
            inside.filter_map(|rest| rest.split_once("}}")).any(|(used, _)| used.trim() == name)
        };
        let code = [step.get("script"), step.at("exec.source")];
        let needing =
            code.into_iter().find(|node| uses(node, "forge.cli_tool") || uses(node, "forge.pr_command"));
        let persona = Some(step.get("persona")).filter(|node| !has_persona && uses(node, "forge.type"));
        if let Some(node) = needing.or(persona) {
            self.errors.add(&node.span, format!("this step needs a forge, and {lack}"), remedy);
        }
    }
}
