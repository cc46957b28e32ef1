//! Checks and cleans the words of an order, which may come from an agent.

use anyhow::Result;
use wavelock_core::board::{Charter, Dependency, Kind, Record};
use wavelock_formats::waves::Lane;

use super::Author;
use crate::board::Board;
use crate::journal::posts;
use crate::refusal::refuse;
use crate::text::words;

const MAX_LINE_BYTES: usize = 1000;
pub(super) const MAX_DETAIL_BYTES: usize = 8000;
const MAX_LINKS: usize = 20;

impl Board {
    /// The parts of a draft that its author may choose, made safe to keep and to show.
    pub(super) fn fair_copy(&self, author: &Author, draft: Record) -> Result<Record> {
        let (run, step) = match author {
            Author::Person(_) => (None, None),
            Author::Agent { id, .. }
                if !draft.agent_id.is_empty() && !draft.agent_id.eq_ignore_ascii_case(id) =>
            {
                return Err(refuse(
                    format!("you are agent {id}, and post as nobody else"),
                    "leave `--agent` out",
                ));
            }
            Author::Agent { run, step, .. } => (Some(run.clone()), Some(step.clone())),
        };
        let is_named = run.is_none() && !draft.agent_id.is_empty();
        let summary = self.line("the summary", &draft.summary)?;
        if summary.is_empty() {
            return Err(refuse("the summary is empty", "say in one line what it is about"));
        }
        let kind = if draft.dependency.is_some() { Kind::Request } else { draft.kind };
        let prefix = draft
            .dependency
            .as_ref()
            .map_or_else(|| format!("coord-{}", serde_json::json!(kind)), |_| "dep".into());
        let id = match &*draft.id {
            "" => format!("{}-{:012x}", prefix.replace('"', ""), fastrand::u64(..1 << 48)),
            id if posts::find(&self.connection, id)?.is_some() => {
                return Err(refuse(format!("there is a record {id} already"), "leave `--id` out"));
            }
            id => self.name_like("the id", id)?,
        };
        Ok(Record {
            id,
            kind,
            status: draft.status,
            board: self.name.clone(),
            lane: self.charter.wave.as_ref().map(|(lane, _)| lane.clone()),
            wave: self.charter.wave.as_ref().map(|(_, wave)| *wave),
            agent_id: if is_named {
                self.name_like("the agent", &draft.agent_id)?
            } else {
                author.id().into()
            },
            source: author.source(),
            priority: self.name_like(
                "the priority",
                if draft.priority.is_empty() { "normal" } else { &draft.priority },
            )?,
            detail: self.clean("the detail", &draft.detail, MAX_DETAIL_BYTES)?,
            targets: self.targets(draft.targets)?,
            artifact_refs: self.lines(draft.artifact_refs)?,
            depends_on: self.lines(draft.depends_on)?,
            dependency: draft.dependency.map(|it| self.dependency(it)).transpose()?,
            summary,
            run,
            step,
            ..Record::default()
        })
    }

    fn dependency(&self, asked: Dependency) -> Result<Dependency> {
        let lane = self.name_like("the lane", &asked.owner_lane)?;
        let lane = Lane::open(&self.root, self.charter.project.as_deref(), Some(&lane))?;
        let owner_lane = lane.name().to_string();
        if !lane.waves.contains_key(&asked.owner_wave) {
            return Err(refuse(
                format!("lane `{owner_lane}` has no wave {}", asked.owner_wave),
                "correct `--owner-lane` or `--owner-wave`, or ask a person with `wave feedback ask`",
            ));
        }
        let owner_board = Charter::board_of(self.charter.project.as_deref(), &owner_lane, asked.owner_wave);
        if owner_board == self.name {
            return Err(refuse(
                "a wave cannot depend on itself",
                "`wave coord post --kind request` asks one of its agents",
            ));
        }
        Ok(Dependency { owner_lane, owner_board, ..asked })
    }

    pub(super) fn targets(&self, targets: Vec<String>) -> Result<Vec<String>> {
        let spell_out = |target: String| match target.split_once(':') {
            Some(("capability", name)) => {
                Ok(format!("capability:{}", self.name_like("a target", name)?.to_lowercase()))
            }
            _ => Ok(format!("agent:{}", self.name_like("a target", target.trim_start_matches("agent:"))?)),
        };
        self.lines(targets)?.into_iter().map(spell_out).collect()
    }

    /// A slip in a name would otherwise block the wave with nobody to see it.
    pub(super) fn known_target(&self, target: &str) -> Result<String> {
        let Some(name) = target.strip_prefix("capability:") else {
            return Ok(format!("agent:{}", self.known_agent(target.trim_start_matches("agent:"))?));
        };
        let all: Vec<_> =
            self.charter.members.iter().flat_map(|it| &it.capabilities).map(String::as_str).collect();
        let missing = || {
            refuse(format!("no agent has the capability `{name}`"), format!("they have: {}", all.join(", ")))
        };
        all.contains(&name).then(|| target.into()).ok_or_else(missing)
    }

    pub(super) fn known_agent(&self, id: &str) -> Result<String> {
        let all: Vec<_> = self.charter.members.iter().map(|member| &*member.id).collect();
        let missing =
            || refuse(format!("there is no agent {id:?}"), format!("the agents are: {}", all.join(", ")));
        self.charter.member(id).map(|member| member.id.clone()).ok_or_else(missing)
    }

    /// It may be shown in a command that a person copies.
    fn name_like(&self, what: &str, text: &str) -> Result<String> {
        let name = self.clean(what, text, 80)?;
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        let odd = || refuse(format!("{what} cannot be {name:?}"), "use letters, digits, `.`, `_` and `-`");
        is_plain.then(|| name.clone()).ok_or_else(odd)
    }

    fn lines(&self, texts: Vec<String>) -> Result<Vec<String>> {
        if texts.len() > MAX_LINKS {
            return Err(refuse(
                format!("a flag may be repeated at most {MAX_LINKS} times"),
                "name a directory, or post again",
            ));
        }
        texts.iter().map(|text| self.line("a name", text)).collect()
    }

    fn line(&self, what: &str, text: &str) -> Result<String> {
        Ok(words(&self.clean(what, text, MAX_LINE_BYTES)?))
    }

    /// Control characters go first, since one may stand in the middle of a secret.
    pub(super) fn clean(&self, what: &str, text: &str, limit: usize) -> Result<String> {
        if text.len() > limit {
            return Err(refuse(
                format!("{what} is longer than {limit} bytes"),
                "shorten it, and name a file with `--artifact`",
            ));
        }
        let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
        Ok((self.mask)(text.trim()))
    }
}
