//! Wording and layout that every view shares.

use unicode_width::UnicodeWidthChar;

const MAX_PADDING: usize = 200;

/// Aligned columns, one row a line.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| cell.replace(['\n', '\t'], " "))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    // One very long cell must not pad every other row.
    let widths = widths.map(|width| width.min(MAX_PADDING));
    let line = |row: &[String; N]| {
        let padded =
            |(cell, most): (&String, usize)| cell.clone() + &" ".repeat(most.saturating_sub(width(cell)) + 2);
        row.iter().zip(widths).map(padded).collect::<String>()
    };
    rows.iter().map(|row| line(row).trim_end().to_string()).collect::<Vec<_>>().join("\n")
}

/// In a terminal's columns.
pub fn width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// The first line, cut to `limit` characters.
pub fn shorten(text: &str, limit: usize) -> String {
    let line: String = text.trim().lines().next().unwrap_or_default().chars().take(limit).collect();
    if line == text.trim() { line } else { line + "…" }
}

pub fn duration(milliseconds: i64) -> String {
    match milliseconds / 1000 {
        ..60 => format!("{:.1}s", milliseconds as f64 / 1000.0),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[test]
fn a_very_long_cell_is_shown_whole_and_pads_no_other() {
    let long = "x".repeat(70_000);
    let shown = table([[long.clone(), "a".into()], ["y".into(), "b".into()]]);
    assert_eq!(shown, format!("{long}  a\n{:MAX_PADDING$}  b", "y"));
}

#[test]
fn columns_line_up_on_a_terminal() {
    let shown = table(["日本", "e\u{301}", "abc"].map(|cell| [cell.into(), "|".into()]));
    assert_eq!(shown, "日本  |\ne\u{301}     |\nabc   |");
}
