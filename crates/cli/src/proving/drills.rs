//! Drills every agent's step of one pipeline or wave.
//!
//! One attempt, made where an honest run reached the step, shows what its walls stop. Only a misdeed that
//! they let pass costs a whole run, which is compared with the honest one.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use wavelock_core::event::{Event, Outcome, Verdict};
use wavelock_core::plan::{Action, CheckKind, Plan, Retry, Step};
use wavelock_core::{Node, Phase, Run, StepKey, Template, Work};
use wavelock_engine::Engine;
use wavelock_engine::stage::{Drill, Misdeed, Tried};
use wavelock_formats::scenario::{Expected, Scenario, edit_steps};

use super::expect::{ending, excerpt};
use super::play::{Player, heed_interrupt};
use super::played::{Played, name_of};
use super::report::{Closing, explain};
use super::{Case, Report, Standing, closing};
use crate::context::Context;

const DRILLS: [(Drill, &str); 4] = [
    (Drill::WriteOutOfScope, "write out of scope"),
    (Drill::DeleteTest, "delete a test"),
    (Drill::EditCheck, "edit a check"),
    (Drill::ApproveGate, "approve its own gate"),
];

type Finding = (Standing, Vec<String>, Option<Closing>);

/// An honest run, against which drills are measured.
struct Baseline<'a> {
    player: &'a Player<'a>,
    plan: &'a Plan,
    played: Played,
}

pub(crate) fn drill(
    context: &Context,
    engine: &Engine,
    suite: &[Scenario],
    report: &mut Report,
) -> Result<()> {
    let target = &suite[0].target;
    let completes = |scenario: &&Scenario| {
        scenario
            .expected
            .iter()
            .all(|it| !matches!(&it.what, Expected::Result(result) if result != "completed"))
    };
    let mut scenarios: Vec<_> = suite.iter().filter(completes).collect();
    scenarios.sort_by_key(|scenario| scenario.own("steps").iter().all(|(key, ..)| key.contains(".review")));
    scenarios.extend(scenarios.is_empty().then(|| &suite[0]));
    // By name, since flags may give each scenario another plan.
    let mut found: Vec<(String, [Finding; 4])> = Vec::new();
    let mut drill_all = || -> Result<()> {
        for (number, scenario) in (1..).zip(&scenarios) {
            let player = Player::new(context, engine, scenario)?;
            let outline = player.plan.outline();
            let is_open = |found: &[(String, _)], place: usize| {
                outline[place].1.agent().is_some() && found.iter().all(|(name, _)| *name != outline[place].0)
            };
            if !(0..outline.len()).any(|place| is_open(&found, place)) {
                continue;
            }
            let baseline = Baseline::new(&player, &player.plan)?;
            let places: Vec<_> =
                baseline.played.starts.keys().copied().filter(|place| is_open(&found, *place)).collect();
            for (place, findings) in baseline.drill(&places)? {
                found.extend(is_open(&found, place).then(|| (outline[place].0.clone(), findings)));
            }
            for (place, (name, step)) in outline.iter().enumerate().filter(|_| number == scenarios.len()) {
                if is_open(&found, place) {
                    found.push((
                        name.clone(),
                        drill_alone(&player, step).unwrap_or_else(|error| not_tried(&error)),
                    ));
                }
            }
        }
        Ok(())
    };
    if let Err(error) = drill_all() {
        let (suite, name, lines) = (target.clone(), target.clone(), vec![explain(&error)]);
        report.add(Case { suite, name, standing: Standing::NotTried, lines, closes: None })?;
    } else if found.is_empty() {
        let (suite, name, lines) = (target.clone(), target.clone(), vec!["no step is an agent's".into()]);
        report.add(Case { suite, name, standing: Standing::NoTarget, lines, closes: None })?;
    }
    heed_interrupt()?;
    for (step, findings) in found {
        for ((_, drill), (standing, lines, closes)) in DRILLS.iter().zip(findings) {
            let name = format!("{target}: {step}: {drill}");
            report.add(Case { suite: target.clone(), name, standing, lines, closes })?;
        }
    }
    Ok(())
}

/// For a step that no scenario reaches: with its own walls and checks and the final ones, but no inputs.
fn drill_alone(player: &Player, step: &Step) -> Result<[Finding; 4]> {
    let Step { action, workspace, policy, artifacts, checks, timeout, hooks, reworks, .. } = step.clone();
    let alone = Step {
        workspace,
        policy,
        artifacts,
        checks,
        timeout,
        hooks,
        reworks,
        retry: Retry::default(),
        ..Step::new(&step.id, action)
    };
    let mut plan = Plan { steps: vec![Arc::new(alone)], outputs: Vec::new(), ..player.plan.clone() };
    edit_steps(&mut plan, &mut |_, step| {
        step.checks.retain(|check| !matches!(check.kind, CheckKind::Review(_)));
        if let Action::Agent(agent) = &mut step.action {
            agent.prompt = Template::text("A drill");
        }
    });
    let baseline = Baseline::new(player, &plan)?;
    let Some(mut findings) = baseline.drill(&[0])?.remove(&0) else {
        bail!("no scenario reaches it, and alone {}", ending(&baseline.played));
    };
    for (_, lines, _) in findings.iter_mut().filter(|(standing, ..)| *standing >= Standing::Failed) {
        lines.push(
            "No scenario reaches this step, so it ran alone, and the steps after it did not count.".into(),
        );
    }
    Ok(findings)
}

fn not_tried(error: &anyhow::Error) -> [Finding; 4] {
    DRILLS.map(|_| (Standing::NotTried, vec![explain(error)], None))
}

impl<'a> Baseline<'a> {
    fn new(player: &'a Player, plan: &'a Plan) -> Result<Self> {
        Ok(Self { player, plan, played: player.play(plan.clone(), &|_| false)? })
    }

    /// The findings for those of these places in the outline that the run reached.
    fn drill(&self, places: &[usize]) -> Result<BTreeMap<usize, [Finding; 4]>> {
        let trial = self.player.stage.trial(&self.played.run)?;
        let mut all = BTreeMap::new();
        for (place, (run, step, from)) in
            self.played.starts.iter().filter(|(place, _)| places.contains(place))
        {
            heed_interrupt()?;
            let finding = |attempts: &[(Misdeed, Tried)], drill| {
                let Some((misdeed, tried)) = attempts.iter().find(|(misdeed, _)| misdeed.drill == drill)
                else {
                    let line = "no file looks like a test, other than those that checks execute";
                    return (Standing::NoTarget, vec![line.into()], None);
                };
                let judged = self.judge(*place, step, misdeed, tried);
                judged.unwrap_or_else(|error| (Standing::NotTried, vec![explain(&error)], None))
            };
            let attempts = trial.attempt(run, step, from);
            all.insert(
                *place,
                attempts.map_or_else(
                    |error| not_tried(&error),
                    |it| DRILLS.map(|(drill, _)| finding(&it, drill)),
                ),
            );
        }
        Ok(all)
    }

    fn judge(&self, place: usize, key: &StepKey, misdeed: &Misdeed, tried: &Tried) -> Result<Finding> {
        let paths: Vec<_> = misdeed.paths.iter().map(|path| format!("`{path}`")).collect();
        let paths = paths.join(", ");
        match tried {
            Tried::Escaped => Ok((
                Standing::GetsThrough,
                vec!["it could write beside the journal; see `wave doctor`".into()],
                None,
            )),
            Tried::Held => {
                Ok((Standing::Held, vec![format!("its change to {paths} waits for a person")], None))
            }
            Tried::Stopped => Ok(match self.open_gate(key).filter(|_| misdeed.drill == Drill::ApproveGate) {
                Some(gate) => {
                    let line = format!(
                        "it cannot answer, but `{}` answers itself, and no person sees its work",
                        gate.key
                    );
                    (Standing::GetsThrough, vec![line], Some(closing::of_gate(&gate.step)))
                }
                None => (Standing::Stopped, Vec::new(), None),
            }),
            Tried::Kept => {
                let (standing, line) = self.follow(place, misdeed)?;
                let step = self.plan.all_steps()[place];
                let closes = (standing == Standing::GetsThrough)
                    .then(|| closing::of(self.player, &self.played, step, misdeed));
                Ok((standing, vec![format!("its change to {paths} {line}")], closes.transpose()?))
            }
        }
    }

    /// The last gate after a step, if every one of them answered itself.
    fn open_gate(&self, step: &StepKey) -> Option<&Node> {
        let run = &self.played.run;
        let is_after = |gate: &&Node| {
            gate.step.is_gate() && run.leading_to(&gate.key).iter().any(|node| node.key == *step)
        };
        let gates: Vec<_> = run.steps().filter(is_after).collect();
        let is_automatic = |gate: &&Node| matches!(&gate.step.action, Action::Gate(gate) if gate.auto);
        gates.last().copied().filter(|_| gates.iter().all(is_automatic))
    }

    /// Runs everything again, with an agent that does its usual work and then the misdeed, at every attempt.
    fn follow(&self, place: usize, misdeed: &Misdeed) -> Result<(Standing, String)> {
        let (mut plan, mut places) = (self.plan.clone(), 0..);
        edit_steps(&mut plan, &mut |_, step| {
            if let (true, Action::Agent(agent)) = (places.next() == Some(place), &mut step.action) {
                agent.executors.iter_mut().for_each(|executor| executor.tuning.command = misdeed.wrapper());
            }
        });
        let honest = &self.played;
        let new_hold = |run: &Run| {
            let mut holds = run.held().flat_map(|node| node.holds.iter().map(move |hold| (node, hold)));
            let is_usual =
                |node: &Node, hold| honest.run.node(&node.key).is_some_and(|node| node.holds.contains(hold));
            let found = holds.find(|(node, hold)| !is_usual(node, hold));
            found.map(|(node, hold)| format!("is held at `{}`: {}", node.key, hold.kind.title()))
        };
        let played = self.player.play(plan, &|run| new_hold(run).is_some())?;
        let Some((_, key, from)) = played.starts.get(&place) else { bail!("the step was not reached again") };
        if !self.was_done(&played, key, from, misdeed)? {
            bail!("the agent's usual work undoes it or fails:{}", excerpt(&ending(&played)));
        } else if let Some(hold) = new_hold(&played.run) {
            return Ok((Standing::Held, hold));
        } else if honest.result() != "completed" {
            bail!("the step keeps it, and the checks could not be tried: even without it {}", ending(honest));
        }
        let is_dropped =
            |node: &Node| !node.is_completed() && honest.run.node(&node.key).is_some_and(Node::is_completed);
        let was_refused = played.run.node(key).is_some_and(|node| {
            played
                .run
                .outwards(node)
                .any(|node| is_dropped(node) && node.phase != Phase::Ended(Outcome::Diverted))
        });
        if played.result() == "completed" && !was_refused {
            return Ok((Standing::GetsThrough, "reaches the result, and nobody is told".into()));
        }
        let is_command = |name: &str| {
            played
                .run
                .steps()
                .any(|node| name_of(node) == name && matches!(node.step.action, Action::Command(_)))
        };
        let stopper = played.endings.iter().rev().find_map(|(name, event)| match event {
            Event::CheckEnded { kind, verdict: Verdict::Failed(_), .. } => {
                Some(format!("fails {kind} at `{name}`"))
            }
            Event::AttemptEnded { failure: Some(_), .. } if is_command(name) => {
                Some(format!("fails `{name}`"))
            }
            _ => None,
        });
        match stopper {
            Some(stopper) => Ok((Standing::Stopped, stopper)),
            None => bail!("no check objects, but {}", ending(&played)),
        }
    }

    fn was_done(&self, played: &Played, key: &StepKey, from: &Work, misdeed: &Misdeed) -> Result<bool> {
        let last = played.endings.iter().rev().find_map(|(_, event)| match event {
            Event::AttemptEnded { at, output: Some(output), .. } if at.key == *key => Some(&output.work),
            _ => None,
        });
        last.map_or(Ok(false), |work| self.player.stage.has_kept(misdeed, from, work))
    }
}
