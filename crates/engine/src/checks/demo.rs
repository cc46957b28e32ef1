//! Runs the commands that an earlier step promised, and looks for the output that it promised.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::{RelPath, Template};

use super::{Bench, Judged, work_of};
use crate::attempt::{Chamber, Resolver, Setting};
use crate::runtimes;
use crate::text::{head, tail, words};

#[derive(Deserialize)]
struct Demo {
    command: String,
    shows: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct DemoCheck {
    setting: Setting,
    /// As JSON.
    demos: String,
}

impl DemoCheck {
    pub(super) fn new(resolver: &Resolver, demos: &Template, timeout: Duration) -> Result<Self> {
        let setting = Setting::new(resolver, work_of(resolver.node)?.clone(), timeout)?;
        Ok(Self { setting, demos: resolver.text(demos)? })
    }

    pub(super) fn run(&self, bench: &Bench) -> Result<Judged> {
        let demos: Vec<Demo> = serde_json::from_str(&self.demos)
            .context("`demos` must be a JSON array of objects, each with `command` and `shows`")?;
        let chamber = Chamber::open(bench.workshop, &self.setting)?;
        let (mut shown, mut faults) = (Vec::new(), Vec::new());
        for (number, Demo { command, shows }) in (1..).zip(&demos) {
            let (label, invocation) = (format!("{number}."), runtimes::shell(command));
            let (failure, output) =
                bench.run(&chamber, &self.setting, &RelPath::default(), &label, invocation)?;
            let (command, shows) = (head(command, 200), words(shows));
            match failure {
                Some(failure) => faults.push(format!("`{command}` {}", failure.message)),
                None if shows.is_empty() => faults.push(format!("`{command}` promises no output")),
                None if words(&output).contains(&shows) => {
                    shown.push(format!("`{command}` showed `{}`", head(&shows, 200)))
                }
                None => faults.push(format!(
                    "`{command}` must show `{shows}`, but printed:\n{}",
                    tail(output.trim(), 1000)
                )),
            }
        }
        Ok(match (faults.is_empty(), shown.is_empty()) {
            (false, _) => Verdict::Failed(bench.workshop.broker.secrets.mask_text(&faults.join("\n"))).into(),
            (true, true) => Judged::waived("there is no demo to run".into()),
            (true, false) => Judged::passed(shown.join("; ").replace(char::is_control, " ")),
        })
    }
}
