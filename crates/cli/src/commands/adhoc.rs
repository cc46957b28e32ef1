use anyhow::Result;
use serde_json::Value;
use wavelock_core::Digest;
use wavelock_engine::{Engine, refuse};
use wavelock_formats::waves::draft::{Drafts, Spec};
use wavelock_formats::waves::{Options, Wave};

use crate::context::Context;
use crate::exit::Exit;
use crate::lanes::{Flags, Launcher, WhichLane};
use crate::planning::adhoc::Adhoc;
use crate::planning::interview::confirm;
use crate::planning::{as_data, conclude, outline};
use crate::terminal::{can_ask, note, shorten, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write a one-off wave, and run nothing
    Plan {
        /// What one worker is to do; repeat it for more. It owns the paths that this mentions
        #[arg(long, required = true, allow_hyphen_values = true)]
        task: Vec<String>,
        #[command(flatten)]
        lane: WhichLane,
    },
    /// Run a new one-off wave, or one that has been planned
    Run(Box<Launch>),
    /// List the one-off waves, the latest first
    List,
    /// Show a one-off wave
    Show(Which),
    /// Make a one-off wave a numbered wave of its lane
    Promote {
        #[command(flatten)]
        which: Which,
        /// Its number [default: the next]
        #[arg(long, value_name = "N")]
        wave: Option<u32>,
        /// Replace that wave if it exists, and leave edits to the one-off's Markdown behind
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
struct Which {
    /// The one-off wave's id [default: the latest]
    #[arg(long, value_name = "ID")]
    run: Option<String>,
}

#[derive(clap::Args)]
struct Launch {
    /// What one worker is to do; repeat it for more. It owns the paths that this mentions
    #[arg(long, required_unless_present = "run", allow_hyphen_values = true)]
    task: Vec<String>,
    /// The id of a one-off wave that has been planned
    #[arg(long, value_name = "ID", conflicts_with_all = ["task", "lane", "project"])]
    run: Option<String>,
    /// Run a new wave without asking
    #[arg(long)]
    yes: bool,
    /// Check the wave and write its prompts and previews; start nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    flags: Flags,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = &context.engine()?;
        match self.action {
            Action::Plan { task, lane } => {
                let (adhoc, waves) = Adhoc::plan(engine, &lane, task)?;
                show(context, engine, &adhoc, &waves)
            }
            Action::Run(launch) => launch.run(&context.configured()?, engine),
            Action::List => {
                let all: Vec<_> =
                    Adhoc::all(engine).iter().map(|it| it.describe(engine)).collect::<Result<_>>()?;
                let cell = |value: &Value| shorten(value.as_str().unwrap_or_default(), 72);
                let row = |it: &Value| [&it["id"], &it["lane"], &it["status"], &it["tasks"][0]].map(cell);
                context.answer(&all, || table(all.iter().map(row)))
            }
            Action::Show(which) => {
                let adhoc = Adhoc::find(engine, which.run.as_deref())?;
                let wave = adhoc.which_lane().open(engine)?.compile(0, &Options::default())?;
                show(context, engine, &adhoc, &[wave])
            }
            Action::Promote { which, wave, force } => {
                promote(context, engine, &Adhoc::find(engine, which.run.as_deref())?, wave, force)
            }
        }
    }
}

impl Launch {
    fn run(mut self, context: &Context, engine: &Engine) -> Result<Exit> {
        let asks = !self.yes && !self.dry_run;
        let adhoc = if let Some(id) = &self.run {
            Adhoc::find(engine, Some(id))?
        } else if asks && (!can_ask() || context.json) {
            let hint = "add `--yes`, or see it first with `wave adhoc plan`";
            return Err(refuse("there is no terminal on which to confirm the wave", hint));
        } else {
            let (adhoc, waves) = Adhoc::plan(engine, self.flags.which_lane(), self.task)?;
            let summary = format!("{}Its id is {}.", outline(&waves), adhoc.id);
            if asks {
                note(summary)
            } else {
                context.tell(summary)
            }
            if asks && !confirm("Run it?", false)? {
                note(format!("Nothing ran. `wave adhoc run --run {}` runs it.", adhoc.id));
                return Ok(Exit::Rejected);
            }
            adhoc
        };
        *self.flags.which_lane() = adhoc.which_lane();
        let launcher = Launcher::new(context, &self.flags)?;
        let waves = launcher.choose(0, None, false)?;
        if self.dry_run { launcher.dry_run(&waves) } else { launcher.run(&waves, 1) }
    }
}

fn show(context: &Context, engine: &Engine, adhoc: &Adhoc, waves: &[Wave]) -> Result<Exit> {
    let (mut data, id) = (adhoc.describe(engine)?, &adhoc.id);
    data["waves"] = as_data(waves);
    let (status, file) = (data["status"].as_str().unwrap_or_default(), &waves[0].label.file);
    let text =
        || format!("{}{id} ({status}) is in {file}. `wave adhoc run --run {id}` runs it.", outline(waves));
    context.answer(&data, text)
}

/// It is drafted anew from its spec, since a numbered wave has more rules to meet.
fn promote(
    context: &Context,
    engine: &Engine,
    adhoc: &Adhoc,
    number: Option<u32>,
    force: bool,
) -> Result<Exit> {
    let own = adhoc.which_lane().open(engine)?;
    let [page, spec] = own.files_of(0);
    if !force && Digest::of(own.compile(0, &Options::default())?.request) != adhoc.digest {
        let hint = format!("make the same edits in {spec}, then add `--force`");
        return Err(refuse(format!("{page} has been edited, and only its spec is promoted"), hint));
    }
    let (lane, profile) = WhichLane::of(own.project(), Some(own.name()), None).open_for_drafts(engine)?;
    let mut drafts = Drafts::new(&lane, &profile, force)?;
    drafts.add(Spec { wave: number.or(Some(lane.next_wave())), ..Spec::read(&engine.root().join(spec))? })?;
    conclude(context, engine.root(), &lane, &drafts)
}
