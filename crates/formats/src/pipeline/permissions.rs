//! Tool rules and `write` lists, and the write scope that follows from them.

use wavelock_core::plan::Mount;
use wavelock_core::{Pattern, Policy, RelPath, Topic};

use super::owner::{Owner, Owners, THE_DEFAULT, adopt, explain};
use super::personas::Persona;
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::files::Files;
use crate::source::{Span, pasted};
use crate::suggestion::closest;
use crate::yaml::Node;
use crate::{path_glob, tools};

/// A tool rule, or an entry of a `write` list.
struct Rule<'a> {
    written: &'a str,
    /// Which of [`tools::WRITERS`] it is about.
    writers: [bool; 2],
    /// Nothing if any argument matches.
    argument: Option<&'a str>,
    source: String,
}

impl<'a> Rule<'a> {
    fn parse(written: &'a str, at: &Span, owner: &str) -> Fallible<Self> {
        let fault =
            |suggestion: &str| Diagnostic::new(at, format!("`{written}` is not a tool rule"), suggestion);
        pasted::check(written).map_err(|cure| fault(&cure))?;
        if written.contains('(') && !written.ends_with(')') {
            return Err(fault("end it with `)`"));
        }
        let rule = tools::Rule::new(written);
        let (tool, argument) = (rule.tool, rule.argument);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.:*?".contains(c);
        if tool.is_empty() || !tool.chars().all(is_plain) || argument.unwrap_or("").contains(char::is_control)
        {
            return Err(fault("write one rule for each item: `*`, `Tool` or `Tool(ARGUMENT)`"));
        }
        // A misspelled denial would deny nothing.
        let mut known = tools::FILE_TOOLS.iter().copied().chain(["WebFetch", "WebSearch", "Task", "Skill"]);
        let meant = closest(tool, ["Write", "Edit", "Read", "Bash"])
            .or_else(|| known.find(|name| name.eq_ignore_ascii_case(tool)));
        if let Some(meant) = meant.filter(|meant| *meant != tool && !tool.contains(['*', '?'])) {
            return Err(fault(&format!("did you mean `{meant}`?")));
        }
        let takes_path = tools::FILE_TOOLS.iter().any(|tool| rule.names(tool));
        argument
            .filter(|_| takes_path)
            .map_or(Ok(()), path_glob::check_spelling)
            .map_err(|cure| fault(&cure))?;
        let writers = tools::WRITERS.map(|writer| rule.names(writer));
        Ok(Self { written, writers, argument, source: at.cite(owner) })
    }

    fn list(node: &'a Node, owner: &str, errors: &mut Diagnostics) -> Vec<Self> {
        let items = node.items().iter();
        items.filter_map(|item| errors.keep(Self::parse(item.text()?, &item.span, owner))).collect()
    }

    fn is_about_writing(&self) -> bool {
        self.writers.contains(&true)
    }

    /// The project's paths that it covers. An absolute path has some only if `is_inside` says so.
    fn paths(&self, is_inside: impl Fn(&RelPath) -> bool) -> Option<(Pattern, &str)> {
        let argument = self.argument.unwrap_or("*");
        if argument.starts_with('/') && !is_inside(&RelPath::new(argument.trim_start_matches('/')).ok()?) {
            return None;
        }
        Some((path_glob::pattern(argument)?, &self.source))
    }
}

/// Reports the faults in one `permissions` key.
pub(super) fn check(permissions: &Node, errors: &mut Diagnostics) {
    for key in ["allowed_tools", "deny"] {
        Rule::list(permissions.get(key), "", errors);
    }
}

/// All the rules that apply to one step.
#[derive(Default)]
pub(super) struct Rules<'a> {
    /// Allowed by the step and its persona.
    own: Vec<Rule<'a>>,
    /// Allowed by the first adapter.
    defaults: Vec<Rule<'a>>,
    denied: Vec<Rule<'a>>,
    /// The entries of the `write` lists.
    listed: Vec<Rule<'a>>,
    /// Where the first such list stands, even an empty one.
    list_source: Option<String>,
}

impl<'a> Rules<'a> {
    pub(super) fn gather(
        owners: &Owners<'a>,
        persona: Option<&Persona<'a>>,
        adapters: &[Owner<'a>],
        errors: &mut Diagnostics,
    ) -> Self {
        let mut list = |owners: &[Owner<'a>], path| -> Vec<_> {
            owners.iter().flat_map(|owner| Rule::list(owner.node.at(path), &owner.name, errors)).collect()
        };
        let mut rules = Self {
            own: list(owners, "permissions.allowed_tools"),
            defaults: list(adapters.get(..1).unwrap_or_default(), "default_permissions.allowed_tools"),
            denied: list(owners, "permissions.deny"),
            ..Self::default()
        };
        // A step has one policy, so a fallback's denials hold from the first attempt.
        rules.denied.extend(list(adapters, "default_permissions.deny"));
        for owner in owners {
            for list in owner.write_lists() {
                rules.list_source.get_or_insert_with(|| owner.cite(list));
                rules.listed.extend(list.items().iter().filter_map(|entry| {
                    let (written, source) = (entry.text()?, owner.cite(entry));
                    Some(Rule { written, writers: [true; 2], argument: Some(written), source })
                }));
            }
        }
        if let Some(persona) = persona {
            let (built_in, owner) = (persona.built_in_tools(), format!("built-in persona {}", persona.name));
            rules
                .own
                .extend(built_in.iter().filter_map(|tool| Rule::parse(tool, &Span::NOWHERE, &owner).ok()));
            rules.defaults.retain(|rule| !(persona.is_read_only_built_in() && rule.is_about_writing()));
        }
        rules
    }

    pub(super) fn policy(&self, mounts: &[Mount], files: &Files) -> Policy {
        let is_mounted = |path: &RelPath| mounts.iter().any(|mount| path.below(&mount.target).is_some());
        // `/src/**` may well be meant from the project's root, and a denial is read the stricter way.
        let is_present =
            |path: &RelPath| path.as_str().split('/').next().is_some_and(|top| files.on_disk(top).exists());
        let mut policy = Policy::default();
        policy.write = self.scope(&mut policy, is_mounted);
        let denials = self.denied.iter().filter(|rule| rule.is_about_writing() && rule.argument.is_some());
        let denials = denials.filter_map(|rule| rule.paths(|path| is_mounted(path) || is_present(path)));
        policy.deny_write = adopt(&mut policy, Topic::Write, "deny ", denials);
        let cited = |rule: &Rule<'_>| (rule.written.to_owned(), rule.source.clone());
        let allowed = self.own.iter().chain(&self.defaults).map(cited);
        policy.allowed_tools = adopt(&mut policy, Topic::Tools, "allow ", allowed);
        policy.denied_tools = adopt(&mut policy, Topic::Tools, "deny ", self.denied.iter().map(cited));
        policy
    }

    fn scope(&self, policy: &mut Policy, is_mounted: impl Fn(&RelPath) -> bool) -> Vec<Pattern> {
        let unlisted = Rule { written: "*", writers: [true; 2], argument: None, source: THE_DEFAULT.into() };
        let granting: Vec<_> = if self.list_source.is_some() {
            self.listed.iter().chain(self.own.iter().filter(|rule| rule.argument.is_some())).collect()
        } else {
            let first = [&self.own, &self.defaults].into_iter().find(|rules| !rules.is_empty());
            first.map_or(vec![&unlisted], |rules| rules.iter().collect())
        };
        let revoker = |rule: &Rule<'_>| {
            let overlaps = |denial: &Rule<'_>| (0..2).any(|tool| rule.writers[tool] && denial.writers[tool]);
            self.denied.iter().find(|denial| denial.argument.is_none() && overlaps(denial))
        };
        let surviving = granting.iter().filter(|rule| rule.is_about_writing() && revoker(rule).is_none());
        let paths: Vec<_> = surviving.filter_map(|rule| rule.paths(&is_mounted)).collect();
        if let Some((everything, source)) = paths.iter().find(|(path, _)| *path == Pattern::everything()) {
            explain(policy, Topic::Write, "everything that is not protected", source);
            return vec![everything.clone()];
        }
        if paths.is_empty() {
            let revoked = granting.iter().find_map(|rule| revoker(rule)).map(|denial| &denial.source);
            let source = revoked.or(self.list_source.as_ref()).or(granting.first().map(|rule| &rule.source));
            explain(policy, Topic::Write, "artifacts only", source.map_or(THE_DEFAULT, String::as_str));
        }
        adopt(policy, Topic::Write, "", paths)
    }
}
