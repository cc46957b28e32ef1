use serde_json::json;
use wavelock_testkit::Project;

use crate::support::{agent, attempts, command, only, project, tested_by};

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n";

fn ready(code: &str) -> Project {
    let project = project();
    project.write("notes.txt", LINES).write(".gitignore", "local.cfg\n").pipeline(only(code));
    project
}

#[test]
fn landing_moves_the_branch_and_the_files_and_leaves_other_edits_alone() {
    let project = ready("sed -i s/8/eight/ notes.txt; touch new");
    project.run().exits(0);
    project.write("mine", "staged\n").sh("git add mine; echo unstaged >> mine");
    project.wave(&["land"]).exits(0).says("2 files");
    assert_eq!(project.git(&["rev-parse", "main~"]), project.git(&["rev-parse", &project.branch()]));
    assert_eq!(project.git(&["status", "--porcelain"]), "AM mine");
    project.wave(&["land"]).exits(0).says("already in main");
    assert_eq!(project.status()["landed"], true);
}

#[test]
fn landing_never_overwrites_a_local_edit_of_any_kind() {
    let project = ready(
        "sed -i s/8/eight/ notes.txt; echo theirs > new; echo theirs > local.cfg; git add -f local.cfg; git commit -qm Add",
    );
    project.run().exits(0);
    let edits = [
        ("notes.txt", "echo mine >> notes.txt"),
        ("notes.txt", "echo mine >> notes.txt; git add notes.txt; git show HEAD:notes.txt > notes.txt"),
        ("new", "echo mine > new"),
        ("local.cfg", "echo mine > local.cfg"),
    ];
    for (path, edit) in edits {
        let state = || {
            project.sh("git rev-parse HEAD; git diff HEAD; git diff --cached; cat new local.cfg 2>&1 || true")
        };
        project.sh(edit);
        let before = state();
        project.wave(&["land"]).exits(2).says(&format!("overwrite your local changes to {path}"));
        assert_eq!(state(), before);
        project.sh("git reset -q --hard; git clean -qfx");
    }
    project.wave(&["land"]).exits(0);
}

#[test]
fn uncommitted_work_stays_uncommitted_even_in_a_file_that_the_run_changed() {
    let project = ready("sed -i s/8/eight/ notes.txt");
    project.write("draft", "x").sh("sed -i s/1/mine/ notes.txt");
    project.run().exits(0);
    project.wave(&["land"]).exits(0);
    assert_eq!(project.read("notes.txt"), LINES.replace('1', "mine").replace('8', "eight"));
    assert_eq!(project.git(&["show", "main:notes.txt"]), LINES.replace('8', "eight").trim_end());
    assert_eq!(project.git(&["status", "--porcelain"]), " M notes.txt\n?? draft");
    assert!(!project.git(&["log", "--format=%s"]).contains("Uncommitted"));
}

#[test]
fn a_result_that_needs_uncommitted_work_lands_once_that_is_committed() {
    let project = ready("echo more >> draft");
    project.write("draft", "mine\n").run().exits(0);
    project.wave(&["land"]).exits(2).says("commit that work");
    project.commit().wave(&["land"]).exits(0);
    assert_eq!(
        (project.read("draft"), project.git(&["status", "--porcelain"])),
        ("mine\nmore\n".into(), String::new())
    );
}

#[test]
fn a_branch_that_moved_on_is_merged_unless_it_conflicts() {
    let project = ready("sed -i s/8/eight/ notes.txt");
    project.run().exits(0);
    project.sh("sed -i s/8/mine/ notes.txt; git commit -qam Conflicting");
    project.wave(&["land"]).exits(2).says("conflicts with your branch in notes.txt");
    project.sh("git reset -q --hard HEAD^; sed -i s/1/mine/ notes.txt; git commit -qam Apart");
    project.wave(&["land"]).exits(0).says("the checks ran before that merge");
    assert_eq!(project.read("notes.txt"), LINES.replace('1', "mine").replace('8', "eight"));
}

#[test]
fn a_file_that_git_does_not_watch_is_left_to_git() {
    let project = ready("echo more >> lib/a");
    project.write("lib/a", "a\n").commit().sh("git sparse-checkout set .wave");
    project.run().exits(0);
    project.wave(&["land"]).exits(2).says("sparse checkout");
    project.sh("git sparse-checkout disable");
    project.wave(&["land"]).exits(0);
}

#[test]
fn a_merge_lands_only_if_the_tests_pass_on_it() {
    let mut project = project();
    let tests = tested_by("test ! -e new || test ! -e clash || { echo they clash; exit 1; }");
    project.pipeline(json!([agent("a", "touch new", json!({"handover": tests}))])).run().exits(0);
    // No agent works, so none is needed.
    project.unset("ANTHROPIC_API_KEY");
    let before = project.write("clash", "").commit().git(&["rev-parse", "HEAD"]);
    project.wave(&["land"]).exits(2).says("they clash").says("wave continue");
    assert_eq!(project.sh("git rev-parse HEAD; git status --porcelain"), before);
    project.sh("git mv clash apart; git commit -qm Apart");
    project.wave(&["land"]).exits(0).says("the tests pass on that merge");
}

#[test]
fn a_merge_on_which_no_test_runs_has_no_failure_to_tolerate() {
    let project = project();
    let tap = r"printf '1..2\nnot ok 1 load\n---\noperator: error\n'; test -e new && test ! -e clash && echo ok 2 a; false";
    let tests = crate::evidence::suite(tap, json!({"tolerate_base_failures": true}));
    project.pipeline(json!([agent("a", "touch new", json!({"handover": tests}))])).run().exits(0);
    project.write("clash", "").commit().wave(&["land"]).exits(2).says("fails on the merge");
    project.sh("git mv clash apart; git commit -qm Apart");
    project.wave(&["land"]).exits(0).says("the tests pass on that merge");
}

#[test]
fn the_tests_of_a_merge_have_the_users_limits() {
    let project = project();
    let tests = tested_by("test ! -e loud || { yes | head -c 2000000; sleep 1; }");
    project.pipeline(json!([agent("a", "touch new", json!({"handover": tests}))])).run().exits(0);
    project.write("loud", "").commit();
    let land_with = |output_mib: u32| {
        let config = json!({"resources": {"output_mib": output_mib}}).to_string();
        project.write_at(&project.outside("home/.config/wavelock/config.yaml"), &config);
        project.wave(&["land"])
    };
    land_with(1).exits(2).says("`resources.output_mib`");
    land_with(3).exits(0);
}

#[test]
fn what_failed_or_was_sent_back_is_not_in_the_history_and_its_note_is_not_forgotten() {
    let project = project();
    let make = "case $(cat turn 2>/dev/null) in
        '') echo broken > turn; echo blob > blob;;
        broken) echo shown > turn; git commit -qam Turn; git rm -q blob; echo private > customers;;
        shown) echo failing > turn;;
        failing) echo final > turn; git commit -qam Final; git rm -q customers;;
        esac"
        .replace('\n', " ");
    let checked = json!({"retry": attempts(2), "handover": tested_by("grep -E 'shown|final' turn"), "dependencies": ["first"]});
    let steps = [
        command("first", "echo 1 > first", json!({})),
        agent("make", &make, checked),
        command("beside", "echo 2 > beside", json!({"dependencies": ["first"]})),
        json!({"id": "ship", "dependencies": ["make", "beside"], "gate": {"type": "approval"}}),
    ];
    project.pipeline(json!(steps)).sh("wave trust add; git add -A; git commit -qm Trust; git branch base");
    project.run().exits(43);
    project.wave(&["send-back", "--to", "make", "--note", "That is real data."]).exits(0);
    project.wave(&["resume"]).exits(43).says("That is real data.");
    assert!(project.sh("cat .git/wave/runs/*/steps/make@2.2/prompt.md").contains("> That is real data."));
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    project.wave(&["land"]).exits(0);
    let history = project.git(&["log", "--patch", "--format=", "-m", "base..", "--", ":!.wave"]);
    let added: Vec<_> =
        history.lines().filter(|line| line.starts_with('+') && !line.starts_with("+++")).collect();
    assert_eq!(added, ["+final", "+2", "+1"]);
    project.wave(&["verify", "base"]).exits(0);
    project.wave(&["why", "turn:1"]).exits(0).says("That is real data.");
}

#[test]
fn nor_is_it_when_a_later_run_takes_the_work_over() {
    let project = project();
    let make = agent(
        "make",
        "if test -e bad; then mv bad good; else echo x > bad; exit 1; fi",
        json!({"retry": attempts(2)}),
    );
    for last in ["touch one", "touch two"] {
        project.pipeline(json!([make, command("last", last, json!({"dependencies": ["make"]}))]));
        match last {
            "touch one" => project.run(),
            _ => project.wave(&["rerun"]),
        }
        .exits(0);
    }
    assert_eq!(project.events("carried").len(), 1);
    project.wave(&["land"]).exits(0);
    assert_eq!(project.git(&["log", "--format=%s", "--", "bad", "good", "two"]).lines().count(), 2);
    assert_eq!(project.git(&["log", "--oneline", "--", "bad"]), "");
}

#[test]
fn each_checkout_has_its_own_latest_run() {
    let project = ready("touch made");
    project.sh("git worktree add -q ~/side; cd ~/side; ! wave land || exit 1; wave run p aside");
    project.run().exits(0);
    let landed = project.sh("cd ~/side; wave land > /dev/null; wave why made");
    assert!(landed.contains("aside"), "{landed}");
}

#[test]
fn a_secret_that_git_does_not_ignore_stops_the_start() {
    let project = ready("true");
    project.write(".env.example", "PASSWORD=\n").write(".env", "PASSWORD=sesame\n");
    project.run().exits(2).says("your uncommitted \".env\" may hold a secret");
    project.write(".gitignore", ".env\n").write("token", &format!("ghp_{}\n", "aB3".repeat(12)));
    project.run().exits(2).says("your uncommitted \"token\" may hold a secret");
    project.write(".gitignore", ".env\ntoken\n").run().exits(0);
}
