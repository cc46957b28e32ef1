//! `git fetch` and `git push` inside steps, and `wave land --pr`, with a bare repository as the remote.

use serde_json::json;
use wavelock_testkit::forge::{Stall, TOKEN};
use wavelock_testkit::registry::MockRegistry;

use crate::forge::{crash, hosted, logged, logging, outcome};
use crate::support::{agent, only, project, tested_by};

const FIX: &str = "echo two > notes.txt; git commit -qam Fix";

#[test]
fn the_agents_commits_go_unchanged_and_the_record_follows() {
    let (project, forge) = hosted();
    let code = format!(
        "git checkout -qb fix; {FIX}
        t commit git rev-parse HEAD
        t push git push -u origin HEAD
        t remote git ls-remote origin fix
        t create gh pr create --fill
        t again gh pr create --title Again --body Text
        t view gh pr view --json title -q .title
        echo three > notes.txt; git commit -qa --amend -m Rewritten
        t force git push --force origin fix"
    );
    project.pipeline(json!([logging("a", &code, json!({"outcomes": outcome("pr")}))])).run().exits(0);
    let pushed = forge.git(&["rev-parse", "fix~2"]);
    let expected =
        [("commit: 0", &*pushed), ("push: 0", "new branch"), ("remote: 0", &pushed), ("force: 1", "rebase")];
    logged(&project, "a", &expected);
    logged(&project, "a", &[("create: 0", "/pull/1"), ("again: 0", "/pull/1"), ("view: 0", "Fix")]);
    assert_eq!((forge.count(), forge.item(1).head), (1, Some("fix".into())));

    assert_eq!(forge.git(&["rev-parse", "fix"]), project.git(&["rev-parse", "fix"]));
    assert_eq!(forge.git(&["show", "fix:notes.txt"]), "three");
    assert!(forge.git(&["diff", "--name-only", "fix~", "fix"]).starts_with(".wave/records/"));
    project.wave(&["land", "--pr"]).exits(0).says("is in").says("/pull/1");
}

#[test]
fn a_push_goes_only_to_the_runs_own_branch() {
    let (project, forge) = hosted();
    forge.git(&["branch", "release", "main"]);
    forge.git(&["branch", "trunk", "main"]);
    forge.git(&["symbolic-ref", "HEAD", "refs/heads/trunk"]);
    project.git(&["branch", "private"]);
    let before = forge.git(&["show-ref"]);
    let code = format!(
        "{FIX}; git tag v1
        t main git push origin HEAD:main
        t trunk git push origin HEAD:trunk
        t release git push origin HEAD:release
        t private git push origin HEAD:private
        t delete git push origin --delete release
        t tag git push origin v1
        t dry git push --dry-run origin HEAD:dry
        t own git push origin HEAD:wip
        t second git push origin HEAD:other"
    );
    project.pipeline(json!([logging("a", &code, json!({}))])).run().exits(0);
    let (default, foreign) = ("default branch", "neither this run's branch");
    logged(
        &project,
        "a",
        &[("main: 1", default), ("trunk: 1", default), ("release: 1", foreign), ("private: 1", foreign)],
    );
    logged(
        &project,
        "a",
        &[("delete: 1", "delete"), ("tag: 1", "no tag"), ("own: 0", ""), ("second: 1", "push to `wip`")],
    );
    assert_eq!(
        forge.git(&["show-ref"]),
        format!("{before}\n{} refs/heads/wip", forge.git(&["rev-parse", "wip"]))
    );
}

#[test]
fn a_push_first_passes_the_diff_test_and_the_tests() {
    let (project, forge) = hosted();
    let undo = "git reset -q --hard HEAD~";
    let code = format!(
        "echo x > outside.txt; git add -A; git commit -qm Outside; t scope git push; {undo}
        echo {}$(echo {}) > notes.txt; git commit -qam Leak; t secret git push; {undo}
        echo x > wave.yaml; git add -A; git commit -qm Rules; t protected git push; {undo}
        echo wrong > notes.txt; git commit -qam Wrong; t red git push; {undo}
        {FIX}; t green git push",
        &TOKEN[..9],
        &TOKEN[9..]
    );
    let more = json!({"write": ["notes.txt", "wave.yaml"], "handover": tested_by("grep -q two notes.txt")});
    project.pipeline(json!([logging("a", &code, more)])).run().exits(0);
    let expected = [("scope: 1", "outside.txt"), ("secret: 1", "secret"), ("protected: 1", "wave.yaml")];
    logged(&project, "a", &[&expected[..], &[("red: 1", "test_suite must pass"), ("green: 0", "")]].concat());
    assert_eq!(
        forge.git(&["log", "-2", "--format=%s", &format!("{}~", project.branch())]),
        "Fix\nChange by the user"
    );
}

#[test]
fn nothing_is_pushed_past_a_hold_a_gate_or_from_uncommitted_work() {
    let (project, forge) = hosted();
    let push = |id, needs: &[&str]| logging(id, "t push git push", json!({"dependencies": needs}));
    let gate = json!({"id": "ship", "dependencies": ["early"], "gate": {"type": "approval"}});
    let held = agent("held", "echo '{}' > wave.yaml", json!({"write": ["wave.yaml"]}));
    project.pipeline(json!([held, push("a", &["held"])])).run().exits(43);
    logged(&project, "a", &[("push: 1", "is held")]);

    project.pipeline(json!([push("a", &[])])).write("draft.txt", "mine").run().exits(0);
    logged(&project, "a", &[("push: 1", "uncommitted")]);

    project.pipeline(json!([push("early", &[]), gate, push("late", &["ship"])])).run().exits(43);
    logged(&project, "early", &[("push: 1", "gate `ship`")]);
    assert_eq!(forge.git(&["branch"]), "* main");
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    logged(&project, "late", &[("push: 0", "new branch")]);
}

#[test]
fn a_pull_requests_own_changes_are_not_charged_to_the_agent() {
    let (project, forge) = hosted();
    project
        .write(".github/workflows/ci.yml", "old")
        .write(".github/workflows/gone.yml", "x")
        .write("gone.txt", "x")
        .commit()
        .git(&["push", "-q", "origin", "main"]);
    forge.pull(
        &project,
        "theirs",
        "echo new > .github/workflows/ci.yml; echo x > added.txt; rm gone.txt .github/workflows/gone.yml",
    );
    let theirs = forge.git(&["rev-parse", "theirs"]);
    let answer =
        "t checkout gh pr checkout 1\necho two > notes.txt; git add -A; git commit -qm Fix\nt push git push";
    project.pipeline(json!([
        logging("a", answer, json!({"write": ["notes.txt"]})),
        logging("b", "t later cat added.txt .github/workflows/ci.yml", json!({"dependencies": ["a"]})),
    ]));

    project.wave(&["run", "p", "something else"]).exits(0);
    logged(&project, "a", &[("checkout: 0", ""), ("push: 1", "which its request names")]);
    logged(&project, "b", &[("later: 0", "x new")]);
    assert_eq!(
        (project.changed(), forge.git(&["rev-parse", "theirs"])),
        (vec!["notes.txt".into()], theirs.clone())
    );
    project.wave(&["land"]).exits(2).says("does not contain");

    project.wave(&["run", "p", &format!("{}/pull/1", forge.url())]).exits(0);
    logged(&project, "a", &[("push: 0", "theirs")]);
    assert_eq!(forge.git(&["rev-parse", "theirs~2"]), theirs);
    assert_eq!(project.git(&["status", "--porcelain", "--branch"]), "## main");
}

#[test]
fn only_a_commit_that_the_engine_fetched_moves_the_base() {
    let (project, forge) = hosted();
    forge.pull(&project, "theirs", "echo x > added.txt");
    let step = |code| json!([agent("a", code, json!({"write": ["notes.txt"]}))]);
    let pretend = "git fetch -q; echo x > added.txt; git add -A; git commit -qm X; git update-ref refs/remotes/origin/theirs HEAD";
    project.pipeline(step(pretend)).run().exits(1).says("added.txt");
    project
        .pipeline(step("git fetch -q; git checkout -q theirs; rm added.txt"))
        .run()
        .exits(1)
        .says("added.txt");
    project.pipeline(step("git fetch -q; git checkout -q theirs")).run().exits(0);
}

#[test]
fn a_step_with_mounts_may_look_at_a_pull_request_only_if_it_sees_everything() {
    let (project, forge) = hosted();
    project.write("src/lib.txt", "x");
    forge.pull(&project, "theirs", "echo x > added.txt");
    forge.state().items[0].is_from_fork = true;
    let mounted = |id, source| {
        let workspace = json!({"mount": [{"source": source, "target": "/project", "mode": "readonly"}]});
        logging(
            id,
            "t checkout gh pr checkout 1\nt diff git diff --stat main...pr-1",
            json!({"workspace": workspace}),
        )
    };
    project.pipeline(json!([mounted("all", "./"), mounted("part", "src")])).run().exits(0);
    logged(&project, "all", &[("diff: 0", "added.txt")]);
    logged(&project, "part", &[("checkout: 1", "cannot fetch")]);
}

#[test]
fn a_crash_never_opens_a_second_pull_request_or_orphans_a_push() {
    let (project, forge) = hosted();
    let code = "date +%N >> notes.txt; git commit -qam Fix; git push && gh pr create -t $(date +%N) -b Text || FAILED=true";
    project.pipeline(json!([agent("a", code, json!({"outcomes": outcome("pr")}))]));
    crash(&project, &forge, &["run", "p", "the request"], Stall::AfterWriting);
    let branch = forge.item(1).head.unwrap();
    let first = forge.git(&["rev-parse", &branch]);
    project.wave(&["resume"]).exits(0);
    assert_eq!((forge.count(), forge.git(&["rev-parse", &format!("{branch}~2")])), (1, first));
}

#[test]
fn git_alone_works_with_a_remote_that_is_no_forge() {
    let project = project();
    project.sh("git init -q --bare ../plain.git; git remote add upstream ../plain.git");
    project.pipeline(only(&format!("{FIX}; git push"))).run().exits(0);
    assert_eq!(
        project.git(&["-C", "../plain.git", "show", &format!("{}:notes.txt", project.branch())]),
        "two"
    );
    project.wave(&["land", "--pr"]).exits(2).says("no forge");
}

#[test]
fn land_pr_proposes_the_result_with_its_request_and_evidence() {
    let (project, forge) = hosted();
    let steps = [agent("a", "echo two > notes.txt", json!({"handover": tested_by("true")}))];
    let hook = json!({"name": "lint", "event": "step_completed", "type": "script", "script": "exit 2", "fail_open": true});
    project.write(".wave/pipelines/p.yaml", &json!({"hooks": [hook], "steps": steps}).to_string()).commit();
    project.write("draft.txt", "mine").wave(&["run", "p", "Count to two\n```\n@everyone"]).exits(0);
    let before = project.sh("git rev-parse HEAD; git status --porcelain");
    crash(&project, &forge, &["land", "--pr"], Stall::AfterWriting);
    let proposal = project.wave(&["land", "--pr", "--json"]).exits(0).json();
    assert_eq!((&proposal["url"], forge.count()), (&json!(forge.url() + "/pull/1"), 1));

    let pull = forge.item(1);
    assert_eq!(pull.title, "Count to two");
    assert!(
        pull.body.contains("````text\nCount to two\n```\n@everyone")
            && pull.body.contains("a: test_suite passed")
    );
    assert!(pull.body.contains("a: hook waived"), "{}", pull.body);
    let files = forge.git(&["ls-tree", "-r", "--name-only", &pull.head.unwrap()]);
    assert!(files.contains(".wave/records/") && !files.contains("draft.txt"), "{files}");
    assert_eq!(project.sh("git rev-parse HEAD; git status --porcelain"), before);
    project.wave(&["run", "p", "x", "--mock"]);
    project.wave(&["land", "--pr"]).exits(2);
}

#[test]
fn the_record_joins_a_branch_that_moved_while_a_gate_was_open() {
    let (project, forge) = hosted();
    let push =
        logging("a", &format!("{FIX}; t push git push origin HEAD:fix"), json!({"outcomes": outcome("pr")}));
    let gate = json!({"id": "ship", "dependencies": ["a"], "gate": {"type": "approval"}});
    project.pipeline(json!([push, gate])).run().exits(43);
    project
        .sh("git push -q origin $(git commit-tree -p origin/fix -m Later origin/fix^{tree}):refs/heads/fix");
    let later = forge.git(&["rev-parse", "fix"]);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(forge.git(&["rev-parse", "fix~"]), later);
    assert!(forge.git(&["diff", "--name-only", "fix~", "fix"]).starts_with(".wave/records/"));
}

#[test]
fn one_record_covers_all_that_copies_add_to_the_given_pull_request() {
    let code = "git fetch origin theirs; git checkout -B theirs origin/theirs; echo x > {{ input }}; git add -A; \
        git commit -qm {{ input }}; for n in 1 2 3; do git push origin HEAD:theirs && break; git pull -r origin theirs; done";
    for mode in ["sequential", "parallel"] {
        let (project, forge) = hosted();
        let fix =
            agent("fix", code, json!({"workspace": {"type": "worktree", "branch": "{{ pipeline_id }}"}}));
        project.write(".wave/pipelines/fix.yaml", &json!({"steps": [fix]}).to_string());
        let iterate = json!({"over": r#"["one", "two"]"#, "mode": mode});
        project
            .pipeline(json!([{"id": "each", "pipeline": "fix", "input": "{{ item }}", "iterate": iterate}]));
        project.git(&["push", "-q", "origin", "main"]);
        forge.pull(&project, "theirs", "echo x > added.txt");
        project.wave(&["run", "p", "#1"]).exits(0);
        assert_eq!(forge.git(&["rev-list", "--count", "--no-merges", "refs/pull/1/head..theirs"]), "3");
        let files = forge.git(&["grep", "-h", "^- file: ", "theirs", "--", ".wave/records"]);
        assert_eq!(files, "- file: one\n- file: two");
    }
}

#[test]
fn a_strangers_commits_reach_no_branch_of_the_repository() {
    let (project, forge) = hosted();
    let code = format!("gh pr checkout 1; {FIX}; t push git push origin HEAD:copy");
    project.pipeline(json!([logging("a", &code, json!({}))]));
    forge.pull(&project, "theirs", "echo x > added.txt");
    forge.state().items[0].is_from_fork = true;
    forge.git(&["branch", "-D", "theirs"]);
    project.run().exits(0);
    logged(&project, "a", &[("push: 1", "such as a fork's")]);
    project.wave(&["land", "--pr"]).exits(2).says("such as a fork's");
    assert_eq!(forge.git(&["branch"]), "* main");

    // Nor do they follow with the record.
    let late = format!("git push origin main:early; {code}");
    project.pipeline(json!([logging("a", &late, json!({}))])).git(&["push", "-q", "origin", "main"]);
    project.sh("git push -qf origin $(git commit-tree -p main -m Theirs main^{tree}):refs/pull/1/head");
    project.run().exits(0).says("the record stays on the local branch");
    assert_eq!(forge.git(&["rev-parse", "early"]), forge.git(&["rev-parse", "main"]));

    project.pipeline(json!([logging("a", &code, json!({}))]));
    project.sh("git fetch -q origin pull/1/head; git push -q origin $(git commit-tree -p FETCH_HEAD -m Accepted HEAD^{tree}):refs/heads/next");
    project.run().exits(0);
    logged(&project, "a", &[("push: 0", "new branch")]);
}

#[test]
fn a_quick_test_command_does_not_do_for_a_push() {
    let (project, _forge) = hosted();
    let commands = json!({"test_command": "grep -q two notes.txt", "quick_test_command": "true"});
    project.write("wave.yaml", &json!({"project": commands}).to_string());
    let code =
        format!("echo wrong > notes.txt; git commit -qam Wrong; t red git push; {FIX}; t green git push");
    let checked = json!({"handover": tested_by("{{ project.test_command }}")});
    project.pipeline(json!([logging("a", &code, checked)])).run().exits(0);
    logged(&project, "a", &[("red: 1", "test_suite must pass"), ("green: 0", "")]);
}

#[test]
fn a_token_in_the_remotes_address_reaches_no_step() {
    let project = project();
    let server = MockRegistry::start();
    project.git(&["remote", "add", "origin", &(server.url.replace("://", "://made-up-login@") + "/a/b.git")]);
    project.pipeline(json!([logging("a", "t fetch git fetch", json!({}))])).run().exits(0);
    logged(&project, "a", &[("fetch: 128", "Password for 'http://127.0.0.1")]);
    assert!(!project.artifact("a", "out").contains("made-up-login"));
}

#[test]
fn a_push_never_overwrites_the_given_pull_request() {
    let (project, forge) = hosted();
    let code = format!(
        "{FIX}; t force git push -f origin HEAD:theirs; git pull -q --rebase origin theirs; t rebased git push origin HEAD:theirs"
    );
    project.pipeline(json!([logging("a", &code, json!({}))])).git(&["push", "-q", "origin", "main"]);
    forge.pull(&project, "theirs", "echo x > added.txt");
    let theirs = forge.git(&["rev-parse", "theirs"]);
    project.wave(&["run", "p", "1"]).exits(0);
    logged(&project, "a", &[("force: 1", "never forced"), ("rebased: 0", "")]);
    assert_eq!(forge.git(&["rev-parse", "theirs~2"]), theirs);
}
