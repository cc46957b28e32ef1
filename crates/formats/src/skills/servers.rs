//! MCP servers, as `.mcp.json` and Claude Code's own files define them.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Map, Value};
use wavelock_core::kit::McpServer;
use wavelock_core::{Digest, RelPath};

use super::Loader;
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::shape::Shape::{self, Choice, List, Named, Text};
use crate::shape::keys;
use crate::source::Span;
use crate::yaml::{Data, Node};

pub(super) const FILE: &str = ".mcp.json";

pub(crate) const USER_SERVERS: Shape = Named(&keys! {
    Optional "command": Text, "the program, for a server that speaks on stdin and stdout";
    Optional "args": List(&Text), "its arguments";
    Optional "env": Shape::Map(&Text), "its variables";
    Optional "url": Text, "the address, for a server that speaks HTTP";
    Optional "headers": Shape::Map(&Text), "sent with each request";
    Optional "type": Choice(&["stdio", "http", "sse"]), "found from the other keys by default";
});

/// `node` has the shape [`USER_SERVERS`].
pub(crate) fn user_servers(node: &Node, errors: &mut Diagnostics) -> BTreeMap<String, McpServer> {
    fn json(node: &Node) -> Value {
        match &node.data {
            Data::List(items) => items.iter().map(json).collect(),
            Data::Map(entries) => {
                entries.iter().map(|(key, it)| (key.text().unwrap_or_default(), json(it))).collect()
            }
            _ => node.verbatim().into(),
        }
    }
    let define = |(key, definition): &(Node, Node)| {
        let name = key.text()?;
        Some((name.into(), errors.keep(named_server(name, &json(definition), &key.span))?))
    };
    node.entries().iter().filter_map(define).collect()
}

fn named_server(name: &str, definition: &Value, at: &Span) -> Fallible<McpServer> {
    let unusable = |fault| Diagnostic::new(at, format!("the MCP server `{name}` cannot be used"), fault);
    check_server_name(name).and_then(|()| server(definition)).map_err(unusable)
}

/// The definitions in a file's text, by name.
pub fn servers_in(text: &str) -> serde_json::Result<Map<String, Value>> {
    let mut file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    serde_json::from_value(file.get_mut("mcpServers").map_or_else(|| Map::new().into(), Value::take))
}

/// A name becomes part of a URL and of its tools' names.
pub(crate) fn check_server_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    (is_plain && !name.is_empty() && !name.contains("__"))
        .then_some(())
        .ok_or_else(|| "name it with letters, digits, `-` and single `_`".into())
}

/// The error says what is wrong with the definition.
pub fn server(definition: &Value) -> Result<McpServer, String> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    let table = |key: &str| {
        let pairs = |table: &Map<_, _>| {
            table.iter().map(|(name, value)| Some((String::clone(name), text(value)?))).collect()
        };
        let found = definition.get(key).map_or(Some(BTreeMap::new()), |table| pairs(table.as_object()?));
        found.ok_or(format!("`{key}` must map names to texts"))
    };
    let required = |key: &str| {
        text(&definition[key]).filter(|text| !text.trim().is_empty()).ok_or(format!("it has no `{key}`"))
    };
    if let Some(key) = ["headersHelper", "oauth"].into_iter().find(|key| definition.get(key).is_some()) {
        return Err(format!("`{key}` cannot be used; put a token in `headers`, as `${{VAR}}`"));
    }
    let usual = if definition.get("url").is_some() { "http" } else { "stdio" };
    match definition["type"].as_str().unwrap_or(usual) {
        "stdio" => {
            let args = definition
                .get("args")
                .map_or(Some(Vec::new()), |args| args.as_array()?.iter().map(text).collect());
            let command =
                [vec![required("command")?], args.ok_or("`args` must be a list of texts")?].concat();
            Ok(McpServer::Program { command, env: table("env")?, files: BTreeMap::new() })
        }
        kind @ ("http" | "streamable-http" | "sse") => {
            Ok(McpServer::Remote { url: required("url")?, headers: table("headers")?, is_sse: kind == "sse" })
        }
        other => Err(format!("its `type` is `{other}`, and not `stdio`, `http` or `sse`")),
    }
}

impl Loader<'_> {
    /// The project's own definition of a server, if it has one.
    pub(crate) fn server(&mut self, name: &str, at: &Span) -> Option<McpServer> {
        let path = RelPath::new(FILE).ok().filter(|path| self.files.on_disk(path).exists())?;
        let source = self.errors.keep(self.files.read(&path, at))?;
        let definitions = self.errors.keep(definitions(&source.whole()))?;
        self.define(name, definitions.get(name)?, &source.whole())
    }

    /// All that a text in the form of `.mcp.json` defines. `at` is that text.
    pub(crate) fn servers(&mut self, at: &Span) -> BTreeMap<String, McpServer> {
        let definitions = self.errors.keep(definitions(at)).unwrap_or_default();
        definitions
            .iter()
            .filter_map(|(name, definition)| Some((name.clone(), self.define(name, definition, at)?)))
            .collect()
    }

    fn define(&mut self, name: &str, definition: &Value, within: &Span) -> Option<McpServer> {
        let at = within.clone().advance_to(&format!("\"{name}\""));
        let mut server = self.errors.keep(named_server(name, definition, &at))?;
        if let McpServer::Program { command, files, .. } = &mut server {
            // What follows the variable for the project's directory, or an option's name, is a path too.
            let words = command.iter().flat_map(|word| word.split([' ', '=', '}']));
            for path in words.filter_map(|word| RelPath::new(word.trim_start_matches('/')).ok()) {
                let on_disk = self.files.on_disk(&path);
                if let Some(content) = is_code(&on_disk).then(|| fs_err::read(on_disk).ok()).flatten() {
                    self.files.rely_on(&path);
                    files.insert(path, Digest::of(content));
                }
            }
        }
        Some(server)
    }
}

/// As opposed to the server's data, which changes as it is used.
fn is_code(path: &Path) -> bool {
    const ENDINGS: [&str; 14] =
        ["js", "mjs", "cjs", "ts", "mts", "py", "sh", "bash", "rb", "php", "pl", "go", "jar", "exs"];
    let is_script = path.extension().is_none_or(|ending| ENDINGS.iter().any(|known| ending == *known));
    path.metadata().is_ok_and(|file| file.is_file() && (is_script || file.mode() & 0o100 != 0))
}

fn definitions(at: &Span) -> Fallible<Map<String, Value>> {
    let Some(source) = &at.source else { return Ok(Map::new()) };
    servers_in(&source.text[at.range.clone()]).map_err(|error| {
        let start = source.line_start(source.line_at(at.range.start).0 + error.line().max(1) - 1);
        let suggestion = r#"write `{"mcpServers": {"NAME": {"command": "..."}}}`"#;
        Diagnostic::new(
            &source.span(start..start),
            format!("cannot read the MCP servers: {error}"),
            suggestion,
        )
    })
}
