//! `wave rerun`.

use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::support::{add_pipeline, agent, command, project, tested_by};

/// The steps of the latest run that had an attempt, merges aside.
fn ran(project: &Project) -> String {
    let started = project.events("attempt_started");
    let mut steps: Vec<_> = started.iter().filter_map(|event| event["at"]["step"].as_str()).collect();
    steps.retain(|step| !step.contains('+'));
    steps.sort();
    steps.dedup();
    steps.join(" ")
}

/// What a rerun would do with each step that it would not simply keep.
fn foreseen(project: &Project, flags: &[&str]) -> Vec<String> {
    let plan = project.wave(&[&["rerun", "--dry-run", "--json"], flags].concat()).exits(0).json();
    let line = |step: &Value| {
        let what = step["reason"].as_str().or(step["action"].as_str()).unwrap();
        format!("{}: {what}", step["id"].as_str().unwrap())
    };
    plan["steps"].as_array().unwrap().iter().filter(|step| step["action"] != "keep").map(line).collect()
}

/// Its file differs each time that it runs.
fn maker(id: &str, more: Value) -> Value {
    agent(id, &format!("cat /proc/sys/kernel/random/uuid > {id}.txt"), more)
}

fn after(id: &str) -> Value {
    json!({"dependencies": [id]})
}

#[test]
fn only_what_an_edit_reaches_runs_again_and_a_plain_run_reuses_nothing() {
    let project = project();
    let mut steps = json!([
        maker("a", json!({})),
        maker("b", after("a")),
        maker("c", after("b")),
        maker("d", after("a"))
    ]);
    project.pipeline(steps.clone()).run().exits(0);
    let files = || ["a", "b", "c", "d"].map(|id| project.result(&format!("{id}.txt")));
    let same_as = |old: &[String; 4]| Vec::from_iter(files().iter().zip(old).map(|(new, old)| new == old));
    let first = files();

    steps[1]["exec"]["source"] = json!("$ echo edited > b.txt");
    // Every rule of every step moves down a line.
    project.write(".wave/pipelines/p.yaml", &format!("# A remark\n{:#}", json!({"steps": steps})));
    project
        .wave(&["rerun"])
        .exits(0)
        .says("runs: its prompt changed")
        .says("runs: it needs `b`")
        .says("is kept");
    assert_eq!((ran(&project), same_as(&first)), ("b c".into(), vec![true, false, false, true]));
    assert_eq!(project.changed(), ["a.txt", "b.txt", "c.txt", "d.txt"]);

    let second = files();
    project.commit().wave(&["rerun"]).exits(0);
    assert_eq!((ran(&project), files()), (String::new(), second));

    project.run().exits(0);
    assert_eq!((ran(&project), same_as(&first)), ("a b c d".into(), vec![false; 4]));
}

#[test]
fn each_kind_of_input_is_named() {
    let project = project();
    let checked = json!({"output_artifacts": [{"name": "out", "path": ".wave/output/o.json", "type": "json"}],
        "handover": {"contract": {"type": "json_schema", "schema_path": ".wave/contracts/o.json"}}});
    let steps = json!([
        {"id": "filed", "persona": "craftsman", "exec": {"source_path": "prompts/task.md"}},
        {"id": "cast", "persona": "own", "exec": {"source": "Look."}, "skills": ["tidy"]},
        agent("typed", "echo '{}' > .wave/output/o.json; echo true > made.sh", checked),
        command("reads", "cat .wave/prompts/list.txt", json!({})),
        {"id": "call", "pipeline": "inner"},
    ]);
    let persona = |more: &str| {
        format!(
            "personas:\n  own:\n    adapter: claude\n    system_prompt_file: .wave/personas/own.md\n{more}"
        )
    };
    add_pipeline(&project, "inner", json!([command("one", "true", json!({}))]));
    project
        .write("wave.yaml", &persona(""))
        .write("prompts/task.md", "Look.")
        .write(".wave/personas/own.md", "Be brief.")
        .write(".wave/prompts/list.txt", "a")
        .write(".wave/contracts/o.json", "{}")
        .write(".wave/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy\n---\nOne.");
    project.pipeline(steps.clone()).run().exits(0);
    assert_eq!(foreseen(&project, &[]), [""; 0]);

    let edited = |file: &str, text: &str| {
        let found = foreseen(project.write(file, text), &[]);
        project.sh("git checkout -q .; git clean -qfd");
        found
    };
    assert_eq!(edited("prompts/task.md", "Leap."), ["filed: its prompt changed"]);
    assert_eq!(edited(".wave/personas/own.md", "Be long."), ["cast: its persona's prompt changed"]);
    assert_eq!(edited("wave.yaml", &persona("    model: opus\n")), ["cast: its model or runtime changed"]);
    assert_eq!(
        edited("wave.yaml", &persona("    permissions: {deny: [Bash]}\n")),
        ["cast: its policy changed"]
    );
    assert_eq!(
        edited(".wave/contracts/o.json", r#"{"type": "object"}"#),
        ["typed: its checks or schemas changed"]
    );
    assert_eq!(edited(".wave/prompts/list.txt", "b"), ["reads: `.wave/prompts/list.txt` changed"]);
    let skill = edited(".wave/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy\n---\nTwo.");
    assert!(skill.contains(&"cast: its skills or tools changed".into()), "{skill:?}");
    assert_eq!(
        edited(".wave/pipelines/inner.yaml", "steps: [{id: one, script: 'true; true'}]"),
        ["call: in `one`, its script changed; the steps in `call` run again together"]
    );
    let all = |reason: &str| ["filed", "cast", "typed", "reads", "call"].map(|id| format!("{id}: {reason}"));
    for file in ["notes.txt", "CLAUDE.md", ".github/workflows/ci.yaml", ".wave/contracts/check.sh"] {
        assert_eq!(edited(file, "two\n"), all(&format!("`{file}` changed")));
    }
    assert_eq!(foreseen(&project, &["--input", "another"]), all("the request changed"));

    let mut more = steps.as_array().unwrap().clone();
    more.push(agent("test", "true", json!({"dependencies": ["typed"], "handover": tested_by("sh made.sh")})));
    assert_eq!(
        edited(".wave/pipelines/p.yaml", &json!({"steps": more}).to_string()),
        ["typed: its work changes `made.sh`, which is now protected", "test: it is new"]
    );
}

#[test]
fn gates_ask_again_and_changed_checks_are_made_again() {
    let project = project();
    let steps = |test: &str| {
        json!([
            command("make", "echo x >> made", json!({"handover": tested_by(test), "retry": crate::support::attempts(2)})),
            {"id": "ask", "dependencies": ["make"], "gate": {"type": "approval"}},
            command("copy", "cp made copied", after("ask")),
            command("quote", "echo {{ gate.ask.text }} > quoted", after("ask")),
        ])
    };
    let approve = || {
        project.wave(&["land"]).exits(2);
        project.wave(&["approve"]).exits(0);
        project.wave(&["resume"]).exits(0);
    };
    project.pipeline(steps("true")).run().exits(43);
    approve();

    project.pipeline(steps("test -s made"));
    project.wave(&["rerun"]).exits(43).says("checked again").says("check test_suite passed");
    approve();
    assert_eq!(ran(&project), "quote");

    // The kept work fails its new check, so what was built on it cannot be kept either.
    project.pipeline(steps("test $(wc -l < made) = 2")).wave(&["rerun"]).exits(43);
    approve();
    assert_eq!((ran(&project), project.result("copied")), ("copy make quote".into(), "x\nx".into()));
}

#[test]
fn work_that_came_by_a_route_or_from_another_run_is_traced_to_its_maker() {
    let project = project();
    let steps = |fix: &str, first: &str| {
        let edges = json!([{"target": "_complete", "condition": "outcome=success"}, {"target": "fix"}]);
        json!([
            command("first", first, json!({})),
            command("test", "test -e fixed", json!({"dependencies": ["first"], "edges": edges})),
            command("fix", fix, json!({"edges": [{"target": "test"}]})),
        ])
    };
    project.pipeline(steps("touch fixed", "true")).run().exits(0);
    project.wave(&["rerun"]).exits(0).says("runs only if a route leads to it");
    assert_eq!((ran(&project), project.changed()), (String::new(), vec!["fixed".into()]));
    project.pipeline(steps("echo better > fixed", "true")).wave(&["rerun"]).exits(0).says("by way of `fix`");
    assert_eq!((ran(&project), project.result("fixed")), ("fix test".into(), "better".into()));

    // A fork takes `first` over although it has been edited.
    project.pipeline(steps("touch fixed", "touch more")).wave(&["fork", "--from-step", "test"]).exits(0);
    assert_eq!(foreseen(&project, &[])[0], "first: its script changed");

    project.wave(&["init", "--waves"]).exits(0);
    project.wave(&["launch", "--executor", "local"]).exits(0);
    project.wave(&["rerun"]).exits(2).says("wave launch --lane main --start-wave 0");
}

#[test]
fn what_a_person_or_the_board_added_is_not_taken_over() {
    let project = project();
    project.pipeline(json!([agent(
        "a",
        "echo x >> log; echo 'notes.txt: needed' >> /run/wave/exceptions; echo two > notes.txt",
        json!({"write": ["log"]})
    )]));
    project.run().exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
    project.wave(&["rerun"]).exits(43).says("is kept").says("notes.txt");

    project.wave(&["send-back", "--note", "again"]).exits(0);
    project.wave(&["resume"]).exits(43);
    assert!(foreseen(&project, &[])[0].starts_with("a: a person sent its work back"));

    project
        .pipeline(json!([agent("a", "wave coord post --kind decision --summary Tabs", json!({}))]))
        .run()
        .exits(0);
    assert!(foreseen(&project, &[])[0].contains("the run's board"));
}
