//! A checkout from the pool with a real copy of an install, for machines that cannot mount overlays.

mod relocation;

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::relocation::{Move, slot_of};
use super::layer::Layer;
use super::manifest::{Manifest, as_path};
use super::pool::Lease;

use super::{Change, Checkout, Workspace, make_way, outwait_clock, remove_all};

pub(super) struct Copied {
    lease: Lease,
    home: PathBuf,
    /// With the install in place. What is still the same afterwards is no change.
    handed_out: Manifest,
}

impl Copied {
    pub(super) fn new(lease: Lease, install: &Layer, source: &dyn Checkout) -> io::Result<Self> {
        let (root, home) = (lease.root(), lease.root().with_file_name("home"));
        remove_all(&home)?;
        fs_err::create_dir(&home)?;
        // Each finished layer is complete in itself.
        if let Some(layer) = install.stack().find(|layer| layer.dir.join("made").exists()) {
            let moved =
                Move { from: std::fs::read_to_string(layer.dir.join("slot")).ok(), to: slot_of(root) };
            copy_missing(&layer.dir.join("made"), root, &moved)?;
            copy_missing(&layer.dir.join("home"), &home, &moved)?;
            // A build tool must see that these are not what was built.
            let altered = fs_err::read(layer.dir.join("altered"))?;
            let mut stale = source.differences(&layer.commit, &lease.commit)?;
            stale.extend(altered.split(|&byte| byte == 0).map(|path| as_path(path).into()));
            for path in stale.iter().filter(|path| lease.manifest.has_plain_file(path)) {
                File::open(root.join(path))?.set_modified(SystemTime::now())?;
            }
        }
        let handed_out = Manifest::scan(root)?;
        outwait_clock(&root.with_file_name("clock"))?;
        Ok(Self { lease, home, handed_out })
    }
}

impl Workspace for Copied {
    fn root(&self) -> &Path {
        self.lease.root()
    }

    fn index(&self) -> &Path {
        self.lease.index()
    }

    fn home(&self) -> Option<&Path> {
        Some(&self.home)
    }

    fn changes(&mut self) -> io::Result<Vec<Change>> {
        self.lease.ensure_ours()?;
        let now = Manifest::scan(self.root())?;
        let mut changes = self.lease.manifest.changes(&now);
        changes.retain(|change| !self.handed_out.agrees(&now, &change.path));
        Ok(changes)
    }

    fn keep(&mut self, install: &Layer, altered: &[PathBuf]) -> io::Result<()> {
        let (root, made) = (self.root(), install.dir.join("made"));
        // What the layer below built from other sources has been built again, or is still older than they are.
        let mut names: Vec<_> = altered.iter().map(|path| path.as_os_str().as_bytes()).collect();
        let touched = self.lease.manifest.changes(&self.handed_out);
        let touched = touched.iter().filter(|change| self.lease.manifest.has_plain_file(&change.path));
        names.extend(touched.map(|change| change.path.as_os_str().as_bytes()));
        fs_err::write(install.dir.join("altered"), names.join(&0))?;
        fs_err::write(install.dir.join("slot"), slot_of(root))?;
        fs_err::create_dir(&made)?;
        for path in Manifest::scan(root)?.beyond(&self.lease.manifest) {
            if make_way(&made, path)? {
                fs_err::rename(root.join(path), made.join(path))?;
            }
        }
        fs_err::rename(&self.home, install.dir.join("home"))?;
        outwait_clock(&root.with_file_name("clock"))
    }
}

impl Drop for Copied {
    fn drop(&mut self) {
        self.lease.ensure_ours().and_then(|()| remove_all(&self.home)).ok();
    }
}

/// Keeps times and modes, follows no link, and leaves alone what `to` already has.
fn copy_missing(from: &Path, to: &Path, moved: &Move) -> io::Result<()> {
    for entry in fs_err::read_dir(from)? {
        let entry = entry?;
        let (from, to, found) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
        match to.symlink_metadata() {
            Ok(there) if there.is_dir() && found.is_dir() => copy_missing(&from, &to, moved)?,
            Ok(_) => {}
            Err(_) if found.is_symlink() => {
                fs_err::os::unix::fs::symlink(moved.link(fs::read_link(from)?), to)?
            }
            Err(_) if found.is_dir() || found.is_file() => {
                if found.is_dir() {
                    fs_err::create_dir(&to).and_then(|()| copy_missing(&from, &to, moved))?;
                } else if let Some(text) = moved.text(&from, found.len()) {
                    fs_err::write(&to, text)?;
                } else {
                    fs_err::copy(from, &to)?;
                }
                File::open(&to)?.set_modified(found.modified()?)?;
                fs_err::set_permissions(to, found.permissions())?;
            }
            Err(_) => {}
        }
    }
    Ok(())
}

#[test]
fn an_install_that_is_copied_to_another_slot_names_that_one() {
    let dir = tempfile::tempdir().unwrap();
    let [made, tree] = ["made", "tree"].map(|name| dir.path().join(name));
    [&made.join("bin"), &tree].into_iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
    let files = [
        ("bin/pytest", "#!/pool/1/tree/bin/python /pool/12/x", "#!/pool/2/tree/bin/python /pool/12/x"),
        ("project.pth", "/pool/1/tree/src", "/pool/2/tree/src"),
        ("bin/compiled", "\0/pool/1/tree", "\0/pool/1/tree"),
        ("data.txt", "/pool/1/tree", "/pool/1/tree"),
    ];
    files.iter().for_each(|(name, before, _)| fs::write(made.join(name), before).unwrap());
    let links =
        [("own", "/pool/1/home/python", "/pool/2/home/python"), ("other", "/pool/12/x", "/pool/12/x")];
    links.iter().for_each(|(name, before, _)| std::os::unix::fs::symlink(before, made.join(name)).unwrap());
    let moved = Move { from: Some(slot_of("/pool/1/tree".as_ref())), to: slot_of("/pool/2/tree".as_ref()) };
    copy_missing(&made, &tree, &moved).unwrap();
    assert_eq!(files.map(|(name, ..)| fs::read_to_string(tree.join(name)).unwrap()), files.map(|it| it.2));
    assert_eq!(
        links.map(|(name, ..)| fs::read_link(tree.join(name)).unwrap()),
        links.map(|it| Path::new(it.2))
    );
}
