//! The engine's own questions to a forge, through its REST API.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode, Url};
use serde_json::{Value, json};
use wavelock_core::forge::{Forge, Kind, Resource};

use super::token;
use crate::broker::Dialler;
use crate::text::head;
use crate::threads::block_on;
use crate::{Host, refuse};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 100;

/// A failure that may pass: the network's, a rate limit, or the server's own.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Hiccup(String);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct NotFound(String);

pub(super) struct Api {
    pub(super) forge: Forge,
    pub(super) token: String,
    dialler: Dialler,
}

/// An issue or a pull request.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Item {
    pub number: u64,
    pub title: String,
    pub url: String,
    pub(super) is_open: bool,
    pub(super) is_merged: bool,
    /// The branches of a pull request.
    pub(super) head: String,
    pub(super) base: String,
    pub(super) is_from_fork: bool,
}

impl Item {
    fn read(json: &Value) -> Self {
        let at = |paths: [&str; 2]| paths.iter().find_map(|path| json.pointer(path)).unwrap_or(&Value::Null);
        let text = |paths| at(paths).as_str().unwrap_or_default().to_string();
        Self {
            number: at(["/number", "/iid"]).as_u64().unwrap_or_default(),
            title: text(["/title", "/title"]),
            url: text(["/html_url", "/web_url"]),
            is_open: !matches!(json["state"].as_str(), Some("closed" | "merged")),
            is_merged: json["merged"] == true || json["state"] == "merged",
            head: text(["/head/ref", "/source_branch"]),
            base: text(["/base/ref", "/target_branch"]),
            is_from_fork: at(["/head/repo/id", "/source_project_id"])
                != at(["/base/repo/id", "/target_project_id"]),
        }
    }
}

pub(super) fn escaped(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl Api {
    pub(super) fn open(host: &Host, forge: Option<&Forge>) -> Result<Self> {
        let Some(forge) = forge.filter(|forge| !forge.host.is_empty()) else {
            return Err(refuse("this project has no forge", "add one with `git remote add origin URL`"));
        };
        if matches!(forge.kind, Kind::Bitbucket | Kind::Unknown) {
            return Err(refuse(
                format!("{} is not known to be GitHub, GitLab, Gitea or Forgejo", forge.host),
                "if it is one, set `metadata.forge` in wave.yaml",
            ));
        }
        Ok(Self {
            token: token::find(host, forge)?,
            forge: forge.clone(),
            dialler: Dialler::for_host(&host.env, &forge.host),
        })
    }

    pub(super) fn is_gitlab(&self) -> bool {
        self.forge.kind == Kind::GitLab
    }

    fn pulls(&self) -> &'static str {
        if self.is_gitlab() { "merge_requests" } else { "pulls" }
    }

    /// `path` follows the repository's own.
    fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let (forge, slug) = (&self.forge, self.forge.slug());
        let root = match forge.kind {
            _ if token::is_hosted_github(forge) => format!("api.{}/repos/{slug}", forge.host),
            Kind::GitHub => format!("{}/api/v3/repos/{slug}", forge.host),
            Kind::GitLab => format!("{}/api/v4/projects/{}", forge.host, escaped(&slug)),
            _ => format!("{}/api/v1/repos/{slug}", forge.host),
        };
        let url = Url::parse(&format!("{}://{root}{path}", forge.scheme()))?;
        let request = self.dialler.client(&url)?.request(method, url.clone()).bearer_auth(&self.token);
        let request = request.header("user-agent", "wavelock").header("content-type", "application/json");
        let request = request.body(body.map(|body| body.to_string()).unwrap_or_default()).timeout(TIMEOUT);
        let exchange = async {
            let response = request.send().await?;
            reqwest::Result::Ok((response.status(), response.text().await?))
        };

        let unreached =
            |error| Hiccup(format!("cannot reach {}: {:#}", forge.host, anyhow::Error::from(error)));
        let (status, text) = block_on(exchange)?.map_err(unreached)?;
        let complaint =
            || format!("{} answered {status} for {}: {}", forge.host, url.path(), head(&text, 300));
        let is_limited = status == StatusCode::TOO_MANY_REQUESTS || text.contains("rate limit");
        match status {
            _ if status.is_success() => serde_json::from_str(&text).with_context(complaint),
            _ if status.is_server_error() || is_limited => bail!(Hiccup(complaint())),
            StatusCode::NOT_FOUND => bail!(NotFound(complaint())),
            _ => bail!(complaint()),
        }
    }

    pub(super) fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, None)
    }

    /// The items of a listing, page by page as they are asked for. `path` ends with `?` or `&`.
    fn each(&self, path: String) -> impl Iterator<Item = Result<Value>> {
        let pages =
            (1..=MAX_PAGES).map(move |page| self.get(&format!("{path}per_page=100&limit=100&page={page}")));
        // Gitea gives some lists whole, whichever page is asked for.
        let mut previous = None;
        let pages = pages.map_while(move |page| match page {
            Ok(Value::Array(items))
                if !items.is_empty() && previous.replace(items[0].clone()).as_ref() != items.first() =>
            {
                Some(items.into_iter().map(Ok).collect())
            }
            Ok(_) => None,
            Err(error) => Some(vec![Err(error)]),
        });
        pages.flatten()
    }

    fn open_state(&self) -> &'static str {
        if self.is_gitlab() { "state=opened" } else { "state=open" }
    }

    /// Oldest first.
    pub(super) fn open_issues(&self, label: Option<&str>) -> Result<Vec<Item>> {
        let filter = label.map(|label| format!("labels={}&", escaped(label))).unwrap_or_default();
        let listed: Vec<_> =
            self.each(format!("/issues?{}&{filter}", self.open_state())).collect::<Result<_>>()?;
        let mut issues: Vec<_> =
            listed.iter().filter(|json| json["pull_request"].is_null()).map(Item::read).collect();
        issues.sort_by_key(|issue| issue.number);
        Ok(issues)
    }

    pub(super) fn recent_issue(&self, title: &str) -> Result<Option<Item>> {
        let recent: Vec<_> = self.each("/issues?state=all&".into()).take(50).collect::<Result<_>>()?;
        let issues = recent.iter().filter(|json| json["pull_request"].is_null());
        Ok(issues.map(Item::read).find(|issue| issue.title.trim() == title))
    }

    pub(super) fn pull(&self, number: u64) -> Result<Item> {
        Ok(Item::read(&self.get(&format!("/{}/{number}", self.pulls()))?))
    }

    /// The open pull request from one of the repository's own branches.
    pub(super) fn pull_from(&self, branch: &str) -> Result<Option<Item>> {
        let filter = match self.forge.kind {
            Kind::GitHub => format!("head={}:{}&", self.forge.owner, escaped(branch)),
            Kind::GitLab => format!("source_branch={}&", escaped(branch)),
            _ => String::new(),
        };
        let pulls = self.each(format!("/{}?{}&{filter}", self.pulls(), self.open_state()));
        let is_other = |pull: &Item| pull.head != branch || pull.is_from_fork;
        pulls.map(|json| Ok(Item::read(&json?))).find(|pull| !pull.as_ref().is_ok_and(is_other)).transpose()
    }

    pub(super) fn open_pull(&self, head: &str, base: &str, title: &str, body: &str) -> Result<Item> {
        let fields = match self.is_gitlab() {
            true => {
                json!({"source_branch": head, "target_branch": base, "title": title, "description": body})
            }
            false => json!({"head": head, "base": base, "title": title, "body": body}),
        };
        Ok(Item::read(&self.call(Method::POST, &format!("/{}", self.pulls()), Some(fields))?))
    }

    /// All that has been said on an issue or a pull request, reviews included.
    pub(super) fn comments(&self, on: Resource, number: u64) -> Result<Vec<String>> {
        let places: &[_] = match (self.forge.kind, on) {
            (Kind::GitLab, Resource::Pulls) => &[("merge_requests", "notes")],
            (Kind::GitLab, _) => &[("issues", "notes")],
            (Kind::GitHub, Resource::Pulls) => {
                &[("issues", "comments"), ("pulls", "reviews"), ("pulls", "comments")]
            }
            (_, Resource::Pulls) => &[("issues", "comments"), ("pulls", "reviews")],
            _ => &[("issues", "comments")],
        };
        let all = places.iter().flat_map(|(kind, list)| self.each(format!("/{kind}/{number}/{list}?")));
        all.map(|comment| Ok(comment?["body"].as_str().unwrap_or_default().into())).collect()
    }
}
