//! One file for each command.

mod add;
mod adhoc;
mod allow;
mod approve;
mod artifacts;
mod autonomous;
mod cancel;
mod clean;
mod completions;
mod coord;
mod decisions;
mod demo;
mod dep;
mod diff;
mod do_task;
mod doctor;
mod draft;
mod exceptions;
mod explain;
mod feedback;
mod fork;
mod graph;
mod init;
mod land;
mod launch;
mod list;
mod logs;
mod man;
mod project;
mod reject;
mod replay;
mod rerun;
mod resume;
mod run;
mod schema;
pub(crate) mod selection;
mod send_back;
mod serve;
mod shell;
mod status;
mod take_further;
mod test;
mod trace;
mod trust;
mod upgrade;
mod validate;
mod verify;
mod watch;
mod why;
mod worker;

use anyhow::Result;
use wavelock_core::Run;
use wavelock_engine::{Engine, History, refuse};

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Set a repository up: write wave.yaml, with the install and the tests that are found
    Init(init::Args),
    /// Copy a built-in pipeline into the project, for editing
    Add(add::Args),
    /// Check wave.yaml and pipelines, without running anything
    Validate(validate::Args),
    /// Test the project's pipelines and waves offline, with scripted agents
    Test(test::Args),
    /// Print the JSON Schema of a kind of file
    Schema(schema::Args),
    /// Show what each step of a pipeline can write, reach and spend, and why
    Explain(explain::Args),
    /// Print a pipeline's or a run's steps as Mermaid or SVG
    Graph(graph::Args),
    /// Consent to what this project asks of your machine: an address, a service, a registry or an MCP server
    Allow(allow::Args),
    /// Run a pipeline
    Run(Box<run::Args>),
    /// Run a task with the built-in pipeline
    Do(do_task::Args),
    /// Take the attempts and checks of runs that are started with --remote
    Worker(worker::Args),
    /// Set up or show the project's mode and deploy environments
    Project(project::Args),
    /// Write a wave from a template, or have an agent propose some
    Draft(Box<draft::Args>),
    /// Plan and run a one-off wave from sentences
    Adhoc(adhoc::Args),
    /// Run Markdown waves, and land each that closes
    Launch(launch::Args),
    /// Run every wave of a lane that has not closed
    Autonomous(autonomous::Args),
    /// Read and write a run's blackboard
    Coord(coord::Args),
    /// Put a question to a person, or answer one
    Feedback(feedback::Args),
    /// Post and resolve dependencies between lanes
    Dep(dep::Args),
    /// Show how a run or a batch stands
    Status(status::Args),
    /// Follow a run live, from any terminal
    #[command(visible_alias = "dashboard")]
    Watch(watch::Args),
    /// Show runs, gates and questions in a browser
    Serve(serve::Args),
    /// Show a run's events
    Logs(logs::Args),
    /// Show what was decided in a run, and why
    Decisions(decisions::Args),
    /// List, print or export what a run's steps produced
    Artifacts(artifacts::Args),
    /// Show what a run, or one attempt, changed
    Diff(diff::Args),
    /// Open an attempt's workspace under its policy
    Shell(shell::Args),
    /// List pipelines, runs, personas, contracts, skills or adapters
    List(list::Args),
    /// Continue a run after a crash, a failure or a cancel
    Resume(resume::Args),
    /// Run an edited pipeline again, keeping the steps whose inputs did not change
    Rerun(rerun::Args),
    /// Start a new run from an earlier one's start, keeping its work up to a step
    Fork(fork::Args),
    /// Take a finished run further, with your own commits on its branch and a moved base
    Continue(take_further::Args),
    /// Open the gate, or release the held changes, that a run waits at
    Approve(approve::Args),
    /// Return the work that a run waits with to its agent, with a note
    SendBack(send_back::Args),
    /// End a waiting run for good
    Reject(reject::Args),
    /// List every held change that a person has let through
    Exceptions(exceptions::Args),
    /// Stop a run or a batch
    Cancel(cancel::Args),
    /// Bring a run's result into your branch and checkout
    Land(land::Args),
    /// Remove a run's transcripts, artifacts and failed attempts
    Clean(clean::Args),
    /// Try the sandbox and check the set-up
    Doctor(doctor::Args),
    /// Watch a scripted agent take a shortcut and be stopped; needs no account
    Demo(demo::Args),
    /// Show who asked for a file or a line, in their words, and who approved
    Why(why::Args),
    /// Check the records in a range of commits, or a run's journal
    Verify(verify::Args),
    /// Export a run as a bundle that stands alone
    Trace(trace::Args),
    /// Recompute a bundle's gates, and name any difference
    Replay(replay::Args),
    /// Say whose signatures this project accepts
    Trust(trust::Args),
    /// Report what in a project of waves needs attention; it edits nothing
    Upgrade(upgrade::Args),
    /// Print a shell's script for completing commands and flags
    Completions(completions::Args),
    /// Write the manual pages into a directory
    Man(man::Args),
}

impl Command {
    pub(crate) fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Init(args) => args.run(context),
            Self::Validate(args) => args.run(context),
            Self::Explain(args) => args.run(&context.configured()?),
            Self::Allow(args) => args.run(context),
            Self::Run(args) => args.run(&context.configured()?),
            Self::Status(args) => args.run(context),
            Self::Logs(args) => args.run(context),
            Self::Artifacts(args) => args.run(context),
            Self::Diff(args) => args.run(context),
            Self::List(args) => args.run(context),
            Self::Resume(args) => args.run(&context.configured()?),
            Self::Continue(args) => args.run(&context.configured()?),
            Self::Fork(args) => args.run(&context.configured()?),
            Self::Approve(args) => args.run(context),
            Self::SendBack(args) => args.run(context),
            Self::Reject(args) => args.run(context),
            Self::Exceptions(args) => args.run(context),
            // A typo in the user's configuration must not keep a run from being stopped.
            Self::Cancel(args) => args.run(context.configured().as_ref().unwrap_or(context)),
            Self::Land(args) => args.run(&context.configured()?),
            Self::Clean(args) => args.run(context),
            Self::Doctor(args) => args.run(&context.configured()?),
            Self::Demo(args) => args.run(context),
            Self::Why(args) => args.run(context),
            Self::Verify(args) => args.run(context),
            Self::Trust(args) => args.run(context),
            Self::Upgrade(args) => args.run(context),
            Self::Autonomous(args) => args.run(&context.configured()?),
            Self::Launch(args) => args.run(&context.configured()?),
            Self::Schema(args) => args.run(context),
            Self::Decisions(args) => args.run(context),
            Self::Rerun(args) => args.run(context),
            Self::Watch(args) => args.run(context),
            Self::Serve(args) => args.run(context),
            Self::Graph(args) => args.run(context),
            Self::Shell(args) => args.run(context),
            Self::Add(args) => args.run(context),
            Self::Test(args) => args.run(&context.configured()?),
            Self::Coord(args) => args.run(context),
            Self::Feedback(args) => args.run(context),
            Self::Dep(args) => args.run(context),
            Self::Project(args) => args.run(context),
            Self::Draft(args) => args.run(context),
            Self::Adhoc(args) => args.run(context),
            Self::Trace(args) => args.run(context),
            Self::Replay(args) => args.run(context),
            Self::Completions(args) => args.run(context),
            Self::Man(args) => args.run(context),
            Self::Worker(args) => args.run(&context.configured()?),
            Self::Do(args) => args.run(&context.configured()?),
        }
    }
}

#[derive(clap::Args, Default)]
struct WhichRun {
    /// The run's id [default: the latest]
    run: Option<String>,
}

impl WhichRun {
    fn load(&self, engine: &Engine) -> Result<History> {
        engine.journal()?.load(self.run.as_deref())
    }
}

/// Refuses the name of a step that the run does not have.
fn check_step(run: &Run, step: Option<&str>) -> Result<()> {
    let names: Vec<_> = run.steps().map(|node| node.key.to_string()).collect();
    match step.filter(|step| !names.iter().any(|name| name == step)) {
        Some(step) => Err(refuse(
            format!("this run has no step `{step}`"),
            format!("its steps are {}", names.join(", ")),
        )),
        None => Ok(()),
    }
}
