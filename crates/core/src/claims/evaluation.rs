//! The gate of the role that runs benchmarks.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::markers::Markers;
use super::report::addition;
use super::{Facts, Objection, Ruling, require};
use crate::RelPath;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    pub report: RelPath,
    pub targets: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub id: String,
    /// All of its benchmarks must be run. Otherwise the agent chooses one or more.
    pub is_pinned: bool,
    pub benchmarks: Vec<Benchmark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Benchmark {
    pub id: String,
    pub measure: Option<Measure>,
}

/// Shell code whose last line of output ends with a number, and the bounds on that number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measure {
    pub command: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Evaluation {
    pub(super) fn judge(&self, markers: &Markers, facts: &Facts) -> Ruling {
        let claim = markers.last("wave-eval", "missing-wave-eval")?;
        let state = claim.choice("state", &["satisfied", "needs-more-work", "blocked"])?;
        if state != "satisfied" {
            return Err(Objection::refusal(format!("cont-eval-{state}"), claim.to_string()));
        }
        if claim.count("regressions")? > 0 {
            return Err(Objection::refusal("cont-eval-regressions", claim.to_string()));
        }
        addition(&self.report, facts, "missing-cont-eval-report")?;
        let matches = |holds: bool, what: &str, rule: &str| {
            require(holds, &format!("cont-eval-{what}-mismatch"), format_args!("{rule}: {claim}"))
        };
        let [targets, run] =
            ["target_ids", "benchmark_ids"].map(|key| BTreeSet::from_iter(claim.marker.list(key)));
        let declared: Vec<_> = self.targets.iter().map(|target| target.id.as_str()).collect();
        let rule = format!("`target_ids` must be exactly {}", declared.join(","));
        matches(targets == declared.into_iter().collect(), "target", &rule)?;
        matches(
            claim.count("targets")? == targets.len(),
            "target-count",
            "`targets` must count `target_ids`",
        )?;
        let rule = "`benchmarks` must count `benchmark_ids`";
        matches(claim.count("benchmarks")? == run.len(), "benchmark-count", rule)?;
        for id in &run {
            let is_allowed = self.benchmarks().any(|benchmark| benchmark.id == *id);
            matches(is_allowed, "benchmark", &format!("no target allows `{id}`"))?;
        }
        for Target { id, is_pinned, benchmarks } in &self.targets {
            let ids: Vec<_> = benchmarks.iter().map(|benchmark| benchmark.id.as_str()).collect();
            let (needed, which) = if *is_pinned { (ids.len(), "all") } else { (1, "one or more") };
            let covered = ids.iter().filter(|id| run.contains(*id)).count() >= needed;
            matches(covered, "benchmark", &format!("`{id}` needs {which} of {}", ids.join(",")))?;
        }
        Ok(claim.to_string())
    }

    /// What the engine must measure itself: each benchmark that the agent names and that has a command.
    pub fn measures(&self, speech: &str) -> Vec<(&str, &Measure)> {
        let markers = Markers::read(speech);
        let named = markers.all("wave-eval").next_back().into_iter().flat_map(|it| it.list("benchmark_ids"));
        let find = |id| self.benchmarks().find(|benchmark| benchmark.id == id);
        let found = BTreeSet::from_iter(named).into_iter().filter_map(find);
        found.filter_map(|benchmark| Some((benchmark.id.as_str(), benchmark.measure.as_ref()?))).collect()
    }

    fn benchmarks(&self) -> impl Iterator<Item = &Benchmark> {
        self.targets.iter().flat_map(|target| &target.benchmarks)
    }
}

impl Measure {
    /// `output` is what the command printed, or why it failed.
    pub fn judge(&self, id: &str, output: Result<&str, &str>) -> Ruling {
        let refuse = |what: String| Objection::refusal("cont-eval-threshold", format!("`{id}` {what}"));
        let last = output.map_err(|why| refuse(format!("could not be measured: {why}")))?;
        let last = last.split_whitespace().next_back().unwrap_or_default();
        let value = last.rsplit(['=', ':']).next().and_then(|number| number.parse::<f64>().ok());
        let no_number = || refuse(format!("must end its output with a number, and ended with {last:.80}"));
        let value = value.filter(|value| value.is_finite()).ok_or_else(no_number)?;
        match (self.min, self.max) {
            (Some(min), _) if value < min => Err(refuse(format!("measured {value}, below {min}"))),
            (_, Some(max)) if value > max => Err(refuse(format!("measured {value}, above {max}"))),
            _ => Ok(format!("`{id}` measured {value}")),
        }
    }
}
