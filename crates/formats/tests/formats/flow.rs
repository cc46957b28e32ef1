use insta::assert_snapshot;
use wavelock_formats::Options;

use crate::scratch::{Scratch, brief, shown};

#[test]
fn a_pipeline_cannot_run_itself_however_indirectly() {
    let calling = |name: &str| format!("steps: [{{id: a, branch: {{on: x, cases: {{x: {name}}}}}}}]");
    let scratch = Scratch::new("steps: [{id: a, loop: {max_iterations: 2, steps: [{id: b, pipeline: q}]}}]");
    let scratch = scratch.with(".wave/pipelines/q.yaml", calling("p"));
    assert_snapshot!(brief(&scratch.errors()), @"q.yaml:1 <p> a pipeline would run itself: .wave/pipelines/p.yaml -> .wave/pipelines/q.yaml -> .wave/pipelines/p.yaml / use a `loop`, which has a limit");
    scratch.with(".wave/pipelines/q.yaml", calling("skip")).plan();
}

#[test]
fn calls_that_multiply_are_refused_at_the_limit() {
    let mut scratch = Scratch::new("steps: [{id: a, pipeline: n0}]")
        .with(".wave/pipelines/n15.yaml", "steps: [{id: a, script: x}]");
    for level in 0..15 {
        let calls: Vec<_> = (0..10).map(|id| format!("{{id: s{id}, pipeline: n{}}}", level + 1)).collect();
        scratch =
            scratch.with(&format!(".wave/pipelines/n{level}.yaml"), format!("steps: [{}]", calls.join(", ")));
    }
    assert!(brief(&scratch.errors()).contains("over 20000 steps together"));
}

#[test]
fn flow_that_cannot_work_is_refused() {
    let scratch = Scratch::new(
        r#"steps:
  - {id: a, pipeline: absent, script: x}
  - {id: b, script: x, iterate: {over: "a, b"}, concurrency: 2}
  - {id: c, loop: {until: "{{ nobody.output }}", steps: [{id: in, script: x}]}}
  - {id: d, script: x, retry: {on_failure: rework, rework_step: b}}
  - {id: e, script: x, retry: {on_failure: rework}}
  - {id: f, type: conditional}
  - {id: g, script: x, edges: [{target: gg, condition: "outcome=maybe"}]}
  - {id: h, gate: {type: timer}}
  - {id: i, script: x, rework_only: true}
  - {id: j, script: x, dependencies: [i], outcomes: [{type: pr, extract_from: x.json}]}
"#,
    );
    assert_snapshot!(brief(&scratch.errors()), @r#"
    p.yaml:2 <absent> there is no pipeline `absent` / use `audit`, `docs`, `feature`, `fix`, `ops-pr-review`, `p`, `research`, `review-doc` or `tests`
    p.yaml:2 <x> a step that runs a pipeline does not use `script` / remove it, or move it to a step of its own
    p.yaml:3 <"a, b"> this is not a JSON array / write one in quotes, such as '["a", "b"]', or use `{{ STEP.out.NAME.PATH }}`
    p.yaml:3 <2> this step has both `iterate` and `concurrency` / keep one of them
    p.yaml:4 <{until: "{{ nobody.output }}", steps: [{id: in, script: x}]}}> this loop has no usable limit / set `max_iterations`, from 1 to 1000
    p.yaml:4 <{{ nobody.output }}> unknown variable `nobody.output` / use `input`, `pipeline_id`, `project.KEY` or `STEP.out.NAME`
    p.yaml:5 <b> a rework must be an agent's or a command's step with `rework_only: true` / add that key, and give it a `persona` or a `script`
    p.yaml:6 <rework> `rework` needs a `rework_step` / name a step that has `rework_only: true`
    p.yaml:7 <{id: f, type: conditional}> this conditional step has no `edges` / add some, such as `{target: fix, condition: outcome=failure}`
    p.yaml:8 <gg> there is no step `gg` / did you mean `g`?
    p.yaml:8 <"outcome=maybe"> `condition` must be a condition / use `outcome=success` or `outcome=failure`, or leave it out
    p.yaml:9 <{type: timer}}> this gate has no `timeout` / add `timeout`
    p.yaml:11 <j> this step needs `i`, which runs only as a rework / name the step that it reworks instead
    p.yaml:11 <{type: pr, extract_from: x.json}]}> this outcome has no `json_path` / add one, such as `.pr_url`
    "#);
}

#[test]
fn a_retry_moves_up_a_tier_unless_something_else_decides() {
    let models = |more: &str, options: Options| {
        let manifest = "adapters: {claude: {tier_models: {cheapest: low, balanced: mid, strongest: high}}}";
        let scratch = Scratch::new(&format!("steps: [{{id: a, persona: auditor, {more}}}]"))
            .with("wave.yaml", manifest);
        let plan = scratch.compile(&options).unwrap();
        plan.executors()
            .map(|executor| {
                format!("{}:{}", executor.runtime.name(), executor.model.as_deref().unwrap_or_default())
            })
            .collect::<Vec<_>>()
            .join(" ")
    };
    let flagged =
        |model: &str, forces_model| Options { model: Some(model.into()), forces_model, ..Options::default() };
    let (retried, plain) = ("model: cheapest, retry: {max_attempts: 3}", Options::default);
    assert_eq!(models(retried, plain()), "claude:low claude:mid claude:high");
    assert_eq!(models("model: mine, retry: {max_attempts: 3}", plain()), "claude:mine");
    assert_eq!(models("model: cheapest, retry: {max_attempts: 3, no_escalate: true}", plain()), "claude:low");
    assert_eq!(models(&format!("{retried}, fallbacks: [codex]"), plain()), "claude:low codex:");
    assert_eq!(models(retried, flagged("balanced", false)), "claude:low");
    assert_eq!(models(retried, flagged("balanced", true)), "claude:mid");
    assert_eq!(models("model: strongest", flagged("balanced", false)), "claude:mid");
    assert_eq!(models(retried, flagged("mine", false)), "claude:mine");
    assert_eq!(models("model: mine", Options { adapter: Some("codex".into()), ..plain() }), "codex:");
}

#[test]
fn a_calls_adapter_and_settings_reach_all_that_it_runs() {
    let scratch = Scratch::new("steps: [{id: a, pipeline: q, adapter: codex, config: {max_cycles: 2, env: {depth: deep}}}]").with(
        ".wave/pipelines/q.yaml",
        "steps: [{id: b, loop: {steps: [{id: c, persona: auditor, max_concurrent_agents: 40, exec: {type: slash_command, command: look, args: '{{ env.depth }}'}}]}}]",
    );
    let plan = scratch.plan();
    let (name, step) = plan.outline().pop().unwrap();
    let agent = step.agent().unwrap();
    assert_eq!((&*name, agent.executors[0].runtime.name()), ("a/b/c", "codex"));
    assert_eq!(shown(&agent.prompt), "/look deep\n\nYou may have up to 10 sub-agents work at once.");
}
