//! A run as a line for each step.

use std::collections::{BTreeMap, HashMap};

use wavelock_core::event::{Activity, Event};
use wavelock_core::{Node, Phase, Run, StepKey};
use wavelock_engine::{Entry, History};
use wavelock_views::{LogLine, duration, in_outline, shorten, simulated_mark, step_state, width};

use super::style::{Line, Tone, padded};

const SPINNER: [&str; 4] = ["◐", "◓", "◑", "◒"];

/// The lines around the steps: a gap, those left out, a gap, the footer, and the cursor's.
const MARGIN: usize = 5;

/// What the events say of each step beyond its state. Times are in milliseconds.
#[derive(Default)]
pub(super) struct Table {
    steps: HashMap<StepKey, Progress>,
    latest: i64,
    is_stopping: bool,
}

#[derive(Default)]
struct Progress {
    since: Option<i64>,
    spent: i64,
    changed: i64,
    doing: String,
}

impl Progress {
    fn pause(&mut self, time: i64) {
        self.spent += self.since.take().map_or(0, |since| time - since);
    }
}

struct Row<'a> {
    node: &'a Node,
    state: String,
    progress: Option<&'a Progress>,
}

impl Table {
    pub(super) fn take_in(&mut self, entry: &Entry, line: &LogLine) {
        let time = entry.time.as_millisecond();
        let previous = std::mem::replace(&mut self.latest, time);
        match &entry.event {
            Event::CancelRequested => self.is_stopping = true,
            Event::RunEnded { .. } | Event::RunResumed => {
                self.is_stopping = false;
                self.steps.values_mut().for_each(|step| step.pause(previous));
            }
            _ => {}
        }
        let Some(at) = entry.event.at() else { return };
        let step = self.steps.entry(at.key.clone()).or_default();
        step.changed = time;
        let doing = match &entry.event {
            Event::Parked { .. } | Event::StepEnded { .. } => return step.pause(time),
            Event::AttemptStarted { .. } | Event::MergeStarted { .. } | Event::CheckStarted { .. } => {
                step.since.get_or_insert(time);
                let message = line.message().trim_start_matches("started: ");
                let begun = message.strip_prefix("check ").and_then(|rest| rest.strip_suffix(" started"));
                begun.unwrap_or(message).trim_start_matches(&format!("attempt {}: ", at.attempt))
            }
            Event::Blocked { .. } => {
                step.pause(time);
                line.message()
            }
            Event::Activity { activity: Activity::Tool { .. } | Activity::Said(_), .. }
            | Event::Expanded { .. } => line.message(),

            _ => return,
        };
        step.doing = shorten(doing, 300);
    }

    /// `keys` says what Ctrl-C does. Without it this is the last frame, which the summary follows.
    pub(super) fn frame(
        &self,
        history: &History,
        now: i64,
        (columns, height): (usize, usize),
        keys: Option<&str>,
    ) -> Vec<Line> {
        let run = &history.run;
        let row = |node| Row {
            node,
            state: step_state(run, node, keys.is_some()).replace("completed", "done").replace('_', " "),
            progress: self.steps.get(&node.key),
        };
        let rows: Vec<_> = in_order(run).into_iter().map(row).collect();
        let done = format!("{} of {} done", rows.iter().filter(|row| row.is_over()).count(), rows.len());
        let (shown, left_out) = choose(rows, height.saturating_sub(MARGIN).max(1), keys.is_none());

        let now = if keys.is_some() { now } else { self.latest };
        let names = shown.iter().map(|row| width(&row.name())).max().unwrap_or(0).min(columns * 3 / 10);
        let states = shown.iter().map(|row| row.state.len()).fold("checking".len(), usize::max);
        let cost = dollars(run.usage().microdollars);
        let mut frame = vec![Line::default()];
        frame.extend(shown.iter().map(|row| row.line(now, [names, states, cost.len()])));
        frame.extend(left_out);
        if let Some(keys) = keys {
            let elapsed = clock(now - history.started.as_millisecond());
            let facts = [done, elapsed, cost].into_iter().filter(|fact| !fact.is_empty());
            let facts: String = facts.map(|fact| format!(" · {fact}")).collect();
            let footer = Line::default().and(Tone::Strong, title(run)).and(Tone::Normal, facts);
            let footer = match self.is_stopping {
                true => footer.and(Tone::Notable, " · stopping"),
                false => footer,
            };
            frame.extend([Line::default(), footer.and(Tone::Faint, format!(" · {keys}"))]);
        }
        frame.drain(..frame.len().saturating_sub(height.saturating_sub(1)));
        frame
    }
}

/// A merge comes before the step that it is made for.
fn in_order(run: &Run) -> Vec<&Node> {
    let mut nodes = in_outline(run);
    let places: HashMap<_, _> = nodes.iter().enumerate().map(|(place, node)| (&node.key, place)).collect();
    nodes.sort_by_cached_key(|node| {
        let owner = node.key.step.rsplit_once('+').and_then(|(step, _)| places.get(&node.key.sibling(step)));
        (*owner.unwrap_or(&places[&node.key]), owner.is_none())
    });
    nodes
}

/// The rows that matter most, in their order, and a line that counts the others.
fn choose(rows: Vec<Row>, room: usize, is_last: bool) -> (Vec<Row>, Option<Line>) {
    if rows.len() <= room + 1 {
        return (rows, None);
    }
    let mut ranked: Vec<_> = rows.into_iter().enumerate().collect();
    ranked.sort_by_key(|(_, row)| {
        let urgency = [Tone::Notable, Tone::Bad, Tone::Active].iter().position(|tone| *tone == row.look(0).1);
        urgency.map_or((3, -row.progress.map_or(0, |progress| progress.changed)), |urgency| (urgency, 0))
    });
    let begun = ranked.iter().filter(|(_, row)| row.progress.is_some()).count();
    let room = if is_last { room.min(begun) } else { room };
    let mut others = BTreeMap::<_, usize>::new();
    ranked.drain(room..).for_each(|(_, row)| *others.entry(row.state).or_default() += 1);
    ranked.sort_by_key(|(place, _)| *place);
    let others: Vec<_> = others.iter().map(|(state, number)| format!("{number} {state}")).collect();
    let line = Line::default().and(Tone::Faint, format!("  and {}", others.join(", ")));
    (ranked.into_iter().map(|(_, row)| row).collect(), Some(line))
}

impl Row<'_> {
    fn name(&self) -> String {
        match self.node.key.to_string() {
            name if !name.starts_with("+result") => name,
            _ => if self.node.is_final { "final checks" } else { "merge" }.into(),
        }
    }

    fn is_over(&self) -> bool {
        matches!(self.node.phase, Phase::Ended(_))
    }

    fn look(&self, now: i64) -> (&'static str, Tone) {
        match self.state.as_str() {
            "done" => ("✓", Tone::Good),
            "failed" | "rejected" | "diverted" => ("✗", Tone::Bad),
            "pending" => ("·", Tone::Faint),
            "skipped" | "stopped" => ("-", Tone::Faint),
            "waiting" | "blocked" => ("?", Tone::Notable),
            _ => (SPINNER[(now / 250).rem_euclid(4) as usize], Tone::Active),
        }
    }

    fn line(&self, now: i64, [names, states, costs]: [usize; 3]) -> Line {
        let (node, (mark, tone)) = (self.node, self.look(now));
        let time = self.progress.map_or(0, |it| it.spent + it.since.map_or(0, |since| now - since));
        let time = if time > 0 { clock(time) } else { String::new() };
        let costs = if costs > 0 { costs + 2 } else { 0 };
        let quiet = if self.is_over() { Tone::Faint } else { Tone::Normal };
        let attempt = (node.attempt > 1).then(|| format!("attempt {}", node.attempt));
        let detail: Vec<_> = attempt.into_iter().chain([self.detail()]).filter(|it| !it.is_empty()).collect();
        let held = match !node.open_holds().is_empty() {
            true if detail.is_empty() => "held",
            true => "held · ",
            false => "",
        };
        Line::default()
            .and(tone, format!("{mark} "))
            .and(if tone == Tone::Faint { tone } else { Tone::Normal }, padded(&self.name(), names))
            .and(tone, format!("  {:states$}", self.state))
            .and(quiet, format!(" {time:>6}{:>costs$}  ", dollars(node.usage.microdollars)))
            .and(Tone::Notable, held)
            .and(quiet, detail.join(" · "))
    }

    fn detail(&self) -> String {
        let node = self.node;
        let failure = node.trouble();
        match self.state.as_str() {
            "done" => {
                let checks = node.check_results().map(|(kind, result, _)| format!("{kind} {result}"));
                checks.collect::<Vec<_>>().join(", ")
            }
            "waiting" => "needs a person".into(),
            "running" | "checking" | "reworking" | "blocked" => {
                self.progress.map_or("", |it| &it.doing).into()
            }
            "pending" | "stopped" => String::new(),
            _ => failure.map(|failure| shorten(&failure.message, 300)).unwrap_or_default(),
        }
    }
}

fn title(run: &Run) -> String {
    format!("{}{}", shorten(&run.start().pipeline, 20), simulated_mark(run.start().simulated))
}

/// Whole seconds, because tenths would flicker.
fn clock(milliseconds: i64) -> String {
    if milliseconds < 60_000 { format!("{}s", milliseconds.max(0) / 1000) } else { duration(milliseconds) }
}

fn dollars(microdollars: u64) -> String {
    if microdollars > 0 { format!("${:.2}", microdollars as f64 / 1e6) } else { String::new() }
}
