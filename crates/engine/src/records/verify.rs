//! Checks the records in a range of commits by the rules at its base, and a run's journal.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use wavelock_core::{Commit, Digest, LAYOUT_DIRS};
use wavelock_formats::{VerifyRules, decode_text};

use super::binding::commits_of;
use super::document::Signed;
use super::notary::file_of;
use super::publish::record_pin;
use super::record::{OPEN, Record, describe, record_path};
use super::{RECORDS, TRUSTED_SIGNERS};
use crate::Engine;
use crate::refusal::refuse;

/// The first of these that exists is the base, if none is given.
const BASES: [&str; 5] = ["origin/HEAD", "origin/main", "origin/master", "main", "master"];

#[derive(Default, Serialize)]
pub struct Verification {
    pub range: String,
    pub commits: usize,
    pub records: Vec<Checked>,
    pub unrecorded: Vec<Unrecorded>,
    /// The range verifies if there are none.
    pub problems: Vec<String>,
}

/// A record in which nothing is wrong.
#[derive(Serialize)]
pub struct Checked {
    pub path: String,
    pub requester: String,
    pub approvals: Vec<String>,
    pub unapproved: Vec<String>,
}

#[derive(Serialize)]
pub struct Unrecorded {
    pub commit: Commit,
    pub subject: String,
}

#[derive(Serialize)]
pub struct JournalCheck {
    pub run_id: String,
    /// How many events, from the first, follow from each other.
    pub events: usize,
    pub problem: Option<String>,
}

impl Engine {
    /// `range` is `BASE..TIP`, or `BASE` for `BASE..HEAD`.
    pub fn verify(&self, range: Option<&str>) -> Result<Verification> {
        let git = &self.repo.git;
        let (name, base, tip) = self.ends_of(range)?;
        let fork = git.run(["merge-base", &base, &tip]).answer()?.ok_or_else(|| {
            refuse(format!("the ends of {name} share no history"), "if the clone is shallow, fetch all of it")
        })?;
        let mut at_base =
            git.read_files(&["wave.yaml", TRUSTED_SIGNERS].map(|path| format!("{base}:{path}")))?;
        let signers = decode_text(&at_base.pop().flatten().unwrap_or_default()).map_err(|error| {
            refuse(
                format!("cannot read the base's {TRUSTED_SIGNERS}: {error}"),
                "correct it on the base branch",
            )
        })?;
        let signers = file_of(signers.replace('\u{a0}', " "))?;
        let manifest = at_base.pop().flatten();
        let rules = manifest.map(|bytes| self.rules_at(&base, &bytes)).transpose()?.unwrap_or_default();

        let (range, older) = (format!("{base}..{tip}"), git.entries(&fork)?);
        if self.is_shallow() && !git.run(["rev-list", "--max-parents=0", &range]).text()?.is_empty() {
            return Err(too_shallow(&name));
        }
        let (mut found, mut covered) = (Verification { range: name, ..Default::default() }, BTreeSet::new());
        let mut recorded = Vec::new();
        for (file, entry) in git.edits(&fork, &tip)?.iter().filter(|(path, _)| path.starts_with(RECORDS)) {
            let path = file.to_string_lossy();
            let is_plain = entry.as_ref().is_some_and(|entry| entry.mode == "100644") && !path.contains('\n');
            let record = if is_plain { Record::read(git, &tip, &path)? } else { None };
            let problems = match record {
                _ if older.contains_key(file) => vec!["an earlier record was edited or removed".into()],
                None => vec!["it was edited, or is not a record".into()],
                Some(record) => {
                    let mut problems = self.signature_problems(&record, signers.path())?;
                    problems.extend(content_problems(&record, &path, &rules));
                    match commits_of(git, &range, &path, &record)? {
                        Some(commits) => {
                            let files: BTreeSet<_> = record.fields().all("file").map(PathBuf::from).collect();
                            recorded.extend(commits.iter().map(|id| (id.clone(), files.clone())).take(1));
                            covered.extend(commits);
                        }
                        None => problems.push(
                            "it does not match the change that it comes with: the change was altered, or the \
                             record is from another"
                                .into(),
                        ),
                    }
                    found.records.extend(problems.is_empty().then(|| Checked {
                        path: path.to_string(),
                        requester: record.fields().get("requester").into(),
                        approvals: record.approvals().map(describe).collect(),
                        unapproved: record.fields().all("unapproved").map(String::from).collect(),
                    }));
                    problems
                }
            };
            found.problems.extend(problems.iter().map(|problem| format!("{path}: {problem}")));
        }

        let (at_tip, mut removed_records) = (git.entries(&tip)?, BTreeSet::new());
        let log =
            git.run(["rev-list", "--reverse", "--no-commit-header", "--format=%H %P:%s", &range]).text()?;
        for (ids, subject) in log.lines().filter_map(|line| line.split_once(':')) {
            let (commit, parents) = ids.split_once(' ').unwrap_or_default();
            found.commits += 1;
            let own = if covered.contains(commit) { Vec::new() } else { self.own_files(commit, parents)? };
            let (records, work): (Vec<_>, Vec<_>) = own.iter().partition(|path| path.starts_with(RECORDS));
            let removed =
                records.iter().filter(|path| !older.contains_key(**path) && !at_tip.contains_key(**path));
            removed_records.extend(
                removed.map(|path| format!("{}: the record was added and then removed", path.display())),
            );
            for (earlier, files) in &recorded {
                if let Some(file) =
                    work.iter().find(|file| files.contains(**file) || **file == Path::new("."))
                    && git.is_ancestor(earlier, commit)?
                {
                    found.problems.push(format!(
                        "{commit:.12} alters {} after its change was recorded",
                        file.display()
                    ));
                }
            }
            if !work.is_empty() {
                let smuggled = format!("{commit:.12} changes a record, and files that no record covers");
                found.problems.extend((!records.is_empty()).then_some(smuggled));
                let required = format!("{commit:.12} has no record, and this project requires one");
                found.problems.extend(rules.require_records.then_some(required));
                found.unrecorded.push(Unrecorded { commit: commit.into(), subject: subject.into() });
            }
        }
        found.problems.extend(removed_records);
        Ok(found)
    }

    fn rules_at(&self, base: &str, manifest: &[u8]) -> Result<VerifyRules> {
        let git = &self.repo.git;
        let list =
            |layout| git.run(["ls-tree", "-z", "--name-only", base, &format!("{layout}/pipelines/")]).text();
        let listings = LAYOUT_DIRS.into_iter().map(list).collect::<Result<Vec<_>>>()?;
        let paths: Vec<_> = listings.iter().flat_map(|listing| listing.split_terminator('\0')).collect();
        let texts = git.read_files(&paths.iter().map(|path| format!("{base}:{path}")).collect::<Vec<_>>())?;
        let pipelines = paths.into_iter().zip(texts).filter_map(|(path, text)| Some((path, text?)));
        Ok(wavelock_formats::verify_rules(manifest, &pipelines.collect::<Vec<_>>())?)
    }

    pub(super) fn is_shallow(&self) -> bool {
        self.repo.common_dir.join("shallow").exists()
    }

    /// The range as it is shown, then its base and its tip.
    fn ends_of(&self, range: Option<&str>) -> Result<(String, Commit, Commit)> {
        let git = &self.repo.git;
        let usual = || BASES.into_iter().find(|name| git.commit_of(name).is_ok_and(|found| found.is_some()));
        let hint = "give a range, such as `wave verify main..HEAD`; in CI, fetch the whole history";
        let range = range.or_else(usual).ok_or_else(|| refuse("there is no default branch", hint))?;
        let (base, tip) = range.split_once("...").or(range.split_once("..")).unwrap_or((range, ""));
        let [base, tip] = [base, tip].map(|name| if name.is_empty() { "HEAD" } else { name });
        let commit =
            |name| git.commit_of(name)?.ok_or_else(|| refuse(format!("`{name}` names no commit"), hint));
        Ok((format!("{base}..{tip}"), commit(base)?, commit(tip)?))
    }

    /// What a commit changes, beyond what git makes of its parents by itself.
    fn own_files(&self, commit: &str, parents: &str) -> Result<Vec<PathBuf>> {
        let git = &self.repo.git;
        let before = match *parents.split_whitespace().collect::<Vec<_>>() {
            [only] => Some(only.into()),
            // After a conflict this tree holds the markers, so the files that were resolved count as the commit's own.
            [ours, theirs] => {
                let merged = git
                    .run(["merge-tree", "--write-tree", "--allow-unrelated-histories", ours, theirs])
                    .finish(&[0, 1])?;
                String::from_utf8_lossy(&merged.stdout).lines().next().map(String::from)
            }
            _ => None,
        };
        // Git cannot say what is whose in a first commit or a merge of many.
        let Some(before) = before else { return Ok(vec![".".into()]) };
        Ok(git.edits(&before, commit)?.into_keys().collect())
    }

    fn signature_problems(&self, record: &Record, signers: &Path) -> Result<Vec<String>> {
        let (notary, mut problems) = (self.notary(), Vec::new());
        problems.extend(notary.flaw_in(&record.main, signers)?.map(|flaw| format!("the record {flaw}")));
        for seal in &record.seals {
            let flaw = notary.flaw_in(seal, signers)?;
            problems.extend(flaw.map(|flaw| format!("the approval of {} {flaw}", describe(&seal.document))));
        }
        Ok(problems)
    }

    /// Checks the named run's journal, or the latest's.
    pub fn verify_run(&self, id: Option<&str>) -> Result<JournalCheck> {
        let journal = self.journal()?;
        let known = journal.runs(None)?.into_iter().find(|run| id.is_none_or(|id| id == run));
        let run_id = known.ok_or_else(|| refuse("there is no such run", "`wave list runs` shows them"))?;
        let (hashes, mut problem) = journal.audit(&run_id)?;

        // Anyone can compute a whole new chain, but it will not lead to the hash that was signed.
        let holder = self.repo.pinned(&run_id, &record_pin(0))?.unwrap_or("HEAD".into());
        // A damaged journal may not load, and then its first record is looked for.
        let latest = journal.load(Some(&run_id)).map(|history| record_path(&history.run, 0));
        let read = |path: &str| Record::read(&self.repo.git, &holder, path);
        let record = latest.ok().map(|path| read(&path)).transpose()?.flatten();
        if let Some(record) = record.or(read(&format!("{RECORDS}/{run_id}.md"))?) {
            let signed = record.fields().get("journal");
            if !hashes.iter().zip(1..).any(|(hash, seq)| format!("{seq} {hash}") == signed) {
                problem.get_or_insert("the events do not lead to the hash in the run's record".into());
            }
        }
        Ok(JournalCheck { run_id, events: hashes.len(), problem })
    }
}

pub(super) fn too_shallow(what: &str) -> anyhow::Error {
    refuse(format!("this clone is too shallow to hold the history of {what}"), "run `git fetch --unshallow`")
}

/// What is wrong with what a record says, whoever signed it.
fn content_problems(record: &Record, path: &str, rules: &VerifyRules) -> Vec<String> {
    let fields = record.fields();
    let (landings, in_run): (Vec<&Signed>, Vec<_>) =
        record.seals.iter().partition(|seal| seal.document.get("question") == "landing");
    let hashes = in_run.iter().map(|seal| Digest::of(seal.text()).to_string());
    let own_hash = Digest::of(record.main.text());
    let belong = hashes.eq(fields.all("seal"))
        && in_run.iter().all(|seal| seal.document.get("run") == fields.get("run"))
        && landings.iter().all(|seal| seal.document.get("record") == own_hash.as_str());
    let mut shown =
        in_run.iter().flat_map(|seal| seal.document.all("fingerprint").chain(seal.document.all("branch")));
    let is_all_approved = shown.any(|change| change == fields.get("fingerprint"));
    let mut holds = fields.all("hold").chain(fields.all("exception"));

    let flaws = [
        (fields.get("path") != path, "the record was moved here from another name"),
        (fields.get("simulated") != "false", "the run was simulated: no model did this work"),
        (!belong, "its approvals are not those that were given for it"),
        (holds.any(|hold| hold.starts_with(OPEN) || in_run.is_empty()), "a hold is open"),
        (
            !in_run.is_empty() && !is_all_approved && fields.get("unapproved").is_empty(),
            "its approvals were given for another change",
        ),
    ];
    let is_passed = |gate: &str| {
        let is_named = |step: &str| step == gate || step.ends_with(&format!("/{gate}"));
        record.approvals().any(|seal| seal.get("question") == "gate" && is_named(seal.get("step")))
    };
    let applies = |name: &str| name == "*" || name.eq_ignore_ascii_case(fields.get("pipeline"));
    let required = rules.required_gates.iter().filter(|(name, _)| applies(name));
    let missed = required.flat_map(|(_, gates)| gates).filter(|gate| !is_passed(gate));
    let missed = missed.map(|gate| format!("no person approved at the required gate `{gate}`"));
    flaws.into_iter().filter(|(is_so, _)| *is_so).map(|(_, flaw)| flaw.into()).chain(missed).collect()
}
