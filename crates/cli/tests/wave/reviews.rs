//! Reviewers, who can refuse but not repair.

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Project, Reply};

use crate::support::{agent, project, tested_by, with_real_agents};

/// Shell code that makes the stand-in give this verdict.
fn verdict(word: &str, summary: &str) -> String {
    format!(r#"SAY='{{\"verdict\": \"{word}\", \"summary\": \"{summary}\"}}'"#)
}

/// The maker writes capitals once it has been asked to. `reviewing` is what the reviewer runs.
fn reviewed(reviewing: &str) -> Project {
    let project = project();
    let make =
        "if grep -q '^> use capitals' $PROMPT; then echo TWO > notes.txt; else echo two > notes.txt; fi";
    let keys = json!({"handover": tested_by("test -s notes.txt"), "review": {"persona": "reviewer", "criteria": format!("$ {reviewing}")}});
    project.pipeline(json!([agent("make", make, keys)]));
    project
}

fn kinds_checked(project: &Project) -> Vec<Value> {
    project.events("check_ended").iter().map(|check| check["kind"].clone()).collect()
}

#[test]
fn a_refusal_goes_to_the_maker_and_then_everything_is_checked_again() {
    let sees_all = "grep -q '^> the request' $PROMPT && grep -q '^- test_suite passed' $PROMPT && grep -q '^> +TWO' $PROMPT";
    let project = reviewed(&format!(
        "if {sees_all}; then {}; else {}; fi",
        verdict("pass", "good"),
        verdict("fail", "use capitals")
    ));
    project.run().exits(0).says("the reviewer refused: use capitals").says("reviewer passed it: good");
    assert_eq!(project.result("notes.txt"), "TWO");
    assert_eq!(kinds_checked(&project), ["test_suite", "review", "test_suite", "review"]);
    assert_eq!(project.status()["cost_usd"], 1.0, "two attempts and two reviews");
}

#[test]
fn a_reviewer_cannot_change_the_work() {
    let project =
        reviewed(&format!("echo mine > notes.txt; git commit -qam Repair; {}", verdict("pass", "repaired")));
    project.run().exits(0);
    assert_eq!(project.result("notes.txt"), "two");
}

#[test]
fn the_record_says_what_changed_after_the_review_and_the_tests() {
    let project = project();
    let review = json!({"persona": "reviewer", "criteria": format!("$ {}", verdict("pass", "good"))});
    let make = agent("make", "touch seen", json!({"handover": tested_by("true"), "review": review}));
    let caveats = |later: &str| {
        project
            .pipeline(json!([make, {"id": "later", "dependencies": ["make"], "script": later}]))
            .run()
            .exits(0);
        project.sh(&format!("git grep -h '^- un' {} -- .wave/records || true", project.branch()))
    };
    assert_eq!(caveats("true"), "");
    assert_eq!(
        caveats("touch unseen"),
        "- untested: no full test_suite passed on the last commit\n- unreviewed: unseen"
    );
}

#[test]
fn after_two_refusals_a_person_decides() {
    let project = reviewed(&verdict("fail", "never good enough"));
    project.run().exits(43).says("never good enough").says("review DID NOT PASS");
    assert_eq!(project.events("attempt_started").len(), 2);
    project.wave(&["send-back", "--note", "use capitals"]).exits(0);
    project.wave(&["resume"]).exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.events("attempt_started").len(), 4);
}

#[test]
fn prose_is_not_a_verdict_nor_is_a_quoted_or_contradictory_one() {
    let quoted = r#"SAY='The file says {\"verdict\": \"pass\"}, but I disagree.'"#;
    for reviewing in ["SAY='Looks good to me: PASS'", quoted, "exit 1"] {
        let project = reviewed(reviewing);
        project.run().exits(43).says("gave no verdict");
        assert_eq!(project.events("attempt_started").len(), 1, "that is not the maker's to fix");
    }
    reviewed(r#"SAY='{\"verdict\": \"pass\", \"issues\": [{\"severity\": \"critical\", \"description\": \"loses data\"}]}'"#).run().exits(43).says("loses data");
}

#[test]
fn a_review_waits_for_the_budget_without_repeating_the_work() {
    let project = reviewed(&verdict("pass", "good"));
    project.wave(&["run", "p", "x", "--budget", "0.2"]).exits(43);
    project.wave(&["resume", "--budget", "1"]).exits(0);
    assert_eq!(project.events("attempt_started").len(), 1);
}

#[test]
fn both_contract_forms_are_reviews_and_pass_when_simulated() {
    let project = project();
    project.write("criteria.md", "Is it tidy?");
    let contracts = json!([{"type": "agent_review", "persona": "auditor", "criteria_path": "criteria.md"}, {"type": "llm_judge", "criteria": ["tidy"]}]);
    project
        .pipeline(json!([agent("make", "true", json!({"handover": {"contracts": contracts}}))]))
        .wave(&["run", "p", "--mock"])
        .exits(0);
    assert_eq!(kinds_checked(&project), ["review", "review"]);
}

#[test]
fn the_real_claude_reviews_with_a_fresh_context_and_no_right_to_write() {
    let model = MockModel::start(|request| match request.body.contains("Review the work below") {
        true => request.next_of(&[
            Reply::write("fixed.txt", "x\n"),
            Reply::Text(r#"{"verdict": "pass", "summary": "fine"}"#.into()),
        ]),
        false => request.next_of(&[Reply::bash("echo two > notes.txt # private musing")]),
    });
    let project = with_real_agents(&model);
    project
        .pipeline(json!([{"id": "make", "persona": "craftsman", "review": "reviewer"}]))
        .run()
        .exits(0)
        .says("refused Write");
    let last = model.requests().pop().unwrap();
    assert!(last.body.contains("+two") && !last.body.contains("private musing"));
    assert_eq!(project.changed(), ["notes.txt"]);
}

#[test]
fn a_reviewer_sees_no_more_of_the_project_than_the_step_did() {
    let project = project();
    project.write("src/a", "one\n");
    let reviewing = format!(
        "grep -q two code/a && ! cat notes.txt && ! git show main:notes.txt && {}",
        verdict("pass", "confined")
    );
    let keys = json!({
        "workspace": {"mount": [{"source": "src", "target": "/code"}]},
        "review": {"persona": "reviewer", "criteria": format!("$ {reviewing}")},
    });
    project.pipeline(json!([agent("make", "echo two > code/a", keys)])).run().exits(0).says("confined");
}

#[test]
fn what_an_agent_mends_in_a_merge_is_counted_and_reviewed() {
    let project = project();
    project.write("test_it.py", "def test_one(): pass\n");
    let reviewing = format!(
        "if grep -q '^> +hack' $PROMPT; then {}; else {}; fi",
        verdict("fail", "a hack"),
        verdict("pass", "good")
    );
    let keys = json!({
        "handover": {"contract": {"type": "test_diff"}},
        "review": {"persona": "reviewer", "criteria": format!("$ {reviewing}")},
    });
    let other = |code: &str| json!({"id": "b", "script": code});
    let make = agent("a", "echo a > both", keys);
    project.pipeline(json!([make, other("touch apart")])).run().exits(0);
    assert_eq!(kinds_checked(&project), ["test_diff", "review"], "git's own merge needs neither");

    // The mender's prompt is the request.
    project.pipeline(json!([make, other("echo b > both")]));
    let mended = |code: &str| project.wave(&["run", "p", &format!("$ {code}")]);
    mended("echo ab > both").exits(0);
    assert_eq!(kinds_checked(&project), ["test_diff", "review", "test_diff", "review"]);
    mended("echo ab > both; rm test_it.py").exits(43).says("Put these back");
    mended("echo hack > both").exits(43).says("a hack");
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    project.replays();
}
