//! The `hooks` of the manifest and of a pipeline.

use std::time::Duration;

use regex::Regex;
use wavelock_core::hook::{Hook, Moment, Task, VARIABLE};
use wavelock_core::plan::{Check, CheckKind, OnCheckFailure, Step};
use wavelock_core::{Destination, Policy, RelPath, Template};

use super::compiler::Compiler;
use super::contract_keys::REGEX;
use super::owner::Owner;
use super::reach;
use super::templates::Scope;
use crate::shape::Shape::{self, Choice, Flag, List, Text};
use crate::shape::keys;
use crate::yaml::Node;

const EVENT: Shape = Choice(&[
    "run_start",
    "run_completed",
    "run_failed",
    "step_start",
    "step_completed",
    "step_failed",
    "step_retrying",
    "contract_validated",
    "artifact_created",
    "workspace_created",
]);

pub(super) const HOOKS: Shape = List(&keys! {
    Required "name": Text, "what the log calls it";
    Required "event": EVENT, "when it runs, such as `step_completed`";
    Required "type": Choice(&["command", "script", "http", "llm_judge"]), "`command`, `script`, `http` or `llm_judge`";
    Optional "matcher": REGEX, "it runs only for the steps whose id this matches";
    Optional "blocking": Flag, "its failure fails the step; true by default for the three events that can block";
    Optional "fail_open": Flag, "an error is forgiven; true by default for `http` and `llm_judge`";
    Optional "timeout": Shape::Duration, "30s by default, or 10s for `http` and 60s for `llm_judge`";
    Optional "command": Text, "shell code";
    Optional "script": Text, "likewise";
    Optional "url": Text, "where the event is posted";
    Optional "prompt": Text, "what the judge is asked";
    Optional "model": Text, "the judge's; `cheapest` by default";
});

/// Each type, the key that says what it does, and its timeout in seconds.
const TYPES: [(&str, &str, u64); 4] =
    [("command", "command", 30), ("script", "script", 30), ("http", "url", 10), ("llm_judge", "prompt", 60)];

impl Compiler<'_> {
    /// Called for each pipeline, with its finished steps.
    pub(super) fn attach_hooks(&mut self, steps: &mut [Step]) {
        let Some(last) = steps.len().checked_sub(1) else { return };
        for (list, is_own) in
            [(self.manifest.get("hooks").items(), false), (self.pipeline.get("hooks").items(), true)]
        {
            for (index, node) in list.iter().enumerate() {
                let name = node.get("name");
                if name.text().is_some()
                    && list[..index].iter().any(|other| other.get("name").text() == name.text())
                {
                    self.errors.add(
                        &name.span,
                        "an earlier hook has the same `name`",
                        "give each hook its own",
                    );
                }
                let Some(hook) = self.hook(node) else { continue };
                let matcher = node.get("matcher").text().and_then(|matcher| Regex::new(matcher).ok());
                match hook.moment {
                    moment if !moment.is_about_run() => steps
                        .iter_mut()
                        .filter(|step| matcher.as_ref().is_none_or(|matcher| matcher.is_match(&step.id)))
                        .for_each(|step| attach(step, &hook)),
                    _ if self.is_top => self.plan.hooks.push(hook),
                    _ if !is_own => {}
                    Moment::RunCompleted => steps[last].hooks.push(hook),
                    _ => steps.iter_mut().for_each(|step| step.hooks.push(hook.clone())),
                }
            }
        }
    }

    fn hook(&mut self, node: &Node) -> Option<Hook> {
        let (name, event) = (node.get("name").text()?, node.get("event").text()?);
        let moment: Moment = serde_json::from_value(event.into()).ok()?;
        let (kind, key, seconds) =
            TYPES.into_iter().find(|(kind, ..)| node.get("type").text() == Some(kind))?;
        let payload = node.get(key);
        let Some(text) = payload.text().filter(|text| !text.is_empty()) else {
            if !payload.is_faulty() {
                self.errors.add(
                    &node.span,
                    format!("this `{kind}` hook has no `{key}`"),
                    format!("add `{key}`"),
                );
            }
            return None;
        };
        let can_block = matches!(moment, Moment::RunStart | Moment::StepStart | Moment::StepCompleted);
        let timeout = node.get("timeout").duration().filter(|own| !own.is_zero());
        let timeout = timeout.unwrap_or(Duration::from_secs(seconds));
        let mut policy = Policy::default();
        reach::grant(
            &mut policy,
            &[Owner::new(format!("hook {name}"), node), Owner::of(None)],
            self.manifest,
        );
        let task = match kind {
            "http" => {
                self.admit_url(payload, &mut policy);
                Task::Post(text.into())
            }
            "llm_judge" => {
                let (label, prompt) = (format!("hook {name}"), Some(Template::text(text)));
                let mut judge = self.reviewing(node, &Scope::of(0), &label, prompt)?;
                judge.timeout = timeout;
                policy.network.clone_from(&judge.policy.network);
                Task::Judge(Box::new(judge))
            }
            _ => {
                self.files.protect_executed(text, &RelPath::default());
                Task::Command(text.into())
            }
        };
        Some(Hook {
            name: crate::diagnostics::printable(name),
            moment,
            is_blocking: can_block && node.get("blocking").flag().unwrap_or(true),
            fails_open: node.get("fail_open").flag().unwrap_or(!matches!(task, Task::Command(_))),
            task,
            timeout,
            policy,
        })
    }

    /// Lets a hook reach the host that its address names.
    fn admit_url(&mut self, node: &Node, policy: &mut Policy) {
        let (url, variable) =
            (node.text().unwrap_or_default(), Regex::new(VARIABLE).expect("a valid expression"));
        for (_, [name]) in variable.captures_iter(url).map(|found| found.extract()) {
            if !policy.env.iter().any(|passed| passed == name) {
                let suggestion = format!("add `{name}` to `runtime.sandbox.env_passthrough` in wave.yaml");
                self.errors.add(&node.span, format!("hooks are not given the variable `{name}`"), suggestion);
            }
        }
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        let host = rest.and_then(|rest| rest.split(['/', '?', '#']).next()?.rsplit('@').next());
        // A host that comes from a variable is judged when the hook runs.
        if url.starts_with('$') || host.is_some_and(|host| host.contains('$')) {
            return;
        }
        match host.map_or(Err("start it with `https://` or `http://`".into()), Destination::new) {
            Ok(place) => policy.network.push(place),
            Err(suggestion) => {
                self.errors.add(&node.span, "this `url` names no host that a hook can reach", suggestion)
            }
        }
    }
}

fn attach(step: &mut Step, hook: &Hook) {
    if !(hook.is_blocking && hook.moment == Moment::StepCompleted && !step.is_gate()) {
        return step.hooks.push(hook.clone());
    }
    // A contract that leaves out those after it must not leave out a hook.
    let skips = step.checks.iter().position(|check| check.on_failure == OnCheckFailure::SkipRest);
    let check = Check { kind: CheckKind::Hook(Box::new(hook.clone())), on_failure: OnCheckFailure::Fail };
    step.checks.insert(skips.unwrap_or(step.checks.len()), check);
}
