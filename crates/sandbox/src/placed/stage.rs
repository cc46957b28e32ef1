//! The files and links that stand for a jail's mounts, for as long as the jail lasts.

use std::fs::DirBuilder;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::{OpenOptionsExt, symlink};

use super::places::{Places, Spot};
use crate::workspace::remove_all;
use crate::{Access, Mount};

pub(crate) struct Stage {
    pub(crate) places: Places,
    /// What was put into directories that outlast the jail, and whether something had to make way for it.
    lent: Vec<(Spot, bool)>,
}

impl Stage {
    /// Its name is short enough for a socket's, and needs no quoting in any script or setting.
    pub(super) fn new(mounts: &[Mount], renumbered: Option<(u16, u16)>) -> io::Result<Self> {
        let dir =
            fs_err::canonicalize("/tmp")?.join(format!("wave-{:012x}", RandomState::new().hash_one(0) >> 16));
        DirBuilder::new().mode(0o700).create(&dir)?;
        Ok(Self { places: Places::new(dir, mounts, renumbered), lent: Vec::new() })
    }

    pub(super) fn lay_out(&mut self, home: &Path) -> io::Result<()> {
        let Self { places, lent } = self;
        for spot @ Spot { mount, place, within } in &places.spots {
            let within = within.map(|index| &places.spots[index]);
            let is_link = matches!(mount, Mount::Bind { .. } | Mount::Link { .. });
            let is_in_place = matches!(mount, Mount::Bind { source, .. } if source == place);
            if is_in_place || spot.is_cover() || is_link && within.is_none() && !spot.is_in_kit() {
                continue;
            }
            let is_read_only =
                |outer: &Spot| matches!(outer.mount, Mount::Bind { access: Access::ReadOnly, .. });
            if within.is_some_and(|outer| {
                is_read_only(outer) && (outer.real() == outer.mount.target() || !is_empty(place))
            }) {
                let target = mount.target().display();
                return Err(io::Error::other(format!(
                    "without namespaces, {target} cannot lie in a read-only mount"
                )));
            }
            create_parents(within.map_or(&places.stage, Spot::real), place)?;
            let stays = matches!(mount, Mount::File { .. })
                && within.is_none_or(|outer| outer.mount.target() != home);
            if stays {
                remove_all(place)?;
            } else if !place.starts_with(&places.stage) {
                lent.push((spot.clone(), std::fs::rename(place, aside(place)).is_ok()));
            }
            match mount {
                Mount::Bind { source, .. } => symlink(source, place),
                Mount::Link { to, .. } => symlink(places.real(to).unwrap_or_else(|| to.clone()), place),
                Mount::Private(_) => fs_err::create_dir(place),
                Mount::File { content, .. } => {
                    let mut file =
                        fs_err::OpenOptions::new().write(true).create_new(true).mode(0o755).open(place)?;
                    file.write_all(&places.rewrite(content))
                }
            }?;
        }
        Ok(())
    }

    /// Unlike a mount, a link can be replaced, and what was then written there would be lost without a word.
    pub(crate) fn check(&self) -> io::Result<()> {
        let is_replaced = |spot: &&Spot| {
            matches!(spot.mount, Mount::Bind { access: Access::Writable, .. })
                && !std::fs::read_link(&spot.place).is_ok_and(|to| to == spot.real())
        };
        self.lent.iter().map(|(spot, _)| spot).find(is_replaced).map_or(Ok(()), |spot| {
            let name = spot.mount.target().display();
            Err(io::Error::other(format!(
                "the step replaced {name}, which is a link here: only what is in it may change"
            )))
        })
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        for (Spot { mount, place, .. }, has_covered) in self.lent.iter().rev() {
            // The process may have made a link of any directory on the way.
            let is_direct =
                place.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|real| real == dir));
            let is_ours = !matches!(mount, Mount::Link { .. }) || place.is_symlink();
            if is_direct && is_ours {
                if remove_all(place).is_ok() && *has_covered {
                    std::fs::rename(aside(place), place).ok();
                }
            } else if is_direct && *has_covered {
                remove_all(&aside(place)).ok();
            }
        }
        remove_all(&self.places.stage).ok();
    }
}

/// Where something waits while a link has its place.
fn aside(place: &Path) -> PathBuf {
    place.with_file_name(format!(".covered-{}", place.file_name().unwrap_or_default().display()))
}

fn is_empty(path: &Path) -> bool {
    path.read_dir()
        .map_or_else(|_| path.metadata().is_ok_and(|file| file.len() == 0), |mut all| all.next().is_none())
}

/// Follows no link below `top`.
fn create_parents(top: &Path, place: &Path) -> io::Result<()> {
    let below: Vec<_> = place.ancestors().skip(1).take_while(|dir| *dir != top).collect();
    let is_missing = |dir: &&&Path| !dir.symlink_metadata().is_ok_and(|found| found.is_dir());
    below.iter().rev().filter(is_missing).try_for_each(fs_err::create_dir)
}
