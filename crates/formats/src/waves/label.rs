//! What a launch needs to know about a wave, kept in its plan so that a resumed run has it too.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use wavelock_core::plan::Plan;
use wavelock_core::{Digest, Pattern, RelPath};

use super::Role;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Label {
    pub lane: String,
    pub wave: u32,
    pub file: RelPath,
    pub commit_message: String,
    /// It lands as a commit, and not only in the working tree.
    pub commits: bool,
    pub state_root: RelPath,
    pub state_dir: RelPath,
    /// The list of closed waves, if the user chose its place.
    pub state_file: Option<PathBuf>,
    pub deploy_kind: Option<String>,
    /// The files whose every effect on an agent is in its prompt hash.
    pub definitions: Vec<Pattern>,
    pub agents: Vec<AgentLabel>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentLabel {
    pub agent_id: String,
    pub step: String,
    pub slug: String,
    pub title: String,
    pub role: Role,
    pub owned_paths: Vec<RelPath>,
    pub executor_id: String,
    pub selected_by: String,
    pub tags: Vec<String>,
    pub prompt_hash: Digest,
}

impl Label {
    /// Nothing for a plan that is not a wave's.
    pub fn of(plan: &Plan) -> Option<Self> {
        Self::deserialize(&plan.label).ok()
    }
}
