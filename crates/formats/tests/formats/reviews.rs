//! The three ways to ask for a review.

use std::time::Duration;

use insta::assert_snapshot;
use serde_json::json;
use wavelock_core::plan::{OnCheckFailure, Runtime, Step};
use wavelock_formats::Options;

use crate::scratch::{Scratch, brief, shown};

#[test]
fn contracts_review_in_place_and_the_short_form_last() {
    let plan = Scratch::new(
        "steps:
  - id: a
    persona: reviewer
    review: planner
    handover:
      contracts:
        - {type: agent_review, persona: navigator, criteria_path: c.md, timeout: 90s, on_failure: rework,
           source: x, context: [{source: git_diff}], token_budget: 9}
        - {type: llm_judge, criteria: [Short, Clear], threshold: 0.5}
        - {type: test_suite, command: make}
",
    )
    .with("c.md", "Be right.\n")
    .plan();
    let step = &plan.steps[0];
    let names: Vec<_> = step.checks.iter().map(|check| check.kind.name()).collect();
    assert_eq!(names, ["review", "review", "test_suite", "review"]);
    assert_eq!(step.checks[0].on_failure, OnCheckFailure::Fail);
    let reviews = step.reviews().map(|review| {
        let (agent, seconds) = (&review.agent, review.timeout.as_secs());
        format!("{} {:?} {seconds} {:?}\n", agent.persona, agent.executors[0].model, shown(&agent.prompt))
    });
    assert_snapshot!(reviews.collect::<String>(), @r#"
    navigator None 90 "Be right.\n\nThe file to judge: x"
    auditor Some("haiku") 1800 "- Short\n- Clear\n\nPass the work only if it meets at least 50% of these criteria."
    planner None 1800 ""
    "#);
    assert!(plan.protected.iter().any(|pattern| pattern.as_str() == "c.md"));
}

#[test]
fn a_reviewer_keeps_its_own_settings_and_writes_nothing() {
    let manifest = "personas:
  critic:
    adapter: codex
    model: own
    fallbacks: [gemini]
    write: [wave.yaml]
    permissions: {deny: [WebFetch]}
    sandbox: {allowed_domains: [docs.example]}
    budget: {usd: 1}
";
    let reviewed = |review| {
        let step = json!({"persona": "craftsman", "model": "makers", "timeout_minutes": 1, "review": review});
        let plan = Scratch::of_step(step).with("wave.yaml", manifest).plan();
        plan.steps[0].reviews().next().unwrap().clone()
    };
    let review = reviewed(json!("critic"));
    let [executor] = review.agent.executors.as_slice() else { panic!("not one executor") };
    assert_eq!((&executor.runtime, executor.model.as_deref()), (&Runtime::Codex, Some("own")));
    assert_eq!(review.timeout, Step::DEFAULT_TIMEOUT);
    let policy = review.policy;
    assert_eq!(json!([policy.write, policy.lifted]), json!([[], []]));
    assert_eq!(json!([policy.denied_tools, policy.network]), json!([["WebFetch"], ["docs.example"]]));
    assert_eq!(policy.limits.len(), 1);

    let review =
        reviewed(json!({"persona": "critic", "adapter": "gemini", "timeout": "5s", "criteria": "Fast"}));
    assert_eq!(review.agent.executors[0].runtime, Runtime::Gemini);
    assert_eq!((review.timeout, &*shown(&review.agent.prompt)), (Duration::from_secs(5), "Fast"));
}

#[test]
fn a_scripted_reviewer_has_scenes_of_its_own() {
    let compile = |script: &str| {
        let scratch =
            Scratch::of_step(json!({"persona": "craftsman", "review": "reviewer"})).with("s.yaml", script);
        scratch.compile(&Options { script: Some(scratch.root().join("s.yaml")), ..Options::default() })
    };
    let plan = compile("steps: {s: {say: made}, s.review: {say: judged}}").unwrap();
    let said = plan.executors().map(|executor| match &executor.runtime {
        Runtime::Local(scenes) => scenes[0].say.as_str(),
        other => other.name(),
    });
    assert_eq!(said.collect::<Vec<_>>(), ["made", "judged"]);
    assert!(compile("steps: {t.review: {say: judged}}").is_err());
}

#[test]
fn a_review_that_cannot_work_is_refused() {
    let scratch = Scratch::new(
        "steps:
  - {id: a, persona: reviewer, review: reviewer}
  - {id: b, script: x, review: reveiwer}
  - {id: c, script: x, review: {persona: auditor, criteria_path: gone.md}}
  - {id: d, script: x, handover: {contract: {type: agent_review}}}
  - {id: e, script: x, handover: {contract: {type: llm_judge, threshold: 80}}}
  - {id: f, script: x, handover: {contract: {type: test_suite, command: x, on_failure: rework, model: m}}}
",
    );
    assert_snapshot!(brief(&scratch.errors()), @r"
    p.yaml:2 <reviewer> the persona `reviewer` cannot review its own work / name another, such as `auditor`
    p.yaml:3 <reveiwer> there is no persona `reveiwer` / did you mean `reviewer`?
    p.yaml:4 <gone.md> `gone.md` does not exist / create it, or correct the path, which starts at the project's root
    p.yaml:5 <{type: agent_review}}}> this `agent_review` contract has no `persona` / add `persona`, such as `persona: reviewer`
    p.yaml:6 <{type: llm_judge, threshold: 80}}}> this `llm_judge` contract has no `criteria` / add `criteria`: a list of what the work must meet
    p.yaml:6 <80> a judge's `threshold` cannot be above 1 / write a share from 0 to 1, such as `0.8`
    p.yaml:7 <m> a `test_suite` contract does not use `model` / remove it, or move it to an `agent_review` contract
    ");
}
