//! What people and programs are shown. All of it is derived from the journal.

pub mod amount;
mod graph;
mod graph_svg;
mod incident;
mod log_line;
mod plan;
mod run;
mod run_text;
mod text;

pub use self::graph::Graph;
pub use self::graph_svg::{escape, tone};
pub use self::incident::{Incident, incident};
pub use self::log_line::{Kind, LogLine};
pub use self::plan::PlanView;
pub use self::run::{CheckView, RunView, StepView, in_outline, step_state};
pub use self::text::{count, duration, shorten, table, width};

/// The label on everything from a run in which no model took part.
pub fn simulated_mark(simulated: bool) -> &'static str {
    if simulated { " (simulated)" } else { "" }
}

/// The name that a value has in JSON.
pub fn name_of(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|name| name.as_str().map(String::from)).unwrap_or_default()
}

fn is_left_out(run: &wavelock_core::Run, key: &wavelock_core::StepKey) -> bool {
    key.path.is_empty() && run.plan().left_out.contains(&key.step)
}
