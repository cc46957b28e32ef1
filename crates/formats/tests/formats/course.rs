//! Stages and rigor.

use insta::assert_snapshot;
use wavelock_core::plan::{Course, Plan, Rigor, Step};
use wavelock_formats::Options;

use crate::scratch::{Scratch, brief};

fn feature(course: Course) -> Plan {
    let scratch = Scratch::empty().with("wave.yaml", "project: {test_command: make test}");
    let plan = scratch.project().compile("feature", &Options { course, ..Options::default() });
    plan.unwrap_or_else(|errors| panic!("{errors}"))
}

fn models(step: &Step) -> String {
    let agents = step.agent().into_iter().chain(step.reviews().map(|review| &review.agent));
    Vec::from_iter(agents.map(|agent| agent.executors[0].model.as_deref().unwrap_or("default"))).join(" ")
}

#[test]
fn feature_can_be_entered_at_any_stage_and_a_person_ends_each() {
    let stages = ["", "discover", "diverge", "discuss", "spike", "design", "devops", "distill", "deliver"];
    let shown = stages.map(|stage| {
        let plan = feature(Course { stage: Some(stage.into()), ..Course::default() });
        assert!(plan.steps.windows(2).all(|pair| pair[1].needs.contains(&pair[0].id)), "{stage}");
        Vec::from_iter(plan.steps.iter().map(|step| if step.is_gate() { "|" } else { &step.id })).join(" ")
    });
    assert_snapshot!(shown.join("\n"), @r"
    discuss | design | devops | distill | roadmap build refactor |
    discover | diverge | discuss | design | devops | distill | roadmap build refactor |
    diverge | discuss | design | devops | distill | roadmap build refactor |
    discuss | design | devops | distill | roadmap build refactor |
    spike | design | devops | distill | roadmap build refactor |
    design | devops | distill | roadmap build refactor |
    devops | distill | roadmap build refactor |
    distill | roadmap build refactor |
    roadmap build refactor |
    ");
}

#[test]
fn rigor_sets_models_reviews_and_mutation_and_nothing_else() {
    let at = |rigor| feature(Course { rigor: Some(rigor), with: vec!["all".into()], stage: None });
    let strictest = at(Rigor::Exhaustive);
    let walls = |step: &Step| {
        let checks = step.checks.iter().filter(|check| !matches!(check.kind.name(), "review" | "mutation"));
        format!("{} {:?} {:?}", step.id, step.policy, Vec::from_iter(checks))
    };
    let shown = [Rigor::Lean, Rigor::Standard, Rigor::Thorough, Rigor::Exhaustive].map(|rigor| {
        let plan = at(rigor);
        assert!(plan.all_steps().into_iter().map(walls).eq(strictest.all_steps().into_iter().map(walls)));
        for maker in plan.all_steps().into_iter().filter(|step| step.agent().is_some()) {
            assert!(
                maker.reviews().count() > 0 && maker.reviews().all(|review| review.policy.write.is_empty())
            );
        }
        let last = plan.steps.iter().find(|step| step.id == "refactor").unwrap();
        let kinds = last.checks.iter().map(|check| check.kind.name());
        let varying: Vec<_> = kinds.filter(|kind| matches!(*kind, "review" | "mutation")).collect();
        format!("{rigor:?}: {}; {}", models(last), varying.join(" "))
    });
    assert_snapshot!(shown.join("\n"), @r"
    Lean: haiku haiku; review
    Standard: default haiku; review
    Thorough: opus default default; review review
    Exhaustive: opus opus opus; mutation review review
    ");
}

#[test]
fn the_flag_beats_the_projects_rigor_and_a_named_model_beats_both() {
    let scratch = Scratch::new(
        "rigor: standard\nsteps: [{id: a, persona: craftsman, review: auditor}, {id: b, pipeline: q}]",
    )
    .with(".wave/pipelines/q.yaml", "steps: [{id: c, persona: craftsman, model: mine, review: reviewer}]")
    .with("wave.yaml", "runtime: {rigor: lean}\npersonas: {auditor: {model: theirs}}");
    let shown = [None, Some(Rigor::Exhaustive)].map(|rigor| {
        let plan =
            scratch.compile(&Options { course: Course { rigor, ..Course::default() }, ..Options::default() });
        Vec::from_iter(plan.unwrap().all_steps().into_iter().map(models)).join(",")
    });
    assert_eq!(shown, ["haiku theirs,,mine haiku", "opus theirs,,mine opus"]);
}

#[test]
fn a_rigor_that_would_weaken_a_step_is_refused_and_so_is_an_unknown_stage() {
    let scratch = Scratch::new(
        "stages: {order: [make], default: mkae}
steps:
  - {id: a, persona: craftsman, handover: {contract: {type: agent_review, persona: auditor, rigor: standard}}}
  - {id: b, script: make, handover: {contract: {type: test_suite, command: make, rigor: thorough}}}
  - {id: c, script: make, stage: ship, handover: {contract: {type: mutation, rigor: thorough}}}
  - {id: d, loop: {max_iterations: 1, steps: [{id: e, script: make, stage: make}]}}",
    );
    assert_snapshot!(brief(&scratch.errors()), @r"
    p.yaml:1 <mkae> there is no stage `mkae` / did you mean `make`?
    p.yaml:3 <standard> a lower rigor would leave this step without a reviewer / remove `rigor`, or add a review that has none
    p.yaml:4 <thorough> only a review or `mutation` can depend on the rigor / remove `rigor`
    p.yaml:5 <ship> there is no stage `ship` / use `make`
    p.yaml:5 <thorough> this pipeline has no rigor of its own / add `rigor: standard` beside `steps`
    p.yaml:6 <make> a step in a loop has the loop's stage / remove it
    ");
}
