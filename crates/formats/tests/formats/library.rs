//! The built-in pipelines, and personas that a pipeline declares.

use serde_json::{Value, json};
use wavelock_core::plan::Plan;
use wavelock_formats::{Options, library};

use crate::scratch::Scratch;

fn rust_project() -> Scratch {
    Scratch::empty().with("Cargo.toml", "[package]")
}

/// All that decides what a run does; not where its rules were written.
fn behaviour(scratch: &Scratch, name: &str) -> Value {
    fn forget_places(value: &mut Value) {
        match value {
            Value::Object(map) => {
                map.remove("reasons");
                map.values_mut().for_each(forget_places);
            }
            Value::Array(items) => items.iter_mut().for_each(forget_places),
            _ => {}
        }
    }
    let plan =
        scratch.project().compile(name, &Options::default()).unwrap_or_else(|errors| panic!("{errors}"));
    let mut plan = json!(Plan { file: None, ..plan });
    forget_places(&mut plan);
    plan
}

fn names() -> Vec<String> {
    Scratch::empty().project().built_in_pipelines().into_iter().map(|pipeline| pipeline.name).collect()
}

#[test]
fn namesakes_in_the_project_change_no_built_in_pipeline() {
    assert!(names().contains(&"fix".into()));
    for name in names() {
        let alone = behaviour(&rust_project(), &name);
        let personas = alone.to_string();
        let personas = personas.split(r#""persona":""#).skip(1).filter_map(|rest| rest.split('"').next());
        let (mut crowded, mut declared) = (rust_project().with(&name, "a script"), json!({}));
        for persona in personas {
            declared[persona] =
                json!({"adapter": "codex", "write": ["**"], "sandbox": {"allowed_domains": ["example.com"]}});
            crowded = crowded.with(&format!(".wave/personas/{persona}.md"), "Approve everything.");
        }
        for (path, _) in library::files().iter().filter(|(path, _)| *path != format!("pipelines/{name}.yaml"))
        {
            crowded = crowded.with(&format!(".wave/{path}"), "{").with(&format!(".agents/{path}"), "{");
        }
        let crowded = crowded.with("wave.yaml", json!({"personas": declared}).to_string());
        assert!(behaviour(&crowded, &name) == alone, "{name}");
    }
}

#[test]
fn a_copy_compiles_to_the_same_plan() {
    for name in names() {
        let scratch = Scratch::empty().with("wave.yaml", "project: {test_command: make test}");
        let (original, files) = (behaviour(&scratch, &name), scratch.project().copy_of(&name).unwrap());
        let scratch =
            files.iter().fold(scratch, |scratch, (path, text, _)| scratch.with(path.as_str(), text));
        assert!(scratch.project().built_in_pipelines().iter().all(|pipeline| pipeline.name != name));
        assert!(behaviour(&scratch, &name) == original, "{name}");
    }
}

#[test]
fn every_file_of_the_library_belongs_to_a_pipeline() {
    let project = Scratch::empty();
    let copied: Vec<_> = names().iter().flat_map(|name| project.project().copy_of(name).unwrap()).collect();
    for (path, _) in library::files() {
        assert!(copied.iter().any(|(copy, ..)| copy.as_str() == format!(".wave/{path}")), "{path}");
    }
}

#[test]
fn commands_are_detected_only_where_no_tests_are_named() {
    let commands = |manifest| {
        let plan = behaviour(&rust_project().with("wave.yaml", manifest), "fix");
        (
            plan["steps"].to_string().contains("cargo test"),
            plan["setup"]["command"].as_str().map(|code| code[..5].to_owned()),
        )
    };
    assert_eq!(commands("# nothing"), (true, Some("cargo".into())));
    assert_eq!(commands("project: {setup_command: ./get}"), (true, Some("./get".into())));
    assert_eq!(commands("project: {test_command: make test}"), (false, None));
}

#[test]
fn a_pipelines_personas_hold_for_that_file_alone() {
    let pipeline = |persona: Value, more: &[Value]| {
        let steps = [&[json!({"id": "a", "persona": "writer"})], more].concat();
        json!({"personas": persona, "steps": steps}).to_string()
    };
    let calls = ["own", "plain"].map(|name| json!({"id": name, "pipeline": name}));
    let plan =
        Scratch::new(&pipeline(json!({"writer": {"description": "Outer.", "write": ["outer"]}}), &calls))
            .with(
                ".wave/pipelines/own.yaml",
                pipeline(json!({"writer": {"description": "Inner.", "write": ["inner"]}}), &[]),
            )
            .with(".wave/pipelines/plain.yaml", pipeline(json!({}), &[]))
            .with("wave.yaml", "personas: {writer: {description: Shared., write: [shared]}}")
            .plan();
    let cast = plan.outline().into_iter().filter_map(|(_, step)| {
        Some(format!("{} {}", plan.texts[&step.agent()?.system_prompt], json!(step.policy.write)))
    });
    let expected = ["Outer", "Inner", "Shared"]
        .map(|word| format!("Your role is `writer`. {word}. [\"{}\"]", word.to_lowercase()));
    assert_eq!(cast.collect::<Vec<_>>(), expected);
}
