//! Where a batch's items come from.

use std::collections::HashSet;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::plan::Plan;
use wavelock_engine::{Engine, refuse_as};

const MAX_FILE_MIB: u64 = 16;

#[derive(Clone)]
pub(super) enum Source {
    File(PathBuf),
    Label(String),
}

impl Source {
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let after = |prefix| text.trim().strip_prefix(prefix).map(str::trim).filter(|rest| !rest.is_empty());
        let label = after("github:label=").filter(|label| !label.contains('='));
        (after("file:").map(|path| Self::File(path.into())))
            .or(label.map(|label| Self::Label(label.into())))
            .ok_or("expected file:PATH or github:label=LABEL")
    }

    /// The same however its path was spelled.
    pub(super) fn seen_from(&self, dir: &Path) -> Self {
        match self {
            Self::File(path) => Self::File(dir.join(path).canonicalize().unwrap_or_else(|_| dir.join(path))),
            label => label.clone(),
        }
    }

    /// The request of each item, in order and once.
    pub(super) fn items(&self, engine: &Engine, plan: &Plan) -> Result<Vec<String>> {
        let mut items = match self {
            Self::File(path) => lines(&read(path).map_err(|error| {
                refuse_as("invalid_args", error.to_string(), "give a UTF-8 text file with one request a line")
            })?),
            Self::Label(label) => engine
                .open_issues(plan.forge.as_ref(), Some(label))?
                .into_iter()
                .map(|issue| issue.url)
                .collect(),
        };
        let mut seen = HashSet::new();
        items.retain(|item| seen.insert(item.clone()));
        Ok(items)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Label(label) => write!(f, "github:label={label}"),
        }
    }
}

fn read(path: &Path) -> Result<String> {
    let (mut text, limit) = (String::new(), MAX_FILE_MIB << 20);
    fs_err::File::open(path)?.take(limit + 1).read_to_string(&mut text)?;
    anyhow::ensure!(text.len() as u64 <= limit, "{} is larger than {MAX_FILE_MIB} MiB", path.display());
    anyhow::ensure!(!text.contains('\0'), "{} is not UTF-8 text", path.display());
    Ok(text)
}

/// `# words` is a comment, and `#12` an item.
fn lines(text: &str) -> Vec<String> {
    let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
    let is_item =
        |line: &&str| line.split_whitespace().next().is_some_and(|word| word.contains(|c| c != '#'));
    lines.filter(is_item).map(String::from).collect()
}
