//! Answers an agent's hook. These answers guide the agent; the walls enforce.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use reqwest::Body;
use serde_json::Value;
use wavelock_core::event::Activity;
use wavelock_core::{Pattern, Policy, RelPath, Violation, WriteRules, flows};
use wavelock_formats::tools::{self, Denial};

use super::hook::{REFUSAL, is_after_the_call};
use super::{Session, plain_response, whole};
use crate::attempt::{Exceptions, PlacedMount};
use crate::instructions::Guide;
use crate::runtimes::{ToolCall, mcp_tool, tool_calls};
use crate::threads::locked;

const MAX_CALL_BYTES: usize = 32 << 20;

/// The files of the project that an agent has been allowed to write with its own tools.
pub(crate) type Written = Arc<Mutex<BTreeSet<PathBuf>>>;

/// One attempt's tool rules.
pub(crate) struct Gate {
    pub(crate) policy: Policy,
    pub(crate) protected: Vec<Pattern>,
    pub(crate) artifacts: Vec<RelPath>,
    pub(crate) project: PathBuf,
    pub(crate) mounts: Vec<PlacedMount>,
    /// Holds the exceptions that the agent has asked for.
    pub(crate) scratch: PathBuf,
    /// What this CLI wants its hook to print when a call may go ahead.
    pub(crate) approval: &'static str,
    /// The MCP servers whose calls are decided, and logged, at their desk.
    pub(crate) servers: Vec<String>,
    /// The runtime's own settings give it the vendor's search.
    pub(crate) is_given_search: bool,
    pub(crate) guide: Guide,
    pub(crate) written: Written,
}

pub(super) async fn serve(session: &Session, request: Request<Incoming>) -> Response<Body> {
    let body = whole(request.into_body(), MAX_CALL_BYTES).await;
    let question = serde_json::from_slice::<Value>(&body.unwrap_or_default()).unwrap_or_default();
    let Some((gate, name)) = session.gate.as_ref().zip(question["tool_name"].as_str()) else {
        return plain_response(StatusCode::BAD_REQUEST, "text/plain", "");
    };
    session.note_life();
    let cwd = question["cwd"].as_str().map_or(gate.project.clone(), PathBuf::from);
    let cwd = cwd.join(question["tool_input"]["workdir"].as_str().unwrap_or_default());
    let places = session.places();
    let locate = &|path: &str| places.named(&normalised(&cwd.join(path)));
    let mcp_tool = mcp_tool(name, &gate.servers);
    let calls = tool_calls(mcp_tool.as_deref().unwrap_or(name), &question["tool_input"]);
    if is_after_the_call(&question) {
        let paths = calls.iter().flat_map(|call| gate.paths_in(call, locate));
        let news = tokio::task::block_in_place(|| gate.guide.news_for(paths));
        return plain_response(
            StatusCode::OK,
            "text/plain",
            news.unwrap_or_else(|error| format!("{error:#}")),
        );
    }
    session.decisions.fetch_add(1, Ordering::Relaxed);
    let by_hook = question[REFUSAL].as_str().map(|reason| Denial {
        reason: reason.into(),
        remedy: format!("to allow it, change the persona's `hooks`: {reason}"),
    });
    for call in calls.into_iter().filter(|_| mcp_tool.is_none() || by_hook.is_some()) {
        let denial = gate.decide(&call, locate).err().or_else(|| by_hook.clone());
        let refusal = denial.as_ref().map(|Denial { remedy, .. }| remedy.clone());
        session.report(Activity::Permission { tool: call.tool, target: call.argument, refusal });
        if let Some(Denial { reason, .. }) = denial {
            return plain_response(
                StatusCode::FORBIDDEN,
                "text/plain",
                format!("Wavelock refused this: {reason}"),
            );
        }
    }
    plain_response(StatusCode::OK, "text/plain", gate.approval)
}

impl Gate {
    /// The vendor's search reaches the whole web, so a step must be given it by name.
    pub(super) fn may_search(&self) -> bool {
        let is_named = self.policy.allowed_tools.iter().any(|rule| rule.starts_with("WebSearch"));
        (is_named
            || self.is_given_search
            || self.policy.network.iter().any(|allowed| allowed.to_string() == "*"))
            && tools::decide(&self.policy, "WebSearch", "").is_ok()
    }

    fn decide(&self, call: &ToolCall, locate: &impl Fn(&str) -> PathBuf) -> Result<(), Denial> {
        match call.tool.as_str() {
            "Write" | "Edit" => self.decide_write(&locate(&call.argument)),
            "Read" | "Grep" | "Glob" => {
                let path = locate(&call.argument);
                let path = self.in_project(&path).map_or(path, |(path, _)| path);
                tools::decide(&self.policy, &call.tool, &path.to_string_lossy())
            }
            "WebSearch" if !self.may_search() => Err(Denial {
                reason: "this step may not search the web. Work from the project's own files.".into(),
                remedy: "to allow it, name `WebSearch` in the persona's `allowed_tools`".into(),
            }),
            tool => tools::decide(&self.policy, tool, &call.argument),
        }
    }

    /// The places in the project that a call may concern.
    fn paths_in(&self, call: &ToolCall, locate: &impl Fn(&str) -> PathBuf) -> Vec<PathBuf> {
        let words = match call.tool.as_str() {
            "Bash" => call.argument.split(|c: char| c.is_whitespace() || "'\"=;&|<>()".contains(c)).collect(),
            "Read" | "Write" | "Edit" | "Grep" | "Glob" => vec![call.argument.as_str()],
            _ => Vec::new(),
        };
        words.iter().filter_map(|word| Some(self.in_project(&locate(word))?.0)).collect()
    }

    /// Says now what the diff test would say at the end.
    fn decide_write(&self, path: &Path) -> Result<(), Denial> {
        let Some((in_project, in_workspace)) = self.in_project(path).filter(|(path, _)| !flows(path)) else {
            return Ok(());
        };
        let rules = WriteRules::new(
            &Exceptions::read(&self.scratch, &self.policy).widen(&self.policy),
            &self.protected,
            self.artifacts.clone(),
        );
        let Some(breach) = rules
            .map_or(Some(wavelock_core::Breach::Denied), |rules| rules.judge(&[&in_project, &in_workspace]))
        else {
            locked(&self.written).insert(in_project);
            return Ok(());
        };
        let violation = Violation { path: in_project.display().to_string(), breach };
        let scope = self
            .policy
            .write
            .iter()
            .map(Pattern::as_str)
            .chain(self.artifacts.iter().map(RelPath::as_str))
            .chain(["/tmp"]);
        let reason =
            format!("{violation}. Otherwise you may write to: {}.", scope.collect::<Vec<_>>().join(", "));
        Err(Denial { reason, remedy: violation.remedy() })
    }

    /// A file's path in the project and in the workspace, if it is one of the project's.
    fn in_project(&self, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let in_workspace = path.strip_prefix(&self.project).ok();
        if self.mounts.is_empty() {
            return in_workspace.map(|path| (path.into(), path.into()));
        }
        let in_workspace = in_workspace.or(path.strip_prefix("/").ok())?;
        let mounted = self
            .mounts
            .iter()
            .filter_map(|mount| Some((mount, in_workspace.strip_prefix(&mount.target).ok()?)));
        let (mount, rest) = mounted.max_by_key(|(mount, _)| mount.target.as_str().len())?;
        Some((Path::new(mount.source.as_str()).join(rest), in_workspace.into()))
    }
}

pub(crate) fn normalised(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = normal.pop(),
            _ => normal.push(part),
        }
    }
    normal
}
