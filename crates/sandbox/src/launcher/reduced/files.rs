//! Landlock's rules. They also keep a process from tracing any outside, or reading its memory or environment.

use std::io;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus, Scope,
};

use crate::placed::Placed;
use crate::survey::entries;

/// Linux 6.2, the first that can refuse to truncate a file.
const NEEDED: ABI = ABI::V3;

/// A rule cannot be taken back below its path, so `sealed` is left to the diff test.
/// Says whether signals are guarded too, as they are from Linux 6.12.
pub(super) fn restrict(placed: &Placed) -> io::Result<bool> {
    let all = AccessFs::from_all(NEEDED);
    let mut grants = Vec::new();
    // A rule is bound to one directory, so none can mean each process's own.
    for path in placed.readable.iter().map(PathBuf::as_path).chain([Path::new("/proc")]) {
        readable(path, &placed.hidden, &mut grants);
    }
    grants.extend(placed.writable.iter().chain(&placed.devices).map(|path| (path.clone(), all)));

    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(all);
    let ruleset =
        ruleset.and_then(|ruleset| ruleset.set_compatibility(CompatLevel::BestEffort).scope(Scope::Signal));
    let mut ruleset = ruleset
        .and_then(|ruleset| ruleset.set_compatibility(CompatLevel::HardRequirement).create())
        .map_err(io::Error::other)?;
    for (path, rights) in grants {
        let rights = if path.is_dir() { rights } else { rights & AccessFs::from_file(NEEDED) };
        // What has gone since it was found is simply not shown.
        if let Ok(found) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(found, rights)).map_err(io::Error::other)?;
        }
    }
    Ok(ruleset.restrict_self().map_err(io::Error::other)?.ruleset == RulesetStatus::FullyEnforced)
}

/// A directory with something hidden in it is granted entry by entry.
fn readable(path: &Path, hidden: &[PathBuf], grants: &mut Vec<(PathBuf, BitFlags<AccessFs>)>) {
    match hidden.iter().find(|hidden| hidden.starts_with(path)) {
        None => grants.push((path.into(), AccessFs::from_read(NEEDED))),
        Some(hidden) if hidden == path => {}
        Some(_) => {
            grants.push((path.into(), AccessFs::ReadDir.into()));
            let inner = entries(path).map(|entry| entry.path()).filter(|path| !path.is_symlink());
            inner.for_each(|path| readable(&path, hidden, grants));
        }
    }
}
