//! The paths that no step may change, whatever language its plan came from.

use std::collections::BTreeSet;

use wavelock_core::{LAYOUT_DIRS, Pattern, RelPath};

use crate::files::Files;

const IN_LAYOUT: &[&str] = &[
    "pipelines",
    "personas",
    "contracts",
    "schemas",
    "prompts",
    "skills",
    "tests",
    "records",
    "project-profile.json",
    "projects/*/project-profile.json",
    "trusted-signers",
    "adhoc/runs/*/wave-0.md",
    "adhoc/runs/*/*.json",
];

const RULES: &[&str] = &[
    "wave.yaml",
    "wave.config.json",
    "skills/*/SKILL.md",
    ".claude/skills",
    ".claude/commands",
    ".claude/agents",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex",
    ".gemini/settings.json",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".mcp.json",
    "docs/plans/waves/wave-*.md",
    "docs/agents/*-role.md",
    "docs/evals/benchmark-catalog.json",
];

const COMMIT_HOOKS: &[&str] = &[
    ".husky",
    ".githooks",
    ".pre-commit-config.yaml",
    ".lefthook",
    ".lefthook.*",
    ".lefthook-local.*",
    "lefthook.*",
    "lefthook-local.*",
];

const CI: &[&str] = &[
    ".github/workflows",
    ".github/actions",
    ".gitlab-ci.yml",
    ".circleci",
    ".ci",
    "Jenkinsfile",
    ".gitea/workflows",
    ".forgejo/workflows",
    ".buildkite",
    ".travis.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
    ".woodpecker*",
];

/// Whether `path` is, or lies under, what vouches for a change. No `write` list lifts that.
pub(crate) fn is_never_lifted(path: &RelPath) -> bool {
    let path = path.as_str().to_lowercase();
    let mut parts = path.split('/');
    parts.next().is_some_and(|dir| LAYOUT_DIRS.contains(&dir))
        && matches!(parts.next(), Some("records" | "trusted-signers"))
}

/// What is always protected, and the files that one plan relies on.
pub(crate) fn patterns(relied_on: &BTreeSet<RelPath>) -> Vec<Pattern> {
    let in_layout =
        LAYOUT_DIRS.iter().flat_map(|dir| IN_LAYOUT.iter().map(move |name| format!("{dir}/{name}")));
    let globs = [RULES, COMMIT_HOOKS, CI].concat().into_iter().map(String::from).chain(in_layout);
    let mut patterns: BTreeSet<_> = globs.map(|glob| Pattern::new(&glob).expect("a valid glob")).collect();
    patterns.extend(relied_on.iter().map(Pattern::literal));
    patterns.into_iter().collect()
}

impl Files {
    /// The file that a command runs is part of the rules.
    pub(crate) fn protect_executed(&mut self, code: &str, dir: &RelPath) {
        for path in crate::shell::executed_files(code, dir) {
            if !self.on_disk(&path).is_dir() {
                self.rely_on(&path);
            }
        }
    }
}
