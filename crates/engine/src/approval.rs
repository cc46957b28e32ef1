//! Puts a parked step before a person, and records what they answer.

use std::fs::File;

use anyhow::{Context, Result};
use wavelock_core::approval::{Answer, Choice, Leads, Question, Witness};
use wavelock_core::event::Event;
use wavelock_core::plan::Action;
use wavelock_core::{AttemptKey, Digest, Node, Run, Work};

use crate::Engine;
use crate::journal::History;
use crate::records::RECORDS;
use crate::refusal::refuse;

/// In a run's directory.
const PROMPT_LOCK: &str = "prompt.lock";

/// One question, with all that a person needs to answer it.
#[derive(Clone, serde::Serialize)]
pub struct Dossier {
    pub at: AttemptKey,
    pub question: Question,
    pub work: Work,
    /// The other branches that an approval lets through.
    pub branches: Vec<Work>,
    /// Changes whenever an answer would be about something else.
    pub digest: Digest,
    /// A gate's own words.
    pub message: String,
    /// The request, what deserves attention, the checks, the changed files and the cost.
    pub evidence: String,
    pub choices: Vec<Choice>,
    /// The steps to which the work can be sent back, the likeliest last.
    pub makers: Vec<String>,
}

impl Dossier {
    /// All that an approval lets through, the question's own work last.
    pub fn works(&self) -> impl Iterator<Item = &Work> {
        self.branches.iter().filter(|other| **other != self.work).chain([&self.work])
    }

    /// The answer of the choice with this key or, with none, of the only way on.
    pub fn choose(&self, key: Option<&str>, note: &str) -> Result<Answer> {
        let mut onward = self.choices.iter().filter(|choice| choice.leads == Leads::On);
        let choice = match key {
            Some(key) => self.choices.iter().find(|choice| choice.key == key),
            None => onward.next().filter(|_| onward.next().is_none()),
        };
        match choice {
            Some(choice) => Ok(choice.answer(note)),
            None if self.choices.is_empty() && key.is_none() => Ok(Answer::Approve { note: note.into() }),
            None if self.choices.is_empty() => {
                Err(refuse("this question has no choices", "leave `--choice` out"))
            }
            None => {
                let choices: Vec<_> =
                    self.choices.iter().map(|choice| format!("{} ({})", choice.key, choice.label)).collect();
                Err(refuse(
                    "this gate needs one of its choices",
                    format!("give `--choice` with: {}", choices.join(", ")),
                ))
            }
        }
    }

    /// To this step, or to the likeliest.
    pub fn send_back(&self, to: Option<String>, note: String) -> Result<Answer> {
        let to = to.or(self.makers.last().cloned());
        let to = to.ok_or_else(|| refuse("no agent made this work", "approve it or reject it"))?;
        Ok(Answer::SendBack { to, note })
    }
}

impl Engine {
    /// What changed between two commits, records aside.
    pub fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        self.diff(&["--patch", "--find-renames"], from, to)
    }

    /// What changed between two commits, records aside, in the form that these options of git's give it.
    pub fn diff(&self, form: &[&str], from: &str, to: &str) -> Result<Vec<u8>> {
        let range = ["--end-of-options", from, to, "--", &format!(":(exclude){RECORDS}")];
        self.read_git(&[&["-c", "core.quotePath=false", "diff-tree", "-r"], form, &range].concat())
    }

    /// While the file is open, this process undertakes to drive the run on, wherever it is answered.
    pub fn attend(&self, run: &str) -> Result<File> {
        let file = File::create(self.files(run).dir().join(PROMPT_LOCK))?;
        file.lock_shared()?;
        Ok(file)
    }

    pub fn is_attended(&self, run: &str) -> bool {
        File::open(self.files(run).dir().join(PROMPT_LOCK)).is_ok_and(|file| file.try_lock().is_err())
    }

    /// Every question that is open in a run that can still go on.
    pub fn dossiers(&self, run: &Run) -> Result<Vec<Dossier>> {
        run.parked()
            .filter(|_| run.is_open())
            .map(|(node, question)| self.dossier(run, node, question))
            .collect()
    }

    /// The answer counts only for the visit, the commits and the holds in the dossier.
    pub fn answer(&self, history: &mut History, dossier: &Dossier, answer: Answer) -> Result<()> {
        let mut journal = self.journal()?;
        journal.catch_up(history, |_, _| Ok(()))?;
        let run = &history.run;
        if !self.dossiers(run)?.iter().any(|open| open.digest == dossier.digest) {
            return Err(refuse(
                "that question is no longer open",
                "`wave status` shows how the run stands now",
            ));
        }
        if let Answer::SendBack { to, .. } = &answer
            && !run.leading_to(&dossier.at.key).iter().any(|node| node.key == dossier.at.key.sibling(to))
        {
            return Err(refuse(
                format!("the work did not come from a step `{to}`"),
                format!("it can go back to: {}", dossier.makers.join(", ")),
            ));
        }
        let secrets = self.host.secrets();
        let answer = match answer {
            Answer::Approve { note } => Answer::Approve { note: secrets.mask_text(&note) },
            Answer::SendBack { to, note } => Answer::SendBack { to, note: secrets.mask_text(&note) },
            Answer::Refuse(reason) => Answer::Refuse(secrets.mask_text(&reason)),
            mended => mended,
        };
        let by = self.repo.settings(&self.host.env)?.person();
        let mut witness = Witness {
            by,
            shown: dossier.evidence.clone(),
            time: format!("{:.0}", jiff::Timestamp::now()),
            ..Witness::default()
        };
        let node = run.node(&dossier.at.key).context("the question names no step")?;
        witness.seal = Some(self.seal(run, node, &answer, &witness)?);
        journal.record(history, Event::Answered { at: dossier.at.clone(), answer, witness })
    }

    fn dossier(&self, run: &Run, node: &Node, question: &Question) -> Result<Dossier> {
        let work = node.work().context("a parked step has no work")?.clone();
        let gate = if let Action::Gate(gate) = &node.step.action { Some(gate) } else { None };
        let message = gate
            .and_then(|gate| gate.question.render(|value| self.value_at(run, node, value).map(listed)).ok())
            .unwrap_or_default();
        let message = message.trim();
        let asked = match question {
            Question::Gate => match message.split_once('\n') {
                _ if message.is_empty() => format!("Gate {}: may the run go on?", node.key),
                // It may quote an agent.
                Some((first, rest)) => format!("Gate {}: {first}\n{}", node.key, set_off(rest)),
                None => format!("Gate {}: {message}", node.key),
            },
            Question::Holds => "May the held changes be published?".into(),
            Question::Review { findings, .. } => {
                format!("The review of {} did not pass. May the run go on?\n{}", node.key, set_off(findings))
            }
            Question::Repair(reason) | Question::Quota(reason) => {
                format!("{} cannot go on:\n{}", node.key, set_off(reason))
            }
            Question::Budget(limit) => format!("{} has reached the limit of {limit}.", node.key),
        };
        let covered = run.covered_by(&node.key, question);
        let holds = covered.iter().flat_map(|node| node.open_holds().iter().map(move |hold| (node, hold)));
        let holds = holds.map(|(node, hold)| {
            format!("HELD from {}, {}:\n{}", node.key, hold.kind.title(), set_off(&hold.details.join("\n")))
        });
        let holds: Vec<_> = holds.collect();
        let subject = serde_json::to_vec(&(&run.start().run, node.at(), question, &work, &holds))?;
        let checks: Vec<_> = covered.iter().flat_map(|node| checks_of(node)).collect();
        let checks = if checks.is_empty() {
            "No check has run.".into()
        } else {
            format!("Checks:\n{}", set_off(&checks.join("\n")))
        };
        let branches: Vec<_> = run.branches_covered_by(&node.key, question).into_iter().cloned().collect();
        let mut changes = Vec::new();
        for shown in branches.iter().chain([&work]).filter(|shown| shown.has_changes()) {
            let stat = self.diff(&["--stat", "--summary"], &shown.line.origin, &shown.commit)?;
            let stat = String::from_utf8_lossy(stat.trim_ascii_end());
            let place = if branches.is_empty() { String::new() } else { format!(" on {}", shown.branch()) };
            changes.extend(
                (!stat.is_empty())
                    .then(|| format!("Changes{place}, as commit {:.12}:\n{stat}", shown.commit)),
            );
        }
        let changes = if changes.is_empty() { "No files changed.".into() } else { changes.join("\n") };

        let start = run.start();
        let simulated = if start.simulated { " (a simulated run)" } else { "" };
        let request = format!("Asked by {}{simulated}:\n{}", start.requester, set_off(&start.input));
        let cost = format!("Cost so far: ${:.2}", run.usage().dollars());
        let notes = run.notes().iter().map(|note| format!("Note from {}:\n{}", note.by, set_off(&note.text)));
        let evidence = [request]
            .into_iter()
            .chain(notes)
            .chain(holds)
            .chain([checks, changes, cost, asked])
            .collect::<Vec<_>>()
            .join("\n");
        let secrets = self.host.secrets();
        Ok(Dossier {
            at: node.at(),
            digest: Digest::of([subject, serde_json::to_vec(&branches)?].concat()),
            message: secrets.mask_text(message),
            branches,
            question: question.clone(),
            evidence: secrets.mask_text(&evidence),
            choices: gate.map(|gate| gate.choices.clone()).unwrap_or_default(),
            makers: run.makers_before(&node.key).iter().map(|maker| maker.key.step.clone()).collect(),
            work,
        })
    }

    fn value_at(&self, run: &Run, node: &Node, value: &wavelock_core::Value) -> Result<String> {
        crate::attempt::value_of(run, node, &self.files(&run.start().run), value)
    }
}

fn checks_of(node: &Node) -> impl Iterator<Item = String> {
    node.check_results().map(|(kind, result, evidence)| {
        let learned = evidence.map(|evidence| format!(" ({})", evidence.summary.replace('\n', " ")));
        let result = if result == "failed" { "DID NOT PASS" } else { result };
        format!("{}: {kind} {result}{}", node.key, learned.unwrap_or_default())
    })
}

/// Marks each line, so that no text from an agent can pass for a part of the dossier.
fn set_off(text: &str) -> String {
    text.lines().map(|line| format!("  | {line}")).collect::<Vec<_>>().join("\n")
}

/// A person reads a list of texts as lines, not as JSON.
fn listed(value: String) -> String {
    match serde_json::from_str::<Vec<String>>(&value) {
        Ok(items) if items.is_empty() => "none".into(),
        Ok(items) => items.iter().flat_map(|item| ["\n- ", item]).collect(),
        Err(_) => value,
    }
}
