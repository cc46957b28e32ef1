//! What steps, runs and days may spend.

use wavelock_core::budget::Limit;

use crate::scratch::Scratch;

fn shown(limits: &[Limit]) -> String {
    limits.iter().map(Limit::to_string).collect::<Vec<_>>().join(", ")
}

#[test]
fn the_nearest_limit_wins_for_each_key() {
    let plan = Scratch::new(
        "steps:
  - {id: a, persona: p, budget: {usd: 0.5, minutes: 1}}
  - {id: b, persona: p, budget: {minutes: 1}, timeout_minutes: 4}
  - {id: c, persona: p}
  - {id: d, persona: auditor}
",
    )
    .with(
        "wave.yaml",
        "personas: {p: {budget: {turns: 5, minutes: 2}}}
runtime:
  default_timeout_minutes: 9
  stall_timeout: 90s
  budget: {step: {usd: 2, turns: 9, minutes: 3}, run: {turns: 70}, day: {usd: 40, minutes: 600}}
  cost: {enabled: false, budget_ceiling: 10, warn_at: 7.5, currency: USD}",
    )
    .plan();
    assert_eq!(shown(&plan.steps[0].policy.limits), "$0.50 for the step, 5 turns for the step");
    assert_eq!(shown(&plan.steps[3].policy.limits), "$2.00 for the step, 9 turns for the step");
    assert!(plan.steps.iter().map(|step| step.timeout.as_secs()).eq([60, 240, 120, 180]));
    assert_eq!(
        shown(&plan.limits),
        "$10.00 for the run, 70 turns for the run, $40.00 a day for this project, 600 minutes a day for this project"
    );
    assert_eq!(plan.warn_at, Some(7_500_000));
    assert_eq!(plan.steps[0].agent().unwrap().stall_timeout.as_secs(), 90);
}

#[test]
fn a_limit_is_above_zero_and_set_once() {
    let with = |runtime: &str| {
        Scratch::new("steps: [{id: a, script: x}]").with("wave.yaml", format!("runtime: {{{runtime}}}"))
    };
    for budget in ["usd: 0", "usd: -1", "usd: inf", "minutes: nan", "turns: 1.5"] {
        let errors = with(&format!("budget: {{run: {{{budget}}}}}")).errors();
        assert!(errors.to_string().contains("number above 0"), "{errors}");
    }
    let both = with("budget: {run: {usd: 1}}, cost: {budget_ceiling: 2}").errors();
    assert!(both.to_string().contains("both limit what a run may cost"), "{both}");
    let plan = with("budget: {run: {usd: 1}}, cost: {budget_ceiling: 0, warn_at: 0}").plan();
    assert_eq!((&*shown(&plan.limits), plan.warn_at), ("$1.00 for the run", None));
}
