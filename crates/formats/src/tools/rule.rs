//! One tool rule, and the arguments that it covers.

use globset::{GlobBuilder, GlobSet};

use super::{FILE_TOOLS, SEARCHERS};
use crate::path_glob;
use crate::shell::{self, Computed};

const OPERATORS: [char; 7] = ['|', '&', ';', '<', '>', '(', '`'];

/// `*`, `Tool` or `Tool(ARGUMENT)`.
pub(crate) struct Rule<'a> {
    pub written: &'a str,
    pub tool: &'a str,
    /// Nothing if any argument matches.
    pub argument: Option<&'a str>,
}

/// In doubt, a denial matches and an allowance does not.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Allow,
    Deny,
}

impl<'a> Rule<'a> {
    pub(crate) fn new(written: &'a str) -> Self {
        let (tool, rest) = written.split_once('(').unwrap_or((written, ""));
        let argument = rest.strip_suffix(')').unwrap_or(rest).trim();
        Self { written, tool, argument: Some(argument).filter(|argument| !matches!(*argument, "" | "*")) }
    }

    pub(crate) fn names(&self, tool: &str) -> bool {
        let is_server = self.tool.strip_prefix("mcp__").is_some_and(|server| !server.contains("__"));
        wildcard(self.tool, tool) || is_server && wildcard(&format!("{}__*", self.tool), tool)
    }

    /// For any tool but Bash.
    pub(super) fn covers(&self, tool: &str, argument: &str, side: Side) -> bool {
        let Some(pattern) = self.argument else { return true };
        let known = match pattern.to_ascii_lowercase().strip_prefix("domain:") {
            Some(domain) if tool == "WebFetch" => {
                host(argument).map(|host| wildcard(domain.trim().trim_end_matches('.'), &host))
            }
            _ if FILE_TOOLS.contains(&tool) => {
                covers_path(pattern, argument, SEARCHERS.contains(&tool), side)
            }
            _ => Some(wildcard(pattern, argument)),
        };
        known.unwrap_or(side == Side::Deny)
    }

    /// A test of normalised commands.
    pub(super) fn commands(&self) -> impl Fn(&str) -> bool + use<> {
        let pattern = self.command_pattern();
        let tight = self.spans_commands().then(|| tighten(&pattern));
        move |command| {
            wildcard(&pattern, command)
                || pattern.strip_suffix(" *").is_some_and(|bare| wildcard(bare, command))
                || tight.as_ref().is_some_and(|tight| wildcard(tight, &tighten(command)))
        }
    }

    /// Whether some word in place of the unknown one would make a command match.
    pub(super) fn is_completed_by(&self, commands: &[Computed]) -> bool {
        let (pattern, matches) = (self.command_pattern(), self.commands());
        let mut words = pattern.split(' ');
        let (program, subcommand) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let completes = |start: &str, rest: &str| matches(format!("{start} {rest}").trim_end());
        commands.iter().any(|command| match command.is_subcommand {
            true => completes(&format!("git {subcommand}"), &command.arguments),
            false => {
                completes(program, &command.arguments)
                    || program == "git" && completes(program, &command.as_git)
            }
        })
    }

    /// Whether a matching command stands anywhere in these texts, even as data.
    pub(super) fn is_mentioned_in<'t>(&self, texts: impl Iterator<Item = &'t String>) -> bool {
        let pattern = self.command_pattern();
        let pattern = bare_words(pattern.strip_suffix(" *").unwrap_or(&pattern));
        let patterns = [format!("* {pattern} *"), format!("*/{pattern} *")];
        let mut padded = texts.map(|text| format!(" {} ", bare_words(text)));
        padded.any(|text| patterns.iter().any(|pattern| wildcard(pattern, &text)))
    }

    fn command_pattern(&self) -> String {
        let pattern = self.argument.unwrap_or("*");
        let spaced = pattern.strip_suffix(":*").map(|prefix| format!("{prefix} *"));
        shell::normalise(spaced.as_deref().unwrap_or(pattern))
    }

    pub(super) fn spans_commands(&self) -> bool {
        self.argument.is_some_and(|pattern| pattern.contains(OPERATORS))
    }
}

/// With a space for whatever may join a command to the text around it.
fn bare_words(code: &str) -> String {
    let joins = |c: char| OPERATORS.contains(&c) || "=){},\\".contains(c);
    shell::normalise(&code.replace(":-", " ").replace(joins, " "))
}

/// Without the spaces around operators.
fn tighten(code: &str) -> String {
    code.split_inclusive(OPERATORS)
        .flat_map(|part| {
            let words = part.trim_end_matches(OPERATORS);
            [words.trim(), &part[words.len()..]]
        })
        .collect()
}

/// `*` stands for any text, and `?` for one character.
fn wildcard(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    // Only the latest `*` ever needs to take more, which bounds the work.
    let mut latest_star = None;
    loop {
        match pattern.next() {
            Some('*') if pattern.as_str().is_empty() => return true,
            Some('*') => latest_star = Some((pattern.clone(), text.clone())),
            wanted => match (wanted, text.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == found || wanted == '?' => {}
                _ => {
                    let Some((rest, untaken)) = &mut latest_star else { return false };
                    if untaken.next().is_none() {
                        return false;
                    }
                    (pattern, text) = (rest.clone(), untaken.clone());
                }
            },
        }
    }
}

/// Nothing if a client might read the URL otherwise.
pub(super) fn host(url: &str) -> Option<String> {
    let (scheme, rest) = url.trim().split_once("://")?;
    let address = rest.split(['/', '\\', '?', '#']).next()?.rsplit('@').next()?;
    let host = address.rsplit_once(':').filter(|_| !address.ends_with(']')).map_or(address, |(host, _)| host);
    let is_plain = |text: &str, also: &str| {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
    };
    (is_plain(scheme, "") && is_plain(host, "-._[]:"))
        .then(|| host.trim_end_matches('.').to_ascii_lowercase())
}

/// `/x` may mean the project's root or the machine's; `//x`, `~/x` and `../x` lie outside the project.
fn covers_path(written: &str, path: &str, is_search: bool, side: Side) -> Option<bool> {
    let outside = written.strip_prefix("~/").or(written.strip_prefix("../"));
    let outside = outside.map(|below| format!("//**/{}", below.trim_start_matches("../")));
    let written = outside.as_deref().unwrap_or(written);
    let is_in_reach = match path.starts_with('/') {
        true => written.starts_with(['/', '*']),
        false => !written.starts_with("//"),
    };
    if !is_in_reach {
        return Some(false);
    }
    let glob = path_glob::glob(written);
    let globs = [&glob, &format!("{glob}/**")].map(|glob| {
        GlobBuilder::new(glob).literal_separator(true).case_insensitive(side == Side::Deny).build().ok()
    });
    let globs = GlobSet::new(globs.into_iter().collect::<Option<Vec<_>>>()?).ok()?;
    let path = path.trim_matches('/');
    // A search of a directory reads what is in it.
    Some(globs.is_match(path) || is_search && globs.is_match(format!("{path}/*")))
}
