//! Answers what one attempt asks of the forge, one request at a time.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail, ensure};
use wavelock_core::event::Activity;
use wavelock_core::forge::{Act, Addition, Deed, Forge, Kind, Resource, Ruling, Write};
use wavelock_core::secrets::Secrets;

use super::api::{Api, Item, NotFound};
use super::effect::{self, Effect, ONLY_HERE};
use super::footing::Footing;
use super::reference;
use super::remote::Remote;
use super::tool::Tool;
use super::wire::{self, Answer, Ask, MAX_ORDER_BYTES, Order};
use super::words::Words;
use super::writes::{Writes, head_of};
use crate::attempt::Attempt;
use crate::text::head;
use crate::workshop::Workshop;

pub(super) struct Clerk<'a> {
    pub(super) workshop: &'a Workshop,
    pub(super) attempt: &'a Attempt,
    pub(super) forge: &'a Forge,
    /// Where the step's files are.
    pub(super) root: &'a Path,
    pub(super) writes: Writes<'a>,
    /// The process has ended.
    pub(super) is_over: &'a AtomicBool,
    pub(super) api: OnceCell<Api>,
    pub(super) footing: Footing,
    /// The writes that this attempt has made or been credited with.
    pub(super) claimed: Vec<Write>,
}

impl Clerk<'_> {
    pub(super) fn answer(&mut self, request: &[u8]) -> Answer {
        let answer = wire::unframe(request).and_then(|(ask, pack)| match ask {
            Ask::Run(order) => self.run(order),
            Ask::Pull(selector) => Ok(Answer::of(serde_json::to_vec(&self.pull(&selector)?)?)),
            Ask::List => self.list(),
            Ask::Fetch(commits) => self.fetch(&commits),
            Ask::Push { commit, target } => self.push(&commit, &target, pack),
        });
        answer.unwrap_or_else(|error| Answer { code: 1, ..self.note(&format!("{error:#}")) })
    }

    /// Tells both the step and the user.
    pub(super) fn note(&self, text: &str) -> Answer {
        let text = self.workshop.broker.secrets.mask_text(text);
        self.writes.contact.reporter(&self.attempt.at)(Activity::Notice(format!(
            "forge: {}",
            head(&text, 2000)
        )));
        Answer::default().noting(&text)
    }

    pub(super) fn api(&self) -> Result<&Api> {
        if let Some(api) = self.api.get() {
            return Ok(api);
        }
        let api = Api::open(&self.workshop.host, Some(self.forge)).map_err(super::with_hint)?;
        Ok(self.api.get_or_init(|| api))
    }

    pub(super) fn remote(&self) -> Result<Remote<'_>> {
        Remote::open(&self.workshop.repo, &self.workshop.host, self.is_over)
    }

    fn pull(&self, selector: &str) -> Result<Item> {
        match reference::number(selector, self.forge) {
            Some(number) => self.api()?.pull(number),
            None if selector.contains(['#', ':']) => {
                bail!("`{selector}` is not in {}: {ONLY_HERE}", self.forge.slug())
            }
            None => self
                .api()?
                .pull_from(selector)?
                .with_context(|| format!("`{selector}` has no open pull request")),
        }
    }

    fn run(&mut self, order: Order) -> Result<Answer> {
        let size: usize = order.texts().map(str::len).sum();
        ensure!(size <= MAX_ORDER_BYTES, "a command may send at most {} KiB", MAX_ORDER_BYTES >> 10);
        ensure!(!order.branch.contains(char::is_control), "that is no branch's name");
        let words = Words::read(self.forge.kind.cli(), &order.args)?;
        let effect = effect::of(&words, self.forge)?;
        let api = (effect != Effect::Help).then(|| self.api()).transpose()?;
        let token = Secrets::new(api.map(|api| ("token".into(), api.token.clone())));
        let leaks = |text: &str| {
            [&self.workshop.broker.secrets, &token].iter().any(|known| known.is_added(b"", text.as_bytes()))
        };
        ensure!(!order.texts().any(leaks), "this would send a secret to the forge; leave it out");
        let Effect::Write(resource, act, subject) = effect else {
            let reporter = &self.writes.contact.reporter(&self.attempt.at);
            let tool = Tool { workshop: self.workshop, forge: self.forge, api, reporter };
            return tool.run(&order, &|| self.is_over.load(Ordering::Relaxed));
        };

        let summary = [words.tool, words.noun, words.verb].into_iter().chain(words.operands.first().copied());
        let summary = head(&summary.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), 200);
        let is_grave = self.forge.kind == Kind::GitLab && order.texts().any(has_quick_action);
        let judged = if is_grave { Act::Grave } else { act };
        let (ruling, scope) = self.rule(&words, resource, judged, subject.as_deref())?;
        ensure!(
            ruling != Ruling::Refuse,
            "`{summary}` needs `{}:write` in the persona's `token_scopes`; go on without it, and say so",
            scope.name()
        );
        if self.writes.contact.run()?.start().simulated {
            return Ok(self.note(&format!("the run is simulated, so `{summary}` was not carried out")));
        }
        let (adds, mut order) = (self.addition(&words, &order, resource, act, subject)?, order.clone());
        if adds == Some(Addition::Pull) && words.noun != "api" && head_of(&words).is_none() {
            let name = if words.tool == "glab" { "source-branch" } else { "head" };
            order.args.push(format!("--{name}={}", order.branch));
        }
        let order = self.workshop.files.store(&serde_json::to_vec(&order)?)?;
        if ruling == Ruling::Ask && judged != Act::Grave {
            self.note(&format!(
                "`{summary}` takes a person unless the persona has `token_scopes: [{}:write]`",
                scope.name()
            ));
        }
        self.write(Write { order, summary, adds }, ruling)
    }

    /// With the scope that decided. Except on GitLab, the commands for issues also work on pull requests.
    fn rule(
        &self,
        words: &Words,
        resource: Resource,
        act: Act,
        subject: Option<&str>,
    ) -> Result<(Ruling, Resource)> {
        let rule = |resource| (self.attempt.forge.rule(resource, act), resource);
        let (on_issue, on_pull) = (rule(Resource::Issues), rule(Resource::Pulls));
        let subjects = match words.noun {
            _ if self.forge.kind == Kind::GitLab || act == Act::Create || on_issue.0 == on_pull.0 => {
                Vec::new()
            }
            "issue" | "issues" => words.operands.clone(),
            "comment" => subject.into_iter().collect(),
            "api" if words.operands[0].to_lowercase().contains("/issues/") => subject.into_iter().collect(),
            _ => Vec::new(),
        };
        let mut rulings = Vec::new();
        for number in subjects.into_iter().filter_map(|subject| reference::number(subject, self.forge)) {
            rulings.push(match self.api()?.pull(number) {
                Err(error) if error.is::<NotFound>() => on_issue,
                found => found.map(|_| on_pull)?,
            });
        }
        Ok(rulings.into_iter().max_by_key(|(ruling, _)| *ruling == Ruling::Refuse).unwrap_or(rule(resource)))
    }

    fn addition(
        &self,
        words: &Words,
        order: &Order,
        resource: Resource,
        act: Act,
        subject: Option<String>,
    ) -> Result<Option<Addition>> {
        let field = |name: &str| {
            let given = words.fields().find(|(key, _)| *key == name).map(|(_, value)| {
                value
                    .strip_prefix('@')
                    .and_then(|file| order.files.get(file))
                    .map_or(value, |content| content)
            });
            let input =
                words.value(&["input"]).and_then(|file| serde_json::from_str(order.files.get(file)?).ok());
            let input: serde_json::Value = input.unwrap_or_default();
            words.value(&[name]).or(given).or(input[name].as_str()).map(|text| text.trim().to_string())
        };
        let number = || {
            let subject = subject.as_ref().unwrap_or(&order.branch);
            reference::number(subject, self.forge)
                .map_or_else(|| self.pull(subject).map(|pull| pull.number), Ok)
        };
        let verdict = match (words.noun, words.verb) {
            (_, "review") if words.has(&["approve", "a"]) => Some("APPROVE".into()),
            (_, "review") if words.has(&["request-changes", "r"]) => Some("REQUEST_CHANGES".into()),
            ("api", _) if words.operands[0].ends_with("/reviews") => field("event"),
            _ => None,
        };
        Ok(match (act, resource) {
            (_, Resource::Pulls) if let Some(verdict) = verdict => {
                Some(Addition::Review { number: number()?, verdict })
            }
            (Act::Create, Resource::Pulls) => Some(Addition::Pull),
            (Act::Create, _) => {
                Some(Addition::Issue { title: field("title").context("give the issue a title")? })
            }
            (Act::Comment, on) => Some(Addition::Comment { on, number: number()? }),
            _ => None,
        })
    }

    /// A later attempt's first comment on an issue stands for the earlier one's first, however it is worded.
    fn write(&mut self, write: Write, ruling: Ruling) -> Result<Answer> {
        let run = self.writes.contact.run()?;
        let repeats = |earlier: &&Write| match (&earlier.adds, &write.adds) {
            (Some(Addition::Comment { number, .. }), Some(Addition::Comment { number: other, on })) => {
                // Only GitLab numbers issues and merge requests apart.
                let is_same_place = self.forge.kind != Kind::GitLab
                    || earlier.adds == Some(Addition::Comment { on: *on, number: *other });
                // One that seemed to fail may have arrived all the same.
                let has_failed = matches!(self.writes.latest(&run, earlier), Some(Deed::Failed(_)));
                number == other && is_same_place && (has_failed || !self.claimed.contains(earlier))
            }
            (Some(Addition::Review { .. }), _) if self.claimed.contains(earlier) => false,
            (Some(theirs), Some(ours)) => theirs == ours,
            _ => false,
        };
        let mut earlier: Vec<_> =
            self.writes.deeds(&run).filter_map(Deed::write).filter(repeats).cloned().collect();
        earlier.dedup();
        for earlier in [write.clone()].into_iter().chain(earlier) {
            let answer = match self.writes.latest(&run, &earlier) {
                Some(Deed::Queued(_)) => Some(Answer::default().noting(QUEUED)),
                // Within one attempt, a label that was taken off may well be put back.
                _ if earlier.adds.is_none() && self.claimed.contains(&earlier) => None,
                _ => self
                    .writes
                    .outcome(self.api()?, &run, &earlier)?
                    .map(|printed| Answer::of(printed).noting(DONE)),
            };
            if let Some(answer) = answer {
                self.claimed.push(earlier);
                return Ok(answer);
            }
        }
        if let Some(printed) = self.writes.on_another_visit(self.api()?, &run, &write)? {
            return Ok(Answer::of(printed).noting(DONE));
        }
        if write.adds == Some(Addition::Pull)
            && let Some(url) = self.writes.find(self.api()?, &write)?
        {
            return Ok(
                Answer::of(url).noting("this branch already has a pull request, so no other was opened")
            );
        }
        self.claimed.push(write.clone());
        if ruling == Ruling::Ask {
            self.writes.journal(Deed::Queued(write))?;
            return Ok(Answer::default().noting(QUEUED));
        }
        self.writes.carry_out(self.api()?, &write)
    }
}

const DONE: &str = "this run has already done this, so it was not repeated; go on";
const QUEUED: &str = "this is queued, and will be carried out at the end of the run if a person approves; go on, and do not repeat it";

/// GitLab obeys lines such as `/merge` in any text.
fn has_quick_action(text: &str) -> bool {
    let starts_one = |line: &str| {
        let word =
            line.trim_start().strip_prefix('/').and_then(|rest| rest.split([' ', '"', '\\', '\r']).next());
        word.is_some_and(|word| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphabetic() || c == '_'))
    };
    let joined = text.strip_prefix('-').and_then(|rest| rest.get(1..));
    text.replace("\\n", "\n").split(['\n', '=', '"']).chain(joined).any(starts_one)
}
