//! Tool rules, and the write scope that follows from them.

use std::collections::HashSet;

use globset::Glob;
use wavelock_core::plan::Mount;
use wavelock_core::{Pattern, Policy, RelPath};

use super::personas::Persona;
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::files::Files;
use crate::source::Span;
use crate::suggestion::closest;
use crate::yaml::{ABSENT, Node};

const WRITERS: [&str; 2] = ["Write", "Edit"];

/// `*`, `Tool` or `Tool(ARGUMENT)`.
struct Rule<'a> {
    written: &'a str,
    /// Which of [`WRITERS`] it is about.
    writers: [bool; 2],
    /// Nothing if any argument matches.
    argument: Option<&'a str>,
}

impl<'a> Rule<'a> {
    fn parse(written: &'a str, at: &Span) -> Fallible<Self> {
        let fault =
            |suggestion: &str| Diagnostic::new(at, format!("`{written}` is not a tool rule"), suggestion);
        let (tool, argument) = match written.split_once('(') {
            Some((tool, rest)) => {
                (tool, rest.strip_suffix(')').ok_or_else(|| fault("end it with `)`"))?.trim())
            }
            None => (written, ""),
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.:*?".contains(c);
        if tool.is_empty() || !tool.chars().all(is_plain) || argument.contains(char::is_control) {
            return Err(fault("write one rule for each item: `*`, `Tool` or `Tool(ARGUMENT)`"));
        }
        let writers = if tool == "*" {
            [true; 2]
        } else if tool.contains(['*', '?']) {
            let glob = Glob::new(tool).map_err(|error| fault(&error.kind().to_string()))?.compile_matcher();
            WRITERS.map(|writer| glob.is_match(writer))
        } else if let Some(meant) =
            closest(tool, ["Write", "Edit", "Read", "Bash"]).filter(|meant| *meant != tool)
        {
            // A misspelled denial would deny nothing.
            return Err(fault(&format!("did you mean `{meant}`?")));
        } else {
            WRITERS.map(|writer| writer == tool)
        };
        let argument = Some(argument).filter(|argument| !matches!(*argument, "" | "*"));
        if let Some(Err(error)) = argument.filter(|_| writers.contains(&true)).map(Pattern::new) {
            return Err(fault(&format!("correct the path: {}", error.kind())));
        }
        Ok(Self { written, writers, argument })
    }

    fn list(node: &'a Node, errors: &mut Diagnostics) -> Vec<Self> {
        node.items().iter().filter_map(|item| errors.keep(Self::parse(item.text()?, &item.span))).collect()
    }

    /// The project's paths that it covers. An absolute path has some only if `is_inside` says so.
    fn paths(&self, is_inside: impl Fn(&RelPath) -> bool) -> Option<Pattern> {
        let Some(argument) = self.argument else { return Some(Pattern::everything()) };
        let path = RelPath::new(argument.trim_start_matches('/')).ok()?;
        if argument.starts_with('~') || argument.starts_with('/') && !is_inside(&path) {
            None
        } else if path.is_root() || path.as_str() == "**" {
            Some(Pattern::everything())
        } else if !argument.contains('/') && argument.contains(['*', '?', '[', '{']) {
            Pattern::new(&format!("**/{path}")).ok()
        } else {
            Pattern::new(path.as_str()).ok()
        }
    }
}

/// Reports the faults in one `permissions` key.
pub(super) fn check(permissions: &Node, errors: &mut Diagnostics) {
    for key in ["allowed_tools", "deny"] {
        Rule::list(permissions.get(key), errors);
    }
}

/// All the rules that apply to one step.
pub(super) struct Rules<'a> {
    /// Allowed by the step and its persona.
    own: Vec<Rule<'a>>,
    /// Allowed by the adapter.
    defaults: Vec<Rule<'a>>,
    denied: Vec<Rule<'a>>,
}

impl<'a> Rules<'a> {
    pub(super) fn gather(
        step: &'a Node,
        persona: Option<&Persona<'a>>,
        adapter: &'a Node,
        errors: &mut Diagnostics,
    ) -> Self {
        let own = [step, persona.map_or(&ABSENT, |persona| persona.node)].map(|node| node.get("permissions"));
        let defaults = adapter.get("default_permissions");
        let mut list = |nodes: &[&'a Node], key| -> Vec<_> {
            nodes.iter().flat_map(|node| Rule::list(node.get(key), errors)).collect()
        };
        let mut rules = Self {
            own: list(&own, "allowed_tools"),
            defaults: list(&[defaults], "allowed_tools"),
            denied: list(&[own[0], own[1], defaults], "deny"),
        };
        if let Some(persona) = persona {
            let built_in = persona.built_in_tools().iter();
            rules.own.extend(built_in.filter_map(|tool| Rule::parse(tool, &Span::NOWHERE).ok()));
            rules.defaults.retain(|rule| !(persona.is_read_only_built_in() && rule.writers.contains(&true)));
        }
        rules
    }

    pub(super) fn policy(&self, mounts: &[Mount], files: &Files) -> Policy {
        let is_mounted = |path: &RelPath| mounts.iter().any(|mount| path.below(&mount.target).is_some());
        // `/src/**` may well be meant from the project's root, and a denial is read the stricter way.
        let is_present =
            |path: &RelPath| path.as_str().split('/').next().is_some_and(|top| files.on_disk(top).exists());
        let (outright, by_path): (Vec<_>, Vec<_>) =
            self.denied.iter().partition(|rule| rule.argument.is_none());
        let survives = |writers: [bool; 2]| {
            let is_revoked = |tool: usize| writers[tool] && outright.iter().any(|rule| rule.writers[tool]);
            writers.contains(&true) && !is_revoked(0) && !is_revoked(1)
        };
        let granting = if self.own.is_empty() { &self.defaults } else { &self.own };
        let mut write = unique(
            granting.iter().filter(|rule| survives(rule.writers)).filter_map(|rule| rule.paths(is_mounted)),
        );
        if granting.is_empty() && survives([true; 2]) || write.contains(&Pattern::everything()) {
            write = vec![Pattern::everything()];
        }
        let path_denials = by_path.iter().filter(|rule| rule.writers.contains(&true));
        Policy {
            write,
            deny_write: unique(
                path_denials.filter_map(|rule| rule.paths(|path| is_mounted(path) || is_present(path))),
            ),
            allowed_tools: unique(self.own.iter().chain(&self.defaults).map(|rule| rule.written.to_owned())),
            denied_tools: unique(self.denied.iter().map(|rule| rule.written.to_owned())),
        }
    }
}

fn unique<T: Clone + Into<String>>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.filter(|item| seen.insert(item.clone().into())).collect()
}
