//! Which tests ran, whatever the runner.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum State {
    Passed,
    Failed,
    Skipped,
    /// Not a test, but a file or package that could not be loaded. A fix makes its name vanish.
    Broken,
}

impl State {
    pub(super) fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Broken)
    }
}

pub(super) type Tests = Vec<(String, State)>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Counts {
    pub(super) passed: usize,
    pub(super) failed: usize,
    pub(super) skipped: usize,
}

impl Counts {
    pub(super) fn ran(self) -> usize {
        self.passed.saturating_add(self.failed)
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub(super) runners: BTreeSet<String>,
    /// Empty where only counts could be had.
    pub(super) tests: BTreeMap<String, State>,
    pub(super) counts: Counts,
}

impl Report {
    /// A name that is taken gets a number.
    pub(super) fn add(&mut self, runner: &str, tests: Tests) {
        let mut uses = BTreeMap::<String, usize>::new();
        for (name, state) in tests {
            self.runners.insert(runner.into());
            match state {
                State::Passed => self.counts.passed += 1,
                State::Failed => self.counts.failed += 1,
                State::Skipped => self.counts.skipped += 1,
                State::Broken => {}
            }
            let (number, mut unique) = (uses.entry(name.clone()).or_insert(1), name.clone());
            while self.tests.contains_key(&unique) {
                *number += 1;
                unique = format!("{name} ({number})");
            }
            self.tests.insert(unique, state);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tests.is_empty() && self.counts == Counts::default()
    }

    pub(super) fn has_names(&self) -> bool {
        !self.tests.is_empty()
    }

    pub(super) fn state(&self, name: &str) -> Option<State> {
        self.tests.get(name).copied()
    }

    pub(super) fn named(&self, wanted: State) -> impl Iterator<Item = &String> {
        self.tests.iter().filter(move |(_, state)| **state == wanted).map(|(name, _)| name)
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = &String> {
        self.named(State::Failed).chain(self.named(State::Broken))
    }

    pub(super) fn fails(&self, name: &str) -> bool {
        self.state(name).is_some_and(State::is_failure)
    }

    /// What became of a test, to end a sentence with.
    pub(super) fn fate(&self, name: &str) -> &'static str {
        match self.state(name) {
            Some(State::Passed) => "passes",
            Some(State::Failed | State::Broken) => "fails",
            Some(State::Skipped) => "is skipped",
            None => "does not run",
        }
    }
}

/// The first few names, for one line.
pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(10).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
