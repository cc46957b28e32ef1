//! Approvals and holds in records.

use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::records::{AMEND, after, take_result, trusting};
use crate::support::{add_pipeline, agent, only};

fn gated(gate: Value) -> Project {
    let project = trusting(json!([
        agent("make", "echo two > notes.txt", json!({})),
        {"id": "ship", "dependencies": ["make"], "gate": gate},
        {"id": "after", "dependencies": ["ship"], "script": "touch later"},
    ]));
    project.write("wave.yaml", "verify: {required_gates: {p: [ship]}}").commit();
    project
}

/// Shell code with which a trusted signer edits the record itself and signs it again.
fn sign_again(edit: &str) -> String {
    format!(
        "file=$(ls .wave/records/*); sed '/^-----BEGIN/,$d' $file | sed '{edit}' > ~/text
        {{ cat ~/text; ssh-keygen -Y sign -n wavelock -f ~/key < ~/text; sed '1,/^-----END/d' $file; }} > ~/new
        cp ~/new $file; {AMEND}"
    )
}

fn trust_second_key(project: &Project) {
    project
        .sh("ssh-keygen -qt ed25519 -N '' -f ~/key; wave trust add ~/key.pub --email user@example.invalid");
    project.commit();
}

#[test]
fn an_automatic_approval_is_recorded_as_such_and_passes_no_required_gate() {
    let project = gated(json!({"type": "approval", "auto": true}));
    project.run().exits(0);
    project.wave(&["land"]).exits(0);
    project.wave(&["why", "notes.txt"]).says("automatic, gate ship");
    project.wave(&["verify", "base"]).exits(0);
    project.wave(&["verify", "HEAD~4"]).exits(1).says("no person approved at the required gate `ship`");
}

#[test]
fn a_gate_approves_the_branches_that_items_made_for_themselves() {
    let each =
        json!({"id": "each", "pipeline": "one", "input": "{{ item }}", "iterate": {"over": r#"["a", "b"]"#}});
    let project =
        trusting(json!([each, {"id": "ship", "dependencies": ["each"], "gate": {"type": "approval"}}]));
    let workspace = json!({"type": "worktree", "branch": "{{ pipeline_id }}"});
    add_pipeline(
        &project,
        "one",
        json!([{"id": "add", "script": "touch {{ input }}", "workspace": workspace}]),
    );
    project.commit().run().exits(43);
    project.sh("wave approve; wave resume");
    for branch in project.status()["branches"].as_array().unwrap() {
        let range = format!("main..{}", branch.as_str().unwrap());
        project
            .wave(&["verify", &range])
            .exits(0)
            .says("approved: gate ship")
            .never_says("after the last gate");
    }
}

#[test]
fn a_persons_approval_is_signed_and_later_changes_are_listed() {
    let project = gated(json!({"type": "approval"}));
    trust_second_key(&project);
    project.run().exits(43);
    project.wave(&["land"]).exits(2).says("the gate `ship` is open").says("wave approve");
    project.sh("wave approve; wave resume");
    take_result(&project);
    after(&project, "true")
        .exits(0)
        .says("approved: gate ship by Test User")
        .says("after the last gate: later");
    project.wave(&["why", "later"]).says("changed after the last gate");
    project.wave(&["why", "notes.txt"]).says("Approved: gate ship by").never_says("after the last gate");

    let edited = |edit: &str| after(&project, &format!("sed -i '{edit}' .wave/records/*; {AMEND}")).exits(1);
    edited("s/^- visit: 1/- visit: 2/").says("the approval of gate ship").says("edited after");
    edited("/^-----END/q").says("not those that were given").says("required gate");
    after(&project, &sign_again("s/^- cost.*/- cost: 0/")).exits(0);
    after(&project, &sign_again("/^- unapproved/d")).exits(1).says("given for another change");
    after(&project, &sign_again("s/^- run: /&x/")).exits(1).says("not those that were given");
}

#[test]
fn an_approver_must_be_trusted_too() {
    let project = gated(json!({"type": "approval"}));
    project.run().exits(43);
    project.sh("XDG_STATE_HOME=~/other GIT_AUTHOR_EMAIL=other@example.invalid wave approve; wave resume");
    take_result(&project);
    after(&project, "true").exits(1).says("the approval of gate ship").says("unknown signer");
    project.sh("git switch -q main; XDG_STATE_HOME=~/other wave trust add --email other@example.invalid; git commit -qam Trust");
    project.wave(&["verify", "main..topic"]).exits(0);
}

#[test]
fn a_hold_keeps_a_run_from_landing_and_a_record_from_verifying() {
    let mut steps = only("mkdir .husky; echo x > .husky/hook");
    steps[0]["write"] = json!([".husky/hook"]);
    let project = trusting(steps);
    trust_second_key(&project);
    project.run().exits(43);
    project.wave(&["land"]).exits(2).says("a hold is open").says("wave approve");
    project.sh("wave approve; wave resume");
    take_result(&project);
    assert!(project.sh("cat .wave/records/*").contains("- hold: released, a: protected files"));
    after(&project, "true").exits(0).says("approved: holds by Test User");
    after(&project, &sign_again("s/^- hold: released/- hold: open/")).exits(1).says("a hold is open");
}

#[test]
fn a_record_shows_what_was_left_out_carried_reworked_and_approved_in_a_called_pipeline() {
    let check = json!({"contract": {"type": "test_suite", "command": "test -e b", "on_failure": "rework", "rework_step": "mend"}});
    let project = trusting(json!([
        {"id": "a", "script": "touch a"},
        agent("b", "true", json!({"dependencies": ["a"], "handover": check})),
        agent("mend", "touch b", json!({"rework_only": true, "persona": "implementer"})),
        {"id": "call", "dependencies": ["b"], "pipeline": "inner"},
    ]));
    project.write(".wave/pipelines/inner.yaml", "steps: [{id: ship, gate: {type: approval}}]");
    project.write("wave.yaml", "verify: {required_gates: {p: [ship]}}").commit();
    let record = |flags: &str| {
        project.sh(&format!("wave run p x {flags} || wave approve; wave resume"));
        project.git(&["grep", "-h", "^- ", &project.branch(), "--", ".wave/records"])
    };
    let whole = record("");
    assert!(whole.contains("agent: b: craftsman") && whole.contains("agent: b: implementer"), "{whole}");
    project.wave(&["verify", &format!("main..{}", project.branch())]).exits(0);
    assert!(record("--from-step b").contains("- carried: a from run p-"));
    assert!(record("--exclude a").contains("- left-out: a"));
}
