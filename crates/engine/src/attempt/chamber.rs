//! A workspace made ready for one process, and the mounts that show it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use wavelock_core::{LAYOUT_DIRS, Pattern, RelPath};
use wavelock_sandbox::workspace::Workspace;
use wavelock_sandbox::{Access, Mount};

use super::shelf::{self, Loan};
use super::spec::{Attempt, Job, PlacedMount, Setting};
use crate::broker::{Reporter, Written};
use crate::dependencies::Installer;
use crate::repo::tree::Edits;
use crate::scratch::Scratch;
use crate::untrusted::Untrusted;
use crate::workshop::Workshop;

pub(crate) struct Chamber {
    loans: Vec<Loan>,
    /// The project's files.
    pub(crate) workspace: Box<dyn Workspace>,
    /// The process's working directory: the workspace or, with mounts, a directory to hold them.
    pub(crate) root: Untrusted,
    pub(crate) git_dir: Untrusted,
    pub(super) scratch: Scratch,
    placed: Vec<PlacedMount>,
    pub(super) mounts: Vec<Mount>,
    pub(super) written: Written,
}

impl Chamber {
    pub(crate) fn open(workshop: &Workshop, setting: &Setting) -> Result<Self> {
        Self::furnished(workshop, setting, Arc::new(drop), false)
    }

    /// An agent can start even if the manifests that it is given do not install, since it may be there to mend them.
    pub(crate) fn for_attempt(workshop: &Workshop, attempt: &Attempt, reporter: &Reporter) -> Result<Self> {
        let is_agent = matches!(attempt.job, Job::Agent(_));
        let chamber = Self::furnished(workshop, &attempt.mounted_setting(), reporter.clone(), is_agent)?;
        if is_agent && attempt.setting.work.commit == workshop.origin {
            workshop.outfitter.find_nested_in(workshop, chamber.workspace.index());
        }
        Ok(chamber)
    }

    fn furnished(workshop: &Workshop, setting: &Setting, reporter: Reporter, may_mend: bool) -> Result<Self> {
        let (commit, ignored_files) = (&setting.work.commit, &workshop.dependencies.ignored_files);
        let sees_all = setting.mounts.is_empty() || setting.mounts.iter().any(PlacedMount::is_whole_project);
        let command = workshop.plan.setup.command.as_deref().filter(|_| sees_all);
        let install =
            command.map(|command| Installer { workshop, reporter, command }.provide(commit, may_mend));
        let is_shared = !setting.mounts.is_empty()
            && setting.mounts.iter().all(|mount| !mount.writable)
            && ignored_files.is_empty();
        let workspace = match install.transpose()?.flatten() {
            Some(install) => workshop.workspaces.installed(commit, &install)?,
            None if is_shared => workshop.workspaces.read_only(commit)?,
            None => workshop.workspaces.writable(commit)?,
        };
        ignored_files.place(&Untrusted::new(workspace.root()))?;
        Self::around(workshop, setting, workspace)
    }

    pub(crate) fn around(
        workshop: &Workshop,
        setting: &Setting,
        workspace: Box<dyn Workspace>,
    ) -> Result<Self> {
        let (whole, has_mounts) = (setting.mounts.is_empty(), workshop.host.sandbox.has_mounts());
        // A repository without history holds a copy of the writable files, which may be too much for memory.
        let scratch = match !has_mounts || setting.mounts.iter().any(|mount| mount.writable) {
            true => Scratch::new_in(workshop.scratch.path())?,
            false => {
                Scratch::new_in(&wavelock_sandbox::memory(&workshop.launcher)?)?.bound_for(&workshop.litter)
            }
        };
        let root = Untrusted::new(if whole { workspace.root().into() } else { scratch.path().join("root") });
        let git_dir = Untrusted::new(scratch.path().join("git"));
        let project = &workshop.repo.root;
        let mut mounts = vec![
            Mount::bind(root.root(), project, Access::Writable),
            Mount::bind(git_dir.root(), project.join(".git"), Access::Writable),
        ];
        mounts.extend(workspace.home().map(|home| Mount::bind(home, &workshop.view.home, Access::Writable)));
        let mut chamber = Self {
            loans: Vec::new(),
            written: Written::default(),
            workspace,
            root,
            git_dir,
            scratch,
            placed: setting.mounts.clone(),
            mounts,
        };

        if whole {
            workshop.private_git.create(
                chamber.git_dir.root(),
                &setting.work,
                chamber.workspace.index(),
                &workshop.plumbing,
            )?;
            chamber.mounts.extend(workshop.private_git.history());
            if !has_mounts {
                // As a file of the jail's, it is made to say where the history really is.
                let alternates = "objects/info/alternates";
                let content = fs_err::read(chamber.git_dir.root().join(alternates))?;
                chamber.mounts.push(Mount::file(project.join(".git").join(alternates), content));
            }
            chamber.guard(&setting.protected, &RelPath::default(), project);
        } else {
            chamber.place_mounts(workshop, setting)?;
        }
        chamber.loans = shelf::furnish(workshop, &chamber.root, &setting.files)?;
        if whole && has_mounts {
            chamber.loans.push(shelf::lend_mount_point(workshop, &chamber.root, ".git"));
        }
        for dir in &setting.dirs {
            chamber.root.create_dirs(dir.as_ref())?;
        }

        Ok(chamber)
    }

    fn place_mounts(&mut self, workshop: &Workshop, setting: &Setting) -> Result<()> {
        fs_err::create_dir(self.root.root())?;
        let project = &workshop.repo.root;
        for mount @ PlacedMount { source, target, writable, .. } in &setting.mounts {
            ensure!(
                self.project_files().find(source.as_ref()).is_some(),
                "cannot mount `{source}`: it is not among the project's files (ignored files and links are not)"
            );
            let absolute = Path::new("/").join(target);
            let is_free = |path: &PathBuf| {
                workshop.host.sandbox.has_mounts()
                    && !workshop.view.collides(path)
                    && !path.starts_with("/run")
                    && !project.starts_with(path)
                    && !path.starts_with(project)
            };
            for place in [project.join(target)].into_iter().chain(Some(absolute).filter(is_free)) {
                let access = if *writable { Access::Writable } else { Access::ReadOnly };
                let shown = self.shown_by(mount);
                if mount.only.is_some() {
                    let frame = self.scratch.path().join(format!("frame-{}", self.mounts.len()));
                    fs_err::create_dir(&frame)?;
                    for file in &shown {
                        Untrusted::new(&frame).place(file.as_ref(), b"")?;
                    }
                    // Read-only, because a new file there would be in no workspace, and so be lost.
                    self.mounts.push(Mount::bind(frame, &place, Access::ReadOnly));
                }
                for path in &shown {
                    let (source, place) = (source.join(path), below(&place, path));
                    self.mounts.push(Mount::bind(below(self.workspace.root(), &source), &place, access));
                    if *writable {
                        self.guard(&setting.protected, &source, &place);
                    }
                }
            }
        }
        self.link_virtual_environment()?;

        // One commit of the writable files, so that `git diff` shows the step its own edits.
        let mut editable = Edits::new();
        if setting.mounts.iter().any(|mount| mount.writable) {
            for (path, entry) in workshop.plumbing.git.entries(&setting.work.commit)? {
                editable.extend(mounted_name(&self.placed, &path).map(|name| (name, Some(entry))));
            }
        }
        workshop.private_git.create_without_history(
            self.git_dir.root(),
            &setting.work,
            &editable,
            &workshop.plumbing,
        )
    }

    /// What a mount shows, as paths from its source.
    fn shown_by(&self, mount: &PlacedMount) -> Vec<RelPath> {
        let is_file = |path: &&RelPath| {
            !path.is_root()
                && self
                    .project_files()
                    .find(mount.source.join(path).as_ref())
                    .is_some_and(|found| found.is_file())
        };
        mount
            .only
            .as_ref()
            .map_or_else(|| vec![RelPath::default()], |only| only.iter().filter(is_file).cloned().collect())
    }

    /// Python's installs hold absolute paths, which must lead to the project wherever it is mounted.
    fn link_virtual_environment(&self) -> Result<()> {
        let has_one =
            self.workspace.home().is_some() && self.project_files().find(".venv".as_ref()).is_some();
        let Some(mount) = self.placed.iter().find(|mount| has_one && mount.is_whole_project()) else {
            return Ok(());
        };
        for entry in fs_err::read_dir(self.workspace.root())? {
            let name = entry?.file_name();
            let is_taken = LAYOUT_DIRS.iter().chain(&[".git"]).any(|dir| name == *dir)
                || self.placed.iter().any(|other| other.target.as_ref().starts_with(&name));
            if !is_taken && self.project_files().find(name.as_ref()).is_some_and(|found| found.is_dir()) {
                fs_err::os::unix::fs::symlink(
                    mount.target.as_ref().join(&name),
                    self.root.root().join(&name),
                )?;
            }
        }
        Ok(())
    }

    /// Mounts the protected paths within `source` read-only. That is early notice; the diff test is the wall.
    fn guard(&mut self, protected: &[Pattern], source: &RelPath, place: &Path) {
        let within = |path: RelPath| {
            let inner = if source.below(&path).is_some() { source.clone() } else { path };
            Some((inner.below(source)?, self.project_files().find(inner.as_ref()).map(|_| inner)?))
        };
        let present: BTreeSet<_> = protected.iter().filter_map(Pattern::as_path).filter_map(within).collect();
        for (rest, path) in &present {
            if !present.iter().any(|(_, other)| other != path && path.below(other).is_some()) {
                self.mounts.push(Mount::bind(
                    below(self.workspace.root(), path),
                    below(place, rest),
                    Access::ReadOnly,
                ));
            }
        }
    }

    pub(crate) fn project_files(&self) -> Untrusted {
        Untrusted::new(self.workspace.root())
    }

    /// The directory, and the path in it, behind a path as the process sees it.
    pub(super) fn locate(&self, path: &RelPath) -> (Untrusted, RelPath) {
        let mounted = self.placed.iter().filter_map(|mount| Some((mount, path.below(&mount.target)?)));
        match mounted.max_by_key(|(mount, _)| mount.target.as_str().len()) {
            Some((mount, rest)) => (self.project_files(), mount.source.join(&rest)),
            None => (Untrusted::new(self.root.root()), path.clone()),
        }
    }
}

impl PlacedMount {
    fn is_whole_project(&self) -> bool {
        self.source.is_root() && self.only.is_none()
    }
}

/// Where a writable mount shows this file of the project.
pub(super) fn mounted_name(mounts: &[PlacedMount], path: &Path) -> Option<PathBuf> {
    mounts.iter().filter(|mount| mount.writable).find_map(|mount| {
        let is_shown = |rest: &&Path| {
            mount.only.as_ref().is_none_or(|only| only.iter().any(|file| file.as_ref() == *rest))
        };
        let rest = path.strip_prefix(&mount.source).ok().filter(is_shown)?;
        Some(Path::new(mount.target.as_str()).components().chain(rest.components()).collect())
    })
}

/// Like `join`, but leaves no trailing slash, which a file cannot have.
pub(crate) fn below(dir: &Path, path: &RelPath) -> PathBuf {
    if path.is_root() { dir.into() } else { dir.join(path) }
}
