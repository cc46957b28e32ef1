//! The files in which a project instructs agents, which the CLIs are kept from loading themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use wavelock_core::RelPath;
use wavelock_formats::decode_text;

use crate::refusal::refuse;
use crate::repo::git::Git;
use crate::threads::locked;

const FILES: [&str; 4] = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", "GEMINI.md"];
const RULES_DIR: &str = ".claude/rules/";

/// How far `@path` imports are followed.
const MAX_DEPTH: usize = 5;

pub(crate) fn read(git: &Git, commit: &str) -> Result<String> {
    let rules = match git.listing(commit, ".claude/")?.is_empty() {
        true => String::new(),
        false => git.run(["ls-tree", "-r", "-z", "--name-only", commit, RULES_DIR]).text()?,
    };
    let rules = rules.split('\0').filter(|name| name.ends_with(".md") && !name.contains('\n'));
    with_imports(git, commit, FILES.into_iter().chain(rules).map(String::from).collect(), true)
}

/// The instruction files in the subdirectories of one commit.
pub(crate) struct Nested {
    git: Git,
    commit: String,
    by_dir: BTreeMap<PathBuf, Vec<String>>,
}

impl Nested {
    pub(crate) fn find(git: &Git, commit: &str) -> Result<Self> {
        Ok(Self::among(git, commit, &git.run(["ls-tree", "-r", "-z", "--name-only", commit]).bytes()?))
    }

    /// `paths` are all those of the commit, with a zero byte between them.
    pub(crate) fn among(git: &Git, commit: &str, paths: &[u8]) -> Self {
        let mut by_dir = BTreeMap::<_, Vec<_>>::new();
        for path in String::from_utf8_lossy(paths).split('\0').filter(|path| path.ends_with(".md")) {
            if let Some((dir, name)) = path.rsplit_once('/')
                && FILES.contains(&name)
                && !FILES.contains(&path)
                && !path.contains('\n')
            {
                by_dir.entry(dir.trim_end_matches("/.claude").into()).or_default().push(path.into());
            }
        }
        Self { git: git.clone(), commit: commit.into(), by_dir }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_dir.is_empty()
    }
}

/// Gives one agent a directory's instructions when it first touches something there, so that a large
/// project's many files are in no prompt.
pub(crate) struct Guide {
    nested: Arc<Nested>,
    told: Mutex<BTreeSet<PathBuf>>,
}

impl Guide {
    pub(crate) fn new(nested: Arc<Nested>) -> Self {
        Self { nested, told: Mutex::default() }
    }

    pub(crate) fn news_for(&self, paths: impl Iterator<Item = PathBuf>) -> Result<String> {
        let Nested { git, commit, by_dir } = &*self.nested;
        let mut told = locked(&self.told);
        let mut new = BTreeMap::new();
        for path in paths {
            let dirs = path.ancestors().filter_map(|dir| by_dir.get_key_value(dir));
            new.extend(dirs.filter(|(dir, _)| told.insert((*dir).clone())));
        }
        if new.is_empty() {
            return Ok(String::new());
        }
        let text = with_imports(git, commit, new.into_values().flatten().cloned().collect(), false)?;
        Ok(format!("These instructions hold for the directories that they are in.\n\n{text}"))
    }
}

/// Once an agent is at work it is too late to refuse a file, so it is told why one is left out.
fn with_imports(git: &Git, commit: &str, mut names: Vec<String>, may_refuse: bool) -> Result<String> {
    // By content, because one file is often a link to another.
    let mut seen = BTreeSet::new();
    let mut all = String::new();
    for _ in 0..=MAX_DEPTH {
        let contents =
            git.read_files(&names.iter().map(|name| format!("{commit}:{name}")).collect::<Vec<_>>())?;
        let mut imported = Vec::new();
        for (name, content) in names.iter().zip(contents) {
            let Some(bytes) = content.filter(|bytes| seen.insert(bytes.clone())) else { continue };
            let text = match decode_text(&bytes) {
                Ok(text) => text,
                Err(error) if may_refuse && name.ends_with(".md") => {
                    return Err(refuse(format!("cannot read {name}: {error}"), "correct it, and commit it"));
                }
                // A mention may be of any file, such as a picture.
                Err(error) => format!("It is left out: {error}."),
            };
            let text = text.trim();
            all += &format!("# The project's {name}\n\n{text}\n\n");
            imported.extend(text.split_whitespace().filter_map(|word| beside(name, word.strip_prefix('@')?)));
        }
        if imported.is_empty() {
            break;
        }
        names = imported;
    }
    Ok(all)
}

/// Where a path that `file` mentions is in the project, if it is in the project.
fn beside(file: &str, mention: &str) -> Option<String> {
    let mention = mention.trim_end_matches(['.', ',', ';', ':', ')']);
    let is_relative = !mention.split('/').any(str::is_empty);
    RelPath::resolved(&format!("{file}/../{mention}")).filter(|_| is_relative).map(String::from)
}
