//! Signs commits as the user's own `git commit` would.

use std::collections::HashMap;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use wavelock_core::Commit;

use super::Notary;
use super::notary::file_of;
use crate::repo::Settings;

impl Notary {
    /// Makes the commits up to `tip` again with signatures, if git's configuration asks for them.
    /// Those in `kept`, or on any branch, are somebody's already and stay as they are.
    pub(crate) fn sign_commits(&self, settings: &Settings, tip: Commit, kept: &[&str]) -> Result<Commit> {
        let wish =
            self.users_git().args(["config", "--type=bool", "--default=false", "commit.gpgsign"]).output()?;
        if printed(wish).context("cannot read git's commit.gpgsign")? != "true" {
            return Ok(tip);
        }
        let git = &self.repo.git;
        let range =
            ["rev-list", "--reverse", "--topo-order", "--parents", &tip, "--not", "--branches", "--remotes"];
        let (listing, mut signed) = (git.run([&range, kept].concat()).text()?, HashMap::<_, Commit>::new());
        for line in listing.lines() {
            let (commit, parents) = line.split_once(' ').unwrap_or((line, ""));
            let format = "--format=%T%n%an%n%ae%n%aI%n%B";
            let facts = git
                .run(["rev-list", "-1", "--no-commit-header", "--encoding=UTF-8", format, commit])
                .text()?;
            let mut facts = facts.splitn(5, '\n');
            let mut command = self.users_git();
            command.args(["commit-tree", "-S"]).args(facts.next());
            for parent in parents.split_whitespace() {
                command.args(["-p", signed.get(parent).map_or(parent, String::as_str)]);
            }
            command
                .envs(["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter().zip(&mut facts));
            command.env("GIT_COMMITTER_NAME", &settings.name).env("GIT_COMMITTER_EMAIL", &settings.email);
            let message = file_of(format!("{}\n", facts.next().unwrap_or_default()))?.into_file();
            let id = printed(command.stdin(message).output()?)
                .context("cannot sign a commit, as git's commit.gpgsign asks")?;
            signed.insert(commit, id);
        }
        Ok(signed.get(&*tip).unwrap_or(&tip).clone())
    }

    /// Unlike our other calls it stays in the foreground, where a signer can ask for a passphrase.
    fn users_git(&self) -> Command {
        let mut command = Command::new(&self.repo.git.program);
        command
            .current_dir(&self.repo.root)
            .env_clear()
            .envs(&self.host.env)
            .env("GIT_DIR", &self.repo.git_dir);
        command.env_remove("GIT_COMMON_DIR");
        command
    }
}

fn printed(output: Output) -> Result<String> {
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}
