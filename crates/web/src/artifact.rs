//! What a step wrote for people and for later steps.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::Result;
use askama::Template;
use pulldown_cmark::{Alignment, CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde::Serialize;
use wavelock_core::{Digest, StoredArtifact};
use wavelock_engine::{Engine, refuse_as};

use crate::Site;
use crate::highlight::highlight;
use crate::routes::Asked;

/// How much of a file a page shows.
const MAX_BYTES: u64 = 256 << 10;

#[derive(Serialize, Template)]
#[template(path = "artifact.html")]
pub(crate) struct Artifact {
    step: String,
    name: String,
    size_bytes: u64,
    url: String,
    #[serde(skip)]
    pub(crate) is_open: bool,
    #[serde(skip)]
    html: String,
}

impl askama::filters::HtmlSafe for Artifact {}

impl Artifact {
    pub(crate) fn new(engine: &Engine, run: &str, step: String, name: &str, stored: &StoredArtifact) -> Self {
        let is = |kind: &str, ending: &str| {
            stored.kind == kind || stored.path.as_ref().is_some_and(|path| path.as_str().ends_with(ending))
        };
        let html = match end_of(&engine.files(run).blob(&stored.digest)) {
            None => "<p>It has been cleaned away.</p>".into(),
            Some(text) if stored.size > MAX_BYTES || text.contains('\0') => {
                "<p>It is too long to show, or not text.</p>".into()
            }
            Some(text) if is("markdown", ".md") => markdown(&text),
            Some(text) => {
                let json =
                    serde_json::from_str::<serde_json::Value>(&text).ok().filter(|_| is("json", ".json"));
                let (text, comment) = json.map_or((text, None), |json| (format!("{json:#}"), Some("//")));
                format!(
                    "<pre>{}</pre>",
                    text.lines().map(|line| highlight(line, comment) + "\n").collect::<String>()
                )
            }
        };
        let url = format!("/api/runs/{run}/artifact?digest={}", stored.digest);
        Self { step, name: name.into(), size_bytes: stored.size, url, is_open: true, html }
    }
}

/// As much of a file's end as a page shows.
pub(crate) fn end_of(path: &Path) -> Option<String> {
    let (mut file, mut bytes) = (std::fs::File::open(path).ok()?, Vec::new());
    let skipped = file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(MAX_BYTES))).ok()?;
    file.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(format!("{}{}", if skipped > 0 { "…" } else { "" }, text.trim_start_matches('\u{feff}')))
}

pub(crate) fn raw(site: &Site, asked: &Asked) -> Result<Vec<u8>> {
    let history = site.engine.journal()?.find(Some(&asked.run))?;
    let digest: Digest = serde_json::from_value(asked.digest.as_str().into())?;
    let content =
        hex::decode(&asked.digest).ok().and_then(|_| site.engine.files(history.id()).read(&digest).ok());
    content.ok_or_else(|| refuse_as("not_found", "the run has no such artifact", "it may have been cleaned"))
}

/// HTML is shown as it was written, an image becomes a link, and a link leads to the web or is only its text.
fn markdown(text: &str) -> String {
    let mut are_links = Vec::new();
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let events = Parser::new_ext(text, options).filter_map(|event| {
        Some(match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
            }
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            // An alignment would be an inline style, which the pages forbid.
            Event::Start(Tag::Table(columns)) => {
                Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))
            }
            Event::Start(
                Tag::Link { link_type, dest_url, id, .. } | Tag::Image { link_type, dest_url, id, .. },
            ) => {
                are_links.push(is_web_address(&dest_url));
                let link = Tag::Link { link_type, title: dest_url.clone(), dest_url, id };
                are_links.last()?.then_some(Event::Start(link))?
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                are_links.pop()?.then_some(Event::End(TagEnd::Link))?
            }
            other => other,
        })
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    html
}

pub(crate) fn is_web_address(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

#[test]
fn markdown_runs_nothing_and_loads_nothing() {
    assert_eq!(
        markdown(
            "<script>1</script>\n\n*a* <b> [b](JavaScript:1) <data:x> [c](/x) ![d](https://example.invalid/d)"
        ),
        "<pre><code>&lt;script&gt;1&lt;/script&gt;\n</code></pre>\n<p><em>a</em> &lt;b&gt; b data:x c \
         <a href=\"https://example.invalid/d\" title=\"https://example.invalid/d\">d</a></p>\n"
    );
}
