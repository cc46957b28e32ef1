//! The parts of the host that every jail sees: an allowlist, all of it read-only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use rustix::process::{getegid, geteuid};

use crate::{Access, Mount};

const SYSTEM: &[&str] = &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store"];

/// Entries of `/etc` that programs need and that hold no credentials. A final `*` matches any ending.
const ETC: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "fonts",
    "java*",
    "ld.so.*",
    "localtime",
    "mime.types",
    "os-release",
    "php*",
    "protocols",
    "python3*",
    "services",
    "terminfo",
];
const TRUST_STORES: &[&str] = &[
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
];

/// A directory that holds one of these beside its `bin` is a toolchain's root.
const TOOLCHAIN_MARKS: &[&str] =
    &["pyvenv.cfg", "conda-meta", "pkg/tool/", "lib/jvm.cfg", "Cellar", "tools/image/node"];

/// Variables that locate a toolchain, with the directory in `HOME` that each stands for when unset.
const TOOLCHAIN_VARIABLES: &[(&str, Option<&str>)] =
    &[("RUSTUP_HOME", Some(".rustup")), ("PYENV_ROOT", None), ("GOROOT", None), ("JAVA_HOME", None)];

/// Settings that choose among installed toolchains or describe the user's locale.
const PASSED_ON: &[&str] = &["LANG", "LC_ALL", "TZ", "RUSTUP_TOOLCHAIN", "PYENV_VERSION"];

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

/// Never shown whole, even if they are on `PATH`.
const SHARED_PLACES: &[&str] = &["/tmp", "/var/tmp", "/run", "/etc", "/dev/shm", "/proc", "/sys"];

/// What a jail gets from the host, worked out once for many jails.
#[derive(Clone, Debug)]
pub struct HostView {
    pub mounts: Vec<Mount>,
    pub env: Vec<(String, String)>,
    /// Where a jail has its private `HOME`.
    pub home: PathBuf,
    search_path: Vec<PathBuf>,
}

impl HostView {
    /// `project` and `private` must be canonical. Neither they nor `HOME` are shown, nor anything around them.
    pub fn discover(env: &BTreeMap<String, String>, project: &Path, private: &[PathBuf]) -> Self {
        let home = env.get("HOME").and_then(|home| fs::canonicalize(home).ok());
        let mut survey = Survey {
            home: home.clone(),
            hidden: private.iter().cloned().chain([project.into()]).collect(),
            shown: BTreeSet::new(),
            links: BTreeMap::new(),
        };
        SYSTEM.iter().chain(TRUST_STORES).for_each(|path| survey.show_system(Path::new(path)));
        for entry in entries(Path::new("/etc")) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if ETC
                .iter()
                .any(|known| known.strip_suffix('*').map_or(name == *known, |start| name.starts_with(start)))
            {
                survey.show_system(&entry.path());
            }
        }
        let path = env.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
        let search_path: Vec<_> = std::env::split_paths(path).filter(|dir| dir.is_absolute()).collect();
        search_path.iter().collect::<BTreeSet<_>>().into_iter().for_each(|dir| survey.show_programs(dir));

        // At its usual path, toolchains find their own directories in it with no further setting.
        let usable = |home: &PathBuf| home.parent().is_some() && !home.starts_with(project);
        let inner_home = home.clone().filter(usable).unwrap_or_else(|| "/home/wave".into());
        let user = if geteuid().is_root() { "root" } else { env.get("USER").map_or("wave", String::as_str) };
        let joined = search_path.iter().map(|dir| dir.display().to_string()).collect::<Vec<_>>().join(":");
        let fixed =
            [("PATH", &*joined), ("HOME", &inner_home.to_string_lossy()), ("USER", user), ("TERM", "dumb")];
        let mut inner_env: Vec<_> =
            fixed.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        inner_env
            .extend(PASSED_ON.iter().filter_map(|name| Some((name.to_string(), env.get(*name)?.clone()))));
        for (name, default) in TOOLCHAIN_VARIABLES {
            let location =
                env.get(*name).map(PathBuf::from).or_else(|| Some(home.as_ref()?.join((*default)?)));
            if let Some(root) = location.and_then(|location| survey.show(&location)) {
                inner_env.push((name.to_string(), root.display().to_string()));
            }
        }

        let mut mounts = basics(user, &inner_home);
        mounts.extend(survey.into_mounts());
        Self { mounts, env: inner_env, home: inner_home, search_path }
    }

    /// Where a jail will find this program, if it will.
    pub fn find_program(&self, name: &str) -> Option<PathBuf> {
        let is_shown = |file: &Path| {
            let holds =
                |mount: &Mount| matches!(mount, Mount::Bind { target, .. } if file.starts_with(target));
            rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
                && file.is_file()
                && self.mounts.iter().any(holds)
        };
        self.search_path.iter().find_map(|dir| {
            let resolved = fs::canonicalize(dir).ok()?.join(name);
            (is_shown(&resolved) && is_shown(&fs::canonicalize(&resolved).ok()?)).then(|| dir.join(name))
        })
    }

    /// Whether a new top-level mount at `path` would cover something that is needed, or land inside it.
    pub fn collides(&self, path: &Path) -> bool {
        let taken = self.mounts.iter().map(Mount::target).chain([Path::new("/proc")]);
        taken.into_iter().any(|target| target.starts_with(path) || path.starts_with(target))
    }
}

/// What every program expects to find, none of it the host's own.
fn basics(user: &str, home: &Path) -> Vec<Mount> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    let devices =
        ["null", "zero", "full", "random", "urandom", "tty"].map(|name| Path::new("/dev").join(name));
    let links = [
        ("fd", "/proc/self/fd"),
        ("stdin", "/proc/self/fd/0"),
        ("stdout", "/proc/self/fd/1"),
        ("stderr", "/proc/self/fd/2"),
        ("ptmx", "pts/ptmx"),
    ];
    let mut mounts = vec![
        Mount::file("/etc/passwd", format!("{user}:x:{uid}:{gid}::{}:/bin/sh\n", home.display())),
        Mount::file("/etc/group", format!("{user}:x:{gid}:\n")),
        Mount::file("/etc/hosts", format!("127.0.0.1 localhost {}\n::1 localhost\n", hostname())),
    ];
    mounts.extend(["/tmp".into(), "/var/tmp".into(), "/dev/shm".into(), home.into()].map(Mount::Private));
    mounts.extend(
        devices
            .into_iter()
            .filter(|path| path.exists())
            .map(|path| Mount::bind(&path, &path, Access::Device)),
    );
    mounts
        .extend(links.map(|(name, to)| Mount::Link { target: Path::new("/dev").join(name), to: to.into() }));
    mounts
}

fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

fn entries(dir: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

struct Survey {
    home: Option<PathBuf>,
    hidden: Vec<PathBuf>,
    shown: BTreeSet<PathBuf>,
    /// The links met on the way to what is shown, so that each spelling of a path works inside.
    links: BTreeMap<PathBuf, PathBuf>,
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
    fn show(&mut self, path: &Path) -> Option<PathBuf> {
        let real = self.resolve(path, &mut 0)?;
        (!self.is_hidden(&real) && !self.surrounds_secrets(&real)).then(|| {
            self.shown.insert(real.clone());
            real
        })
    }

    /// A system directory is needed even if the project lies in it, so then its other parts are shown.
    fn show_system(&mut self, path: &Path) {
        if self.show(path).is_none()
            && !self.is_hidden(path)
            && self.home.as_deref() != Some(path)
            && !path.is_symlink()
        {
            entries(path).for_each(|entry| self.show_system(&entry.path()));
        }
    }

    fn show_programs(&mut self, dir: &Path) {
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

    fn into_mounts(self) -> Vec<Mount> {
        let is_inside_shown = |path: &Path| path.ancestors().skip(1).any(|above| self.shown.contains(above));
        let tops = self.shown.iter().filter(|path| !is_inside_shown(path));
        let credentials: BTreeSet<_> = (self.shown.iter().filter(|path| path.is_dir()))
            .flat_map(|dir| CREDENTIAL_FILES.iter().map(|name| dir.join(name)))
            .filter(|file| file.is_file() && fs::canonicalize(file).is_ok_and(|real| real == *file))
            .collect();
        let links = self.links.iter().filter(|(link, _)| !is_inside_shown(link) && !self.is_hidden(link));
        (tops.map(|path| Mount::bind(path, path, Access::ReadOnly)))
            .chain(credentials.into_iter().map(|file| Mount::bind("/dev/null", file, Access::Device)))
            .chain(links.map(|(link, to)| Mount::Link { target: link.clone(), to: to.clone() }))
            .collect()
    }
}
