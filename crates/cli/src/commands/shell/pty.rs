//! An interactive shell. It gets a pseudo-terminal of its own, and we carry bytes to and from the user's.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;

use anyhow::Result;
use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{self, OptionalActions, Termios};
use signal_hook::consts::SIGWINCH;
use signal_hook::iterator::Signals;
use wavelock_engine::shell::Console;

use super::sieve::Sieve;
use crate::context::Context;
use crate::terminal::{Modes, forget_typing, plain};

/// Undoes what a program that was killed may have left on: colours, a hidden cursor, mouse and paste reports.
const RESET: &str = "\x1b[0m\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l";

type Tell = Box<dyn Fn(String) + Send + Sync>;

pub(super) fn attend<T>(context: &Context, shell: impl FnOnce(Console, Tell) -> Result<T>) -> Result<T> {
    let near = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?);
    fcntl_setfd(&near, FdFlags::CLOEXEC).and(grantpt(&near)).and(unlockpt(&near))?;
    let device = ptsname(&near, Vec::new())?.into_string()?;
    let far = rustix::fs::open(&device, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    termios::tcsetattr(&far, OptionalActions::Now, &termios::tcgetattr(io::stdout())?)?;

    let (mut resizes, sized) = (Signals::new([SIGWINCH])?, near.try_clone()?);
    let resize = move || termios::tcsetwinsize(&sized, termios::tcgetwinsize(io::stdout())?);
    resize()?;
    thread::spawn(move || resizes.forever().try_for_each(|_| resize()));

    let kind = context.host.env.get("TERM").map_or("dumb", String::as_str).into();
    let tell = |text: String| eprint!("\r{}\r\n", plain(&text).replace('\n', "\r\n"));
    thread::scope(|scope| {
        scope.spawn(|| relay(&near));
        // Once this is closed too, the relay reads the last output and ends.
        let _far = far;
        shell(Console::Terminal { device: device.into(), kind }, Box::new(tell))
    })
}

/// The keyboard is taken over only when the shell first speaks. Until then, Ctrl-C stops an install.
fn relay(mut near: &File) -> Result<()> {
    let (mut sieve, mut buffer, mut raw) = (Sieve::default(), [0; 8192], None);
    while let Ok(length @ 1..) = near.read(&mut buffer) {
        if raw.is_none() {
            raw = Some(Modes::set(Termios::make_raw)?);
            let mut keys = near.try_clone()?;
            // Never joined, because it waits for a key.
            thread::spawn(move || io::copy(&mut io::stdin(), &mut keys));
        }
        io::stdout().write_all(&sieve.pass(&buffer[..length]))?;
        io::stdout().flush()?;
    }
    write!(io::stdout(), "{RESET}")?;
    io::stdout().flush()?;
    // The terminal's answers to a program's queries must not reach the user's own shell.
    forget_typing();
    Ok(())
}

/// Inside the sandbox: makes the pseudo-terminal ours, which gives the shell job control and Ctrl-C.
pub(super) fn become_shell(program: &str) -> anyhow::Error {
    let attempt = || -> Result<Infallible> {
        setsid()?;
        let terminal = io::stdin().as_fd().try_clone_to_owned()?;
        ioctl_tiocsctty(&terminal)?;
        let mut command = Command::new(program);
        command.stdin(terminal.try_clone()?).stdout(terminal.try_clone()?).stderr(terminal);
        Err(command.env("PS1", "(wave shell) $ ").exec().into())
    };
    let Err(error) = attempt();
    error
}
