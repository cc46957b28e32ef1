//! A disk of 32 MiB in memory, in a mount namespace that only the test's own commands enter.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::json;
use wavelock_testkit::{Outcome, Project};

use super::{CHECKOUT, assert_nothing_repeated, diamond};
use crate::support::{command, project};

pub(crate) struct SmallDisk<'a> {
    project: &'a Project,
    /// It ends, and the disk with it, when its stdin is closed.
    holder: Child,
    filler: String,
}

impl<'a> SmallDisk<'a> {
    /// Moves a directory of `HOME` onto it.
    pub(crate) fn under(project: &'a Project, dir: &str) -> Self {
        let code = format!(
            "cd; mkdir -p disk {dir}; mount -t tmpfs -o size=32m disk disk
            cp -a {dir} disk/files; mount --bind disk/files {dir}; echo ready; exec cat"
        );
        let mut unshare = project.command("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-ec", &code]);
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert!(
            BufReader::new(holder.stdout.take().unwrap()).lines().next().is_some(),
            "no disk was mounted"
        );
        Self { project, holder, filler: project.outside("home/disk/filler").display().to_string() }
    }

    pub(crate) fn sh(&self, code: &str) -> Outcome {
        let (holder, code) = (self.holder.id().to_string(), format!("cd ~/project; {code}"));
        let enter = ["--target", &holder, "--user", "--mount", "--preserve-credentials", "sh", "-c", &code];
        self.project.command("nsenter").args(enter).output().unwrap().into()
    }

    /// Gives the command with more room each time, until it succeeds. Returns how often it did not.
    fn squeeze(&self, command: &str, rooms: impl Iterator<Item = usize>) -> usize {
        let filler = &self.filler;
        for (failures, kib) in rooms.enumerate() {
            let fill = format!("fallocate -l $(($(stat -fc '%a*%S' ~/disk) - {kib} * 1024)) {filler}");
            let outcome = self.sh(&format!("{fill} || exit; {command}; code=$?; rm {filler}; exit $code"));
            eprintln!("with {kib} KiB free: {outcome}");
            if outcome.code == Some(0) {
                return failures;
            }
            outcome.says("disk is full").says("wave resume");
        }
        panic!("there was never enough room");
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        self.holder.wait().ok();
    }
}

fn fill_up(dir: &str, rooms: impl Iterator<Item = usize> + Clone) -> [usize; 2] {
    let project = project();
    let mut steps = diamond();
    // It takes no notice of a write that fails, and a real failure would be skipped.
    let more = json!({"dependencies": ["left", "right"], "retry": {"on_failure": "skip"}});
    steps.push(command("big", "seq 100000 >> notes.txt; seq 9 > z; true", more));
    project.pipeline(json!(steps));
    let disk = SmallDisk::under(&project, dir);
    let go = "if wave logs > /dev/null 2>&1; then wave resume; else wave run p Please; fi";
    let failures = [disk.squeeze(go, rooms.clone()), disk.squeeze("wave land", rooms)];
    assert_nothing_repeated(&disk.sh("wave logs --json").json());
    let fine = disk.sh("git fsck --no-dangling && wave list runs --json").exits(0).json();
    assert_eq!(fine["runs"].as_array().unwrap().len(), 1);

    project.run().exits(0);
    project.wave(&["land"]).exits(0);
    assert_eq!(disk.sh(CHECKOUT).stdout.trim_end(), project.sh(CHECKOUT));
    failures
}

#[test]
fn a_run_and_its_landing_go_on_once_the_repository_has_room() {
    let failures = fill_up("project", (0..30).map(|step| step * step * 8));
    assert!(failures.iter().all(|count| *count > 3), "{failures:?}");
}

#[test]
fn a_run_goes_on_once_the_cache_has_room() {
    let failures = fill_up(".cache", (0..30).map(|step| step * step * 32));
    assert!(failures[0] > 3, "{failures:?}");
}
