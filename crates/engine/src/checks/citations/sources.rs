//! Reads what a document cites. Only what no agent could have written counts as a source.

use std::sync::LazyLock;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use wavelock_core::{RelPath, flows};

use super::CitationCheck;
use super::passage::Passage;
use crate::attempt::Chamber;
use crate::checks::Bench;
use crate::checks::marks::has_legend;
use crate::runtimes;
use crate::text::pattern;

const FETCH: &str =
    r#"curl -fsSLg --compressed --proto '=http,https' --max-time 30 --max-filesize 16M -- "$WAVE_SOURCE""#;

const NOT_TEXT: &str = "is not UTF-8 text";

pub(super) enum Source {
    Text(Passage),
    /// Nothing can be traced to it, for this reason.
    Unread(&'static str),
    Missing,
}

pub(super) fn is_address(target: &str) -> bool {
    target.starts_with("http://") || target.starts_with("https://")
}

/// Without `#section`, or a file's `:12`.
pub(super) fn without_place(target: &str) -> &str {
    let target = target.split('#').next().unwrap_or_default();
    let is_line = |line: &str| !is_address(target) && line.split('-').all(|end| end.parse::<u32>().is_ok());
    target.rsplit_once(':').filter(|(_, line)| is_line(line)).map_or(target, |(file, _)| file)
}

pub(super) fn decoded(target: &str) -> String {
    percent_decode_str(target).decode_utf8_lossy().into()
}

impl CitationCheck {
    /// A file as it was when the run started. Its path is from the document, or else from the root.
    pub(super) fn file(&self, bench: &Bench, target: &str) -> Result<Source> {
        let (git, target) = (&bench.workshop.plumbing.git, decoded(target));
        let beside = self.artifact.path.as_ref().filter(|_| !target.starts_with('/'));
        let beside = beside.map(|document| format!("{document}/../{target}"));
        for path in beside.iter().chain([&target]).filter_map(|path| RelPath::resolved(path)) {
            let names = [&self.start, &self.setting.work.commit].map(|commit| format!("{commit}:{path}"));
            return Ok(match &git.read_files(&names)?[..] {
                [None, None] if !(flows(path.as_ref()) && self.setting.files.contains_key(&path)) => continue,
                [Some(before), Some(now)] if before == now => {
                    let prepare = match path.as_str().to_lowercase().rsplit('.').next() {
                        Some("csv") => cells,
                        Some("html" | "htm") => shown,
                        _ => str::to_owned,
                    };
                    match str::from_utf8(&bench.workshop.broker.secrets.mask(before)) {
                        Ok(text) => read(text, prepare),
                        Err(_) => Source::Unread(NOT_TEXT),
                    }
                }
                _ => Source::Unread("was written during this run"),
            });
        }
        Ok(Source::Missing)
    }

    /// A page, fetched anew behind the step's own walls.
    pub(super) fn page(
        &self,
        bench: &Bench,
        chamber: &mut Option<Chamber>,
        address: &str,
        number: usize,
    ) -> Result<Source> {
        if self.setting.network.is_empty() {
            return Ok(Source::Unread("could not be fetched"));
        }
        let chamber = match chamber {
            Some(open) => open,
            None => chamber.insert(Chamber::open(bench.workshop, &self.setting)?),
        };
        let mut fetch = runtimes::shell(FETCH);
        fetch.env.push(("WAVE_SOURCE".into(), address.into()));
        Ok(match bench.run(chamber, &self.setting, &RelPath::default(), &format!("{number}."), fetch)? {
            (None, page) => read(&page, str::to_owned),
            _ => Source::Unread("could not be fetched"),
        })
    }
}

fn read(text: &str, prepare: fn(&str) -> String) -> Source {
    let opening =
        text.trim_start_matches('\u{feff}').trim_start().chars().take(14).collect::<String>().to_lowercase();
    if text.contains('\0') || opening.starts_with("%pdf") {
        Source::Unread(NOT_TEXT)
    } else if has_legend(text) {
        Source::Unread("was written by an agent")
    } else if opening.starts_with("<!doctype html") || opening.starts_with("<html") {
        Source::Text(Passage::new(&shown(text)))
    } else {
        Source::Text(Passage::new(&prepare(text)))
    }
}

/// In a table, `100,200` is two numbers unless it is quoted, or something else parts the cells of most rows.
fn cells(table: &str) -> String {
    let rows = || table.lines().filter(|row| row.contains([',', ';', '\t']));
    if rows().filter(|row| row.split('"').step_by(2).any(|bare| bare.contains([';', '\t']))).count() * 2
        > rows().count()
    {
        return table.into();
    }
    let pieces = table.split('"').enumerate();
    pieces
        .map(|(index, piece)| if index % 2 == 0 { piece.replace(',', ",\t") } else { piece.into() })
        .collect()
}

/// The text of an HTML page, on the same lines.
fn shown(page: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>|(?<inline></?(?:a|b|i|u|em|strong|span|code|mark)\b[^<>]*>)|</?[a-z!][^<>]*>|&(?<entity>#?\w+);",
        )
    });
    const NAMED: &[(&str, char)] = &[
        ("nbsp", ' '),
        ("quot", '"'),
        ("apos", '\''),
        ("lsquo", '‘'),
        ("rsquo", '’'),
        ("ldquo", '“'),
        ("rdquo", '”'),
        ("ndash", '–'),
        ("mdash", '—'),
        ("minus", '−'),
        ("euro", '€'),
        ("pound", '£'),
        ("hellip", '…'),
    ];
    let character = |name: &str| match name.strip_prefix('#') {
        Some(code) => char::from_u32(
            code.strip_prefix('x').map_or(code.parse(), |hex| u32::from_str_radix(hex, 16)).ok()?,
        )
        .filter(|c| !c.is_control()),
        None => NAMED.iter().find(|(known, _)| *known == name).map(|(_, c)| *c),
    };
    let replace = |found: &Captures| match found.name("entity") {
        Some(name) => character(name.as_str()).map_or(found[0].into(), String::from),
        None => {
            "\n".repeat(found[0].matches('\n').count())
                + if found.name("inline").is_some() { "" } else { "\t" }
        }
    };
    MARKUP.replace_all(page, replace).into()
}
