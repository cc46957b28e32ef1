//! Who sits at a board, and who is asked for what.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::{Pattern, RelPath, StepKey};

/// What a plan says about its board.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Charter {
    /// A wave's lane and number. Its board is named after the plan, and outlasts each run; any other is the run's own.
    pub wave: Option<(String, u32)>,
    pub project: Option<String>,
    pub members: Vec<Member>,
    /// Who is asked first, by capability.
    pub preferred: BTreeMap<String, Vec<String>>,
    /// Where steps find the views in their workspace.
    pub state_dir: Option<RelPath>,
    /// The paths there that agents own, which no view replaces.
    pub owned_state: Vec<RelPath>,
    pub shared_docs: Vec<RelPath>,
    /// Components, each with its new level.
    pub promotions: Vec<(String, String)>,
    /// Agents are told how to use the board even while it is empty.
    pub is_announced: bool,
    /// The project installs another program called `wave`, which package managers would find first.
    pub has_namesake: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Member {
    pub id: String,
    /// In the order in which they run.
    pub steps: Vec<String>,
    pub role: String,
    /// It judges others' work, and starts only when nothing blocks.
    pub closes: bool,
    pub capabilities: Vec<String>,
    pub owned: Vec<Pattern>,
    pub components: Vec<String>,
    /// Words that bring it a question which nobody owns.
    pub topics: Vec<String>,
}

impl Charter {
    /// The name of a wave's board.
    pub fn board_of(project: Option<&str>, lane: &str, wave: u32) -> String {
        format!("{}{lane}-wave-{wave}", project.map(|id| format!("{id}-")).unwrap_or_default())
    }

    /// The name of the board of a run of the plan with this name.
    pub fn name<'a>(&self, plan: &'a str, run: &'a str) -> &'a str {
        if self.wave.is_some() { plan } else { run }
    }

    pub fn member(&self, id: &str) -> Option<&Member> {
        let exact = self.members.iter().find(|member| member.id == id);
        exact.or_else(|| self.members.iter().find(|member| member.id.eq_ignore_ascii_case(id)))
    }

    pub fn member_at(&self, key: &StepKey) -> Option<&Member> {
        self.members.iter().find(|member| key.path.is_empty() && member.steps.contains(&key.step))
    }

    /// The name under which a step posts.
    pub fn agent_at(&self, key: &StepKey) -> String {
        self.member_at(key).map_or_else(|| key.to_string(), |member| member.id.clone())
    }

    /// For each target its agent or, for a capability, the preferred holder and then the least busy one.
    pub fn assign(&self, record: &Record, mut load: impl FnMut(&str) -> usize) -> Vec<String> {
        let is_other = |member: &&Member| !record.is_by(member);
        let mut choose = |target: &String| match target.split_once(':')? {
            ("capability", name) => {
                let preferred = self.preferred.get(name).map_or(&[][..], Vec::as_slice);
                let holders = self.members.iter().filter(|it| it.capabilities.iter().any(|own| own == name));
                holders.filter(is_other).min_by_key(|it| {
                    let place = preferred.iter().position(|id| id.eq_ignore_ascii_case(&it.id));
                    (place.unwrap_or(usize::MAX), load(&it.id), it.closes, &it.id)
                })
            }
            (_, id) => self.member(id).filter(is_other),
        };
        let mut chosen: Vec<_> = record.targets.iter().filter_map(&mut choose).collect();
        if record.targets.is_empty() {
            chosen.extend(self.owners(&record.artifact_refs).filter(is_other));
        }
        chosen.sort_by_key(|member| &member.id);
        chosen.dedup();
        chosen.into_iter().map(|member| member.id.clone()).collect()
    }

    /// Who must deal with a record on this board. Another lane posts without knowing the members.
    pub fn takers(&self, record: &Record, board: &str) -> Vec<&Member> {
        let ids = match &record.dependency {
            _ if record.is_ticket || record.is_outbound(board) => Vec::new(),
            Some(_) if record.assignees.is_empty() => self.assign(record, |_| 0),
            _ => record.assignees.clone(),
        };
        ids.iter().filter_map(|id| self.member(id)).collect()
    }

    /// Those who own any of these paths or components.
    pub fn owners(&self, names: &[String]) -> impl Iterator<Item = &Member> {
        let paths: Vec<_> = names.iter().filter_map(|name| RelPath::new(name).ok()).collect();
        self.members.iter().filter(move |member| {
            let has_component = member.components.iter().any(|own| names.contains(own));
            has_component
                || !paths.is_empty()
                    && Pattern::matcher(&member.owned)
                        .is_ok_and(|owns| paths.iter().any(|path| owns(path.as_ref())))
        })
    }
}

impl Record {
    pub(super) fn is_by(&self, member: &Member) -> bool {
        self.source == super::Source::Agent && self.dependency.is_none() && self.agent_id == member.id
    }
}
