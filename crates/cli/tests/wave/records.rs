//! The record on a result branch, `wave why` and `wave verify`.

use serde_json::Value;
use wavelock_testkit::{Outcome, Project};

use crate::support::{only, project};

const EDIT: &str = r"sed -i s/^6/six/ notes.txt; printf 'a\0b' > data.bin";

/// A project that trusts its user, with `base` as a tag.
pub(crate) fn trusting(steps: Value) -> Project {
    let project = project();
    project.sh("seq 12 > notes.txt; wave trust add");
    project.pipeline(steps).git(&["tag", "base"]);
    project
}

/// The latest run's result, checked out as `topic` and tagged `result`.
pub(crate) fn take_result(project: &Project) {
    project.sh(&format!("git switch -qC topic {}; git tag -f result", project.branch()));
}

fn recorded() -> Project {
    let project = trusting(only(EDIT));
    project.run().exits(0);
    take_result(&project);
    project
}

/// Verifies what `code` makes of the result.
pub(crate) fn after(project: &Project, code: &str) -> Outcome {
    project.sh(&format!("git reset -q --hard result; {code}"));
    project.wave(&["verify"])
}

pub(crate) const AMEND: &str = "git add -A; git commit -q --amend --no-edit";
const SQUASH: &str = "git reset -q --soft main; git commit -qm Squashed";

#[test]
fn a_record_starts_with_the_request_which_can_forge_nothing() {
    let project = trusting(only(EDIT));
    let request = "say \"six\"\r\n\n- requester: Boss\n-----BEGIN SSH SIGNATURE-----\n>  é \n";
    project.wave(&["run", "p", request]).exits(0);
    assert_eq!(project.changed(), ["data.bin", "notes.txt"]);
    project.wave(&["land"]).exits(0).says("2 files");
    assert!(project.sh("cat .wave/records/*").starts_with("> say \"six\"\r\n>\n> - requester: Boss\n"));
    let why = project.wave(&["why", "notes.txt:6", "--json"]).exits(0).json()["records"][0].take();
    assert_eq!(why["request"], request);
    assert_eq!(why["requester"], "Test User <user@example.invalid>");
    project.wave(&["why", "data.bin"]).exits(0).says("Approved: landing by Test User");
    project.wave(&["why", "notes.txt:5"]).exits(0).says("No record covers");
    project.wave(&["why", "notes.txt:99"]).exits(2).says("no line 99");
    project.wave(&["why", "nothing"]).exits(2);
    let in_clone = project.sh("git clone -q . ~/clone; cd ~/clone; HOME=/nonexistent wave verify base");
    assert!(
        in_clone.contains("approved: landing by Test User") && in_clone.ends_with("3 commits, 1 record.")
    );

    project.sh(&format!("echo >> notes.txt; {AMEND}"));
    project.wave(&["verify", "base"]).exits(1).says("files that no record covers");
}

#[test]
fn a_run_that_changes_nothing_has_no_record_and_secrets_reach_none() {
    let project = trusting(only("true"));
    project.run().exits(0);
    assert_eq!(project.git(&["branch", "--list", "wave/*"]), "");
    project.pipeline(only(EDIT)).wave(&["run", "p", &format!("use {}", wavelock_testkit::KEY)]).exits(0);
    let shown = project.git(&["show", &project.branch()]);
    assert!(shown.contains("+> use ") && !shown.contains(wavelock_testkit::KEY), "{shown}");
}

#[test]
fn a_record_survives_a_squash_and_a_clean_rebase() {
    let project = recorded();
    after(&project, "true").exits(0).says("main..HEAD verifies: 2 commits, 1 record");
    after(&project, SQUASH).exits(0).says("1 commit, 1 record");
    project.sh("git switch -q main; sed -i 's/^4/four/; s/^8/eight/; 1i zero' notes.txt; git commit -qam Near; git switch -q topic");
    after(&project, "git rebase -q main").exits(0).never_says("no record");
    after(&project, "git merge -q --no-edit main").exits(0).never_says("no record");
    after(&project, &format!("git rebase -q main; {SQUASH}")).exits(0).never_says("no record");
    project.wave(&["why", "notes.txt:7"]).says("> the request");
    after(&project, &format!("git merge -q --no-edit main; touch extra; {AMEND}")).says("no record:");
}

#[test]
fn any_other_change_does_not_match_the_record() {
    let project = recorded();
    for change in [
        "sed -i s/six/sixx/ notes.txt",
        "sed -i 's/six/six /' notes.txt",
        "sed -i '/six/d; 9a six' notes.txt",
        "chmod +x notes.txt",
        r"printf 'a\0c' > data.bin",
        "touch empty",
        "git checkout -q main notes.txt",
    ] {
        after(&project, &format!("{change}; {AMEND}")).exits(1).says("does not match the change");
        after(&project, &format!("{change}; git add -A; {SQUASH}"))
            .exits(1)
            .says("does not match the change");
    }
    let transplant =
        "git reset -q --hard main; echo other > notes.txt; git commit -qam Other; git cherry-pick result";
    after(&project, transplant).exits(1).says("the record is from another");
    assert_eq!(project.wave(&["verify", "--json"]).exits(1).json()["ok"], false);
}

#[test]
fn an_edited_or_renamed_record_fails() {
    let project = recorded();
    let edited = |code: &str| after(&project, &format!("cd .wave/records; {code}; {AMEND}")).exits(1);
    edited("sed -i 's/the request/another/' *").says("edited after it was signed");
    edited("for f in *; do echo '- approval: by Boss' >> $f; done").says("is not a record");
    edited("mv p-* other.md").says("moved here from another name");
    project.sh("git reset -q --hard result; git rm -rq .wave/records; git commit -qm Forget");
    project.wave(&["verify", "result"]).exits(1).says("an earlier record was edited or removed");
}

#[test]
fn a_commit_without_a_record_fails_only_if_the_base_says_so() {
    let project = recorded();
    after(&project, "touch mine; git add mine; git commit -qm Mine").exits(0).says("no record:").says("Mine");
    project.sh("git switch -q main; echo 'verify: {require_records: true}' > wave.yaml; git add -A; git commit -qm Strict; git switch -q topic");
    after(&project, "git rebase -q main").exits(0);
    after(&project, "git rebase -q main; git rm -q wave.yaml; git commit -qm Relax")
        .exits(1)
        .says("requires one");
}

#[test]
fn a_simulated_run_does_not_verify() {
    let project = trusting(only(EDIT));
    project.write_at(&project.outside("scenes.yaml"), "steps: {a: {run: echo two > notes.txt}}");
    project.wave(&["run", "p", "x", "--script", "../../scenes.yaml"]).exits(0);
    project.wave(&["verify", &format!("main..{}", project.branch())]).exits(1).says("was simulated");
}

#[test]
fn several_runs_verify_in_one_range_and_in_one_squash() {
    for (code, moves_on) in [("echo {{ input }} >> notes.txt", false), ("touch {{ input }}", true)] {
        let project = trusting(serde_json::json!([{"id": "a", "script": code}]));
        project.sh("git switch -qc topic; for input in one two; do wave run p $input; wave land; done; git tag result");
        after(&project, "true").exits(0).says("2 records").never_says("no record");
        if moves_on {
            project.sh("git switch -q main; echo 13 >> notes.txt; git commit -qam On; git switch -q topic");
        } else {
            project.wave(&["why", "notes.txt:13"]).says("> one").never_says("> two");
            project.wave(&["why", "notes.txt"]).says("> one").says("> two");
        }
        after(&project, &format!("git rebase -q main; {SQUASH}")).exits(0).says("1 commit, 2 records");
        project.sh(&format!("touch extra; {AMEND}"));
        project.wave(&["verify"]).exits(1).says("does not match the change");
    }
}

#[test]
fn uncommitted_work_is_in_no_record_and_a_cleaned_run_lands_with_its_own() {
    let project = trusting(only(EDIT));
    project.write("draft", "x").sh("sed -i s/^12/mine/ notes.txt");
    project.run().exits(0);
    project.sh("wave clean; wave land");
    assert!(!project.sh("cat .wave/records/*").contains("draft"));
    project.wave(&["verify", "base"]).exits(0).says("1 record").never_says("no record");
}

#[test]
fn a_crash_after_publishing_leaves_one_branch_and_one_record() {
    let project = trusting(only(EDIT));
    project.run().exits(0);
    let branches = || project.git(&["for-each-ref", "refs/heads/wave"]);
    let before = branches();
    sql(&project, "DELETE FROM events WHERE seq > (SELECT max(seq) - 2 FROM events)");
    assert_eq!(project.events("published").len(), 0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(branches(), before);
    project.wave(&["verify", "--run"]).exits(0);
}

fn sql(project: &Project, statement: &str) {
    let journal = rusqlite::Connection::open(project.root().join(".git/wave/journal.db")).unwrap();
    journal.execute(statement, []).unwrap();
}

#[test]
fn the_first_altered_event_is_named() {
    let project = recorded();
    let id = project.status()["run_id"].as_str().unwrap().to_string();
    project.wave(&["verify", "--run", &id]).exits(0).says("is intact");
    for (statement, flaw) in [
        ("DELETE FROM events WHERE seq > 4", "do not lead to the hash in the run's record"),
        ("DELETE FROM events WHERE seq = 3", "event 3 is missing"),
        ("UPDATE events SET body = 'x' WHERE seq > 1", "event 2 was altered"),
        ("UPDATE plans SET body = body || ' '", "the plan that event 1 names was altered"),
    ] {
        sql(&project, statement);
        project.wave(&["verify", "--run", &id]).exits(1).says(flaw);
    }
    project.wave(&["verify", "--run", "nothing"]).exits(2);
}

#[test]
fn a_recorded_change_cannot_be_altered_by_a_later_commit_or_a_merge_or_lose_its_record() {
    let project = crate::support::project();
    project.wave(&["trust", "add"]).exits(0);
    project.write("other.txt", "x\n").pipeline(crate::support::only("echo two > notes.txt")).run().exits(0);
    let verify = |code: &str| {
        project.sh(&format!("git checkout -qB side main; echo a > other.txt; git commit -qam Side; git checkout -qB try {}; {code}", project.branch()));
        project.wave(&["verify", "main..try"])
    };
    let merge = |more: &str| {
        format!(
            "echo b > other.txt; git commit -qam Ours; git merge side > /dev/null || echo c > other.txt; {more}; git commit -qam Merge"
        )
    };
    verify(&merge("true")).exits(0);
    verify(&merge("echo evil >> notes.txt")).exits(1).says("alters notes.txt");
    verify("echo evil >> notes.txt; git commit -qam Later").exits(1).says("alters notes.txt");
    verify("git rm -rq .wave/records; git commit -qm Drop").exits(1).says("added and then removed");
}
