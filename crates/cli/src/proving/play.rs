//! Runs a scenario's plan on its stage, and answers for its people.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Parser;
use wavelock_core::Run;
use wavelock_core::approval::{Answer, Leads, Question};
use wavelock_core::plan::{Plan, names};
use wavelock_engine::stage::Stage;
use wavelock_engine::{Dossier, Engine, Request};
use wavelock_formats::Options;
use wavelock_formats::scenario::{HOLDS, Reply, Scenario};
use wavelock_formats::waves::{self, Lane};
use wavelock_views::LogLine;

use super::played::Played;
use crate::commands::selection::{Casting, Selection};
use crate::context::Context;
use crate::follow::interrupt_flag;

/// How often one run may stop for answers.
const MAX_ROUNDS: usize = 1000;

#[derive(Parser)]
#[command(name = "flags:", no_binary_name = true, disable_help_flag = true)]
struct Flags {
    #[command(flatten)]
    casting: Casting,
    #[command(flatten)]
    selection: Selection,
    #[arg(long)]
    auto_approve: bool,
}

pub(super) struct Player<'a> {
    context: &'a Context,
    pub(super) scenario: &'a Scenario,
    pub(super) stage: Stage<'a>,
    pub(super) plan: Plan,
    /// The keys of the scenes that stand in for commands.
    pub(super) commands: BTreeSet<String>,
    input: String,
    auto_approve: bool,
}

impl<'a> Player<'a> {
    pub(super) fn new(context: &'a Context, engine: &'a Engine, scenario: &'a Scenario) -> Result<Self> {
        let flags = Flags::try_parse_from(&scenario.flags).context("its `flags` are wrong")?;
        let stage = engine.stage(scenario)?;
        let (root, mut request) =
            (stage.engine.root(), Request { input: scenario.request.clone(), ..Request::default() });
        let mut plan = if scenario.is_wave {
            let (project, lane, number) = crate::lanes::wave_named(&scenario.target)
                .context("write a wave as `wave-N` or `LANE/wave-N`")?;
            let lane = Lane::open(root, project, lane)?;
            ensure!(lane.waves.contains_key(&number), "there is no wave {number} in {}", lane.waves_dir());
            let wave = lane
                .compile(number, &waves::Options { executor: Some("local".into()), ..Default::default() })?;
            request.input = wave.request;
            wave.plan
        } else {
            let manifest = context.manifest.as_ref().filter(|_| !scenario.is_built_in).map(|file| {
                let file = context.dir.join(file);
                file.strip_prefix(engine.root()).map_or(file.clone(), Into::into)
            });
            let mut project =
                Context { dir: root.into(), manifest, ..context.clone() }.project(&stage.engine)?;
            project.remote = engine.forge()?.filter(|_| !scenario.is_built_in);
            project.compile(&scenario.target, &Options { mock: true, ..flags.casting.options() })?
        };
        let commands = scenario.cast(&mut plan)?;
        flags.selection.apply(&stage.engine, &mut plan, &mut request)?;

        Ok(Self {
            context,
            scenario,
            stage,
            plan,
            commands,
            input: request.input,
            auto_approve: flags.auto_approve,
        })
    }

    /// The run is cancelled as soon as it `is_settled`.
    pub(super) fn play(&self, plan: Plan, is_settled: &dyn Fn(&Run) -> bool) -> Result<Played> {
        let (engine, interrupted) = (&self.stage.engine, interrupt_flag()?);
        let request =
            Request { input: self.input.clone(), auto_approve: self.auto_approve, ..Request::default() };
        let mut driver = self.stage.start(plan, request)?;
        let run = driver.history().run.clone();
        let mut played = Played {
            run,
            route: Vec::new(),
            endings: Vec::new(),
            answered: BTreeMap::new(),
            starts: BTreeMap::new(),
        };
        for _ in 0..MAX_ROUNDS {
            let was_settled = AtomicBool::new(false);
            let mut history = driver.drive(&interrupted, &mut |run, entry| {
                played.note(run, entry);
                let line = LogLine::new(run, entry);
                if self.context.verbose && line.is_telling() {
                    self.context.tell(format!("    {}", line.full()));
                }
                if is_settled(run) && !was_settled.load(Ordering::Relaxed) {
                    was_settled.store(!interrupted.swap(true, Ordering::Relaxed), Ordering::Relaxed);
                }
            })?;
            interrupted.fetch_and(!was_settled.into_inner(), Ordering::Relaxed);
            heed_interrupt()?;
            let mut goes_on = false;
            for dossier in engine.dossiers(&history.run)? {
                let is_open = engine.dossiers(&history.run)?.iter().any(|open| open.at == dossier.at);
                let Some(answer) = is_open.then(|| self.answer(&dossier, &mut played.answered)).flatten()
                else {
                    continue;
                };
                engine.answer(
                    &mut history,
                    &dossier,
                    answer.with_context(|| format!("cannot answer `{}`", dossier.at.key))?,
                )?;
                goes_on = true;
            }
            for ticket in engine.tickets()? {
                let is_ours = ticket.waits_for_person() && ticket.run.as_deref() == Some(history.id());
                let Some(step) = ticket.step.filter(|_| is_ours) else { continue };
                let Some((given, false, Reply::Respond(text))) =
                    self.reply(&step.to_string(), &mut played.answered)
                else {
                    continue;
                };
                engine.respond(&ticket.id, text)?;
                (*given, goes_on) = (*given + 1, true);
            }
            match goes_on.then(|| engine.resume(history.id(), &[])).transpose()?.flatten() {
                Some(next) => driver = next,
                None => return Ok(Played { run: history.run, ..played }),
            }
        }
        bail!("the run still asks after {MAX_ROUNDS} answers")
    }

    fn answer(&self, dossier: &Dossier, answered: &mut BTreeMap<String, usize>) -> Option<Result<Answer>> {
        if self.scenario.is_smoke() {
            let onward = dossier.choices.iter().find(|choice| choice.leads == Leads::On);
            return dossier
                .question
                .takes_approval()
                .then(|| dossier.choose(onward.map(|choice| &*choice.key), ""));
        }
        let name =
            if dossier.question == Question::Holds { HOLDS.into() } else { dossier.at.key.to_string() };
        let (given, is_repeated, reply) = self.reply(&name, answered)?;
        let answer = match reply.clone() {
            Reply::Reject(reason) => Ok(Answer::Refuse(reason)),
            Reply::Respond(_) => return None,
            _ if !dossier.question.takes_approval() => return None,
            Reply::Approve { choice, note } => dossier.choose(choice.as_deref(), &note),
            Reply::SendBack { to, note } => dossier.send_back(to, note),
        };
        // Repeating that would never end.
        if is_repeated && matches!(answer, Ok(Answer::SendBack { .. })) {
            return None;
        }
        *given += 1;
        Some(answer)
    }

    /// The count of the replies that a step's key has given, whether its next is a repeat, and that reply.
    fn reply<'b>(
        &self,
        name: &str,
        answered: &'b mut BTreeMap<String, usize>,
    ) -> Option<(&'b mut usize, bool, &Reply)> {
        let keys = self.scenario.answers.iter().filter(|(key, _)| names(key, name));
        let (key, replies) = keys.max_by_key(|(key, _)| key.len())?;
        let given = answered.entry(key.clone()).or_default();
        let next = replies.get(*given);
        Some((given, next.is_none(), next.or(replies.last())?))
    }
}

pub(super) fn heed_interrupt() -> Result<()> {
    ensure!(!interrupt_flag()?.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// The names of the waves of every project and lane that the configuration names.
pub(super) fn waves(root: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut add = |lane: &Lane, prefix: &str| {
        names.extend(lane.waves.keys().map(|number| format!("{prefix}wave-{number}")))
    };
    let first = Lane::open(root, None, None)?;
    add(&first, "");
    for lane in first.others() {
        add(&Lane::open(root, None, Some(&lane))?, &format!("{lane}/"));
    }
    for project in first.other_projects() {
        let own = Lane::open(root, Some(project), None)?;
        for lane in own.others().into_iter().chain([own.name().into()]) {
            add(&Lane::open(root, Some(project), Some(&lane))?, &format!("{project}/{lane}/"));
        }
    }
    Ok(names)
}
