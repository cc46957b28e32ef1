//! A real terminal: tmux, with a server of its own on a socket in the project's scratch directory.

use std::path::PathBuf;
use std::time::Instant;

use crate::{Outcome, PATIENCE, Project, pause};

/// One window with an interactive shell in the project.
pub struct Tmux<'a> {
    project: &'a Project,
    socket: PathBuf,
}

impl<'a> Tmux<'a> {
    pub fn new(project: &'a Project, columns: u16, rows: u16) -> Self {
        let tmux = Self { project, socket: project.outside("tmux.socket") };
        // Unlike bash, this shell does not mend a terminal that a program has left in another mode.
        let shell = "exec env PS1='$ ' LANG=C.UTF-8 sh -i";
        tmux.run(&["new-session", "-d", "-x", &columns.to_string(), "-y", &rows.to_string(), shell]);
        tmux.sees("$");
        tmux
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.command().args(args).output().expect("tmux is installed");
        Outcome::from(output).exits(0).stdout
    }

    fn command(&self) -> std::process::Command {
        let mut command = self.project.command("tmux");
        command.env("SHELL", "/bin/sh").args(["-u", "-f", "/dev/null", "-S"]).arg(&self.socket);
        command
    }

    /// Types a line.
    pub fn enter(&self, line: &str) -> &Self {
        self.run(&["send-keys", "-l", &format!("{line}\r")]);
        self
    }

    /// A key as tmux names it, such as `C-c`.
    pub fn press(&self, key: &str) -> &Self {
        self.run(&["send-keys", key]);
        self
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.run(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]);
    }

    /// The screen with the escape sequences of its colours.
    pub fn colors(&self) -> String {
        self.run(&["capture-pane", "-p", "-e"])
    }

    /// Waits for this text, and returns the screen that shows it.
    #[track_caller]
    pub fn sees(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn until(&self, what: &str, is_there: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            // Wrapping is off while the live display is halfway through a frame.
            let said = self.run(&["display-message", "-p", "#{wrap_flag}", ";", "capture-pane", "-p"]);
            if let Some(screen) = said.strip_prefix("1\n").filter(|screen| is_there(screen)) {
                return screen.into();
            }
            assert!(started.elapsed() < PATIENCE, "gave up waiting for {what:?} in:\n{said}");
            pause(started);
        }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        self.command().arg("kill-server").output().ok();
    }
}
