//! Starts a batch's items in turn, and drives each on a thread of its own.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use wavelock_core::event::{BatchItem, Start, Status};
use wavelock_engine::{Driver, Engine, History, Request};

use super::{Batch, OnFailure, shortage};
use crate::context::Context;
use crate::detach::Worker;
use crate::exit;
use crate::follow::{interrupt_flag, show_progress};
use crate::terminal::shorten;

const POLL: Duration = Duration::from_millis(20);

pub(super) struct Job {
    pub(super) input: String,
    pub(super) place: BatchItem,
    /// The run in which the item was cut short.
    pub(super) resumes: Option<String>,
}

pub(super) struct Foreman<'a> {
    pub(super) batch: &'a Batch<'a>,
    pub(super) context: &'a Context,
    pub(super) engine: &'a Engine,
    pub(super) request: &'a dyn Fn() -> Request,
}

impl Foreman<'_> {
    /// False if the batch was interrupted, or an item met an error that its run does not record.
    pub(super) fn work(
        &self,
        mut queue: VecDeque<Job>,
        mut first: Option<Start>,
        worker: Option<&Worker>,
    ) -> Result<bool> {
        let (args, context, interrupted) = (self.batch.args, self.context, &*interrupt_flag()?);
        let id = &self.batch.id;
        thread::scope(|scope| {
            let mut working: Vec<ScopedJoinHandle<'_, Result<History>>> = Vec::new();
            let (mut last_change, mut is_whole) = (None::<Instant>, true);
            loop {
                if self.engine.is_batch_asked_to_stop(id) {
                    interrupted.store(true, Ordering::Relaxed);
                }
                let mut reason_to_stop = interrupted.load(Ordering::Relaxed).then(|| "interrupted".into());
                is_whole &= reason_to_stop.is_none();
                for thread in working.extract_if(.., |thread| thread.is_finished()) {
                    let ended = thread.join().unwrap_or_else(|_| Err(anyhow!("a fault in Wavelock itself")));
                    is_whole &= ended.is_ok();
                    reason_to_stop = reason_to_stop.or(self.take_note(ended));
                    last_change = Some(Instant::now());
                }
                let is_due = last_change.is_none_or(|time| time.elapsed() >= args.delay);
                if reason_to_stop.is_none()
                    && is_due
                    && working.len() < args.jobs()
                    && let Some(job) = queue.pop_front()
                {
                    let label = format!("[{}] ", shorten(&job.input, 40));
                    match self.take_up(job, &mut first) {
                        Ok(mut driver) => {
                            if let Some(worker) = worker.filter(|_| last_change.is_none()) {
                                driver.iter_mut().try_for_each(Driver::announce)?;
                                worker.leave_terminal(context, "batch_id", id, &self.engine.batch_dir(id))?;
                            }
                            working.extend(driver.map(|driver| {
                                scope.spawn(move || {
                                    driver.drive(interrupted, &mut show_progress(context, &label))
                                })
                            }));
                        }
                        // What stops the first item, such as a missing key, would most likely stop them all.
                        Err(error) if last_change.is_none() => return Err(error),
                        Err(error) => {
                            is_whole = false;
                            context.tell(format!("{label}did not start"));
                            reason_to_stop = self.take_note(Err(error));
                        }
                    }
                    last_change = Some(Instant::now());
                }
                if let Some(reason) = reason_to_stop.filter(|_| !queue.is_empty()) {
                    context.tell(format!("No further item starts: {reason}."));
                    queue.clear();
                }
                if working.is_empty() && queue.is_empty() {
                    return Ok(is_whole);
                }
                thread::sleep(POLL);
            }
        })
    }

    /// Every new run starts where the `first` did, whatever has become of the checkout since.
    fn take_up(&self, job: Job, first: &mut Option<Start>) -> Result<Option<Driver>> {
        if let Some(run) = job.resumes {
            return self.engine.resume(&run, &[]);
        }
        let request =
            Request { input: job.input, batch: Some(job.place), like: first.clone(), ..(self.request)() };
        let driver = self.engine.start(self.batch.plan.clone(), request)?;
        first.get_or_insert_with(|| driver.history().run.start().clone());
        Ok(Some(driver))
    }

    /// Why no further item should start after one that ended so.
    fn take_note(&self, ended: Result<History>) -> Option<String> {
        let has_failed = match ended {
            Ok(history) if history.run.status() == Some(Status::Waiting) => return shortage(&history.run),
            Ok(history) => history.run.status() == Some(Status::Failed),
            Err(error) => {
                exit::report(&error, self.context.json);
                true
            }
        };
        (has_failed && self.batch.args.on_failure == OnFailure::Halt).then(|| "an item failed".into())
    }
}
