//! Colour and width. Text is made plain here, before any escape sequence of ours is put around it.

use unicode_width::UnicodeWidthChar;
use wavelock_views::width;

use crate::terminal::plain;

/// The terminal's own palette, so that it suits a light theme and a dark one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tone {
    Normal = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Notable = 33,
    Active = 36,
}

/// One line of the screen.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Line(Vec<(Tone, String)>);

impl Line {
    pub(crate) fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        self.0.push((tone, plain(text.as_ref()).replace(['\n', '\t'], " ")));
        self
    }

    pub(crate) fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| width(text)).sum()
    }

    /// At most `columns` wide, and with no spaces at its end.
    pub(crate) fn cut(mut self, columns: usize) -> Self {
        while self.0.pop_if(|(_, text)| text.trim_end().is_empty()).is_some() {}
        self.0.last_mut().into_iter().for_each(|(_, text)| text.truncate(text.trim_end().len()));
        if self.width() > columns {
            let mut room = columns.saturating_sub(1);
            for (index, (_, text)) in self.0.iter_mut().enumerate() {
                let fitting = fitting(text, room);
                if fitting < text.len() {
                    text.replace_range(fitting.., "…");
                    self.0.truncate(index + 1);
                    break;
                }
                room -= width(text);
            }
        }
        self
    }

    pub(crate) fn painted(&self, has_color: bool) -> String {
        let paint = |(tone, text): &(Tone, String)| match has_color && *tone != Tone::Normal {
            true => format!("\x1b[{}m{text}\x1b[0m", *tone as u8),
            false => text.clone(),
        };
        self.0.iter().map(paint).collect()
    }
}

/// How many bytes of the text fit.
fn fitting(text: &str, columns: usize) -> usize {
    let mut used = 0;
    let overflows = |letter: char| {
        used += letter.width().unwrap_or(0);
        used > columns
    };
    text.find(overflows).unwrap_or(text.len())
}

/// Exactly `columns` wide. The end is kept, because that is where nested steps' names differ.
pub(super) fn padded(text: &str, columns: usize) -> String {
    let mut text = plain(text);
    if width(&text) > columns {
        let backwards: String = text.chars().rev().collect();
        text = format!("…{}", &text[text.len() - fitting(&backwards, columns.saturating_sub(1))..]);
    }
    format!("{text}{}", " ".repeat(columns.saturating_sub(width(&text))))
}

/// Breaks one line between words, or within one that is too long by itself.
pub(super) fn wrapped(text: &str, columns: usize) -> Vec<String> {
    let text = plain(text).replace('\t', "    ");
    let (mut rest, mut lines) = (text.as_str(), Vec::new());
    loop {
        let most = fitting(rest, columns.max(2));
        if most == rest.len() {
            lines.push(rest.into());
            return lines;
        }
        let space = rest[most..].starts_with(' ').then_some(most).or(rest[..most].rfind(' '));
        let (line, next) = rest.split_at(space.filter(|space| *space > 0).unwrap_or(most));
        lines.push(line.into());
        rest = next.trim_start();
    }
}

#[test]
fn text_is_measured_in_columns_and_stays_text() {
    let cut = |text: &str, columns| Line::default().and(Tone::Bad, "> ").and(Tone::Normal, text).cut(columns);
    assert_eq!(cut("日本語のテスト", 8).painted(false), "> 日本…");
    assert_eq!(cut("日本語  ", 8).painted(false), "> 日本語");
    assert_eq!(cut("a\x1b[2J\nb", 80).painted(true), "\x1b[31m> \x1b[0ma\\u001b[2J b");
    assert_eq!(cut("anything", 0).painted(false), "…");
    assert_eq!((padded("each/日本語", 6), padded("日", 3)), ("…本語 ".into(), "日 ".into()));
    assert_eq!(wrapped("one two three 日本語のテスト", 7), ["one two", "three", "日本語", "のテス", "ト"]);
}
