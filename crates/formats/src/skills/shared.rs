//! What a project keeps for every agent, and what of that a run leaves out.

use serde_json::Value;
use wavelock_core::RelPath;
use wavelock_core::kit::SharedKit;

use super::{Loader, servers};
use crate::diagnostics::{Diagnostics, printable};
use crate::source::{Source, Span};

const SKILLS: &str = ".claude/skills";

/// Keys of Claude Code's settings, and what has their effect here.
const SETTINGS: [(&str, &str); 5] = [
    ("hooks", "a persona's `hooks`"),
    ("permissions", "a persona's `permissions`"),
    ("env", "`runtime.sandbox.env_passthrough`"),
    ("model", "a persona's `model`"),
    ("enabledPlugins", "a persona's `skills` and `mcp`"),
];

const OTHER_SETTINGS: [&str; 5] =
    [".codex/config.toml", ".gemini/settings.json", "opencode.json", "opencode.jsonc", ".opencode"];

impl Loader<'_> {
    /// Nobody asked for these by name, so one with a fault is left out and stops nothing.
    pub(crate) fn share(&mut self) {
        let mut shared = SharedKit::default();
        for name in self.names(SKILLS) {
            let errors = &mut Diagnostics::default();
            let skill =
                Loader { files: self.files, plan: self.plan, errors }.skill(&name, &Span::NOWHERE, &[SKILLS]);
            match skill.filter(|_| errors.is_empty()) {
                Some(skill) => shared.skills.push(skill),
                None => shared.left_out.push(printable(&format!(
                    "the skill `{name}`, which cannot be read (`skills: [{name}]` on a persona shows why)"
                ))),
            }
        }
        for kind in ["commands", "agents"] {
            let dir = RelPath::new(&format!(".claude/{kind}")).expect("a plain path");
            match self.files.on_disk(&dir).is_dir().then(|| self.freeze(&dir, &Span::NOWHERE)) {
                Some(Ok(files)) => shared
                    .files
                    .extend(files.into_iter().map(|(name, file)| (format!("{kind}/{name}"), file))),
                Some(Err(_)) => {
                    shared.left_out.push(format!("`{dir}`, which is too large or leads out of the project"))
                }
                None => {}
            }
        }
        let read = |path: &str| Source::read(&self.files.on_disk(path), path).ok();
        let servers = read(servers::FILE).and_then(|source| servers::servers_in(&source.text).ok());
        shared.servers =
            servers.iter().flat_map(|servers| servers.keys()).map(|name| printable(name)).collect();
        for file in [".claude/settings.json", ".claude/settings.local.json"] {
            let Some(source) = read(file) else { continue };
            let settings: Value = serde_json::from_str(&source.text).unwrap_or_default();
            let set = SETTINGS.iter().filter(|(key, _)| settings.get(key).is_some());
            shared
                .left_out
                .extend(set.map(|(key, instead)| format!("`{key}` in {file} (use {instead} in wave.yaml)")));
        }
        let others = OTHER_SETTINGS.iter().filter(|path| self.files.on_disk(path).exists());
        shared.left_out.extend(
            others.map(|path| {
                format!("{path} (use a persona's `mcp`, `hooks` and `permissions` in wave.yaml)")
            }),
        );
        if self.files.on_disk("CLAUDE.local.md").exists() {
            shared
                .left_out
                .push("CLAUDE.local.md (put what agents need in CLAUDE.md or a persona's prompt)".into());
        }
        self.plan.requirements.shared = shared;
    }
}
