//! Tests in documentation. They cannot be restored apart from what they describe, so their code is compared.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use wavelock_core::Fence;

use super::layout::for_tests;
use crate::repo::git::Git;
use crate::workshop::Workshop;

/// What may follow the fence of a block that rustdoc takes for Rust.
const ATTRIBUTES: &str = "should_panic no_run compile_fail test_harness standalone_crate edition ignore- E0";

/// A doubt for each doctest of `base` whose code is nowhere in `now`. `command` runs the suite.
pub(super) fn lost(workshop: &Workshop, base: &str, now: &str, command: &str) -> Result<Vec<String>> {
    let (git, is_for_tests) = (&workshop.plumbing.git, for_tests(workshop)?);
    let (mut old, mut new) = (Vec::new(), HashMap::<_, usize>::new());
    let changed = git.edits(base, now)?;
    for path in changed.keys().filter(|path| !is_for_tests(path)) {
        let find = match path.extension().and_then(|ending| ending.to_str()) {
            Some("rs") => in_rust,
            Some("md") => in_markdown,
            Some("py") => in_python,
            _ => continue,
        };
        let read = |commit: &str| -> Result<Vec<String>> {
            let file = git.read_files(&[format!("{commit}:{}", path.display())])?.pop().flatten();
            Ok(find(String::from_utf8_lossy(&file.unwrap_or_default()).trim_start_matches('\u{feff}')))
        };
        old.push((path, read(base)?));
        read(now)?.into_iter().for_each(|code| *new.entry(code).or_default() += 1);
    }
    let mut doubts = Vec::new();
    for (path, mut codes) in old {
        codes.retain(|code| new.get_mut(code).filter(|left| **left > 0).map(|left| *left -= 1).is_none());
        if !codes.is_empty() && holds_tests(git, base, path, command)? {
            doubts.extend(codes.iter().map(|code| {
                let line = code.lines().max_by_key(|line| line.len()).unwrap_or_default();
                format!("`{}: {line:.80}` is in a doctest that was edited or removed", path.display())
            }));
        }
    }
    Ok(doubts)
}

/// Outside Rust files, most examples are never run.
fn holds_tests(git: &Git, base: &str, path: &Path, command: &str) -> Result<bool> {
    let mentions = |words: &[&str], files: &str| -> Result<bool> {
        let patterns = words.iter().flat_map(|&word| ["-e", word]);
        let arguments = ["grep", "-qF", "--all-match"].into_iter().chain(patterns).chain([base, "--", files]);
        Ok(git.run(arguments).answer()?.is_some())
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.rsplit('.').next() {
        Some("md") => mentions(&["doc = include_str!", &format!("{name}\"")], "*.rs"),
        Some("py") => Ok(command.contains("doctest")
            || mentions(&["--doctest-modules"], "*")?
            || mentions(&["DocTestSuite"], "*.py")?),
        _ => Ok(true),
    }
}

fn in_rust(source: &str) -> Vec<String> {
    let (mut found, mut queue) = (Vec::new(), vec![source.parse::<TokenStream>().unwrap_or_default()]);
    while let Some(tokens) = queue.pop() {
        let mut doc = String::new();
        for token in tokens {
            match token {
                TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => {
                    doc += &documentation(group.stream()).unwrap_or_default();
                }
                TokenTree::Group(group) => queue.push(group.stream()),
                TokenTree::Ident(_) => found.extend(in_markdown(&std::mem::take(&mut doc))),
                _ => {}
            }
        }
        found.extend(in_markdown(&doc));
    }
    found
}

/// The lines of a `doc` attribute, as which the lexer gives a doc comment too.
fn documentation(attribute: TokenStream) -> Option<String> {
    let tokens: Vec<_> = attribute.into_iter().collect();
    let [TokenTree::Ident(name), _, TokenTree::Literal(text)] = &tokens[..] else { return None };
    let text = text.span().source_text().filter(|_| name == "doc")?;
    let (text, margin) = match text.get(..2)? {
        "//" => (text.get(3..)?, ""),
        "/*" => (text.get(3..text.len() - 2)?, "*"),
        _ => (text.split_once('"')?.1.rsplit_once('"')?.0, ""),
    };
    let lines = text.split('\n').map(|line| {
        let line = line.trim_start().strip_prefix(margin).filter(|_| !margin.is_empty()).unwrap_or(line);
        format!("{}\n", line.strip_prefix(' ').unwrap_or(line))
    });
    Some(lines.collect())
}

fn in_markdown(text: &str) -> Vec<String> {
    let is_indented = |line: &str| line.starts_with("    ") || line.starts_with('\t');
    let (mut found, mut lines) = (Vec::new(), text.lines().peekable());
    let (mut is_after_gap, mut is_in_list) = (true, false);
    while let Some(line) = lines.next() {
        let words = line.trim();
        if let Some(fence @ Fence { info, .. }) = Fence::of(line) {
            let code: Vec<_> = lines.by_ref().take_while(|line| !fence.ends_at(line)).collect();
            let tags = || info.split([',', ' ']).filter(|tag| !tag.is_empty() && *tag != "rust");
            let is_known = |tag: &str| ATTRIBUTES.split(' ').any(|known| tag.starts_with(known));
            if tags().all(|tag| tag != "ignore" && (is_known(tag) || info.starts_with("rust"))) {
                found.push(code_of(tags().chain(code)));
            }
        } else if is_indented(line) && is_after_gap && !is_in_list {
            let rest =
                std::iter::from_fn(|| lines.next_if(|line| is_indented(line) || line.trim().is_empty()));
            found.push(code_of([line].into_iter().chain(rest)));
        } else if !words.is_empty() {
            let marked = words.trim_start_matches(|c: char| c.is_ascii_digit());
            is_in_list = ["- ", "* ", "+ ", ". ", ") "].iter().any(|mark| marked.starts_with(mark))
                || is_in_list && (!is_after_gap || line.starts_with(' '));
        }
        is_after_gap = words.is_empty();
    }
    found.retain(|code| !code.is_empty());
    found
}

/// Each `>>>` with the output that it expects.
fn in_python(source: &str) -> Vec<String> {
    fn unquoted(line: &str) -> &str {
        ["\"\"\"", "'''"].iter().fold(line, |line, quotes| line.strip_suffix(quotes).unwrap_or(line))
    }
    let (mut found, mut is_open) = (Vec::<String>::new(), false);
    for line in source.lines().map(str::trim) {
        let code = unquoted(line);
        if code.starts_with(">>>") {
            found.push(code.into());
            is_open = true;
        } else if let Some(last) = found.last_mut().filter(|_| is_open && !code.is_empty()) {
            *last += &format!("\n{code}");
        }
        is_open &= !line.is_empty() && code == line;
    }
    found
}

fn code_of<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let code = lines.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("//"));
    code.collect::<Vec<_>>().join("\n")
}

#[test]
fn a_doctest_is_its_code_however_it_is_written() {
    for source in [
        "/// Prose é.\n/// ```\n/// a();\n/// ```\nfn a() {}",
        "mod m {\r\n//! ~~~rust\r\n//! // Why.\r\n//!\r\n//!   a();\r\n//! ~~~\r\n}",
        "/**\n * ```\n * a();\n * ```\n */\nfn a() {}",
        "#[doc = \"```\"]\n#[inline]\n#[doc = r#\"a();\"#]\nfn a() {}\n/// Prose.\nfn b() {}",
        "/// Prose.\n///\n///     a();\n///\n/// More.\nfn a() {}",
    ] {
        assert_eq!(in_rust(source), ["a();"], "{source}");
    }
    assert_eq!(in_rust("/// ```no_run\n/// a();\n/// ```\nfn a() {}"), ["no_run\na();"]);
    for source in [
        "/// ```text\n/// a();\n/// ```\nfn a() {}",
        "/// ```rust,ignore\n/// a();\n/// ```\nfn a() {}",
        "/// - An item.\n///\n///     More of it.\nfn a() {}",
        "/*\n/// ```\n/// a();\n/// ```\n*/ fn a() {}",
    ] {
        assert!(in_rust(source).is_empty(), "{source}");
    }
    let python = "\"\"\"Prose.\n>>> a()\n1\n\nProse.\n>>> b()\n>>> c()\n2\"\"\"\nx = 1\n";
    assert_eq!(in_python(python), [">>> a()\n1", ">>> b()", ">>> c()\n2"]);
}
