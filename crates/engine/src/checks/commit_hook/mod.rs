//! Runs the repository's `pre-commit` hook with the run's whole change staged, and keeps what it reformats.

mod freeze;
mod rules;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::approval::{Hold, HoldKind};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::Evidence;
use wavelock_core::plan::CommitHook;
use wavelock_core::{Commit, Failure, Pattern, Policy, RelPath, Work, WriteRules};
use wavelock_sandbox::{Access, Mount};

use super::{Bench, Judged, work_of};
use crate::attempt::{Chamber, Resolver, Setting};
use crate::repo::tree::Edits;
use crate::runtimes;
use crate::scratch::Scratch;
use crate::text::head;
use crate::untrusted::Untrusted;
use crate::workshop::Workshop;

const HOOK: &str = "pre-commit";
const OPT_OUT: &str = "set `project.commit_hooks: false` in wave.yaml";

/// One formatter's output may need another's.
const MAX_ROUNDS: usize = 3;

const CODE: &str = r#"git reset -q --soft "$1" && GIT_INDEX_FILE=.git/index GIT_EDITOR=: "$2""#;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CommitHookCheck {
    setting: Setting,
    dir: Option<RelPath>,
    files: BTreeMap<RelPath, String>,
    /// The project's file to which the hook is a link.
    target: Option<RelPath>,
    message: String,
}

impl CommitHookCheck {
    pub(super) fn new(resolver: &Resolver, hook: &CommitHook) -> Result<Self> {
        let Resolver { run, node, workshop } = resolver;
        let mut setting = Setting::new(resolver, work_of(node)?.clone(), node.step.timeout)?;
        // Nothing of a protected file is kept, but a hook may stop if it cannot write one.
        setting.protected.clear();
        setting.files.clear();
        let files = hook.files.iter().map(|(path, text)| (path.clone(), run.plan().texts[text].clone()));
        let mark = if run.start().simulated { "[simulated] " } else { "" };
        let message = format!("{mark}Apply the pre-commit hook\n\nWave-Run: {}\n", run.start().run);
        let inside = |path: &String| {
            RelPath::new(Path::new(path).strip_prefix(&workshop.repo.root).ok()?.to_str()?).ok()
        };
        let target = hook.target.as_ref().and_then(inside);
        Ok(Self { setting, dir: hook.dir.clone(), files: files.collect(), target, message })
    }

    pub(super) fn run(&self, bench: &Bench) -> Result<Judged> {
        let (Workshop { plumbing, repo, run, .. }, first) = (bench.workshop, &self.setting.work);
        let (mut work, mut rewritten) = (first.clone(), Edits::new());
        for round in 1..=MAX_ROUNDS {
            let (failure, edits) = self.round(bench, &work, Edits::new(), &format!("{round}."))?;
            if let Some(failure) = failure.filter(|_| edits.is_empty()) {
                let reason = format!(
                    "the repository's hook {}\nMend what it objects to. To do without it, the user can {OPT_OUT}.",
                    failure.message
                );
                return Ok(Verdict::Failed(reason).into());
            } else if edits.is_empty() {
                let verdict = self.by_earlier_settings(bench, &work)?;
                if rewritten.is_empty() {
                    return Ok(verdict.into());
                }
                repo.pin(run, &work.commit)?;
                let evidence = Evidence::saying(format!("it rewrote {}", names(&rewritten)));
                return Ok(Judged {
                    verdict,
                    evidence: Some(Evidence { amended: Some(work.commit), ..evidence }),
                });
            }
            rewritten.extend(edits);
            work.commit = plumbing.commit(&first.commit, &first.commit, &rewritten, &self.message)?;
        }
        let reason = format!(
            "the repository's hook rewrites {} every time it runs; the user can {OPT_OUT}",
            names(&rewritten)
        );
        Ok(Verdict::Failed(reason).into())
    }

    /// Holds work that passes only because it changed what the hook's tools look for.
    fn by_earlier_settings(&self, bench: &Bench, work: &Work) -> Result<Verdict> {
        let settings = rules::of_linters(&bench.workshop.plumbing, work)?;
        let details =
            vec![format!("the pre-commit hook passes only with the changes to {}", names(&settings))];
        if settings.is_empty() || self.round(bench, work, settings, "original.")?.0.is_none() {
            return Ok(Verdict::Passed);
        }
        Ok(Verdict::Doubtful(Hold { kind: HoldKind::Protected, details }))
    }

    /// Why the hook failed on `work` with these `settings`, if it did, and those of its edits that may be kept.
    fn round(
        &self,
        bench: &Bench,
        work: &Work,
        settings: Edits,
        label: &str,
    ) -> Result<(Option<Failure>, Edits)> {
        let (workshop, plumbing) = (bench.workshop, &bench.workshop.plumbing);
        let text = &self.files[&RelPath::new(HOOK)?];
        let mut changed = plumbing.git.edits(&work.line.origin, &work.commit)?;
        let mut setting = self.setting.clone();
        let judged = &mut setting.work;
        judged.commit = plumbing.commit(&work.commit, &work.commit, &settings, "")?;
        let places: Vec<_> = self.dir.iter().chain(&self.target).collect();
        let restored = rules::of_hook(plumbing, judged, &places, text)?;
        changed.retain(|path, _| !restored.contains_key(path));
        judged.commit = plumbing.commit(&judged.commit, &judged.commit, &restored, "")?;

        let (chamber, scratch) =
            (Chamber::open(workshop, &setting)?, Scratch::new_in(workshop.scratch.path())?);
        let mut invocation = runtimes::shell(CODE);
        let dir = match &self.dir {
            Some(dir) => {
                self.install(&chamber.project_files(), dir)?;
                dir.as_str()
            }
            None => {
                // A script may look for its fellows beside the file that the link leads to.
                fs_err::create_dir(scratch.path().join("hooks"))?;
                if let Some(target) =
                    self.target.as_ref().filter(|path| chamber.project_files().find(path.as_ref()).is_some())
                {
                    fs_err::os::unix::fs::symlink(
                        workshop.repo.root.join(target),
                        scratch.path().join("hooks").join(HOOK),
                    )?;
                }
                self.install(&Untrusted::new(scratch.path()), &RelPath::new("hooks")?)?;
                let place = workshop.repo.root.join(".git/hooks");
                invocation.files.push(Mount::bind(scratch.path().join("hooks"), place, Access::Writable));
                ".git/hooks"
            }
        };
        if text.contains("pre_commit")
            && let Some(store) = framework_store(workshop)
        {
            invocation.files.extend(lend(&store, &scratch.path().join("store"))?);
            invocation.env.push(("PRE_COMMIT_HOME".into(), store.display().to_string()));
        }
        invocation.command.extend([work.line.origin.clone(), format!("./{dir}/{HOOK}")]);
        let (failure, _) = bench.run(&chamber, &setting, &RelPath::default(), label, invocation)?;
        Ok((failure, rewrites(workshop, &chamber.project_files(), &work.commit, &changed)?))
    }

    /// Adds the files that the commit lacks, such as those that husky generates.
    fn install(&self, root: &Untrusted, dir: &RelPath) -> Result<()> {
        for (path, text) in self.files.iter().map(|(path, text)| (dir.join(path), text)) {
            if root.root().join(&path).symlink_metadata().is_err() {
                root.place(path.as_ref(), text.as_bytes())?;
                fs_err::set_permissions(root.root().join(&path), PermissionsExt::from_mode(0o755))?;
            }
        }
        Ok(())
    }
}

/// The hook's edits to files that the run changed, less any that fail the diff test.
fn rewrites(workshop: &Workshop, files: &Untrusted, commit: &Commit, changed: &Edits) -> Result<Edits> {
    let plumbing = &workshop.plumbing;
    let anywhere = Policy { write: vec![Pattern::everything()], ..Policy::default() };
    let rules = WriteRules::new(&anywhere, &workshop.plan.protected, Vec::new())?;
    let is_eligible = |path: &&Path| {
        rules.judge(&[path]).is_none() && files.find(path).is_some_and(|found| found.is_file())
    };
    let present = changed.iter().filter(|(_, entry)| entry.is_some()).map(|(path, _)| path.as_path());
    let mut kept = Vec::new();
    for (path, entry) in
        plumbing.hash(commit, files.root(), &present.filter(is_eligible).collect::<Vec<_>>(), false)?
    {
        if changed[&path] != entry {
            let before = plumbing.git.read_files(&[format!("{commit}:{}", path.display())])?.pop().flatten();
            let after = files.read(&path)?.unwrap_or_default();
            kept.extend(
                (!workshop.broker.secrets.is_added(&before.unwrap_or_default(), &after)).then_some(path),
            );
        }
    }
    plumbing.hash(commit, files.root(), &kept.iter().map(PathBuf::as_path).collect::<Vec<_>>(), true)
}

/// Where the pre-commit framework keeps the tools that it has installed for the user.
fn framework_store(workshop: &Workshop) -> Option<PathBuf> {
    let dir = |name: &str, below: &str| workshop.host.env.get(name).map(|dir| Path::new(dir).join(below));
    let store =
        dir("PRE_COMMIT_HOME", "").or(dir("XDG_CACHE_HOME", HOOK)).or(dir("HOME", ".cache/pre-commit"))?;
    store.canonicalize().ok().filter(|store| store.join("db.db").is_file())
}

/// Only the tools, read-only, and a copy of their index: the store also holds the user's stashed edits.
fn lend(store: &Path, copy: &Path) -> Result<Vec<Mount>> {
    fs_err::create_dir(copy)?;
    fs_err::copy(store.join("db.db"), copy.join("db.db"))?;
    let mut mounts = vec![Mount::bind(copy, store, Access::Writable)];
    for entry in fs_err::read_dir(store)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(b"repo") {
            mounts.push(Mount::bind(entry.path(), entry.path(), Access::ReadOnly));
        }
    }
    Ok(mounts)
}

fn names(edits: &Edits) -> String {
    head(&edits.keys().map(|path| format!("`{}`", path.display())).collect::<Vec<_>>().join(", "), 1000)
}
