//! The schemas and the reference pages.

use std::path::Path;

use serde_json::{Value, json};
use wavelock_formats::reference::{FileKind, KINDS};
use wavelock_formats::schema::validate;

use crate::support::project;

#[test]
fn the_reference_pages_are_up_to_date() {
    for kind in &KINDS {
        let file =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../docs/reference/{}.md", kind.name));
        if std::env::var_os("UPDATE_REFERENCE").is_some() {
            std::fs::write(&file, kind.page()).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap() == kind.page(),
            "docs/reference/{}.md is stale: run `UPDATE_REFERENCE=1 cargo test -p wavelock --test wave reference`",
            kind.name
        );
    }
}

#[test]
fn the_schemas_agree_with_validate() {
    let project = project();
    let step = |more: Value| json!({"steps": [crate::support::agent("a", "true", more)]});
    let looping = |inner: Value| json!({"steps": [{"id": "l", "loop": {"max_iterations": 2, "steps": inner["steps"]}}]});
    let cases = [
        ("pipeline", step(json!({"retry": {"max_attempts": "2", "backoff": "fixed"}, "model": null})), true),
        ("pipeline", step(json!({"retry": {"adapt_prompt": "Yes"}, "review": "auditor", "id": 1})), true),
        ("pipeline", step(json!({"review": {"persona": "auditor", "criteria": "one"}})), true),
        ("pipeline", step(json!({"retry": {"max_atempts": 2}})), false),
        ("pipeline", step(json!({"retry": {"max_attempts": 1.5}})), false),
        ("pipeline", step(json!({"retry": {"backoff": "slow"}})), false),
        ("pipeline", step(json!({"retry": {"adapt_prompt": "perhaps"}})), false),
        ("pipeline", step(json!({"id": "a/b"})), false),
        ("pipeline", json!({"metadata": {}}), false),
        ("pipeline", looping(step(json!({}))), true),
        ("pipeline", looping(step(json!({"modle": "opus"}))), false),
        ("manifest", json!({"personas": {"mine": {"model": "opus"}}, "ontology": {"any": 1}}), true),
        ("manifest", json!({"personas": {"mine": {"modle": "opus"}}}), false),
    ];
    for (kind, file, is_valid) in cases {
        let path = if kind == "manifest" { "wave.yaml" } else { ".wave/pipelines/p.yaml" };
        project.write(path, &file.to_string()).wave(&["validate", "--all"]).exits(if is_valid {
            0
        } else {
            2
        });
        let verdict =
            validate(&FileKind::named(kind).unwrap().schema().to_string(), file.to_string().as_bytes());
        assert_eq!(verdict.is_ok(), is_valid, "{file}: {verdict:?}");
        project.sh(&format!("rm {path}"));
    }
    for kind in &KINDS {
        let schema = project.wave(&["schema", kind.name]).exits(0).stdout;
        let faults = validate(&schema, br#"{"steps": null, "unheard_of": 1}"#).unwrap_err();
        assert!(faults.iter().any(|fault| fault.contains("unheard_of")), "{faults:?}");
    }
}

#[test]
fn init_points_editors_to_schemas_in_the_project() {
    let project = project();
    project.wave(&["init"]).exits(0);
    project.wave(&["add", "fix"]).exits(0);
    for (file, kind) in [("wave.yaml", "manifest"), (".wave/pipelines/fix.yaml", "pipeline")] {
        let text = project.read(file);
        let named = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        let schema = Path::new(file).with_file_name(named);
        assert_eq!(project.read(schema.to_str().unwrap()), project.wave(&["schema", kind]).stdout);
    }
    project
        .write(".wave/schemas/pipeline.json", "{}")
        .write("wave.yaml", "# mine")
        .wave(&["init", "--force"])
        .exits(0);
    assert_eq!(project.read(".wave/schemas/pipeline.json"), project.wave(&["schema"]).stdout);
    assert_eq!(project.read("wave.yaml"), "# mine");

    project.sh("mv .wave/schemas ~/elsewhere && ln -s ~/elsewhere .wave/schemas");
    project.wave(&["init", "--force"]).exits(2);
    project.sh("test -s ~/elsewhere/pipeline.json && test -s ~/elsewhere/manifest.json");
}
