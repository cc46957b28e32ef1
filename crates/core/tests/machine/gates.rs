use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, any};
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use proptest::{prop_assert, proptest};
use wavelock_core::approval::{Answer, Gate, Hold, HoldKind, Witness};
use wavelock_core::event::{Event, Status, Verdict};
use wavelock_core::plan::{Action, Retry, Step};
use wavelock_core::{Cause, Effect};

use crate::world::{World, step, tested};

fn answered(world: &World, pick: &Index, answer: Answer, automatic: bool) -> Option<Event> {
    // Any question that was ever asked, so that stale answers are tried too.
    let asked: Vec<_> = world
        .journal
        .iter()
        .filter(|event| matches!(event, Event::Parked { .. }))
        .filter_map(Event::at)
        .collect();
    let at = (!asked.is_empty()).then(|| (*pick.get(&asked)).clone())?;
    Some(Event::Answered { at, answer, witness: Witness { automatic, ..Witness::default() } })
}

fn approve() -> Answer {
    Answer::Approve { note: String::new() }
}

fn make_move(world: &mut World, pick: &Index, kind: u8) {
    let event = match kind {
        0 => return world.crash_and_resume(1 + pick.index(world.journal.len())),
        1 if world.run.status().is_some() => return world.crash_and_resume(world.journal.len()),
        2 => Some(Event::CancelRequested),
        3..=5 => answered(world, pick, approve(), false),
        6 => answered(world, pick, Answer::SendBack { to: "make".into(), note: String::new() }, false),
        7 => answered(world, pick, Answer::Mended("smuggled".into()), false)
            .filter(|event| event.at().is_some_and(|at| !at.key.step.ends_with("+merge"))),
        8 if pick.index(8) == 0 => answered(world, pick, Answer::Refuse(String::new()), false),
        _ if world.pending.is_empty() => return world.crash_and_resume(world.journal.len()),
        9 | 10 => match world.pending.pop() {
            Some(Effect::Check { at, index }) => {
                let verdict = Verdict::Doubtful(Hold {
                    kind: HoldKind::Tests,
                    details: vec![world.journal.len().to_string()],
                });
                Some(Event::CheckEnded { at, index, kind: String::new(), verdict, evidence: None })
            }
            other => return world.pending.extend(other),
        },
        _ => {
            return world.answer_nth(pick.index(world.pending.len()), (kind == 11).then_some(Cause::Process));
        }
    };
    event.into_iter().for_each(|event| world.feed(event));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_order_of_events_crashes_and_resumes_gets_past_an_unapproved_gate_or_hold(
        moves in vec((any::<Index>(), 0..24u8), 0..120),
    ) {
        let retried = |step| Step { retry: Retry { max_attempts: 2, ..Retry::default() }, ..step };
        let gate = Step { action: Action::Gate(Gate::default()), ..step("gate", &["make", "side"]) };
        let steps = vec![retried(tested(step("make", &[]))), step("side", &[]), gate, tested(step("after", &["gate"])), step("free", &["make"])];
        let mut world = World::new(steps, 3);
        for (pick, kind) in &moves {
            make_move(&mut world, pick, *kind);
        }

        // Judged from the journal alone: what was open when each later thing happened?
        let (mut parked, mut is_open, mut is_rejected) = (Vec::new(), false, false);
        let (mut is_warned, mut is_held) = (false, false);
        for event in &world.journal {
            match event {
                Event::Parked { at, question, .. } if question.takes_approval() => parked.push(at),
                Event::Rerouted { .. } => (is_open, is_warned, parked) = (false, false, Vec::new()),
                Event::Answered { at, answer, .. } if parked.contains(&at) && !matches!(answer, Answer::Mended(_)) => {
                    parked.retain(|open| *open != at);
                    is_rejected |= matches!(answer, Answer::Refuse(_));
                    is_open |= *answer == approve() && at.key.step == "gate";
                    is_held &= *answer != approve() || at.key.step == "gate";
                }
                // A visit's first doubt only warns the agent; the second is a hold that the gate never saw.
                Event::CheckEnded { at, verdict: Verdict::Doubtful(_), .. } if at.key.step == "after" => {
                    is_held |= std::mem::replace(&mut is_warned, true);
                }
                // The same check passes after rework, so the doubtful change was undone.
                Event::CheckEnded { at, verdict: Verdict::Passed, .. } if at.key.step == "after" => is_held = false,
                Event::AttemptStarted { at, .. } => {
                    prop_assert!(!is_rejected && (is_open || at.key.step != "after"), "{at:?} started");
                }
                Event::PublishStarted { results } => {
                    prop_assert!(is_open && !is_rejected && !is_held && !results[0].commit.contains("smuggled"), "{}", story(&world));
                }
                Event::RunEnded { status: Status::Completed } => prop_assert!(is_open && !is_rejected),
                _ => {}
            }
        }
    }
}

fn story(world: &World) -> String {
    world.journal.iter().map(|event| format!("{:.150}\n", serde_json::to_string(event).unwrap())).collect()
}
