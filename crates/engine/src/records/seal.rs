//! A person's signed statement of an answer.

use anyhow::{Result, bail};
use jiff::Timestamp;
use wavelock_core::approval::{Answer, Question, Witness};
use wavelock_core::{Digest, Node, Phase, Run, Work};

use super::change::{Change, tree_hash};
use super::document::Document;
use crate::Engine;

impl Engine {
    /// For `Witness::seal`. `node` must still be parked at its question.
    pub(crate) fn seal(&self, run: &Run, node: &Node, answer: &Answer, witness: &Witness) -> Result<String> {
        let (Phase::Parked(question), Some(work)) = (&node.phase, node.work()) else {
            bail!("the step has no question open");
        };
        let (answer, note) = match answer {
            Answer::Approve { note } => ("approved", note),
            Answer::SendBack { note, .. } => ("sent back", note),
            Answer::Refuse(reason) => ("rejected", reason),
            Answer::Mended(commit) => ("mended", commit),
        };
        let git = &self.repo.git;
        let fingerprint =
            |work: &Work| Ok(Change::between(git, &work.line.origin, &work.commit)?.fingerprint());
        let branches: Result<Vec<_>> =
            run.branches_covered_by(&node.key, question).into_iter().map(fingerprint).collect();
        let mut seal = Document::default();
        seal.add("answer", answer)
            .add("question", subject(question))
            .add("run", &run.start().run)
            .add("step", &node.key)
            .add("visit", node.visit)
            .add("signer", &witness.by)
            .add("date", date(Timestamp::now()))
            .add_all("note", (!note.is_empty()).then(|| self.host.secrets().mask_text(note)))
            .add("shown", Digest::of(&witness.shown))
            .add("tree", tree_hash(git, &work.commit)?)
            .add("fingerprint", fingerprint(work)?)
            .add_all("branch", branches?);
        Ok(self.notary().sign(seal)?.text())
    }
}

pub(super) fn subject(question: &Question) -> &'static str {
    match question {
        Question::Gate => "gate",
        Question::Holds => "holds",
        Question::Review { .. } => "review",
        Question::Repair(_) => "repair",
        Question::Quota(_) => "quota",
        Question::Budget(_) => "budget",
    }
}

pub(super) fn date(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}
