//! The process that runs a jail under `sandbox-exec`, and stays outside it, where the jail cannot signal it.
//!
//! Its stdin is the lifeline. When the other end closes, for whatever reason, every process in the jail is killed.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, exit};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::members::Members;
use super::{profile, sys};
use crate::lifeline::{self, Report};
use crate::placed::{ARGUMENT, Placed};
use crate::workspace::remove_all;

/// By its full path, which no `PATH` can redirect and nobody can write to.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Runs under the profile, and waits there until we have seen that we can find it.
const PAUSE: [&str; 4] = ["/bin/sh", "-c", r#"kill -s STOP $$ && exec "$@""#, "wave"];

/// The most that macOS takes as a limit. A process starts with 256, which a wide pipeline would use up.
const OPEN_FILES: u64 = 10_240;

/// Becomes a guard if this process was started as one. Call it before any thread exists.
pub fn run_if_asked() {
    crate::trial::run_if_asked();
    if std::env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT) {
        let lifeline = sys::take_stdin();
        match lifeline::read(&lifeline).and_then(|placed| guard(&lifeline, placed)) {
            Ok(code) => drop((&lifeline).write_all(&[code])),
            Err(error) => lifeline::complain(&lifeline, Report::Unavailable as u8, &error),
        }
        exit(0)
    }
    let limit = process::getrlimit(Resource::Nofile);
    let current = limit.current.map(|now| now.max(OPEN_FILES).min(limit.maximum.unwrap_or(u64::MAX)));
    process::setrlimit(Resource::Nofile, Rlimit { current, ..limit }).ok();
}

fn guard(lifeline: &UnixStream, mut placed: Placed) -> io::Result<u8> {
    let name = format!("wavelock.{:016x}", RandomState::new().hash_one(()));
    let own = user_directories(&name);
    placed.writable.extend(own.iter().cloned());
    let members = Members::marked(&name)?;
    let code = start(&placed, &name, &members).and_then(|child| attend(child, lifeline, &members));
    members.kill();
    for dir in own.iter().chain([&placed.stage]) {
        remove_all(dir).ok();
    }
    code
}

/// `mktemp`, `xcrun` and `clang` ignore `TMPDIR` and ask the system for the user's temporary and cache directories.
/// It answers with these, given `DIRHELPER_USER_DIR_SUFFIX`.
fn user_directories(suffix: &str) -> Vec<PathBuf> {
    // With no environment, this asks the system too.
    let Ok(temp) = std::env::temp_dir().canonicalize() else { return Vec::new() };
    let own = [temp.join(suffix), temp.with_file_name("C").join(suffix)];
    let own = own.into_iter().filter(|dir| std::fs::create_dir(dir).is_ok()).collect();
    // Without it, each step's first `git` would start `xcodebuild` to find the real one.
    std::fs::copy(temp.join("xcrun_db"), temp.join(suffix).join("xcrun_db")).ok();
    own
}

fn start(placed: &Placed, name: &str, members: &Members) -> io::Result<Child> {
    // A new session has no terminal. The leader of a group cannot begin one.
    process::setpgid(None, Some(process::getpgid(process::getppid())?))?;
    process::setsid()?;

    let confined = || {
        let mut command = Command::new(SANDBOX_EXEC);
        command.args(profile::arguments(placed, name)).current_dir(&placed.cwd);
        // Go would ask a service to verify certificates, and zsh would write to /tmp.
        command.env("SSL_CERT_FILE", "/etc/ssl/cert.pem");
        let temp = placed.env.iter().rfind(|(name, _)| name == "TMPDIR");
        command.envs(temp.map(|(_, dir)| ("TMPPREFIX", Path::new(dir).join("zsh"))));
        command.envs(placed.env.iter().cloned()).env("DIRHELPER_USER_DIR_SUFFIX", name);
        command
    };
    let mut child = confined().args(PAUSE).args(&placed.command).stdin(stdin(placed)?).spawn()?;
    let pid = Pid::from_child(&child);
    if !process::waitpid(Some(pid), WaitOptions::UNTRACED)?.is_some_and(|(_, status)| status.stopped()) {
        // Its complaint went where only a step's output is expected.
        let again = confined().args(["/bin/sh", "-c", "kill -s CONT $$"]).output()?;
        let said = String::from_utf8_lossy(&again.stderr);
        return Err(io::Error::other(format!("{SANDBOX_EXEC} failed ({}): {}", again.status, said.trim())));
    }
    if !members.include(pid) {
        child.kill()?;
        return Err(io::Error::other("this macOS does not say which processes are in a sandbox"));
    }
    process::kill_process(pid, Signal::CONT)?;
    Ok(child)
}

/// A file with no name, since it may hold a token.
fn stdin(placed: &Placed) -> io::Result<File> {
    let path = placed.stage.join("stdin");
    let file = File::create_new(&path)?;
    fs_err::remove_file(path)?;
    file.write_all_at(&placed.stdin, 0).map(|()| file)
}

fn attend(mut child: Child, mut lifeline: &UnixStream, members: &Members) -> io::Result<u8> {
    lifeline.write_all(&[Report::Started as u8])?;
    let (mut orders, members) = (lifeline.try_clone()?, members.clone());
    std::thread::spawn(move || {
        while orders.read_exact(&mut [0]).is_ok() {
            members.terminate();
        }
        members.kill();
    });
    let status = child.wait()?;
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()) as u8)
}
