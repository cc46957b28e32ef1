//! What a project needs in a workspace beyond its tracked files.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Pattern;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// Shell code that installs the dependencies.
    pub command: Option<String>,
    /// Files that the install depends on, besides the manifests and lockfiles that we know.
    pub inputs: Vec<Pattern>,
    pub timeout: Option<Duration>,
    /// Files of the user's checkout that git ignores and steps need.
    pub ignored_files: Vec<Pattern>,
}
