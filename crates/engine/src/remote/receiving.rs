//! Takes in a worker's report, of which nothing that can be tested here is taken on trust.

use anyhow::{Context, Result, anyhow, bail, ensure};
use wavelock_core::evidence::Evidence;
use wavelock_core::{AttemptKey, Cause, Failure};

use super::liaison::Liaison;
use super::order::{self, LOGS, Outcome, REPORT, Report, Task};
use crate::attempt::{Attempt, Ended};
use crate::forge::{Footing, is_commit_id};
use crate::repo::parcels::Persistence;
use crate::untrusted::Untrusted;

impl Task {
    pub(super) fn at(&self) -> &AttemptKey {
        match self {
            Self::Attempt(attempt) => &attempt.at,
            Self::Check(check) => check.at(),
        }
    }
}

impl Liaison<'_> {
    /// `order` and `parcel` are the parcels that were sent and that came back.
    pub(super) fn receive(mut self, order: &str, parcel: &String) -> Result<Outcome> {
        let (workshop, parcels) = (self.sender.workshop, self.line.parcels);
        ensure!(is_commit_id(parcel), "the worker named no parcel");
        Persistence::long(self.sender.stop)
            .insist(|| parcels.fetch(std::slice::from_ref(parcel), Some(order)))?;
        let report: Report = serde_json::from_slice(&parcels.read(parcel, REPORT)?)?;
        ensure!(report.ticket == *self.line.ticket, "the worker reported on another order");
        report.batches.into_iter().try_for_each(|batch| self.hear(batch))?;
        report.scenes.add_to(&workshop.files)?;
        self.keep_logs(order, parcel)?;
        order::take_blobs(parcels, parcel, &order::names_in(&report.outcome)?, &workshop.files)?;

        Ok(
            match (
                report.outcome.map_err(|reason| anyhow!("on {}, {reason}", self.worker()))?,
                &self.order.task,
            ) {
                (Outcome::Attempt(ended), Task::Attempt(attempt)) => {
                    Outcome::Attempt(Box::new(self.audit(attempt, *ended)?))
                }
                (Outcome::Check(mut judged), Task::Check(_)) => {
                    // A check that may change the work or its artifacts is never sent to a worker.
                    judged.evidence =
                        judged.evidence.map(|Evidence { summary, flaky, red, is_waived, .. }| {
                            let summary = workshop.broker.secrets.mask_text(&summary);
                            Evidence { summary, flaky, red, is_waived, ..Evidence::default() }
                        });
                    Outcome::Check(judged)
                }
                _ => bail!("the worker reported on something else"),
            },
        )
    }

    fn worker(&self) -> String {
        self.worker.as_ref().map_or("a worker".into(), |name| format!("worker {name}"))
    }

    fn keep_logs(&self, order: &str, parcel: &str) -> Result<()> {
        let (workshop, parcels) = (self.sender.workshop, self.line.parcels);
        let dir = workshop.files.attempt_dir(self.order.task.at());
        for path in parcels.git.edits(order, parcel)?.into_keys() {
            if let Some(name) = path.strip_prefix(LOGS).ok().and_then(|name| name.file_name()) {
                let content = parcels.read(parcel, path.to_str().context("a log's name is not text")?)?;
                fs_err::create_dir_all(&dir)?;
                Untrusted::new(&dir).place(name.as_ref(), &workshop.broker.secrets.mask(&content))?;
            }
        }
        Ok(())
    }

    fn audit(&mut self, attempt: &Attempt, mut ended: Ended) -> Result<Ended> {
        let (footing, queued) = match self.forge.take() {
            Some(forge) => forge.close()?,
            None => (Footing::default(), Vec::new()),
        };
        if let Some(Failure { cause: Cause::Setup | Cause::Machine, message }) = &mut ended.failure {
            *message = format!("on {}, {message}", self.worker());
        }
        match attempt.audit(self.sender.workshop, self.line.parcels, &footing, &mut ended) {
            Ok(()) => ended.output.iter_mut().for_each(|output| output.holds.extend(queued.clone())),
            Err(error) => {
                let reason = format!("refused what {} returned: {error:#}", self.worker());
                (ended.output, ended.failure) = (None, Some(Failure::new(Cause::Process, reason)));
            }
        }
        Ok(ended)
    }
}
