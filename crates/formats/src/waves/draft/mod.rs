//! Turns specs into wave files. Nothing is written here: a draft is compiled in memory, like any wave.

pub mod adhoc;
mod cast;
mod page;
mod planner;
mod promotions;
mod spec;

use std::collections::{BTreeMap, BTreeSet};

use wavelock_core::RelPath;

pub use self::planner::Brief;
pub use self::spec::{Context7, Promotion, Spec, Worker};
use super::config::{CONFIG_FILE, path_of};
use super::document::path;
use super::{Lane, Options, Reader, Role, Wave, plan, starter};
use crate::diagnostics::Diagnostics;
use crate::profile::Profile;
use crate::source::Span;

/// Waves that are valid and not yet saved. Each builds on the matrix as those before it leave it.
pub struct Drafts<'a> {
    lane: &'a Lane,
    profile: &'a Profile,
    /// A wave that exists may be replaced, with its promotions.
    replaces: bool,
    /// All that is to be written.
    pub files: BTreeMap<RelPath, String>,
    pub waves: Vec<Wave>,
}

fn fault(message: impl AsRef<str>, suggestion: impl AsRef<str>) -> Diagnostics {
    let mut errors = Diagnostics::default();
    errors.add(&Span::NOWHERE, message, suggestion);
    errors
}

impl Lane {
    pub fn next_wave(&self) -> u32 {
        self.waves.keys().next_back().map_or(0, |last| last.saturating_add(1))
    }

    /// The wave's file and its spec.
    pub fn files_of(&self, number: u32) -> [RelPath; 2] {
        let usual = |name: String| self.config.waves_dir.join(&path_of(&name));
        let page = self.waves.get(&number).cloned().unwrap_or_else(|| usual(format!("wave-{number}.md")));
        match &self.config.adhoc {
            Some(id) => [page, adhoc::dir(id).join(&path_of("spec.json"))],
            None => [page, usual(format!("specs/wave-{number}.json"))],
        }
    }

    fn has(&self, file: &RelPath) -> bool {
        self.root.join(file).symlink_metadata().is_ok()
    }
}

impl<'a> Drafts<'a> {
    pub fn new(lane: &'a Lane, profile: &'a Profile, replaces: bool) -> Result<Self, Diagnostics> {
        if !lane.has(&path_of(CONFIG_FILE)) && !lane.has(&Role::ContQa.prompt(&lane.config)) {
            return Err(fault("this project is not set up for waves", "run `wave init --waves`"));
        }
        Ok(Self { lane, profile, replaces, files: BTreeMap::new(), waves: Vec::new() })
    }

    pub fn make_room(&self, number: u32) -> Result<(), Diagnostics> {
        match self.lane.files_of(number).iter().find(|file| !self.replaces && self.lane.has(file)) {
            Some(file) => {
                Err(fault(format!("`{file}` exists"), "choose another wave, or replace it with `--force`"))
            }
            None => Ok(()),
        }
    }

    /// Fills in what the spec leaves open. After a fault, the files are not to be saved.
    pub fn add(&mut self, mut spec: Spec) -> Result<(), Diagnostics> {
        let (config, [page, saved]) = (&self.lane.config, self.lane.files_of(spec.number()));
        self.make_room(spec.number())?;
        spec.complete(self.lane, self.profile)?;
        if config.adhoc.is_none() {
            self.promote(&mut spec)?;
        }
        let cast = cast::of(&spec, config);
        for member in &cast {
            // A standard role that the project has not used so far.
            let (Some(file), Some(usual)) = (member.role_prompt(config), member.usual_prompt()) else {
                continue;
            };
            let text = || starter::files(&Default::default()).into_iter().find(|(name, _)| *name == usual);
            self.files.extend((!self.lane.has(&file)).then(text).flatten().map(|(_, text)| (file, text)));
        }
        self.files.insert(page.clone(), page::write(&spec, &cast, config, self.profile));
        self.files.insert(saved, format!("{:#}\n", serde_json::json!(spec)));

        let options = Options { is_due: true, ..Options::default() };
        let wave = plan::compile(self.reader(), config, spec.number(), &page, &options)?;
        for member in &cast {
            is_read_as_meant(member, &wave)?;
        }
        self.waves.push(wave);
        Ok(())
    }

    /// What is accepted and has no effect, or deserves a look.
    pub fn notices(&self) -> BTreeSet<&String> {
        self.waves.iter().flat_map(|wave| &wave.notices).collect()
    }

    fn reader(&self) -> Reader {
        Reader { unsaved: self.files.clone(), ..Reader::new(&self.lane.root) }
    }
}

/// The format takes a role from an id or a title, and drops what looks like a remark from a path.
fn is_read_as_meant(member: &Worker, wave: &Wave) -> Result<(), Diagnostics> {
    let id = &member.agent_id;
    let Some(read) = wave.label.agents.iter().find(|agent| agent.agent_id == *id) else {
        return Err(fault(format!("`{id}` cannot be an agent's id"), "use letters and digits, as in `A1`"));
    };
    if read.role != member.role() {
        let message = format!("the id or title of agent {id} would give it the {} role", read.role.name());
        return Err(fault(message, "change that word, or give the agent that role"));
    }
    let is_misread =
        |text: &&String| path(text, &Span::NOWHERE).map_or(true, |it| !read.owned_paths.contains(&it));
    match member.owned_paths.iter().find(is_misread) {
        Some(text) => {
            Err(fault(format!("a wave cannot name the path {text:?}"), "give the agent its directory"))
        }
        None => Ok(()),
    }
}
