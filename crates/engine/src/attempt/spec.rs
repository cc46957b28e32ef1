//! An attempt as a value: all that a worker needs, with every template filled in.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use wavelock_core::forge::Rights;
use wavelock_core::kit::Kit;
use wavelock_core::plan::{Action, CheckKind, Executor, Review, Runtime, Subject};
use wavelock_core::{AttemptKey, Cause, Destination, Files, Node, Output, Pattern, Policy, RelPath, Work};

use super::prompt;
use super::resolver::Resolver;
use crate::spending::{Allowance, limits_on};
use crate::text::head;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) at: AttemptKey,
    pub(crate) setting: Setting,
    pub(crate) job: Job,
    pub(crate) policy: Policy,
    pub(crate) artifacts: Vec<Declared>,
    /// Other files that the step's checks read.
    pub(crate) subjects: Vec<RelPath>,
    /// What the step's earlier attempts made, less anything that a check refused.
    pub(crate) earlier: Option<Output>,
    /// Files that must end up without conflict markers.
    pub(crate) conflicts: Vec<String>,
    pub(crate) allowed_secrets: Vec<Pattern>,
    pub(crate) commit_message: String,
    pub(crate) forge: Rights,
    pub(crate) keeps_answer: bool,
    pub(crate) keeps_speech: bool,
}

/// Where a process works: shared by attempts and checks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub(crate) work: Work,
    /// Empty for the whole project.
    pub(crate) mounts: Vec<PlacedMount>,
    pub(crate) files: Files,
    /// Directories that should exist, for the artifacts.
    pub(crate) dirs: Vec<RelPath>,
    pub(crate) protected: Vec<Pattern>,
    pub(crate) env: Vec<(String, String)>,
    /// Variables that hold the absolute form of a path in the workspace.
    pub(crate) path_env: Vec<(String, RelPath)>,
    /// Variables to take from the user's environment, by name, so that no value is in an attempt.
    pub(crate) passed_env: Vec<String>,
    pub(crate) network: Vec<Destination>,
    pub(crate) timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PlacedMount {
    pub(crate) source: RelPath,
    /// The only files to show, relative to `source`. One that is missing, a link or a directory is left out.
    pub(crate) only: Option<Vec<RelPath>>,
    pub(crate) target: RelPath,
    pub(crate) writable: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    Agent(Box<Brief>),
    Command { code: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(crate) executor: Executor,
    /// Absent for a simulated agent.
    pub(crate) allowance: Option<Allowance>,
    pub(crate) stall_timeout: Duration,
    pub(crate) kit: Kit,
    pub(crate) system: String,
    pub(crate) prompt: String,
    pub(crate) expected: Vec<Expected>,
}

/// Something that the agent must produce: a file or, without a path, its final message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Expected {
    pub(crate) path: Option<RelPath>,
    pub(crate) is_json: bool,
    pub(crate) schema: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Declared {
    pub(crate) name: String,
    pub(crate) path: Option<RelPath>,
    pub(crate) kind: String,
    /// Its kind or a check says that it is JSON.
    pub(crate) is_json: bool,
    pub(crate) commit: bool,
}

impl Setting {
    /// The whole project at `work`, with the flowing files and injected artifacts of the step.
    pub(crate) fn new(resolver: &Resolver, work: Work, timeout: Duration) -> Result<Self> {
        let Resolver { run, node, workshop } = resolver;
        let mut files = run.files_for(&node.key);
        let mut path_env = Vec::new();
        // What a step that runs this one is given, this one is given too.
        let givers: Vec<_> = run.outwards(node).collect();
        for (giver, input) in
            givers.iter().rev().flat_map(|giver| giver.step.inputs.iter().map(move |input| (giver, input)))
        {
            let name =
                format!("artifact `{}` of step `{}`", input.artifact, input.step.trim_start_matches("../"));
            let Some(artifact) = run.artifact(&giver.key, &input.step, &input.artifact) else {
                if input.required {
                    bail!("this step needs {name}, which was not produced");
                }
                continue;
            };
            if let Some(schema) = &input.schema {
                wavelock_formats::schema::validate(
                    &run.plan().texts[schema],
                    &workshop.files.read(&artifact.digest)?,
                )
                .map_err(|faults| anyhow!("{name} does not fit this step's schema: {}", faults.join("; ")))?;
            }
            let own = node.output.as_ref().filter(|_| node.attempt > 0).map(|output| &output.files);
            let places = input.paths.iter().filter(|path| own.is_none_or(|own| !own.contains_key(path)));
            places.for_each(|path| wavelock_core::put_file(&mut files, path, &artifact.digest));
            path_env.extend(input.variable.clone().zip(input.paths.first().cloned()));
        }
        if let Some((path, failure)) = node.step.failure_file.as_ref().zip(node.failure.as_ref()) {
            let kind = if let Cause::Check(index) = failure.cause {
                node.step.checks.get(index).map(|check| check.kind.name())
            } else {
                None
            };
            let feedback = serde_json::json!({"contract_type": kind, "error": failure.message});
            wavelock_core::put_file(
                &mut files,
                path,
                &workshop.files.store(feedback.to_string().as_bytes())?,
            );
        }
        let protected = run.plan().protected.clone();
        Ok(Self {
            work,
            mounts: Vec::new(),
            files,
            dirs: Vec::new(),
            protected,
            env: Vec::new(),
            path_env,
            passed_env: node.step.policy.env.clone(),
            network: node.step.policy.network.clone(),
            timeout,
        })
    }
}

impl Attempt {
    /// The setting, with no read-only mount over a protected path that the step may change.
    pub(super) fn mounted_setting(&self) -> Setting {
        let overlaps = |a: &Pattern, b: &Pattern| {
            a.as_str().starts_with(b.as_str())
                || b.as_str().starts_with(a.as_str().split('*').next().unwrap_or_default())
        };
        let mut setting = self.setting.clone();
        setting
            .protected
            .retain(|protected| !self.policy.lifted.iter().any(|lifted| overlaps(lifted, protected)));
        setting
    }

    /// A reviewer's look at `work`. It hands nothing on.
    pub(crate) fn for_review(
        resolver: &Resolver,
        review: &Review,
        work: Work,
        prompt: String,
    ) -> Result<Self> {
        let Review { agent, policy, timeout } = review;
        let executor = agent.executors[0].clone();
        let mut setting = Setting::new(resolver, work, *timeout)?;
        (setting.network, setting.passed_env) = (policy.network.clone(), policy.env.clone());
        let brief = Brief {
            allowance: allowance(resolver, policy, &executor),
            executor,
            kit: agent.kit.clone(),
            stall_timeout: agent.stall_timeout,
            system: prompt::system(
                &resolver.run.plan().texts[&agent.system_prompt],
                &resolver.workshop.instructions,
            ),
            prompt,
            expected: Vec::new(),
        };
        Ok(Self {
            at: resolver.node.at(),
            setting,
            job: Job::Agent(Box::new(brief)),
            policy: policy.clone(),
            artifacts: Vec::new(),
            subjects: Vec::new(),
            earlier: None,
            conflicts: Vec::new(),
            allowed_secrets: Vec::new(),
            commit_message: String::new(),
            forge: Rights::default(),
            keeps_answer: false,
            keeps_speech: false,
        })
    }
    pub(crate) fn new(resolver: &Resolver, from: Work) -> Result<Self> {
        let Resolver { run, node, workshop } = resolver;
        let step = &node.step;
        let mut setting = Setting::new(resolver, from, step.timeout)?;
        setting.mounts = resolver.mounts()?;

        let schema_of = |wanted: &Subject| {
            step.checks.iter().find_map(|check| match &check.kind {
                CheckKind::JsonSchema { subject, schema } if subject == wanted => {
                    Some(run.plan().texts[schema].clone())
                }
                _ => None,
            })
        };
        let (mut artifacts, mut subjects, mut expected) = (Vec::new(), Vec::new(), Vec::new());
        for artifact in &step.artifacts {
            let path = artifact.path.as_ref().map(|path| resolver.path(path)).transpose()?;
            let schema = schema_of(&Subject::Artifact(artifact.name.clone()));
            let is_json = artifact.kind == "json" || schema.is_some();
            let (name, kind) = (artifact.name.clone(), artifact.kind.clone());
            artifacts.push(Declared { name, path: path.clone(), kind, is_json, commit: artifact.commit });
            expected.push(Expected { path, is_json, schema });
        }
        for subject in step.checks.iter().filter_map(|check| check.kind.subject()) {
            let Subject::File(path) = subject else { continue };
            let (path, schema) = (resolver.path(path)?, schema_of(subject));
            if wavelock_core::flows(path.as_ref()) {
                expected.push(Expected { path: Some(path.clone()), is_json: schema.is_some(), schema });
            }
            subjects.push(path);
        }
        subjects.extend(step.links.iter().filter_map(|link| resolver.path(&link.file).ok()));
        let flowing = expected
            .iter()
            .filter_map(|expected| expected.path.as_ref())
            .filter(|path| wavelock_core::flows(path.as_ref()));
        setting.dirs =
            flowing.filter_map(|path| RelPath::new(path.as_str().rsplit_once('/')?.0).ok()).collect();

        let job = match &step.action {
            Action::Command(script) => {
                setting.env = resolver.variables(script)?;
                let used = RelPath::flowing()
                    .filter(|dir| dir.as_str().ends_with("/output") && script.code.contains(dir.as_str()));
                setting.dirs.extend(used);
                Job::Command { code: script.code.clone() }
            }
            _ => {
                let (agent, executor) =
                    step.agent().zip(node.executor()).context("this step has nothing to run")?;
                Job::Agent(Box::new(Brief {
                    executor: executor.clone(),
                    kit: agent.kit.clone(),
                    allowance: allowance(resolver, &step.policy, executor),
                    stall_timeout: agent.stall_timeout,
                    system: prompt::system(&run.plan().texts[&agent.system_prompt], &workshop.instructions),
                    prompt: prompt::task(resolver, &resolver.text(&agent.prompt)?, &setting, &expected),
                    expected,
                }))
            }
        };
        // Each side had the right to change these, though this agent's step may have been neither.
        let mut policy = resolver.policy()?;
        policy.write.extend(
            node.conflicts
                .iter()
                .filter_map(|path| RelPath::new(path).ok())
                .filter(|path| !path.is_root())
                .map(|path| Pattern::literal(&path)),
        );
        Ok(Self {
            at: node.at(),
            setting,
            job,
            policy,
            artifacts,
            subjects,
            earlier: earlier_output(node),
            conflicts: node.conflicts.clone(),
            allowed_secrets: run.plan().allowed_secrets.clone(),
            commit_message: commit_message(resolver),
            forge: step.forge.clone(),
            keeps_answer: step.agent().is_some_and(|agent| agent.thread.is_some()),
            keeps_speech: step.checks.iter().any(|check| matches!(check.kind, CheckKind::Claims(_))),
        })
    }
}

fn allowance(
    Resolver { run, node, workshop }: &Resolver,
    policy: &Policy,
    executor: &Executor,
) -> Option<Allowance> {
    let is_metered = workshop.accounts.seat(executor).is_metered();
    let planned = limits_on(run.plan(), policy, &workshop.user_limits, is_metered);
    let mut limits: Vec<_> = planned.into_iter().map(|(limit, _)| limit).collect();
    for set in run.set_limits(&node.key) {
        limits.retain(|limit| !limit.is_like(&set));
        limits.push(set);
    }
    (!matches!(executor.runtime, Runtime::Local(_))).then_some(Allowance {
        limits,
        spent: node.usage,
        is_metered,
    })
}

fn earlier_output(node: &Node) -> Option<Output> {
    let mut output = node.output.clone()?;
    if let Some(Cause::Check(index)) = node.failure.as_ref().map(|failure| &failure.cause)
        && let Some(Subject::Artifact(name)) =
            node.step.checks.get(*index).and_then(|check| check.kind.subject())
    {
        output.artifacts.remove(name);
    }
    Some(output)
}

pub(crate) fn commit_message(resolver: &Resolver) -> String {
    let (start, step) = (resolver.run.start(), &resolver.node.key);
    let request = start.input.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or(&start.pipeline);
    let request = head(&request.replace(char::is_control, " "), 60);
    let (mark, trailer) = if start.simulated { ("[simulated] ", "Wave-Simulated: true\n") } else { ("", "") };
    let name = if resolver.node.is_merge() {
        if resolver.node.is_final { "finish" } else { "merge" }.into()
    } else {
        step.to_string()
    };
    format!("{mark}{name}: {request}\n\nWave-Run: {}\nWave-Step: {step}\n{trailer}", start.run)
}
