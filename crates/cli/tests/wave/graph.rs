//! `wave graph`.

use serde_json::json;

use crate::support::{add_pipeline, command, project};

#[test]
fn a_pipeline_a_run_and_a_wave_are_drawn() {
    let project = project();
    add_pipeline(
        &project,
        "inner",
        json!([command("x", "true", json!({})), command("y", "true", json!({}))]),
    );
    let choices =
        json!([{"key": "y", "label": "Ship"}, {"key": "r", "label": "Redo \"<a>\"", "target": "a"}]);
    project.pipeline(json!([
        command("a", "true", json!({})),
        {"id": "call", "dependencies": ["a"], "pipeline": "inner"},
        {"id": "ship", "dependencies": ["a", "call"], "gate": {"type": "approval", "choices": choices}},
    ]));
    insta::assert_snapshot!(project.wave(&["graph", "p"]).exits(0).stdout, @r#"
    flowchart LR
      s0["a<br>command"]
      s1["call<br>a call"]
      s0 --> s1
      s2["call/x<br>command"]
      s1 --> s2
      s3["call/y<br>command"]
      s1 --> s3
      s4{{"ship<br>a person"}}
      s0 --> s4
      s2 --> s4
      s3 --> s4
      s4 -. "Redo #34;#60;a#62;#34;" .-> s0
    "#);
    project.wave(&["graph", "q"]).exits(2);

    project.run().exits(43);
    project.wave(&["graph"]).exits(0).says("call/y<br>completed, command").says("s3 --> s4");
    let id = project.status()["run_id"].as_str().unwrap().to_string();
    let svg =
        project.wave(&["graph", &id, "--svg"]).exits(0).says("waiting, a person").says("&lt;a&gt;").stdout;
    assert_eq!(svg.matches("<path").count(), 7, "a tip, a route, and each need that no other implies");

    project.wave(&["init", "--waves"]).exits(0);
    project.wave(&["graph", "wave-0"]).exits(0).says("A1<br>").says("-->");
}

#[test]
fn a_pipeline_shows_its_reworks_and_a_run_its_merges() {
    let project = project();
    let retry = json!({"retry": {"max_attempts": 1, "on_failure": "rework", "rework_step": "mend"}});
    project.pipeline(json!([
        command("a", "touch a", retry),
        command("mend", "true", json!({"rework_only": true})),
        command("b", "touch b", json!({})),
        command("both", "touch both", json!({"dependencies": ["a", "b"]})),
        command("aside", "touch aside", json!({})),
    ]));
    project.wave(&["graph", "p"]).exits(0).says("s4[\"mend<br>").says("s0 -. \"rework\" .-> s4");
    project.run().exits(0);
    let drawn = project.wave(&["graph"]).exits(0).stdout;
    let place = |id: &str| {
        let line = drawn.lines().find(|line| line.contains(&format!("\"{id}<br>completed"))).expect(&drawn);
        line.trim().split('[').next().unwrap()
    };
    let (merge, result) = ("both+merge", "+result+merge");
    for (from, to) in [("a", merge), ("b", merge), (merge, "both"), ("both", result), ("aside", result)] {
        assert!(drawn.contains(&format!("{} --> {}\n", place(from), place(to))), "{from}, {to}: {drawn}");
    }
}
