use serde::{Deserialize, Serialize};

use crate::{RelPath, StepKey};

/// Text with holes for the values that are known only once a run is under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Template(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Value(Value),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Value {
    Input,
    /// A file name for the input, which a fork or a rerun keeps.
    InputSlug,
    RunId,
    /// The branch that was checked out when the run started; empty on a detached `HEAD`.
    LaunchBranch,
    /// That branch, if it starts with a number, with the number padded to three digits.
    FeatureNumber,
    /// The element that the nearest copy was made for, or the part of it that a JSON pointer selects.
    Item(Option<String>),
    /// The nearest copy's place or loop's round, from 0.
    Iteration,
    /// The plan's library documentation with this index.
    Docs(usize),
    /// A value as that step has it.
    At(StepKey, Box<Value>),
    /// A file as the step would find it in its workspace.
    File(RelPath),
    /// A part of the latest answer at this gate; empty before there is one.
    Answer {
        gate: String,
        part: AnswerPart,
    },
    /// Like `Artifact`, for the step's first artifact that has such a part.
    Output {
        step: String,
        pointer: Option<String>,
    },
    /// The content of an earlier step's artifact, or the part of it that a JSON pointer selects.
    Artifact {
        step: String,
        name: String,
        pointer: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnswerPart {
    Label,
    Key,
    Note,
    Target,
    Time,
}

impl Template {
    pub fn text(text: impl Into<String>) -> Self {
        Self(vec![Part::Text(text.into())])
    }

    /// The whole text, if there is no hole in it.
    pub fn as_literal(&self) -> Option<String> {
        self.render(|_| Err(())).ok()
    }

    /// Fills the holes in one pass: a value is never searched for further holes.
    pub fn render<E>(&self, mut value_of: impl FnMut(&Value) -> Result<String, E>) -> Result<String, E> {
        let render = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Value(value) => value_of(value),
        };
        self.0.iter().map(render).collect()
    }
}

/// Shell code for `sh`. Values reach it only through environment variables, so they stay data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub code: String,
    /// The variables that `code` refers to.
    pub values: Vec<(String, Value)>,
}
