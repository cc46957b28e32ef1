//! How a visit ends, and the routes that lead on or back from it.

use super::{Node, Phase, Run};
use crate::approval::{Hold, HoldKind};
use crate::event::{Event, Outcome, Verdict};
use crate::plan::{CheckKind, Exhausted, Step, Target, When};
use crate::{Cause, Failure, Output, Policy, Work, WriteRules};

impl Run {
    /// Ends a visit, by a route if one applies. `reason` says why the step is not tried again.
    pub(super) fn finish(&self, node: &Node, when: When, reason: Option<String>) -> Option<Event> {
        let end = |outcome, reason| Some(Event::StepEnded { at: node.at(), outcome, work: None, reason });
        let failed =
            if node.step.retry.exhausted == Exhausted::Skip { Outcome::Skipped } else { Outcome::Failed };
        let is_setup = when != When::Success
            && node.failure.as_ref().is_some_and(|failure| failure.cause == Cause::Setup);
        let route = node.step.routes.iter().find(|route| route.when == when && !is_setup);
        let targets: Vec<_> = match route.map(|route| &route.to) {
            None if when == When::Success => return end(Outcome::Completed, None),
            None => return end(failed, reason),
            Some(Target::Nowhere) => {
                return end(failed, (when == When::Success).then(|| "no edge leads on from it".into()));
            }
            Some(Target::Steps(ids)) => self.beside(node, ids),
            Some(Target::Owners(ids)) => self.owners(node, self.beside(node, ids)),
        };
        match targets.iter().find_map(|&target| self.obstacle(node, &self.nodes[target])) {
            Some(reason) => end(failed, Some(reason)),
            None => self.reroute_to(node, &targets),
        }
    }

    pub(super) fn beside(&self, node: &Node, ids: &[String]) -> Vec<usize> {
        ids.iter().filter_map(|id| self.index.get(&node.key.sibling(id)).copied()).collect()
    }

    fn owners(&self, node: &Node, candidates: Vec<usize>) -> Vec<usize> {
        let message = node.failure.as_ref().map_or("", |failure| &failure.message);
        let words = message.split(|c: char| c.is_whitespace() || "`'\"()[]<>,;:=*".contains(c));
        let words: Vec<_> = words.map(|word| word.trim_end_matches('.').trim_start_matches("./")).collect();
        // A runner may print a path in full, so any of its endings may be the project's.
        let endings = words.iter().flat_map(|word| {
            [*word].into_iter().chain(
                word.match_indices('/')
                    .filter(|_| word.starts_with('/'))
                    .map(|(slash, _)| &word[slash + 1..]),
            )
        });
        let paths: Vec<_> = endings.filter(|path| path.contains(['/', '.'])).collect();
        let is_named = |index: &usize| {
            let policy = Policy { write: self.nodes[*index].step.policy.write.clone(), ..Policy::default() };
            WriteRules::new(&policy, &[], Vec::new())
                .is_ok_and(|rules| paths.iter().any(|path| rules.judge(&[path.as_ref()]).is_none()))
        };
        let named: Vec<_> = candidates.iter().copied().filter(is_named).collect();
        if named.is_empty() { candidates } else { named }
    }

    fn obstacle(&self, node: &Node, target: &Node) -> Option<String> {
        let (limit, is_again) = (self.plan.breaker.limit, target.has_begun());
        let visits = || {
            self.siblings(node)
                .map(|other| other.visit - other.seat.free_visits - u32::from(!other.has_begun()))
                .sum::<u32>()
        };
        if target.visit - target.seat.free_visits + u32::from(is_again) > target.step.max_visits {
            Some(format!("step {} has had all of its {} visits", target.key, target.step.max_visits))
        } else if is_again && node.repeats.0 >= limit {
            Some(format!("it failed in the same way {limit} times in a row"))
        } else {
            let total = node.step.max_shared_visits.filter(|total| visits() >= *total)?;
            Some(format!("the steps have had all of their {total} visits"))
        }
    }

    /// The planned steps beside `node`, itself included.
    fn siblings<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        self.steps().filter(|other| other.key.path == node.key.path && !other.is_merge())
    }

    /// Whether no step beside `node` can still take a route.
    pub(super) fn is_settled_around(&self, node: &Node) -> bool {
        let is_stuck = |other: &Node| {
            let waits = || other.awaited().iter().any(|&index| !self.nodes[index].has_ended());
            !other.has_begun() && other.joined.is_none() && (other.is_dormant() || waits())
        };
        self.siblings(node).all(|other| other.has_ended() || is_stuck(other))
    }

    /// Waits until nothing that it would reopen is under way.
    pub(super) fn reroute_to(&self, node: &Node, targets: &[usize]) -> Option<Event> {
        let reopened = self.reopened_by(&self.with_gates(targets));
        let is_still = reopened.into_iter().all(|index| !self.nodes[index].is_in_flight());
        let to = targets.iter().map(|&target| self.nodes[target].key.step.clone()).collect();
        is_still.then(|| Event::Rerouted { at: node.at(), to })
    }

    /// Those of `targets` that have begun, and all that wait for them or run below any of these.
    fn reopened_by(&self, targets: &[usize]) -> Vec<usize> {
        self.following(targets.iter().copied().filter(|&target| self.nodes[target].has_begun()).collect())
    }

    pub(super) fn following(&self, mut found: Vec<usize>) -> Vec<usize> {
        let mut next = 0;
        while let Some(&current) = found.get(next) {
            let follows = |index: &usize| {
                let node = &self.nodes[*index];
                (node.needs.contains(&current)
                    || node.parent == Some(current)
                    || node.joined == Some(current)
                    || self.nodes[current].joined == Some(*index))
                    && !found.contains(index)
            };
            let more: Vec<_> = (0..self.nodes.len()).filter(follows).collect();
            found.extend(more);
            next += 1;
        }
        found
    }

    /// Taking a failure's route is the author's wish. Shipping what thereby missed a check or a gate takes a person.
    pub(super) fn hold_diverted_work(&self) -> Option<Event> {
        let is_new = |node: &&Node| {
            node.phase == Phase::Ended(Outcome::Diverted)
                && !node.holds.iter().any(|hold| hold.kind == HoldKind::Diverted)
        };
        let is_missed = |other: &&Node| {
            matches!(other.phase, Phase::Ended(Outcome::Bypassed | Outcome::Blocked))
                && other.step.holds(Step::is_gate)
        };
        let has_changes =
            || self.top().filter(|node| node.is_completed()).filter_map(Node::work).any(Work::has_changes);
        self.nodes.iter().filter(is_new).filter(|_| has_changes()).find_map(|node| {
            let failed = self.failed_leaf(node);
            let check = match failed.failure.as_ref()?.cause {
                Cause::Check(index) => failed.step.checks.get(index),
                _ => None,
            };
            let is_made_good = |kind: &CheckKind| {
                let later = self
                    .nodes
                    .iter()
                    .filter(|later| later.is_completed() && later.output_time > failed.output_time);
                later
                    .flat_map(|later| later.step.checks.iter().zip(&later.verdicts))
                    .any(|(own, verdict)| own.kind == *kind && *verdict == Verdict::Passed)
            };
            let unmet = check
                .filter(|check| !is_made_good(&check.kind))
                .map(|check| format!("its check {} has not passed since", check.kind.name()));
            let gates =
                self.siblings(node).filter(is_missed).chain(node.step.holds(Step::is_gate).then_some(node));
            let details = unmet
                .into_iter()
                .chain(gates.map(|gate| format!("the gate in {} was not reached", gate.key)));
            let details: Vec<_> =
                details.map(|detail| format!("{} failed, and {detail}", failed.key)).collect();
            (!details.is_empty())
                .then(|| Event::Held { at: node.at(), hold: Hold { kind: HoldKind::Diverted, details } })
        })
    }

    /// The step below `node` whose failure was the cause, or else `node`.
    fn failed_leaf<'a>(&'a self, node: &'a Node) -> &'a Node {
        let below = self.children(node).find(|child| child.phase == Phase::Ended(Outcome::Failed));
        below.map_or(node, |child| self.failed_leaf(child))
    }

    pub(super) fn reroute(&mut self, from: usize, targets: &[usize]) {
        let targets = &self.with_gates(targets);
        // A gate has no output, nor has a step whose own steps failed, and reopening either forgets its input.
        if let Some(work) = self.failed_leaf(&self.nodes[from]).work().cloned() {
            let output = self.nodes[from].output.get_or_insert_with(|| Output::of(work.clone()));
            output.work = work.clone();
            if self.nodes[from].failure.is_some() {
                let reopened = self.reopened_by(targets);
                let others = self
                    .nodes
                    .iter()
                    .enumerate()
                    .filter(|(index, node)| node.is_completed() && !reopened.contains(index));
                let standing: Vec<_> =
                    others.filter_map(|(_, node)| Some(node.work()?.commit.clone())).collect();
                targets.iter().for_each(|&target| self.supersede(target, &work, &standing));
            }
        }
        let source = &mut self.nodes[from];
        let failure = source.failure.clone().map(|failure| match failure.cause {
            Cause::SentBack | Cause::Routed => failure,
            _ => Failure::new(Cause::Routed, format!("step {} failed: {}", source.key, failure.message)),
        });
        let has_failed = failure.as_ref().is_some_and(|failure| failure.cause == Cause::Routed);

        source.repeats.0 *= u32::from(has_failed);
        source.phase = Phase::Ended(if has_failed { Outcome::Diverted } else { Outcome::Completed });
        let (depth, reopened) = (source.key.path.len(), self.reopened_by(targets));
        self.reopen_all(&reopened, depth);
        for &target in targets {
            let node = &mut self.nodes[target];
            node.failure = failure.clone().or(node.failure.take());
            if reopened.contains(&from) || self.nodes[from].step.id.starts_with('+') {
                self.nodes[target].sent_back_by = Some(from);
            } else if !self.nodes[target].needs.contains(&from) {
                self.nodes[target].needs.push(from);
                self.nodes[target].led_by.push(from);
            }
            self.call(target);
        }
    }

    pub(super) fn reopen_all(&mut self, reopened: &[usize], depth: usize) {
        for &index in reopened {
            let node = &mut self.nodes[index];
            // Merges and the steps of an expansion are made anew on the next visit.
            if node.is_merge() || node.gathers || node.key.path.len() > depth {
                node.retire();
            } else {
                node.reopen();
                let stale: Vec<_> = node.led_by.extract_if(.., |led| reopened.contains(led)).collect();
                node.needs.retain(|need| !stale.contains(need));
                node.is_called = !node.led_by.is_empty();
            }
        }
        if !reopened.is_empty() {
            self.ungather();
            self.withdraw_releases();
        }
    }

    fn call(&mut self, index: usize) {
        self.nodes[index].is_called = true;
        for need in self.nodes[index].needs.clone() {
            if self.nodes[need].is_dormant() {
                self.call(need);
            }
        }
    }
}

impl Node {
    pub(super) fn is_dormant(&self) -> bool {
        self.step.is_on_demand && !self.is_called && !self.has_begun()
    }
}
