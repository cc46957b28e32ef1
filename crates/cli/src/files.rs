//! Writes files into the user's project, and never through a link that leads out of it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use wavelock_core::RelPath;
use wavelock_engine::refuse;

/// The longest part of `file` that exists. Nothing if a link takes that out of the project, or nowhere.
pub(crate) fn existing_part<'a>(root: &Path, file: &'a Path) -> Option<&'a Path> {
    let existing = file.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    existing.canonicalize().ok()?.starts_with(root.canonicalize().ok()?).then_some(existing)
}

pub(crate) fn leads_out(path: &Path, hint: &str) -> anyhow::Error {
    refuse(format!("a link on the way to {} leads out of the project", path.display()), hint)
}

/// Writes new files, unless a link would take one of them out of the project.
pub(crate) fn create(root: &Path, files: Vec<(RelPath, String)>) -> Result<Vec<RelPath>> {
    for (path, _) in &files {
        if !existing_part(root, &root.join(path)).is_some_and(Path::is_dir) {
            let message = format!("`{path}` would not lie in a directory of the project");
            return Err(refuse(message, "move the link or the file that is in its way"));
        }
    }
    for (path, text) in &files {
        let file = root.join(path);
        fs_err::create_dir_all(file.parent().unwrap_or(root))?;
        fs_err::File::create_new(file)?.write_all(text.as_bytes())?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}

pub(crate) fn report(created: &[RelPath], kept: &[RelPath]) -> String {
    let created = created.iter().map(|path| format!("Created {path}\n"));
    created.chain(kept.iter().map(|path| format!("Kept {path} as it is\n"))).collect()
}

/// Writes files of the project: none of them unless all have a place, and each all at once.
pub(crate) fn save<'a>(
    root: &Path,
    files: impl IntoIterator<Item = (&'a RelPath, &'a String)>,
) -> Result<()> {
    let mut ready = Vec::new();
    for (path, text) in files {
        let file = root.join(path);
        existing_part(root, &file).ok_or_else(|| leads_out(&file, "remove the link"))?;
        let file = file.canonicalize().unwrap_or(file);
        let dir = file.parent().unwrap_or(root);
        fs_err::create_dir_all(dir)?;
        let mode = file.metadata().map_or(PermissionsExt::from_mode(0o666), |found| found.permissions());
        let mut new = tempfile::Builder::new().permissions(mode).tempfile_in(dir)?;
        new.write_all(text.as_bytes())?;
        ready.push((new, file));
    }
    ready.into_iter().try_for_each(|(new, file)| new.persist(file).map(drop))?;
    Ok(())
}
