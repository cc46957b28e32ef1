use anyhow::Result;
use wavelock_formats::Options;
use wavelock_views::Graph;

use crate::context::Context;
use crate::exit::{Exit, about_files};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pipeline, a wave such as `wave-3`, or a run [default: the latest run]
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// Print SVG instead of Mermaid
    #[arg(long)]
    svg: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let journal = engine.journal()?;
        let graph = match &self.name {
            Some(name) if journal.mark(Some(name))? == 0 => match crate::lanes::plan_named(&engine, name)? {
                Some(plan) => Graph::of_plan(&plan),
                None => {
                    let project = context.project(&engine)?;
                    let plan = project.compile(name, &Options::default());
                    Graph::of_plan(&plan.map_err(|faults| about_files(faults, &project, [name]))?)
                }
            },
            run => {
                let history = journal.load(run.as_deref())?;
                Graph::of_run(&history.run, engine.is_live(history.id()))
            }
        };
        context.answer(&graph, || if self.svg { graph.svg(|_| None) } else { graph.mermaid() })
    }
}
