//! A run as lines of text.

use std::collections::BTreeMap;

use crate::run::{RunView, StepView};
use crate::simulated_mark;
use crate::text::{count, shorten, table};

/// How many changed files a summary names.
const NAMED_FILES: usize = 10;

impl RunView {
    /// How it ended, and what to do now.
    pub fn conclusion(&self) -> String {
        self.summary("")
    }

    /// The same, with the changed files, given as `git diff --numstat` has them.
    pub fn summary(&self, changes: &str) -> String {
        let failures = self.steps.iter().filter_map(|step| {
            let how = match step.state.as_str() {
                "failed" => "failed",
                "skipped" | "diverted" => "failed, and the run went on",
                _ => return None,
            };
            Some(format!("Step {} {how}: {}", step.id, shorten(step.error.as_ref()?, 200)))
        });
        let opening = [self.headline()].into_iter().chain(failures).chain(changed(changes));
        opening.chain(self.checks()).chain(self.results()).collect::<Vec<_>>().join("\n")
    }

    /// Each kind of check and how it ended, in the steps' latest attempts. A dossier has its own list.
    fn checks(&self) -> Option<String> {
        let mut tally = BTreeMap::<_, usize>::new();
        for check in self.steps.iter().flat_map(|step| &step.checks) {
            *tally.entry((check.result, check.kind)).or_default() += 1;
        }
        let words = tally.iter().map(|((result, kind), times)| match times {
            1 => format!("{kind} {result}"),
            _ => format!("{kind} {result} ×{times}"),
        });
        let words = words.collect::<Vec<_>>().join(", ");
        (!words.is_empty() && self.questions.is_empty()).then(|| format!("Checks: {words}"))
    }

    pub fn details(&self) -> String {
        let row = |step: &StepView| {
            let checks = step.checks.iter().map(|check| format!("{} {}", check.kind, check.result));
            let attempts = (step.attempts > 1).then(|| format!("{} attempts", step.attempts));
            let error = step.error.as_ref().map(|error| shorten(error, 100));
            let notes = attempts.into_iter().chain(if error.is_some() {
                error.into_iter().collect()
            } else {
                Vec::from_iter(checks)
            });
            [format!("  {}", step.id), step.state.clone(), notes.collect::<Vec<_>>().join(", ")]
        };
        let opening = [
            self.headline(),
            format!("Request: {}", shorten(&self.input, 200)),
            table(self.steps.iter().map(row)),
        ];
        let failed = self.steps.iter().filter(|step| step.state == "failed");
        let transcripts = failed
            .filter_map(|step| Some(format!("Transcript of {}: {}", step.id, step.transcript.as_ref()?)));
        opening.into_iter().chain(transcripts).chain(self.results()).collect::<Vec<_>>().join("\n")
    }

    pub fn list(runs: &[Self]) -> String {
        let row = |run: &Self| {
            [
                run.run_id.clone(),
                format!("{}{}", run.status, simulated_mark(run.simulated)),
                run.elapsed.clone(),
                shorten(&run.input, 50),
            ]
        };
        table(runs.iter().map(row))
    }

    fn headline(&self) -> String {
        let cost = if self.tokens > 0 {
            format!(", {} tokens, ${:.2}", self.tokens, self.cost_usd)
        } else {
            String::new()
        };
        format!(
            "Run {}{}: {}, {}{cost}",
            self.run_id,
            simulated_mark(self.simulated),
            self.status,
            self.elapsed
        )
    }

    fn results(&self) -> impl Iterator<Item = String> {
        let landed = if self.landed { " (landed)" } else { "" };
        let others = self.branches.iter().filter(|branch| Some(*branch) != self.branch.as_ref());
        let tested = if self.tested {
            "The tests passed on it."
        } else {
            "No test_suite check has passed on its last commit."
        };
        let unchanged = (self.status == "completed" && self.branches.is_empty())
            .then(|| "No files changed, so there is no branch.".into());
        (self.error.iter().cloned())
            .chain(
                others.map(|branch| format!("Also made branch {branch}, which `wave land` does not take.")),
            )
            .chain(self.branch.iter().map(move |branch| format!("Branch: {branch}{landed}\n{tested}")))
            .chain(self.uncommitted.iter().map(|commit| {
                format!("Its commit {commit:.12} is your uncommitted work: land the branch, do not push it.")
            }))
            .chain(self.moved.clone())
            .chain(unchanged)
            .chain(self.declined.iter().map(|why| format!("Nothing to do: {}", shorten(why, 300))))
            .chain(self.links.iter().map(|link| format!("{}: {}", link.label, link.url)))
            .chain(
                (!self.unapproved.is_empty()).then(|| {
                    format!("Changed after the gate, and not approved: {}", self.unapproved.join(", "))
                }),
            )
            .chain(self.questions.iter().map(|dossier| format!("\n{}\n", dossier.evidence)))
            .chain(self.next.iter().map(|next| format!("Next: {next}")))
    }
}

fn changed(numstat: &str) -> Option<String> {
    let row = |line: &str| match line.splitn(3, '\t').collect::<Vec<_>>()[..] {
        ["-", _, path] => Some([format!("  {path}"), "binary".into()]),
        [added, removed, path] => Some([format!("  {path}"), format!("+{added} -{removed}")]),
        _ => None,
    };
    let (files, named) = (numstat.lines().count(), table(numstat.lines().take(NAMED_FILES).filter_map(row)));
    let rest =
        if files > NAMED_FILES { format!("\n  and {} more", files - NAMED_FILES) } else { String::new() };
    (files > 0).then(|| format!("Changed: {}\n{named}{rest}", count(files, "file")))
}
