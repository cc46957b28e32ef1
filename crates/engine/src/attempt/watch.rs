//! Follows a confined process: masks and keeps what it prints, and says when it must be ended.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use wavelock_core::budget::{Unit, Usage};
use wavelock_core::secrets::{Masker, Secrets};
use wavelock_core::{Cause, Failure};
use wavelock_sandbox::{Flow, Stream, Watcher};

use super::log::Log;
use crate::broker::Session;
use crate::runtimes::{Conclusion, Reader};

/// How long an agent may stay after its final event.
const LINGER: Duration = Duration::from_secs(5);

/// How often its time is charged and checked against the limits on minutes.
const TICK: Duration = Duration::from_millis(500);

pub(super) struct Watch<'a> {
    session: &'a Session,
    reader: Reader,
    streams: [(Masker<'a>, Log); 2],
    stall_timeout: Option<Duration>,
    started: Instant,
    last_tick: Instant,
    last_event: Instant,
}

impl<'a> Watch<'a> {
    /// Output goes to `log`, with `stdout` or `stderr` appended.
    pub(super) fn new(
        session: &'a Session,
        secrets: &'a Secrets,
        reader: Reader,
        log: &Path,
        stall_timeout: Option<Duration>,
    ) -> Self {
        let streams = ["stdout", "stderr"]
            .map(|stream| (secrets.masker(), Log::new(format!("{}{stream}", log.display()).into())));
        let now = Instant::now();
        session.note_life();
        Self { session, reader, streams, stall_timeout, started: now, last_tick: now, last_event: now }
    }

    /// The conclusion, and the ends of the streams that could explain a failure.
    pub(super) fn finish(mut self) -> io::Result<(Conclusion, Vec<String>)> {
        for stream in [Stream::Stdout, Stream::Stderr] {
            let rest = self.streams[stream as usize].0.finish();
            self.take(stream, &rest)?;
        }
        // An event stream explains nothing to a person.
        let telling = self.streams.iter().skip(usize::from(self.reader.reads_events()));
        let tails = telling.map(|(_, log)| log.tail()).filter(|tail| !tail.is_empty()).collect();
        let mut conclusion = self.reader.finish();
        conclusion.activities.drain(..).for_each(|activity| self.session.report(activity));
        conclusion.usage.millis = self.started.elapsed().as_millis() as u64;
        Ok((conclusion, tails))
    }

    fn take(&mut self, stream: Stream, masked: &[u8]) -> io::Result<()> {
        if masked.is_empty() {
            return Ok(());
        }
        if stream == Stream::Stdout {
            let was_final = self.reader.conclusion.is_final;
            self.reader.feed(masked);
            if !was_final || !self.reader.conclusion.activities.is_empty() {
                self.last_event = Instant::now();
            }
            self.reader.conclusion.activities.drain(..).for_each(|activity| self.session.report(activity));
        }
        self.streams[stream as usize].1.write(masked)
    }

    fn out_of_time(&mut self) -> Option<Failure> {
        if let Some(limit) = self.stall_timeout.filter(|limit| self.session.silence() > *limit) {
            return Some(Failure::new(
                Cause::Timeout,
                format!("stalled: no output or traffic for {limit:?}"),
            ));
        }
        let purse = self.session.purse.as_ref().filter(|_| self.last_tick.elapsed() > TICK)?;
        self.last_tick = Instant::now();
        match purse.raise_to(Usage { millis: self.started.elapsed().as_millis() as u64, ..Usage::default() })
        {
            Ok(()) => purse.refusal(&[Unit::Millis]),
            Err(error) => Some(Failure::new(Cause::Setup, format!("cannot record spending: {error:#}"))),
        }
    }
}

impl Watcher for Watch<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        self.session.note_life();
        let masked = self.streams[stream as usize].0.push(bytes);
        self.take(stream, &masked)
    }

    fn flow(&mut self) -> Flow {
        let is_done = self.reader.conclusion.is_final && !self.session.is_calling_model();
        if let Some(failure) = (!is_done).then(|| self.out_of_time()).flatten() {
            self.session.end_with(failure);
        }
        if self.session.fault().is_some() || is_done && self.last_event.elapsed() > LINGER {
            Flow::Terminate
        } else {
            Flow::Continue
        }
    }
}
