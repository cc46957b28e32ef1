//! What passes between steps besides files: variables, threads, narrowed mounts and outcomes.

use serde_json::json;

use crate::support::{add_pipeline, agent, command, giving, out, project, with};

#[test]
fn every_field_takes_every_variable() {
    let project = project();
    project.sh("git checkout -qb 7-search");
    project.pipeline(json!([
        giving("pick", json!({"names": ["first", "second"]})),
        agent("a", "echo '{{ feature_num }} {{ pick.out.out.names[1] }} {{ not.ours }} ${{ env.CI }}' > .wave/output/first.txt; touch x", json!({
            "dependencies": ["pick"],
            "workspace": {"type": "worktree", "branch": "work/{{ steps.pick.output.names[0] }}"},
            "output_artifacts": out(".wave/output/{{ pick.output.names[0] }}.txt"),
        })),
    ])).run().exits(0);
    assert_eq!(project.artifact("a", "out"), "007-search second {{ not.ours }} ${{ env.CI }}\n");
    assert_eq!(project.branch(), "work/first");
}

#[test]
fn a_step_is_told_what_a_person_answered_at_a_gate() {
    let project = project();
    let choices = json!([{"label": "Go", "key": "g"}, {"label": "Revise", "key": "r", "target": "plan"}]);
    project.pipeline(json!([
        command("plan", "echo \"[{{ gate.ask.text }}]\" >> log", json!({})),
        {"id": "ask", "dependencies": ["plan"], "gate": {"type": "approval", "choices": choices}},
        command("go", "echo {{ gate.ask.choice }} {{ gate.ask.key }} {{ gate.ask.text }} >> log", json!({"dependencies": ["ask"]})),
    ])).run().exits(43);
    project.wave(&["approve", "--choice", "r", "--note", "shorter"]).exits(0);
    project.wave(&["resume"]).exits(43);
    project.wave(&["approve", "--choice", "g", "--note", "good"]).exits(0);
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.result("log"), "[]\n[shorter]\nGo g good");
}

#[test]
fn a_thread_hands_on_final_messages_as_fully_as_each_member_asks() {
    let project = project();
    let member =
        |id: &str, more| with(json!({"id": id, "persona": "navigator", "dependencies": ["a"]}), more);
    project.write(
        "scenes.yaml",
        &json!({"steps": {"a": {"say": format!("start {} end", "x".repeat(3000))}}}).to_string(),
    );
    project
        .pipeline(json!([
            {"id": "a", "persona": "navigator", "thread": "t"},
            member("full", json!({"thread": "t"})),
            member("compact", json!({"thread": "t", "fidelity": "compact"})),
            member("fresh", json!({"thread": "t", "fidelity": "fresh"})),
            member("other", json!({"thread": "u"})),
        ]))
        .wave(&["run", "p", "--script", "scenes.yaml"])
        .exits(0);
    let told = |id| {
        let prompt = project.sh(&format!("cat .git/wave/runs/*/steps/{id}@1.1/prompt.md"));
        (prompt.contains("> start x"), prompt.contains("x end"))
    };
    assert_eq!(
        ["full", "compact", "fresh", "other"].map(told),
        [(true, true), (true, false), (false, false), (false, false)]
    );
}

#[test]
fn a_mount_shows_only_the_listed_files_or_all_if_nobody_lists_any() {
    let project = project();
    project.write("src/a", "").write("src/b", "");
    let mount =
        json!({"source": "./", "target": "/project", "mode": "readonly", "subset_from": "list.out.files"});
    add_pipeline(
        &project,
        "look",
        json!([command(
            "look",
            "cd /project; find src notes.txt -type f | sort",
            json!({
                "workspace": {"mount": [mount]},
                "output_artifacts": [{"name": "out", "source": "stdout"}],
            })
        )]),
    );
    project
        .pipeline(json!([
            giving("list", json!({"files": ["src/b", "../outside", "/etc/passwd", "missing", "src"]})),
            {"id": "call", "pipeline": "look", "dependencies": ["list"]},
        ]))
        .run()
        .exits(0);
    assert_eq!(project.artifact("call", "out"), "src/b\n");
    project.wave(&["run", "look"]).exits(0);
    assert_eq!(project.artifact("look", "out"), "notes.txt\nsrc/a\nsrc/b\n");
}

#[test]
fn outcomes_put_links_in_the_summary_and_a_missing_one_only_warns() {
    let project = project();
    let result = json!({"url": "https://example.invalid/1", "issues": [{"at": "u2", "title": "Two"}, {"at": "u3", "title": "Three"}]});
    let outcome = |more| with(json!({"type": "url", "extract_from": "result.json"}), more);
    project.pipeline(json!([command(
        "a",
        &format!("echo '{result}' > result.json"),
        json!({"outcomes": [
            outcome(json!({"json_path": ".url", "label": "Report"})),
            outcome(json!({"json_path": ".issues[*].at", "json_path_label": ".issues[*].title"})),
            outcome(json!({"json_path": ".absent"})),
        ]})
    )]));
    project
        .run()
        .exits(0)
        .says("Report: https://example.invalid/1\nTwo: u2\nThree: u3")
        .says("has nothing at `/absent`");
}

#[test]
fn an_undeclared_artifact_is_the_final_message_and_a_shared_workspace_has_the_work() {
    let project = project();
    let injected = json!({"inject_artifacts": [{"step": "a", "artifact": "words"}]});
    project
        .pipeline(json!([
            command("a", "echo spoken; echo written > file", json!({})),
            command("b", "cat .wave/artifacts/words > b", json!({"memory": injected})),
            command("c", "cp file c", json!({"workspace": {"ref": "a"}})),
        ]))
        .run()
        .exits(0);
    assert_eq!((&*project.result("b"), &*project.result("c")), ("spoken", "written"));
}

#[test]
fn a_validation_list_is_checked_like_contracts() {
    let project = project();
    let step = |script| {
        json!([command(
            "a",
            script,
            json!({"validation": [{"type": "json_schema", "target": "x.json", "schema": r#"{"type": "array"}"#}]})
        )])
    };
    project.pipeline(step("echo '{}' > x.json")).run().exits(1).says("does not fit its schema");
    project.pipeline(step("echo '[]' > x.json")).run().exits(0);
}

#[test]
fn a_list_of_files_that_cannot_be_read_does_not_mount_them_all() {
    let project = project();
    let run = |subset: &str| {
        let mount = json!({"source": "./", "target": "/project", "subset_from": subset});
        let keys = json!({"dependencies": ["list"], "workspace": {"mount": [mount]}});
        let list = giving("list", json!({"files": ["notes.txt"], "one": "notes.txt"}));
        project.pipeline(json!([list, command("look", "cat project/notes.txt", keys)])).run()
    };
    run("list.out.files").exits(0);
    run("list.out.paths").exits(1).says("nothing at `/paths`");
    run("list.out.one").exits(1).says("not a JSON array");
    run("lsit.out.files").exits(2).says("did you mean `list`?");
}
