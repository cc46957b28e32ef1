//! What a step may change, reach and spend.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::GlobSet;
use serde::{Deserialize, Serialize};

use crate::budget::Limit;
use crate::pattern::{covers, set};
use crate::{Destination, Pattern, RelPath, Template, setup};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// What the step may change, besides its declared artifacts. Empty means artifacts only.
    pub write: Vec<Pattern>,
    /// Gives a JSON array of paths. Of `write`, only those stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confined_to: Option<Template>,
    /// Beats `write`.
    pub deny_write: Vec<Pattern>,
    /// Protected paths that the step's `write` list names. A change to one is held.
    pub lifted: Vec<Pattern>,
    /// Tool rules as the user wrote them, such as `Bash(git log*)`. Empty allows every tool.
    pub allowed_tools: Vec<String>,
    pub denied_tools: Vec<String>,
    /// What the step may reach, besides its model.
    pub network: Vec<Destination>,
    /// Variables of the user's environment that the step gets, unless one is a model's credential.
    pub env: Vec<String>,
    /// The step's own limits; those on time are its `timeout`.
    pub limits: Vec<Limit>,
    /// Where each of the above comes from.
    pub reasons: Vec<Reason>,
    /// Nothing under this directory is committed. What the step may write there flows to later steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_dir: Option<RelPath>,
    /// The deploy environment that the step works on. `env` and `network` are then that environment's alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
}

impl Policy {
    pub fn is_state(&self, path: &Path) -> bool {
        self.state_dir.as_ref().is_some_and(|dir| path.starts_with(dir))
    }
}

/// One rule of a policy, as the user wrote it, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub topic: Topic,
    /// Such as `allow Bash(git log*)`, `docs/**`, `example.com` or `$2.00 for the step`.
    pub rule: String,
    /// Such as `persona writer, wave.yaml:12` or `the default`.
    pub source: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Write,
    Tools,
    Network,
    Environment,
    Spending,
}

/// Why a change was left out of a step's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Breach {
    Protected,
    Denied,
    OutOfScope,
    Filtered,
    LinkLeavesProject,
    InsideSubmodule,
    Secret,
    BadName,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    pub path: String,
    pub breach: Breach,
}

impl Violation {
    /// What the user can do to allow the change.
    pub fn remedy(&self) -> String {
        let path = &self.path;
        match self.breach {
            Breach::OutOfScope => {
                format!(
                    "to allow it, add `{path}` to the step's `write` list, or to the agent's `File ownership` in a wave"
                )
            }
            Breach::Secret => {
                format!("if it is a reviewed fixture, add `{path}` to `runtime.secrets.allowed_files`")
            }
            Breach::BadName => format!("no checkout can hold `{path}`, so it needs another name"),
            Breach::Denied => format!("to allow it, remove the `deny` rule that covers `{path}`"),
            Breach::Protected | Breach::Filtered | Breach::LinkLeavesProject | Breach::InsideSubmodule => {
                format!("no step may make this change; if you want it, edit `{path}` yourself")
            }
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reason = match self.breach {
            Breach::Protected => "is protected: it is part of the rules that this run is checked against",
            Breach::Denied => "is covered by a deny rule",
            Breach::OutOfScope => "is outside this step's write scope",
            Breach::Filtered => "is stored through a git filter, such as git-crypt, which steps cannot use",
            Breach::LinkLeavesProject => "is a link that leads out of the project",
            Breach::InsideSubmodule => "is inside a submodule",
            Breach::BadName => "is a name that git cannot check out; give it another name",
            Breach::Secret => "adds a secret; read it from the environment instead",
        };
        write!(f, "`{}` {reason}", self.path)
    }
}

/// As a disk that ignores case compares names. It takes `ſ` for `s` too, which lower case alone would not.
fn folded(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars()
        .flat_map(char::to_lowercase)
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

/// The diff test: decides whether a step may change a path.
pub struct WriteRules {
    protected: Arc<GlobSet>,
    /// A link put in place of one of these directories would redirect the protected paths below it.
    above_protected: Arc<GlobSet>,
    lifted: Arc<GlobSet>,
    denied: Arc<GlobSet>,
    allowed: Arc<GlobSet>,
    artifacts: Vec<RelPath>,
    package_files: Vec<PathBuf>,
}

impl WriteRules {
    pub fn new(
        policy: &Policy,
        protected: &[Pattern],
        artifacts: Vec<RelPath>,
    ) -> Result<Self, globset::Error> {
        let above = protected
            .iter()
            .map(Pattern::as_str)
            .flat_map(|glob| glob.match_indices('/').map(|(slash, _)| &glob[..slash]))
            .filter(|dir| !dir.contains('*'));
        // Refusals ignore letter case, because the result may be checked out where the disk does too.
        // Both sides are put in lower case, since a glob that ignores case takes far longer to compile.
        Ok(Self {
            protected: set(protected.iter().map(Pattern::as_str).map(folded))?,
            above_protected: set(above.map(folded))?,
            lifted: set(policy.lifted.iter().map(Pattern::as_str))?,
            denied: set(policy.deny_write.iter().map(Pattern::as_str).map(folded))?,
            allowed: set(policy.write.iter().map(Pattern::as_str))?,
            artifacts,
            package_files: Vec::new(),
        })
    }

    /// With the project's manifests and lockfiles known, a workspace's lockfile follows its members' manifests too.
    pub fn knowing(self, package_files: &[PathBuf]) -> Self {
        Self { package_files: package_files.into(), ..self }
    }

    /// Judges a change to one file, given under each name it has: a mount gives it a second one.
    pub fn judge(&self, names: &[&Path]) -> Option<Breach> {
        let lowered: Vec<_> = names.iter().map(|name| folded(&name.to_string_lossy())).collect();
        let lowered: Vec<_> = lowered.iter().map(Path::new).collect();
        let (covers, refuses) = (|set: &GlobSet| covers(set, names), |set: &GlobSet| covers(set, &lowered));
        let follows_manifest = |name: &&Path| {
            setup::manifests_of(name, &self.package_files)
                .iter()
                .any(|manifest| self.judge(&[manifest]).is_none())
        };
        if refuses(&self.protected) && !covers(&self.lifted)
            || lowered.iter().any(|name| self.above_protected.is_match(name))
        {
            Some(Breach::Protected)
        } else if self.artifacts.iter().any(|artifact| names.contains(&artifact.as_ref())) {
            None
        } else if refuses(&self.denied) {
            Some(Breach::Denied)
        } else if covers(&self.allowed) || names.iter().any(follows_manifest) {
            None
        } else {
            Some(Breach::OutOfScope)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(write: &[&str], deny: &[&str], path: &str) -> Option<Breach> {
        let patterns =
            |globs: &[&str]| globs.iter().map(|glob| Pattern::new(glob).unwrap()).collect::<Vec<_>>();
        let policy = Policy { write: patterns(write), deny_write: patterns(deny), ..Policy::default() };
        let protected = patterns(&["wave.yaml", ".github/workflows"]);
        let artifacts = vec![RelPath::new("report.md").unwrap()];
        WriteRules::new(&policy, &protected, artifacts).unwrap().judge(&[Path::new(path)])
    }

    #[test]
    fn a_pattern_covers_what_lies_below_it() {
        assert_eq!(judge(&["docs/*"], &[], "docs/guide/a.md"), None);
        assert_eq!(judge(&["docs/*"], &[], "src/docs/a.md"), Some(Breach::OutOfScope));
    }

    #[test]
    fn deny_beats_allow_but_not_a_declared_artifact() {
        assert_eq!(judge(&["**"], &["**/*.md"], "docs/a.md"), Some(Breach::Denied));
        assert_eq!(judge(&[], &["**/*.md"], "report.md"), None);
    }

    #[test]
    fn protection_holds_in_any_case_and_against_a_link_above() {
        for path in [
            "wave.yaml",
            "WAVE.yaml",
            ".github/workflows/ci.yml",
            ".github",
            ".github/workflowſ/ci.yml",
            ".github/wor\u{212a}\u{fb02}ows/ci.yml",
        ] {
            assert_eq!(judge(&["**"], &[], path), Some(Breach::Protected), "{path}");
        }
        assert_eq!(judge(&["**"], &[], ".github/FUNDING.yml"), None);
    }

    #[test]
    fn a_lockfile_follows_its_manifest_unless_either_is_denied() {
        assert_eq!(judge(&["package.json"], &[], "pnpm-lock.yaml"), None);
        assert_eq!(judge(&["api/go.mod"], &[], "api/go.sum"), None);
        assert_eq!(judge(&["api/go.mod"], &[], "go.sum"), Some(Breach::OutOfScope));
        assert_eq!(judge(&["package.json"], &[], "Cargo.lock"), Some(Breach::OutOfScope));
        assert_eq!(judge(&["package.json"], &["*.yaml"], "pnpm-lock.yaml"), Some(Breach::Denied));
        assert_eq!(judge(&["*.json"], &["package.json"], "yarn.lock"), Some(Breach::OutOfScope));
    }

    #[test]
    fn a_workspaces_lockfile_follows_the_manifests_of_its_members() {
        let known = ["Cargo.toml", "Cargo.lock", "crates/a/Cargo.toml", "fuzz/Cargo.toml", "fuzz/Cargo.lock"];
        let may_lock = |scope: &str| {
            let policy = Policy { write: vec![Pattern::new(scope).unwrap()], ..Policy::default() };
            let rules = WriteRules::new(&policy, &[], Vec::new()).unwrap().knowing(&known.map(PathBuf::from));
            rules.judge(&[Path::new("Cargo.lock")]).is_none()
        };
        assert_eq!(
            ["crates/a/**", "crates/a/src/**", "docs/**", "fuzz/**"].map(may_lock),
            [true, false, false, false]
        );
    }

    #[test]
    fn a_literal_matches_only_itself() {
        let literal = Pattern::literal(&RelPath::new("app/[id]/*.sh").unwrap());
        assert_eq!(judge(&[literal.as_str()], &[], "app/[id]/*.sh"), None);
        assert_eq!(judge(&[literal.as_str()], &[], "app/i/x.sh"), Some(Breach::OutOfScope));
    }
}
