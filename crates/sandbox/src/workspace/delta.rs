//! Writes the tracked files of an overlay's layer.

use std::io;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, mknodat};

use super::layer::Layer;
use super::{Checkout, make_way};

/// All files of the layer's commit or, with a layer below, those that differ from it.
pub(super) fn write_files(layer: &Layer, source: &dyn Checkout) -> io::Result<()> {
    let (files, index) = (layer.dir.join("files"), layer.dir.join("index"));
    fs_err::create_dir(&files)?;
    let Some(below) = &layer.below else {
        return source.checkout(&layer.commit, &files, &index, layer.lock.try_clone()?);
    };
    let removed = source.advance((&below.commit, &below.dir.join("index")), &layer.commit, &files, &index)?;
    removed.iter().try_for_each(|path| white_out(&files, path))
}

/// Hides what lower layers have at `path`, unless something in `files` already takes its place.
pub(super) fn white_out(files: &Path, path: &Path) -> io::Result<()> {
    fs_err::create_dir_all(files)?;
    if make_way(files, path)? {
        mknodat(CWD, files.join(path), FileType::CharacterDevice, Mode::empty(), 0)?;
    }
    Ok(())
}
