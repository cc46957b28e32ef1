use anyhow::Result;
use clap::builder::PossibleValuesParser as OneOf;
use serde_json::json;
use wavelock_core::mode::Mode;
use wavelock_engine::refuse;
use wavelock_formats::profile::{Environment, Profile, SURFACES, TEMPLATES};

use crate::context::Context;
use crate::exit::Exit;
use crate::files::save;
use crate::lanes::WhichLane;
use crate::planning::interview;
use crate::terminal::{can_ask, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The project, where wave.config.json declares several
    #[arg(long, global = true)]
    project: Option<String>,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the profile, or change what the flags name. Without flags, a terminal is asked
    Setup(Box<Changes>),
    /// Show the profile
    Show,
}

#[derive(clap::Args, Default, PartialEq)]
struct Changes {
    /// For waves and pipelines that name no mode
    #[arg(long, value_parser = OneOf::new(Mode::NAMES))]
    mode: Option<String>,
    /// Whether the project is new
    #[arg(long, value_name = "BOOL")]
    new_project: Option<bool>,
    /// The template that drafts start from
    #[arg(long, value_parser = OneOf::new(TEMPLATES))]
    template: Option<String>,
    /// The lane that drafts are for
    #[arg(long)]
    lane: Option<String>,
    /// Accepted for scripts; no terminals are opened
    #[arg(long, hide = true, value_parser = OneOf::new(SURFACES))]
    terminal_surface: Option<String>,
    /// The deploy environment to add or change
    #[arg(long, value_name = "ID")]
    environment: Option<String>,
    /// Its kind, such as kubernetes
    #[arg(long, requires = "environment")]
    kind: Option<String>,
    /// Make it the default environment
    #[arg(long, requires = "environment")]
    default: bool,
    /// What the engine runs after each deploy to it
    #[arg(long, value_name = "COMMAND", requires = "environment")]
    validation_command: Option<String>,
    /// What the engine runs if that fails
    #[arg(long, value_name = "COMMAND", requires = "environment")]
    rollback_command: Option<String>,
    /// The name of a variable that its agents get, besides those that they have
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "environment")]
    secret: Vec<String>,
    /// A host that they may reach, likewise
    #[arg(long, value_delimiter = ',', requires = "environment")]
    host: Vec<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let lane = WhichLane::of(self.project.as_deref(), None, None).open(&engine)?;
        let (found, file) = (Profile::open(engine.root(), lane.project())?, Profile::path(lane.project()));
        let Action::Setup(changes) = self.action else {
            let profile =
                found.ok_or_else(|| refuse("this project has no profile", "run `wave project setup`"))?;
            return context.answer(&profile, || describe(&profile));
        };
        let mut profile = found.clone().unwrap_or_default();
        if *changes == Changes::default() && can_ask() && !context.json {
            interview::profile(&mut profile)?;
        }
        changes.apply(&mut profile);
        let is_changed = found.as_ref() != Some(&profile);
        if is_changed {
            let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
            profile.initialized_at.get_or_insert(now.clone());
            profile.updated_at = Some(now);
            save(engine.root(), [(&file, &profile.to_text()?)])?;
        }
        let outcome = if is_changed { format!("Wrote {file}") } else { "Nothing was changed.".into() };
        let data = json!({"file": file, "changed": is_changed, "profile": profile});
        context.answer(data, || format!("{}\n\n{outcome}", describe(&profile)))
    }
}

impl Changes {
    fn apply(self, profile: &mut Profile) {
        fn set<T>(place: &mut T, value: Option<T>) {
            value.into_iter().for_each(|value| *place = value);
        }
        set(&mut profile.default_oversight_mode, self.mode.as_deref().and_then(Mode::named));
        set(&mut profile.new_project, self.new_project);
        set(&mut profile.default_terminal_surface, self.terminal_surface);
        set(&mut profile.planner_defaults.template, self.template);
        set(&mut profile.planner_defaults.lane, self.lane.map(Some));
        let Some(id) = self.environment else { return };
        let environment = interview::environment(profile, &id);
        set(&mut environment.kind, self.kind);
        set(&mut environment.validation_command, self.validation_command.map(Some));
        set(&mut environment.rollback_command, self.rollback_command.map(Some));
        for (list, mut more) in [(&mut environment.secrets, self.secret), (&mut environment.hosts, self.host)]
        {
            more.retain(|item| !list.contains(item));
            list.extend(more);
        }
        if self.default {
            interview::make_default(profile, &id);
        }
    }
}

fn describe(profile: &Profile) -> String {
    let row = |name: &str, value: &str| (!value.is_empty()).then(|| [name.to_owned(), value.to_owned()]);
    let environment = |it: &Environment| {
        [
            row(
                "Environment",
                &format!("{} ({}{})", it.id, it.kind, if it.is_default { ", default" } else { "" }),
            ),
            row("  validation", it.validation_command.as_deref().unwrap_or("none")),
            row("  rollback", it.rollback_command.as_deref().unwrap_or("none")),
            row("  secrets", &it.secrets.join(", ")),
            row("  hosts", &it.hosts.join(", ")),
        ]
    };
    let rows = [
        row("Mode", profile.default_oversight_mode.name()),
        row("New project", if profile.new_project { "yes" } else { "no" }),
        row("Template", &profile.planner_defaults.template),
        row("Lane", profile.planner_defaults.lane.as_deref().unwrap_or_default()),
    ];
    table(rows.into_iter().chain(profile.deploy_environments.iter().flat_map(environment)).flatten())
}
