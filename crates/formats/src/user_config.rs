//! The user's own settings, which no project can change.

use std::collections::BTreeMap;
use std::path::Path;

use wavelock_core::budget::{Limit, Scope};
use wavelock_core::kit::McpServer;
use wavelock_core::plan::Account;

use crate::budget::{self, ACCOUNT, BUDGET};
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::shape::Shape::{self, Map, Named, Number, Text, Valid};
use crate::shape::{VARIABLE, keys};
use crate::source::Source;
use crate::yaml::Node;

const BUILT_IN_PROVIDERS: [&str; 4] = ["anthropic", "openai", "google", "bedrock"];

pub(crate) const FILE: Shape = keys! {
    Optional "accounts": ACCOUNTS, "which account pays where there are two";
    Optional "providers": Named(&SERVER), "OpenAI-compatible servers";
    Optional "prices": Map(&PRICE), "prices, by the start of a model's name";
    Optional "mcp": crate::skills::USER_SERVERS, "MCP servers that personas and steps may name";
    Optional "budget": keys! { Optional "day": BUDGET, "for all projects together"; }, "what may be spent";
    Optional "sandbox": Shape::Choice(&["full", "reduced"]), "`reduced` is for a Linux that blocks user namespaces";
    Optional "resources": RESOURCES, "what a step or a check may take of this machine";
    Optional "notify": Text, "shell code that is run when a run needs a person or ends";
};

const ACCOUNTS: Shape = keys! {
    Optional "anthropic": ACCOUNT, "for `claude`";
    Optional "openai": ACCOUNT, "for `codex`";
};

const RESOURCES: Shape = keys! {
    Optional "processes": Shape::PositiveCount, "processes and threads at once; 8192 by default";
    Optional "memory_mib": Shape::PositiveCount, "with `/tmp` and `HOME`; by default three quarters of the machine's";
    Optional "disk_mib": Shape::PositiveCount, "written to the workspace; by default nine tenths of what is free, and at least 1024";
    Optional "output_mib": Shape::PositiveCount, "printed; 1024 by default";
};

const SERVER: Shape = keys! {
    Required "base_url": Valid("an http or https URL", check_url), "where the server listens";
    Optional "key_env": VARIABLE, "the variable that holds its key";
};

const PRICE: Shape = keys! {
    Required "input": Number, "US dollars for a million tokens read";
    Required "output": Number, "US dollars for a million tokens written";
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserConfig {
    /// By provider.
    pub accounts: BTreeMap<String, Account>,
    pub providers: BTreeMap<String, Server>,
    /// US dollars for a million tokens in and out, by the start of a model's name.
    pub prices: BTreeMap<String, (f64, f64)>,
    pub limits: Vec<Limit>,
    pub mcp: BTreeMap<String, McpServer>,
    pub resources: Resources,
    /// Shell code.
    pub notify: Option<String>,
    pub reduces_sandbox: bool,
}

/// Each is absent where the default holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Resources {
    pub processes: Option<u64>,
    pub memory_mib: Option<u64>,
    pub disk_mib: Option<u64>,
    pub output_mib: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub base_url: String,
    /// The variable that holds its key.
    pub key_env: Option<String>,
}

/// A missing file means the defaults.
pub fn user_config(path: &Path) -> Result<UserConfig, Diagnostics> {
    let (name, mut errors) = (path.display().to_string(), Diagnostics::default());
    let read = || Source::read(path, &name).map_err(|error| Diagnostic::unreadable(&name, &error));
    let source = crate::files::is_present(path).and_then(|is_there| is_there.then(read).transpose());
    let file = match errors.keep(source) {
        Some(Some(source)) => FILE.read(&source, &mut errors),
        Some(None) => return Ok(UserConfig::default()),
        None => return Err(errors),
    };
    for (key, _) in file.get("providers").entries() {
        if let Some(name) = key.text().filter(|name| BUILT_IN_PROVIDERS.contains(name)) {
            errors.add(
                &key.span,
                format!("`{name}` is a built-in provider"),
                "give this server another name",
            );
        }
    }
    for (key, entry) in [file.get("providers"), file.get("prices")].into_iter().flat_map(Node::entries) {
        if let Some(name) = key.text().filter(|_| !entry.is_set()) {
            errors.add(&key.span, format!("`{name}` is empty"), "fill it in or remove it");
        }
    }
    let text = |node: &Node| node.text().map(String::from);
    let [processes, memory_mib, disk_mib, output_mib] = ["processes", "memory_mib", "disk_mib", "output_mib"]
        .map(|key| file.get("resources").get(key).positive().map(|limit| limit as u64));
    let config = UserConfig {
        resources: Resources { processes, memory_mib, disk_mib, output_mib },
        accounts: by_name(file.get("accounts"), budget::account),
        providers: by_name(file.get("providers"), |server| {
            Some(Server { base_url: text(server.get("base_url"))?, key_env: text(server.get("key_env")) })
        }),
        prices: by_name(file.get("prices"), |price| {
            price.get("input").number().zip(price.get("output").number())
        }),
        mcp: crate::skills::user_servers(file.get("mcp"), &mut errors),
        notify: text(file.get("notify")),
        reduces_sandbox: file.get("sandbox").text() == Some("reduced"),
        limits: budget::limits(file.at("budget.day"), Scope::UserDay).collect(),
    };
    if errors.is_empty() { Ok(config) } else { Err(errors) }
}

fn by_name<T>(map: &Node, read: impl Fn(&Node) -> Option<T>) -> BTreeMap<String, T> {
    map.entries().iter().filter_map(|(name, value)| Some((name.text()?.into(), read(value)?))).collect()
}

fn check_url(url: &str) -> Result<(), String> {
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://")).unwrap_or_default();
    let is_url = rest.starts_with(|c: char| c.is_alphanumeric() || c == '[')
        && !rest.contains(|c: char| c.is_whitespace() || c.is_control());
    is_url.then_some(()).ok_or_else(|| "write one such as `http://localhost:8080/v1`".into())
}
