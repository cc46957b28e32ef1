//! The gates that watch the forge.

use serde_json::{Value, json};
use wavelock_testkit::forge::MockForge;
use wavelock_testkit::{Outcome, Project, eventually};

use crate::support::project;

/// Runs a gate, and makes `change` once it has looked twice and stayed shut.
fn watched(project: &Project, forge: &MockForge, mut gate: Value, change: impl FnOnce()) -> Outcome {
    gate["interval"] = "20ms".into();
    forge.state().requests.clear();
    let run = project.pipeline(json!([{"id": "wait", "gate": gate}])).spawn(&["run", "p", "1"]);
    eventually("the gate has looked again", || forge.state().requests.len() > 4);
    change();
    run.wait_with_output().unwrap().into()
}

#[test]
fn gates_wait_for_a_merge_and_for_ci_on_each_forge() {
    for (kind, bad) in [("github", "timed_out"), ("gitlab", "canceled"), ("gitea", "failure")] {
        let mut project = project();
        let forge = if kind == "github" {
            MockForge::github(&mut project)
        } else {
            MockForge::hosted(&mut project, kind)
        };
        forge.pull(&project, "fix/it", "echo two > notes.txt");
        let (merge, ci) =
            (json!({"type": "pr_merge", "pr_number": 1}), json!({"type": "ci_pass", "branch": "fix/it"}));
        watched(&project, &forge, merge.clone(), || forge.state().items[0].is_closed = true)
            .exits(1)
            .says("without being merged");
        forge.state().items[0].is_closed = false;
        let merged = || {
            let item = &mut forge.state().items[0];
            (item.is_closed, item.is_merged) = (true, true);
        };
        watched(&project, &forge, merge, merged).exits(0);

        let (tip, older) = (forge.git(&["rev-parse", "fix/it"]), forge.git(&["rev-parse", "main"]));
        let report =
            |commit: &str, result: &str| forge.state().runs.insert(0, (commit.into(), result.into()));
        report(&older, "success");
        watched(&project, &forge, ci.clone(), || report(&tip, bad)).exits(1).says(bad);
        report(&tip, "");
        watched(&project, &forge, ci, || report(&tip, "success")).exits(0);
    }
}
