use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::json;
use wavelock_core::approval::Question;
use wavelock_core::event::{Activity, Event, Outcome};
use wavelock_core::plan::Executor;
use wavelock_core::{Node, Run, StepKey};
use wavelock_engine::Entry;

use super::logs::is_of_step;
use super::{WhichRun, check_step};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{shorten, table};
use wavelock_views::{LogLine, name_of};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Only this step's decisions
    #[arg(long)]
    step: Option<String>,
    /// Only decisions of these kinds
    #[arg(long, value_enum, value_delimiter = ',')]
    category: Vec<Category>,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
enum Category {
    /// The agent program and the model
    #[value(alias = "model")]
    ModelRouting,
    /// Further attempts, rework, and giving up
    Retry,
    /// Routes, branches, iterations and skipped steps
    #[value(alias = "route")]
    Composition,
    Contract,
    /// Changes that were held, and questions put to a person
    Hold,
    Answer,
    /// Refused tool calls and requests. Asked for by name, the allowed ones too
    Permission,
    Budget,
}

#[derive(Serialize)]
struct Decision {
    timestamp: Timestamp,
    step_id: Option<String>,
    category: Category,
    decision: String,
    rationale: String,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let journal = context.engine()?.journal()?;
        let mut history = journal.find(self.which.run.as_deref())?;
        let (mut reader, mut decisions) = (Reader::default(), Vec::new());
        reader.wants_allowed = self.category.contains(&Category::Permission);
        journal.catch_up(&mut history, |run, entry| {
            decisions
                .extend(reader.decision(run, &entry).filter(|_| is_of_step(&entry, self.step.as_deref())));
            Ok(())
        })?;
        check_step(&history.run, self.step.as_deref())?;
        decisions.retain(|one| self.category.is_empty() || self.category.contains(&one.category));

        let row = |one: &Decision| {
            let why = Some(shorten(&one.rationale, 160)).filter(|why| !why.is_empty());
            [
                one.timestamp.to_zoned(TimeZone::system()).strftime("%H:%M:%S").to_string(),
                one.step_id.clone().unwrap_or("-".into()),
                name_of(one.category),
                shorten(&one.decision, 160) + &why.map(|why| format!(": {why}")).unwrap_or_default(),
            ]
        };
        if decisions.is_empty() {
            context.tell("No such decision was made.");
        }
        let data = json!({"run_id": history.id(), "simulated": history.run.start().simulated, "decisions": decisions});
        context.answer(data, || table(decisions.iter().map(row)))
    }
}

#[derive(Default)]
struct Reader {
    /// Who made each step's latest attempt.
    executors: HashMap<StepKey, Executor>,
    wants_allowed: bool,
}

impl Reader {
    fn decision(&mut self, run: &Run, entry: &Entry) -> Option<Decision> {
        use Activity::{Network, Permission};
        let line = LogLine::new(run, entry);
        let node = entry.event.at().and_then(|at| run.node(&at.key));
        let words = || line.message().to_string();
        let failure = || Some(node?.trouble()?.message.clone());
        // The log gives a reason after a colon, or on further lines.
        let as_logged = |category| {
            let words = words();
            let parts = words.split_once('\n').filter(|_| category == Category::Permission);
            let (what, why) =
                parts.or(words.split_once(": ")).or(words.split_once(":\n")).unwrap_or((&words, ""));
            (category, what.into(), why.into())
        };
        let (category, decision, rationale) = match &entry.event {
            Event::AttemptStarted { .. } => self.choice_of_model(node?)?,
            Event::RetryScheduled { .. } => {
                let words = Some(words()).filter(|words| !words.is_empty());
                (Category::Retry, words.unwrap_or("trying again".into()), failure().unwrap_or_default())
            }
            Event::Reworking { .. } => (Category::Retry, words(), failure().unwrap_or_default()),
            Event::Rerouted { .. } => {
                (Category::Composition, words(), failure().unwrap_or("the step succeeded".into()))
            }
            Event::Expanded { .. } | Event::Carried { .. } => as_logged(Category::Composition),
            Event::StepEnded { outcome: Outcome::Failed | Outcome::Skipped, reason, .. } => {
                (Category::Retry, "no further attempt".into(), reason.clone().or_else(failure)?)
            }
            Event::StepEnded {
                outcome: Outcome::Blocked | Outcome::Bypassed | Outcome::Declined, ..
            } => as_logged(Category::Composition),
            Event::CheckEnded { .. } => as_logged(Category::Contract),
            Event::AttemptEnded { output: Some(output), .. } if !output.holds.is_empty() => {
                let holds = output
                    .holds
                    .iter()
                    .map(|hold| format!("{}: {}", hold.kind.title(), hold.details.join(", ")));
                (Category::Hold, "the change is held".into(), holds.collect::<Vec<_>>().join("; "))
            }
            Event::LimitSet { .. }
            | Event::Parked { question: Question::Budget(_) | Question::Quota(_), .. } => {
                as_logged(Category::Budget)
            }
            Event::Parked { question, .. } if question.takes_approval() => {
                let held = run.held().map(|node| node.key.to_string());
                let why = match question {
                    Question::Holds => format!("changes are held in {}", held.collect::<Vec<_>>().join(", ")),
                    Question::Review { findings, .. } => findings.clone(),
                    _ => "it is a gate".into(),
                };
                (Category::Hold, words(), why)
            }
            Event::Parked { .. } => as_logged(Category::Hold),
            Event::Answered { .. } | Event::Continued(_) => as_logged(Category::Answer),
            Event::Activity { activity: Permission { .. } | Network { .. }, .. }
                if self.wants_allowed || line.is_refusal() =>
            {
                as_logged(Category::Permission)
            }
            _ => return None,
        };
        Some(Decision { timestamp: entry.time, step_id: line.step_id, category, decision, rationale })
    }

    /// Nothing for an attempt that is made as the one before it was.
    fn choice_of_model(&mut self, node: &Node) -> Option<(Category, String, String)> {
        let (agent, executor) = node.step.agent().zip(node.executor())?;
        let why = match self.executors.insert(node.key.clone(), executor.clone()) {
            Some(earlier) if earlier == *executor => return None,
            Some(_) if *executor != agent.executors[0] => "the attempt before it failed".into(),
            _ if executor.model.is_none() => format!("the plan sets no model for {}", agent.persona),
            _ => format!("the plan's first choice for {}", agent.persona),
        };
        let model = executor.model.as_deref().unwrap_or("the default model");
        Some((Category::ModelRouting, format!("{model} on {}", executor.runtime.name()), why))
    }
}
