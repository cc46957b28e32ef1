//! A workspace made ready for one process, and the mounts that show it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wavelock_core::{Pattern, RelPath};
use wavelock_sandbox::workspace::Workspace;
use wavelock_sandbox::{Access, Mount};

use super::spec::{PlacedMount, Setting};
use crate::repo::tree::Edits;
use crate::scratch::Scratch;
use crate::untrusted::Untrusted;
use crate::workshop::Workshop;

pub(crate) struct Chamber {
    /// The project's files.
    pub(super) workspace: Box<dyn Workspace>,
    /// The process's working directory: the workspace or, with mounts, a directory to hold them.
    pub(super) root: Untrusted,
    pub(super) git_dir: Untrusted,
    pub(super) scratch: Scratch,
    placed: Vec<PlacedMount>,
    pub(super) mounts: Vec<Mount>,
}

impl Chamber {
    pub(crate) fn open(workshop: &Workshop, setting: &Setting) -> Result<Self> {
        let (whole, commit) = (setting.mounts.is_empty(), &setting.work.commit);
        let workspace = if whole || setting.mounts.iter().any(|mount| mount.writable) {
            workshop.workspaces.writable(commit)?
        } else {
            workshop.workspaces.read_only(commit)?
        };
        let scratch = Scratch::new_in(workshop.scratch.path())?;
        let root = Untrusted::new(if whole { workspace.root().into() } else { scratch.path().join("root") });
        let git_dir = Untrusted::new(scratch.path().join("git"));
        let project = &workshop.repo.root;
        let mounts = vec![
            Mount::bind(root.root(), project, Access::Writable),
            Mount::bind(git_dir.root(), project.join(".git"), Access::Writable),
        ];
        let mut chamber = Self { workspace, root, git_dir, scratch, placed: setting.mounts.clone(), mounts };

        if whole {
            workshop.private_git.create(chamber.git_dir.root(), &setting.work, chamber.workspace.index())?;
            chamber.mounts.extend(workshop.private_git.history.iter().cloned());
            chamber.guard(&setting.protected, &RelPath::default(), project);
        } else {
            chamber.place_mounts(workshop, setting)?;
        }
        for dir in &setting.dirs {
            chamber.root.create_dirs(dir.as_ref())?;
        }
        for (path, digest) in &setting.files {
            chamber.root.place(path.as_ref(), &workshop.files.read(digest)?)?;
        }
        Ok(chamber)
    }

    fn place_mounts(&mut self, workshop: &Workshop, setting: &Setting) -> Result<()> {
        fs_err::create_dir(self.root.root())?;
        let project = &workshop.repo.root;
        for PlacedMount { source, target, writable, .. } in &setting.mounts {
            ensure!(
                self.project_files().find(source.as_ref()).is_some(),
                "cannot mount `{source}`: it is not among the project's files (ignored files and links are not)"
            );
            let absolute = Path::new("/").join(target);
            let is_free = |path: &PathBuf| {
                !workshop.view.collides(path)
                    && !path.starts_with("/run")
                    && !project.starts_with(path)
                    && !path.starts_with(project)
            };
            for place in [project.join(target)].into_iter().chain(Some(absolute).filter(is_free)) {
                let access = if *writable { Access::Writable } else { Access::ReadOnly };
                self.mounts.push(Mount::bind(below(self.workspace.root(), source), &place, access));
                if *writable {
                    self.guard(&setting.protected, source, &place);
                }
            }
        }

        // One commit of the writable files, so that `git diff` shows the step its own edits.
        let mut editable = Edits::new();
        if setting.mounts.iter().any(|mount| mount.writable) {
            for (path, entry) in workshop.plumbing.git.entries(&setting.work.commit)? {
                editable.extend(self.mounted_name(&path).map(|name| (name, Some(entry))));
            }
        }
        workshop.private_git.create_without_history(
            self.git_dir.root(),
            &setting.work,
            &editable,
            &workshop.plumbing,
        )
    }

    /// Mounts the protected paths within `source` read-only. That is early notice; the diff test is the wall.
    fn guard(&mut self, protected: &[Pattern], source: &RelPath, place: &Path) {
        let paths: Vec<_> = protected.iter().filter_map(Pattern::as_path).collect();
        let is_outermost =
            |path: &&RelPath| !paths.iter().any(|other| other != *path && path.below(other).is_some());
        for path in paths.iter().filter(is_outermost) {
            let inner = if source.below(path).is_some() { source } else { path };
            if let Some(rest) =
                inner.below(source).filter(|_| self.project_files().find(inner.as_ref()).is_some())
            {
                self.mounts.push(Mount::bind(
                    below(self.workspace.root(), inner),
                    below(place, &rest),
                    Access::ReadOnly,
                ));
            }
        }
    }

    pub(crate) fn project_files(&self) -> Untrusted {
        Untrusted::new(self.workspace.root())
    }

    /// Where a writable mount shows this file of the project.
    pub(super) fn mounted_name(&self, path: &Path) -> Option<PathBuf> {
        self.placed.iter().filter(|mount| mount.writable).find_map(|mount| {
            let rest = path.strip_prefix(&mount.source).ok()?;
            Some(Path::new(mount.target.as_str()).components().chain(rest.components()).collect())
        })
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

/// Like `join`, but leaves no trailing slash, which a file cannot have.
pub(crate) fn below(dir: &Path, path: &RelPath) -> PathBuf {
    if path.is_root() { dir.into() } else { dir.join(path) }
}
