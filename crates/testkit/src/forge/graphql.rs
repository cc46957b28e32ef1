//! As much of GitHub's GraphQL API as `gh` needs for issues and pull requests.

use serde_json::{Value, json};

use super::{Item, REPO, State, text};

pub(super) fn answer(state: &mut State, query: &str, variables: &Value) -> Value {
    let world = match query.trim_start().starts_with("mutation") {
        true => mutate(state, query, &variables["input"]),
        false => Some(world(state, variables)),
    };
    let Some(world) = world else { return json!({"errors": [{"message": "the mock refuses this"}]}) };
    // The client rejects any field that it did not ask for.
    let bare: String = query.split('(').map(|part| part.rsplit(')').next().unwrap_or_default()).collect();
    let spaced = bare.replace('{', " { ").replace('}', " } ").replace("...", " ... ").replace(':', " : ");
    let words: Vec<_> = spaced.split([' ', ',', '\n', '\t']).filter(|word| !word.is_empty()).collect();
    let operation = words.iter().position(|word| *word == "query").unwrap_or(0);
    json!({"data": select(&words, opening(&words, operation), &world)})
}

fn opening(words: &[&str], from: usize) -> usize {
    from + words[from..].iter().position(|word| *word == "{").unwrap()
}

fn closing(words: &[&str], open: usize) -> usize {
    let mut depth = 0;
    let is_last = |word: &&str| {
        depth += i32::from(*word == "{") - i32::from(*word == "}");
        depth == 0
    };
    open + words[open..].iter().position(is_last).unwrap()
}

/// The part of `value` that the selection set at `open` asks for.
fn select(words: &[&str], open: usize, value: &Value) -> Value {
    match value {
        Value::Array(items) => return items.iter().map(|item| select(words, open, item)).collect(),
        Value::Null => return Value::Null,
        _ => {}
    }
    let (mut chosen, mut at) = (serde_json::Map::new(), open + 1);
    let mut spread = Vec::new();
    while words[at] != "}" {
        match words[at..] {
            ["...", "on", kind, ..] => {
                spread.extend((value["__typename"] == kind).then_some(at + 3));
                at = closing(words, at + 3) + 1;
            }
            ["...", name, ..] => {
                spread.extend(words.windows(2).position(|pair| pair == ["fragment", name]).map(|at| at + 4));
                at += 2;
            }
            _ => {
                let key = words[at];
                at += if words[at + 1] == ":" { 3 } else { 1 };
                let mut field = value[words[at - 1]].clone();
                if words[at] == "{" {
                    field = select(words, at, &field);
                    at = closing(words, at) + 1;
                }
                chosen.insert(key.into(), field);
            }
        }
    }
    for open in spread {
        chosen.extend(select(words, open, value).as_object().unwrap().clone());
    }
    chosen.into()
}

fn page(nodes: Vec<Value>) -> Value {
    json!({"totalCount": nodes.len(), "nodes": nodes, "pageInfo": {"hasNextPage": false}})
}

fn node(state: &State, number: usize, item: &Item) -> Value {
    let open = if item.is_closed { "CLOSED" } else { "OPEN" };
    json!({
        "__typename": if item.head.is_some() { "PullRequest" } else { "Issue" },
        "id": number.to_string(), "number": number, "title": item.title, "body": item.body,
        "url": state.link(number), "state": if item.is_merged { "MERGED" } else { open },
        "author": {"login": "someone"}, "headRefName": item.head, "baseRefName": "main",
        "headRepositoryOwner": {"login": "acme"}, "isCrossRepository": item.is_from_fork,
        "mergeStateStatus": "CLEAN",
        "labels": page(item.labels.iter().map(|name| json!({"name": name})).collect()),
        "comments": page(item.comments.iter().map(|body| json!({"body": body})).collect()),
    })
}

fn world(state: &State, variables: &Value) -> Value {
    let number = variables["number"]
        .as_u64()
        .or(variables["pr_number"].as_u64())
        .or(text(&variables["id"]).parse().ok());
    let one =
        state.numbered().find(|(at, _)| Some(*at as u64) == number).map(|(at, item)| node(state, at, item));
    let list = |pulls: bool| {
        let head = variables["headRefName"].as_str();
        let fits =
            |item: &Item| item.head.is_some() == pulls && (head.is_none() || item.head.as_deref() == head);
        page(
            state.numbered().filter(|(_, item)| fits(item)).map(|(at, item)| node(state, at, item)).collect(),
        )
    };
    json!({"node": one, "viewer": {"login": "someone"}, "repository": {
        "id": "R", "name": "widgets", "nameWithOwner": REPO, "owner": {"login": "acme"}, "url": state.url,
        "hasIssuesEnabled": true, "viewerPermission": "WRITE", "defaultBranchRef": {"name": "main"},
        "issue": one, "pullRequest": one, "issueOrPullRequest": one,
        "issues": list(false), "pullRequests": list(true),
    }})
}

fn mutate(state: &mut State, query: &str, input: &Value) -> Option<Value> {
    let name = query.split_once('{')?.1.split('(').next()?.trim();
    let head = input["headRefName"].as_str().map(String::from);
    let number =
        match ["subjectId", "pullRequestId", "issueId", "id"].iter().find_map(|key| input[key].as_str()) {
            Some(id) => id.parse().ok()?,
            None => state.add(Item {
                title: text(&input["title"]),
                body: text(&input["body"]),
                head,
                ..Item::default()
            }),
        };
    let item = state.items.get_mut(number - 1)?;
    match name {
        "createIssue" | "createPullRequest" => {}
        "addComment" | "addPullRequestReview" => item.comments.push(text(&input["body"])),
        "closeIssue" | "closePullRequest" => item.is_closed = true,
        "mergePullRequest" => (item.is_closed, item.is_merged) = (true, true),
        "updateIssue" | "updatePullRequest" => item.title = input["title"].as_str()?.into(),
        _ => return None,
    }
    let (node, url) = (node(state, number, &state.items[number - 1]), state.link(number) + "#comment");
    Some(json!({name: {"issue": node, "pullRequest": node, "commentEdge": {"node": {"url": url}}}}))
}
