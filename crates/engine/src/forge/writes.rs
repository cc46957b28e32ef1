//! Carries out writes so that none is made twice, and puts to a person those that need one.

use anyhow::{Context, Result};
use wavelock_core::approval::{Hold, HoldKind};
use wavelock_core::event::Activity;
use wavelock_core::forge::{Addition, Deed, Resource, Write};
use wavelock_core::{AttemptKey, Run};

use super::api::Api;
use super::tool::Tool;
use super::wire::{Answer, Order};
use super::words::Words;
use crate::contact::Contact;
use crate::text::one_line;
use crate::workshop::Workshop;

/// The writes of one visit to a step, over all of its attempts.
pub(super) struct Writes<'a> {
    pub(super) workshop: &'a Workshop,
    pub(super) contact: &'a Contact,
    pub(super) at: &'a AttemptKey,
}

/// The pull request's branch, as a command to create one names it.
pub(super) fn head_of<'w>(words: &Words<'w>) -> Option<&'w str> {
    let field =
        words.fields().find(|(key, _)| matches!(*key, "head" | "source_branch")).map(|(_, value)| value);
    field.or(words.value(&[if words.tool == "glab" { "source-branch" } else { "head" }]))
}

impl Writes<'_> {
    /// Oldest first.
    pub(super) fn deeds<'r>(&self, run: &'r Run) -> impl DoubleEndedIterator<Item = &'r Deed> {
        let is_ours = |at: &AttemptKey| (&at.key, at.visit) == (&self.at.key, self.at.visit);
        run.deeds().iter().filter(move |(at, _)| is_ours(at)).map(|(_, deed)| deed)
    }

    pub(super) fn latest<'r>(&self, run: &'r Run, write: &Write) -> Option<&'r Deed> {
        self.deeds(run).rfind(|deed| deed.write() == Some(write))
    }

    /// Returns once it is on disk.
    pub(super) fn journal(&self, deed: Deed) -> Result<()> {
        self.contact.reporter(self.at)(Activity::Forge(deed));
        self.contact.run().map(drop)
    }

    pub(super) fn order(&self, write: &Write) -> Result<Order> {
        Ok(serde_json::from_slice(&self.workshop.files.read(&write.order)?)?)
    }

    /// The whole command and each of its files, with nothing that a terminal would act on.
    pub(super) fn hold(&self, write: &Write) -> Result<Hold> {
        let order = self.order(write)?;
        let tool = self.workshop.plan.forge.as_ref().map_or("", |forge| forge.kind.cli());
        let is_bare =
            |arg: &str| !arg.is_empty() && arg.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"');
        let args = order.args.iter().map(|arg| if is_bare(arg) { arg.clone() } else { format!("{arg:?}") });
        let mut details = vec![format!("{tool} {}", args.collect::<Vec<_>>().join(" "))];
        details.push(format!("  on the branch {:?}", order.branch));
        for (name, content) in &order.files {
            details.push(format!("  where {name:?} holds:"));

            details.extend(content.lines().map(|line| format!("    {}", one_line(line))));
        }
        Ok(Hold { kind: HoldKind::Forge, details })
    }

    pub(super) fn carry_out(&self, api: &Api, write: &Write) -> Result<Answer> {
        let (workshop, reporter) = (self.workshop, &self.contact.reporter(self.at));
        self.journal(Deed::Begun(write.clone()))?;
        let tool = Tool { workshop, forge: &api.forge, api: Some(api), reporter };
        let answer = tool.run(&self.order(write)?, &|| false)?;
        let printed = workshop.broker.secrets.mask_text(&String::from_utf8_lossy(&answer.stdout));
        self.journal(if answer.code == 0 {
            Deed::Done(write.clone(), printed)
        } else {
            Deed::Failed(write.clone())
        })?;
        Ok(answer)
    }

    /// What an earlier write printed, if it took effect. After a crash or an error, only the forge knows.
    pub(super) fn outcome(&self, api: &Api, run: &Run, write: &Write) -> Result<Option<String>> {
        match self.latest(run, write) {
            Some(Deed::Done(_, printed)) => return Ok(Some(printed.clone())),
            Some(Deed::Begun(_) | Deed::Failed(_)) => {}
            _ => return Ok(None),
        }
        let found = self.find(api, write).context("cannot tell whether this was done before")?;
        found.iter().try_for_each(|printed| self.journal(Deed::Done(write.clone(), printed.clone())))?;
        Ok(found)
    }

    /// What the same write printed on another visit, as after `wave continue`. An issue is known by its title.
    pub(super) fn on_another_visit(&self, api: &Api, run: &Run, write: &Write) -> Result<Option<String>> {
        let is_same = |at: &AttemptKey, earlier: &Write| match write.adds {
            Some(Addition::Issue { .. }) if at.key == self.at.key => earlier.adds == write.adds,
            Some(Addition::Issue { .. } | Addition::Comment { .. }) => earlier == write,
            _ => false,
        };
        for (at, deed) in run.deeds() {
            if let Deed::Begun(earlier) = deed
                && (&at.key, at.visit) != (&self.at.key, self.at.visit)
                && is_same(at, earlier)
                && let Some(printed) = (Writes { at, ..*self }).outcome(api, run, earlier)?
            {
                return Ok(Some(printed));
            }
        }
        Ok(None)
    }

    /// The address of what a write adds, if that is on the forge.
    pub(super) fn find(&self, api: &Api, write: &Write) -> Result<Option<String>> {
        let order = self.order(write)?;
        let url = match &write.adds {
            None => None,
            Some(Addition::Issue { title }) => api.recent_issue(title)?.map(|issue| issue.url),
            Some(Addition::Pull) => {
                let head = head_of(&Words::read(api.forge.kind.cli(), &order.args)?).unwrap_or(&order.branch);
                api.pull_from(head.rsplit(':').next().unwrap_or(head))?.map(|pull| pull.url)
            }
            Some(Addition::Comment { number, .. } | Addition::Review { number, .. }) => {
                let on =
                    if let Some(Addition::Comment { on, .. }) = write.adds { on } else { Resource::Pulls };
                // The text is an argument, the end of one, a file, or a field of one.
                let plain = |text: &str| text.split_whitespace().collect::<String>();
                let fields = order.files.values().filter_map(|file| {
                    Some(serde_json::from_str::<serde_json::Value>(file).ok()?["body"].as_str()?.to_string())
                });
                let words = Words::read(api.forge.kind.cli(), &order.args)?;
                let values = words
                    .options
                    .iter()
                    .map(|option| option.value)
                    .chain(words.fields().map(|(_, value)| value));
                let sent: Vec<_> =
                    order.texts().chain(values).map(plain).chain(fields.map(|text| plain(&text))).collect();
                let is_there = api
                    .comments(on, *number)?
                    .iter()
                    .any(|said| !said.is_empty() && sent.contains(&plain(said)));
                is_there.then(|| format!("{}/issues/{number}", api.forge.url()))
            }
        };
        Ok(url.map(|url| url + "\n"))
    }
}
