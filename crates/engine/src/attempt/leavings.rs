//! Tells the user of work that a step has left where no capture looks.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::event::Activity;
use wavelock_core::flows;

use super::{Attempt, Chamber};
use crate::broker::Reporter;
use crate::repo::agent_commits::read_head;
use crate::text::head;
use crate::threads::locked;
use crate::workshop::Workshop;

/// `commit` is what was captured.
pub(super) fn report(
    workshop: &Workshop,
    attempt: &Attempt,
    chamber: &Chamber,
    commit: &str,
    reporter: &Reporter,
) {
    let elsewhere = match attempt.setting.mounts.is_empty() {
        true => ("commits off the checked-out branch", other_branches(workshop, chamber)),
        false => ("files beside the mounts", beside_mounts(attempt, chamber)),
    };
    for (what, names) in [elsewhere, ("files that git ignores", ignored(workshop, attempt, chamber, commit))]
    {
        let mut names = Vec::from_iter(names.iter().flatten().map(|name| format!("`{}`", name.display())));
        names.sort();
        if !names.is_empty() {
            let names = head(&workshop.broker.secrets.mask_text(&names.join(", ")), 1000);
            reporter(Activity::Notice(format!("warning: {what} are not kept: {names}")));
        }
    }
}

/// What an agent writes with its own tools is meant to stay, unlike what a build leaves.
fn ignored(workshop: &Workshop, attempt: &Attempt, chamber: &Chamber, commit: &str) -> Result<Vec<PathBuf>> {
    let (plumbing, files, artifacts) =
        (&workshop.plumbing, chamber.project_files(), attempt.artifact_paths());
    let is_lost = |path: &&PathBuf| {
        files.find(path).is_some()
            && !attempt.policy.is_state(path)
            && artifacts.iter().all(|artifact| artifact.as_ref() != *path)
            && plumbing.git.entry(commit, path).is_ok_and(|entry| entry.is_none())
    };
    let written = locked(&chamber.written);
    let lost: Vec<_> = written.iter().filter(is_lost).map(PathBuf::as_path).collect();
    Ok(Vec::from_iter(plumbing.ignored(files.root(), &lost)?))
}

/// Those whose tips the repository lacks, now that it has all that was captured.
fn other_branches(workshop: &Workshop, Chamber { git_dir, .. }: &Chamber) -> Result<Vec<PathBuf>> {
    let (mut left, captured) = (Vec::new(), read_head(git_dir).map(|head| head.commit));
    for (path, _) in git_dir.files_under(Path::new("refs"))? {
        let name =
            path.strip_prefix("refs/heads").ok().or(path.ends_with("refs/stash").then_some("stash".as_ref()));
        let (Some(name), Some(content)) = (name, git_dir.read(&path)?) else { continue };
        let tip = String::from_utf8_lossy(content.trim_ascii());
        if Some(&*tip) != captured.as_deref()
            && tip.bytes().all(|byte| byte.is_ascii_hexdigit())
            && workshop.plumbing.git.commit_of(&tip)?.is_none()
        {
            left.push(name.into());
        }
    }
    Ok(left)
}

fn beside_mounts(attempt: &Attempt, chamber: &Chamber) -> Result<Vec<PathBuf>> {
    // What the engine puts there is dated earlier than this.
    let opened = chamber.git_dir.root().join("HEAD").symlink_metadata()?.modified()?;
    let is_new = |found: &Metadata| found.modified().is_ok_and(|time| time >= opened);
    let targets = attempt.setting.mounts.iter().map(|mount| mount.target.clone());
    let kept = Vec::from_iter(targets.chain(attempt.artifact_paths()).chain(attempt.subjects.clone()));
    let is_kept = |path: &Path| flows(path) || kept.iter().any(|place| path.starts_with(place));
    let files = chamber.root.files_under(Path::new(""))?.into_iter();
    Ok(files.filter(|(path, found)| is_new(found) && !is_kept(path)).map(|(path, _)| path).collect())
}
