//! Builds the jail's file system from nothing.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, fstat, mkdirat, openat, openat2, symlinkat, unlinkat,
};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, fsconfig_create,
    fsconfig_set_string, fsmount, fsopen, move_mount, open_tree, unmount,
};
use rustix::process::{chdir, fchdir, geteuid, pivot_root};

use super::{context, sys};
use crate::{Access, Jail, Mount};

const PLAIN: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
const LOCATE: OFlags = OFlags::PATH.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub(super) struct Root(OwnedFd);

impl Root {
    pub(super) fn new() -> io::Result<Self> {
        let root = Self(new_file_system("tmpfs", &[("mode", "755")], PLAIN)?);
        // Stacked on the old root, which paths still resolve in, so it hides no source.
        move_mount(&root.0, "", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;

        // Root owns the kernel's settings in /proc, and could change them without any capability.
        let guard = if geteuid().is_root() { READ_ONLY } else { MountAttrFlags::empty() };
        let proc =
            new_file_system("proc", &[], PLAIN | guard).map_err(|error| context("mount /proc", error))?;
        root.attach(&proc, Path::new("/proc"))?;
        let terminals = new_file_system("devpts", &[("ptmxmode", "666")], MountAttrFlags::MOUNT_ATTR_NOSUID)?;
        root.attach(&terminals, Path::new("/dev/pts"))?;
        Ok(root)
    }

    pub(super) fn fill(&self, mounts: &[Mount]) -> io::Result<()> {
        let mut ordered: Vec<_> = mounts.iter().collect();
        ordered.sort_by_key(|mount| mount.target().components().count());
        for mount in ordered {
            self.add(mount)
                .map_err(|error| context(&format!("mount {}", mount.target().display()), error))?;
        }
        Ok(())
    }

    pub(super) fn enter(self) -> io::Result<()> {
        sys::restrict_mount(&self.0, READ_ONLY, false)?;
        fchdir(&self.0)?;
        pivot_root(".", ".").map_err(|error| context("switch to the new root", error))?;
        unmount(".", UnmountFlags::DETACH)?;
        Ok(chdir("/")?)
    }

    fn add(&self, mount: &Mount) -> io::Result<()> {
        match mount {
            Mount::Bind { source, target, access } => {
                let source = openat2(
                    CWD,
                    source,
                    OFlags::PATH | OFlags::CLOEXEC,
                    Mode::empty(),
                    ResolveFlags::NO_SYMLINKS,
                )?;
                let flags = OpenTreeFlags::OPEN_TREE_CLONE
                    | OpenTreeFlags::OPEN_TREE_CLOEXEC
                    | OpenTreeFlags::AT_RECURSIVE
                    | OpenTreeFlags::AT_EMPTY_PATH;
                let tree = open_tree(&source, "", flags)?;
                let limits = match access {
                    Access::ReadOnly => PLAIN | READ_ONLY,
                    Access::Writable => PLAIN,
                    Access::Device => MountAttrFlags::MOUNT_ATTR_NOSUID | READ_ONLY,
                };
                sys::restrict_mount(&tree, limits, true)?;
                self.attach(&tree, target)
            }
            Mount::Private(target) => {
                // By default it would be full at half of the memory, before the limit that a user can see and set.
                self.attach(&new_file_system("tmpfs", &[("mode", "700"), ("size", "100%")], PLAIN)?, target)
            }
            Mount::File { target, content } => {
                let (parent, name) = self.parent_of(target)?;
                unlinkat(&parent, name, AtFlags::empty()).ok();
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                std::fs::File::from(openat(parent, name, flags, Mode::from(0o755))?).write_all(content)
            }
            Mount::Link { target, to } => {
                let (parent, name) = self.parent_of(target)?;
                unlinkat(&parent, name, AtFlags::empty()).ok();
                Ok(symlinkat(to, parent, name)?)
            }
        }
    }

    fn attach(&self, tree: &OwnedFd, target: &Path) -> io::Result<()> {
        let (parent, name) = self.parent_of(target)?;
        let point = if FileType::from_raw_mode(fstat(tree)?.st_mode).is_dir() {
            directory(&parent, name)?
        } else {
            match openat(&parent, name, LOCATE, Mode::empty()) {
                Err(Errno::NOENT) => {
                    openat(&parent, name, OFlags::CREATE | OFlags::CLOEXEC, Mode::from(0o644))?
                }
                existing => existing?,
            }
        };
        let by_descriptor = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(move_mount(tree, "", point, "", by_descriptor)?)
    }

    /// Walks to the directory that holds `target`, creating what is missing and following no link.
    fn parent_of<'a>(&self, target: &'a Path) -> io::Result<(OwnedFd, &'a Path)> {
        let name = target.file_name().ok_or(io::ErrorKind::InvalidInput)?;
        let parent = Path::new(".").join(
            target.parent().and_then(|dir| dir.strip_prefix("/").ok()).ok_or(io::ErrorKind::InvalidInput)?,
        );
        let strictly = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
        if let Ok(found) = openat2(&self.0, parent, LOCATE | OFlags::DIRECTORY, Mode::empty(), strictly) {
            return Ok((found, name.as_ref()));
        }
        let mut current = self.0.try_clone()?;
        for component in target.parent().into_iter().flat_map(Path::components) {
            match component {
                Component::RootDir => {}
                Component::Normal(name) => current = directory(&current, name.as_ref())?,
                _ => return Err(io::ErrorKind::InvalidInput.into()),
            }
        }
        Ok((current, name.as_ref()))
    }
}

/// A `HOME` that outlasts the jail must not keep the files that were put there for this process alone.
pub(super) fn take_back_from_home(jail: &Jail) {
    let Some((_, home)) = jail.env.iter().rfind(|(name, _)| name == "HOME") else { return };
    let is_placed = |mount: &&Mount| matches!(mount, Mount::File { .. } | Mount::Link { .. });
    for path in jail.mounts.iter().filter(is_placed).map(Mount::target).filter(|path| path.starts_with(home))
    {
        let around = jail.mounts.iter().filter(|mount| !is_placed(mount) && path.starts_with(mount.target()));
        let nearest = around.max_by_key(|mount| mount.target().components().count());
        if matches!(nearest, Some(Mount::Bind { target, .. }) if target == Path::new(home)) {
            std::fs::remove_file(path).ok();
        }
    }
}

fn directory(parent: &OwnedFd, name: &Path) -> rustix::io::Result<OwnedFd> {
    let locate = || openat(parent, name, LOCATE | OFlags::DIRECTORY, Mode::empty());
    match locate() {
        Err(Errno::NOENT) => mkdirat(parent, name, Mode::from(0o755)).and_then(|()| locate()),
        existing => existing,
    }
}

fn new_file_system(kind: &str, options: &[(&str, &str)], limits: MountAttrFlags) -> io::Result<OwnedFd> {
    let builder = fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        fsconfig_set_string(&builder, *key, *value)?;
    }
    fsconfig_create(&builder)?;
    Ok(fsmount(&builder, FsMountFlags::FSMOUNT_CLOEXEC, limits)?)
}
