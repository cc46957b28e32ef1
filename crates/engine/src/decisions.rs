//! What the user has decided about a project. It is asked once, and kept outside the repository.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wavelock_core::Destination;
use wavelock_core::plan::Plan;

use crate::refusal::refuse;
use crate::{Engine, private_dir};

const YES: &str = "yes";

/// Something that a repository asks of the host, which takes the user's consent.
pub struct Wish {
    /// What `wave allow` calls it, such as `mcp:tracker`.
    pub name: String,
    /// All that the user agrees to. If it changes, they are asked again.
    pub description: String,
}

impl Engine {
    /// The remembered answer or, if someone is there to ask, a new one.
    pub(crate) fn decide(&self, topic: &str, question: &str, answers: &[&str]) -> Result<Option<String>> {
        if let Some(known) = self.decisions()?.remove(topic) {
            return Ok(Some(known));
        }
        let answer = self.host.ask.and_then(|ask| ask(question, answers));
        // A refusal is not kept, so that the user can think again.
        if let Some(answer) = answer.as_deref().filter(|answer| *answer != "no") {
            self.remember(topic, Some(answer))?;
        }
        Ok(answer)
    }

    /// Lets this project's steps reach a private address that they name, or takes that back.
    pub fn allow(&self, destination: &Destination, allowed: bool) -> Result<()> {
        self.remember(&format!("reach {destination}"), allowed.then_some(YES))
    }

    pub(crate) fn require_consent(&self, plan: &Plan) -> Result<()> {
        for step in plan.all_steps() {
            let policies = [&step.policy].into_iter().chain(step.reviews().map(|review| &review.policy));
            for place in policies.flat_map(|policy| &policy.network).filter(|place| place.is_private()) {
                let wish = format!(
                    "step `{}` asks to reach {place}, on this machine or its private network",
                    step.id
                );
                if self
                    .decide(
                        &format!("reach {place}"),
                        &format!("In this project, {wish}. Allow it?"),
                        &[YES, "no"],
                    )?
                    .as_deref()
                    != Some(YES)
                {
                    return Err(refuse(wish, format!("consent once with `wave allow {place}`")));
                }
            }
        }
        Ok(())
    }

    fn decisions_file(&self) -> PathBuf {
        self.host.state.join("projects").join(format!("{}.json", self.project_id()))
    }

    fn decisions(&self) -> Result<BTreeMap<String, String>> {
        let file = self.decisions_file();
        if !file.exists() {
            return Ok(BTreeMap::new());
        }
        serde_json::from_slice(&fs_err::read(&file)?)
            .with_context(|| format!("cannot read {}; delete it to be asked again", file.display()))
    }

    fn remember(&self, topic: &str, answer: Option<&str>) -> Result<()> {
        let mut decisions = self.decisions()?;
        decisions.remove(topic);
        decisions.extend(answer.map(|answer| (topic.into(), answer.into())));
        let mut file = tempfile::NamedTempFile::new_in(private_dir(self.host.state.join("projects"))?)?;
        file.write_all(&serde_json::to_vec_pretty(&decisions)?)?;
        file.persist(self.decisions_file())?;
        Ok(())
    }
}
