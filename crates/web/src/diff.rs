//! What changed between two commits, file by file.

use anyhow::Result;
use askama::Template;
use serde::Serialize;
use wavelock_engine::{Engine, refuse_as};

use crate::Site;
use crate::highlight::{comment_mark, highlight};
use crate::routes::Asked;

/// How much of one diff a page shows. The files that do not fit are listed, with a link to the patch.
const MAX_LINES: usize = 20_000;
const MAX_BYTES: usize = 4 << 20;

/// A browser lays out only the blocks that are in view.
const LINES_A_BLOCK: usize = 100;

#[derive(Serialize, Template)]
#[template(path = "diff.html")]
pub(crate) struct Diff {
    #[serde(skip)]
    run: String,
    pub(crate) from: String,
    pub(crate) to: String,
    pub(crate) files: Vec<File>,
}

#[derive(Default, Serialize)]
pub(crate) struct File {
    pub(crate) path: String,
    /// Such as `new`, `deleted` or `binary`.
    pub(crate) notes: Vec<String>,
    /// Why it deserves attention.
    pub(crate) flag: Option<String>,
    pub(crate) added: usize,
    pub(crate) removed: usize,
    #[serde(skip)]
    pub(crate) is_too_long: bool,
    #[serde(skip)]
    hunks: String,
}

impl askama::filters::HtmlSafe for Diff {}

impl Diff {
    /// Files for which `flag` gives a reason come first.
    pub(crate) fn new(
        engine: &Engine,
        run: &str,
        from: &str,
        to: &str,
        flag: impl Fn(&File) -> Option<String>,
    ) -> Result<Self> {
        let patch = if from == to { Vec::new() } else { engine.patch(from, to)? };
        let mut files = parse(&String::from_utf8_lossy(&patch));
        files.iter_mut().for_each(|file| file.flag = flag(file));
        files.sort_by_key(|file| file.flag.is_none());
        let mut shown = (0, 0);
        for file in &mut files {
            let with_it = (shown.0 + file.hunks.lines().count(), shown.1 + file.hunks.len());
            file.is_too_long = with_it.0 > MAX_LINES || with_it.1 > MAX_BYTES;
            shown = if file.is_too_long { shown } else { with_it };
        }
        Ok(Self { run: run.into(), from: from.into(), to: to.into(), files })
    }

    fn totals(&self) -> (usize, usize) {
        self.files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed))
    }
}

impl File {
    /// As markup.
    fn blocks(&self) -> Vec<String> {
        let (mut old, mut new, comment) = (0, 0, comment_mark(&self.path));
        let take = |number: &mut usize| std::mem::replace(number, *number + 1).to_string();
        let row = |line: &str| {
            let (class, before, after) = match line.as_bytes().first() {
                Some(b'+') => ("add", String::new(), take(&mut new)),
                Some(b'-') => ("del", take(&mut old), String::new()),
                Some(b' ') | None => ("", take(&mut old), take(&mut new)),
                Some(_) => {
                    let mut starts =
                        line.split(' ').skip(1).map_while(|it| it.get(1..)?.split(',').next()?.parse().ok());
                    (old, new) = starts.next().zip(starts.next()).unwrap_or((old, new));
                    return format!(r#"<p class="hunk">{}</p>"#, highlight(line, None));
                }
            };
            let code = highlight(line.get(1..).unwrap_or_default(), comment);
            format!(r#"<p class="{class}"><b>{before}</b><b>{after}</b><code>{code}</code></p>"#)
        };
        self.hunks.lines().map(row).collect::<Vec<_>>().chunks(LINES_A_BLOCK).map(<[_]>::concat).collect()
    }
}

fn parse(patch: &str) -> Vec<File> {
    let mut files = Vec::<File>::new();
    for line in patch.split_terminator('\n') {
        if let Some(paths) = line.strip_prefix("diff --git ") {
            // The path is there twice, unless a line about a renaming follows.
            let path = paths.get(paths.len() / 2 + 1..).unwrap_or(paths).replacen("b/", "", 1);
            files.push(File { path, ..File::default() });
        } else if let Some(file) = files.last_mut() {
            if line.starts_with("@@") || !file.hunks.is_empty() {
                file.added += usize::from(line.starts_with('+'));
                file.removed += usize::from(line.starts_with('-'));
                file.hunks.extend([line, "\n"]);
                continue;
            }
            let notes: &[&str] = match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
                ["rename", "to", path] => {
                    file.path = path.into();
                    &[]
                }
                ["rename", "from", path] => &[&format!("renamed from {path}")],
                ["new", "file", "mode 100755"] => &["new", "executable"],
                ["new", "file", "mode 120000"] => &["new", "symbolic link"],
                ["new", "file", "mode 160000"] => &["new", "submodule"],
                ["new", "file", _] => &["new"],
                ["new", "mode", "100755"] => &["now executable"],
                ["new", "mode", _] => &["no longer executable"],
                ["deleted", ..] => &["deleted"],
                ["Binary", ..] => &["binary"],
                _ => &[],
            };
            file.notes.extend(notes.iter().map(|note| note.to_string()));
        }
    }
    for file in &mut files {
        // The lines would look the same before and after.
        let has_crlf =
            |sign| file.hunks.split('\n').any(|line| line.starts_with(sign) && line.ends_with('\r'));
        if file.added > 0 && file.removed > 0 && has_crlf('+') != has_crlf('-') {
            file.notes.push("line endings changed".into());
        }
    }
    files
}

pub(crate) fn raw(site: &Site, asked: &Asked) -> Result<Vec<u8>> {
    let range = [&asked.from, asked.to.as_deref().unwrap_or_default()];
    if range.iter().any(|id| id.len() < 40 || hex::decode(id).is_err()) {
        return Err(refuse_as("invalid_args", "`from` and `to` must be commits", "give their full ids"));
    }
    site.engine.patch(range[0], range[1])
}

#[test]
fn no_line_of_a_file_passes_for_a_heading() {
    let files = parse(
        "diff --git a/a b/c b/a b/c\nnew mode 100755\n--- a/a b/c\n+++ b/a b/c\n@@ -7,2 +9,2 @@\n--- x\n+++ b/y\n z\n\
         diff --git a/old b/new é\nrename from old\nrename to new é\n@@ -1 +1 @@\n-a\n+a\r\n",
    );
    let told = |file: &File| format!("{} {:?} +{} -{}", file.path, file.notes, file.added, file.removed);
    assert_eq!(
        Vec::from_iter(files.iter().map(told)),
        [r#"a b/c ["now executable"] +1 -1"#, r#"new é ["renamed from old", "line endings changed"] +1 -1"#]
    );
    assert!(files[0].blocks()[0].ends_with("<b>8</b><b>10</b><code>z</code></p>"));
}
