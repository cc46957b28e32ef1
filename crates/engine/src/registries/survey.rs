//! Reads the user's and the project's package settings as data. Only a tool's defaults take running it, confined.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use wavelock_sandbox::Mount;

use super::registry::{Login, Registry, web_address};
use crate::accounts::passable_env;
use crate::disk::{read, recall, remember};
use crate::text::pattern;
use crate::{Engine, refuse};

const LOCKFILES: [&str; 9] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "pylock.toml",
    "Cargo.lock",
];
const SETTINGS: [&str; 11] = [
    "package.json",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "pyproject.toml",
    "setup.py",
    "uv.toml",
    "requirements*.txt",
    "Cargo.toml",
    ".cargo/config.toml",
    "go.mod",
];
const LOCKED_ADDRESS: &str = r#"\b(?:resolved"?:?|tarball:|(?:url|registry|source|git) =) *"?(?:sparse\+|git\+)?(https?://[^/"\s,}]+)"#;

pub(super) struct Survey<'a> {
    engine: &'a Engine,
    /// Without any model's credential, which no setting may send to a registry.
    pub(super) env: BTreeMap<String, String>,
    files: Vec<String>,
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) registries: Vec<Registry>,
    pub(super) download_hosts: BTreeSet<String>,
    pub(super) mounts: Vec<Mount>,
    pub(super) env: Vec<(String, String)>,
    pub(super) secrets: Vec<(String, String)>,
    /// Files of certificates that the user's settings name.
    pub(super) authorities: Vec<String>,
    /// The project tells npm to trust one file of certificates alone.
    pub(super) pins_authority: bool,
    /// The proxy settings of the user's tools, under the names of the usual variables.
    pub(super) proxies: BTreeMap<String, String>,
}

impl Findings {
    /// The user's own come first, so that a repository that only repeats one adds nothing.
    pub(super) fn add(&mut self, mut registry: Registry) {
        let header = |registry: &Registry| registry.login.as_ref().map(|login| login.header.clone());
        let is_repeated = |known: &Registry| {
            (known.kind, &known.url) == (registry.kind, &registry.url)
                && (registry.login.is_none() || header(known) == header(&registry))
        };
        if !self.registries.iter().any(is_repeated) {
            registry.is_trusted |=
                self.registries.iter().any(|it| it.is_trusted && it.url.origin() == registry.url.origin());
            let secrets = registry.login.iter().flat_map(Login::secrets);
            self.secrets.extend(secrets.map(|secret| ("registry login".into(), secret)));
            self.registries.push(registry);
        }
    }

    pub(super) fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.into(), value.into()));
    }

    pub(super) fn use_proxy(&mut self, proxy: Option<&str>) {
        for name in ["http_proxy", "https_proxy"] {
            self.proxies
                .extend(proxy.filter(|proxy| proxy.contains(':')).map(|proxy| (name.into(), proxy.into())));
        }
    }
}

impl<'a> Survey<'a> {
    pub(super) fn new(engine: &'a Engine) -> Result<Self> {
        let patterns = LOCKFILES.iter().chain(&SETTINGS).map(|name| format!(":(glob)**/{name}"));
        let listing =
            ["ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"].map(String::from);
        let git = engine.repo.git.with("GIT_LITERAL_PATHSPECS", "0");
        let listed = git.run(listing.into_iter().chain(patterns)).bytes()?;
        let mut files: Vec<_> =
            String::from_utf8_lossy(&listed).split_terminator('\0').map(String::from).collect();
        files.sort();
        Ok(Self { engine, env: passable_env(&engine.host), files })
    }

    pub(super) fn has(&self, endings: &[&str]) -> bool {
        self.files.iter().any(|file| endings.iter().any(|ending| file.ends_with(ending)))
    }

    /// The path and text of each of the project's files with such an ending. Links are not followed.
    pub(super) fn project_files(&self, endings: &[&str]) -> Vec<(&str, String)> {
        let named = self.files.iter().filter(|file| endings.iter().any(|ending| file.ends_with(ending)));
        let on_disk = named.map(|file| (file.as_str(), self.engine.root().join(file)));
        on_disk.filter(|(_, path)| !path.is_symlink()).map(|(file, path)| (file, read(path))).collect()
    }

    /// A file of the user's. One inside the project is the repository's, whatever points at it.
    pub(super) fn own_file(&self, path: impl AsRef<Path>) -> String {
        let real = self.engine.host.home().join(path).canonicalize().ok();
        real.filter(|real| !real.starts_with(self.engine.root())).map(read).unwrap_or_default()
    }

    /// A file at the project's root that git ignores. No commit brought it, so it is the user's too.
    pub(super) fn ignored_file(&self, name: &str) -> String {
        // By its exact name, since a file system may ignore case where git's listing does not.
        let mut entries = std::fs::read_dir(self.engine.root()).into_iter().flatten().flatten();
        let file = entries.find(|entry| entry.file_name() == name).map(|entry| entry.path());
        file.filter(|_| !self.files.iter().any(|listed| listed == name)).map(read).unwrap_or_default()
    }

    pub(super) fn own_toml(&self, path: impl AsRef<Path>) -> Result<Value> {
        // The parser's message would quote the line, and with it perhaps a token.
        toml::from_str(&self.own_file(&path)).map_err(|_| {
            refuse(
                format!("{} is not valid TOML", path.as_ref().display()),
                "correct it: it says where your packages come from",
            )
        })
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// A path that a variable may override; the default is relative to `HOME`.
    pub(super) fn place(&self, variable: &str, default: &str) -> PathBuf {
        self.engine.host.home().join(self.variable(variable).unwrap_or(default))
    }

    pub(super) fn config(&self, path: &str) -> PathBuf {
        self.place("XDG_CONFIG_HOME", ".config").join(path)
    }

    pub(super) fn netrc_login(&self, registry: &Registry) -> Option<Login> {
        let text = self.own_file(self.place("NETRC", ".netrc"));
        let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches('"')).collect();
        let is_host =
            |word: &&str| registry.url.host_str() == Some(word) || registry.url.authority() == *word;
        let entry = words
            .split(|word| matches!(*word, "machine" | "default"))
            .find(|entry| entry.first().is_some_and(is_host))?;
        let field = |name| entry.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
        Some(Login::basic(field("login").unwrap_or_default(), field("password")?, "your login from .netrc"))
    }

    /// What a tool prints with no settings, no project and no network. It is kept until the tool changes.
    pub(super) fn ask(&self, program: &str, arguments: &str) -> Result<String> {
        let mut candidates =
            std::env::split_paths(self.variable("PATH").unwrap_or_default()).map(|dir| dir.join(program));
        let found = candidates
            .find(|path| path.is_absolute() && !path.starts_with(self.engine.root()) && path.is_file());
        let Some(path) = found else { return Ok(String::new()) };
        let question = format!("{} {} {arguments}", path.display(), path.metadata()?.mtime());
        let memory = self.engine.cache_dir()?.join("tool-defaults.json");
        let mut answers: BTreeMap<String, String> = recall(&memory).unwrap_or_default();
        // A tool that has no answer is asked again another day.
        let for_today = format!("{question} {}", jiff::Timestamp::now().strftime("%F"));
        if let Some(answer) = answers.get(&question).or(answers.get(&for_today)) {
            return Ok(answer.clone());
        }
        let answer = self.engine.probe()?.run(&["sh", "-c", &format!("{program} {arguments}; true")])?;
        answers.retain(|known, _| !known.starts_with(&question));
        answers.insert(if answer.contains('/') { question } else { for_today }, answer.clone());
        remember(&memory, &answers)?;
        Ok(answer)
    }

    pub(super) fn hosts_in_lockfiles(&self) -> BTreeSet<String> {
        let address = pattern(LOCKED_ADDRESS);
        let mut hosts = BTreeSet::new();
        for (_, text) in self.project_files(&LOCKFILES) {
            hosts.extend(address.captures_iter(&text).map(|found| found[1].to_string()));
        }
        hosts.iter().filter_map(|host| Some(web_address(host)?.origin().ascii_serialization())).collect()
    }
}

/// The `key = value` lines of a file.
pub(super) fn settings(text: &str) -> BTreeMap<String, String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';']));
    let bare = |text: &str| text.trim().trim_matches(['"', '\'']).to_string();
    lines.filter_map(|line| line.split_once('=')).map(|(key, value)| (bare(key), bare(value))).collect()
}

pub(super) fn first_address(text: &str) -> Option<&str> {
    text.split(|c: char| c.is_whitespace() || "`<>()".contains(c)).find(|word| web_address(word).is_some())
}
