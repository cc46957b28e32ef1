//! The wave language: `wave.config.json`, and the Markdown files `wave-N.md`.

mod board;
mod catalog;
mod config;
pub(crate) mod context7;
mod document;
pub mod draft;
mod executors;
mod json;
mod keys;
mod label;
mod local;
mod markdown;
mod matrix;
mod member;
mod plan;
mod policy;
mod prompt;
mod roles;
mod rules;
mod skills;
pub mod starter;
mod step;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use wavelock_core::RelPath;
use wavelock_core::kit::Skill;
use wavelock_core::plan::Plan;

pub use self::config::CONFIG_FILE;
use self::config::{Config, path_of};
pub use self::keys::{RUNTIMES, SANDBOXES};
pub use self::label::{AgentLabel, Label};
pub use self::roles::Role;
use crate::diagnostics::{Diagnostics, printable};
use crate::files::{Files, is_present, misnamed, names_in};
use crate::source::{Source, Span};

/// What the command line says about a launch.
#[derive(Clone)]
pub struct Options {
    /// For agents that nothing else gives an executor. `local` is for every agent.
    pub executor: Option<String>,
    pub codex_sandbox: Option<String>,
    pub timeout: Duration,
    pub retries: u32,
    pub stagger: Duration,
    pub skips_context7: bool,
    /// The wave is about to run for the first time, so it may not promote below the matrix's levels.
    pub is_due: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            executor: None,
            codex_sandbox: None,
            timeout: Duration::from_secs(240 * 60),
            retries: 1,
            stagger: Duration::ZERO,
            skips_context7: false,
            is_due: false,
        }
    }
}

/// A series of waves, and the settings that they share.
pub struct Lane {
    root: PathBuf,
    config: Config,
    pub waves: BTreeMap<u32, RelPath>,
    /// What is accepted and has no effect.
    pub notices: BTreeSet<String>,
}

pub struct Wave {
    pub plan: Plan,
    pub label: Label,
    /// The wave's file, which is what was asked for.
    pub request: String,
    pub notices: BTreeSet<String>,
}

impl Lane {
    pub fn open(root: &Path, project: Option<&str>, lane: Option<&str>) -> Result<Self, Diagnostics> {
        let mut reader = Reader::new(root);
        let config = Config::read(&mut reader, project, lane);
        let mut waves = BTreeMap::new();
        for name in names_in(&root.join(&config.waves_dir)) {
            let plain = name.trim().to_lowercase();
            let stem = plain.trim_end_matches(".txt").strip_suffix(".md").unwrap_or_default();
            let digits = stem.strip_prefix("wave").unwrap_or_default().trim_matches(['-', '_', ' ']);
            let Some(number) = digits.parse().ok().filter(|_| !digits.starts_with('+')) else { continue };
            let proper = format!("wave-{digits}.md");
            if name != proper {
                // Passing over it would start the next wave without it.
                reader.errors.push(&misnamed(&Path::new(config.waves_dir.as_str()).join(name), &proper));
            } else if let Some(twin) = waves.insert(number, config.waves_dir.join(&path_of(&name))) {
                let message = format!("`{twin}` and `{name}` are both wave {number}");
                reader.errors.add(&Span::NOWHERE, message, "rename one of them");
            }
        }
        let Reader { errors, notices, .. } = reader;
        if errors.is_empty() { Ok(Self { root: root.into(), config, waves, notices }) } else { Err(errors) }
    }

    /// `number` is one of `waves`.
    pub fn compile(&self, number: u32, options: &Options) -> Result<Wave, Diagnostics> {
        let mut wave =
            plan::compile(Reader::new(&self.root), &self.config, number, &self.waves[&number], options)?;
        if let Some(id) = &self.config.adhoc {
            // It must not pass for the lane's own wave 0.
            (wave.plan.name, wave.plan.board.wave) = (draft::adhoc::plan_name(id), Some((id.clone(), 0)));
        }
        Ok(wave)
    }

    /// The faults in every skill, used or not, and in the lists that select them.
    pub fn check_skills(&self) -> Diagnostics {
        let mut reader = Reader::new(&self.root);
        skills::check(&mut reader, &self.config);
        reader.errors
    }

    pub fn name(&self) -> &str {
        &self.config.lane
    }

    /// Nothing unless the configuration declares projects.
    pub fn project(&self) -> Option<&str> {
        self.config.project.as_deref()
    }

    /// The lanes that the configuration names.
    pub fn others(&self) -> BTreeSet<String> {
        self.config.lanes().filter(|name| name != self.name()).collect()
    }

    pub fn other_projects(&self) -> impl Iterator<Item = &str> {
        self.config
            .projects
            .iter()
            .map(String::as_str)
            .filter(|id| Some(*id) != self.config.project.as_deref())
    }

    pub fn waves_dir(&self) -> &RelPath {
        &self.config.waves_dir
    }

    pub fn state_root(&self) -> &RelPath {
        &self.config.state_root
    }

    pub fn state_dir(&self) -> RelPath {
        self.config.state_dir()
    }

    pub fn has_test_command(&self) -> bool {
        self.config.get("validation.testCommand").is_set()
    }

    /// The documents that prompts must cite or the steward must own, and that do not exist.
    pub fn missing_documents(&self) -> Vec<RelPath> {
        let cited = self.config.required_references().into_iter().filter(|text| text.ends_with(".md"));
        let documents = cited.map(path_of).chain(self.config.shared_plans.clone());
        documents.filter(|path| !self.root.join(path).exists()).collect()
    }
}

/// Reads a project's files, and collects all that is wrong with them.
struct Reader {
    files: Files,
    errors: Diagnostics,
    notices: BTreeSet<String>,
    plan: Plan,
    skills: BTreeMap<String, Skill>,
    /// A draft's files, which are read in place of those on disk.
    unsaved: BTreeMap<RelPath, String>,
}

impl Reader {
    fn new(root: &Path) -> Self {
        Self {
            files: Files::new(root),
            errors: Diagnostics::default(),
            notices: BTreeSet::new(),
            plan: Plan::default(),
            skills: BTreeMap::new(),
            unsaved: BTreeMap::new(),
        }
    }

    fn notice(&mut self, at: &Span, text: &str) {
        self.notices.insert(printable(&format!("{text} ({})", at.cite("").trim_start_matches(", "))));
    }

    fn read(&mut self, path: &RelPath, named_at: &Span) -> Option<Arc<Source>> {
        let unsaved = self.unsaved.get(path).map(|text| Source::new(path.as_str(), text));
        unsaved.or_else(|| self.errors.keep(self.files.read(path, named_at)))
    }

    fn read_if_present(&mut self, path: &RelPath) -> Option<Arc<Source>> {
        let is_there =
            self.unsaved.contains_key(path) || self.errors.keep(is_present(&self.files.on_disk(path)))?;
        is_there.then(|| self.read(path, &Span::NOWHERE))?
    }

    /// For a file that agents go on editing.
    fn unprotected<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let relied_on = self.files.relied_on.clone();
        let result = read(self);
        self.files.relied_on = relied_on;
        result
    }
}

/// Lower case, with each run of anything but letters, digits and `kept` as one `-`.
fn dashed(name: &str, kept: &str) -> String {
    let name = name.to_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && !kept.contains(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// The name of a lane, a project or a profile.
fn reduced(name: &str) -> String {
    dashed(name, "_")
}
