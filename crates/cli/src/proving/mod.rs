//! `wave test`: scenarios and drills, played in a scratch copy.

mod closing;
mod drills;
mod expect;
mod play;
mod played;
mod report;

use anyhow::Result;
use wavelock_engine::{Engine, refuse_as};
use wavelock_formats::scenario::Scenario;
use wavelock_formats::{Diagnostics, Project};

pub(crate) use self::drills::drill;
use self::play::Player;
pub(crate) use self::report::{Case, Report, Standing};
use crate::context::Context;

/// The scenarios of one pipeline or wave. Never empty: one that has none gets a smoke run.
pub(crate) type Suite = Vec<Scenario>;

/// Those of the pipelines, waves and scenario files that are named, or of all that the project has.
pub(crate) fn suites(
    context: &Context,
    engine: &Engine,
    project: &Project,
    names: &[String],
) -> Result<Vec<Suite>> {
    let mut errors = Diagnostics::default();
    let own = Scenario::of_project(engine.root(), &mut errors);
    let pipelines: Vec<_> = project.pipelines().into_iter().map(|pipeline| pipeline.name).collect();
    let waves = play::waves(engine.root())?;
    let mut all = [&pipelines[..], &waves].concat();
    all.extend(own.iter().map(|scenario| scenario.target.clone()));
    // A scenario with a misspelt pipeline must not leave the one that it was meant for to a smoke run.
    if let Some(scenario) = own.iter().find(|it| !it.is_wave && !project.has_pipeline(&it.target)) {
        let message =
            format!("{} names the pipeline `{}`, which does not exist", scenario.name, scenario.target);
        return Err(refuse_as("pipeline_not_found", message, "`wave list` shows the names"));
    }
    let mut suites: Vec<Suite> = Vec::new();
    for name in if names.is_empty() { &all } else { names } {
        let (mut suite, file): (Suite, _) =
            (own.iter().filter(|it| it.target == *name).cloned().collect(), context.dir.join(name));
        if suite.is_empty() && !pipelines.contains(name) {
            let is_scenario = file.is_file() && !name.ends_with(".md") && !name.contains("pipelines/");
            suite = match is_scenario {
                true => Scenario::at(engine.root(), &fs_err::canonicalize(file)?, &mut errors)
                    .into_iter()
                    .collect(),
                false => Scenario::built_in(name, &mut errors),
            };
        }
        if suite.is_empty() && errors.is_empty() {
            let is_wave = !pipelines.contains(name) && crate::lanes::wave_named(name).is_some();
            if !is_wave && !project.has_pipeline(name) {
                project.compile(name, &Default::default())?;
            }
            suite.push(Scenario::smoke(name, is_wave));
        }
        if suite.first().is_some_and(|first| suites.iter().all(|known| known[0].name != first.name)) {
            suites.push(suite);
        }
    }
    if !errors.is_empty() {
        return Err(errors.into());
    } else if suites.is_empty() {
        let hint =
            "`wave test NAME` tests a built-in pipeline, and `wave add NAME` copies one with its scenarios";
        return Err(refuse_as("pipeline_not_found", "this project has no pipeline, wave or scenario", hint));
    }
    Ok(suites)
}

pub(crate) fn test(
    context: &Context,
    engine: &Engine,
    scenario: &Scenario,
    report: &mut Report,
) -> Result<()> {
    let faults = || -> Result<_> {
        let player = Player::new(context, engine, scenario)?;
        let played = player.play(player.plan.clone(), &|_| false)?;
        Ok((expect::faults(&player, &played)?, played.unchecked()))
    };
    let (standing, lines) = match faults() {
        Ok((faults, notes)) if faults.is_empty() => (Standing::Passed, notes),
        Ok((faults, _)) => (Standing::Failed, faults),
        Err(error) => (Standing::Error, vec![report::explain(&error)]),
    };
    play::heed_interrupt()?;
    report.add(Case {
        suite: scenario.target.clone(),
        name: scenario.name.clone(),
        standing,
        lines,
        closes: None,
    })
}
