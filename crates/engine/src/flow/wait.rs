//! Gates that wait for the clock or for the forge.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use wavelock_core::forge::Watch;
use wavelock_core::{Cause, Failure};

use crate::attempt::Resolver;
use crate::forge::Lookout;
use crate::workshop::Workshop;

/// A forge that is away for longer than this many looks has failed the gate.
const MAX_ERRORS: u32 = 3;

pub(crate) struct Wait {
    watch: Option<(Lookout, Duration)>,
    limit: Duration,
}

impl Wait {
    pub(crate) fn new(resolver: &Resolver, watch: Option<&Watch>, time_left: Duration) -> Result<Self> {
        let watch = watch.map(|watch| Lookout::new(resolver, watch).map(|lookout| (lookout, watch.interval)));
        Ok(Self { watch: watch.transpose()?, limit: resolver.node.step.timeout.min(time_left) })
    }

    pub(crate) fn run(&self, workshop: &Workshop) -> Result<Option<Failure>> {
        let (start, mut errors) = (Instant::now(), 0);
        loop {
            match self.watch.as_ref().map(|(lookout, _)| lookout.look(workshop)) {
                Some(Ok(Some(ending))) => return Ok(ending.err()),
                Some(Err(error)) if errors + 1 >= MAX_ERRORS => return Err(error),
                Some(Err(_)) => errors += 1,
                Some(Ok(None)) | None => errors = 0,
            }
            let left = self.limit.saturating_sub(start.elapsed());
            if left.is_zero() {
                let failure = Failure::new(Cause::Timeout, format!("still waiting after {:?}", self.limit));
                return Ok(self.watch.is_some().then_some(failure));
            }
            let pause = self.watch.as_ref().map_or(left, |(_, interval)| left.min(*interval));
            if poll(&mut [PollFd::new(&workshop.stop, PollFlags::IN)], Some(&pause.try_into()?)) == Ok(1) {
                return Ok(Some(Failure::new(Cause::Stopped, "stopped")));
            }
        }
    }
}
