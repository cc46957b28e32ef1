use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;
use crate::proving::{self, Report};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Pipelines, waves such as `wave-3`, or scenario files [default: all of the project's]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Set a misbehaving agent on each step, and report what gets through
    #[arg(long)]
    drills: bool,
    /// Print JUnit XML
    #[arg(long)]
    junit: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let suites = proving::suites(context, &engine, &context.project(&engine)?, &self.names)?;
        engine.probe()?.try_walls()?;
        let mut report = Report::new(context, self.junit);
        for suite in &suites {
            if self.drills {
                proving::drill(context, &engine, suite, &mut report)?;
            } else {
                suite
                    .iter()
                    .try_for_each(|scenario| proving::test(context, &engine, scenario, &mut report))?;
            }
        }
        report.finish()
    }
}
