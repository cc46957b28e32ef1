//! What may be spent, and what has been.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub tokens_in: u64,
    pub tokens_out: u64,
    /// In millionths of a US dollar.
    pub microdollars: u64,
    /// Calls to the model.
    pub turns: u64,
    /// How long agents worked.
    pub millis: u64,
}

impl Usage {
    /// Combines each figure with the same one of `other`.
    pub fn combine(self, other: Self, how: fn(u64, u64) -> u64) -> Self {
        Self {
            tokens_in: how(self.tokens_in, other.tokens_in),
            tokens_out: how(self.tokens_out, other.tokens_out),
            microdollars: how(self.microdollars, other.microdollars),
            turns: how(self.turns, other.turns),
            millis: how(self.millis, other.millis),
        }
    }

    pub fn dollars(&self) -> f64 {
        self.microdollars as f64 / 1e6
    }

    pub fn tokens(&self) -> u64 {
        self.tokens_in.saturating_add(self.tokens_out)
    }

    pub fn of(&self, unit: Unit) -> u64 {
        match unit {
            Unit::Microdollars => self.microdollars,
            Unit::Turns => self.turns,
            Unit::Millis => self.millis,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Microdollars,
    Turns,
    Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Turns for each attempt; money for all of a step's attempts together.
    Step,
    Run,
    /// This project's runs on one calendar day.
    Day,
    /// All of the user's projects on one calendar day.
    UserDay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    pub unit: Unit,
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub scope: Scope,
    pub amount: Amount,
}

impl Limit {
    pub const fn new(scope: Scope, unit: Unit, value: u64) -> Self {
        Self { scope, amount: Amount { unit, value } }
    }

    /// Whether both limit the same thing.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.scope, self.amount.unit) == (other.scope, other.amount.unit)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.unit {
            Unit::Microdollars if self.value > 0 && self.value < 10_000 => {
                write!(f, "${}", self.value as f64 / 1e6)
            }
            Unit::Microdollars => write!(f, "${:.2}", self.value as f64 / 1e6),
            Unit::Turns => write!(f, "{} turns", self.value),
            Unit::Millis => write!(f, "{} minutes", (self.value as f64 / 60.0).round() / 1000.0),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = match self.scope {
            Scope::Step => "for the step",
            Scope::Run => "for the run",
            Scope::Day => "a day for this project",
            Scope::UserDay => "a day for all your projects",
        };
        write!(f, "{} {scope}", self.amount)
    }
}
