//! Steps that run other steps. All that they may come to run is in the frozen plan.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Step;
use crate::{Template, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expansion {
    Call(Call),
    Each(Each),
    Loop(Loop),
}

impl Expansion {
    /// Every step that it may run directly.
    pub fn steps(&self) -> Vec<&Arc<Step>> {
        match self {
            Self::Call(call) => call.cases.iter().flat_map(|(_, routine)| &routine.steps).collect(),
            Self::Each(each) => vec![&each.body],
            Self::Loop(repeat) => repeat.body.steps.iter().collect(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Routine {
    pub name: String,
    /// Every step comes after the steps it needs.
    pub steps: Vec<Arc<Step>>,
    /// What becomes the artifacts of the step that runs it, the main one first.
    pub outputs: Vec<(String, Value)>,
}

/// Runs one of its routines, which has a request and an id of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Gives the key of the case to take.
    pub choice: Template,
    pub cases: Vec<(String, Routine)>,
    /// The case that is taken if no key matches.
    pub otherwise: Option<usize>,
    /// The caller's own if absent.
    pub input: Option<Template>,
    /// For all of its steps together.
    pub timeout: Option<Duration>,
}

/// Runs a copy of one step for each element of a JSON array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Each {
    pub over: Template,
    /// Where in that JSON the array is.
    pub pointer: Option<String>,
    pub body: Arc<Step>,
    /// With 1, each copy builds on those before it.
    pub at_once: Option<usize>,
    pub order: Option<Order>,
    /// The artifact that lists each copy's main artifact.
    pub collects: Option<String>,
}

/// JSON pointers into an item, by which items depend on each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    pub needs: Option<String>,
    /// An item builds on those that it needs even if they have branches of their own.
    pub is_stacked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    pub label: String,
    pub json: String,
    /// Earlier items, by their place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<usize>,
}

/// Runs its body again and again, each round on top of the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    pub body: Routine,
    pub rounds: u32,
    pub until: Option<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub text: Template,
    /// Letter case aside.
    pub one_of: Vec<String>,
    pub is_negated: bool,
}

impl Condition {
    pub fn is_met_by(&self, text: &str) -> bool {
        self.one_of.iter().any(|word| word.eq_ignore_ascii_case(text.trim())) != self.is_negated
    }
}

/// Makes the step's one artifact out of earlier ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Derive {
    pub from: Template,
    /// It is a JSON array, and the arrays in it are to be joined.
    pub flattens: bool,
    /// Each element is an object, with its array under this key.
    pub key: Option<String>,
}
