use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::PossibleValuesParser as OneOf;
use wavelock_core::budget::Amount;
use wavelock_core::mode::Mode;
use wavelock_engine::refuse;
use wavelock_formats::profile::TEMPLATES;
use wavelock_formats::waves::Options;
use wavelock_formats::waves::draft::{Context7, Drafts, Promotion, Spec, Worker};

use crate::context::Context;
use crate::exit::Exit;
use crate::lanes::WhichLane;
use crate::planning::agentic::Planner;
use crate::planning::{conclude, interview};
use crate::terminal::{can_ask, note};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").args(["spec", "agentic", "show_run", "apply_run"]).conflicts_with("Outline")))]
pub(crate) struct Args {
    #[command(flatten)]
    lane: WhichLane,
    /// The wave's number [default: the next]
    #[arg(long, value_name = "N", conflicts_with_all = ["agentic", "show_run", "apply_run"])]
    wave: Option<u32>,
    /// Replace a wave that exists, and what the matrix plans for it
    #[arg(long)]
    force: bool,
    /// Draft from this JSON spec, such as an earlier draft saved
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    #[command(flatten)]
    outline: Outline,
    #[command(flatten)]
    agentic: Agentic,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The wave (without --goal, a terminal is asked)")]
struct Outline {
    /// What kind of work it is [default: the profile's]
    #[arg(long, value_parser = OneOf::new(TEMPLATES))]
    template: Option<String>,
    /// The wave's title
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// What one worker is to do; repeat it for more
    #[arg(long, allow_hyphen_values = true)]
    goal: Vec<String>,
    /// The paths that a worker owns, with commas; one for each --goal, in order
    #[arg(long, value_name = "PATHS")]
    owns: Vec<String>,
    /// A command that workers are told to run; one for all, or one for each
    #[arg(long, value_name = "COMMAND")]
    validation_command: Vec<String>,
    /// A component to promote [default: one named after the title]
    #[arg(long, value_name = "ID[:LEVEL]", value_delimiter = ',')]
    promote: Vec<String>,
    /// The roles beside cont-QA and those that the project requires [default: integration,documentation]
    #[arg(long, value_delimiter = ',', value_parser = OneOf::new(interview::OTHER_ROLES))]
    roles: Option<Vec<String>>,
    /// A line of `## Eval targets`, which adds cont-EVAL
    #[arg(long, value_name = "FIELDS")]
    eval_target: Vec<String>,
    /// The commit message [default: the title]
    #[arg(long, value_name = "TEXT")]
    commit_message: Option<String>,
    /// The wave's mode, in place of the profile's
    #[arg(long, value_parser = OneOf::new(Mode::NAMES))]
    mode: Option<String>,
    /// The profile's environment to deploy to
    #[arg(long, value_name = "ID")]
    environment: Option<String>,
    /// The libraries whose documentation agents get
    #[arg(long, value_name = "NAME")]
    context7_bundle: Option<String>,
    /// What to look up in it
    #[arg(long, value_name = "TEXT")]
    context7_query: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Proposals")]
struct Agentic {
    /// Have a read-only agent propose waves, and write nothing
    #[arg(long, requires = "task")]
    agentic: bool,
    /// What the waves are to achieve
    #[arg(long, requires = "agentic", allow_hyphen_values = true)]
    task: Option<String>,
    /// The first wave's number [default: the next]
    #[arg(long, value_name = "N", requires = "task")]
    from_wave: Option<u32>,
    /// The most waves to propose [default: 3]
    #[arg(long, value_name = "N", requires = "task", value_parser = clap::value_parser!(u32).range(1..))]
    max_waves: Option<u32>,
    /// The planner's executor, where its profile names none
    #[arg(long, requires = "task", value_parser = OneOf::new(["claude", "codex", "opencode"]))]
    executor: Option<String>,
    /// Each round's limit: dollars, or as in 200turns or 90min
    #[arg(long, value_name = "AMOUNT", requires = "task", value_parser = wavelock_views::amount::parse)]
    budget: Vec<Amount>,
    /// Print the waves that this run proposed
    #[arg(long, value_name = "RUN", conflicts_with_all = ["lane", "project"])]
    show_run: Option<String>,
    /// Write the waves that this run proposed
    #[arg(long, value_name = "RUN", conflicts_with_all = ["lane", "project"])]
    apply_run: Option<String>,
    /// Only these of them
    #[arg(long, value_name = "N", value_delimiter = ',', requires = "apply_run")]
    waves: Vec<u32>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let Agentic { task, from_wave, max_waves, executor, budget, show_run, apply_run, waves, .. } =
            self.agentic;
        let context = &if task.is_some() { context.configured()? } else { context.clone() };
        let engine = &context.engine()?;
        if let Some(id) = show_run.as_ref().or(apply_run.as_ref()) {
            let (planner, specs) = Planner::of_run(context, engine, id)?;
            return if apply_run.is_some() {
                planner.apply(specs, &waves, self.force)
            } else {
                planner.show(id, specs)
            };
        }
        let (lane, profile) = self.lane.open_for_drafts(engine)?;
        if let Some(task) = task {
            if task.trim().is_empty() {
                return Err(refuse("the task is empty", "--task \"what the waves are to achieve\""));
            }
            let (brief, options) =
                (lane.brief(from_wave, max_waves), Options { executor, ..Options::default() });
            return Planner { context, engine, lane, profile, brief }.propose(&task, &options, &budget);
        }

        let mut spec = match &self.spec {
            Some(file) => Spec::read(&context.dir.join(file))?,
            None => self.outline.spec()?,
        };
        spec.wave = self.wave.or(spec.wave).or(Some(lane.next_wave()));
        let mut drafts = Drafts::new(&lane, &profile, self.force)?;
        let asks = self.spec.is_none() && spec.agents.is_empty() && can_ask() && !context.json;
        if asks {
            drafts.make_room(spec.number())?;
            interview::wave(&mut spec, &profile)?;
        }
        let added = drafts.add(spec.clone());
        if asks && added.is_err() {
            let (mut file, path) =
                tempfile::Builder::new().prefix("wave-").suffix(".json").tempfile()?.keep()?;
            writeln!(file, "{:#}", serde_json::json!(spec))?;
            note(format!(
                "Your answers are kept. Correct them, then `wave draft --spec {}`.\n",
                path.display()
            ));
        }
        added?;
        conclude(context, engine.root(), &lane, &drafts)
    }
}

impl Outline {
    fn spec(self) -> Result<Spec> {
        let (workers, commands) = (self.goal.len(), &self.validation_command);
        if self.owns.len() != workers || ![0, workers.min(1), workers].contains(&commands.len()) {
            let hint = "give each `--goal` one `--owns`, and one `--validation-command` for all or for each";
            return Err(refuse("the workers' flags do not pair up", hint));
        }
        let worker = |(index, (goal, owns)): (usize, (String, String))| Worker {
            goal,
            owned_paths: owns.split(',').map(String::from).collect(),
            validation_command: commands.get(index).or(commands.first()).cloned().unwrap_or_default(),
            ..Worker::default()
        };
        let (bundle, query) =
            (self.context7_bundle.unwrap_or_default(), self.context7_query.unwrap_or_default());
        Ok(Spec {
            wave: None,
            template: self.template.unwrap_or_default(),
            title: self.title.unwrap_or_default(),
            commit_message: self.commit_message.unwrap_or_default(),
            oversight_mode: self.mode.as_deref().and_then(Mode::named),
            deploy_environment: self.environment.unwrap_or_default(),
            context7: Context7 { bundle, query },
            roles: self.roles.as_deref().map(interview::roles),
            eval_targets: self.eval_target,
            component_promotions: self.promote.iter().map(|text| Promotion::parse(text)).collect(),
            agents: self.goal.into_iter().zip(self.owns).enumerate().map(worker).collect(),
        })
    }
}
