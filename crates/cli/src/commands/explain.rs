use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use wavelock_core::budget::Scope;
use wavelock_core::plan::{Executor, Plan, Runtime, Step, Workspace};
use wavelock_core::{Pattern, Topic};
use wavelock_engine::{Engine, limits_on};
use wavelock_formats::Options;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::table;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pipeline's name or file, or a wave such as wave-3
    pipeline: String,
}

#[derive(Serialize)]
struct Explained {
    id: String,
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    topic: &'static str,
    rule: String,
    why: String,
}

fn rule(topic: &'static str, rule: impl ToString, why: impl ToString) -> Rule {
    Rule { topic, rule: rule.to_string(), why: why.to_string() }
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let plan = match crate::lanes::plan_named(&engine, &self.pipeline)? {
            Some(plan) => plan,
            None => context.project(&engine)?.compile(&self.pipeline, &Options::default())?,
        };
        let downloads = engine.registries(&plan)?;
        let explain = |(id, step): (String, &Step)| Explained {
            id,
            rules: rules_of(context, &engine, &plan, step, &downloads),
        };
        let mut unallowed = Vec::new();
        for wish in engine.wishes(&plan)? {
            unallowed.extend((!engine.is_allowed(&wish)?).then_some(wish.name));
        }
        let steps: Vec<_> = plan
            .outline()
            .into_iter()
            .filter(|(_, step)| step.is_process() || step.is_gate())
            .map(explain)
            .collect();
        context.answer(
            json!({"pipeline": plan.name, "steps": steps, "protected": plan.protected, "needs_consent": unallowed}),
            || {
                let section = |step: &Explained| {
                    let rows = step
                        .rules
                        .iter()
                        .map(|rule| [format!("  {}", rule.topic), rule.rule.clone(), rule.why.clone()]);
                    format!("{}\n{}\n\n", step.id, table(rows))
                };
                let present = plan
                    .protected
                    .iter()
                    .filter_map(Pattern::as_path)
                    .filter(|path| engine.root().join(path).exists());
                let present: Vec<_> = present.collect();
                let outermost = present.iter().filter(|path| {
                    !present.iter().any(|other| other != *path && path.below(other).is_some())
                });
                let present: Vec<_> = outermost.map(ToString::to_string).collect();
                format!(
                    "{}No step may change {}, or add hook or CI files.{}",
                    steps.iter().map(section).collect::<String>(),
                    present.join(", "), unallowed.iter().map(|name| format!("\nIt needs your consent: `wave allow {name}`")).collect::<String>())
            },
        )
    }
}

fn rules_of(
    context: &Context,
    engine: &Engine,
    plan: &Plan,
    step: &Step,
    downloads: &[(String, String)],
) -> Vec<Rule> {
    let stated = |topic, name| {
        let reasons = step.policy.reasons.iter().filter(move |reason| reason.topic == topic);
        reasons.map(move |reason| rule(name, &reason.rule, &reason.source))
    };
    let executors = step.agent().map_or(&[][..], |agent| &agent.executors);
    let mut rules: Vec<_> =
        executors.iter().enumerate().map(|(index, executor)| who_runs(engine, executor, index)).collect();

    let mounts = if let Workspace::Mounts(mounts) = &step.workspace { &mounts[..] } else { &[] };
    for mount in mounts {
        let source = mount.source.as_literal().unwrap_or("a path chosen at run time".into());
        let access = if mount.writable { "writable" } else { "read-only" };
        rules.push(rule(
            "see",
            format!("{source} at /{}, {access}", mount.target),
            "the step's mounts, and nothing else",
        ));
    }
    if mounts.is_empty() || mounts.iter().any(|mount| mount.writable) {
        rules.extend(stated(Topic::Write, "write"));
    }
    let declared = step
        .artifacts
        .iter()
        .filter_map(|artifact| Some((artifact.path.as_ref()?.as_literal()?, &artifact.name)));
    rules.extend(declared.map(|(path, name)| rule("write", path, format!("artifact {name}"))));

    if executors
        .iter()
        .any(|executor| !matches!(executor.runtime, Runtime::Command { .. } | Runtime::Local(_)))
    {
        rules.extend(stated(Topic::Tools, "tools"));
    }
    rules.extend(stated(Topic::Network, "reach"));
    rules.extend(downloads.iter().map(|(address, why)| rule("download", address, why)));
    let served = plan
        .services
        .iter()
        .map(|service| format!("{} on the local ports {:?}", service.name, service.ports));
    rules.extend(served.map(|service| rule("service", service, "a fresh instance, outside the sandbox")));
    if step.policy.network.is_empty() && downloads.is_empty() {
        rules.push(rule(
            "reach",
            if executors.is_empty() { "nothing" } else { "its model only" },
            "no `sandbox.allowed_domains`",
        ));
    }
    rules.extend(stated(Topic::Environment, "env").map(|passed| match engine.withholds(&passed.rule) {
        true => rule("env", format!("not {}", passed.rule), "a model's credential stays in the broker"),
        false => passed,
    }));
    rules.extend(stated(Topic::Spending, "spend"));
    if let Some(first) = executors.first().filter(|executor| !executor.is_local()) {
        let is_metered = engine.payers_for(first).map_or(true, |(_, is_metered)| is_metered);
        let shared = limits_on(plan, &step.policy, &context.host.config.limits, is_metered)
            .into_iter()
            .filter(|(limit, _)| limit.scope != Scope::Step);
        rules.extend(shared.map(|(limit, why)| rule("spend", limit, why)));
    }
    rules
}

fn who_runs(engine: &Engine, executor: &Executor, index: usize) -> Rule {
    let model = executor.model.as_ref().map(|model| format!(", model {model}")).unwrap_or_default();
    let unhooked =
        if matches!(executor.runtime, Runtime::Command { .. }) { " (no hook, so no tool rules)" } else { "" };
    let payer = match engine.payers_for(executor) {
        Ok((payers, _)) if payers.is_empty() => "no account found".into(),
        Ok((payers, _)) => format!(
            "paid for by {}",
            payers.iter().map(|payer| &*payer.source).collect::<Vec<_>>().join(", ")
        ),
        Err(error) => error.to_string(),
    };
    rule(
        if index == 0 { "runs" } else { "then" },
        format!("{}{model}{unhooked}", executor.runtime.name()),
        payer,
    )
}
