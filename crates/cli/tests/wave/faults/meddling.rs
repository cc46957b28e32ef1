//! What a user does to the repository and the cache while runs are under way.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::mpsc::channel;

use serde_json::json;
use wavelock_testkit::{MockModel, Outcome, Project, Reply, eventually, is_running};

use super::{assert_nothing_repeated, diamond};
use crate::support::{agent, call_model, command, project};
use crate::wave_closure::{reviewer, set_up, worker};

/// Shell code that waits for the model.
fn pausing() -> String {
    call_model(json!({"model": "claude-haiku-4-5", "messages": []}))
}

/// Runs `meddling` while an agent waits.
fn meanwhile(project: &mut Project, args: &[&str], meddling: &str) -> (Outcome, MockModel) {
    let ((pause, resumed), (arrive, arrived)) = (channel::<()>(), channel());
    let resumed = Mutex::new(resumed);
    let model = MockModel::start(move |_| {
        arrive.send(()).ok();
        resumed.lock().unwrap().recv().ok();
        Reply::Raw(200, "{}".into())
    });
    project.use_model(&model);
    let run = project.spawn(args);
    eventually("the agent waits", || arrived.try_recv().is_ok());
    project.sh(meddling);
    drop(pause);
    (run.wait_with_output().unwrap().into(), model)
}

fn with_a_pause(project: &Project) {
    let mut steps = diamond();
    let more = json!({"dependencies": ["left", "right"], "retry": {"on_failure": "skip"}});
    steps.push(agent("last", &format!("echo last >> notes.txt; {}", pausing()), more));
    project.pipeline(json!(steps));
}

#[test]
fn twenty_runs_start_at_once_on_a_fresh_repository() {
    let project = project();
    project
        .pipeline(json!([command("a", "echo {{ input }} >> notes.txt", json!({}))]))
        .write("draft", "mine");
    let runs: Vec<_> = (0..20).map(|number| project.spawn(&["run", "p", &number.to_string()])).collect();
    runs.into_iter().for_each(|run| drop(Outcome::from(run.wait_with_output().unwrap()).exits(0)));
    let results =
        project.sh("for b in $(git branch --list 'wave/*'); do git show $b:notes.txt | xargs; done");
    let expected: BTreeSet<_> = (0..20).map(|number| format!("one {number}")).collect();
    assert_eq!(results.lines().map(String::from).collect::<BTreeSet<_>>(), expected);
    // A signature starts with its key, and they must all have agreed on one.
    let keys =
        "git grep -h -A1 'BEGIN SSH SIG' $(git branch --list 'wave/*') | grep -v '^-' | sort -u | wc -l";
    assert_eq!(project.sh(keys), "1");
}

#[test]
fn a_run_outlives_a_branch_switch_and_a_collection() {
    let mut project = project();
    with_a_pause(&project);
    project.write("draft", "mine\n");
    let meddling =
        "rm draft; git switch -q --orphan other; git reflog expire --expire=now --all; git gc -q --prune=now";
    meanwhile(&mut project, &["run", "p", "x"], meddling).0.exits(0);
    assert_eq!([project.result("notes.txt"), project.result("draft")], ["one\nfirst\nlast", "mine"]);
    assert_eq!(project.sh("git fsck --no-dangling; ls"), "");
    project.sh("git commit -q --allow-empty -m Other");
    project.wave(&["land"]).exits(2).says("switch to a branch that does");
    project.sh("git switch -q main");
    project.wave(&["land"]).exits(0);
}

#[test]
fn a_wave_does_not_land_on_a_branch_to_which_the_user_has_switched() {
    let mut project = project();
    let code = format!("echo a > a.txt; {}", pausing());
    set_up(&project, json!({}), &[worker("A1", "a.txt", &code), reviewer("true", "")]);
    meanwhile(&mut project, &["launch", "--commit"], "git switch -qc other")
        .0
        .exits(1)
        .says("launched on `main`");
    assert_eq!(project.sh("git diff main; git status --porcelain; git switch -q main"), "");
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.git(&["show", "main:a.txt"]), "a");
}

#[test]
fn nor_if_they_switch_while_its_merge_is_being_tested() {
    let project = project();
    let (reached, go) = (project.outside("home/project/.git/objects/go"), "/run/wave/objects/go");
    let config = json!({"testCommand": format!("test ! -e mine || until test -e {go}; do sleep 0.05{}; done", std::process::id())});

    set_up(&project, config, &[worker("A1", "notes.txt", "true"), reviewer("true", "")]);
    project.wave(&["launch"]).exits(43);
    project.write("mine", "").wave(&["approve"]).exits(0);
    let run = project.spawn(&["resume"]);
    eventually("the merge is being tested", || is_running(&format!("0.05{}", std::process::id())));
    project.git(&["switch", "-qc", "other"]);
    project.write_at(&reached, "");
    Outcome::from(run.wait_with_output().unwrap()).exits(1).says("changed while the merge was being tested");
    assert!(!project.root().join("qa.md").exists());
}

#[test]
fn a_collection_between_writing_and_pinning_breaks_nothing() {
    let mut project = project();
    project.pipeline(json!([command("a", "ln -s notes.txt link; echo new > new", json!({}))]));
    // A link is the one thing that a git of its own stores, so this comes between that and the commit.
    let (once, root) = (project.outside("once"), project.root());
    let gc = format!(
        "mkdir {} 2>/dev/null && env -i /usr/bin/git -C {} gc -q --prune=now",
        once.display(),
        root.display()
    );
    project.install(
        "git",
        &format!(r#"/usr/bin/git "$@" || exit; case "$*" in *"--stdin -w") {gc}; esac; true"#),
    );
    project.run().exits(0);
    assert!(once.exists());
    assert_eq!([project.result("link"), project.result("new")], ["notes.txt", "new"]);
    project.sh("git fsck --no-dangling");
}

#[test]
fn a_step_whose_cache_is_deleted_waits_and_is_done_again() {
    // A deletion that has only come as far as the workspaces' files, in the order of the listing or of the names.
    let begun = |order| {
        let entries = format!("find ~/.cache/wavelock -mindepth 2 -maxdepth 2 | {order}");
        format!(
            "for dir in $({entries}); do rmdir $dir || {{ find $dir -name notes.txt -delete; break; }}; done"
        )
    };
    let whole = || "rm -rf ~/.cache".to_string();
    for (kind, deletion) in
        [("pool", whole()), ("overlay", whole()), ("pool", begun("cat")), ("overlay", begun("sort"))]
    {
        let mut project = project();
        project.set("WAVE_WORKSPACES", kind);
        with_a_pause(&project);
        let (outcome, _model) = meanwhile(&mut project, &["run", "p", "x"], &deletion);
        outcome.exits(43).says("was deleted while it was in use");
        project.wave(&["resume"]).exits(0);
        assert_nothing_repeated(&project.wave(&["logs", "--json"]).json());
        project.sh("rm -rf ~/.cache");
        project.wave(&["land"]).exits(0);
        assert_eq!([project.read("notes.txt"), project.read("left")], ["one\nfirst\nlast\n", "left\n"]);
    }
}
