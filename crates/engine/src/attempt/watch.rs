//! Follows a confined process: masks and keeps what it prints, and says when it must be ended.

use std::io;

use std::time::{Duration, Instant};

use wavelock_core::budget::{Unit, Usage};
use wavelock_core::secrets::Masker;
use wavelock_core::{Cause, Failure};
use wavelock_sandbox::{Flow, Stream, Watcher};

use super::disk::Disk;
use super::log::Log;
use super::process::Process;
use crate::broker::Session;
use crate::runtimes::{Conclusion, Reader};

/// How long an agent may stay after its final event.
const LINGER: Duration = Duration::from_secs(5);

/// How often its time is charged and checked against the limits on minutes.
const TICK: Duration = Duration::from_millis(500);

/// How much it may print, unless the user allows more.
const OUTPUT_MIB: u64 = 1024;

pub(super) struct Watch<'a> {
    session: &'a Session,
    reader: Reader,
    streams: [(Masker<'a>, Log); 2],
    disk: Disk,
    printed: u64,
    output_mib: u64,
    stall_timeout: Option<Duration>,
    started: Instant,
    last_tick: Instant,
    last_event: Instant,
}

impl<'a> Watch<'a> {
    pub(super) fn new(process: &Process<'a>, reader: Reader, disk: Disk) -> Self {
        let Process { workshop, session, log, stall_timeout, .. } = *process;
        let streams = ["stdout", "stderr"].map(|stream| {
            (workshop.broker.secrets.masker(), Log::new(format!("{}{stream}", log.display()).into()))
        });
        let now = Instant::now();
        session.note_life();
        Self {
            session,
            reader,
            streams,
            disk,
            printed: 0,
            output_mib: workshop.host.config.resources.output_mib.unwrap_or(OUTPUT_MIB),
            stall_timeout,
            started: now,
            last_tick: now,
            last_event: now,
        }
    }

    /// For when the process has ended. It is an error if the disk filled up through no fault of the process.
    pub(super) fn has_written_too_much(&mut self) -> io::Result<bool> {
        match self.enforce_disk() {
            false if self.disk.is_full() => Err(rustix::io::Errno::NOSPC.into()),
            is_over => Ok(is_over),
        }
    }

    fn enforce_disk(&mut self) -> bool {
        self.disk.passed().inspect(|mib| self.end_over(*mib, "written to disk", "disk_mib")).is_some()
    }

    fn end_over(&self, mib: u64, what: &str, key: &str) {
        let message = format!(
            "over the limit of {mib} MiB {what}; `resources.{key}` in the user's config.yaml raises it"
        );
        self.session.end_with(Failure::new(Cause::Process, message));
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
            // What is too much for a file is too much for the journal.
            if self.streams[0].1.is_full() {
                self.reader.conclusion.activities.clear();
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
        self.printed += bytes.len() as u64;
        if self.printed >> 20 >= self.output_mib {
            self.end_over(self.output_mib, "of output", "output_mib");
        }
        let masked = self.streams[stream as usize].0.push(bytes);
        self.take(stream, &masked)
    }

    fn has_ended(&mut self) {
        self.disk.look();
    }

    fn flow(&mut self) -> Flow {
        self.enforce_disk();
        let is_done = self.reader.conclusion.is_final && !self.session.is_calling_model();
        if let Some(failure) = (!is_done).then(|| self.out_of_time()).flatten() {
            self.session.end_with(failure);
        }
        if self.session.fault().is_some()
            || self.disk.is_full()
            || is_done && self.last_event.elapsed() > LINGER
        {
            Flow::Terminate
        } else {
            Flow::Continue
        }
    }
}
