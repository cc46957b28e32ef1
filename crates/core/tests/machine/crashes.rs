use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::{ProptestConfig, any};
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use proptest::{prop_assert, prop_assert_eq, proptest};
use wavelock_core::event::{Event, Status};

use crate::world::{World, step, tested};

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn after_any_crashes_every_step_counts_once_and_none_that_ended_runs_again(
        needs in vec(any::<u8>(), 1..8),
        max_parallel in 1..4usize,
        moves in vec((any::<Index>(), 0..4u8), 0..60),
    ) {
        let ids: Vec<_> = (0..needs.len()).map(|number| format!("s{number}")).collect();
        let steps = needs.iter().enumerate().map(|(number, bits)| {
            let needs: Vec<_> = (0..number).filter(|need| bits >> need & 1 == 1).map(|need| &*ids[need]).collect();
            if bits >> 7 == 1 { tested(step(&ids[number], &needs)) } else { step(&ids[number], &needs) }
        });
        let mut world = World::new(steps.collect(), max_parallel);
        for (pick, kind) in moves {
            if kind == 0 {
                world.crash_and_resume(1 + pick.index(world.journal.len()));
            } else if !world.pending.is_empty() {
                world.answer_nth(pick.index(world.pending.len()), None);
            }
        }
        world.succeed_in_everything();

        prop_assert_eq!(world.run.status(), Some(Status::Completed));
        for id in &ids {
            prop_assert!(world.result().split(' ').any(|word| word == id), "{id} is lost");
        }
        let mut finished = BTreeSet::new();
        for event in &world.journal {
            match event {
                Event::AttemptEnded { at, .. } => prop_assert!(finished.insert(at.key.to_string())),
                Event::AttemptStarted { at, .. } => prop_assert!(!finished.contains(&at.key.to_string())),
                _ => {}
            }
        }
    }
}
