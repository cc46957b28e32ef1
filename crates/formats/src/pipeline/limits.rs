//! What a step, a run and a day may spend.

use std::time::Duration;

use wavelock_core::budget::{Limit, Scope, Unit};
use wavelock_core::plan::Step;
use wavelock_core::{Policy, Topic};

use super::owner::{Owner, Owners, THE_DEFAULT, explain};
use crate::budget::{limit, limits};
use crate::diagnostics::{Diagnostic, Fallible};
use crate::yaml::Node;

const CEILING: &str = "runtime.cost.budget_ceiling";

pub(super) fn check(manifest: &Node) -> Fallible<()> {
    let ceiling = manifest.at(CEILING);
    if ceiling.positive().is_some() && manifest.at("runtime.budget.run.usd").is_set() {
        let message = "`cost.budget_ceiling` and `budget.run.usd` both limit what a run may cost";
        return Err(Diagnostic::new(&ceiling.span, message, "keep one of them"));
    }
    Ok(())
}

pub(super) fn of_project(manifest: &Node) -> Vec<Limit> {
    let ceiling = limit(manifest.at(CEILING), Scope::Run, Unit::Microdollars);
    let run = limits(manifest.at("runtime.budget.run"), Scope::Run);
    ceiling.into_iter().chain(run).chain(limits(manifest.at("runtime.budget.day"), Scope::Day)).collect()
}

/// Sets a step's limits, and gives its timeout. `flag` is `--timeout`.
pub(super) fn impose(
    policy: &mut Policy,
    [step, persona]: &Owners<'_>,
    manifest: &Node,
    flag: Option<Duration>,
) -> Duration {
    let read = |owner: &Owner<'_>, path: &str, unit| {
        let node = owner.node.at(path);
        Some((limit(node, Scope::Step, unit)?, owner.cite(node)))
    };
    let own = |key: &str, unit| {
        [step, persona].into_iter().find_map(|owner| read(owner, &format!("budget.{key}"), unit))
    };
    let shared = |key: &str, unit| read(&Owner::section(manifest, "runtime.budget.step"), key, unit);
    for (key, unit) in [("usd", Unit::Microdollars), ("turns", Unit::Turns)] {
        if let Some((limit, source)) = own(key, unit).or_else(|| shared(key, unit)) {
            explain(policy, Topic::Spending, &limit.to_string(), &source);
            policy.limits.push(limit);
        }
    }
    let runtime = Owner::section(manifest, "runtime");
    let given = |time: Duration, source: &str| {
        let millis = time.as_millis().try_into().unwrap_or(u64::MAX);
        (Limit::new(Scope::Step, Unit::Millis, millis), source.to_owned())
    };
    let of_review = step.node.get("timeout");
    let (time, source) = read(step, "timeout_minutes", Unit::Millis)
        .or_else(|| Some(given(of_review.duration().filter(|own| !own.is_zero())?, &step.cite(of_review))))
        .or_else(|| own("minutes", Unit::Millis))
        .or_else(|| flag.map(|time| given(time, "--timeout")))
        .or_else(|| shared("minutes", Unit::Millis))
        .or_else(|| read(&runtime, "default_timeout_minutes", Unit::Millis))
        .or_else(|| read(&runtime, "timeouts.step_default_minutes", Unit::Millis))
        .unwrap_or_else(|| given(Step::DEFAULT_TIMEOUT, THE_DEFAULT));
    explain(policy, Topic::Spending, &format!("{} for each attempt", time.amount), &source);
    Duration::from_millis(time.amount.value)
}
