//! The REST APIs of GitHub, GitLab and Gitea, which are alike enough to share their answers.

use serde_json::{Value, json};

use super::{Item, REPO, State, text};

pub(super) fn answer(state: &mut State, method: &str, target: &str, body: &Value) -> Option<Value> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = path.replace("%2F", "/").replace("projects/1/", &format!("projects/{REPO}/"));
    let Some((_, inside)) = path.split_once(REPO) else {
        let user = json!({"id": 1, "login": "someone", "username": "someone", "version": "1.24.0"});
        return ["/", "/user", "/version"].iter().any(|end| path.ends_with(end)).then_some(user);
    };
    let is_gitlab = path.contains("/projects/");
    let parameter = |name: &str| {
        let value = query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(value.replace("%2F", "/").replace('+', " ")).filter(|value| !value.is_empty())
    };
    if parameter("page").is_some_and(|page| page != "1" && page != "0") {
        return Some(json!([]));
    }
    let either = |first: &str, second: &str| body[first].as_str().or(body[second].as_str()).map(String::from);
    let parts: Vec<_> = inside.split('/').skip(1).collect();
    let number =
        parts.get(1).and_then(|part| part.parse().ok()).filter(|at| (1..=state.items.len()).contains(at));
    let runs =
        |commit: String| state.runs.iter().filter(move |(at, _)| *at == commit).map(|(_, result)| result);
    let or = |result: &str, under_way: &str| String::from(if result.is_empty() { under_way } else { result });
    Some(match (method, &parts[..], number) {
        ("GET", [], _) => json!({
            "id": 1, "name": "widgets", "path": "widgets", "path_with_namespace": REPO, "default_branch": "main",
            "web_url": state.url, "issues_enabled": true, "merge_requests_enabled": true, "has_issues": true,
            "runners_token": "registers-runners", "has_pull_requests": true, "http_url_to_repo": format!("{}.git", state.url),
        }),
        ("GET", [kind @ ("issues" | "pulls" | "merge_requests")], _) => {
            let fits = |item: &Item| {
                // GitHub lists pull requests among the issues.
                (item.head.is_some() == (*kind != "issues") || *kind == "issues" && !is_gitlab)
                    && parameter("labels").is_none_or(|label| item.labels.contains(&label))
                    && !(item.is_closed && parameter("state").is_some_and(|state| state.starts_with("open")))
            };
            state
                .numbered()
                .rev()
                .filter(|(_, item)| fits(item))
                .map(|(at, _)| show(state, at, is_gitlab))
                .collect()
        }
        ("POST", ["issues" | "pulls" | "merge_requests"], _) => {
            let (head, words) = (either("head", "source_branch"), either("body", "description"));
            let item = Item {
                title: text(&body["title"]),
                body: words.unwrap_or_default(),
                head,
                ..Item::default()
            };
            let number = state.add(item);
            show(state, number, is_gitlab)
        }
        ("GET", ["pulls", _], Some(number)) if state.items[number - 1].head.is_none() => return None,
        ("GET", [_, _], Some(number)) => show(state, number, is_gitlab),
        ("PATCH" | "PUT", [_, _], Some(number)) => {
            let item = &mut state.items[number - 1];
            item.title = either("title", "").filter(|title| !title.is_empty()).unwrap_or(item.title.clone());
            item.is_closed |= either("state", "state_event").is_some_and(|state| state.starts_with("close"));
            show(state, number, is_gitlab)
        }
        ("GET", [_, _, "comments" | "notes" | "reviews"], Some(number)) => {
            state.items[number - 1].comments.iter().map(|body| json!({"body": body})).collect()
        }
        ("GET", ["labels"] | [_, _, "reactions"], _) => json!([]),
        ("POST", [_, _, "comments" | "notes"], Some(number)) => {
            state.items[number - 1].comments.push(text(&body["body"]));
            json!({"id": 1, "body": body["body"], "user": {"login": "someone"}})
        }
        ("GET", ["branches", name @ ..] | ["repository", "branches", name @ ..], _) => {
            let commit = state.git(&["rev-parse", "--verify", &format!("refs/heads/{}", name.join("/"))])?;
            json!({"commit": {"sha": commit, "id": commit}})
        }
        ("GET", ["actions", "runs"], _) => {
            let run = |result: &String| json!({"workflow_id": 1, "conclusion": (!result.is_empty()).then_some(result)});
            json!({"workflow_runs": runs(parameter("head_sha")?).map(run).collect::<Vec<_>>()})
        }
        ("GET", ["pipelines"], _) => {
            runs(parameter("sha")?).map(|result| json!({"status": or(result, "running")})).collect()
        }
        ("GET", ["commits", commit, "status"], _) => {
            json!({"state": runs(commit.to_string()).next().map(|result| or(result, "pending"))})
        }
        _ => return None,
    })
}

fn show(state: &State, number: usize, is_gitlab: bool) -> Value {
    let (item, url, time) = (&state.items[number - 1], state.link(number), "2020-01-01T00:00:00Z");
    let source = if item.is_from_fork { 2 } else { 1 };
    if is_gitlab {
        let open = if item.is_closed { "closed" } else { "opened" };
        return json!({
            "id": number, "iid": number, "title": item.title, "description": item.body, "web_url": url,
            "state": if item.is_merged { "merged" } else { open }, "author": {"username": "someone"},
            "issue_type": "issue", "updated_at": time, "source_branch": item.head, "target_branch": "main", "created_at": time,
            "source_project_id": source, "target_project_id": 1, "project_id": 1,
        });
    }
    let end = |branch: &str, id: u8| json!({"ref": branch, "label": branch, "sha": "0", "repo_id": id, "repo": {"id": id}});
    json!({
        "number": number, "title": item.title, "body": item.body, "html_url": url, "user": {"login": "someone"},
        "state": if item.is_closed { "closed" } else { "open" }, "merged": item.is_merged,
        "created_at": time, "updated_at": time, "pull_request": item.head.as_ref().map(|_| json!({})),
        "head": item.head.as_ref().map(|head| end(head, source)), "base": end("main", 1),
        "repository": {"owner": "acme", "name": "widgets"},
    })
}
