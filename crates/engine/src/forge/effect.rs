//! What a forge tool's command would do. Whatever is not known to be harmless takes a person.

use anyhow::{Result, bail, ensure};
use wavelock_core::forge::{Act, Forge, Resource};

use super::words::Words;
use super::{endpoint, reference};

#[derive(Debug, PartialEq)]
pub(super) enum Effect {
    /// It needs neither the token nor the network.
    Help,
    Read,
    /// With the issue or pull request that it names, if it names one.
    Write(Resource, Act, Option<String>),
}

const READS: [&str; 10] =
    ["", "list", "ls", "view", "status", "diff", "checks", "watch", "trace", "comments"];
const CHANGES: [&str; 11] =
    ["edit", "update", "close", "reopen", "ready", "lock", "unlock", "pin", "unpin", "approve", "reject"];

/// Options that lead to other repositories, read files, show the token, push, or only seem to write.
const BARRED: &str = "group g owner org remote target-project recover attach debug vvv agit push dry-run web";

/// Options that merge or delete.
const GRAVE: [&str; 4] = ["auto-merge", "delete-branch", "delete-last", "remove-source-branch"];

pub(super) const ONLY_HERE: &str = "a step may use this project's repository and no other";

pub(super) fn of(words: &Words, forge: &Forge) -> Result<Effect> {
    let Words { tool, noun, verb, .. } = *words;
    let is_greeting = matches!((noun, verb), ("auth", "status") | ("whoami", ""));
    if words.has(&["help", "h"]) || matches!(noun, "" | "help" | "version") {
        return Ok(Effect::Help);
    } else if is_greeting {
        ensure!(words.options.is_empty(), "run `{tool} {noun} {verb}` without options");
        return Ok(Effect::Read);
    }
    if let Some(option) =
        words.options.iter().find(|option| BARRED.split(' ').any(|name| name == option.name))
    {
        bail!("the option `{}` is not available in a step; leave it out", option.name);
    }
    let repos = words.values(if tool == "glab" { &["repo", "head"] } else { &["repo"] });
    let viewed = words.operands.iter().copied().filter(|_| matches!(noun, "repo" | "repos"));
    if let Some(other) = repos.chain(viewed).find(|repo| !reference::is_this_repo(repo, forge)) {
        bail!("`{other}` is not {}: {ONLY_HERE}", forge.slug());
    }
    if noun == "api" { endpoint::effect(words, forge) } else { of_verb(words, forge) }
}

fn of_verb(words: &Words, forge: &Forge) -> Result<Effect> {
    let Words { tool, noun, verb, .. } = *words;
    let (resource, is_item) = match noun {
        "issue" | "issues" | "comment" => (Resource::Issues, true),
        "pr" | "mr" | "pull" | "pulls" => (Resource::Pulls, true),
        "label" | "labels" | "milestone" | "milestones" => (Resource::Issues, false),
        "release" | "releases" => (Resource::Repos, false),
        "repo" if verb == "view" => (Resource::Repos, false),
        "run" | "workflow" | "ci" | "pipeline" => (Resource::Actions, false),
        _ => bail!(
            "`{tool} {noun}` is not available in a step, which is already logged in; use the commands for this \
             repository's issues, pull requests, labels, releases and CI, or `{tool} api`"
        ),
    };
    // A comment's text may be an operand, and may be a link.
    let named =
        &words.operands[..if noun == "comment" { words.operands.len().min(1) } else { words.operands.len() }];
    let is_address = |word: &&&str| {
        !word.contains(char::is_whitespace)
            && (word.contains("://") || word.contains('/') && word.contains(['#', '!']))
    };
    if let Some(other) = named.iter().filter(is_address).find(|word| reference::within(word, forge).is_none())
    {
        bail!("`{other}` is not in {}: {ONLY_HERE}", forge.slug());
    }
    let is_change = match resource {
        Resource::Actions => matches!(verb, "rerun" | "retry" | "cancel"),
        Resource::Repos => false,
        _ => CHANGES.contains(&verb) || verb == "create",
    };
    let act = match verb {
        _ if noun == "comment" => Act::Comment,
        "" if named.iter().any(|word| word.parse::<u64>().is_err()) => {
            bail!("put the subcommand before its options")
        }
        _ if READS.contains(&verb) => {
            let widens = |arg: &String| {
                ["repo:", "org:", "user:", "owner:"].iter().any(|key| arg.to_lowercase().contains(key))
            };
            ensure!(!matches!(verb, "list" | "ls") || !words.args.iter().any(widens), "{ONLY_HERE}");
            return Ok(Effect::Read);
        }
        "note" if named.first() == Some(&"list") && !words.has(&["message"]) => return Ok(Effect::Read),
        "create" | "upload" if resource == Resource::Repos && named.len() > 1 => {
            bail!("a step cannot attach files to a release; leave that to the repository's CI")
        }
        "download" | "checkout" | "co" => {
            bail!("`{noun} {verb}` cannot write to the workspace; use `git fetch`")
        }
        _ if words.has(&GRAVE) || verb == "close" && words.has(&["d"]) => Act::Grave,
        "create" | "new" if is_item => Act::Create,
        "comment" | "note" | "review" if is_item => {
            if words.has(&["approve", "a", "edit-last"]) {
                Act::Change
            } else {
                Act::Comment
            }
        }
        _ if is_change => Act::Change,
        _ => Act::Grave,
    };
    Ok(Effect::Write(resource, act, named.first().map(ToString::to_string)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is a command and its effect, or a part of the reason why it is refused.
    const CASES: &str = r#"
        gh issue view 1 -R O/r --json title -q .title => Read
        gh -R github.com/o/r pr diff https://github.com/o/r/pull/2 => Read
        gh repo view o/r => Read
        gh auth status => Read
        gh pr merge --help => Help
        gh issue create -t x -F - => Issues, Create
        gh pr comment 2 --body=--repo=x => Pulls, Comment
        gh pr review 2 -r -b no => Pulls, Comment
        gh pr review 2 --approve => Pulls, Change
        gh issue edit 1 --add-label x => Issues, Change
        gh pr merge 2 => Pulls, Grave
        gh pr close 2 -d => Pulls, Grave
        gh pr unheard-of => Pulls, Grave
        gh release create v1 => Repos, Grave
        gh auth token => is not available
        gh auth status -t => without options
        gh extension install x/y => is not available
        gh alias set x y => is not available
        gh secret list => is not available
        gh repo list => is not available
        gh repo view x/y => no other
        gh issue view 1 -Rx/y => no other
        gh issue view 1 -R example.com/o/r => no other
        gh issue view 1 -cR x/y => a word of its own
        gh issue view -q -R 1 => an option or a value
        gh pr view https://github.com/o/r2/pull/1 => no other
        gh issue list -S repo:x/y => no other
        gh pr -b x merge 2 => before its options
        gh pr list -s -- -s open -R x/y => an option or an operand
        gh issue view -- 1 => Read
        gh pr create --dry-run => is not available
        gh release create v1 --target main --notes x => Repos, Grave
        gh release upload v1 /tmp/*/hosts.yml => cannot attach
        glab ci status -lRx/y => a word of its own
        glab issue note list 1 => Read
        tea issues comments 1 => Read
        gh api repos/{owner}/{repo}/pulls/2/comments --paginate => Read
        gh api /user => Read
        gh api -XGET repos/o/r/issues -f state=all => Read
        gh api repos/o/r/issues -f title=x => Issues, Create
        gh api repos/o/r/pulls/2/comments/9/replies -f body=x => Pulls, Comment
        gh api --method PATCH repos/o/r/issues/1 -f title=x => Issues, Change
        gh api -X PUT repos/o/r/pulls/2/merge => Pulls, Grave
        gh api -X DELETE repos/o/r => Repos, Grave
        gh api -X PATCH repos/o/r/git/refs/heads/main => git push
        gh api repos/x/y => no other
        gh api repos/o/r/../../x/y => no other
        gh api repos/o/r/hooks => secrets
        gh api https://example.com/repos/o/r => no other
        gh api repos/o/r -H X-HTTP-Method-Override:DELETE => header
        gh api repos/o/r --verbose => is not available
        gh api graphql -f query={viewer{login}} => Read
        gh api graphql -f query=query($n:String!){repository(owner:"o",name:$n){issues(first:1){nodes{author{login}}}}} -f n=r => Read
        gh api graphql -f query=mutation{mergePullRequest(input:{}){clientMutationId}} => Grave
        gh api graphql -f query={repository(owner:"x",name:"r"){id}} => no other
        gh api graphql -f query={viewer{issues{nodes{body}}}} => no other
        gh api graphql -f query={node(id:"1"){id}} => no other
        glab mr create -t x -d y -s b => Pulls, Create
        glab mr create --auto-merge => Pulls, Grave
        glab mr view -s https://github.com/x/y/-/merge_requests/1 => no other
        glab issue note 1 -m x => Issues, Comment
        glab issue list -g x => is not available
        glab api projects/:id/variables => secrets
        glab api projects/o%2Fr/merge_requests/2/notes -f body=x => Pulls, Comment
        tea issues --state all => Read
        tea pulls 2 --comments => Read
        tea comment 1 https://example.com => Issues, Comment
        tea pulls m 2 => Pulls, Grave
        tea issues --state all close 1 => before its options
        tea issues -repo x/y => no other
        tea login list => is not available"#;

    #[test]
    fn commands_are_judged_by_what_they_do() {
        let forge =
            Forge { host: "github.com".into(), owner: "o".into(), repo: "r".into(), ..Forge::default() };
        for (command, expected) in CASES.lines().filter_map(|line| line.trim().split_once(" => ")) {
            let args: Vec<_> = command.split(' ').map(String::from).collect();
            let effect = Words::read(&args[0], &args[1..]).and_then(|words| of(&words, &forge));
            let found = effect.map_or_else(|error| error.to_string(), |effect| format!("{effect:?}"));
            assert!(found.contains(expected), "{command}: {found}");
        }
    }
}
