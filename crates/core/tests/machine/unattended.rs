//! Dark-factory mode.

use std::sync::Arc;

use wavelock_core::Cause;
use wavelock_core::event::{Event, Status};
use wavelock_core::mode::{Mode, Validation};
use wavelock_core::plan::{Check, CheckKind, OnCheckFailure, Plan};

use crate::world::{World, step, tested};

#[test]
fn an_unattended_run_fails_where_another_waits_and_can_be_resumed() {
    for (mode, status) in [(Mode::Oversight, Status::Waiting), (Mode::DarkFactory, Status::Failed)] {
        let steps = [step("a", &[]), step("b", &[])].map(Arc::new).into();
        let mut world = World::of(Plan { steps, mode, max_parallel: 2, ..Plan::default() });
        world.answer("a", Some(Cause::RateLimited { wait_ms: None }));
        assert_eq!(world.run.status(), None, "the other step may finish");
        world.answer("b", None);
        assert_eq!(world.run.status(), Some(status));
        assert_eq!(
            world.run.error().is_some_and(|why| why.contains("Step a cannot go on")),
            status == Status::Failed
        );

        world.feed(Event::RunResumed);
        assert_eq!(world.under_way(), ["a"]);
        world.succeed_in_everything();
        assert_eq!(world.run.status(), Some(Status::Completed));
    }
}

#[test]
fn a_run_that_is_stopping_validates_a_finished_deploy_and_makes_no_other_check() {
    let mut ship = tested(step("ship", &[]));
    let validation = Validation {
        environment: "prod".into(),
        command: "ok".into(),
        rollback: None,
        timeout: ship.timeout,
    };
    ship.checks
        .insert(0, Check { kind: CheckKind::Validation(validation), on_failure: OnCheckFailure::Fail });
    let mut world = World::new(vec![ship], 1);
    world.feed(Event::CancelRequested);
    world.answer("ship", None);
    assert!(matches!(world.journal.last(), Some(Event::CheckStarted { index: 0, .. })));
    world.answer("ship", None);
    assert_eq!(world.run.status(), Some(Status::Cancelled));
}
