//! Bundles, and their replay.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wavelock_core::Digest;
use wavelock_testkit::Project;

use crate::support::{agent, attempts, command, out, project, tested_by};
use crate::wave_closure::{reviewer, set_up, worker};

fn export(project: &Project, name: &str) -> PathBuf {
    let dir = project.outside(name);
    project.wave(&["trace", "export", "--to", dir.to_str().unwrap()]).exits(0);
    dir
}

/// Edits a file as someone would who also mends the manifest.
fn forge(bundle: &Path, name: &str, old: &str, new: &str) {
    let text = fs::read_to_string(bundle.join(name)).unwrap();
    assert!(text.contains(old), "{old} is not in {text}");
    let (forged, manifest) =
        (text.replacen(old, new, 1), fs::read_to_string(bundle.join("manifest.json")).unwrap());
    let mut manifest: Value = serde_json::from_str(&manifest).unwrap();
    manifest["files"][name] = json!(Digest::of(&forged));
    fs::write(bundle.join(name), forged).unwrap();
    fs::write(bundle.join("manifest.json"), manifest.to_string()).unwrap();
}

#[test]
fn a_wave_replays_and_each_change_to_its_bundle_is_named() {
    let project = project();
    let a = "if grep -q '^> .*too short' $PROMPT; then echo fixed; else echo draft; fi > a.txt";
    let parts = [
        worker("A1", "a.txt", a),
        worker("A2", "b.txt", "echo b > b.txt"),
        reviewer("grep -q fixed a.txt", "a.txt is too short"),
    ];
    set_up(&project, json!({"testCommand": "test -f b.txt"}), &parts);
    project.wave(&["launch"]).exits(0);
    let honest = project.replays();
    assert_eq!(honest["recomputed"], json!({"cont_qa": 2, "exit_contract": 3}));
    assert_eq!(honest["from_record"], json!({"test_suite": 2}));
    assert_eq!(honest["quality"]["proof_completeness"], 1.0);
    assert_eq!(honest["quality"]["relaunches_by_executor"], json!({"claude": 2}));

    let differences = |name: &str, change: &dyn Fn(&Path)| {
        let bundle = export(&project, name);
        change(&bundle);
        let found = project.replay(&bundle).exits(1).json();
        found["differences"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap())
            .collect::<Vec<_>>()
            .join("\n")
    };
    let files = differences("files", &|bundle| {
        fs::write(bundle.join("steps/A1@1.1/prompt.md"), "other").unwrap();
        fs::remove_file(bundle.join("steps/A2@1.1/prompt.md")).unwrap();
        fs::write(bundle.join("steps/more"), "").unwrap();
    });
    assert_eq!(files, "altered: steps/A1@1.1/prompt.md\nmissing: steps/A2@1.1/prompt.md\nadded: steps/more");

    let marker =
        differences("marker", &|it| forge(it, "steps/A2@1.1/check1.facts.json", "state=met", "state=gap"));
    assert!(marker.ends_with("(check exit_contract of A2): recorded passed, recomputed failed"), "{marker}");
    assert_eq!(marker.lines().count(), 1, "{marker}");

    let (old, new) = (r#""test_suite","verdict":"passed""#, r#""test_suite","verdict":{"failed":"x"}"#);
    let event = differences("event", &|it| forge(it, "events.jsonl", old, new));
    assert!(
        event.contains("does not match its hash") && event.contains("the state machine decides on"),
        "{event}"
    );

    let plan = differences("plan", &|it| forge(it, "plan.json", "Judge.", "Pass."));
    assert_eq!(plan, "plan.json is not the plan that the run started with");
    let figure =
        differences("figure", &|it| forge(it, "outcome.json", "\"fallbacks\": 0", "\"fallbacks\": 4"));
    assert_eq!(figure, "outcome.json/quality/fallbacks: recorded 4, recomputed 0");
    let cut = differences("cut", &|it| fs::write(it.join("events.jsonl"), "{").unwrap());
    assert!(cut.starts_with("altered: events.jsonl\nthe replay could not finish"), "{cut}");
}

#[test]
fn a_pipeline_replays_while_it_waits_once_cancelled_and_once_cleaned() {
    let project = project();
    let contract = json!({"contract": {"type": "non_empty_file", "source": ".wave/output/a"}});
    let second_time = "if test -e tried; then echo full; fi > .wave/output/a; touch tried";
    project.pipeline(json!([
        agent("a", second_time, json!({"output_artifacts": out(".wave/output/a"), "handover": contract, "retry": attempts(2)})),
        command("b", "true", json!({"handover": tested_by("test -f notes.txt")})),
        {"id": "ask", "gate": {"type": "approval"}, "dependencies": ["a", "b"]},
    ]));
    project.run().exits(43);
    let waiting = project.replays();
    assert_eq!(
        (&waiting["status"], &waiting["recomputed"]),
        (&json!("waiting"), &json!({"non_empty_file": 2}))
    );
    let bundle = export(&project, "bundle");
    project
        .wave(&["replay", bundle.to_str().unwrap()])
        .exits(0)
        .says("Checks made again: non_empty_file (2)")
        .says("people did: test_suite (1)");
    forge(&bundle, &format!("blobs/{}", Digest::of("full\n")), "full\n", "");
    project.replay(&bundle).exits(1).says("(check non_empty_file of a): recorded passed, recomputed failed");

    project.wave(&["cancel"]).exits(0);
    assert_eq!(project.replays()["status"], "cancelled");
    project.wave(&["clean", "--all", "--force"]).exits(0);
    project.wave(&["trace", "export"]).exits(2).says("cleaned since it was exported");
    assert_eq!(project.replay(&export(&project, "cleaned")).exits(0).json()["recomputed"], json!({}));
    project.sh("mkdir here && cd here && wave trace export --to . && wave replay .");
}

#[test]
fn a_bundle_holds_no_secret_that_is_known_when_it_is_exported() {
    let (mut project, secret) = (project(), "made-up-value-0815");
    project.pipeline(json!([agent(
        "a",
        &format!("echo {secret} | tee .wave/output/a; SAY={secret}"),
        json!({})
    )]));
    project.run().exits(0);
    let holders = |bundle: &Path| files_with(bundle, secret);
    assert!(holders(&export(&project, "before")) >= 4);
    project.set("LATER_TOKEN", secret);
    let bundle = export(&project, "after");
    assert_eq!(holders(&bundle), 0);
    assert!(project.replay(&bundle).exits(0).json()["redacted_events"].as_u64() > Some(0));
}

fn files_with(dir: &Path, text: &str) -> usize {
    let found = std::process::Command::new("grep").args(["-rl", text]).arg(dir).output().unwrap();
    String::from_utf8(found.stdout).unwrap().lines().count()
}

#[test]
fn bad_places_and_later_formats_are_refused() {
    let project = project();
    project.wave(&["trace", "export"]).exits(2).says("there is no run yet");
    project.pipeline(json!([command("a", "true", json!({}))])).run().exits(0);
    project.wave(&["trace", "export", "--to", ".wave"]).exits(2).says("already exists");
    project.wave(&["replay", "."]).exits(2).says("it has no manifest.json");
    let manifest = export(&project, "bundle").join("manifest.json");
    let later = fs::read_to_string(&manifest).unwrap().replace("\"trace_format\": 1", "\"trace_format\": 2");
    fs::write(&manifest, later).unwrap();
    project.replay(manifest.parent().unwrap()).exits(2).says("this bundle has format 2");
}

/// Once a format has been released, its stored bundle is never made again.
#[test]
fn a_stored_bundle_of_the_first_format_replays() {
    let (project, stored) = (project(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bundles/format-1"));
    // Another user may not be able to reach the source.
    let copy = project.outside("stored");
    assert!(std::process::Command::new("cp").args(["-r", stored]).arg(&copy).status().unwrap().success());
    let replay = project.replay(&copy).exits(0).json();
    assert_eq!(replay["status"], "completed");
    assert_eq!(replay["recomputed"], json!({"cont_qa": 1, "exit_contract": 1}));
}
