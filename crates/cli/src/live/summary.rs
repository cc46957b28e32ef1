//! The closing summary and a gate's dossier, set for a screen. Their words are the same as in a pipe.

use std::io::{self, Write};

use super::style::{Line, Tone, wrapped};
use crate::context::Context;
use crate::terminal::{note, print, size};

pub(crate) fn show_summary(context: &Context, summary: &str) {
    if !context.is_on_screen() {
        return drop(print(summary));
    }
    let (headline, rest) = summary.split_once('\n').unwrap_or((summary, ""));
    let lines = [Line::default().and(Tone::Strong, headline)].into_iter().chain(rest.lines().flat_map(set));
    write(context, io::stdout(), lines);
}

pub(crate) fn show_dossier(context: &Context, patch: &[&str], evidence: &str) {
    if !context.is_on_screen() {
        return note(format!("\n{}\n\n{evidence}", patch.join("\n")));
    }
    let of_patch = |line: &&str| {
        let tone = match line.bytes().next() {
            Some(b'+') => Tone::Good,
            Some(b'-') => Tone::Bad,
            Some(b'@') => Tone::Active,
            Some(b' ') => Tone::Normal,
            _ => Tone::Strong,
        };
        Line::default().and(tone, line.replace('\t', "    "))
    };
    let patch = [""].iter().chain(patch).chain(&[""]).map(of_patch);
    write(context, io::stderr(), patch.chain(evidence.lines().flat_map(set)));
}

fn write(context: &Context, mut screen: impl Write, lines: impl Iterator<Item = Line>) {
    let text: String = lines.map(|line| line.painted(context.has_color()) + "\n").collect();
    screen.write_all(text.as_bytes()).ok();
}

fn set(text: &str) -> Vec<Line> {
    let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
    let hanging = " ".repeat(first.len() + 1);
    // A quoted line stays marked however it is wrapped.
    let (margins, tone, body) = match (first, text.strip_prefix("  | ")) {
        (_, Some(quoted)) => (["  │ "; 2], Tone::Normal, quoted),
        ("Next:", _) => return next_moves(rest),
        ("Step", _) => (["", "  "], Tone::Bad, text),
        ("HELD", _) => (["", "  "], Tone::Notable, text),
        ("Gate" | "May", _) => (["", "  "], Tone::Strong, text),
        // Names and addresses are there to be copied, so the terminal may wrap them.
        _ if !rest.trim_start().contains(' ') && !rest.is_empty() => return vec![labelled(text)],
        _ if first.ends_with(':') && !rest.is_empty() => {
            ([&text[..=first.len()], &hanging], Tone::Normal, rest)
        }
        _ => (["", "  "], Tone::Normal, text),
    };
    let parts = wrapped(body, size().0.saturating_sub(margins[1].chars().count())).into_iter().enumerate();
    let lines =
        parts.map(|(row, part)| Line::default().and(Tone::Faint, margins[row.min(1)]).and(tone, part));
    (tone == Tone::Strong).then(Line::default).into_iter().chain(lines).collect()
}

fn labelled(text: &str) -> Line {
    let (label, rest) = text.split_at(text.find(": ").map_or(0, |end| end + 2));
    Line::default().and(Tone::Faint, label).and(Tone::Normal, rest)
}

/// Each command begins a line, so that none is wrapped and any can be copied.
fn next_moves(moves: &str) -> Vec<Line> {
    let mut lines = Vec::new();
    for (index, part) in moves.split("`wave ").enumerate().filter(|(_, part)| !part.is_empty()) {
        let line = Line::default().and(Tone::Faint, if lines.is_empty() { "Next: " } else { "      " });
        lines.push(match part.trim_end().split_once('`').filter(|_| index > 0) {
            Some((command, rest)) => {
                line.and(Tone::Active, format!("wave {command}")).and(Tone::Normal, rest)
            }
            None => line.and(Tone::Normal, part),
        });
    }
    lines
}
