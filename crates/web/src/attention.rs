//! What a person should know before they answer, the gravest first.

use serde::Serialize;
use wavelock_core::approval::Question;
use wavelock_core::event::{Outcome, Verdict};
use wavelock_core::{Node, Phase, StepKey};
use wavelock_views::Incident;

use crate::diff::File;

#[derive(Serialize)]
pub(crate) struct Concern {
    /// `held`, `refused` or `warning`.
    pub(crate) kind: &'static str,
    pub(crate) title: String,
    pub(crate) step: Option<String>,
    pub(crate) details: Vec<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Attention(pub(crate) Vec<Concern>);

impl Attention {
    pub(crate) fn new(
        asker: &StepKey,
        question: &Question,
        covered: &[&Node],
        incidents: Vec<Incident>,
    ) -> Self {
        let mut all = Self::default();
        if let Question::Review { findings, .. } = question {
            all.add(Some(asker), "refused", "the review did not pass", findings.clone());
        }
        for node in covered {
            for hold in node.open_holds() {
                hold.details
                    .iter()
                    .for_each(|it| all.add(Some(&node.key), "held", hold.kind.title(), it.clone()));
            }
        }
        for (step, kind, title, detail) in incidents {
            if covered.iter().any(|node| node.key == step) {
                all.add(Some(&step), kind, title, detail);
            }
        }
        for node in covered {
            let mut warn =
                |title: &str, detail: &str| all.add(Some(&node.key), "warning", title, detail.into());
            for ((kind, result, evidence), verdict) in node.check_results().zip(&node.verdicts) {
                let summary = evidence.map_or("", |evidence| &evidence.summary);
                match verdict {
                    _ if result == "waived" => warn(&format!("the {kind} check was waived"), summary),
                    Verdict::Failed(reason) => warn(&format!("the {kind} check did not pass"), reason),
                    Verdict::Refused(findings) if node.key != *asker => {
                        warn("a review was overruled", findings)
                    }
                    _ if summary.contains(" passed it with a warning") => {
                        warn("a reviewer has doubts", summary)
                    }
                    _ => {}
                }
                evidence.iter().flat_map(|it| &it.flaky).for_each(|test| warn("flaky tests", test));
            }
            if let (Phase::Ended(Outcome::Skipped | Outcome::Diverted), Some(failure)) =
                (&node.phase, &node.failure)
            {
                warn("a step failed, and the run went on", &failure.message);
            }
        }
        all
    }

    pub(crate) fn add(&mut self, step: Option<&StepKey>, kind: &'static str, title: &str, detail: String) {
        let (step, title) = (step.map(ToString::to_string), title.to_string());
        match self.0.iter_mut().find(|known| known.step == step && known.title == title) {
            Some(known) if known.details.contains(&detail) => {}
            Some(known) => known.details.push(detail),
            None => self.0.push(Concern { kind, title, step, details: vec![detail] }),
        }
    }

    /// Why a changed file should be read first, if it should.
    pub(crate) fn flag(&self, file: &File) -> Option<String> {
        let names_it = |detail: &String| {
            let is_edge = |beside: Option<char>| beside.is_none_or(|letter| " `:,\n".contains(letter));
            detail.match_indices(&file.path).any(|(place, path)| {
                is_edge(detail[..place].chars().next_back())
                    && is_edge(detail[place + path.len()..].chars().next())
            })
        };
        let held = self.0.iter().find(|it| it.kind == "held" && it.details.iter().any(names_it));
        let mut words = file.path.split(['/', '.', '_', '-']);
        let is_test = words.any(|word| {
            ["test", "tests", "spec"].contains(&word)
                || ["Test", "Tests", "Spec"].iter().any(|end| word.ends_with(end))
        });
        held.map(|hold| hold.title.clone()).or((is_test && file.removed > 0).then(|| EDITED_TEST.into()))
    }
}

/// The flag on a file that is named like a test and lost lines, though no check held it.
pub(crate) const EDITED_TEST: &str = "edited test";
