//! A forge on loopback that the real `gh`, `glab` and `tea` can talk to, with a bare repository as its remote.

mod graphql;
mod rest;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;

use crate::Project;

/// The made-up token that `wave` is given.
pub const TOKEN: &str = "made-up-token-for-the-mock-forge";

/// The one repository that it hosts.
pub const REPO: &str = "acme/widgets";

/// An issue or a pull request. Its number is its place in the list, counting from 1.
#[derive(Clone, Debug, Default)]
pub struct Item {
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    /// The branch of a pull request; nothing for an issue.
    pub head: Option<String>,
    pub is_from_fork: bool,
    pub is_closed: bool,
    pub is_merged: bool,
    pub comments: Vec<String>,
}

/// When the next write is left without an answer, as if its sender had crashed.
#[derive(Clone, Copy, PartialEq)]
pub enum Stall {
    BeforeWriting,
    AfterWriting,
}

#[derive(Default)]
pub struct State {
    pub items: Vec<Item>,
    /// Each CI run's commit and conclusion, newest first. One that is under way has an empty conclusion.
    pub runs: Vec<(String, String)>,
    /// Cleared once it has happened.
    pub stall: Option<Stall>,
    /// The method and path of each request, or the name of its GraphQL mutation.
    pub requests: Vec<String>,
    /// The repository's web address.
    url: String,
    remote: std::path::PathBuf,
}

pub struct MockForge(Arc<Mutex<State>>);

impl MockForge {
    /// Makes it the project's GitHub, and pushes `main` to it.
    pub fn github(project: &mut Project) -> Self {
        // `gh` speaks plain HTTP to this one name, which has no port, so the mock is reached as a proxy.
        let (forge, address) = Self::start(project, |_| "github.localhost".into());
        project.set("HTTP_PROXY", &format!("http://{address}"));
        project.set("GH_TOKEN", TOKEN);
        forge
    }

    /// The same for `gitlab` or `gitea`.
    pub fn hosted(project: &mut Project, kind: &str) -> Self {
        let (forge, address) = Self::start(project, |address| address.into());
        project.set(&format!("WAVE_{}_HOSTS", kind.to_uppercase()), &address);
        project.set(&format!("{}_TOKEN", kind.to_uppercase()), TOKEN);
        forge
    }

    fn start(project: &Project, host: fn(&str) -> String) -> (Self, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (url, remote) = (format!("http://{}/{REPO}", host(&address)), project.outside("remote.git"));
        project.sh(&format!(
            "git init -q --bare -b main {0}; git remote add origin {url}.git
             git config url.{0}.insteadOf {url}.git; git push -q origin main",
            remote.display()
        ));
        let state = Arc::new(Mutex::new(State { url, remote, ..State::default() }));
        let forge = Self(state.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        (forge, address)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn url(&self) -> String {
        self.state().url.clone()
    }

    /// Opens an issue, and returns its number.
    pub fn issue(&self, title: &str, labels: &[&str]) -> usize {
        let labels = labels.iter().map(ToString::to_string).collect();
        self.state().add(Item { title: title.into(), labels, ..Item::default() })
    }

    /// Opens somebody else's pull request, with the changes that `code` makes to `main`.
    pub fn pull(&self, project: &Project, branch: &str, code: &str) -> usize {
        let item = Item { title: branch.into(), head: Some(branch.into()), ..Item::default() };
        let number = self.state().add(item);
        project.sh(&format!(
            "git clone -q {0} {0}-{number}; cd {0}-{number}; {code}
             git add -A; git commit -qm 'Change by a colleague'
             git push -q origin HEAD:refs/heads/{branch} HEAD:refs/pull/{number}/head",
            project.outside("remote.git").display()
        ));
        number
    }

    /// How many issues and pull requests there are.
    pub fn count(&self) -> usize {
        self.state().items.len()
    }

    pub fn item(&self, number: usize) -> Item {
        self.state().items[number - 1].clone()
    }

    /// Runs git in the bare repository.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.state().git(args).expect("git succeeds in the remote")
    }
}

impl State {
    fn add(&mut self, item: Item) -> usize {
        self.items.push(item);
        self.items.len()
    }

    fn numbered(&self) -> impl DoubleEndedIterator<Item = (usize, &Item)> {
        self.items.iter().enumerate().map(|(index, item)| (index + 1, item))
    }

    fn link(&self, number: usize) -> String {
        format!(
            "{}/{}/{number}",
            self.url,
            if self.items[number - 1].head.is_some() { "pull" } else { "issues" }
        )
    }

    fn git(&self, args: &[&str]) -> Option<String> {
        let mut git = std::process::Command::new("git");
        let output = git.env_clear().arg("--git-dir").arg(&self.remote).args(args).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().into())
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let body = std::io::read_to_string(reader.by_ref().take(length.unwrap_or(0))).ok()?;
    let body: Value = serde_json::from_str(&body).unwrap_or_default();
    let [method, target, _] = head.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };

    let mut state = state.lock().unwrap();
    let query = body["query"].as_str().filter(|_| target.ends_with("/graphql"));
    let is_write = query.map_or(method != "GET", |query| query.trim_start().starts_with("mutation"));
    let stall = state.stall.take_if(|_| is_write);
    state.requests.push(match query.filter(|_| is_write) {
        Some(query) => query.split('(').next()?.trim().into(),
        None => format!("{method} {target}"),
    });
    let answer = match query {
        _ if stall == Some(Stall::BeforeWriting) => None,
        _ if !head.iter().any(|line| line.ends_with(TOKEN)) => {
            Some((401, r#"{"message":"Bad credentials"}"#.into()))
        }
        Some(query) => Some((200, graphql::answer(&mut state, query, &body["variables"]).to_string())),
        None => rest::answer(&mut state, method, target, &body).map(|answer| (200, answer.to_string())),
    };
    drop(state);
    if stall.is_some() {
        return reader.read_to_end(&mut Vec::new()).ok().map(drop);
    }
    let (status, body) = answer.unwrap_or((404, r#"{"message":"Not Found"}"#.into()));
    let headers = "content-type: application/json\r\nx-oauth-scopes: repo, read:org\r\nconnection: close";
    write!(stream, "HTTP/1.1 {status} Mock\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).ok()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}
