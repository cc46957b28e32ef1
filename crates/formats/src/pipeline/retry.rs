//! A step's `retry` key.

use std::time::Duration;

use wavelock_core::plan::{Backoff, Breaker, Exhausted, OnCheckFailure, Retry};

use super::compiler::Compiler;
use super::templates::Scope;
use super::{contracts, rework};
use crate::yaml::Node;

impl Compiler<'_> {
    pub(super) fn on_check_failure(&mut self, contract: &Node, scope: &Scope) -> OnCheckFailure {
        match contract.get("on_failure").text() {
            Some("warn" | "continue") => OnCheckFailure::Warn,
            Some("skip") => OnCheckFailure::SkipRest,
            Some("rejected") => OnCheckFailure::Decline,
            // With no step named for it, the step's own agent does the rework.
            Some("rework") => rework::index(self.graph.steps[scope.step].node, contract)
                .map_or(OnCheckFailure::Fail, OnCheckFailure::Rework),
            _ => OnCheckFailure::Fail,
        }
    }
}

pub(super) fn read(step: &Node) -> Retry {
    let node = step.get("retry");
    let exponential = |max_attempts, base_millis, max_secs| Retry {
        max_attempts,
        backoff: Backoff::Exponential,
        base_delay: Duration::from_millis(base_millis),
        max_delay: Duration::from_secs(max_secs),
        ..Retry::default()
    };
    let policy = match node.get("policy").text() {
        Some("standard") => exponential(3, 1000, 30),
        Some("patient") => exponential(3, 5000, 90),
        Some("aggressive") => exponential(5, 200, 30),
        _ => Retry::default(),
    };
    let at_least = contracts::of(step)
        .iter()
        .filter_map(|contract| match contract.get("on_failure").text() {
            None | Some("retry" | "fail") => contract.get("max_retries").positive(),
            Some("rework") if rework::index(step, contract).is_none() => {
                contract.get("max_retries").positive().or(Some(1.0))
            }
            _ => None,
        })
        .fold(policy.max_attempts, |attempts, retries| attempts.max(retries as u32 + 1));
    Retry {
        max_attempts: node.get("max_attempts").positive().map_or(at_least, |count| count as u32),
        backoff: match node.get("backoff").text() {
            Some("fixed") => Backoff::Fixed,
            Some("linear") => Backoff::Linear,
            Some("exponential") => Backoff::Exponential,
            _ => policy.backoff,
        },
        base_delay: node.get("base_delay").duration().unwrap_or(policy.base_delay),
        max_delay: node.get("max_delay").duration().unwrap_or(policy.max_delay),
        exhausted: rework::index(step, node).map_or(when_given_up(step), Exhausted::Rework),
    }
}

pub(super) fn when_given_up(step: &Node) -> Exhausted {
    match step.at("retry.on_failure").text() {
        _ if step.get("optional").is_true() => Exhausted::Skip,
        Some("skip") => Exhausted::Skip,
        Some("continue") => Exhausted::Continue,
        _ => Exhausted::Fail,
    }
}

pub(super) fn breaker(manifest: &Node) -> Breaker {
    let (node, default) = (manifest.at("runtime.circuit_breaker"), Breaker::default());
    let listed = node.get("tracked_classes").items().iter();
    let classes: Vec<_> =
        listed.filter_map(|class| serde_json::from_value(class.text()?.into()).ok()).collect();
    Breaker {
        limit: node.get("limit").positive().map_or(default.limit, |limit| limit as u32),
        classes: if classes.is_empty() { default.classes } else { classes },
    }
}
