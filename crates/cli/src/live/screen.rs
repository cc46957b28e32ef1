//! The bottom of the terminal, drawn again in place. What is written above it stays in the scrollback.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use rustix::termios::LocalModes;
use signal_hook::consts::SIGCONT;

use super::style::Line;
use crate::terminal::{Modes, is_in_foreground, size};

pub(super) struct Screen {
    has_color: bool,
    /// The cursor is on the line below these.
    drawn: Vec<Line>,
    columns: usize,
    was_suspended: Arc<AtomicBool>,
    modes: Option<Modes>,
}

impl Screen {
    pub(super) fn open(has_color: bool) -> Result<Self> {
        let was_suspended = Arc::<AtomicBool>::default();
        signal_hook::flag::register(SIGCONT, was_suspended.clone())?;
        Ok(Self { has_color, drawn: Vec::new(), columns: 0, was_suspended, modes: None })
    }

    /// Writes `kept` for good, and `frame` below it in place of the last one.
    pub(super) fn draw(&mut self, kept: &[Line], mut frame: Vec<Line>) {
        // A shell has written below the last frame by now, and has set the terminal its own way.
        if self.was_suspended.swap(false, Ordering::Relaxed) {
            (self.drawn, self.modes) = (Vec::new(), None);
        }
        if !is_in_foreground() {
            frame.clear();
        } else if self.modes.is_none() {
            // An echoed Enter would move the cursor away from the frame.
            self.modes = Modes::set(|modes| modes.local_modes -= LocalModes::ECHO).ok();
        }
        let columns = size().0;
        let frame: Vec<_> = frame.into_iter().map(|line| line.cut(columns - 1)).collect();
        let is_in_place = kept.is_empty() && columns == self.columns;
        if is_in_place && frame == self.drawn {
            return;
        }
        // A terminal that has been narrowed has wrapped the old lines.
        let height: usize = self.drawn.iter().map(|line| line.width().div_ceil(columns).max(1)).sum();
        let mut text = if height > 0 { format!("\r\x1b[{height}A") } else { String::new() };
        kept.iter().for_each(|line| text += &format!("\x1b[K{}\n", line.painted(self.has_color)));
        // Terminals disagree about the width of some characters, so none may wrap.
        text += "\x1b[?7l";
        for (row, line) in frame.iter().enumerate() {
            if !is_in_place || self.drawn.get(row) != Some(line) {
                text += &format!("\x1b[K{}", line.painted(self.has_color));
            }
            text.push('\n');
        }
        io::stderr().write_all((text + "\x1b[?7h\x1b[J").as_bytes()).ok();
        (self.drawn, self.columns) = (frame, columns);
    }
}
