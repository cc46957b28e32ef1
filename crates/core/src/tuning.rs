//! Settings that are particular to one agent CLI, with all layers resolved.
//!
//! A file that instructs the agent or configures its CLI is frozen here. An attachment is a path in
//! the workspace, since an earlier step may make it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::RelPath;
use crate::kit::McpServer;

pub type Object = Map<String, Value>;

/// Only the part for the executor's own runtime is filled in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    /// The program to run in place of the runtime's own, then its first arguments.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    pub log: LogFormat,
    /// claude's `--max-turns` and opencode's `steps`.
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claude: Option<Box<Claude>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub codex: Option<Box<Codex>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opencode: Option<Box<Opencode>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    #[default]
    Text,
    /// The final result as one JSON object.
    Result,
    /// Every event, one JSON object a line.
    Events,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claude {
    pub agent: Option<String>,
    pub permission_mode: Option<String>,
    pub permission_prompt_tool: Option<String>,
    pub effort: Option<String>,
    /// What the `mcp_config` files define.
    pub servers: BTreeMap<String, McpServer>,
    /// The content of the `settings` file, over which the next three are laid in order.
    pub settings: Option<Object>,
    pub settings_json: Option<Object>,
    pub hooks_json: Option<Object>,
    pub allowed_http_hook_urls: Vec<String>,
    /// Tools that need no permission. Unlike a persona's list, this takes no tool away.
    pub allowed_tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    /// The step's system prompt replaces the CLI's own.
    pub replaces_system_prompt: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Codex {
    pub sandbox: CodexSandbox,
    pub profile_name: Option<String>,
    /// Each is `key=value`, as `-c` takes it.
    pub config: Vec<String>,
    pub search: bool,
    pub images: Vec<RelPath>,
    /// As written: relative to the project, or absolute.
    pub add_dirs: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CodexSandbox {
    ReadOnly,
    WorkspaceWrite,
    #[default]
    DangerFullAccess,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Opencode {
    /// The generated agent's name: only `a-z0-9_-`.
    pub agent: String,
    pub title: String,
    /// A server's URL, or a file to attach.
    pub attach: Option<String>,
    pub files: Vec<RelPath>,
    pub permission: Option<Object>,
    /// As written: paths, globs or prose.
    pub instructions: Vec<String>,
    /// The content of each of `instructions` that names a file of the project.
    pub instruction_files: BTreeMap<String, String>,
    /// The base of the generated configuration.
    pub config_json: Option<Object>,
}
