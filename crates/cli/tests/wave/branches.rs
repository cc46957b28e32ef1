//! Where a run starts, and what its result is called.

use serde_json::{Value, json};

use crate::support::{agent, only, project};

fn on_branch(workspace: Value, code: &str) -> Value {
    json!([agent("a", code, json!({"workspace": workspace}))])
}

#[test]
fn uncommitted_work_is_a_separate_starting_commit() {
    let project = project();
    project.pipeline(only("cat notes.txt draft.txt > seen.txt"));
    project.write("notes.txt", "unsaved\n").write("draft.txt", "draft\n");
    let before = project.git(&["status", "--porcelain"]);
    project.run().exits(0).says("plus your uncommitted work, as commit");
    assert_eq!(project.result("seen.txt"), "unsaved\ndraft");
    assert_eq!(project.changed(), ["seen.txt"]);
    assert_eq!(project.git(&["status", "--porcelain"]), before);
}

#[test]
fn a_worktree_or_a_base_starts_from_a_commit_instead() {
    let project = project();
    project.git(&["branch", "old"]);
    project
        .write("notes.txt", "committed\n")
        .pipeline(on_branch(json!({"type": "worktree", "branch": "{{ input }}"}), "cp notes.txt seen"));
    project.write("notes.txt", "unsaved\n").wave(&["run", "p", "feature/x"]).exits(0);
    assert_eq!((project.branch(), project.result("seen")), ("feature/x".into(), "committed".into()));
    project.wave(&["run", "p", "no good"]).exits(2).says("git does not accept");

    project
        .pipeline(on_branch(json!({"type": "worktree", "branch": "fix", "base": "old"}), "cp notes.txt seen"))
        .run()
        .exits(0);
    assert_eq!(project.result("seen"), "one");

    project.pipeline(only("cp notes.txt seen")).wave(&["run", "p", "--base", "old"]).exits(0);
    assert_eq!(project.result("seen"), "one");
    project.wave(&["run", "p", "--base", "nothing"]).exits(2).says("names no commit");
}

#[test]
fn a_worktree_step_gets_its_dependencies_changes_without_the_uncommitted_work() {
    let project = project();
    let second = agent(
        "b",
        "ls > listing",
        json!({"dependencies": ["a"], "workspace": {"type": "worktree", "branch": "topic"}}),
    );
    project.pipeline(json!([agent("a", "touch made", json!({})), second])).write("draft", "x").run().exits(0);
    assert_eq!(project.git(&["show", "topic:listing"]), "listing\nmade\nnotes.txt");
    assert_eq!(project.status()["branches"], json!(["topic"]));
}

#[test]
fn a_named_branch_that_exists_is_continued() {
    let project = project();
    project.pipeline(on_branch(json!({"type": "worktree", "branch": "topic"}), "echo more >> notes.txt"));
    project.run().exits(0);
    project.run().exits(0);
    assert_eq!(project.git(&["show", "topic:notes.txt"]), "one\nmore\nmore");
}

#[test]
fn the_result_is_never_the_default_or_a_checked_out_branch() {
    let project = project();
    project.sh("git switch -qc current; git worktree add -q ~/second -b elsewhere");
    for name in ["main", "current", "elsewhere"] {
        project.pipeline(on_branch(json!({"type": "worktree", "branch": name}), "echo two > notes.txt"));
        let before = project.git(&["rev-parse", name]);
        project.run().exits(0);
        assert_eq!(project.git(&["rev-parse", name]), before);
        assert!(project.branch().starts_with("wave/p-"));
    }
}

#[test]
fn an_agent_may_name_a_new_branch_but_take_no_name_in_use() {
    let project = project();
    project.sh("git branch taken; git tag v1");
    let create = |name: &str| {
        project.pipeline(only(&format!("git switch -qc {name}; echo two > notes.txt"))).run().exits(0)
    };
    create("fix/mean");
    assert_eq!(project.branch(), "fix/mean");
    for name in ["taken", "v1", "master"] {
        create(name);
        assert!(project.branch().starts_with("wave/p-"), "{name}");
    }
    assert_eq!(project.git(&["show", "taken:notes.txt"]), "one");
}

#[test]
fn a_run_works_from_a_subdirectory_of_a_linked_worktree() {
    let project = project();
    project.write("lib/a.txt", "a\n").pipeline(only("git log --oneline > /dev/null && echo two > notes.txt"));
    project.sh("git worktree add -q --detach ~/'linked trée'; cd ~/'linked trée'/lib; wave run p x; wave land; grep two ../notes.txt");
    assert_eq!(project.read("notes.txt"), "one\n");
}

#[test]
fn a_branch_called_wave_is_not_in_the_way() {
    let project = project();
    project.pipeline(only("touch new")).git(&["branch", "wave"]);
    project.run().exits(0);
    assert!(project.branch().starts_with("wave-p-"));
}
