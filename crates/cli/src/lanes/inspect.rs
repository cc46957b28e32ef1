//! Looks at a project's waves without running them, for `validate`, `doctor`, `upgrade` and `explain`.

use std::collections::BTreeSet;

use anyhow::Result;
use wavelock_core::plan::Plan;
use wavelock_engine::{Engine, refuse};
use wavelock_formats::Diagnostics;
use wavelock_formats::waves::{CONFIG_FILE, Lane, Options};

use super::WhichLane;
use crate::context::Context;
use crate::terminal::count;

#[derive(Default)]
pub(crate) struct Inspection {
    pub waves: usize,
    pub errors: Diagnostics,
    pub warnings: BTreeSet<String>,
}

/// Every project and lane that the configuration names, unless one is asked for. Nothing if there are no waves.
pub(crate) fn inspect(engine: &Engine, which: &WhichLane) -> Option<Inspection> {
    let mut found = Inspection::default();
    let mut add_project = |project: Option<&str>| {
        let first = found.add(engine, project, which.lane.as_deref());
        for other in first.iter().filter(|_| which.lane.is_none()).flat_map(Lane::others) {
            found.add(engine, project, Some(&other));
        }
        first
    };
    let first = add_project(which.project.as_deref()).filter(|_| which.project.is_none());
    for project in first.iter().flat_map(Lane::other_projects) {
        add_project(Some(project));
    }
    (found.waves > 0 || engine.root().join(CONFIG_FILE).exists()).then_some(found)
}

/// Checks the project's waves, and takes their names out of `names`. It gives a line to print, if there are any.
pub(crate) fn validate(
    context: &Context,
    engine: &Engine,
    names: &mut Vec<String>,
) -> Result<Option<String>> {
    let (asked, mut others) = (names.len(), Vec::new());
    for name in names.drain(..) {
        others.extend(plan_named(engine, &name)?.is_none().then_some(name));
    }
    *names = others;
    if asked > 0 {
        return Ok(
            (names.len() < asked).then(|| format!("No errors in {}.", count(asked - names.len(), "wave")))
        );
    }
    let Some(Inspection { waves, errors, warnings }) = inspect(engine, &WhichLane::default()) else {
        return Ok(None);
    };
    warnings.iter().for_each(|warning| context.tell(format!("warning: {warning}")));
    if errors.is_empty() {
        Ok(Some(format!("No errors in {}.", count(waves, "wave"))))
    } else {
        Err(errors.into())
    }
}

/// For `wave doctor`: how bad a fault is, and the fault or the good news.
pub(crate) fn health(engine: &Engine) -> Option<(&'static str, Result<String>)> {
    let Inspection { waves, errors, warnings } = inspect(engine, &WhichLane::default())?;
    let fault = |number, what| Err(refuse(count(number, what), "`wave upgrade` lists what needs attention"));
    Some(match (errors.len(), warnings.len()) {
        (0, 0) => ("error", Ok(format!("{}, no errors", count(waves, "wave")))),
        (0, number) => ("warning", fault(number, "warning")),
        (number, _) => ("error", fault(number, "error")),
    })
}

impl Inspection {
    fn add(&mut self, engine: &Engine, project: Option<&str>, name: Option<&str>) -> Option<Lane> {
        let lane =
            Lane::open(engine.root(), project, name).map_err(|faults| self.errors.extend(faults)).ok()?;
        self.warnings.extend(lane.notices.clone());
        if lane.waves.is_empty() {
            return Some(lane);
        }
        self.waves += lane.waves.len();
        self.errors.extend(lane.check_skills());
        for number in lane.waves.keys() {
            match lane.compile(*number, &Options::default()) {
                Ok(wave) => self.warnings.extend(wave.notices),
                Err(faults) => self.errors.extend(faults),
            }
        }
        self.warnings.extend(
            lane.missing_documents()
                .iter()
                .map(|path| format!("agents are sent to `{path}`, which does not exist")),
        );
        if !lane.has_test_command() {
            self.warnings.insert(
                "no tests are run before closure: set `validation.testCommand` in wave.config.json".into(),
            );
        }
        let state = lane.state_root();
        if engine.read_git(&["ls-files", "--", state.as_str()]).is_ok_and(|tracked| !tracked.is_empty()) {
            self.warnings.insert(format!(
                "git tracks files in `{state}`, where no change lands: `git rm -r --cached {state}`"
            ));
        }
        Some(lane)
    }
}

/// The project, lane and number in `[[PROJECT/]LANE/]wave-N`.
pub(crate) fn wave_named(name: &str) -> Option<(Option<&str>, Option<&str>, u32)> {
    let mut parts = name.rsplit('/');
    let (number, lane) = (parts.next()?.strip_prefix("wave-")?.parse().ok()?, parts.next());
    Some((parts.next(), lane, number))
}

/// The plan of a wave, by such a name or by its file's path. Nothing for any other name.
pub(crate) fn plan_named(engine: &Engine, name: &str) -> Result<Option<Plan>> {
    let Some((project, lane, number)) = wave_named(name.trim_end_matches(".md")) else { return Ok(None) };
    let open = |lane: Option<&str>| Lane::open(engine.root(), None, lane);
    let lane = match name.rsplit_once('/') {
        // Some directory on the path is the lane's name, unless it is the default lane.
        Some((dir, file)) if file.ends_with(".md") => {
            let mut lanes =
                [None].into_iter().chain(dir.split('/').map(Some)).filter_map(|name| open(name).ok());
            lanes
                .find(|lane| std::path::Path::new(dir).ends_with(lane.waves_dir()))
                .map_or_else(|| open(None), Ok)?
        }
        _ => Lane::open(engine.root(), project, lane)?,
    };
    match lane.waves.contains_key(&number) {
        true => Ok(Some(lane.compile(number, &Options::default())?.plan)),
        false if lane.waves.is_empty() => Ok(None),
        false => Err(refuse(
            format!("lane `{}` has no wave {number}", lane.name()),
            format!("its waves are in {}", lane.waves_dir()),
        )),
    }
}
