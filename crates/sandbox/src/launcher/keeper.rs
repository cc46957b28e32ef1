//! The process that holds a workspace's overlays, in namespaces of its own, until its stdin closes.
//!
//! Others reach the files as `/proc/PID/root/PATH`. A jail cannot mount from there, and git resolves such a
//! path to the wrong place, so both join the keeper's namespaces and use `PATH`.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::mount::{MountFlags, mount};
use rustix::thread::{UnshareFlags, move_into_link_name_space};

use super::{context, enter_namespaces, renames, sys};
use crate::Mount;

pub(super) const ARGUMENT: &str = "__keep-workspace";

pub(crate) struct Keeper(Child);

impl Keeper {
    /// Mounts an overlay at each target with its options. Paths in both are relative to `dir`.
    pub(crate) fn start(executable: &Path, dir: &Path, overlays: &[[String; 2]]) -> io::Result<Self> {
        let mut command = Command::new(executable);
        command.arg(ARGUMENT).args(overlays.iter().flatten()).env_clear().current_dir(dir).process_group(0);
        let mut keeper =
            Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        match io::read_to_string(keeper.0.stdout.take().expect("piped"))?.as_str() {
            "mounted" => Ok(keeper),
            reason => Err(io::Error::other(format!("cannot mount the workspace: {reason}"))),
        }
    }

    /// The path from here to what the keeper sees at `path`.
    pub(crate) fn reach(&self, path: &Path) -> PathBuf {
        Path::new(&format!("/proc/{}/root", self.0.id())).join(path.strip_prefix("/").unwrap_or(path))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        self.0.wait().ok();
    }
}

pub(super) fn keep() {
    let answer = mount_all().map_or_else(|error| error.to_string(), |()| "mounted".into());
    let told = io::stdout().write_all(answer.as_bytes()).and_then(|()| io::stdout().flush());
    sys::close_all_but_stdin();
    told.and_then(|()| io::stdin().read(&mut [0])).ok();
}

fn mount_all() -> io::Result<()> {
    enter_namespaces(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    // Without this, no directory of a lower layer could be renamed, so the overlay would be of no use.
    renames::intercept()?;
    let arguments: Vec<_> = std::env::args().skip(2).collect();
    for [target, options] in arguments.as_chunks().0 {
        let options = CString::new(format!("userxattr,{options}"))?;
        mount("overlay", target, "overlay", MountFlags::NOSUID | MountFlags::NODEV, &*options)
            .map_err(|error| context("mount an overlay", error))?;
    }
    Ok(())
}

/// The keeper's directory in `/proc`, and the path as the keeper sees it.
fn split(path: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut parts = path.strip_prefix("/proc").ok()?.iter();
    let process = Path::new("/proc").join(parts.next()?);
    Some((process, Path::new("/").join(parts.as_path().strip_prefix("root").ok()?)))
}

fn namespaces_of(process: &Path) -> io::Result<[File; 2]> {
    Ok([File::open(process.join("ns/user"))?, File::open(process.join("ns/mnt"))?])
}

fn join(namespaces: &[File; 2]) -> io::Result<()> {
    Ok(namespaces.iter().try_for_each(|namespace| move_into_link_name_space(namespace.as_fd(), None))?)
}

/// Joins the keeper of any of these mounts' sources, and says whether there was one.
pub(super) fn join_for(mounts: &mut [Mount]) -> io::Result<bool> {
    let mut keeper = None;
    for mount in mounts {
        if let Mount::Bind { source, .. } = mount
            && let Some((process, inner)) = split(source)
        {
            *source = inner;
            if keeper.get_or_insert_with(|| process.clone()) != &process {
                return Err(io::Error::other("a jail cannot show two overlay workspaces"));
            }
        }
    }
    keeper.map_or(Ok(false), |process| join(&namespaces_of(&process)?).map(|()| true))
}

/// Like `current_dir`, for a directory that may be in a workspace.
pub fn start_in<'a>(command: &'a mut Command, dir: &Path) -> &'a mut Command {
    let Some((process, inner)) = split(dir) else { return command.current_dir(dir) };
    let inner = CString::new(inner.into_os_string().into_encoded_bytes());
    let way = namespaces_of(&process).ok().zip(inner.ok());
    sys::before_exec(command, move || {
        let (namespaces, inner) = way.as_ref().ok_or(rustix::io::Errno::NOENT)?;
        join(namespaces)?;
        Ok(rustix::process::chdir(&**inner)?)
    })
}
