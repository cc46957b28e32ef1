//! A shell that reads its commands from stdin. It gets pipes of its own, whatever ours lead to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read, Write};
use std::path::Path;
use std::thread;

use anyhow::Result;
use rustix::fs::{CWD, Mode, mkfifoat};
use wavelock_engine::shell::Console;

use crate::terminal::plain;

pub(super) fn attend<T>(shell: impl FnOnce(Console) -> Result<T>) -> Result<T> {
    let dir = tempfile::tempdir()?;
    let place = fs_err::canonicalize(dir.path())?;
    let pipes = ["in", "out", "err"].map(|name| place.join(name));
    pipes.iter().try_for_each(|pipe| mkfifoat(CWD, pipe, Mode::RUSR | Mode::WUSR))?;
    let input = pipes[0].clone();
    // Never joined, because the shell may end while this still waits for input.
    thread::spawn(move || io::copy(&mut io::stdin(), &mut File::options().write(true).open(input)?));
    let ((output, keeps_output), (errors, keeps_errors)) = (both_ends(&pipes[1])?, both_ends(&pipes[2])?);
    thread::scope(|scope| {
        scope.spawn(|| pass_on(output, io::stdout()));
        scope.spawn(|| pass_on(errors, io::stderr()));
        let _open_until_it_ends = (keeps_output, keeps_errors);
        shell(Console::Pipes(pipes))
    })
}

fn both_ends(pipe: &Path) -> io::Result<(File, File)> {
    let _so_that_neither_waits = File::options().read(true).write(true).open(pipe)?;
    Ok((File::open(pipe)?, File::options().write(true).open(pipe)?))
}

/// Unchanged into a pipe, and as plain text on a screen.
fn pass_on(from: File, mut to: impl Write + IsTerminal) -> io::Result<()> {
    let (mut from, mut line, is_screen) = (BufReader::new(from), Vec::new(), to.is_terminal());
    while from.by_ref().take(1 << 16).read_until(b'\n', &mut line)? > 0 {
        if is_screen {
            line = plain(&String::from_utf8_lossy(&line)).into();
        }
        to.write_all(&std::mem::take(&mut line))?;
    }
    to.flush()
}
