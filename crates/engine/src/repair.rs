//! A merge that no agent could mend waits on a branch, for a person to commit the fix.

use anyhow::Result;
use wavelock_core::approval::{Answer, Question, Witness};
use wavelock_core::event::Event;
use wavelock_core::{Node, Phase, Run};

use crate::refusal::refuse;
use crate::repo::Repo;
use crate::text::slug;

pub fn repair_branch(run: &Run, node: &Node) -> String {
    let visit = if node.visit > 1 { format!("-{}", node.visit) } else { String::new() };
    format!("{}-{}{visit}", run.start().line.name, slug(&node.key.to_string()))
}

/// Nobody will approve them, so they must not be left where only the run can find them.
pub(crate) fn keep_held(repo: &Repo, run: &Run) -> Result<()> {
    for (branch, work) in run.held_branches() {
        if repo.branch_tip(&branch)?.is_none() {
            repo.git.run(["branch", &branch, &work.commit]).bytes()?;
        }
    }
    Ok(())
}

/// An answer for each parked merge whose branch a person has added to.
pub(crate) fn answers(repo: &Repo, run: &Run, person: &str) -> Result<Vec<Event>> {
    let mut answers = Vec::new();
    for node in run.steps().filter(|node| matches!(node.phase, Phase::Parked(Question::Repair(_)))) {
        let branch = repair_branch(run, node);
        let Some((tip, work)) =
            repo.branch_tip(&branch)?.zip(node.work()).filter(|(tip, work)| *tip != work.commit)
        else {
            continue;
        };
        let unresolved = repo.git.unresolved(&tip, &node.conflicts)?;
        if !unresolved.is_empty() {
            let message = format!("{branch} still has conflict markers in {}", unresolved.join(", "));
            return Err(refuse(message, "resolve them, commit, and resume again"));
        }
        if !repo.git.is_ancestor(&work.line.origin, &tip)? {
            let message = format!("{branch} no longer builds on the commit that the run started from");
            return Err(refuse(
                message,
                format!("`git reset --hard {}` there, then commit your fix on top", work.commit),
            ));
        }
        repo.pin(&run.start().run, &tip)?;
        answers.push(Event::Answered {
            at: node.at(),
            answer: Answer::Mended(tip),
            witness: Witness { by: person.into(), ..Witness::default() },
        });
    }
    Ok(answers)
}
