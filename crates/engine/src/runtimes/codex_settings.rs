//! What a step's Codex gets of the `config` entries and the profile that an executor names.

use anyhow::Result;
use serde_json::json;
use toml::{Table, Value};
use wavelock_core::tuning::Codex;

use crate::accounts::codex_config;
use crate::{Host, refuse};

/// Our sandbox and hook stand in for these.
const OURS: [&str; 5] =
    ["sandbox_mode", "sandbox_workspace_write", "approval_policy", "hooks", "features.hooks"];

#[derive(Default)]
pub(super) struct Settings {
    /// The profile's file.
    pub(super) profile: String,
    /// Each is `key=value`.
    pub(super) overrides: Vec<String>,
    /// To follow the step's own, which they would otherwise replace.
    pub(super) instructions: String,
    pub(super) left_out: Vec<String>,
}

impl Settings {
    pub(super) fn of(own: &Codex, host: &Host) -> Result<Self> {
        let mut settings = Self::default();
        if let Some(name) = &own.profile_name {
            if !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                return Err(refuse(
                    format!("{name:?} is no name for a codex profile"),
                    "use letters, digits, `-` and `_`",
                ));
            }
            let found = profile(name, host)?;
            if found.is_none() {
                settings
                    .left_out
                    .push(format!("the codex profile `{name}` (write it in ~/.codex/{name}.config.toml)"));
            }
            for (key, value) in found.unwrap_or_default() {
                // A table may hold the user's credentials, as a server's variables do.
                if value.is_table() || value.is_array() || key == "web_search" {
                    settings.left_out.push(format!(
                        "`{key}` of the codex profile `{name}` (set it with the agent's own keys)"
                    ));
                } else if settings.admits(&key, &value)? {
                    settings.profile += &format!("{} = {}\n", json!(key), json!(value));
                }
            }
        }
        for entry in &own.config {
            let (key, value) = entry.split_once('=').ok_or_else(|| {
                refuse(format!("{entry:?} in `codex.config` has no value"), "write it as `key=value`")
            })?;
            let parsed =
                format!("value = {value}").parse::<Table>().ok().and_then(|mut it| it.remove("value"));
            if settings.admits(key.trim(), &parsed.unwrap_or_else(|| value.into()))? {
                settings.overrides.push(entry.clone());
            }
        }
        Ok(settings)
    }

    fn admits(&mut self, key: &str, value: &Value) -> Result<bool> {
        let is =
            |name: &str| key.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let refused = |hint| Err(refuse(format!("codex's `{key}` cannot be set for a step"), hint));
        match key {
            "model_provider" if value.as_str() == Some("openai") => {}
            _ if is("model_provider") || is("model_providers") || is("openai_base_url") => {
                return refused(
                    "define the provider in Wavelock's own configuration, and write the model as `PROVIDER/MODEL`",
                );
            }
            "web_search" | "tools.web_search" => return refused("use `codex.search` instead"),
            "developer_instructions" => {
                self.instructions = format!("\n{}", value.as_str().unwrap_or_default())
            }
            _ if OURS.into_iter().any(is) => {
                self.left_out
                    .push(format!("codex's `{key}` (`codex.sandbox` and the step's own limits decide)"));
            }
            _ => return Ok(true),
        }
        Ok(false)
    }
}

/// The user's own: a file of that name, or a table in their configuration.
fn profile(name: &str, host: &Host) -> Result<Option<Table>> {
    Ok(match codex_config(host, &format!("{name}.config.toml"))? {
        None => codex_config(host, "config.toml")?
            .and_then(|all| all.get("profiles")?.get(name)?.as_table().cloned()),
        own_file => own_file,
    })
}
