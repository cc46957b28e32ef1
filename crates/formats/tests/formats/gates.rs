//! Steps that wait for a person.

use insta::assert_snapshot;
use wavelock_core::approval::Leads;
use wavelock_core::plan::Action;

use crate::scratch::{Scratch, brief, shown};

#[test]
fn a_target_decides_where_a_choice_leads() {
    let plan = Scratch::new(
        "steps:
  - {id: plan, script: x}
  - {id: build, script: x, dependencies: [plan]}
  - id: ask
    type: gate
    dependencies: [build]
    gate:
      type: approval
      message: Ship {{ input }}?
      default: a
      auto: true
      freeform: true
      timeout: 1h
      tui_action: show
      choices:
        - {key: a, label: Ship}
        - {key: b, label: Done, target: _complete}
        - {key: c, label: Next, target: ship}
        - {key: d, label: Again, target: plan}
        - {key: e, label: Stop, target: _fail}
  - {id: ship, script: x, dependencies: [ask]}
",
    )
    .plan();
    let Action::Gate(gate) = &plan.steps[2].action else { panic!("not a gate") };
    let leads: Vec<_> = gate.choices.iter().map(|choice| choice.leads.clone()).collect();
    assert_eq!(leads, [Leads::On, Leads::On, Leads::On, Leads::Back("plan".into()), Leads::ToRejection]);
    assert_eq!(
        (&*shown(&gate.question), gate.default.as_deref(), gate.auto),
        ("Ship <Input>?", Some("a"), true)
    );
    assert_eq!(plan.steps[2].needs, ["build"]);
    assert_eq!(plan.steps[2].policy.write, []);
}

#[test]
fn artifacts_pass_through_gates_once() {
    let plan = Scratch::new(
        "steps:
  - {id: early, script: x, output_artifacts: [{name: e, path: e.md}]}
  - {id: plan, script: x, dependencies: [early], output_artifacts: [{name: p, path: p.md}]}
  - {id: one, gate: {type: approval}, dependencies: [plan]}
  - {id: two, gate: {type: approval}, dependencies: [one, plan]}
  - {id: build, script: 'cat {{ artifacts.plan.p }}', dependencies: [two]}
",
    )
    .plan();
    let given: Vec<_> = plan.steps[4].inputs.iter().map(|input| input.paths[0].as_str()).collect();
    assert_eq!(given, [".wave/artifacts/plan/p.md"]);
    assert_eq!(plan.steps[4].needs, ["two"]);
}

#[test]
fn a_gate_that_cannot_work_is_refused() {
    let scratch = Scratch::new(
        "steps:
  - {id: plan, script: x, retry: {max_attempts: 2}, gate: {type: approval}}
  - {id: b, type: gate}
  - {id: c, type: command, gate: {type: approval}}
  - id: d
    gate: {type: approval, default: z, choices: [{key: a, label: A, target: paln}, {key: a, label: B}]}
",
    );
    assert_snapshot!(brief(&scratch.errors()), @r"
    p.yaml:2 <script> a gate does not use `script` / remove it, or move it to a step before or after the gate
    p.yaml:3 <{id: b, type: gate}> this gate step has no `gate` / add `gate: {type: approval}`
    p.yaml:4 <command> a step of type `command` cannot be a gate / remove either `type` or `gate`
    p.yaml:6 <z> this gate has no choice `z` / use the `key` of one of its `choices`
    p.yaml:6 <paln> there is no step `paln` / did you mean `plan`?
    p.yaml:6 <a> an earlier choice has the key `a` too / give each choice its own key
    ");
}
