//! The gates before deploys, and what a run does where it would wait for a person and there is none.

use super::{Node, Phase, Run};
use crate::Work;
use crate::approval::Question;
use crate::event::{Event, Outcome, Status};
use crate::mode::{Mode, gate_before};

impl Run {
    /// The gate at which a person lets this step deploy.
    pub(super) fn gate_of(&self, node: &Node) -> Option<usize> {
        let deploys = node.planned.holds(|step| step.policy.environment.is_some());
        let key = deploys.then(|| node.key.sibling(gate_before(&node.planned.id)))?;
        self.index.get(&key).copied().filter(|&gate| self.nodes[gate].step.is_gate())
    }

    /// A deploy is approved for one tree, so work that is sent to it goes to its gate too.
    pub(super) fn with_gates(&self, targets: &[usize]) -> Vec<usize> {
        let gates = targets.iter().filter_map(|&target| self.gate_of(&self.nodes[target]));
        gates.filter(|gate| !targets.contains(gate)).chain(targets.iter().copied()).collect()
    }

    /// Whether a person approved of work, and did not merely let a deploy start.
    pub fn was_reviewed(&self) -> bool {
        let permits = Vec::from_iter(self.nodes.iter().filter_map(|node| self.gate_of(node)));
        let is_permit = |key| permits.iter().any(|&gate| &self.nodes[gate].key == key);
        self.approvals().any(|approval| !approval.witness.automatic && !is_permit(&approval.at.key))
    }

    pub(super) fn unattended(&self, next: Event) -> Event {
        match next {
            _ if self.plan.mode != Mode::DarkFactory => next,
            Event::RunEnded { status: Status::Waiting } => {
                let reasons: Vec<_> =
                    self.parked().map(|(node, asked)| self.unanswered(node, asked)).collect();
                let error = format!("Nobody is asked in dark-factory mode. {}", reasons.join(" "));
                Event::PublishFailed { error }
            }
            Event::AttemptStarted { ref at, .. } => match self.node(&at.key) {
                Some(node) if self.would_deploy_held_work(node) => Event::StepEnded {
                    at: node.at(),
                    outcome: Outcome::Blocked,
                    work: None,
                    reason: Some("held changes are not deployed".into()),
                },
                _ => next,
            },
            _ => next,
        }
    }

    /// Where an unattended run leaves the results that it may not publish.
    pub fn held_branches(&self) -> Vec<(String, &Work)> {
        let is_held = self.plan.mode == Mode::DarkFactory
            && self.parked().any(|(_, question)| *question == Question::Holds);
        let results = self.nodes.iter().filter(|node| is_held && node.gathers);
        let results = results.filter(|node| node.is_completed() || matches!(node.phase, Phase::Parked(_)));
        let changed = results.filter_map(Node::work).filter(|work| work.has_changes());
        let name = |number| match number {
            1 => format!("{}-held", self.start.line.name),
            _ => format!("{}-held{number}", self.start.line.name),
        };
        (1..).map(name).zip(changed).collect()
    }

    fn would_deploy_held_work(&self, node: &Node) -> bool {
        node.step.policy.environment.is_some()
            && node.phase == Phase::Waiting
            && self.leading_to(&node.key).into_iter().any(Node::has_open_holds)
    }

    fn unanswered(&self, node: &Node, question: &Question) -> String {
        let step = &node.key;
        match question {
            Question::Holds => {
                let holds = self.held().flat_map(|node| node.open_holds());
                let holds = holds.map(|hold| format!("{}: {}", hold.kind.title(), hold.details.join(", ")));
                let places =
                    self.held_branches().into_iter().map(|(name, _)| format!(" It stays on {name}."));
                format!(
                    "The work is held ({}).{} To be asked about it, run in oversight mode.",
                    holds.collect::<Vec<_>>().join("; "),
                    places.collect::<String>()
                )
            }
            Question::Review { findings, .. } => format!("The review of {step} did not pass: {findings}"),
            Question::Repair(reason) | Question::Quota(reason) => {
                format!("Step {step} cannot go on: {reason}")
            }
            Question::Budget(limit) => {
                format!("Step {step} has reached the limit of {limit}; `wave resume --budget` raises it.")
            }
            _ => format!("Planning fault: step {step} needs an answer that the plan does not give."),
        }
    }
}
