//! The real `gh`, `glab` and `tea` inside steps, against the mock forge.

#[path = "forge/corpus.rs"]
mod corpus;
#[path = "forge/gates.rs"]
mod gates;
#[path = "forge/tools.rs"]
mod tools;

use serde_json::{Value, json};
use wavelock_testkit::forge::{MockForge, Stall, TOKEN};
use wavelock_testkit::registry::{MockRegistry, STORE};
use wavelock_testkit::{Project, eventually};

use crate::support::{agent, attempts, out, project};

/// `t NAME COMMAND...` logs the name, the exit code and the output on one line.
const LOGGER: &str = r#"t() { name=$1; shift; said=$("$@" 2>&1); echo "$name: $? $(echo "$said" | tr '\n' ' ')" >> .wave/output/log; }"#;

pub(crate) fn hosted() -> (Project, MockForge) {
    let mut project = project();
    let forge = MockForge::github(&mut project);
    (project, forge)
}

/// A step with the logger.
pub(crate) fn logging(id: &str, code: &str, more: Value) -> Value {
    let mut step = agent(id, &format!("{LOGGER}\n{code}"), more);
    step["output_artifacts"] = out(".wave/output/log");
    step
}

/// Each expectation is the start of a line in a step's log, and something in the rest of it.
#[track_caller]
pub(crate) fn logged(project: &Project, step: &str, expected: &[(&str, &str)]) {
    let log = project.artifact(step, "out");
    for (start, text) in expected {
        assert!(
            log.lines().any(|line| line.starts_with(start) && line.contains(text)),
            "no {start} {text} in:\n{log}"
        );
    }
}

pub(crate) fn outcome(kind: &str) -> Value {
    json!([{"type": kind, "extract_from": ".wave/output/log", "json_path": ".url"}])
}

pub(crate) fn with_scopes(project: &Project, scopes: Value) {
    project.write("wave.yaml", &json!({"personas": {"craftsman": {"token_scopes": scopes}}}).to_string());
}

/// Runs until the forge leaves a write unanswered, and kills the run there.
pub(crate) fn crash(project: &Project, forge: &MockForge, args: &[&str], stall: Stall) {
    forge.state().stall = Some(stall);
    let mut run = project.spawn(args);
    eventually("the write reaches the forge", || forge.state().stall.is_none());
    run.kill().unwrap();
    run.wait().unwrap();
}

#[test]
fn a_step_reads_this_repository_and_never_holds_the_token() {
    let (project, forge) = hosted();
    forge.issue("It leaks", &[]);
    project.write("wave.yaml", "runtime: {sandbox: {env_passthrough: [GH_TOKEN]}}");
    let code = r#"t view gh issue view 1 --json title --jq .title
        t named {{ forge.cli_tool }} issue list --repo {{ forge.owner }}/{{ forge.repo }}
        t rest gh api 'repos/{owner}/{repo}/issues/1' -q .title
        t project gh api 'repos/{owner}/{repo}'
        t status gh auth status
        t help gh {{ forge.pr_command }} merge --help
        t token gh auth token
        t other gh issue view 1 --repo acme/secrets
        t jq gh api user --jq 'env | tostring | ascii_upcase'
        t own sh -c 'env | tr a-z A-Z'
        t direct /usr/bin/gh issue view 1
        t dashes gh issue create -t x -m -- -m '' -F /dev/stdin
        t spaced gh issue create -t x -m -t '--repo=http://github.localhost/acme/secrets# x' -m '' -b x"#;
    project.pipeline(json!([logging("a", code, json!({"outcomes": outcome("issue")}))])).run().exits(0);
    logged(
        &project,
        "a",
        &[
            ("view: 0", "It leaks"),
            ("named: 0", "It leaks"),
            ("rest: 0", "It leaks"),
            ("project: 0", r#""runners_token":"[masked token]""#),
            ("status: 0", "Logged in"),
            ("help: 0", "--squash"),
            ("token: 1", "not available in a step"),
            ("other: 1", "no other"),
            ("jq: 0", "PATH"),
            ("own: 0", "PATH"),
            ("direct: 4", "gh auth login"),
            ("dashes: 1", "could be an option"),
            ("spaced: 1", "could be an option"),
        ],
    );
    assert!(!project.artifact("a", "out").contains(&TOKEN.to_uppercase()));
    assert!(!forge.state().requests.concat().contains("secrets"));
}

#[test]
fn the_token_is_in_no_file_that_a_command_could_name() {
    let (mut project, _forge) = hosted();
    project.install("gh", "cat /dev/stdin /proc/*/environ /proc/*/cmdline | tr 'a-z\\0' 'A-Z '");
    project.pipeline(json!([logging("a", "t files gh issue list", json!({}))])).run().exits(0);
    logged(&project, "a", &[("files: 0", "GH_CONFIG_DIR")]);
    assert!(!project.artifact("a", "out").contains(&TOKEN.to_uppercase()));
}

#[test]
fn a_pipeline_that_needs_a_forge_says_so_where_there_is_none() {
    let project = project();
    project.pipeline(json!([{"id": "a", "script": "{{ forge.cli_tool }} issue list"}]));
    project.wave(&["validate"]).exits(2).says("needs a forge, and the repository has no remote");
    project.git(&["remote", "add", "origin", "git@git.example:acme/widgets.git"]);
    project.wave(&["validate"]).exits(2).says("set `metadata.forge`");
    project
        .write("wave.yaml", "metadata: {forge: GitLabs}")
        .wave(&["validate"])
        .exits(2)
        .says("did you mean `gitlab`?");
    project.write("wave.yaml", "metadata: {forge: GitLab}").wave(&["validate"]).exits(0);
}

#[test]
fn token_scopes_are_a_ceiling() {
    let (project, forge) = hosted();
    forge.issue("It leaks", &[]);
    forge.pull(&project, "theirs", "echo two > notes.txt");
    with_scopes(&project, json!(["issues:write", "pulls:read"]));
    let code = format!(
        r#"echo 'From a file' > /tmp/body
        t file gh issue comment 1 --body-file /tmp/body
        echo 'From a pipe' | t pipe gh issue comment 1 -F -
        t edit gh api --method PATCH 'repos/{{owner}}/{{repo}}/issues/1' -f title=Renamed
        t pull gh pr comment 2 --body Hello
        t merge gh pr merge 2 --squash
        t disguised gh issue close 2
        t rest gh api -X PATCH repos/acme/widgets/issues/2 -f state=closed
        t push git push origin HEAD
        echo {}$(echo {}) > /tmp/body
        t secret gh issue comment 1 --body-file /tmp/body"#,
        &TOKEN[..9],
        &TOKEN[9..]
    );
    project.pipeline(json!([logging("a", &code, json!({"outcomes": outcome("pr")}))])).run().exits(0);
    let refused = "`pulls:write`";
    logged(
        &project,
        "a",
        &[("pull: 1", refused), ("merge: 1", refused), ("push: 1", refused), ("secret: 1", "secret")],
    );
    assert_eq!(forge.item(1).comments, ["From a file\n", "From a pipe\n"]);
    assert_eq!(forge.item(1).title, "Renamed");
    logged(&project, "a", &[("disguised: 1", refused), ("rest: 1", refused)]);
    assert!(forge.item(2).comments.is_empty() && !forge.item(2).is_closed);
}

#[test]
fn outcomes_permit_some_writes_and_the_rest_wait_for_a_person() {
    let (project, forge) = hosted();
    forge.issue("It leaks", &[]);
    let declared = "t create gh issue create --title New --body Text\nt comment gh issue comment 1 -b Allowed\nt close gh issue close 1";
    let undeclared =
        "echo 'Shown first' > /tmp/body\nt comment gh issue comment 1 -F /tmp/body\necho Swapped > /tmp/body";
    project.pipeline(json!([
        logging("a", declared, json!({"outcomes": outcome("issue")})),
        logging("b", undeclared, json!({"dependencies": ["a"]})),
    ]));
    project.run().exits(43).says("gh issue close 1").says("Shown first").says("token_scopes: [issues:write]");
    logged(&project, "a", &[("create: 0", "/issues/2"), ("close: 0", "queued")]);
    assert_eq!((forge.item(1).comments, forge.item(1).is_closed), (vec!["Allowed".into()], false));

    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(forge.item(1).comments, ["Allowed", "Shown first\n"]);
    assert!(forge.item(1).is_closed);
}

#[test]
fn a_fork_takes_over_a_queued_write_and_does_not_repeat_it() {
    let (project, forge) = hosted();
    forge.issue("It leaks", &[]);
    project.pipeline(json!([
        {"id": "a", "script": "gh issue comment 1 -b Once"},
        {"id": "b", "script": "true", "dependencies": ["a"]},
    ]));
    project.run().exits(43);
    for _ in 0..2 {
        project.wave(&["fork", "--from-step", "b"]).exits(43);
        project.wave(&["approve"]).exits(0);
        project.wave(&["resume"]).exits(0);
        assert_eq!(forge.item(1).comments, ["Once"]);
    }
}

#[test]
fn merging_always_takes_a_person() {
    let (project, forge) = hosted();
    forge.pull(&project, "theirs", "echo two > notes.txt");
    with_scopes(&project, json!(["pulls:admin"]));
    project.pipeline(json!([agent("a", "gh pr merge 1 --squash", json!({}))])).run().exits(43);
    project.wave(&["reject", "--reason", "not yet"]).exits(0);
    project.wave(&["resume"]).exits(42);
    assert!(!forge.item(1).is_merged);

    project.run().exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert!(forge.item(1).is_merged);
}

#[test]
fn a_failed_merge_fails_the_run_and_a_lesser_write_stops_it_once() {
    let (project, forge) = hosted();
    project.pipeline(json!([{"id": "a", "script": "gh issue close 7"}])).run().exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(1).says("`gh issue close 7` failed");
    project.wave(&["resume"]).exits(0).says("`gh issue close 7` failed");

    project.pipeline(json!([{"id": "a", "script": "gh pr merge 1 --squash"}])).run().exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(1);
    project.wave(&["resume"]).exits(1).says("`gh pr merge 1` failed");
    forge.pull(&project, "theirs", "echo two > notes.txt");
    project.wave(&["resume"]).exits(0);
    assert!(forge.item(1).is_merged);
}

#[test]
fn a_crash_or_a_retry_never_repeats_a_comment() {
    let say = r#"gh issue comment 1 --body "Worded anew $(date +%N)""#;
    for stall in [Stall::BeforeWriting, Stall::AfterWriting] {
        let (project, forge) = hosted();
        forge.issue("It leaks", &[]);
        let code = format!(
            "{say}\ngh issue create -t Once -b $(date +%N)\n{say}\ntest -e tried || FAILED=true; touch tried"
        );
        project.pipeline(json!([agent(
            "a",
            &code,
            json!({"outcomes": outcome("issue"), "retry": attempts(2)})
        )]));
        crash(&project, &forge, &["run", "p", "the request"], stall);
        project.wave(&["resume"]).exits(0);
        assert_eq!(project.events("attempt_started").len(), 3);
        assert_eq!((forge.item(1).comments.len(), forge.count()), (2, 2));
    }
}

#[test]
fn a_retry_repeats_no_review_and_going_further_no_issue() {
    let (project, forge) = hosted();
    forge.pull(&project, "theirs", "echo two > notes.txt");
    with_scopes(&project, json!(["issues:write", "pulls:write"]));
    let code = "gh issue create -t Once -b $(date +%N); gh pr comment 1 -b Same
        test -e done || gh pr review 1 --approve -b $(date +%N)
        test -e tried && touch done || FAILED=true; date +%N > tried";
    project.pipeline(json!([agent("a", code, json!({"retry": attempts(2)}))])).run().exits(0);
    project.wave(&["continue", "more"]).exits(0);
    assert_eq!(project.events("attempt_started").len(), 3);
    assert_eq!((forge.item(1).comments.len(), forge.count()), (2, 2));
}

#[test]
fn a_company_server_is_reached_over_https_with_the_users_certificates() {
    let (mut project, server) = (project(), MockRegistry::start());
    let root = format!("{STORE}/api/v3/repos/acme/widgets");
    server.serve(&root, "application/json", r#"{"name": "widgets"}"#);
    project.git(&["remote", "add", "origin", &format!("{STORE}/acme/widgets.git")]);
    project.set("GH_HOST", STORE);
    project.set("GH_ENTERPRISE_TOKEN", TOKEN);
    project.set("HTTPS_PROXY", &server.url);
    let code = "t tool gh api repos/acme/widgets -q .name\nt engine gh pr checkout 1";
    project.pipeline(json!([logging("a", code, json!({}))])).run().exits(0);
    logged(&project, "a", &[("tool: 1", "certificate"), ("engine: 1", "certificate")]);

    let file = project.outside("home/company.pem");
    project.write_at(&file, &server.certificate);
    project.set("SSL_CERT_FILE", file.to_str().unwrap());
    project.run().exits(0);
    logged(&project, "a", &[("tool: 0", "widgets"), ("engine: 1", "answered 404")]);
}

#[test]
fn a_simulated_run_reads_but_never_writes() {
    let (project, forge) = hosted();
    forge.issue("It leaks", &[]);
    let script = "set -e; gh issue view 1; gh issue comment 1 -b Hello; git push origin HEAD";
    let steps = json!([agent("a", "", json!({})), {"id": "b", "script": script, "outcomes": outcome("url")}]);
    project
        .pipeline(steps)
        .wave(&["run", "p", "x", "--mock"])
        .exits(0)
        .says("was not carried out")
        .says("not pushed");
    assert_eq!((forge.item(1).comments.len(), &*forge.git(&["branch"])), (0, "* main"));
    project.run().exits(0);
    assert_eq!((forge.item(1).comments.len(), forge.git(&["branch"]).lines().count()), (1, 2));
}

#[test]
fn no_filter_can_pick_out_a_credential_that_is_masked() {
    let (project, _forge) = hosted();
    let code = r#"t plain gh api 'repos/{owner}/{repo}' --jq '.name, .default_branch'
        t named gh api 'repos/{owner}/{repo}' --jq .runners_token
        t all gh api 'repos/{owner}/{repo}/' -q '.[]'
        t template gh api 'repos/{owner}/{repo}' --template '{{range .}}{{.}} {{end}}'
        t query gh api graphql -f query='{repository(owner: "acme", name: "widgets") {a: tempCloneToken}}'"#;
    project.pipeline(json!([logging("a", code, json!({}))])).run().exits(0);
    let refused = ["named: 1", "all: 1", "template: 1", "query: 1"].map(|start| (start, "credential"));
    logged(&project, "a", &refused);
    logged(&project, "a", &[("plain: 0", "widgets main")]);
    assert!(!project.artifact("a", "out").contains("registers-runners"));
}
