use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use wavelock_core::budget::Amount;
use wavelock_formats::waves::{RUNTIMES, SANDBOXES};

use super::WhichLane;

/// What `launch` and `autonomous` share.
#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    pub(super) lane: WhichLane,
    /// For agents that nothing else gives one. `local` rehearses every agent without a model
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(RUNTIMES))]
    pub(super) executor: Option<String>,
    /// Codex's own sandbox, for agents and profiles that set none
    #[arg(long, value_name = "MODE", value_parser = PossibleValuesParser::new(SANDBOXES))]
    pub(super) codex_sandbox: Option<String>,
    /// The limit for each attempt
    #[arg(long, value_name = "N", default_value_t = 240, value_parser = clap::value_parser!(u32).range(1..))]
    pub(super) timeout_minutes: u32,
    /// How often an agent is tried again, and how often refused work goes back to its owners
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(super) max_retries_per_wave: u16,
    /// The time between the starts of workers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(super) agent_launch_stagger_ms: u32,
    /// Fetch no library documentation
    #[arg(long)]
    pub(super) no_context7: bool,
    /// Commit each closed wave under its commit message
    #[arg(long)]
    pub(super) commit: bool,
    /// Each wave's limit: dollars, or as in 200turns or 90min
    #[arg(long, value_name = "AMOUNT", value_parser = wavelock_views::amount::parse)]
    pub(super) budget: Vec<Amount>,
    /// Keep the list of closed waves in this file
    #[arg(long, value_name = "FILE")]
    pub(super) state_file: Option<PathBuf>,
    /// Write the manifest of waves and agents to this file
    #[arg(long, value_name = "FILE")]
    pub(super) manifest_out: Option<PathBuf>,
    #[command(flatten)]
    pub(super) workers: crate::remote::RemoteFlags,
    #[command(flatten)]
    _ignored: Ignored,
}

/// Accepted for existing scripts. There are no terminals to keep, and the broker handles rate limits.
#[derive(clap::Args)]
struct Ignored {
    #[arg(long, hide = true, action = clap::ArgAction::Count, aliases = [
        "dashboard", "keep-sessions", "cleanup-sessions", "keep-terminals", "no-orchestrator-board",
        "no-telemetry", "resume-control-state", "resident-orchestrator",
    ])]
    no_dashboard: u8,
    #[arg(long, hide = true, aliases = [
        "orchestrator-id", "orchestrator-board", "coordination-note", "agent-rate-limit-retries",
        "agent-rate-limit-base-delay-seconds", "agent-rate-limit-max-delay-seconds",
    ])]
    terminal_surface: Vec<String>,
}
