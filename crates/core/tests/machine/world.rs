use std::collections::BTreeMap;
use std::sync::Arc;

use wavelock_core::budget::Usage;
use wavelock_core::event::{Event, Start, Verdict};
use wavelock_core::plan::{
    Action, Agent, Check, CheckKind, Executor, Item, OnCheckFailure, Plan, Runtime, Step,
};
use wavelock_core::{
    AttemptKey, Cause, Digest, Effect, Failure, Line, Output, RelPath, Run, Script, Template, Work,
};

pub(crate) fn step(id: &str, needs: &[&str]) -> Step {
    let agent = Agent {
        persona: "maker".into(),
        executors: vec![Executor {
            runtime: Runtime::Claude,
            model: None,
            account: None,
            tuning: Default::default(),
        }],
        stall_timeout: Agent::DEFAULT_STALL_TIMEOUT,
        system_prompt: Digest::of(""),
        prompt: Template::text(id),
        kit: Default::default(),
        escalates: false,
        thread: None,
    };
    Step { needs: needs.iter().map(|need| need.to_string()).collect(), ..Step::new(id, Action::Agent(agent)) }
}

pub(crate) fn tested(step: Step) -> Step {
    let kind = CheckKind::TestSuite {
        script: Script::default(),
        dir: RelPath::default(),
        timeout: step.timeout,
        rules: Default::default(),
    };
    Step { checks: vec![Check { kind, on_failure: OnCheckFailure::Fail }], ..step }
}

/// A run, its journal, and the effects that it still waits for.
pub(crate) struct World {
    pub(crate) run: Run,
    pub(crate) journal: Vec<Event>,
    pub(crate) pending: Vec<Effect>,
}

impl World {
    pub(crate) fn new(steps: Vec<Step>, max_parallel: usize) -> Self {
        Self::of(Plan { steps: steps.into_iter().map(Arc::new).collect(), max_parallel, ..Plan::default() })
    }

    pub(crate) fn of(plan: Plan) -> Self {
        let start = Start {
            run: "r".into(),
            worktree: None,
            notes: Vec::new(),
            pipeline: "p".into(),
            plan: Digest::of(""),
            input: String::new(),
            requester: String::new(),
            simulated: false,
            auto_approve: false,
            sandbox: String::new(),
            payers: Vec::new(),
            launch_branch: None,
            base: None,
            head: "start".into(),
            line: Line::new("wave/r", "start".into()),
            step_lines: BTreeMap::new(),
            carried: BTreeMap::new(),
            batch: None,
            fleet: None,
        };
        let mut world =
            Self { run: Run::new(Arc::new(plan), start.clone()), journal: vec![], pending: vec![] };
        world.feed(Event::RunStarted(start));
        world
    }

    pub(crate) fn feed(&mut self, event: Event) {
        let mut next = Some(event);
        while let Some(event) = next {
            let effect = self.run.apply(&event);
            self.pending
                .extend(effect.filter(|effect| !matches!(effect, Effect::StopWork | Effect::Ask { .. })));
            self.journal.push(event);
            next = self.run.decide();
        }
    }

    /// Keeps the first `kept` events, as a crash would, and resumes from their stored form.
    pub(crate) fn crash_and_resume(&mut self, kept: usize) {
        self.journal.truncate(kept);
        self.pending.clear();
        self.run = Run::new(self.run.plan().clone(), self.run.start().clone());
        for event in &self.journal {
            self.run.apply(&serde_json::from_str(&serde_json::to_string(event).unwrap()).unwrap());
        }
        self.feed(Event::RunResumed);
    }

    pub(crate) fn under_way(&self) -> Vec<String> {
        self.pending.iter().filter_map(key_of).map(|at| at.key.to_string()).collect()
    }

    /// Answers the effect that `step` waits for, with success or with this cause of failure.
    pub(crate) fn answer(&mut self, step: &str, cause: Option<Cause>) {
        let about = |effect: &Effect| key_of(effect).is_some_and(|at| at.key.to_string() == step);
        let index = self.pending.iter().position(about);
        self.answer_nth(index.unwrap_or_else(|| panic!("{step} is not among {:?}", self.pending)), cause);
    }

    /// A commit's name spells out the steps that went into it.
    pub(crate) fn answer_nth(&mut self, index: usize, cause: Option<Cause>) {
        let failure = cause.map(|cause| Failure::new(cause, "no good"));
        let ended = |at, work| Event::AttemptEnded {
            at,
            output: Some(Output::of(work)),
            failure: failure.clone(),
            usage: Usage::default(),
        };
        let event = match self.pending.remove(index) {
            Effect::Attempt { at, from } if self.run.node(&at.key).unwrap().expansion().is_some() => {
                let item = |label: &str| Item { label: label.into(), json: String::new(), needs: Vec::new() };
                match self.run.node(&at.key).unwrap().is_expanded() {
                    true => ended(at, from),
                    false => Event::Expanded { at, case: 0, items: ["1", "2", "3"].map(item).into() },
                }
            }
            Effect::Attempt { at, from } => {
                let commit = format!("{} {}", from.commit, at.key);
                ended(at, Work { commit, ..from })
            }
            Effect::Merge { at, onto, parts } => {
                let parts: Vec<_> = parts.into_iter().map(|part| part.commit).collect();
                ended(at, Work { commit: format!("( {} )", parts.join(" | ")), ..onto })
            }
            Effect::Check { at, index } => {
                let verdict = failure.map_or(Verdict::Passed, |failure| Verdict::Failed(failure.message));
                Event::CheckEnded { at, index, kind: String::new(), verdict, evidence: None }
            }
            Effect::Sleep { at, .. } => Event::RetryDue { at },
            Effect::Publish(results) => Event::Published { results },
            Effect::Ask { .. } | Effect::Locate { .. } | Effect::StopWork => {
                unreachable!("these are never pending")
            }
        };
        self.feed(event);
    }

    pub(crate) fn succeed_in_everything(&mut self) {
        while !self.pending.is_empty() {
            self.answer_nth(0, None);
        }
    }

    pub(crate) fn result(&self) -> &str {
        &self.run.results()[0].commit
    }
}

fn key_of(effect: &Effect) -> Option<&AttemptKey> {
    match effect {
        Effect::Attempt { at, .. }
        | Effect::Merge { at, .. }
        | Effect::Check { at, .. }
        | Effect::Sleep { at, .. } => Some(at),
        _ => None,
    }
}
