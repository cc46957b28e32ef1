//! Files as people save them, and files that are too much.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use wavelock_formats::Options;

use crate::scratch::{PIPELINE, Scratch, brief};

const PLAIN: &str = "steps:
  - id: a
    persona: auditor
    retry: {max_attempts: 2}
    exec:
      source: |
        One
        Two
  - id: b
    persona: auditor
    retry: {max_attempts: 2}
";

#[test]
fn spelling_does_not_change_the_plan() {
    let windows = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
    let spaced = PLAIN.replace("auditor", "' auditor '").replace(": 2", ": '2'");
    let merged = "steps:
  - &a {id: a, persona: &who auditor, retry: {max_attempts: 2}, exec: {source: \"One\\nTwo\\n\"}}
  - {<<: [*a], id: b, persona: *who, exec: ~}
---
";
    for variant in [&windows, &spaced, merged] {
        assert_eq!(Scratch::new(variant).plan(), Scratch::new(PLAIN).plan(), "{variant}");
    }
}

#[test]
fn unreadable_and_excessive_files_are_refused() {
    let laughs = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1));
    let files: [Vec<u8>; 9] = [
        b"".into(),
        b"steps: []".into(),
        b"steps:\n\t- id: a".into(),
        b"steps: [{id: a, script: x}]\n---\nsteps: []".into(),
        b"\xff\xfes\0t\0".into(),
        vec![b'#'; 17 << 20],
        format!("{}a", "- ".repeat(10_000)).into(),
        format!("a0: &a0 {}\n{}", "x".repeat(1000), String::from_iter(laughs)).into(),
        format!("steps:\n{}", "- id: a\n".repeat(20_001)).into(),
    ];
    let errors = files.map(|file| brief(&Scratch::empty().with(PIPELINE, file).errors()));
    assert_snapshot!(errors.concat(), @r#"
    p.yaml:1 <> the file has no `steps` / add `steps`: a list of steps, each with an `id`
    p.yaml:1 <[]> the pipeline has no steps / add one, such as `{id: look, persona: navigator}`
    p.yaml:2 <- id: a> invalid YAML: tabs disallowed within this context (block indentation) / indent with spaces, not tabs
    p.yaml:3 <steps: []> the file holds a second YAML document / remove the `---` above, or split the file
    p.yaml:null <> cannot read `.wave/pipelines/p.yaml`: line 1 is not UTF-8 text; save the file as UTF-8 / check the file and its path
    p.yaml:null <> cannot read `.wave/pipelines/p.yaml`: it is larger than 16 MiB / check the file and its path
    p.yaml:1 <- - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - - > the file is nested more than 64 levels deep / flatten it
    p.yaml:16 <&a15 [*a14, *a14]> the file and its aliases expand to more than 128 MiB / use fewer aliases inside anchors, or split the file
    p.yaml:20002 <id: a> the pipeline has more than 20000 steps / split it
    "#);
}

#[test]
fn the_marks_of_pasting_are_named() {
    let help = |text: &str| Scratch::new(text).errors().to_string();
    assert!(help(&format!("```yaml\n{PLAIN}```")).contains("code fence"));
    assert!(help(&PLAIN.replace(": ", ":\u{a0}")).contains("non-breaking spaces"));
}

#[test]
fn five_thousand_steps_compile() {
    let step = |n: usize| {
        format!("- {{id: s{n}, dependencies: [s{}], script: 'echo {{{{ s0.output }}}}'}}\n", n - 1)
    };
    let steps: String = (1..5000).rev().map(step).collect();
    let first = "- {id: s0, script: x, output_artifacts: [{name: a, source: stdout}]}";
    let plan = Scratch::new(&format!("steps:\n{steps}{first}")).plan();
    assert!(plan.steps.iter().map(|step| step.id.clone()).eq((0..5000).map(|n| format!("s{n}"))));
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let scratch = Scratch::new(
        "metadata: {description: \"\\e[2J\"}\nsteps: [{id: a, persona: \"\\e[2J\"}] # \u{1b}[2J\u{9b}",
    );
    let shown = format!("{}{}", scratch.errors(), scratch.project().pipelines()[0].description);
    assert!(!shown.contains(['\u{1b}', '\u{9b}']), "{shown:?}");
}

#[test]
fn a_link_cannot_pull_an_outside_file_into_a_prompt() {
    let outside = Scratch::empty().with("secret", "decoy");
    let scratch = Scratch::new("steps: [{id: a, persona: auditor, exec: {source_path: task.md}}]");
    symlink(outside.root().join("secret"), scratch.root().join("task.md")).unwrap();
    assert_snapshot!(brief(&scratch.errors()), @r#"p.yaml:1 <task.md> `task.md` is a link that leads out of the project / copy it in"#);
}

#[test]
fn listings_tolerate_broken_files() {
    let scratch = Scratch::new("metadata: {description: Fine}\nsteps: [{id: a, nonsense: 1}]")
        .with(".agents/pipelines/p.yaml", "hidden by the other")
        .with(".agents/pipelines/broken.yml", "[")
        .with(".agents/contracts/deep/a.json", "")
        .with("wave.yaml", "personas: {scout: {permissions: {allowed_tools: [Read]}}, planner: {model: x}}");
    let project = scratch.project();
    assert_snapshot!(serde_json::to_string(&project.pipelines()).unwrap(), @r#"[{"name":"broken","description":"","path":".agents/pipelines/broken.yml","steps":[],"built_in":false},{"name":"p","description":"Fine","path":".wave/pipelines/p.yaml","steps":["a"],"built_in":false}]"#);
    assert_eq!(project.contracts(), [".agents/contracts/deep/a.json"]);
    let personas = project.personas().into_iter();
    let personas =
        personas.map(|it| format!("{} built_in={} read_only={}\n", it.name, it.built_in, it.read_only));
    assert_snapshot!(String::from_iter(personas), @r#"
    auditor built_in=true read_only=true
    craftsman built_in=true read_only=false
    implementer built_in=true read_only=false
    navigator built_in=true read_only=true
    planner built_in=false read_only=true
    reviewer built_in=true read_only=true
    scout built_in=false read_only=true
    summarizer built_in=true read_only=true
    "#);
}

#[test]
fn a_pipeline_can_be_named_by_its_path() {
    let scratch = Scratch::empty().with("ci/nightly.yaml", "steps: [{id: a, script: x}]");
    assert!(!scratch.project().has_manifest());
    let plan = scratch.project().compile("ci/nightly.yaml", &Options::default()).unwrap();
    assert_eq!(plan.name, "nightly");
    assert!(plan.protected.iter().any(|pattern| pattern.as_str() == "ci/nightly.yaml"));
}
