//! Writing to the terminal. Text from agents and files passes through here, and stays text.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
pub(crate) use wavelock_views::{count, shorten, table};

/// Spells out whatever could move the cursor, change the screen or reorder the text.
pub(crate) fn plain(text: &str) -> String {
    let is_command = |letter: char| {
        letter.is_control() && !matches!(letter, '\n' | '\t')
            || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let mut plain = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        // In this form, JSON stays valid and keeps its meaning.
        if is_command(letter) { plain += &format!("\\u{:04x}", letter as u32) } else { plain.push(letter) }
    }
    plain
}

/// Data, on stdout.
pub(crate) fn print(line: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", plain(&line.to_string()))?)
}

/// A file or a patch: unchanged into a pipe, and as plain text on a screen.
pub(crate) fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout();
    if stdout.is_terminal() {
        stdout.write_all(plain(&String::from_utf8_lossy(bytes)).as_bytes())?;
    } else {
        stdout.write_all(bytes)?;
    }
    Ok(stdout.flush()?)
}

/// Progress and errors, on stderr. A run goes on if nobody is reading.
pub(crate) fn note(line: impl Display) {
    io::stderr().write_all((plain(&line.to_string()) + "\n").as_bytes()).ok();
}

pub(crate) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Nothing if the input ends first.
pub(crate) fn read_line(question: &str) -> Option<String> {
    write!(io::stderr(), "{} ", plain(question)).ok()?;
    Some(io::stdin().lines().next()?.ok()?.trim().into())
}

/// For a terminal, which gives a line at a time. Nothing once the question `is_moot`.
pub(crate) fn read_line_unless(question: &str, is_moot: impl Fn() -> bool) -> Option<String> {
    write!(io::stderr(), "{} ", plain(question)).ok()?;
    let pause = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
    while poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&pause)) != Ok(1) {
        if is_moot() {
            return None;
        }
    }
    Some(io::stdin().lines().next()?.ok()?.trim().into())
}

pub(crate) fn ask(question: &str, answers: &[&str]) -> Option<String> {
    ask_with(read_line, question, answers)
}

/// Asks until one of the answers is typed, or the start of only one.
pub(crate) fn ask_with(
    read: impl Fn(&str) -> Option<String>,
    question: &str,
    answers: &[&str],
) -> Option<String> {
    loop {
        let typed = read(&format!("{question} [{}]", answers.join("/")))?.to_lowercase();
        let mut begun =
            answers.iter().filter(|answer| !typed.is_empty() && answer.to_lowercase().starts_with(&typed));
        let exact = answers.iter().find(|answer| answer.to_lowercase() == typed);
        if let Some(answer) = exact.or_else(|| begun.next().filter(|_| begun.next().is_none())) {
            return Some(answer.to_string());
        }
    }
}

/// Throws away what has been typed and not yet read.
pub(crate) fn forget_typing() {
    termios::tcflush(io::stdin(), QueueSelector::IFlush).ok();
}

/// Whether stdout is our own terminal, and no other job has it.
pub(crate) fn is_in_foreground() -> bool {
    termios::tcgetpgrp(io::stdout()).is_ok_and(|group| group == rustix::process::getpgrp())
}

/// Columns and rows.
pub(crate) fn size() -> (usize, usize) {
    let size = termios::tcgetwinsize(io::stdout()).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

/// The terminal's modes as we found them, while they are changed.
static FOUND: Mutex<Option<Termios>> = Mutex::new(None);

/// A change to the terminal's modes, which lasts until this is dropped.
pub(crate) struct Modes(());

impl Modes {
    pub(crate) fn set(change: impl FnOnce(&mut Termios)) -> Result<Self> {
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        let mut modes = found.insert(termios::tcgetattr(io::stdout())?).clone();
        change(&mut modes);
        termios::tcsetattr(io::stdout(), OptionalActions::Now, &modes)?;
        Ok(Self(()))
    }

    /// They stay so while the guard is held.
    pub(crate) fn restore() -> MutexGuard<'static, Option<Termios>> {
        let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(modes) = found.take().filter(|_| is_in_foreground()) {
            termios::tcsetattr(io::stdout(), OptionalActions::Now, &modes).ok();
        }
        found
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        drop(Self::restore());
    }
}
