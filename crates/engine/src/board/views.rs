//! A board as files, each by its path in the state directory. Each holds a bounded number of records.

use anyhow::Result;
use serde_json::json;
use wavelock_core::Run;
use wavelock_core::board::{Charter, Record};

use super::{Board, reports};
use crate::attempt::quoted;
use crate::journal::posts::List;
use crate::text::head;

const MAX_RECORDS: Option<u32> = Some(100);
const MAX_SUMMARY_BYTES: usize = 4000;
const MAX_INBOX_BYTES: usize = 24_000;

/// A record as an item of a list. What others wrote is quoted, so that it cannot pass for our own words.
pub fn describe(record: &Record) -> String {
    let about = (!record.artifact_refs.is_empty()).then(|| format!("About {:?}", record.artifact_refs));
    let response = record.response.iter().flat_map(|it| {
        let end = if it.text.is_empty() { '.' } else { ':' };
        [format!("Closed by {}{end}", it.source.name(&it.by)), quoted(&it.text)]
    });
    let lines = [format!("- {record}"), quoted(&record.detail)].into_iter().chain(about).chain(response);
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").replace('\n', "\n  ")
}

pub(super) fn section(title: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<_> = items.into_iter().collect();
    format!("\n## {title}\n\n{}\n", if items.is_empty() { "None.".into() } else { items.join("\n") })
}

fn stem(charter: &Charter) -> String {
    charter.wave.as_ref().map_or("run".into(), |(_, number)| format!("wave-{number}"))
}

fn inbox_file(charter: &Charter, agent: &str) -> String {
    format!("inboxes/{}/{}.md", stem(charter), agent.replace('/', "-"))
}

/// What is linked into a workspace. An agent often owns a file beside one of the last four.
pub(super) fn places(charter: &Charter) -> Vec<String> {
    let dirs = [
        "coordination",
        "messageboards",
        "inboxes",
        "ledger",
        "docs-queue",
        "assignments",
        "dependencies",
        "feedback",
    ];
    let files = ["integration", "security"]
        .map(|dir| ["json", "md"].map(|kind| format!("{dir}/{}.{kind}", stem(charter))));
    dirs.map(String::from).into_iter().chain(files.into_iter().flatten()).collect()
}

pub(super) fn guide(charter: &Charter, agent: &str) -> String {
    let (stem, inbox) = (stem(charter), inbox_file(charter, agent));
    let for_wave = format!(", and `{stem}.json` in `ledger/`, `docs-queue/`, `integration/` and `security/`");
    let for_wave = if charter.wave.is_some() { &for_wave } else { "" };
    format!("`{inbox}`, `shared-summary.md` beside it, `messageboards/{stem}.md`{for_wave}")
}

/// Who else can be asked, and for what.
pub(super) fn roster(charter: &Charter, agent: &str) -> String {
    let others = charter.members.iter().filter(|member| member.id != agent).map(|member| {
        let capabilities: String =
            member.capabilities.iter().map(|name| format!(", capability:{name}")).collect();
        format!("{} ({}{capabilities})", member.id, member.role)
    });
    let others = others.collect::<Vec<_>>().join(", ");
    if others.is_empty() { others } else { format!("- The other agents: {others}.\n") }
}

/// The records that the views are drawn from.
#[derive(Default)]
pub(super) struct Sheet {
    pub(super) name: String,
    pub(super) blocking: Vec<Record>,
    pub(super) notes: Vec<Record>,
    pub(super) dependencies: Vec<Record>,
    decisions: Vec<Record>,
    latest: Vec<Record>,
}

impl Sheet {
    fn of(board: &Board) -> Result<Self> {
        let listed = |list| board.listed(list, MAX_RECORDS);
        Ok(Self {
            name: board.name.clone(),
            blocking: listed(List::Blocking)?,
            notes: listed(List::Notes)?,
            dependencies: listed(List::Dependencies)?,
            decisions: board.listed(List::Decisions, Some(5))?,
            latest: listed(List::All)?,
        })
    }

    fn summary(&self) -> String {
        let brief = |record: &Record| format!("- {}", head(&record.to_string(), 250));
        let decisions = self.decisions.iter().map(|record| head(&describe(record), 400));
        let text = section("Last decisions", decisions)
            + &section("Open and blocking", self.blocking.iter().map(brief));
        head(&text, MAX_SUMMARY_BYTES)
    }
}

fn inbox(records: &[Record]) -> String {
    head(&section("Your inbox", records.iter().map(describe)), MAX_INBOX_BYTES)
}

impl Board {
    /// Each view's path in the state directory, and its content.
    pub fn views(&self, run: Option<&Run>) -> Result<Vec<(String, String)>> {
        all(&self.charter, Some(self), run)
    }

    /// What an agent is told as it starts; nothing if nothing concerns it.
    pub(super) fn briefing(&self, agent: &str) -> Result<String> {
        let (records, sheet) = (self.inbox(agent)?, Sheet::of(self)?);
        let is_quiet = records.is_empty() && sheet.blocking.is_empty() && sheet.decisions.is_empty();
        Ok(if is_quiet { String::new() } else { sheet.summary() + &inbox(&records) })
    }
}

/// Without a board, the views of an empty one.
pub(super) fn all(
    charter: &Charter,
    board: Option<&Board>,
    run: Option<&Run>,
) -> Result<Vec<(String, String)>> {
    let (stem, sheet) = (stem(charter), board.map(Sheet::of).transpose()?.unwrap_or_default());
    let listing = |title, records: &[Record]| section(title, records.iter().map(describe));
    let dependencies = listing("Dependencies between lanes", &sheet.dependencies);
    let (blocking, latest) =
        (listing("Open and blocking", &sheet.blocking), listing("Latest", &sheet.latest));
    let tickets = sheet.blocking.iter().filter(|record| record.is_ticket).map(describe);
    let assignments = sheet.blocking.iter().flat_map(|record| {
        charter.takers(record, &sheet.name).into_iter().map(|taker| {
            json!({"id": format!("assignment:{}:{}", record.id, taker.id), "requestId": record.id,
                "assignedAgentId": taker.id, "summary": record.summary})
        })
    });
    let (outbound, inbound): (Vec<_>, Vec<_>) =
        sheet.dependencies.iter().partition(|it| it.is_outbound(&sheet.name));
    let mut views = vec![
        (format!("messageboards/{stem}.md"), format!("# Board\n{blocking}{dependencies}{latest}")),
        (
            format!("coordination/{stem}.jsonl"),
            sheet.latest.iter().map(|it| format!("{}\n", json!(it))).collect(),
        ),
        (format!("inboxes/{stem}/shared-summary.md"), format!("# Shared summary\n{}", sheet.summary())),
        (format!("assignments/{stem}.json"), format!("{:#}\n", json!(Vec::from_iter(assignments)))),
        (
            format!("dependencies/{stem}.json"),
            format!("{:#}\n", json!({"inbound": inbound, "outbound": outbound})),
        ),
        (format!("dependencies/{stem}.md"), dependencies),
        (format!("feedback/triage/{stem}/pending-human.md"), section("Waiting for a person", tickets)),
    ];
    for member in &charter.members {
        let records = board.map(|board| board.inbox(&member.id)).transpose()?.unwrap_or_default();
        views.push((inbox_file(charter, &member.id), format!("# Agent {}\n{}", member.id, inbox(&records))));
    }
    if charter.wave.is_some() {
        views.extend(reports::all(charter, &sheet, run, &stem));
    }
    Ok(views)
}
