//! A scratch repository with a `HOME` of its own.

use std::env::{join_paths, split_paths, var_os};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

pub(crate) struct Project {
    home: TempDir,
    wave: PathBuf,
}

impl Project {
    pub(crate) fn new(wave: &Path) -> Result<Self> {
        let project = Self { home: tempfile::tempdir()?, wave: wave.into() };
        project.write("../.gitconfig", "[user]\nname = Benchmark\nemail = benchmark@example.invalid\n")?;
        project.sh("git init -qb main")?;
        Ok(project)
    }

    pub(crate) fn write(&self, path: &str, content: &str) -> Result<()> {
        let file = self.home.path().join("project").join(path);
        fs_err::create_dir_all(file.parent().unwrap_or(&file))?;
        Ok(fs_err::write(file, content)?)
    }

    /// Runs shell code in the checkout, with the user's toolchains and nothing else of theirs.
    pub(crate) fn sh(&self, code: &str) -> Result<String> {
        let path = var_os("PATH").unwrap_or_default();
        let rustup =
            var_os("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".rustup")));
        let output = Command::new("sh")
            .args(["-ec", &format!("wave() {{ \"$0\" \"$@\"; }}; {code}")])
            .arg(&self.wave)
            .current_dir(self.home.path().join("project"))
            .env_clear()
            .env("HOME", self.home.path())
            .env("PATH", join_paths(split_paths(&path).filter_map(|dir| std::path::absolute(dir).ok()))?)
            .envs(rustup.map(|dir| ("RUSTUP_HOME", dir)))
            .envs(var_os("WAVE_WORKSPACES").map(|kind| ("WAVE_WORKSPACES", kind)))
            .output()?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(output.status.success(), "`{code}` failed:\n{stdout}{stderr}");
        Ok(stdout.into())
    }
}
