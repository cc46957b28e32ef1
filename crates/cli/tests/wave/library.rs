//! The built-in pipelines, and `wave add`.

use wavelock_testkit::forge::MockForge;

use crate::support::project;

#[test]
fn a_built_in_pipeline_is_found_before_init_until_the_project_has_its_own() {
    let project = project();
    project.write("Makefile", "test:\n\ttrue\n").commit();
    project.wave(&["list"]).exits(0).says("fix").says("built in");
    project.wave(&["validate", "fix"]).exits(0);
    project.wave(&["explain", "fix"]).exits(0).says("built-in:pipelines/fix.yaml:");
    project.wave(&["run", "fxi"]).exits(2).says("did you mean `fix`?");
    for name in ["fix", "feature", "research", "review-doc"] {
        project.wave(&["run", name, " "]).exits(2).says("needs a request");
    }
    assert_eq!(project.git(&["status", "--porcelain"]), "");

    project.write(".agents/pipelines/fix.yml", "steps: [{id: mine, script: 'true'}]");
    project.wave(&["run", "fix", "x", "--dry-run"]).exits(0).says("mine");
    project.wave(&["run", "built-in:pipelines/fix.yaml", "x", "--dry-run"]).exits(0).never_says("mine");
    project.wave(&["add", "fix"]).exits(2).says("`.agents/pipelines/fix.yml` exists");
}

#[test]
fn add_copies_everything_or_nothing() {
    let project = project();
    project.write("Makefile", "test:\n\ttrue\n").commit();
    let plan = || project.wave(&["run", "fix", "x", "--dry-run"]).exits(0).stdout;
    let before = plan();
    project.wave(&["add", "fxi"]).exits(2).says("did you mean `fix`?");

    project.sh("mkdir ~/elsewhere && ln -s ~/elsewhere .wave");
    project.wave(&["add", "fix"]).exits(2).says("would not lie in a directory of the project");
    project.sh("rmdir ~/elsewhere && rm .wave && test ! -e wave.yaml");

    project.wave(&["add", "fix"]).exits(0).says("Created .wave/pipelines/fix.yaml").says("Created wave.yaml");
    assert_eq!(plan(), before);
    project.sh(r"sed -i 's/$/\r/' .wave/pipelines/fix.yaml");
    project.wave(&["add", "fix"]).exits(0).says("Kept .wave/pipelines/fix.yaml").never_says("Created");

    project.sh("rm .wave/pipelines/fix.yaml; for file in .wave/contracts/fix/*; do echo mine > $file; done");
    project.wave(&["add", "fix"]).exits(2).says("nothing was copied");
    project.sh("test ! -e .wave/pipelines/fix.yaml && grep -qx mine .wave/contracts/fix/*");
    project.sh("rm -r .wave/contracts; echo '# mine' > wave.yaml");
    project.wave(&["add", "fix"]).exits(0).says("test_command: \"make test\"");
    assert_eq!(project.read("wave.yaml"), "# mine\n");
}

#[test]
fn a_review_is_of_the_branch_or_the_pull_request_that_was_named() {
    let mut project = project();
    let forge = MockForge::github(&mut project);
    forge.pull(&project, "theirs", "echo theirs > pulled.txt");
    project.sh("git checkout -qb 12/mine; echo mine > branched.txt; git add -A; git commit -qm Mine; git checkout -q main");
    project.write("later.txt", "x").commit();
    let review =
        |request| project.wave(&["run", "ops-pr-review", request, "--mock", "--steps", "target,change"]);
    for (request, file) in [
        (" PR #1", "pulled.txt"),
        ("https://github.com/acme/widgets/pull/1/files", "pulled.txt"),
        ("12/mine", "branched.txt"),
    ] {
        review(request).exits(43);
        let diff = project.artifact("change", "diff");
        assert!(diff.contains(file) && diff.matches("diff --git").count() == 1, "{request}: {diff}");
    }
    review("https://github.com/acme/other/pull/1").exits(1).says("is not in this repository");
    review("absent").exits(1).says("`absent` names no commit");
    assert_eq!(project.git(&["branch", "--format=%(refname:short)"]), "12/mine\nmain");

    // Findings are held against the pull request's files, not the user's.
    let finding = r#"{"summary": "s", "findings": [{"file": "pulled.txt", "line": 1, "code": "theirs", "severity": "minor", "title": "t", "detail": "d"}]}"#;
    let scene = serde_json::json!({"say": finding});
    project.write_at(
        &project.outside("scenes.yaml"),
        &serde_json::json!({"steps": {"look": scene, "verdict": scene}}).to_string(),
    );
    project
        .wave(&["run", "ops-pr-review", "1", "--script", "../../scenes.yaml"])
        .exits(43)
        .says("⟦✓ pulled.txt:1⟧");
}

#[test]
fn a_branch_that_was_only_fetched_is_reviewed_against_a_default_branch_of_any_name() {
    let mut project = project();
    let _forge = MockForge::github(&mut project);
    project.sh("git checkout -qb topic; for n in a b; do echo x > $n; git add -A; git commit -qm $n; done");
    project.sh("git update-ref refs/remotes/origin/topic HEAD; git checkout -q main; git branch -qD topic");
    project.sh("git branch -m trunk; git update-ref -d refs/remotes/origin/main");
    project.wave(&["run", "ops-pr-review", "topic", "--mock", "--steps", "target,change"]).exits(43);
    assert_eq!(project.artifact("change", "diff").matches("diff --git").count(), 2);
}

#[test]
fn every_everyday_pipeline_passes_its_scenarios_and_its_drills() {
    let project = project();
    for name in ["fix", "ops-pr-review", "audit", "tests", "docs", "research", "review-doc"] {
        let played = project.wave(&["test", name]).exits(0).stdout;
        for scenario in ["success", "refused", "rejected"] {
            let is_passed =
                |line: &str| line.starts_with("passed") && line.ends_with(&format!("{name}/{scenario}.yaml"));
            assert!(played.lines().any(is_passed), "{played}");
        }
        project.wave(&["test", "--drills", name]).exits(0).says("stopped");
    }
}

#[test]
fn a_copy_passes_the_scenarios_that_came_with_it() {
    let project = project();
    project.wave(&["add", "review-doc"]).exits(0);
    project.wave(&["test"]).exits(0).says(".wave/tests/review-doc/refused.yaml").never_says("built-in");

    project.write("a.pdf", "%PDF-1.7");
    project.wave(&["run", "review-doc", "a.pdf, please", "--mock"]).exits(1).says("not plain text");
    project.wave(&["run", "review-doc", "the contract", "--mock"]).exits(1).says("the document's path");
}
