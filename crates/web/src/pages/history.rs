use anyhow::Result;
use askama::Template;
use serde::Serialize;
use wavelock_core::event::Status;

use super::Page;
use crate::Site;
use crate::index::{Glance, Summary};
use crate::routes::Asked;
use crate::words::{Dollars, Millis};

const RUNS_A_PAGE: usize = 50;

/// The pipelines that ran last are charted, each over its latest runs.
const CHARTS: usize = 5;
const RUNS_A_CHART: usize = 20;

const STATES: [&str; 7] =
    ["running", "waiting", "completed", "failed", "rejected", "cancelled", "interrupted"];

#[derive(Serialize, Template)]
#[template(path = "history.html")]
pub(crate) struct History {
    /// How many runs match.
    total: usize,
    page: usize,
    runs: Vec<Summary>,
    trends: Vec<Trend>,
    pipelines: Vec<String>,
    #[serde(skip)]
    search: [String; 3],
}

#[derive(Serialize)]
struct Trend {
    pipeline: String,
    /// Such runs are charted apart, since they cost nothing and take no time.
    simulated: bool,
    median_cost_usd: Dollars,
    median_duration_ms: Millis,
    first_try_rate: f64,
    /// Oldest first.
    runs: Vec<Summary>,
}

/// Its height in percent, its class, its label and its run.
type Bar<'a> = (f64, &'static str, String, &'a str);

impl Page for History {
    const SECTION: &'static str = "runs";

    fn new(site: &Site, asked: &Asked) -> Result<Self> {
        let journal = site.engine.journal()?;
        let (index, words) = (site.index(&journal)?, asked.q.to_lowercase());
        let matches = |run: &&Glance| {
            words.split_whitespace().all(|word| run.words.contains(word))
                && (asked.pipeline.is_empty() || run.pipeline == asked.pipeline)
        };
        let mut found: Vec<_> = index.runs.iter().rev().filter(matches).collect();

        let mut charted = Vec::<Vec<&Glance>>::new();
        for run in found.iter().filter(|run| matches!(run.status, Some(Status::Completed | Status::Failed))) {
            let is_alike =
                |runs: &Vec<&Glance>| runs[0].pipeline == run.pipeline && runs[0].simulated == run.simulated;
            match charted.iter().position(is_alike) {
                Some(place) if charted[place].len() < RUNS_A_CHART => charted[place].push(run),
                None if charted.len() < CHARTS => charted.push(vec![run]),
                _ => {}
            }
        }
        let summaries =
            |runs: &[&Glance]| runs.iter().map(|run| site.summary(&journal, run)).collect::<Result<Vec<_>>>();
        let trends = charted.iter().map(|runs| summaries(runs).map(Trend::new)).collect::<Result<_>>()?;

        found.retain(|run| asked.status.is_empty() || site.state_of(run) == asked.status);
        let pipelines = std::collections::BTreeSet::from_iter(index.runs.iter().map(|run| &run.pipeline));
        let page = asked.page.max(1);
        Ok(Self {
            total: found.len(),
            page,
            runs: summaries(found.chunks(RUNS_A_PAGE).nth(page - 1).unwrap_or_default())?,
            trends,
            pipelines: pipelines.into_iter().cloned().collect(),
            search: [&asked.q, &asked.pipeline, &asked.status].map(String::clone),
        })
    }

    fn title(&self) -> String {
        "History".into()
    }
}

impl Trend {
    fn new(mut runs: Vec<Summary>) -> Self {
        runs.reverse();
        let median = |figure: fn(&Summary) -> f64| {
            let mut all: Vec<_> = runs.iter().map(figure).collect();
            all.sort_by(f64::total_cmp);
            all[(all.len() - 1) / 2].midpoint(all[all.len() / 2])
        };
        Self {
            pipeline: runs[0].pipeline.clone(),
            simulated: runs[0].simulated,
            median_cost_usd: Dollars(median(|run| run.cost_usd.0)),
            median_duration_ms: Millis(median(|run| run.duration_ms.0 as f64) as i64),
            first_try_rate: runs.iter().filter(|run| run.first_try).count() as f64 / runs.len() as f64,
            runs,
        }
    }

    /// Each chart's figure in words, and its bars.
    fn charts(&self) -> [(String, Vec<Bar<'_>>); 3] {
        let bars = |figure: fn(&Summary) -> (f64, &'static str, String)| {
            let top = self.runs.iter().map(|run| figure(run).0).fold(f64::MIN_POSITIVE, f64::max);
            let bar = |((value, class, label), id): ((f64, _, _), _)| {
                ((value / top * 100.0).max(4.0), class, label, id)
            };
            self.runs.iter().map(|run| (figure(run), run.run_id.as_str())).map(bar).collect()
        };
        let first_try = |run: &Summary| match (run.first_try, run.status.0.as_str()) {
            (true, _) => (1.0, "good", "passed at the first try".into()),
            (_, "completed") => (0.6, "asks", "passed after another try".into()),
            _ => (0.3, "bad", "failed".into()),
        };
        [
            (self.median_cost_usd.to_string(), bars(|run| (run.cost_usd.0, "", run.cost_usd.to_string()))),
            (
                self.median_duration_ms.to_string(),
                bars(|run| (run.duration_ms.0 as f64, "", run.duration_ms.to_string())),
            ),
            (format!("{:.0}%", self.first_try_rate * 100.0), bars(first_try)),
        ]
    }
}
