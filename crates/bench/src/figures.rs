//! Medians, and the tables that show them.

use std::time::Instant;

use anyhow::Result;

use crate::Bench;

impl Bench {
    /// The median of each figure that `round` takes, after one round to warm up.
    /// What is compared is taken in the same round, so that a slow minute slows both.
    pub(crate) fn medians<const N: usize>(
        &self,
        mut round: impl FnMut() -> Result<[f64; N]>,
    ) -> Result<[f64; N]> {
        let rounds = (0..=self.rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|figure| median(rounds[1..].iter().map(|round| round[figure]).collect())))
    }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// In milliseconds.
pub(crate) fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    work().map(|_| started.elapsed().as_secs_f64() * 1e3)
}

pub(crate) fn ms(millis: f64) -> String {
    format!("{millis:.*} ms", if millis < 1.0 { 2 } else { usize::from(millis < 10.0) })
}

pub(crate) fn table(columns: &str) {
    println!("\n| {columns} |\n{}|", "|---".repeat(columns.split('|').count()));
}

pub(crate) fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}
