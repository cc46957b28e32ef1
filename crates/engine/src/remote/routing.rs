//! Which machine does what, and which part of a plan each must be ready for.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavelock_core::Policy;
use wavelock_core::claims::Claims;
use wavelock_core::plan::{Action, Agent, CheckKind, Executor, Plan, Review, Runtime, Step};
use wavelock_core::remote::Fleet;
use wavelock_sandbox::Level;

/// For commands, tests, simulated agents and the `command` runtime.
const COMMAND: &str = "command";

pub const RUNTIMES: [&str; 5] = ["claude", "codex", "opencode", "gemini", COMMAND];

/// Those that a worker here stands for. With a weaker sandbox, it takes only the runs that name it.
pub(super) fn platforms(level: Level) -> Vec<Option<String>> {
    let own = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
    match level {
        Level::Full => vec![None, Some(own)],
        Level::Reduced => vec![Some(format!("{own}-reduced"))],
        Level::Seatbelt => vec![Some(own)],
    }
}

/// What a worker must offer to take an order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Label {
    pub(super) runtime: String,
    pub(super) environment: Option<String>,
}

pub(super) fn runtime_of(executor: Option<&Executor>) -> &'static str {
    match executor.map(|executor| &executor.runtime) {
        Some(Runtime::Claude) => "claude",
        Some(Runtime::Codex) => "codex",
        Some(Runtime::Opencode { .. }) => "opencode",
        Some(Runtime::Gemini) => "gemini",
        Some(Runtime::Command { .. } | Runtime::Local(_)) | None => COMMAND,
    }
}

impl Label {
    pub(crate) fn new(executor: Option<&Executor>, policy: &Policy) -> Self {
        Self { runtime: runtime_of(executor).into(), environment: policy.environment.clone() }
    }

    pub(crate) fn of_review(review: &Review) -> Self {
        Self::new(review.agent.executors.first(), &review.policy)
    }

    /// Nothing for a check that the coordinator makes: one that only reads, may amend the work, or is a hook.
    pub(crate) fn of_check(step: &Step, check: &CheckKind) -> Option<Self> {
        match check {
            CheckKind::Review(review) => Some(Self::of_review(review)),
            CheckKind::TestSuite { .. }
            | CheckKind::Mutation { .. }
            | CheckKind::TypeScript { .. }
            | CheckKind::Validation(_)
            | CheckKind::Demo { .. } => Some(Self::new(None, &step.policy)),
            CheckKind::Claims(claims) if matches!(**claims, Claims::Evaluation(_)) => {
                Some(Self::new(None, &step.policy))
            }
            _ => None,
        }
    }

    pub(super) fn queue(&self, pool: &str, platform: Option<&str>) -> String {
        let environment = self.environment.iter().map(|name| format!("@{name}"));
        let rest: String = environment.chain(platform.map(|name| format!("/{name}"))).collect();
        format!("wave/{pool}/{}{rest}", self.runtime)
    }

    /// The part of a plan that a worker must be ready for: no other runtime, and no other environment's secrets.
    pub(super) fn share_of(&self, plan: &Plan) -> Plan {
        let own = |agent: &Agent, policy: &Policy| {
            let mut agent = agent.clone();
            agent.executors.retain(|executor| Self::new(Some(executor), policy) == *self);
            let step = |agent| Step { policy: policy.clone(), ..Step::new("", Action::Agent(agent)) };
            (!agent.executors.is_empty()).then(|| step(agent))
        };
        let steps = plan.all_steps();
        let makers = steps.iter().filter_map(|step| own(step.agent()?, &step.policy));
        let reviews = steps.iter().flat_map(|step| step.reviews()).chain(plan.judges());
        let commands = steps.iter().filter(|step| Self::new(None, &step.policy) == *self).map(|step| {
            let action =
                if let Action::Command(_) = step.action { step.action.clone() } else { Action::Pass };
            let tests = step.checks.iter().filter(|check| matches!(check.kind, CheckKind::TestSuite { .. }));
            Step { policy: step.policy.clone(), checks: tests.cloned().collect(), ..Step::new("", action) }
        });
        let reviewers = reviews.filter_map(|review| own(&review.agent, &review.policy));
        let steps = makers.chain(reviewers).chain(commands).map(Arc::new).collect();
        Plan { steps, hooks: Vec::new(), ..plan.clone() }
    }
}

/// The part of a plan that its driver must be ready for. With workers, that is hooks and some checks, but no agent.
pub(crate) fn share_here<'a>(plan: &'a Plan, fleet: Option<&Fleet>) -> Cow<'a, Plan> {
    if fleet.is_none() {
        return Cow::Borrowed(plan);
    }
    let policies = plan.all_steps().into_iter().map(|step| &step.policy);
    let step = |policy: &Policy| {
        let policy = Policy { network: policy.network.clone(), ..Policy::default() };
        Arc::new(Step { policy, ..Step::new("", Action::Pass) })
    };
    let steps = policies.chain(plan.all_hooks().map(|hook| &hook.policy)).map(step).collect();
    Cow::Owned(Plan { steps, hooks: Vec::new(), requirements: Default::default(), ..plan.clone() })
}
