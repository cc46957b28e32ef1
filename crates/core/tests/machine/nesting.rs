use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, any};
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use proptest::{prop_assert, prop_assert_eq, proptest};
use wavelock_core::approval::{Answer, Gate, Witness};
use wavelock_core::event::{Event, Status};
use wavelock_core::plan::{
    Action, Call, Each, Exhausted, Expansion, Retry, Route, Routine, Step, Target, When,
};
use wavelock_core::{Cause, Pattern, Policy, Template};

use crate::world::{World, step, tested};

fn call(id: &str, needs: &[&str], steps: Vec<Step>) -> Step {
    let routine = Routine { steps: steps.into_iter().map(Arc::new).collect(), ..Routine::default() };
    let call = Call { cases: vec![(String::new(), routine)], ..Call::default() };
    Step { action: Action::Expand(Expansion::Call(call)), ..step(id, needs) }
}

/// Over the items 1, 2 and 3.
fn each(body: Step, needs: &[&str], at_once: Option<usize>) -> Step {
    let id = body.id.clone();
    let each = Each {
        over: Template::default(),
        pointer: None,
        body: Arc::new(body),
        at_once,
        order: None,
        collects: None,
    };
    Step { action: Action::Expand(Expansion::Each(each)), ..step(&id, needs) }
}

#[test]
fn no_more_copies_work_than_the_limit() {
    let mut world = World::new(vec![each(step("a", &[]), &[], Some(2))], 10);
    world.answer("a", None);
    assert_eq!(world.under_way(), ["a/1", "a/2"]);
    world.answer("a/2", None);
    assert_eq!(world.under_way(), ["a/1", "a/3"]);
}

#[test]
fn a_call_that_skips_its_way_past_a_gate_hands_nothing_on() {
    let lint =
        Step { retry: Retry { exhausted: Exhausted::Skip, ..Retry::default() }, ..step("lint", &["make"]) };
    let gate = Step { action: Action::Gate(Gate::default()), ..step("gate", &["lint"]) };
    let mut world =
        World::new(vec![call("sub", &[], vec![step("make", &[]), lint, gate]), step("ship", &["sub"])], 1);
    world.answer("sub", None);
    world.answer("sub/make", None);
    world.answer("sub/lint", Some(Cause::Process));
    assert_eq!((world.run.status(), world.pending.len()), (Some(Status::Failed), 0));
    world.feed(Event::RunResumed);
    world.succeed_in_everything();
    assert_eq!(world.run.status(), Some(Status::Waiting));
}

#[test]
fn a_failure_that_names_no_file_goes_back_to_every_owner() {
    let owner = |id| Step {
        policy: Policy { write: vec![Pattern::new(id).unwrap()], ..Policy::default() },
        ..step(id, &[])
    };
    let routes = vec![Route { when: When::Failure, to: Target::Owners(vec!["a".into(), "b".into()]) }];
    let mut world =
        World::new(vec![owner("a"), owner("b"), Step { routes, ..step("judge", &["a", "b"]) }], 2);
    ["a", "b", "judge+merge"].into_iter().for_each(|step| world.answer(step, None));
    world.answer("judge", Some(Cause::Process));
    assert_eq!(world.under_way(), ["a", "b"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn nested_steps_survive_failures_crashes_and_cancels_and_never_pass_a_shut_gate(
        is_sequential in any::<bool>(),
        max_attempts in 1..3u32,
        moves in vec((any::<Index>(), 0..14u8), 0..90),
    ) {
        let gate = Step { action: Action::Gate(Gate::default()), ..step("gate", &["left", "right"]) };
        let inner = vec![tested(step("left", &[])), step("right", &[]), gate, step("after", &["gate"])];
        let body = Step { retry: Retry { max_attempts, ..Retry::default() }, ..call("each", &[], inner) };
        let steps = vec![step("first", &[]), each(body, &["first"], is_sequential.then_some(1)), step("side", &[]), step("last", &["each", "side"])];
        let mut world = World::new(steps, 3);
        let approve = |world: &mut World| {
            let Some((node, _)) = world.run.parked().next() else { return };
            let answer = match node.work().filter(|_| node.is_merge()) {
                Some(work) => Answer::Mended(work.commit.clone()),
                None => Answer::Approve { note: String::new() },
            };
            world.feed(Event::Answered { at: node.at(), answer, witness: Witness::default() });
        };
        for (pick, kind) in moves {
            match kind {
                0 => world.crash_and_resume(world.journal.len().saturating_sub(pick.index(6)).max(1)),
                1 => world.feed(Event::CancelRequested),
                2 => approve(&mut world),
                _ if world.pending.is_empty() => world.crash_and_resume(world.journal.len()),
                _ => world.answer_nth(pick.index(world.pending.len()), (kind == 3).then_some(Cause::Process)),
            }
        }
        for _ in 0..30 {
            world.succeed_in_everything();
            prop_assert!(world.run.status().is_some(), "the run is stuck");
            approve(&mut world);
            world.feed(Event::RunResumed);
        }

        prop_assert_eq!(world.run.status(), Some(Status::Completed));
        let made: Vec<_> = world.result().split(' ').collect();
        for name in (1..=3).flat_map(|item| ["left", "right", "after"].map(|id| format!("each/{item}/{id}"))).chain(["first", "side", "last"].map(String::from)) {
            prop_assert!(made.contains(&&*name), "{name} is lost");
        }
        let mut opened = Vec::new();
        for event in &world.journal {
            match event {
                Event::Answered { at, answer: Answer::Approve { .. }, .. } => opened.push(&at.key.path),
                Event::AttemptStarted { at, .. } if at.key.step == "after" => prop_assert!(opened.contains(&&at.key.path)),
                _ => {}
            }
        }
    }
}
