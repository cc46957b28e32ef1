//! Scratch projects, a stand-in agent and a mock model, for tests that run the real `wave`.

pub mod browser;
pub mod forge;
mod model;
mod offline;
mod outcome;
mod project;
pub mod registry;
pub mod temporal;
pub mod tmux;

use std::time::{Duration, Instant};

pub use model::{Gate, MockModel, Reply, Request};
pub use offline::offline;
pub use outcome::Outcome;
pub use project::{KEY, Project, User};

/// How long anything is waited for. It only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(180);

/// Waits for something that another process will do.
#[track_caller]
pub fn eventually(what: &str, mut has_happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        pause(started);
    }
}

/// Ever longer, because each look may start a process, and so slow down what is waited for.
fn pause(since: Instant) {
    std::thread::sleep((since.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(500)));
}

/// Whether any process on this machine has exactly this argument.
pub fn is_running(argument: &str) -> bool {
    let command_lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .flat_map(|entry| std::fs::read(entry.path().join("cmdline")));
    command_lines
        .into_iter()
        .any(|line| line.split(|&byte| byte == 0).any(|word| word == argument.as_bytes()))
}
