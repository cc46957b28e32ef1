//! Validates a deploy environment after a step has worked on it, and rolls it back if it is not sound.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::event::{Activity, Verdict};
use wavelock_core::mode::Validation;
use wavelock_core::plan::CheckKind;
use wavelock_core::{AttemptKey, Cause, Failure, Output, RelPath, put_file};
use wavelock_sandbox::Stop;

use super::{Bench, Check, Judged, Kind};
use crate::attempt::{Chamber, Resolver, Setting};
use crate::broker::Reporter;
use crate::remote::{Label, Sender};
use crate::runtimes;
use crate::workshop::Workshop;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ValidationCheck {
    validation: Validation,
    setting: Setting,
}

impl ValidationCheck {
    pub(crate) fn new(resolver: &Resolver, validation: &Validation) -> Result<Self> {
        // As the step found the project, so that it cannot have changed what judges it or undoes its work.
        let given = resolver.node.input.clone().context("the step has not begun")?;
        let setting = Setting::new(resolver, given, validation.timeout)?;
        Ok(Self { validation: validation.clone(), setting })
    }

    /// Stopping the run stops neither command: that would leave a deploy unexamined, or half undone.
    pub(crate) fn run(&self, bench: &Bench) -> Result<Judged> {
        let Validation { environment, command, rollback, .. } = &self.validation;
        // After a crash, an environment that was rolled back must not pass for one that was deployed well.
        let finding = PathBuf::from(format!("{}unsound", bench.log.display()));
        let now = self.fault_of(command, "validation.", bench)?;
        let Some(fault) = now.clone().or_else(|| std::fs::read_to_string(&finding).ok()) else {
            return Ok(Judged::passed(format!("`{environment}` passed its validation")));
        };
        let sequel = match rollback {
            None => "it has no rollback command".into(),
            Some(_) if now.is_none() => "it was rolled back".into(),
            Some(rollback) => {
                // Not even a full disk is a reason to leave it as it is.
                let dir = finding.parent().unwrap_or(&finding);
                std::fs::create_dir_all(dir).and_then(|()| std::fs::write(&finding, &fault)).ok();
                let notice =
                    format!("warning: `{environment}` failed its validation, and is being rolled back");
                (bench.reporter)(Activity::Notice(notice));
                let ended = self.fault_of(rollback, "rollback.", bench);
                match ended.unwrap_or_else(|error| Some(format!("{error:#}"))) {
                    None => "it was rolled back".into(),
                    Some(why) => format!("THE ROLLBACK FAILED TOO: {why}"),
                }
            }
        };
        Ok(Verdict::Failed(format!("`{environment}` is not sound, and {sequel}\nThe validation: {fault}"))
            .into())
    }

    fn fault_of(&self, code: &str, label: &str, bench: &Bench) -> Result<Option<String>> {
        let (reporter, log, stop) = (bench.reporter.clone(), bench.log.clone(), &Stop::new()?);
        let bench = Bench { workshop: bench.workshop, reporter, log, stop, runs_tests: false };
        let chamber = Chamber::open(bench.workshop, &self.setting)?;
        let (failure, _) =
            bench.run(&chamber, &self.setting, &RelPath::default(), label, runtimes::shell(code))?;
        Ok(failure.map(|failure| failure.message))
    }
}

/// An attempt that fails or is stopped gets no checks, but may have deployed half of its work.
pub(crate) struct Aftercare(AttemptKey, Result<ValidationCheck>, Label);

impl Aftercare {
    /// A validation is always a step's first check.
    pub(crate) fn new(resolver: &Resolver) -> Option<Self> {
        let CheckKind::Validation(validation) = &resolver.node.step.checks.first()?.kind else { return None };
        let label = Label::new(None, &resolver.node.step.policy);
        Some(Self(resolver.node.at(), ValidationCheck::new(resolver, validation), label))
    }

    pub(crate) fn give(
        self,
        workshop: &Workshop,
        reporter: Reporter,
        output: Option<&Output>,
        failure: &mut Failure,
    ) {
        // Of a stopped attempt, only the notices are shown.
        let is_stopped = failure.cause == Cause::Stopped;
        let tell = |text: &str| is_stopped.then(|| reporter(Activity::Notice(format!("warning: {text}"))));
        tell("it was stopped in mid-deploy, so its environment is validated before the run ends");

        let judged = self.1.and_then(|mut check| {
            // They may say what was deployed, and where.
            for (path, digest) in output.into_iter().flat_map(|output| &output.files) {
                put_file(&mut check.setting.files, path, digest);
            }
            let check =
                Check { at: self.0, index: 0, kind: Kind::Validation(Box::new(check)), is_excused: false };
            match &workshop.dispatcher {
                Some(dispatcher) => dispatcher.check(
                    &Sender::aside(workshop, reporter.clone(), &workshop.stop),
                    &self.2,
                    check,
                ),
                None => check.run(workshop, reporter.clone()),
            }
        });
        let found = match judged {
            Ok(Judged { verdict: Verdict::Failed(reason), .. }) => reason,
            Ok(_) => "The environment still passes its validation.".into(),
            Err(error) => format!("The environment could not be validated: {error:#}"),
        };
        let found = workshop.broker.secrets.mask_text(&found);
        tell(&found);
        failure.message = format!("{}\n{found}", failure.message);
    }
}
