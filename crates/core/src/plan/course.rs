//! Which of a pipeline's stages a run goes through, and how much care it takes.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Course {
    /// The stage to enter at; the pipeline's default if absent.
    pub stage: Option<String>,
    /// Stages to go through although they are optional or come before that one.
    pub with: Vec<String>,
    pub rigor: Option<Rigor>,
}

impl Course {
    /// In `with`, it stands for every stage.
    pub const ALL: &str = "all";
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rigor {
    Lean,
    Standard,
    Thorough,
    Exhaustive,
}

impl Rigor {
    pub const NAMES: &[&str] = &["lean", "standard", "thorough", "exhaustive"];

    pub fn makers_tier(self) -> &'static str {
        match self {
            Self::Lean => "cheapest",
            Self::Standard => "balanced",
            Self::Thorough | Self::Exhaustive => "strongest",
        }
    }

    pub fn reviewers_tier(self) -> &'static str {
        match self {
            Self::Lean | Self::Standard => "cheapest",
            Self::Thorough => "balanced",
            Self::Exhaustive => "strongest",
        }
    }
}

impl FromStr for Rigor {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let mut levels =
            Self::NAMES.iter().zip([Self::Lean, Self::Standard, Self::Thorough, Self::Exhaustive]);
        let found = levels.find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        found.map(|(_, level)| level).ok_or_else(|| format!("use one of {}", Self::NAMES.join(", ")))
    }
}
