//! What a project lends to the built-in pipelines, and takes from them.

use std::collections::BTreeMap;

use wavelock_core::{Pattern, RelPath};

use super::{Options, PipelineSummary, Project};
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::library::{self, HOME, PREFIX};
use crate::source::{Source, Span};
use crate::starter::{self, Detected};
use crate::suggestion::suggest;
use crate::yaml::Node;

/// The line by which an editor finds the schema may have been put before it.
fn is_copy(found: &str, original: &str) -> bool {
    found.strip_suffix(original).is_some_and(|before| before.lines().all(|line| line.starts_with('#')))
}

impl Project {
    /// Those that no pipeline of the project hides.
    pub fn built_in_pipelines(&self) -> Vec<PipelineSummary> {
        let own = self.pipeline_files();
        self.summarise(library::pipelines().filter(|(name, _)| !own.contains_key(name)))
    }

    /// Files by name, for a call at `named_at`. A built-in pipeline calls none of the project's.
    pub(super) fn callable_from(&self, named_at: &Span) -> BTreeMap<String, String> {
        let own = library::place_of(HOME, named_at).is_none().then(|| self.pipeline_files());
        library::pipelines().chain(own.unwrap_or_default()).collect()
    }

    pub fn names_its_tests(&self) -> bool {
        self.manifest
            .at("project.test_command")
            .or(self.manifest.at("project.contract_test_command"))
            .is_set()
    }

    /// If it names no tests, the project with those and their install as `wave init` would find them.
    pub(super) fn with_detected_commands(&self) -> Self {
        self.lending(if self.names_its_tests() { Detected::default() } else { starter::detect(&self.root) })
    }

    fn lending(&self, Detected { language, setup_command, test_command }: Detected) -> Self {
        let mut settings = self.manifest.get("project").clone();
        for (key, value) in
            [("language", language), ("setup_command", setup_command), ("test_command", test_command)]
        {
            if value.is_some() && !settings.get(key).is_set() {
                settings.set(key, Node::of_text(value.as_deref()));
            }
        }
        let mut project = self.clone();
        project.manifest.set("project", settings);
        project
    }

    /// The files that a copy of the built-in pipeline needs, and whether each is there already.
    /// It is refused if one of the project's is in the way, since the copy would then be another pipeline.
    pub fn copy_of(&self, name: &str) -> Result<Vec<(RelPath, &'static str, bool)>, Diagnostics> {
        let mut errors = Diagnostics::default();
        let file = library::pipeline(name).ok_or_else(|| {
            let known: BTreeMap<_, _> = library::pipelines().collect();
            let suggestion = suggest(name, known.keys().map(String::as_str), "`wave list` shows them all");
            Diagnostic::new(&Span::NOWHERE, format!("there is no built-in pipeline `{name}`"), suggestion)
        });
        let Some(file) = errors.keep(file) else { return Err(errors) };
        let any_tests = Detected { test_command: Some("make test".into()), ..Detected::default() };
        let read = self.lending(any_tests).compile(&file, &Options::default())?.protected;
        let in_project = |place: &str| RelPath::new(&format!("{HOME}{place}")).unwrap_or_default();
        let is_read = |place: &str| read.contains(&Pattern::literal(&in_project(place)));
        let called: Vec<_> =
            library::pipelines().filter(|(_, file)| is_read(&file[PREFIX.len()..])).collect();
        // A pipeline also owns what is filed under its name, such as its scenarios.
        let is_owned =
            |place: &str| called.iter().any(|(name, _)| place.split(['/', '.']).nth(1) == Some(name));
        let own = self.pipeline_files();
        let mut copies = Vec::new();
        for (place, text) in
            library::files().into_iter().filter(|(place, _)| is_read(place) || is_owned(place))
        {
            let path = in_project(place);
            let namesake = called.iter().find(|(_, file)| file[PREFIX.len()..] == *place);
            let rival = namesake.and_then(|(name, _)| own.get(name)).map_or(path.as_str(), String::as_str);
            let on_disk = self.root.join(rival);
            let is_there = on_disk.symlink_metadata().is_ok();
            if is_there && !Source::read(&on_disk, rival).is_ok_and(|there| is_copy(&there.text, text)) {
                let message =
                    format!("`{rival}` exists and differs from the built-in file, so nothing was copied");
                errors.add(&Span::NOWHERE, message, "keep yours, or move it away first");
            }
            copies.push((RelPath::new(rival).unwrap_or(path), text, is_there));
        }
        if errors.is_empty() { Ok(copies) } else { Err(errors) }
    }
}
