//! Decides whether a request is a plain call to the model, and where it goes.

use reqwest::Url;
use serde_json::Value;

use crate::accounts::{Protocol, Upstream};

/// Tools that the vendor runs, and through which a step could reach hosts that it may not.
const HOSTED_TOOLS: [&str; 8] = [
    "web_fetch",
    "code_execution",
    "code_interpreter",
    "mcp",
    "urlContext",
    "url_context",
    "codeExecution",
    "image_generation",
];
const HOSTED_SEARCH: [&str; 3] = ["web_search", "googleSearch", "google_search"];

/// Keys under which an agent's own data lies, which the vendor does not act on.
const OPAQUE: [&str; 7] =
    ["input_schema", "parameters", "parametersJsonSchema", "args", "response", "schema", "metadata"];

pub(super) struct ModelPath {
    pub(super) url: Url,
    /// Where the protocol names the model in the path.
    pub(super) model: Option<String>,
    /// Counting tokens costs nothing.
    pub(super) is_free: bool,
}

/// Nothing, unless this is one of the model's own paths.
pub(super) fn route(upstream: &Upstream, path: &str, query: Option<&str>) -> Option<ModelPath> {
    let (onward, model, is_free) = match upstream.protocol {
        Protocol::Anthropic => {
            let action =
                path.strip_prefix("/v1/messages").filter(|action| matches!(*action, "" | "/count_tokens"))?;
            (path, None, !action.is_empty())
        }
        Protocol::OpenAi => {
            let is_known =
                |rest: &&str| matches!(*rest, "/responses" | "/responses/compact" | "/chat/completions");
            (path.strip_prefix("/v1").filter(is_known)?, None, false)
        }
        Protocol::Gemini => {
            let (model, action) = path.strip_prefix("/v1beta/models/")?.split_once(':')?;
            matches!(action, "generateContent" | "streamGenerateContent" | "countTokens").then_some((
                path,
                Some(model),
                action == "countTokens",
            ))?
        }
        Protocol::Bedrock { .. } => {
            let (model, action) = path.strip_prefix("/model/")?.split_once('/')?;
            matches!(action, "invoke" | "invoke-with-response-stream" | "count-tokens").then_some((
                path,
                Some(model),
                action == "count-tokens",
            ))?
        }
    };
    let is_name = |model: &str| {
        model.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && !model.contains("..")
            && !model.to_ascii_lowercase().contains("%2e")
            && model.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:%@[]".contains(&byte))
    };
    let mut url = upstream.base.clone();
    url.set_path(&format!("{}{onward}", upstream.base.path().trim_end_matches('/')));
    for pair in query.unwrap_or_default().split('&') {
        if let Some((name, value)) = pair.split_once('=').filter(|_| matches!(pair, "beta=true" | "alt=sse"))
        {
            url.query_pairs_mut().append_pair(name, value);
        }
    }
    model.is_none_or(is_name).then(|| ModelPath { url, model: model.map(String::from), is_free })
}

/// What in a request would have the vendor reach the network for the step, or work out of the meter's sight.
pub(super) fn overreach(body: &Value, may_search: bool) -> Option<String> {
    if body["background"] == true {
        return Some("a background response".into());
    }
    if body["mcp_servers"].as_array().is_some_and(|servers| !servers.is_empty()) {
        return Some("an MCP server of the vendor's".into());
    }
    let hosted = || HOSTED_TOOLS.iter().chain(HOSTED_SEARCH.iter().filter(|_| !may_search));
    let mut queue = vec![("", body)];
    while let Some((key, value)) = queue.pop() {
        match value {
            Value::Array(items) => queue.extend(items.iter().map(|item| (key, item))),
            Value::Object(fields) => {
                let kind = value["type"].as_str().unwrap_or_default();
                let mut names =
                    fields.keys().map(String::as_str).chain([kind]).filter(|_| matches!(key, "tools" | ""));
                if let Some(name) = names
                    .find(|name| *name != "mcp_servers" && hosted().any(|hosted| name.starts_with(hosted)))
                {
                    return Some(format!("the hosted tool `{name}`"));
                }
                let is_opaque = |name: &str| OPAQUE.contains(&name) || kind == "tool_use" && name == "input";
                let inner = fields.iter().filter(|(name, _)| !is_opaque(name));
                // The `url` of a source or an image counts under its parent's name.
                queue.extend(
                    inner.map(|(name, item)| (if name == "url" { key } else { name.as_str() }, item)),
                );
            }
            Value::String(text)
                if matches!(key, "source" | "image_url" | "file_url" | "fileUri" | "file_uri")
                    && !text.starts_with("data:")
                    && text.contains("://") =>
            {
                return Some("a file that the vendor would fetch".into());
            }
            _ => {}
        }
    }
    None
}
