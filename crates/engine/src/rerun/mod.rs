//! Decides which steps of an earlier run still stand after an edit, and why the others do not.

mod definition;
mod files;
mod review;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use wavelock_core::approval::Answer;
use wavelock_core::event::{Event, Start};
use wavelock_core::plan::{Plan, Step};
use wavelock_core::{Line, Node, Run, StepKey};

use self::files::Comparison;
use self::review::Review;
use crate::carry::{self, Carry};
use crate::scratch::Scratch;
use crate::{Engine, Request, lines};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "action", content = "reason", rename_all = "snake_case")]
pub enum Fate {
    Keep,
    /// Its work is kept, and its checks are made again.
    Check,
    /// A gate. It changes nothing, so the steps after it may be kept.
    Ask,
    /// The earlier run ended with no route to it.
    IfRouted,
    Run(String),
}

impl Fate {
    fn keeps_work(&self) -> bool {
        matches!(self, Self::Keep | Self::Check)
    }
}

pub struct Rerun {
    /// For each of the plan's own steps, in order.
    pub fates: Vec<(String, Fate)>,
    /// It starts from exactly the commit that was compared.
    pub request: Request,
}

impl Engine {
    /// `plan` is what the earlier run's pipeline compiles to now. Without `input`, the request stays.
    pub fn plan_rerun(&self, earlier: &Run, plan: &Plan, input: Option<String>) -> Result<Rerun> {
        carry::refuse_unusable(earlier, plan.is_simulated())?;
        let start = self.starting_now(earlier.start(), plan, input)?;
        let (journal, mut makers, mut sent_back) = (self.journal()?, BTreeMap::new(), BTreeSet::new());
        for id in BTreeSet::from_iter(earlier.steps().flat_map(|node| &node.carried_from).chain([&start.run]))
        {
            let mut history = journal.find(Some(id))?;
            journal.catch_up(&mut history, |_, entry| {
                sent_back.extend(addressee(&entry.event).map(|step| (id.clone(), step.to_owned())));
                Ok(())
            })?;
            makers.insert(id.clone(), history.run);
        }
        let review = Review { earlier, makers, sent_back, plan, start: &start };
        let fates = review.fates(&mut Comparison::new(&self.repo.git, plan, &start))?;

        let steps = fates.iter().filter(|(_, fate)| fate.keeps_work()).map(|(id, _)| id.clone()).collect();
        let (input, carry) = (start.input.clone(), Some(Carry { run: start.run.clone(), steps }));
        Ok(Rerun { fates, request: Request { input, carry, like: Some(start), ..Request::default() } })
    }

    /// The earlier start, with what the working tree, its base and its branches have become.
    fn starting_now(&self, earlier: &Start, plan: &Plan, input: Option<String>) -> Result<Start> {
        let (repo, scratch) = (&self.repo, Scratch::new_in(&self.cache_dir()?.join("scratch"))?);
        let head = lines::starting_commit(repo, earlier.base.as_deref())?;
        let origin = match earlier.base {
            Some(_) => head.clone(),
            None => repo.snapshot(&head, &repo.settings(&self.host.env)?, scratch.path())?,
        };
        let mut start = Start {
            input: input.unwrap_or_else(|| earlier.input.clone()),
            launch_branch: repo.current_branch()?,
            line: Line::new(&earlier.line.name, origin),
            head,
            ..earlier.clone()
        };
        // A branch that is named after the run does not exist yet for the new one.
        let unnamed = Start { run: format!("{}-0", start.run), ..start.clone() };
        start.step_lines = lines::at_start(repo, plan, &unnamed)?;
        Ok(start)
    }
}

fn node_of<'a>(run: &'a Run, step: &Step) -> Option<&'a Node> {
    run.node(&StepKey::top(&step.id))
}

/// The step of the plan's own that a person gives a note to, or that runs the one which gets it.
fn addressee(event: &Event) -> Option<&str> {
    let to = match event {
        Event::Answered { at, answer: Answer::SendBack { to, .. }, .. } => at.key.path.first().unwrap_or(to),
        Event::Continued(more) => &more.to,
        _ => return None,
    };
    to.split(['/', '#']).next()
}
