//! Commit hooks and signed commits.

use serde_json::json;
use wavelock_testkit::Project;

use crate::evidence::{change, runners_dir, with_runners};
use crate::support::{agent, only, project, tested_by};

fn hooked(code: &str) -> Project {
    let project = project();
    project.write(".git/hooks/pre-commit", &format!("#!/bin/sh\n[ -d /run/wave ] || exit 0\n{code}\n"));
    project.sh("chmod +x .git/hooks/pre-commit");
    project
}

#[test]
fn a_formatter_amends_only_the_runs_files_and_the_tests_run_on_its_result() {
    let format =
        "git diff --cached --name-only | xargs sed -i s/messy/neat/; echo stray | tee notes.txt stray
        git diff --quiet -- new";
    let project = hooked(format);
    change(&project, &tested_by("true"), "echo messy > new; git add new; git commit -qm Mine")
        .exits(0)
        .says("it rewrote `new`");
    assert_eq!((project.changed(), project.result("new")), (vec!["new".into()], "neat".into()));
    change(&project, &tested_by("! grep -s neat new"), "echo messy > new")
        .exits(43)
        .says("check test_suite failed");
    change(&project, &tested_by("true"), "echo fine > new").exits(0).says("reused from step `a`");

    change(&hooked("echo again >> new"), &json!({}), "touch new").exits(43).says("every time it runs");
    let leaking = hooked(&format!("echo {} > new", wavelock_testkit::KEY));
    change(&leaking, &json!({}), "echo mine > new").exits(0);
    assert_eq!(leaking.result("new"), "mine");
    // A protected file stays as the person who releases its hold has seen it.
    let lifted = json!({"id": "a", "script": "echo messy > Jenkinsfile", "write": ["Jenkinsfile"]});
    project.pipeline(json!([lifted])).run().exits(43);
    project.sh("wave approve; wave resume");
    assert_eq!(project.result("Jenkinsfile"), "messy");
}

#[test]
fn a_failing_hook_goes_back_to_the_agent_unless_hooks_are_off() {
    let project = hooked("sh lint.sh");
    project.write(
        "lint.sh",
        "if git diff --cached | grep -q '^+TODO'; then echo 'no notes to self'; exit 1; fi",
    );
    change(&project, &json!({}), "echo TODO > new; echo true > lint.sh").exits(43).says("no notes to self");
    let mend = "\n$ grep -q 'no notes to self' $PROMPT && echo done > new\n";
    project.pipeline(json!([agent("a", "echo TODO > new", json!({}))])).wave(&["run", "p", mend]).exits(0);
    assert_eq!(project.result("new"), "done");

    project.write("wave.yaml", "project: {commit_hooks: false}");
    change(&project, &json!({}), "echo TODO > new").exits(0);
    assert!(project.events("check_ended").is_empty());
}

#[test]
fn work_that_passes_only_by_changing_a_linters_settings_is_held() {
    let project = hooked("! grep -qs TODO new || grep -qs lax package.json pyproject.toml .eslintignore");
    project.write("package.json", "\u{feff}{\"scripts\": {}}").write("pyproject.toml", "[tool.ruff]\n");
    let relax = r#"echo '{"scripts": {"lint": "lax"}}' > package.json; echo lax | tee .eslintignore >> pyproject.toml"#;
    change(&project, &json!({}), &format!("{relax}; echo TODO > new"))
        .exits(43)
        .says("passes only with the changes to `.eslintignore`, `package.json`, `pyproject.toml`");
    change(&project, &json!({}), &format!("{relax}; echo fine > new")).exits(0);
}

#[test]
fn a_hook_that_is_a_link_runs_from_its_own_place_as_it_was() {
    let project = project();
    project.write("tools/hook", "#!/bin/sh\n. \"$(dirname \"$(readlink -f \"$0\")\")/rule\"\n");
    project.write("tools/rule", "if [ -e bad ]; then echo 'not that'; exit 1; fi");
    project.sh("chmod +x tools/hook; ln -s ../../tools/hook .git/hooks/pre-commit");
    change(&project, &json!({}), "touch good").exits(0).says("check pre-commit passed");
    change(&project, &json!({}), "touch bad; echo true > tools/hook").exits(43).says("not that");
}

#[test]
fn a_continued_run_shows_the_hook_no_record_and_records_only_its_latest_checks() {
    let project = hooked("! git diff --cached --name-only | grep records");
    project.pipeline(only("echo more >> new")).run().exits(0);
    project.wave(&["continue", "again"]).exits(0);
    let record = project.sh(&format!("git grep -h -e check: {} -- .wave/records", project.branch()));
    assert_eq!(record, "- check: +result+final: pre-commit passed");
}

#[test]
fn husky_runs_lint_staged_by_the_rules_that_the_run_started_with() {
    let manifest = r#"{"lint-staged": {"*.txt": "sed -i s/messy/neat/"}}"#;
    assert!(
        runners_dir().join("node_modules/.bin/husky").exists(),
        "husky is not installed: use scripts/test"
    );
    let project = with_runners(&[("package.json", manifest), (".husky/pre-commit", "lint-staged\n")]);
    project.pipeline(only("echo messy > new.txt; echo {} > package.json")).sh("husky");
    project.run().exits(0);
    assert_eq!([project.result("new.txt"), project.result("package.json")], ["neat", "{}"]);
}

/// Lands a run with an agent's commit and a merge on a branch that has moved on.
fn signs_every_commit(setup: &str) {
    let project = project();
    project.sh(&format!("{setup}; wave trust add"));
    let own = "touch a; git add a; git commit -qm 'Mine' -m 'Why'";
    project.pipeline(json!([agent("a", own, json!({})), agent("b", "echo b > b", json!({}))]));
    let start = project.git(&["rev-parse", "HEAD"]);
    project.sh("git config commit.gpgsign true; git config user.signingkey ~/missing");
    project.run().exits(1).says("cannot sign");
    project.sh("git config --unset user.signingkey; wave resume; git commit -q --allow-empty -m Meanwhile");
    project.wave(&["land"]).exits(0);

    assert_eq!(
        project.sh(&format!("git verify-commit $(git rev-list {start}..); git rev-list --count {start}..")),
        "7"
    );
    assert_eq!(project.git(&["log", "--format=%an: %B", "--", "a"]), "Test User: Mine\n\nWhy");
    project.wave(&["verify", &start]).exits(0);
    project.wave(&["verify", "--run"]).exits(0);
    project.wave(&["why", "b:1"]).exits(0).says("the request");
}

#[test]
fn commits_are_signed_with_ssh_when_git_asks() {
    signs_every_commit(
        "ssh-keygen -qt ed25519 -N '' -f ~/key; echo \"user@example.invalid $(cat ~/key.pub)\" > ~/signers
        git config gpg.format ssh; git config --global user.signingkey ~/key; git config gpg.ssh.allowedSignersFile ~/signers",
    );
}

#[test]
fn commits_are_signed_with_gpg_when_git_asks() {
    // The agent that gpg starts ends when the scratch directory goes.
    signs_every_commit(
        "gpg -q --batch --passphrase '' --quick-gen-key 'Test User <user@example.invalid>' ed25519",
    );
}

#[test]
fn a_persons_commit_is_not_made_again() {
    let project = hooked("test -e mended");
    project.pipeline(json!([{"id": "a", "script": "touch new"}])).run().exits(43);
    let theirs = project.sh(
        "git switch -q $(git branch --list 'wave*' --format='%(refname:short)'); touch mended; git add mended
        git commit -qm Mend; git rev-parse HEAD; git switch -q main
        ssh-keygen -qt ed25519 -N '' -f ~/key; git config gpg.format ssh; git config user.signingkey ~/key
        git config commit.gpgsign true",
    );
    project.wave(&["resume"]).exits(0);
    project.git(&["merge-base", "--is-ancestor", &theirs, &project.branch()]);
    assert!(project.git(&["cat-file", "commit", &project.branch()]).contains("SSH SIGNATURE"));
}
