//! A step's `retry` key.

use std::time::Duration;

use wavelock_core::plan::{Backoff, Exhausted, OnCheckFailure, Retry};

use super::compiler::Compiler;
use super::contracts;
use super::templates::Scope;
use crate::yaml::Node;

impl Compiler<'_> {
    pub(super) fn on_check_failure(&mut self, contract: &Node, _scope: &Scope) -> OnCheckFailure {
        match contract.get("on_failure").text() {
            Some("warn" | "continue") => OnCheckFailure::Warn,
            Some("skip") => OnCheckFailure::SkipRest,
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
        .filter(|contract| matches!(contract.get("on_failure").text(), None | Some("retry" | "fail")))
        .filter_map(|contract| contract.get("max_retries").positive())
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
        exhausted: match node.get("on_failure").text() {
            Some("skip") => Exhausted::Skip,
            Some("continue") => Exhausted::Continue,
            _ => Exhausted::Fail,
        },
    }
}
