//! Takes out of a plan all that would reach beyond this machine, or wait for the clock.

use std::time::Duration;

use anyhow::{Result, ensure};
use wavelock_core::hook::{Hook, Task};
use wavelock_core::plan::{Action, Check, CheckKind, Executor, Plan};
use wavelock_formats::scenario::edit_steps;

pub(super) fn cut_off(plan: &mut Plan) -> Result<()> {
    let is_local = plan.executors().all(Executor::is_local);
    ensure!(is_local, "a test may have only simulated agents");
    plan.withhold_environments();
    plan.forge = None;
    plan.setup.network.clear();
    plan.docs.iter_mut().for_each(|docs| docs.text = Some(String::new()));
    plan.hooks.retain_mut(keeps_hook);
    plan.final_checks.retain_mut(keeps_check);
    edit_steps(plan, &mut |_, step| {
        step.policy.network.clear();
        step.hooks.retain_mut(keeps_hook);
        step.checks.retain_mut(keeps_check);
        step.retry.max_delay = Duration::ZERO;
        if let Action::Wait(watch) = &mut step.action {
            (*watch, step.timeout) = (None, Duration::ZERO);
        }
    });
    Ok(())
}

fn keeps_hook(hook: &mut Hook) -> bool {
    hook.policy.network.clear();
    if let Task::Judge(judge) = &mut hook.task {
        judge.policy.network.clear();
    }
    !matches!(hook.task, Task::Post(_))
}

fn keeps_check(check: &mut Check) -> bool {
    match &mut check.kind {
        CheckKind::Hook(hook) => return keeps_hook(hook),
        CheckKind::Review(review) => review.policy.network.clear(),
        _ => {}
    }
    true
}
