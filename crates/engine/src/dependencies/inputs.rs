//! What the result of an install depends on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::setup::{Setup, is_lockfile, is_package_file};
use wavelock_core::{Pattern, RelPath};
use wavelock_sandbox::HostView;
use wavelock_sandbox::workspace::Change;

use crate::Host;
use crate::repo::git::Git;

/// At any depth, besides manifests and lockfiles.
const SETTINGS: &[&str] = &[
    ".cargo/config.toml",
    "rust-toolchain*",
    "{pnpm-workspace.yaml,.pnpmfile.cjs,.npmrc,.yarnrc,.yarnrc.yml,.nvmrc,.node-version}",
    "patches/*.patch",
    ".yarn/{patches,releases,plugins}",
    "*.{tgz,whl}",
    "{setup.py,setup.cfg,uv.toml,.python-version}",
    "*{requirements,constraints}*.txt",
    "requirements/*.txt",
    "go.work",
    "{.tool-versions,mise.toml,.mise.toml}",
];

const PROGRAMS: &[&str] =
    &["cargo", "rustc", "node", "npm", "pnpm", "yarn", "bun", "python3", "uv", "go", "ruby"];

/// Where version managers, whose shims never change, keep their choice: a variable, its default, and a path.
const CHOICES: &[(&str, &str, &str)] = &[
    ("RUSTUP_HOME", ".rustup", "settings.toml"),
    ("RUSTUP_HOME", ".rustup", "update-hashes"),
    ("PYENV_ROOT", ".pyenv", "version"),
    ("VOLTA_HOME", ".volta", "tools/user/platform.json"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ""),
    ("XDG_CONFIG_HOME", ".config", "mise/config.toml"),
    ("HOME", "", ".tool-versions"),
];

/// A test of whether a change to a file calls for a new install.
pub(super) fn selector(setup: &Setup) -> Result<impl Fn(&Path) -> bool> {
    let known = SETTINGS.iter().map(|glob| Pattern::new(&format!("**/{glob}")));
    let is_listed = Pattern::matcher(&[known.collect::<Result<_, _>>()?, setup.inputs.clone()].concat())?;
    // Such as the script in `sh scripts/install.sh`.
    let words = setup
        .command
        .iter()
        .flat_map(|code| code.split(|c: char| c.is_whitespace() || ";&|()<>'\"=".contains(c)));
    let named: Vec<_> = words.filter_map(|word| RelPath::new(word).ok()).collect();
    let is_named = move |path: &Path| {
        named
            .iter()
            .any(|word| word.as_ref() == path || word.as_str() == "make" && path == Path::new("Makefile"))
    };
    Ok(move |path: &Path| is_package_file(path) || is_listed(path) || is_named(path))
}

/// Changes whenever a toolchain is upgraded or another is chosen. No program is run to find out.
pub(super) fn toolchains(host: &Host, view: &HostView) -> String {
    let programs = PROGRAMS.iter().filter_map(|name| view.find_program(name)?.canonicalize().ok());
    let choices = CHOICES.iter().map(|(variable, default, path)| {
        host.env.get(*variable).map_or_else(|| host.home().join(default), PathBuf::from).join(path)
    });
    let with_entries = choices.flat_map(|path| {
        let entries = std::fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
        entries.chain([path]).collect::<BTreeSet<_>>()
    });
    let stamps = programs.chain(with_entries).filter_map(|path| {
        let found = path.metadata().ok()?;
        Some(format!("{path:?} {:?}\n", found.is_file().then(|| (found.len(), found.modified().ok()))))
    });
    let chosen =
        view.env.iter().filter(|(name, _)| name.ends_with("_VERSION") || name.ends_with("_TOOLCHAIN"));
    stamps.chain(chosen.map(|(name, value)| format!("{name}={value}\n"))).collect()
}

/// The project's manifests and lockfiles, if a step may have changed a lockfile.
pub(crate) fn package_files(git: &Git, commit: &str, changes: &[Change]) -> Result<Vec<PathBuf>> {
    if !changes.iter().any(|change| is_lockfile(&change.path)) {
        return Ok(Vec::new());
    }
    Ok(git.entries(commit)?.into_keys().filter(|path| is_package_file(path)).collect())
}
