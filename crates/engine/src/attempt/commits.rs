//! The diff test for commits that an agent made itself, which are kept or pushed only unchanged.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use wavelock_core::{Breach, RelPath, Violation, WriteRules, flows};

use super::chamber::mounted_name;
use super::secrets::Scanner;
use super::spec::{Attempt, Setting};
use crate::repo::agent_commits::Quarantine;
use crate::repo::lfs::Pointer;
use crate::repo::objects::can_check_out;
use crate::repo::plumbing::Filter;
use crate::repo::tree::{Entry, LINK, SUBMODULE, path_of};
use crate::workshop::Workshop;

pub(crate) struct Commits<'a> {
    pub(crate) workshop: &'a Workshop,
    pub(crate) attempt: &'a Attempt,
    /// Where the step's files are.
    pub(crate) root: &'a Path,
}

impl Attempt {
    pub(crate) fn artifact_paths(&self) -> Vec<RelPath> {
        self.artifacts.iter().filter_map(|artifact| artifact.path.clone()).collect()
    }

    /// A fetched branch keeps its name even if the user has one of that name, which publishing leaves alone.
    pub(super) fn may_take(&self, workshop: &Workshop, name: &str, is_fetched: bool) -> Result<bool> {
        let repo = &workshop.repo;
        Ok(name != self.setting.work.branch()
            && !workshop.broker.secrets.is_added(b"", name.as_bytes())
            && repo.is_branch_name(name)?
            && (is_fetched || repo.branch_tip(name)?.is_none()))
    }

    pub(super) fn asks_for_commit(&self, path: &Path) -> bool {
        let name = mounted_name(&self.setting.mounts, path).unwrap_or(path.into());
        let mut asking = self.artifacts.iter().filter(|artifact| artifact.commit);
        asking.any(|artifact| artifact.path.as_ref().is_some_and(|own| own.as_ref() == name))
    }

    pub(super) fn is_never_kept(&self, workshop: &Workshop, path: &Path) -> bool {
        path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
            || workshop.dependencies.ignored_files.contains(path)
            || self.policy.is_state(path)
    }
}

impl Setting {
    /// A file is judged by both its names. With mounts, only one that a writable mount shows can have changed.
    pub(super) fn judge(&self, path: &Path, rules: &WriteRules) -> Option<Breach> {
        match mounted_name(&self.mounts, path) {
            Some(mounted) => rules.judge(&[path, &mounted]),
            None => rules.judge(&[path]).or((!self.mounts.is_empty()).then_some(Breach::OutOfScope)),
        }
    }
}

impl Commits<'_> {
    /// Takes those up to `tip` into the repository if each passes, and returns the paths that they touch.
    pub(crate) fn admit(
        &self,
        held: &Quarantine,
        tip: &str,
        rules: &WriteRules,
    ) -> Result<BTreeSet<PathBuf>> {
        let Self { workshop: Workshop { plumbing, broker, .. }, attempt, root } = *self;
        let edits = held.edits(&attempt.setting.work.commit, tip)?;
        let ident = plumbing.git.run(["var", "GIT_AUTHOR_IDENT"]).text()?;
        let range = format!("{}..{tip}", attempt.setting.work.commit);
        let people = held.git.run(["log", "--format=%an <%ae>%n%cn <%ce>", &range]).text()?;
        // Git trims punctuation from the ends of a name.
        let plain = |person: &str| person.replace(['.', ',', ':', ';', '"', '\'', '\\', ' '], "");
        ensure!(
            people.lines().all(|person| plain(&ident).starts_with(&plain(person))),
            "each must have the author and committer that git had at the start; use `git commit --amend --reset-author`"
        );
        let filtered = plumbing.filtered(root, edits.iter().map(|(path, _)| path.as_path()))?;
        for (path, entry) in &edits {
            ensure!(
                !attempt.is_never_kept(self.workshop, path)
                    && (!flows(path) || attempt.asks_for_commit(path)),
                "{} is never committed",
                path.display()
            );
            let unsound = || entry.as_ref().and_then(|entry| flaw(held, path, entry));
            let is_filtered = filtered.get(path) == Some(&Filter::Other);
            let breach = attempt.setting.judge(path, rules).or(is_filtered.then_some(Breach::Filtered));
            if let Some(breach) = breach.or_else(unsound) {
                bail!("{}", Violation { path: path.display().to_string(), breach });
            }
        }
        let scanner = Scanner::new(&broker.secrets, &plumbing.git, attempt)?;
        ensure!(!scanner.is_in_commits(&held.git, tip, &edits)?, "one of them holds a secret");
        if let Some(store) = &plumbing.lfs {
            let mut new = Vec::new();
            for (path, entry) in edits.iter().filter(|(path, _)| filtered.contains_key(path)) {
                let Some(entry) = entry.as_ref().filter(|entry| entry.is_file()) else { continue };
                let blob =
                    held.git.read_files(std::slice::from_ref(&entry.id))?.pop().flatten().unwrap_or_default();
                let pointer = Pointer::parse(&blob);
                if !blob.is_empty() && !pointer.as_ref().is_some_and(|pointer| store.has(pointer)) {
                    new.push(large_file(held, path, pointer, &scanner)?);
                }
            }
            new.iter().try_for_each(|file| store.add(file).map(drop))?;
        }
        held.admit(plumbing)?;
        Ok(edits.into_iter().map(|(path, _)| path).collect())
    }
}

/// Where the step's own LFS store has the content that was committed as `path`.
fn large_file(
    held: &Quarantine,
    path: &Path,
    pointer: Option<Pointer>,
    scanner: &Scanner,
) -> Result<PathBuf> {
    let git_dir = held.git_dir.as_ref().with_context(|| {
format!("a step cannot push new LFS content, as in {path:?}; finish without pushing, and `wave land --pr` can send it")
})?;
    let pointer = pointer.context("it was committed without LFS")?;
    let place = Path::new("lfs").join(pointer.place());
    let file = git_dir.find(&place).map(|_| git_dir.root().join(place)).context("its content is missing")?;
    let content = fs_err::read(&file)?;
    ensure!(Pointer::to(&content[..], std::io::sink())? == pointer, "its content is damaged");
    ensure!(!scanner.is_added(path, &content)?, "one of them holds a secret");
    Ok(file)
}

fn flaw(held: &Quarantine, path: &Path, entry: &Entry) -> Option<Breach> {
    match &*entry.mode {
        mode if !can_check_out(path, mode == LINK) => Some(Breach::BadName),
        LINK => {
            let target = held.git.run(["cat-file", "blob", &entry.id]).bytes();
            target.map_or(true, |to| leaves_project(path, &path_of(&to))).then_some(Breach::LinkLeavesProject)
        }
        mode => (mode == SUBMODULE).then_some(Breach::InsideSubmodule),
    }
}

/// Whether a link could show the user a file outside their project, or inside `.git`, once it lands.
/// `..` is accepted only at the start: after a name, it would climb from wherever that name leads.
pub(super) fn leaves_project(link: &Path, to: &Path) -> bool {
    let parts = || to.components().filter(|part| *part != Component::CurDir);
    let climbs = parts().take_while(|part| *part == Component::ParentDir).count();
    let is_plain =
        |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    climbs >= link.components().count() || !parts().skip(climbs).all(is_plain)
}
