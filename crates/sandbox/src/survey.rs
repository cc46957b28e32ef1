//! Works out which files of the host a program or a toolchain needs, and whether they are safe to show.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::{Access, Mount};

/// A directory that holds one of these beside its `bin` is a toolchain's root.
const TOOLCHAIN_MARKS: &[&str] =
    &["pyvenv.cfg", "conda-meta", "pkg/tool/", "lib/jvm.cfg", "Cellar", "tools/image/node"];

/// Covered wherever they lie at the top of a directory that is shown.
const CREDENTIAL_FILES: &[&str] = &[
    ".env",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".condarc",
    ".git-credentials",
    "credentials",
    "credentials.toml",
    "pip.conf",
    "etc/npmrc",
    "local/etc/npmrc",
];

/// Never shown whole, even if they are on `PATH`. On macOS the first few are links into `/private`.
const SHARED_PLACES: &[&str] = &[
    "/tmp",
    "/var/tmp",
    "/run",
    "/etc",
    "/dev/shm",
    "/proc",
    "/sys",
    "/private/tmp",
    "/private/etc",
    "/private/var/tmp",
    "/private/var/run",
    "/private/var/folders",
];

pub(crate) fn entries(dir: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

pub(crate) struct Survey {
    pub(crate) home: Option<PathBuf>,
    pub(crate) hidden: Vec<PathBuf>,
    pub(crate) shown: BTreeSet<PathBuf>,
    /// The links met on the way to what is shown, so that each spelling of a path works inside.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
}

impl Survey {
    fn is_hidden(&self, path: &Path) -> bool {
        self.hidden.iter().any(|hidden| path.starts_with(hidden))
    }

    fn surrounds_secrets(&self, path: &Path) -> bool {
        let guarded = self.hidden.iter().chain(&self.home).map(PathBuf::as_path);
        guarded.chain(SHARED_PLACES.iter().map(Path::new)).any(|guarded| guarded.starts_with(path))
    }

    /// Shows a file or directory if that is safe, and returns where it really is.
    pub(crate) fn show(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.resolve(path, &mut 0)?;
        (!self.is_hidden(&real) && !self.surrounds_secrets(&real)).then(|| {
            self.shown.insert(real.clone());
            real
        })
    }

    /// A system directory is needed even if the project lies in it, so then its other parts are shown.
    pub(crate) fn show_system(&mut self, path: &Path) {
        if self.show(path).is_none()
            && !self.is_hidden(path)
            && self.home.as_deref() != Some(path)
            && !path.is_symlink()
        {
            entries(path).for_each(|entry| self.show_system(&entry.path()));
        }
    }

    pub(crate) fn show_versions(&mut self, dir: &Path, depth: usize) {
        match depth.checked_sub(1) {
            None => drop(self.show(dir)),
            Some(depth) => entries(dir)
                .filter(|entry| {
                    entry.path().is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".")
                })
                .for_each(|entry| self.show_versions(&entry.path(), depth)),
        }
    }

    pub(crate) fn show_programs(&mut self, dir: &Path) {
        let Some(dir) = self.show(dir) else { return };
        self.show_toolchain_around(&dir);
        // The distribution's own links stay within the system directories, and there are thousands.
        if ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].iter().any(|system| dir == Path::new(system)) {
            return;
        }
        for link in entries(&dir).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let Some(program) = link.path().is_file().then(|| self.show(&link.path())).flatten() else {
                continue;
            };
            let packages = program.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
            match (packages, program.parent()) {
                (Some(packages), _) => drop(self.show(packages)),
                (None, Some(home_of_program)) if home_of_program != dir => {
                    self.show_toolchain_around(home_of_program)
                }
                _ => {}
            }
        }
    }

    fn show_toolchain_around(&mut self, programs: &Path) {
        let Some(root) = programs.parent().filter(|root| Some(*root) != self.home.as_deref()) else { return };
        let is_bin = programs.ends_with("bin");
        if programs.ends_with("shims")
            || is_bin && TOOLCHAIN_MARKS.iter().any(|mark| root.join(mark).exists())
        {
            self.show(root);
        } else if is_bin {
            for part in ["lib", "lib64", "libexec", "include"] {
                self.show(&root.join(part));
            }
        }
    }

    /// Like `canonicalize`, but remembers the links that it follows.
    fn resolve(&mut self, path: &Path, links_followed: &mut u32) -> Option<PathBuf> {
        let mut real = PathBuf::from("/");
        for component in path.components() {
            match component {
                Component::ParentDir => drop(real.pop()),
                Component::Normal(name) => {
                    let next = real.join(name);
                    real = if next.symlink_metadata().ok()?.is_symlink() {
                        *links_followed += 1;
                        let to = fs::read_link(&next).ok().filter(|_| *links_followed <= 40)?;
                        self.links.insert(next, to.clone());
                        self.resolve(&real.join(to), links_followed)?
                    } else {
                        next
                    };
                }
                _ => {}
            }
        }
        Some(real).filter(|real| real.to_str().is_some())
    }

    pub(crate) fn into_mounts(self) -> Vec<Mount> {
        let is_inside_shown = |path: &Path| path.ancestors().skip(1).any(|above| self.shown.contains(above));
        let tops = self.shown.iter().filter(|path| !is_inside_shown(path));
        let credentials: BTreeSet<_> = (self.shown.iter().filter(|path| path.is_dir()))
            .flat_map(|dir| CREDENTIAL_FILES.iter().map(|name| dir.join(name)))
            .filter(|file| file.is_file() && fs::canonicalize(file).is_ok_and(|real| real == *file))
            .collect();
        let links = self.links.iter().filter(|(link, _)| {
            !is_inside_shown(link) && !self.is_hidden(link) && *link != Path::new("/tmp")
        });
        (tops.map(|path| Mount::bind(path, path, Access::ReadOnly)))
            .chain(credentials.into_iter().map(|file| Mount::bind("/dev/null", file, Access::Device)))
            .chain(links.map(|(link, to)| Mount::Link { target: link.clone(), to: to.clone() }))
            .collect()
    }
}
