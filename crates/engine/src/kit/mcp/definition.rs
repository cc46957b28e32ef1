//! Which servers an agent names, where they are defined, and what their variables stand for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use wavelock_core::kit::{Kit, McpServer};
use wavelock_core::plan::Executor;
use wavelock_core::secrets::Secrets;
use wavelock_formats::tools;

use super::secrets;
use crate::{Engine, Host, Wish, refuse};

/// Each with the project's definition, if it has one. A simulated agent calls none.
pub(crate) fn named_by<'a>(kit: &'a Kit, executor: &'a Executor) -> BTreeMap<&'a str, Option<&'a McpServer>> {
    if executor.is_local() {
        return BTreeMap::new();
    }
    let tuned = executor.tuning.claude.iter().flat_map(|claude| &claude.servers);
    let named = kit.servers.iter().map(|(name, server)| (name.as_str(), server.as_ref()));
    named.chain(tuned.map(|(name, server)| (name.as_str(), Some(server)))).collect()
}

/// From Wavelock's configuration, else Claude Code's for this project, else its own for every project.
pub(crate) fn of_user(engine: &Engine, name: &str) -> Result<McpServer> {
    let host = &engine.host;
    if let Some(server) = host.config.mcp.get(name) {
        return Ok(server.clone());
    }
    let file =
        host.env.get("CLAUDE_CONFIG_DIR").map_or_else(|| host.home(), PathBuf::from).join(".claude.json");
    let text = if file.exists() { fs_err::read_to_string(&file)? } else { "{}".into() };
    let settings: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("cannot read {}", file.display()))?;
    let scopes = [&settings["projects"][&*engine.root().to_string_lossy()], &settings];
    let definition = scopes.iter().find_map(|scope| scope["mcpServers"].get(name)).ok_or_else(|| {
        let places =
            format!("in .mcp.json, under `mcp` in {}, or with `claude mcp add`", host.config_file.display());
        refuse(format!("there is no MCP server `{name}`"), format!("define it {places}"))
    })?;
    tools::mcp_server(definition).map_err(|fault| {
        refuse(format!("the MCP server `{name}` in {} cannot be used", file.display()), fault)
    })
}

/// A project's definition is frozen in the journal, and steps can read the file unless git ignores it.
pub(crate) fn require_no_secret(name: &str, server: &McpServer) -> Result<()> {
    let is_written_out = |(_, value): &(String, String)| !value.contains('$');
    let Some((place, _)) = secrets::named(server).into_iter().find(is_written_out) else { return Ok(()) };
    Err(refuse(
        format!(
            "the project's MCP server `{name}` has a secret written out (`{place}`), which would not stay secret"
        ),
        "write `${VAR}` in its place and export VAR, or make the server your own with `claude mcp add`",
    ))
}

/// The user's own servers take consent too: it is the repository that puts them in an agent's hands.
pub(crate) fn wish(name: &str, server: Option<&McpServer>) -> Wish {
    let with = |what: &str, table: &BTreeMap<String, String>| {
        if table.is_empty() { String::new() } else { format!(", with the {what} {table:?}") }
    };
    let description = match server {
        None => format!("agents may call your own MCP server `{name}`"),
        Some(McpServer::Remote { url, headers, .. }) => {
            format!("agents may call the MCP server at {url:?}{}", with("headers", headers))
        }
        Some(McpServer::Program { command, env, files }) => {
            let files =
                files.iter().map(|(path, digest)| format!("; `{path}` has the hash {:.16}", digest.as_str()));
            format!(
                "agents may call an MCP server that runs {command:?} outside the sandbox, in your environment{}{}",
                with("variables", env),
                files.collect::<String>()
            )
        }
    };
    Wish { name: format!("mcp:{name}"), description }
}

/// A server with its variables filled in, and what must be masked in its answers.
pub(crate) struct Definition {
    pub(super) server: McpServer,
    pub(super) secrets: Secrets,
}

impl Definition {
    /// `dir` stands for the project's directory.
    pub(crate) fn expand(name: &str, server: &McpServer, host: &Host, dir: &Path) -> Result<Self> {
        let (mut server, mut secrets) = (server.clone(), Vec::new());
        let (texts, table) = match &mut server {
            McpServer::Program { command, env, .. } => (command.as_mut_slice(), env),
            McpServer::Remote { url, headers, .. } => (std::slice::from_mut(url), headers),
        };
        for text in texts.iter_mut().chain(table.values_mut()) {
            let unset = |variable| {
                refuse(
                    format!("the MCP server `{name}` needs `{variable}`, which is not set"),
                    "export it, and run again",
                )
            };
            let value_of = |variable: &str| match variable {
                "CLAUDE_PROJECT_DIR" | "PWD" => Some(dir.display().to_string()),
                _ => host.env.get(variable).cloned().inspect(|value| {
                    if secrets::may_be_secret(value) {
                        secrets.push((variable.to_string(), value.clone()));
                    }
                }),
            };
            *text = fill(text, value_of).map_err(unset)?;
        }
        secrets.extend(secrets::named(&server).into_iter().chain(secrets::likely(&server)));
        Ok(Self { server, secrets: Secrets::new(secrets) })
    }
}

/// Replaces `${NAME}` and `${NAME:-default}`. The error is a name that has no value.
fn fill(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> Result<String, String> {
    let (mut filled, mut rest) = (String::new(), text);
    while let Some((before, (inside, after))) =
        rest.split_once("${").and_then(|(before, tail)| Some((before, tail.split_once('}')?)))
    {
        let value = match inside.split_once(":-") {
            Some((name, default)) => {
                value_of(name).filter(|value| !value.is_empty()).unwrap_or(default.into())
            }
            None => value_of(inside).ok_or(inside)?,
        };
        filled.extend([before, &value]);
        rest = after;
    }
    Ok(filled + rest)
}

#[cfg(test)]
mod tests {
    use super::fill;

    #[test]
    fn variables_are_filled_in_once() {
        let value_of = |name: &str| (name == "A").then(|| "${B}".to_string());
        assert_eq!(fill("x${A} ${B:-b} $A ${", value_of), Ok("x${B} b $A ${".into()));
        assert_eq!(fill("${B}", value_of), Err("B".into()));
    }
}
