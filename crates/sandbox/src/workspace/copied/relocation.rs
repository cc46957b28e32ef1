//! Without mounts, an install is made in one slot of the pool and used in another. Some of its files name their place.

use std::path::{Path, PathBuf};

/// The endings of the names of such files, besides the programs in `bin` and `.bin`.
const NAMING: [&str; 6] =
    [".pth", ".egg-link", "pyvenv.cfg", "_finder.py", "direct_url.json", ".modules.yaml"];

/// A larger program is no script.
const MAX_BYTES: u64 = 256 << 10;

pub(super) struct Move {
    pub(super) from: Option<String>,
    pub(super) to: String,
}

/// The start of every path in the slot that has this tree.
pub(super) fn slot_of(tree: &Path) -> String {
    format!("{}/", tree.parent().unwrap_or(tree).display())
}

impl Move {
    fn old_place(&self) -> Option<&str> {
        self.from.as_deref().filter(|from| *from != self.to)
    }

    pub(super) fn link(&self, target: PathBuf) -> PathBuf {
        let rest = self.old_place().and_then(|from| target.strip_prefix(from).ok());
        rest.map(|rest| Path::new(&self.to).join(rest)).unwrap_or(target)
    }

    /// What a file must hold in its new place, if that differs.
    pub(super) fn text(&self, file: &Path, length: u64) -> Option<String> {
        let (from, name, dir) = (self.old_place()?, file.file_name()?.to_str()?, file.parent()?);
        let may_name =
            dir.ends_with("bin") || dir.ends_with(".bin") || NAMING.iter().any(|end| name.ends_with(end));
        let text = (may_name && length <= MAX_BYTES).then(|| std::fs::read_to_string(file))?.ok()?;
        (text.contains(from) && !text.contains('\0')).then(|| text.replace(from, &self.to))
    }
}
