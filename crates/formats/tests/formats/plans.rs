//! What valid files compile to.

use std::time::Duration;

use insta::assert_snapshot;
use serde_json::json;
use wavelock_core::plan::{Action, Backoff, CheckKind, Cue, Exhausted, Runtime, Scene};
use wavelock_formats::Options;

use crate::scratch::{Scratch, brief, shown};

fn lines<T: serde::Serialize>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{}\n", json!(item))).collect()
}

#[test]
fn a_step_needs_only_an_id_and_a_persona() {
    let plan = Scratch::new("steps: [{id: look, persona: navigator}]").plan();
    let agent = plan.steps[0].agent().unwrap();
    assert_eq!(shown(&agent.prompt), "<Input>");
    let [executor] = &agent.executors[..] else { panic!() };
    assert_eq!((&executor.runtime, &executor.model, plan.max_parallel), (&Runtime::Claude, &None, 10));
    assert!(plan.texts[&agent.system_prompt].starts_with("You find your way"));
}

#[test]
fn the_base_protocol_comes_before_the_first_prompt_found() {
    let plan =
        Scratch::new("steps: [{id: a, persona: named}, {id: b, persona: auditor}, {id: c, persona: bare}]")
            .with(
                "wave.yaml",
                "personas: {named: {system_prompt_file: own.md}, bare: {description: Be brief.}}",
            )
            .with("own.md", "Own {{ input }}")
            .with(".wave/personas/named.md", "Unused")
            .with(".wave/personas/auditor.md", "Ours")
            .with(".wave/personas/base-protocol.md", "Base\n")
            .plan();
    let prompts = plan.steps.iter().map(|step| &plan.texts[&step.agent().unwrap().system_prompt]);
    assert_snapshot!(lines(prompts), @r#"
    "Base\n\nOwn {{ input }}"
    "Base\n\nOurs"
    "Base\n\nYour role is `bare`. Be brief."
    "#);
}

#[test]
fn templates_are_expanded_once() {
    let plan = Scratch::new(
        "steps:
  - {id: v1.0, script: x, output_artifacts: [{name: a.json, path: out/a.json}]}
  - id: use
    persona: auditor
    dependencies: [v1.0]
    exec: {source_path: '{{step_id}}.md'}
",
    )
    .with("wave.yaml", "project: {test_command: 'echo {{ input }}', services: {api: {path: srv}}}")
    .with(
        "use.md",
        "{{input}} {{  run.id }} {{ branch_name }} {{ pipeline_name }} {{{ step_id }}}
{{ project.contract_test_command }} [{{ project.skill }}] {{ project.services.api.path }}
{{ deps.v1.0.a.json }}
{{ v1.0.out.a.json.prs[0].url }}
{{ steps.v1.0.output }}
{{ user.name | upper }} ${{ env.CI }} {{ open",
    )
    .plan();
    assert_snapshot!(shown(&plan.steps[1].agent().unwrap().prompt), @r#"
    <Input> <RunId> <LaunchBranch> p {use}
    echo {{ input }} [] srv
    .wave/artifacts/v1.0/a.json
    <Artifact { step: "v1.0", name: "a.json", pointer: Some("/prs/0/url") }>
    <Output { step: "v1.0", pointer: None }>
    {{ user.name | upper }} ${{ env.CI }} {{ open
    "#);
}

#[test]
fn injections_follow_the_layout_and_add_missing_edges() {
    let pipeline = "steps:
  - id: last
    script: ls $WAVE_DEPS_DIR
    dependencies: [mid-way]
    memory:
      inject_artifacts:
        - {step: first, artifact: plan, as: mid-way}
        - {step: aside, artifact: log, optional: true}
  - {id: first, script: x, output_artifacts: [{name: plan, path: p.json}]}
  - {id: mid-way, script: x, dependencies: [first], output_artifacts: [{name: r, path: a/r.md, required: true}]}
  - {id: aside, script: x, output_artifacts: [{name: log, source: stdout}]}
";
    let plan = Scratch::empty().with(".agents/pipelines/p.yaml", pipeline).plan();
    assert!(plan.steps.iter().map(|step| &step.id).eq(["first", "mid-way", "aside", "last"]));
    assert_eq!(plan.steps[3].needs, ["mid-way", "aside"]);
    assert_snapshot!(lines(plan.steps.iter().flat_map(|step| &step.inputs)), @r#"
    {"step":"first","artifact":"plan","paths":[".agents/artifacts/first/p.json",".agents/output/p.json"],"variable":"WAVE_DEP_FIRST_PLAN","required":false,"schema":null}
    {"step":"first","artifact":"plan","paths":[".agents/artifacts/mid-way"],"variable":null,"required":true,"schema":null}
    {"step":"aside","artifact":"log","paths":[".agents/artifacts/log"],"variable":null,"required":false,"schema":null}
    {"step":"mid-way","artifact":"r","paths":[".agents/artifacts/mid-way.d/r.md",".agents/output/r.md"],"variable":"WAVE_DEP_MID_WAY_R","required":true,"schema":null}
    "#);
    let Action::Command(script) = &plan.steps[3].action else { panic!() };
    assert_eq!(script.code, r#"export WAVE_DEPS_DIR="$PWD/.agents/artifacts"; ls $WAVE_DEPS_DIR"#);
}

#[test]
fn contracts_find_their_subjects() {
    let plan = Scratch::new(
        "steps:
  - id: a
    persona: craftsman
    timeout_minutes: 0.5
    workspace: {mount: [{source: ./app, target: /project}]}
    output_artifacts: [{name: one, path: one.json, contract: s.json}, {name: two, path: two.md}]
    handover:
      contracts:
        - {type: non_empty_file, on_failure: warn}
        - {type: non_empty_file, source: ./two.md, on_failure: skip}
        - {type: non_empty_file, source: other.md, must_pass: false}
        - {type: test_suite, command: t, command_args: [\"it's\", '{{ input }}'], dir: /project/web}
  - {id: b, persona: auditor, handover: {contract: {type: json_schema, schema: 'true'}}}
",
    )
    .with("app/x", "")
    .with(".wave/s.json", "{}")
    .with("s.json", "false")
    .plan();
    let describe = |kind: &CheckKind| match kind {
        CheckKind::JsonSchema { subject, schema } => format!("{subject:?} fits {}", plan.texts[schema]),
        CheckKind::NonEmptyFile { subject } => format!("{subject:?} is not empty"),

        CheckKind::TestSuite { script, dir, timeout, .. } => {
            format!("{} in {dir} for {timeout:?}", script.code)
        }
        _ => String::new(),
    };
    let checks = plan.steps.iter().flat_map(|step| &step.checks);
    let checks: String =
        checks.map(|check| format!("{:?}: {}\n", check.on_failure, describe(&check.kind))).collect();
    assert_snapshot!(checks, @r#"
    Fail: Artifact("one") fits {}
    Warn: Artifact("one") is not empty
    SkipRest: Artifact("two") is not empty
    Fail: File(Template([Text("other.md")])) is not empty
    Fail: t 'it'\''s' ''"${WAVE_VALUE_1}"'' in app/web for 30s
    Fail: Artifact("artifact") fits true
    "#);
    assert_eq!(shown(plan.steps[1].artifacts[0].path.as_ref().unwrap()), ".wave/artifact.json");
}

#[test]
fn workspaces() {
    let plan = Scratch::new(
        "steps:
  - {id: a, script: x, workspace: {type: worktree}}
  - {id: b, script: x, workspace: {type: worktree, branch: 'fix/{{ pipeline_id }}', base: main}}
  - {id: c, script: x, workspace: {mount: [{source: ./, target: /project, mode: readonly}]}}
",
    )
    .plan();
    assert_snapshot!(lines(plan.steps.iter().map(|step| &step.workspace)), @r#"
    {"project":{"branch":{"name":null,"base":null}}}
    {"project":{"branch":{"name":[{"text":"fix/"},{"value":"run_id"}],"base":[{"text":"main"}]}}}
    {"mounts":[{"source":[{"text":"."}],"only":null,"target":"project","writable":false}]}
    "#);
}

#[test]
fn tiers_resolve_to_models() {
    let model = |manifest: &str, model: &str| {
        let scratch = Scratch::of_step(json!({"persona": "craftsman", "model": model}));
        let plan = scratch.with("wave.yaml", manifest).plan();
        plan.executors().next().unwrap().model.clone().unwrap_or_default()
    };
    let mapped = "adapters: {claude: {default_model: usual, tier_models: {cheapest: tiny}}}
runtime: {routing: {complexity_map: {cheapest: unused, strongest: big}}}";
    let tiers = ["cheapest", "balanced", "strongest", "literal", ""];
    assert_eq!(tiers.map(|tier| model("", tier)), ["haiku", "", "opus", "literal", ""]);
    assert_eq!(tiers.map(|tier| model(mapped, tier)), ["tiny", "usual", "big", "literal", "usual"]);
    assert_eq!(model("runtime: {routing: {auto_route: true}}", ""), "opus");
}

#[test]
fn own_settings_beat_defaults() {
    let scratch = Scratch::new(
        "steps:
  - {id: a, script: x, timeout_minutes: 1, retry: {policy: patient, max_delay: 1m30.5s, on_failure: skip}}
  - {id: b, script: x}
",
    )
    .with("wave.yaml", "runtime: {default_timeout_minutes: 2, timeouts: {step_default_minutes: 9}}");
    let seconds = |timeout| {
        let plan = scratch.compile(&Options { timeout, ..Options::default() }).unwrap();
        plan.steps.iter().map(|step| step.timeout.as_secs()).collect::<Vec<_>>()
    };
    assert_eq!(seconds(None), [60, 120]);
    assert_eq!(seconds(Some(Duration::from_secs(5))), [60, 5]);
    let retry = scratch.plan().steps[0].retry.clone();
    assert_eq!(
        (retry.max_attempts, retry.backoff, retry.exhausted),
        (3, Backoff::Exponential, Exhausted::Skip)
    );
    assert_eq!((retry.base_delay.as_secs(), retry.max_delay.as_millis()), (5, 90_500));
}

#[test]
fn a_contracts_retries_count_where_the_step_sets_no_attempts() {
    let attempts = |on_failure: &str, retry| {
        let contract =
            json!({"type": "test_suite", "command": "t", "max_retries": 3, "on_failure": on_failure});
        let step = json!({"script": "x", "retry": retry, "handover": {"contract": contract}});
        Scratch::of_step(step).plan().steps[0].retry.max_attempts
    };
    assert_eq!(["retry", "fail", "warn", "skip"].map(|how| attempts(how, json!({}))), [4, 4, 1, 1]);
    let retries =
        [json!({"max_attempts": 2}), json!({"policy": "standard"}), json!({"policy": "aggressive"})];
    assert_eq!(retries.map(|retry| attempts("retry", retry)), [2, 4, 5]);
}

#[test]
fn a_slip_for_input_is_refused_and_other_names_stay() {
    let with = |source: &str| Scratch::of_step(json!({"persona": "auditor", "exec": {"source": source}}));
    assert_snapshot!(brief(&with("{{ imput }}").errors()), @"p.yaml:1 <{{ imput }}> unknown variable `imput` / did you mean `input`?");
    let foreign = "{{ output }} ${{ inputs }} {{ inputs.name }}";
    assert_eq!(shown(&with(foreign).plan().steps[0].agent().unwrap().prompt), foreign);
}

#[test]
fn scenes_come_from_the_option_or_the_project() {
    let scratch = Scratch::new("steps: [{id: fix, persona: craftsman, adapter: local}]")
        .with("wave.yaml", "adapters: {local: {script: own.yaml}}")
        .with("own.yaml", "steps: {fix: {say: own}, elsewhere: {say: unused}}")
        .with("chosen.yaml", "steps: {fix: [{run: 'false'}, {run: 'true', say: done}]}")
        .with("wrong.yaml", "steps: {fxi: {run: x}}");
    let play = |file: Option<&str>| {
        let options = Options { script: file.map(|file| scratch.root().join(file)), ..Options::default() };
        scratch.compile(&options).map(|plan| plan.steps[0].agent().unwrap().executors[0].runtime.clone())
    };
    let cue = Cue { key: "fix".into(), place: "*".into(), reviewer: 0 };
    let scene = |run: &str, say: &str| Scene { run: run.into(), say: say.into(), cue: cue.clone() };
    assert_eq!(play(None).unwrap(), Runtime::Local(vec![scene("", "own")]));
    assert_eq!(
        play(Some("chosen.yaml")).unwrap(),
        Runtime::Local(vec![scene("false", ""), scene("true", "done")])
    );
    assert_snapshot!(brief(&play(Some("wrong.yaml")).unwrap_err()), @r#"wrong.yaml:1 <fxi> there is no step `fxi` / did you mean `fix`?"#);
}
