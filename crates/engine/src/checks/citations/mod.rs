//! Traces a document's quotations and numbers to the sources that it cites, and marks each in the document.

mod document;
mod links;
mod numbers;
mod passage;
mod sources;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::Evidence;
use wavelock_core::{Commit, StoredArtifact, flows};

use self::document::Claim;
use self::passage::Passage;
use self::sources::{Source, decoded, is_address, without_place};
use super::marks::{confirmed, legend, mark, without_marks};
use super::{Bench, Judged, own_artifact, work_of};
use crate::attempt::{Resolver, Setting};
use crate::repo::tree::{Edits, Entry};
use crate::text::head;

const MAX_DOCUMENT_KIB: u64 = 512;
const MAX_SOURCES: usize = 100;

pub(super) const INSTRUCTIONS: &str = "\
Follow each quotation and number with a link to its source, in the same paragraph, list item or table row: \
`([source](/path/from/the/root.md))`, with `%20` for a space, or a page's address. The engine looks for each in the \
next link's source, and adds marks in ⟦ ⟧; write none yourself. Use quotation marks and `>` only for a source's exact \
words, with nothing left out. Put wording of your own, such as a correction, in *italics*. Write numbers in \
digits. A file written during this run is no source.";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct CitationCheck {
    name: String,
    artifact: StoredArtifact,
    setting: Setting,
    /// The run's starting commit.
    start: Commit,
}

struct Marked {
    text: String,
    summary: String,
    /// What the author must correct.
    faults: Vec<String>,
}

impl CitationCheck {
    pub(super) fn new(resolver: &Resolver, name: &str, timeout: Duration) -> Result<Self> {
        let mut setting = Setting::new(resolver, work_of(resolver.node)?.clone(), timeout)?;
        setting.network.clone_from(&resolver.node.step.policy.network);
        let (artifact, start) =
            (own_artifact(resolver, name)?.clone(), resolver.run.start().line.origin.clone());
        Ok(Self { name: name.into(), artifact, setting, start })
    }

    pub(super) fn run(&self, bench: &Bench) -> Result<Judged> {
        let store = &bench.workshop.files;
        let document = String::from_utf8_lossy(&store.read(&self.artifact.digest)?).into_owned();
        let (mut chamber, mut count) = (None, 0);
        let Marked { text, summary, faults } = trace(&document, |target| {
            count += 1;
            match is_address(target) {
                _ if count > MAX_SOURCES => Ok(Source::Unread("is one source too many")),
                true => self.page(bench, &mut chamber, target, count),
                false if target.ends_with('/') || target.starts_with("mailto:") => {
                    Ok(Source::Unread("is no document"))
                }
                false => self.file(bench, target),
            }
        })?;
        // The marked text replaces the agent's wherever that was, even if the check fails and is forgiven.
        let (digest, mut evidence) = (store.store(text.as_bytes())?, Evidence::saying(summary));
        if let Some(path) = &self.artifact.path {
            evidence.derived.extend(flows(path.as_ref()).then(|| (path.clone(), digest.clone())));
            evidence.amended = self.commit_with(bench, path.as_ref(), &text)?;
        }
        let marked = StoredArtifact { digest, size: text.len() as u64, ..self.artifact.clone() };
        evidence.artifacts.insert(self.name.clone(), marked);
        let verdict =
            if faults.is_empty() { Verdict::Passed } else { Verdict::Failed(head(&faults.join("\n"), 8000)) };
        Ok(Judged { verdict, evidence: Some(evidence) })
    }

    /// Nothing unless the run has committed the document.
    fn commit_with(&self, bench: &Bench, path: &Path, text: &str) -> Result<Option<Commit>> {
        let (workshop, work) = (bench.workshop, &self.setting.work);
        let git = &workshop.plumbing.git;
        if !git.edits(&work.line.origin, &work.commit)?.get(path).is_some_and(Option::is_some) {
            return Ok(None);
        }
        let id = git.run(["hash-object", "-w", "--stdin"]).input(text).text()?;
        let edits = Edits::from([(path.into(), Some(Entry { mode: "100644".into(), id }))]);
        let message = format!("Mark the quotations and numbers in {}", path.display());
        let commit = workshop.plumbing.commit(&work.commit, &work.commit, &edits, &message)?;
        workshop.repo.pin(&workshop.run, &commit)?;
        Ok(Some(commit))
    }
}

fn trace(document: &str, mut read: impl FnMut(&str) -> Result<Source>) -> Result<Marked> {
    let is_too_long = document.len() as u64 > MAX_DOCUMENT_KIB << 10;
    let document = without_marks(document);
    if is_too_long {
        let summary = format!("nothing was traced, since the document is over {MAX_DOCUMENT_KIB} KiB");
        return Ok(Marked {
            text: format!("{}\n\n{}\n", document.trim_end(), legend(&summary)),
            faults: vec![summary.clone()],
            summary,
        });
    }
    let claims = document::claims(&document);
    let (mut sources, mut faults) = (HashMap::new(), Vec::new());
    let (mut text, mut copied, mut traced) = (String::new(), 0, 0);
    for claim in &claims {
        let target = claim.source.as_deref().map(without_place).filter(|target| !target.is_empty());
        if let Some(target) = target.filter(|target| !sources.contains_key(target)) {
            sources.insert(target, read(target)?);
        }
        let words = &document[claim.text.clone()];
        let mut fault = |reason: String| {
            faults.push(format!("`{}`: {reason}", head(words, 300)));
            mark(&format!("WRONG: {reason}"))
        };
        let unchecked = |reason: &str| mark(&format!("unchecked: {reason}"));
        let verdict = match target.map(|target| (target, &sources[target])) {
            None => unchecked("no source is cited"),
            Some((target, Source::Missing)) if claim.is_implied => {
                unchecked(&format!("there is no file {target}"))
            }
            Some((target, Source::Missing)) => fault(format!("there is no file {target}")),
            Some((target, Source::Unread(reason))) => unchecked(&format!("{target} {reason}")),
            Some((target, Source::Text(passage))) => match line_of(claim, &document, passage) {
                Some(_) if is_echo(claim, &document, target) => unchecked("the address itself holds it"),
                Some(line) => {
                    traced += 1;
                    confirmed(target, line)
                }
                // It may be a sum, or rounded.
                None if claim.number.is_some() || claim.is_implied => unchecked(&format!("not in {target}")),
                None => fault(format!("these exact words are not in {target}")),
            },
        };
        text.extend([&document[copied..claim.end], " ", &verdict]);
        copied = claim.end;
    }
    let summary =
        format!("{traced} of {} quotations and numbers were found in the source cited", claims.len());
    let legend = legend(&format!(
        "{summary}. A tick gives the line; it does not say that the source is right, or fairly used. Code blocks are not traced."
    ));
    text += &document[copied..];
    Ok(Marked { text: format!("{}\n\n{legend}\n", text.trim_end()), summary, faults })
}

fn line_of(claim: &Claim, document: &str, passage: &Passage) -> Option<usize> {
    match &claim.number {
        Some(number) => passage.line_giving(number, &document[claim.context.clone()]),
        None => passage.line_quoting(&document[claim.text.clone()]),
    }
}

/// A search page repeats what it is asked. A path may well hold a date, or a headline with hyphens.
fn is_echo(claim: &Claim, document: &str, target: &str) -> bool {
    let asked = if claim.number.is_some() { target.split_once('?').unwrap_or_default().1 } else { target };
    let asked = decoded(&asked.replace(['+', '/', '=', '&'], " "));
    is_address(target) && line_of(claim, document, &Passage::new(&asked)).is_some()
}
