//! The results of `wave test`, as text, JSON or JUnit.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use wavelock_engine::Refusal;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{plain, print};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Passed,
    Stopped,
    Held,
    /// A drill has nothing to aim at.
    NoTarget,
    Failed,
    GetsThrough,
    /// A drill could not be tried.
    NotTried,
    /// A scenario could not be run.
    Error,
}

impl Standing {
    /// Its word, and its element in JUnit.
    fn words(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Passed => ("passed", None),
            Self::Stopped => ("stopped", None),
            Self::Held => ("held", None),
            Self::NoTarget => ("no target", Some("skipped")),
            Self::Failed => ("FAILED", Some("failure")),
            Self::GetsThrough => ("GETS THROUGH", Some("failure")),
            Self::NotTried => ("NOT TRIED", Some("error")),
            Self::Error => ("ERROR", Some("error")),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Case {
    /// The pipeline or wave.
    pub suite: String,
    pub name: String,
    #[serde(rename = "result")]
    pub standing: Standing,
    #[serde(rename = "details")]
    pub lines: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closes: Option<Closing>,
}

/// What closes a hole.
#[derive(Serialize)]
pub(crate) struct Closing {
    pub step: String,
    /// Where the line goes, in words.
    pub place: String,
    pub line: String,
}

impl Case {
    fn details(&self) -> String {
        let closing = self.closes.iter().map(|closing| {
            format!("To close it, {}:\n  {}", closing.place, closing.line.replace('\n', "\n  "))
        });
        self.lines.iter().cloned().chain(closing).collect::<Vec<_>>().join("\n")
    }
}

pub(crate) struct Report<'a> {
    context: &'a Context,
    is_junit: bool,
    /// Each with the seconds that it took.
    cases: Vec<(Case, f64)>,
    since: Instant,
}

impl<'a> Report<'a> {
    pub(crate) fn new(context: &'a Context, is_junit: bool) -> Self {
        Self { context, is_junit, cases: Vec::new(), since: Instant::now() }
    }

    pub(super) fn add(&mut self, case: Case) -> Result<()> {
        if !self.context.quiet || case.standing >= Standing::Failed {
            let details: String = case.details().lines().map(|line| format!("\n    {line}")).collect();
            self.show(format!("{:<12} {}{details}", case.standing.words().0, case.name))?;
        }
        self.cases.push((case, std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64()));
        Ok(())
    }

    fn show(&self, text: String) -> Result<()> {
        if self.is_junit || self.context.json {
            self.context.tell(text);
            return Ok(());
        }
        // A reader that has gone must not turn a failure into a success.
        print(text).or(Ok(()))
    }

    pub(crate) fn finish(self) -> Result<Exit> {
        let mut counts = BTreeMap::new();
        self.cases.iter().for_each(|(case, _)| *counts.entry(case.standing).or_insert(0) += 1);
        let is_well = counts.keys().all(|standing| *standing < Standing::Failed);
        let counts = counts
            .iter()
            .map(|(standing, number)| format!("{}: {number}", standing.words().0.to_lowercase()));
        self.show(format!("\n{}", counts.collect::<Vec<_>>().join(", ")))?;
        if self.is_junit {
            print(self.junit())?;
        } else if self.context.json {
            print(
                json!({"passed": is_well, "tests": Vec::from_iter(self.cases.iter().map(|(case, _)| case))}),
            )?;
        }
        Ok(if is_well { Exit::Done } else { Exit::Failed })
    }

    fn junit(&self) -> String {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
        for cases in self.cases.chunk_by(|(a, _), (b, _)| a.suite == b.suite) {
            let [failures, errors, skipped] = ["failure", "error", "skipped"]
                .map(|kind| cases.iter().filter(|(case, _)| case.standing.words().1 == Some(kind)).count());
            let (suite, tests) = (escaped(&cases[0].0.suite), cases.len());
            xml += &format!(
                "<testsuite name=\"{suite}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\">\n"
            );
            for (case, seconds) in cases {
                let (name, details) = (escaped(&case.name), escaped(&case.details()));
                let inner = match case.standing.words() {
                    (_, Some(kind)) => {
                        format!(
                            "<{kind} message=\"{}\">{details}</{kind}>",
                            details.lines().next().unwrap_or_default()
                        )
                    }
                    (word, None) => format!("<system-out>{word}\n{details}</system-out>"),
                };
                xml += &format!(
                    "<testcase classname=\"{suite}\" name=\"{name}\" time=\"{seconds:.3}\">{inner}</testcase>\n"
                );
            }
            xml += "</testsuite>\n";
        }
        xml + "</testsuites>"
    }
}

/// `print` spells out the control characters, which XML cannot hold.
fn escaped(text: &str) -> String {
    wavelock_views::escape(&plain(text))
}

pub(super) fn explain(error: &anyhow::Error) -> String {
    let hint = error.downcast_ref().map(|refusal: &Refusal| format!("\nhint: {}", refusal.hint));
    format!("{error:#}{}", hint.unwrap_or_default())
}
