//! The `wave` command: the only reader of the terminal and the environment.

mod amount;
mod batch;
mod commands;
mod context;
mod exit;
mod follow;
mod gate;
mod lanes;
mod terminal;
mod views;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use wavelock_engine::hook;

use crate::commands::Command;
use crate::context::Context;

/// Runs coding agents through pipelines kept in git: each confined, and its work checked.
#[derive(Parser)]
#[command(name = "wave", version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The form of what is printed on stdout
    #[arg(short, long, alias = "format", global = true, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
    /// The same as `-o json`
    #[arg(long, global = true)]
    json: bool,
    /// Print no progress
    #[arg(short, long, global = true)]
    quiet: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "auto", alias = "table")]
    Text,
    Json,
    Quiet,
}

fn main() -> ExitCode {
    wavelock_sandbox::launcher::run_if_asked();
    if std::env::args_os().nth(1).is_some_and(|argument| argument == hook::ARGUMENT) {
        return hook::ask(&std::env::var(hook::ADDRESS_VARIABLE).unwrap_or_default())
            .map_or(ExitCode::FAILURE, ExitCode::from);
    }
    if let Some(code) = wavelock_engine::forge::stand_in(&std::env::args_os().collect::<Vec<_>>()) {
        return code;
    }
    let cli = Cli::parse();
    let json = cli.json || cli.output == Format::Json;
    let context = Context::new(json, cli.quiet || cli.output == Format::Quiet);
    let code = context
        .and_then(|context| cli.command.run(&context))
        .unwrap_or_else(|error| exit::report(&error, json));
    ExitCode::from(code as u8)
}
