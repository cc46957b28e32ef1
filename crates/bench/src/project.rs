//! A scratch repository with a `HOME` of its own, a stand-in agent and a made-up key.

use std::env::{join_paths, split_paths, var_os};
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::Bench;
use crate::figures::time;

pub(crate) struct Project {
    home: TempDir,
    pub(crate) env: Vec<(&'static str, OsString)>,
}

impl Project {
    /// It has the user's toolchains, and nothing else of theirs.
    pub(crate) fn new(bench: &Bench) -> Result<Self> {
        let home = tempfile::tempdir()?;
        let (bin, path) = (home.path().join("bin"), var_os("PATH").unwrap_or_default());
        let dirs = split_paths(&path).filter_map(|dir| std::path::absolute(dir).ok());
        let mut env = vec![
            ("HOME", home.path().into()),
            ("PATH", join_paths([bin.clone()].into_iter().chain(dirs))?),
            ("ANTHROPIC_API_KEY", "made-up-key".into()),
            ("ANTHROPIC_BASE_URL", "http://127.0.0.1:1".into()),
        ];
        let rustup = var_os("RUSTUP_HOME").or_else(|| Some(std::env::home_dir()?.join(".rustup").into()));
        env.extend(rustup.map(|dir| ("RUSTUP_HOME", dir)));
        env.extend(var_os("WAVE_WORKSPACES").map(|kind| ("WAVE_WORKSPACES", kind)));
        let project = Self { home, env };
        project.write(
            "../.gitconfig",
            "[user]\nname = Benchmark\nemail = benchmark@example.invalid\n[gc]\nauto = 0\n",
        )?;
        project.write("../bin/claude", include_str!("agent.sh"))?;
        fs_err::set_permissions(bin.join("claude"), PermissionsExt::from_mode(0o755))?;
        fs_err::os::unix::fs::symlink(&bench.wave, bin.join("wave"))?;
        project.sh("git init -qb main")?;
        Ok(project)
    }

    fn root(&self) -> PathBuf {
        self.home.path().join("project")
    }

    pub(crate) fn write(&self, path: &str, content: &str) -> Result<()> {
        let file = self.root().join(path);
        fs_err::create_dir_all(file.parent().unwrap_or(&file))?;
        Ok(fs_err::write(file, content)?)
    }

    pub(crate) fn write_json(&self, path: &str, content: Value) -> Result<()> {
        self.write(path, &format!("{content:#}\n"))
    }

    pub(crate) fn commit(&self) -> Result<()> {
        self.sh("git add -A && git commit -qm Start").map(drop)
    }

    pub(crate) fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.root()).env_clear().envs(self.env.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// `line` is split at its spaces.
    pub(crate) fn wave(&self, line: &str) -> Command {
        let mut command = self.command(self.home.path().join("bin/wave"));
        command.args(line.split(' '));
        command
    }

    pub(crate) fn sh(&self, code: &str) -> Result<String> {
        finish(self.command("sh").args(["-ec", code]), 0)
    }

    pub(crate) fn time(&self, line: &str) -> Result<f64> {
        time(|| finish(&mut self.wave(line), 0))
    }

    /// The most that the command's own process ever had resident, in megabytes.
    pub(crate) fn memory(&self, line: &str) -> Result<f64> {
        let mut child = self.wave(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let mut kilobytes = 0.0;
        while child.try_wait()?.is_none() {
            let status = fs_err::read_to_string(format!("/proc/{}/status", child.id()))?;
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
            kilobytes = peak.map_or(Ok(kilobytes), |peak| peak.trim().parse())?;
            std::thread::sleep(Duration::from_millis(2));
        }
        ensure!(child.wait()?.success(), "`wave {line}` failed");
        Ok(kilobytes * 1024.0 / 1e6)
    }
}

/// What it printed, if it exits with `code`.
pub(crate) fn finish(command: &mut Command, code: i32) -> Result<String> {
    let output = command.output()?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    let args: Vec<_> = command.get_args().collect();
    ensure!(output.status.code() == Some(code), "{args:?} ended with {}:\n{stdout}{stderr}", output.status);
    Ok(stdout.into())
}
