use anyhow::Result;
use askama::Template;
use serde::Serialize;
use wavelock_core::AttemptKey;
use wavelock_core::event::{Activity, Event};
use wavelock_engine::refuse_as;
use wavelock_views::{LogLine, name_of, step_state};

use super::Page;
use crate::Site;
use crate::artifact::{Artifact, end_of};
use crate::diff::Diff;
use crate::routes::Asked;
use crate::story::Story;
use crate::words::{Dollars, Millis, Moment, State, step_link};

#[derive(Serialize, Template)]
#[template(path = "step.html")]
pub(crate) struct StepPage {
    run_id: String,
    pipeline: String,
    simulated: bool,
    step: String,
    state: State,
    persona: Option<String>,
    attempts: Vec<Attempt>,
    /// The rest is about the chosen attempt, or the latest.
    prompt: Option<String>,
    transcript: Vec<Line>,
    diff: Option<Diff>,
    /// The diff is that of all attempts of the latest visit.
    is_whole: bool,
    artifacts: Vec<Artifact>,
    /// The end of each stream that the step or a check printed, by its file's name.
    output: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Attempt {
    visit: u32,
    attempt: u32,
    is_chosen: bool,
    state: State,
    duration_ms: Millis,
    cost_usd: Dollars,
    /// The agent's last words: a claim.
    message: String,
    checks: Vec<(String, State, String)>,
    error: Option<String>,
    url: String,
}

#[derive(Serialize)]
struct Line {
    time: Moment,
    kind: String,
    is_error: bool,
    text: String,
    #[serde(skip)]
    at: AttemptKey,
}

impl Page for StepPage {
    const SECTION: &'static str = "runs";

    fn new(site: &Site, asked: &Asked) -> Result<Self> {
        let (engine, id, step) = (&site.engine, &asked.run, asked.step.clone().unwrap_or_default());
        let mut transcript = Vec::new();
        let (history, story) = Story::read(&engine.journal()?, id, |run, entry| {
            let Some(at) = entry.event.at().filter(|at| at.key.to_string() == step) else { return };
            let line = LogLine::new(run, entry);
            let text = match &entry.event {
                Event::Activity { activity: Activity::Said(text), .. } => text.clone(),
                Event::CheckStarted { .. } => return,
                _ if line.is_telling() => line.message().into(),
                _ => return,
            };
            let (time, kind) = (Moment(entry.time), name_of(line.kind));
            transcript.push(Line { time, kind, is_error: line.is_error(), text, at: at.clone() });
        })?;
        let run = &history.run;
        let missing = || refuse_as("not_found", "the run has no such step or attempt", "its page lists them");
        let node = run.steps().filter(|node| node.key.to_string() == step).last().ok_or_else(missing)?;
        let state = step_state(run, node, engine.is_live(id));

        let own: Vec<_> = story.attempts.iter().enumerate().filter(|(_, it)| it.at.key == node.key).collect();
        let is_meant = |at: &AttemptKey| {
            asked.visit.is_none_or(|it| it == at.visit) && asked.attempt.is_none_or(|it| it == at.attempt)
        };
        let chosen = own.iter().map(|(_, attempt)| *attempt).rfind(|attempt| is_meant(&attempt.at));
        if chosen.is_none() && asked.visit.or(asked.attempt).is_some() {
            return Err(missing());
        }
        transcript.retain(|line| chosen.is_none_or(|chosen| line.at == chosen.at));
        let attempts = own.iter().map(|(place, it)| {
            let AttemptKey { visit, attempt, .. } = it.at;
            let spans = story.spans.iter().filter(|span| span.attempt == *place);
            let error = it.failure.as_ref().map(|failure| failure.message.clone());
            let earlier = if error.is_some() { "failed" } else { "superseded" };
            let has_explained = it.checks.iter().any(|(_, result, _)| *result != "passed");
            Attempt {
                visit,
                attempt,
                is_chosen: chosen.is_some_and(|chosen| chosen.at == it.at),
                state: State(if it.at == node.at() { state.clone() } else { earlier.into() }),
                duration_ms: Millis(spans.map(|span| span.end - span.start).sum()),
                cost_usd: Dollars(it.microdollars as f64 / 1e6),
                message: it.output.as_ref().map(|output| output.message.clone()).unwrap_or_default(),
                checks: it.checks.iter().map(|it| (it.0.clone(), State(it.1.into()), it.2.clone())).collect(),
                error: error.filter(|_| !has_explained),
                url: format!("{}&visit={visit}&attempt={attempt}", step_link(id, "step", &step)),
            }
        });

        let dir = engine.files(id).attempt_dir(&chosen.map_or_else(|| node.at(), |chosen| chosen.at.clone()));
        let names = std::fs::read_dir(&dir).into_iter().flatten().flatten();
        let streams =
            names.filter_map(|file| file.file_name().into_string().ok()).filter(|name| name.contains("std"));
        let mut output: Vec<_> =
            streams.filter_map(|name| Some((name.clone(), end_of(&dir.join(name))?))).collect();
        output.sort();
        let made = chosen.map_or(node.output.as_ref(), |chosen| chosen.output.as_ref());
        // Each attempt builds on the last, so alone it may show little of what the step did.
        let is_whole = asked.visit.or(asked.attempt).is_none();
        let first = own.iter().map(|it| it.1).find(|it| it.at.visit == node.visit).filter(|_| is_whole);
        let range = first.or(chosen).zip(made).filter(|_| !run.is_cleaned());
        let artifacts = made.iter().flat_map(|output| &output.artifacts);
        Ok(Self {
            run_id: id.clone(),
            pipeline: run.start().pipeline.clone(),
            simulated: run.start().simulated,
            persona: node.step.agent().map(|agent| agent.persona.clone()),
            attempts: attempts.collect(),
            prompt: std::fs::read_to_string(dir.join("prompt.md")).ok(),
            transcript,
            is_whole,
            diff: range
                .map(|(it, made)| Diff::new(engine, id, &it.from, &made.work.commit, |_| None))
                .transpose()?,
            artifacts: artifacts
                .map(|(name, it)| Artifact::new(engine, id, step.clone(), name, it))
                .collect(),
            output,
            state: State(state),
            step,
        })
    }

    fn title(&self) -> String {
        format!("{} in {}", self.step, self.pipeline)
    }
}
