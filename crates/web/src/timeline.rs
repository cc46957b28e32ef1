//! When each step worked, and which steps decided how long the run took.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use wavelock_core::Run;
use wavelock_views::{Graph, RunView, in_outline};

use crate::story::Story;
use crate::words::{Dollars, Millis, State};

#[derive(Serialize)]
pub(crate) struct Row {
    pub(crate) step: String,
    pub(crate) state: State,
    pub(crate) attempts: usize,
    pub(crate) duration_ms: Millis,
    pub(crate) cost_usd: Dollars,
    pub(crate) is_critical: bool,
    pub(crate) bars: Vec<Bar>,
}

#[derive(Serialize)]
pub(crate) struct Bar {
    /// `work`, `check` or `failed`.
    pub(crate) kind: &'static str,
    start_ms: i64,
    end_ms: i64,
}

impl Bar {
    /// Its left edge and its width, in percent.
    pub(crate) fn within(&self, total: &Millis) -> (f64, f64) {
        let share = |ms: i64| ms as f64 * 99.6 / total.0.max(1) as f64;
        (share(self.start_ms), share(self.end_ms - self.start_ms).max(0.4))
    }
}

pub(crate) fn rows(run: &Run, view: &RunView, graph: &Graph, story: &Story) -> Vec<Row> {
    let mut bars = HashMap::<String, Vec<Bar>>::new();
    for span in &story.spans {
        let kind = if span.has_failed {
            "failed"
        } else if span.is_check {
            "check"
        } else {
            "work"
        };
        let step = story.attempts[span.attempt].at.key.to_string();
        bars.entry(step).or_default().push(Bar { kind, start_ms: span.start, end_ms: span.end });
    }
    let critical = critical_path(graph, |step| Some(bars.get(step)?.last()?.end_ms));
    let mut attempts = HashMap::<_, usize>::new();
    story.attempts.iter().for_each(|attempt| *attempts.entry(&attempt.at.key).or_default() += 1);
    let rows = in_outline(run).into_iter().zip(&view.steps).map(|(node, step)| {
        let bars = bars.remove(&step.id).unwrap_or_default();

        Row {
            step: step.id.clone(),
            state: State(step.state.clone()),
            attempts: attempts.get(&node.key).copied().filter(|_| node.expansion().is_none()).unwrap_or(0),
            duration_ms: Millis(bars.iter().map(|bar| bar.end_ms - bar.start_ms).sum()),
            cost_usd: node.usage.into(),
            is_critical: critical.contains(step.id.as_str()),
            bars,
        }
    });
    rows.collect()
}

/// Goes back from the step that ended last, each time to the step that kept it waiting longest.
fn critical_path(graph: &Graph, end_of: impl Fn(&str) -> Option<i64>) -> HashSet<&str> {
    // A step that takes no time, such as a gate, ends with the last of its needs.
    let mut ends = Vec::<Option<i64>>::new();
    for step in &graph.steps {
        ends.push(step.needs.iter().map(|&need| ends[need]).chain([end_of(&step.id)]).max().flatten());
    }
    let needed: HashSet<_> = graph.steps.iter().flat_map(|step| step.needs.iter().copied()).collect();
    let last = (0..ends.len()).filter(|place| !needed.contains(place)).max_by_key(|&place| ends[place]);
    let before = |&place: &usize| graph.steps[place].needs.iter().copied().max_by_key(|&need| ends[need]);
    std::iter::successors(last, before).map(|place| graph.steps[place].id.as_str()).collect()
}
