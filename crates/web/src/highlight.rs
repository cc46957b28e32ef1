//! Colours one line of code by what most languages have in common.

use std::collections::HashSet;
use std::sync::LazyLock;

use wavelock_views::escape;

const KEYWORDS: &str = "False None True and as async await break case catch class const continue def default defer \
    do done elif else enum esac except export extends false fi finally fn for from func function if impl import in \
    interface let loop match mod mut new nil not null or package private pub public raise return self static \
    struct switch then this throw trait true try type use var void where while with yield";

/// How a comment starts in a file of code. Nothing for any other file.
pub(crate) fn comment_mark(path: &str) -> Option<&'static str> {
    Some(match path.rsplit(['.', '/']).next()? {
        "rs" | "go" | "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "java" | "kt" | "c" | "h" | "cc"
        | "cpp" | "cs" | "swift" | "php" | "scala" | "json" | "proto" | "zig" => "//",
        "py" | "rb" | "sh" | "bash" | "yaml" | "yml" | "toml" | "pl" | "ex" | "tf" | "Makefile"
        | "Dockerfile" => "#",
        "sql" | "lua" | "hs" => "--",
        "css" | "scss" => "/*",
        _ => return None,
    })
}

/// As markup.
pub(crate) fn highlight(mut line: &str, comment: Option<&str>) -> String {
    let Some(comment) = comment.filter(|_| line.len() < 1000) else { return visible(line) };
    static IS_KEYWORD: LazyLock<HashSet<&str>> = LazyLock::new(|| KEYWORDS.split(' ').collect());
    // What has no colour is written in one piece, from `unwritten` on.
    let (mut html, mut after_space, mut unwritten) = (String::new(), true, line);
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    while let Some(first) = line.chars().next() {
        let (length, class) = match first {
            _ if after_space && line.starts_with(comment) => (line.len(), "c"),
            '"' | '\'' | '`' => quoted(line, first).map_or((1, ""), |length| (length, "s")),
            _ if is_word(first) => {
                let word = line.split(|letter| !is_word(letter)).next().unwrap_or(line);

                (
                    word.len(),
                    if first.is_ascii_digit() {
                        "n"
                    } else if IS_KEYWORD.contains(word) {
                        "k"
                    } else {
                        ""
                    },
                )
            }
            _ => (first.len_utf8(), ""),
        };
        if !class.is_empty() {
            let (before, text) = (&unwritten[..unwritten.len() - line.len()], &line[..length]);
            html.extend([&visible(before), "<i class=\"", class, "\">", &visible(text), "</i>"]);
            unwritten = &line[length..];
        }
        (line, after_space) = (&line[length..], first.is_whitespace());
    }
    html + &visible(unwritten)
}

/// The length of the string with which `line` starts, if it ends on this line.
fn quoted(line: &str, quote: char) -> Option<usize> {
    let mut is_escaped = false;
    let end = line[1..].find(|letter| {
        let is_end = letter == quote && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_end
    });
    Some(end? + 2)
}

/// Spells out what could hide or reorder code before a reader's eyes.
fn visible(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'&' | b'<' | b'>' | b'"')) {
        return text.into();
    }
    let is_hidden = |letter: char| {
        letter.is_control() && letter != '\t'
            || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
            || matches!(letter, '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    let part = |part: &str| match part.chars().next_back().filter(|last| is_hidden(*last)) {
        Some(last) => {
            format!("{}<mark>U+{:04X}</mark>", escape(&part[..part.len() - last.len_utf8()]), last as u32)
        }
        None => escape(part),
    };
    text.split_inclusive(is_hidden).map(part).collect()
}

#[test]
fn code_is_coloured_and_stays_text() {
    assert_eq!(
        highlight("if a<1 { \"\\\"<\" } // é\u{202e}", comment_mark("a.rs")),
        "<i class=\"k\">if</i> a&lt;<i class=\"n\">1</i> { <i class=\"s\">&quot;\\&quot;&lt;&quot;</i> } \
         <i class=\"c\">// é<mark>U+202E</mark></i>"
    );
    assert_eq!(highlight("if <b> it's", comment_mark("a.md")), "if &lt;b&gt; it's");
}
