//! What a path in a rule or a list covers.

use wavelock_core::{Pattern, RelPath};

pub(crate) const FROM_ROOT: &str = "write a path from the project's root, such as `docs/` or `src/**/*.rs`";

/// Without a leading slash. A wildcard that has no slash matches at any depth.
pub(crate) fn glob(written: &str) -> String {
    let path = written.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/");
    if matches!(&*path, "" | "**") || written == "*" {
        "**".into()
    } else if !written.contains('/') && written.contains(['*', '?', '[', '{']) {
        format!("**/{path}")
    } else {
        path
    }
}

/// Nothing if it leads out of the project's files.
pub(crate) fn pattern(written: &str) -> Option<Pattern> {
    let path = RelPath::new(&glob(written)).ok().filter(|_| !written.starts_with('~'))?;
    Pattern::new(path.as_str()).ok()
}

/// The error says how to correct it.
pub(crate) fn check_spelling(written: &str) -> Result<(), String> {
    crate::source::pasted::check(written)?;
    if written.split('\\').skip(1).any(|escaped| !escaped.starts_with(['[', ']', '{', '}', '(', ')', ' '])) {
        return Err("write `/` between directories, not `\\`".into());
    }
    Pattern::new(written).map(drop).map_err(|error| format!("correct the path: {}", error.kind()))
}

/// The same, for a path that must be in the project.
pub(crate) fn check(written: &str) -> Result<(), String> {
    check_spelling(written)?;
    pattern(written).filter(|_| !written.is_empty()).map(drop).ok_or_else(|| FROM_ROOT.into())
}
