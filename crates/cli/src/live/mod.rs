//! The live display. It reads the journal at its own pace, so a run never waits for it, and it is the same
//! whether or not this process drives the run.

mod screen;
mod style;
mod summary;
mod table;

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use wavelock_core::event::{Activity, Event, Verdict};
use wavelock_engine::{Entry, History, Journal};
use wavelock_views::{LogLine, count};

use self::screen::Screen;
use self::style::{Line, Tone, wrapped};
pub(crate) use self::summary::{show_dossier, show_summary};
use self::table::Table;
use crate::context::Context;
use crate::terminal::size;

/// The time between frames.
pub(crate) const TICK: Duration = Duration::from_millis(100);

/// How many events one frame may leave above the table. Nobody can read a flood.
const MAX_KEPT: usize = 20;

/// The time and a space, and what stands below them on later lines.
const GUTTER: &str = "         ";

pub(crate) struct Live {
    journal: Journal,
    pub(crate) history: History,
    table: Table,
    screen: Screen,
    /// Earlier events only count towards the table.
    since: Timestamp,
    keeps_all: bool,
}

impl Live {
    pub(crate) fn open(context: &Context, journal: Journal, run: &str, since: Timestamp) -> Result<Self> {
        let (history, screen) = (journal.find(Some(run))?, Screen::open(context.has_color())?);
        Ok(Self { journal, history, table: Table::default(), screen, since, keeps_all: context.verbose })
    }

    /// `keys` says what Ctrl-C does, and is absent for the last frame.
    pub(crate) fn draw(&mut self, keys: Option<&str>) -> Result<()> {
        let (mut events, mut skipped) = (Vec::new(), 0);
        self.journal.catch_up(&mut self.history, |run, entry| {
            let line = LogLine::new(run, &entry);
            self.table.take_in(&entry, &line);
            let is_kept = if self.keeps_all { line.is_telling() } else { outlasts_table(&entry, &line) };
            if is_kept && entry.time >= self.since {
                events
                    .push((tone_of(&entry, &line), if self.keeps_all { line.full() } else { line.brief() }));
            }
            if events.len() > MAX_KEPT && !self.keeps_all {
                events.remove(events.iter().position(|(tone, _)| *tone != Tone::Notable).unwrap_or(0));
                skipped += 1;
            }
            Ok(())
        })?;
        let size = size();
        let mut kept: Vec<_> = events.iter().flat_map(|(tone, text)| lines_of(*tone, text, size.0)).collect();
        if skipped > 0 {
            let rest = format!("{GUTTER}`wave logs` shows {} here", count(skipped, "more event"));
            kept.insert(0, Line::default().and(Tone::Faint, rest));
        }
        let frame = self.table.frame(&self.history, Timestamp::now().as_millisecond(), size, keys);
        self.screen.draw(&kept, frame);
        Ok(())
    }
}

/// Whether the event says more than a step's line does.
fn outlasts_table(entry: &Entry, line: &LogLine) -> bool {
    let is_routine = match &entry.event {
        Event::Activity { activity, .. } => matches!(activity, Activity::Said(_) | Activity::Tool { .. }),
        Event::CheckEnded { verdict: Verdict::Passed, evidence, .. } => {
            !evidence.as_ref().is_some_and(|evidence| evidence.is_waived)
        }
        Event::StepEnded { reason, .. } => reason.is_none(),
        Event::AttemptEnded { failure: Some(failure), .. } => failure.cause == wavelock_core::Cause::Stopped,
        Event::AttemptStarted { .. }
        | Event::MergeStarted { .. }
        | Event::Expanded { .. }
        | Event::Carried { .. }
        | Event::CancelRequested => true,
        _ => false,
    };
    line.is_progress() && !is_routine
}

fn tone_of(entry: &Entry, line: &LogLine) -> Tone {
    match entry.event {
        _ if line.is_error() => Tone::Bad,
        _ if line.needs_person() => Tone::Notable,
        Event::Held { .. } | Event::CheckEnded { verdict: Verdict::Doubtful(_), .. } => Tone::Notable,
        _ => Tone::Normal,
    }
}

/// We wrap the lines ourselves, so that no padding can bring an agent's words to the margin.
fn lines_of(tone: Tone, event: &str, columns: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for (number, text) in event.lines().enumerate() {
        let (time, text) = text.split_at_checked(GUTTER.len()).unwrap_or((GUTTER, text));
        let (tone, text) =
            if number == 0 { (tone, text) } else { (Tone::Normal, text.get(2..).unwrap_or("")) };
        for part in wrapped(text, columns.saturating_sub(GUTTER.len() + 3)) {
            let margin = if lines.is_empty() { time.into() } else { format!("{GUTTER}│ ") };
            lines.push(Line::default().and(Tone::Faint, margin).and(tone, part));
        }
    }
    lines
}
