/// The line that opens a block of code in Markdown.
#[derive(Clone, Copy)]
pub struct Fence<'a> {
    marks: &'a str,
    /// What follows the backticks or tildes, such as `json`.
    pub info: &'a str,
}

impl<'a> Fence<'a> {
    pub fn of(line: &'a str) -> Option<Self> {
        let line = line.trim();
        let info = line.trim_start_matches(if line.starts_with('~') { '~' } else { '`' });
        let marks = &line[..line.len() - info.len()];
        (marks.len() >= 3 && !info.contains('`')).then(|| Self { marks, info: info.trim() })
    }

    /// A shorter fence, or one of the other kind, is a part of the block.
    pub fn ends_at(self, line: &str) -> bool {
        Fence::of(line).is_some_and(|other| other.marks.starts_with(self.marks))
    }
}
