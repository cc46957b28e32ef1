use std::sync::Arc;

use wavelock_core::approval::{Answer, Gate, Witness};
use wavelock_core::event::{Event, Outcome, Status};
use wavelock_core::plan::{Action, Call, Exhausted, Expansion, Retry, Route, Routine, Step, Target, When};
use wavelock_core::{Cause, Phase};

use crate::world::{World, step, tested};

fn retried(step: Step, max_attempts: u32, exhausted: Exhausted) -> Step {
    Step { retry: Retry { max_attempts, exhausted, ..Retry::default() }, ..step }
}

fn answer_question(world: &mut World, answer: Answer) {
    let at = world.run.steps().find(|node| matches!(node.phase, Phase::Parked(_))).unwrap().at();
    world.feed(Event::Answered { at, answer, witness: Witness::default() });
    world.feed(Event::RunResumed);
}

#[test]
fn a_step_starts_when_its_own_dependencies_end() {
    let mut world = World::new(vec![step("a", &[]), step("slow", &[]), step("b", &["a"])], 10);
    world.answer("a", None);
    assert_eq!(world.under_way(), ["slow", "b"]);
}

#[test]
fn no_more_steps_work_than_the_limit() {
    let mut world = World::new(vec![step("a", &[]), step("b", &[]), step("c", &[])], 2);
    assert_eq!(world.under_way(), ["a", "b"]);
    world.answer("b", None);
    assert_eq!(world.under_way(), ["a", "c"]);
}

#[test]
fn a_retry_builds_on_the_failed_attempt() {
    let mut world = World::new(vec![retried(step("a", &[]), 2, Exhausted::Fail)], 1);
    world.answer("a", Some(Cause::Process));
    world.succeed_in_everything();
    assert_eq!(world.result(), "start a a");
}

#[test]
fn a_setup_fault_is_not_retried() {
    let mut world = World::new(vec![retried(step("a", &[]), 3, Exhausted::Fail)], 1);
    world.answer("a", Some(Cause::Setup));
    assert_eq!(world.run.status(), Some(Status::Failed));
}

#[test]
fn a_failure_that_lets_others_continue_still_fails_the_run() {
    for (exhausted, status) in [(Exhausted::Continue, Status::Failed), (Exhausted::Skip, Status::Completed)] {
        let mut world =
            World::new(vec![retried(step("a", &[]), 1, exhausted), step("b", &["a"]), step("c", &[])], 1);
        world.answer("a", Some(Cause::Process));
        world.succeed_in_everything();
        let phases: Vec<_> = world.run.steps().skip(1).map(|node| node.phase.clone()).collect();
        assert_eq!(phases, [Phase::Ended(Outcome::Blocked), Phase::Ended(Outcome::Completed)]);
        assert_eq!(world.run.status(), Some(status));
    }
}

#[test]
fn work_that_one_side_already_holds_is_not_merged() {
    let mut world = World::new(vec![step("a", &[]), step("b", &["a"]), step("c", &["a", "b"])], 2);
    world.succeed_in_everything();
    assert_eq!(world.result(), "start a b c");
}

#[test]
fn a_merge_is_checked_then_mended_by_an_agent_then_by_a_person() {
    let mut world = World::new(vec![tested(step("a", &[])), step("b", &[]), step("c", &["a", "b"])], 2);
    for step in ["a", "a", "b", "c+merge"] {
        world.answer(step, None);
    }
    world.answer("c+merge", Some(Cause::Check(0)));
    world.answer("c+merge", None);
    world.answer("c+merge", Some(Cause::Process));
    assert_eq!(world.run.status(), Some(Status::Waiting));

    answer_question(&mut world, Answer::Mended("by hand".into()));
    assert_eq!(world.under_way(), ["c+merge"], "the person's commit is checked too");
    world.succeed_in_everything();
    assert_eq!(world.result(), "by hand c");
}

#[test]
fn a_route_leads_back_on_top_of_the_work_until_the_visit_limit() {
    let looped = || {
        let review = Step {
            routes: vec![Route { when: When::Failure, to: Target::Steps(vec!["make".into()]) }],
            ..step("review", &["make"])
        };
        let mut world = World::new(vec![Step { max_visits: 2, ..step("make", &[]) }, review], 1);
        world.answer("make", None);
        world.answer("review", Some(Cause::Process));
        world.answer("make", None);
        world
    };
    let mut world = looped();
    world.succeed_in_everything();
    assert_eq!(world.result(), "start make review make review");

    let mut world = looped();
    world.answer("review", Some(Cause::Process));
    assert_eq!(world.run.status(), Some(Status::Failed));
}

#[test]
fn a_sub_plan_runs_under_its_own_path_and_hands_on_its_merged_work() {
    let steps = vec![Arc::new(step("a", &[])), Arc::new(step("b", &[]))];
    let sub = Step {
        action: Action::Expand(Expansion::Call(Call {
            cases: vec![(String::new(), Routine { steps, ..Routine::default() })],
            ..Call::default()
        })),
        ..step("sub", &["a"])
    };
    let mut world = World::new(vec![step("a", &[]), sub, step("z", &["sub"])], 2);
    world.succeed_in_everything();
    assert_eq!(world.result(), "( start a sub/a | start a sub/b ) z");
}

#[test]
fn a_gate_stays_shut_across_a_resume_and_a_refusal_is_final() {
    let parked = || {
        let gate = Step { action: Action::Gate(Gate::default()), ..step("gate", &["a"]) };
        let mut world = World::new(vec![step("a", &[]), gate, step("z", &["gate"])], 1);
        world.succeed_in_everything();
        world.crash_and_resume(world.journal.len());
        assert_eq!(world.run.status(), Some(Status::Waiting));
        world
    };
    let mut world = parked();
    answer_question(&mut world, Answer::Approve { note: String::new() });
    world.succeed_in_everything();
    assert_eq!(world.result(), "start a z");

    let mut world = parked();
    answer_question(&mut world, Answer::Refuse("no".into()));
    assert_eq!((world.run.status(), world.pending.len()), (Some(Status::Rejected), 0));
}

#[test]
fn a_cancel_waits_for_work_to_stop_and_uses_no_attempt() {
    let mut world = World::new(vec![step("a", &[])], 1);
    world.feed(Event::CancelRequested);
    assert_eq!(world.run.status(), None);
    world.answer("a", Some(Cause::Stopped));
    assert_eq!(world.run.status(), Some(Status::Cancelled));
    world.feed(Event::RunResumed);
    world.succeed_in_everything();
    assert_eq!(world.run.status(), Some(Status::Completed));
}

#[test]
fn a_rate_limit_that_keeps_coming_back_ends_at_a_person() {
    let mut world = World::new(vec![step("a", &[])], 1);
    for _ in 0..3 {
        world.answer("a", Some(Cause::RateLimited { wait_ms: Some(60_000) }));
        world.answer("a", None);
    }
    world.answer("a", Some(Cause::RateLimited { wait_ms: Some(60_000) }));
    assert_eq!(world.run.status(), Some(Status::Waiting));
    world.feed(Event::RunResumed);
    world.succeed_in_everything();
    assert_eq!(world.run.status(), Some(Status::Completed));
}
