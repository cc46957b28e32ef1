//! The parts of the host that every jail sees: an allowlist, all of it read-only.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use crate::survey::{Survey, entries};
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

/// Variables that locate a toolchain, with the directory in `HOME` that each stands for when unset.
const TOOLCHAIN_VARIABLES: &[(&str, Option<&str>)] = &[
    ("RUSTUP_HOME", Some(".rustup")),
    ("PYENV_ROOT", None),
    ("GOROOT", None),
    ("JAVA_HOME", None),
    ("VOLTA_HOME", None),
    ("ASDF_DIR", None),
    ("ASDF_DATA_DIR", None),
    ("MISE_DATA_DIR", None),
];

/// Where toolchains are kept that are not on `PATH`: a variable, its default in `HOME`, and how deep below it
/// each version lies. Versions are shown one by one, so that a step can add another to its own `HOME`.
const TOOLCHAIN_STORES: &[(&str, &str, usize)] = &[
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", 1),
    ("COREPACK_HOME", ".cache/node/corepack", 3),
    ("MISE_INSTALLS_DIR", ".local/share/mise/installs", 0),
];

/// Settings that choose among installed toolchains or describe the user's locale.
const PASSED_ON: &[&str] =
    &["LANG", "LC_ALL", "TZ", "RUSTUP_TOOLCHAIN", "PYENV_VERSION", "GOTOOLCHAIN", "UV_PYTHON"];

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
        if let Some(home) = &home {
            for (variable, default, depth) in TOOLCHAIN_STORES {
                let store = env.get(*variable).map_or_else(|| home.join(default), PathBuf::from);
                survey.show_versions(&store, *depth);
                inner_env
                    .extend(env.get_key_value(*variable).map(|(name, value)| (name.clone(), value.clone())));
            }
            let sdks = entries(&home.join("sdk")).map(|entry| entry.path());
            sdks.filter(|sdk| sdk.join("pkg/tool").is_dir()).for_each(|sdk| drop(survey.show(&sdk)));
            let is_shown = |file: &Mount| file.target().ancestors().any(|dir| survey.shown.contains(dir));
            mounts.extend(choices(home, &inner_home).into_iter().filter(|file| !is_shown(file)));
        }
        inner_env.extend(
            survey
                .shown
                .iter()
                .any(|dir| dir.iter().any(|name| name == "mise"))
                .then(|| ("MISE_TRUSTED_CONFIG_PATHS".into(), project.display().to_string())),
        );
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

/// Copies of the files in which version managers keep the user's choices.
fn choices(home: &Path, inner_home: &Path) -> Vec<Mount> {
    let copy = |path: &str| {
        let text = fs::read_to_string(home.join(path)).ok()?;
        // The other tables of mise's settings may hold secrets.
        let tools = text.lines().skip_while(|line| line.trim() != "[tools]").skip(1);
        let tools: Vec<_> = tools.take_while(|line| !line.trim_start().starts_with('[')).collect();
        let text =
            if path.contains("mise") { format!("[tools]\n{}\n", tools.join("\n")) } else { text.clone() };
        Some(Mount::file(inner_home.join(path), text))
    };
    [".tool-versions", ".config/mise/config.toml", ".cache/node/corepack/lastKnownGood.json"]
        .into_iter()
        .filter_map(copy)
        .collect()
}

fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_managers_are_shown_without_the_rest_of_home() {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap();
        let shown = [
            ".asdf/shims/node",
            ".asdf/installs/nodejs/22/bin/node",
            ".volta/bin/node",
            ".volta/tools/image/node/22/bin/node",
            ".local/share/mise/installs/go/1/bin/go",
            ".cache/node/corepack/v1/pnpm/10/package.json",
            ".fnm/v22/bin/node",
            ".fnm/v22/lib/node_modules/npm/package.json",
        ];
        let hidden = [".ssh/key", ".cache/other/file", "sdk/notes/file", ".config/mise/config.toml"];
        for path in shown.iter().chain(&hidden).map(|path| home.join(path)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "[tools]\r\ngo = '1'\r\n[env]\r\nTOKEN = 'private'\r\n").unwrap();
        }
        std::os::unix::fs::symlink(".fnm/v22", home.join("this-shell")).unwrap();
        let path =
            [".asdf/shims", ".volta/bin", "this-shell/bin"].map(|dir| home.join(dir).display().to_string());
        let env =
            BTreeMap::from([("HOME".into(), home.display().to_string()), ("PATH".into(), path.join(":"))]);
        let view = HostView::discover(&env, &home.join("project"), &[]);
        let is_shown = |path: &&str| {
            view.mounts.iter().any(
                |mount| matches!(mount, Mount::Bind { source, .. } if home.join(path).starts_with(source)),
            )
        };
        assert!(shown.iter().all(is_shown) && !hidden.iter().any(is_shown), "{:?}", view.mounts);
        assert!(
            view.mounts.contains(&Mount::file(home.join(".config/mise/config.toml"), "[tools]\ngo = '1'\n"))
        );
    }
}
