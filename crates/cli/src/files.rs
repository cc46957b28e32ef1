//! Writes files into the user's project, and never through a link that leads out of it.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use wavelock_core::RelPath;
use wavelock_engine::refuse;

/// Writes new files, unless a link would take one of them out of the project.
pub(crate) fn create(root: &Path, files: Vec<(RelPath, String)>) -> Result<Vec<RelPath>> {
    let top = root.canonicalize()?;
    for (path, _) in &files {
        let nearest = root.join(path).ancestors().find_map(|dir| dir.canonicalize().ok());
        if !nearest.is_some_and(|dir| dir.starts_with(&top) && dir.is_dir()) {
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
    let (top, mut ready) = (fs_err::canonicalize(root)?, Vec::new());
    for (path, text) in files {
        let file = top.join(path);
        let existing = file.ancestors().find(|part| part.symlink_metadata().is_ok()).unwrap_or(&top);
        let Some(real) = existing.canonicalize().ok().filter(|real| real.starts_with(&top)) else {
            let message = format!("{} is a link that leads out of the project", existing.display());
            return Err(refuse(message, "remove the link"));
        };
        let file = if existing == file { real } else { file };
        let dir = file.parent().unwrap_or(&top);
        fs_err::create_dir_all(dir)?;
        let mode = file.metadata().map_or(PermissionsExt::from_mode(0o666), |found| found.permissions());
        let mut new = tempfile::Builder::new().permissions(mode).tempfile_in(dir)?;
        new.write_all(text.as_bytes())?;
        ready.push((new, file));
    }
    ready.into_iter().try_for_each(|(new, file)| new.persist(file).map(drop))?;
    Ok(())
}
