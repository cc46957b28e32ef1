//! What a call through a forge tool's `api` command would do.

use anyhow::{Context, Result, bail, ensure};
use wavelock_core::forge::{Act, Forge, Resource};

use super::api::escaped;
use super::effect::{Effect, ONLY_HERE};
use super::words::Words;
use crate::text::pattern;

const OPTIONS: &str = "method raw-field field Field header jq template preview input cache include i paginate slurp silent repo login";
const HEADERS: [&str; 3] = ["accept", "content-type", "x-github-api-version"];
const CONFIDENTIAL: [&str; 9] = [
    "hooks",
    "variables",
    "secret",
    "token",
    "triggers",
    "secure_files",
    "integrations",
    "services",
    "pipeline_schedules",
];
/// Writing here would change files or branches without the checks that a push passes.
const CONTENT: [&str; 6] = ["git", "contents", "repository", "merges", "branches", "diffpatch"];

/// The GraphQL fields whose insides cannot lead out of a repository.
const INWARD: &str = "pullRequest pullRequests issue issues reviewThreads reviews comments labels commits commit \
                      files milestone nodes edges node pageInfo author";

pub(super) fn effect(words: &Words, forge: &Forge) -> Result<Effect> {
    if let Some(option) =
        words.options.iter().find(|option| !OPTIONS.split(' ').any(|name| name == option.name))
    {
        bail!("the option `{}` is not available in a step; leave it out", option.name);
    }
    let is_harmless =
        |header: &str| HEADERS.contains(&&*header.split(':').next().unwrap_or_default().to_lowercase());
    ensure!(
        words.values(&["header"]).all(is_harmless),
        "a step may set no header but {}",
        HEADERS.join(", ")
    );
    let [endpoint] = words.operands[..] else { bail!("give `api` one endpoint") };
    let path = endpoint.trim_start_matches('/').split('?').next().unwrap_or_default().to_lowercase();
    if path == "graphql" {
        return graphql(words, forge);
    }
    let has_body = words.has(&["field", "Field", "raw-field", "input"]);
    let method = words.value(&["method"]).unwrap_or(if has_body { "POST" } else { "GET" }).to_uppercase();
    if method == "GET" && matches!(&*path, "user" | "rate_limit" | "version") {
        return Ok(Effect::Read);
    }
    let parts = inside(&path, forge)
        .with_context(|| format!("`{endpoint}` is not in {}: {ONLY_HERE}", forge.slug()))?;
    let is_file = CONTENT.iter().any(|place| parts.first() == Some(place));
    let is_confidential = |part: &&str| CONFIDENTIAL.iter().any(|word| part.contains(word));
    ensure!(
        is_file || !parts.iter().any(is_confidential),
        "`{endpoint}` may hold secrets, so no step can use it"
    );
    if method == "GET" {
        ensure!(
            !parts.is_empty() || !words.has(&["template"]) && words.values(&["jq"]).all(names_plain_fields),
            "a repository's description may hold a credential, so `--jq` can only list its other fields, as in \
             `.name, .owner.login`; pipe the output to `jq` for more"
        );
        return Ok(Effect::Read);
    }
    ensure!(!is_file, "files and branches change only through `git push`");

    let resource = match parts.first().copied() {
        Some("issues" | "labels" | "milestones") => Resource::Issues,
        Some("pulls" | "merge_requests") => Resource::Pulls,
        Some("actions" | "pipelines" | "jobs") => Resource::Actions,
        _ => Resource::Repos,
    };
    let number = parts.get(1).filter(|part| part.parse::<u64>().is_ok());
    let act = match (&*method, &parts[..], number) {
        // Rails lets a field choose the method.
        _ if words.args.iter().any(|arg| arg.contains("_method")) => Act::Grave,
        _ if !matches!(resource, Resource::Issues | Resource::Pulls) => Act::Grave,
        ("POST", ["issues" | "pulls" | "merge_requests"], _) => Act::Create,
        (
            "POST",
            [_, _, "comments" | "notes" | "discussions"] | [_, _, _, _, "replies" | "notes"],
            Some(_),
        ) => Act::Comment,
        ("POST" | "PATCH" | "PUT", [_] | [_, _] | [_, "comments", ..], _)
        | (_, [_, _, "labels" | "assignees" | "requested_reviewers" | "reviews", ..], Some(_)) => Act::Change,
        _ => Act::Grave,
    };
    Ok(Effect::Write(resource, act, number.map(ToString::to_string)))
}

/// Credentials are masked by their field's name, which a filter could take off.
fn names_plain_fields(filter: &str) -> bool {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_field =
        |field: &str| field.trim().strip_prefix('.').is_some_and(|path| path.split('.').all(is_name));
    !filter.contains("token") && filter.split(',').all(is_field)
}

/// The parts of a path after the name of this repository.
fn inside<'p>(path: &'p str, forge: &Forge) -> Option<Vec<&'p str>> {
    let (slug, own) =
        (forge.slug(), ["repos/{owner}/{repo}", "repos/:owner/:repo", "projects/:id", "projects/:fullpath"]);
    let named =
        [format!("repos/{slug}"), format!("projects/{}", escaped(&slug))].map(|root| root.to_lowercase());
    let rest =
        own.into_iter().chain(named.iter().map(String::as_str)).find_map(|root| path.strip_prefix(root))?;
    // An escaped slash is how GitLab names files and branches. No other escape may hide a word from us.
    let is_plain =
        !rest.contains(['\\', '#', ';', '{']) && !rest.replace("%2f", "").replace("%20", "").contains('%');
    let climbs = rest.replace("%2f", "/").split('/').any(|part| part == ".." || part == ".");
    let parts = rest.split('/').filter(|part| !part.is_empty());
    (is_plain && !climbs && (rest.is_empty() || rest.starts_with('/'))).then(|| parts.collect())
}

/// A mutation names its subject by an id, which could be in any repository.
fn graphql(words: &Words, forge: &Forge) -> Result<Effect> {
    let field = |name: &str| {
        let given: Vec<_> = words.fields().filter(|(key, _)| *key == name).collect();
        (given.len() == 1).then(|| given[0].1)
    };
    let is_inline = words.files().next().is_none() && !words.operands[0].contains('?');
    let query = field("query")
        .filter(|_| is_inline)
        .context("give the query once, as `-f query=...`, and no file")?;
    if query.contains("mutation") {
        return Ok(Effect::Write(Resource::Pulls, Act::Grave, None));
    }
    ensure!(
        !["tempCloneToken", "runnersToken"].iter().any(|field| query.contains(field)),
        "that query asks for a credential; leave the field out"
    );
    let is_ours = |arguments: &str| {
        let pairs: Vec<_> =
            arguments.split([',', ':', ' ', '\n', '\t', '\r']).filter(|word| !word.is_empty()).collect();
        let is = |key: &str, wanted: &str, placeholder: &str| {
            let given = pairs.chunks_exact(2).find(|pair| pair[0] == key).map_or("", |pair| pair[1]);
            let value = match given.strip_prefix('$') {
                Some(variable) => field(variable),
                None => Some(given.trim_matches('"')),
            };
            value.is_some_and(|value| value.eq_ignore_ascii_case(wanted) || value == placeholder)
        };
        pairs.len() == 4 && is("owner", &forge.owner, "{owner}") && is("name", &forge.repo, "{repo}")
    };
    let refusal = || {
        format!(
            "{ONLY_HERE}, so a query must start at `repository(owner:, name:)`, use no fragment or comment, and open \
             only {INWARD}; the REST API has the rest"
        )
    };
    // With no bracket in any string, brackets mean what they seem to.
    let has_odd_string = query.split('"').skip(1).step_by(2).any(|text| text.contains(['(', ')', '{', '}']));
    ensure!(!has_odd_string && !query.contains(['#', '\\', '@']) && !query.contains("..."), refusal());
    let mut path: Vec<&str> = Vec::new();
    for found in pattern(r"(\w*)[\s,]*(?:\(([^()]*)\))?[\s,]*\{|\([^()]*\)|(\})").captures_iter(query) {
        if found.get(3).is_some() {
            path.pop();
        } else if let Some(name) = found.get(1).map(|name| name.as_str()) {
            let is_inward = match (path.len(), name) {
                (0, _) | (1, "viewer") => true,
                (1, _) => {
                    name == "repository" && found.get(2).is_some_and(|arguments| is_ours(arguments.as_str()))
                }
                _ => {
                    !path[1..].iter().any(|outer| matches!(*outer, "viewer" | "author"))
                        && INWARD.split(' ').any(|inward| inward == name)
                }
            };
            ensure!(is_inward, refusal());
            path.push(name);
        }
    }
    Ok(Effect::Read)
}
