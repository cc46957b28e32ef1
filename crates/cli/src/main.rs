//! The `wave` command: the only reader of the terminal and the environment.

mod batch;
mod board;
mod commands;
mod context;
mod detach;
mod exit;
mod files;
mod follow;
mod gate;
mod json;
mod lanes;
mod live;
mod notify;
mod planning;
mod proving;
mod remote;
mod terminal;
mod times;
mod usage;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use wavelock_engine::hook;

use crate::commands::Command;
use crate::context::Context;
use crate::exit::Exit;

/// Called as `wave-NAME`, the program acts as `wave NAME`.
const ALIASES: [&str; 4] = ["feedback", "launch", "autonomous", "dashboard"];

/// Runs coding agents through pipelines kept in git: each confined, and its work checked.
#[derive(Parser)]
#[command(name = "wave", version, after_help = exit::HELP, color = clap::ColorChoice::Never)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(clap::Args)]
#[command(next_help_heading = "For every command")]
struct Globals {
    /// The form of what is printed on stdout
    #[arg(short, long, alias = "format", global = true, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// The same as `-o json`
    #[arg(long, global = true)]
    json: bool,
    /// Print no progress
    #[arg(short, long, global = true)]
    quiet: bool,
    /// Print every event as progress: permissions, network requests and costs too
    #[arg(short, long, visible_short_alias = 'd', visible_alias = "debug", global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Read this file in place of wave.yaml
    #[arg(short, long, global = true, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Work in this directory's repository [default: $WAVE_REPO_ROOT, else the current directory]
    #[arg(long, global = true, value_name = "DIR")]
    repo_root: Option<PathBuf>,
    /// `reduced` has weaker walls, for a Linux that blocks user namespaces [default: your config's, else full]
    #[arg(long, global = true, value_enum, ignore_case = true, value_name = "LEVEL")]
    sandbox: Option<Sandbox>,
    /// Print no colour, as with NO_COLOR
    #[arg(long, global = true)]
    no_color: bool,
    /// Print progress as plain lines, even on a terminal
    #[arg(long, global = true)]
    no_tui: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "auto", alias = "table")]
    Text,
    Json,
    Quiet,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Sandbox {
    Full,
    Reduced,
}

fn main() -> ExitCode {
    wavelock_sandbox::launcher::run_if_asked();
    if std::env::args_os().nth(1).is_some_and(|argument| argument == hook::ARGUMENT) {
        return hook::ask(&std::env::var(hook::ADDRESS_VARIABLE).unwrap_or_default())
            .map_or(ExitCode::FAILURE, ExitCode::from);
    }
    let mut args: Vec<_> = std::env::args_os().collect();
    if let Some(code) = wavelock_engine::forge::stand_in(&args) {
        return code;
    }
    let name =
        args.first().and_then(|program| Path::new(program).file_name()?.to_str()?.strip_prefix("wave-"));
    if let Some(command) = ALIASES.into_iter().find(|alias| Some(*alias) == name) {
        args.splice(..1, ["wave", command].map(Into::into));
    }
    let code = Cli::try_parse_from(args).map_or_else(|error| usage::report(&error), Cli::run);
    ExitCode::from(code as u8)
}

impl Cli {
    fn run(self) -> Exit {
        let Globals { output, json, quiet, verbose, manifest, repo_root, sandbox, no_color, no_tui } =
            self.globals;
        let json = json || output == Format::Json;
        Context::new(json, quiet || output == Format::Quiet)
            .and_then(|mut context| {
                context.choose_sandbox(sandbox.map(|choice| choice == Sandbox::Reduced));
                let named = repo_root.or_else(|| context.host.env.get("WAVE_REPO_ROOT").map(PathBuf::from));
                let dir = named.map_or_else(|| Ok(context.dir.clone()), fs_err::canonicalize)?;
                self.command.run(&Context {
                    verbose: verbose > 0,
                    no_color,
                    no_tui,
                    manifest,
                    dir,
                    ..context
                })
            })
            .unwrap_or_else(|error| exit::report(&error, json))
    }
}

#[test]
fn no_two_flags_of_a_command_share_a_name() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
