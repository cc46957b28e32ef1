//! Everything that touches git. Nothing here ever runs git with configuration that a step could write.

pub(crate) mod agent_commits;
pub(crate) mod branches;
mod checkout;
mod gc;
pub(crate) mod git;
mod hashing;
mod ignoring;
mod index;
pub(crate) mod lfs;
pub(crate) mod merge;
pub(crate) mod objects;
pub(crate) mod parcels;
pub(crate) mod plumbing;
pub(crate) mod private;
mod reading;
pub(crate) mod snapshot;
mod standing;
mod submodules;
pub(crate) mod tree;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use wavelock_core::RelPath;

use self::git::Git;
use self::lfs::Store;
use self::standing::Standing;
use crate::Host;
use crate::refusal::refuse;

/// Set when we are called from a git hook, where they would send our calls to the wrong place.
const LOCATING_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"];

/// What re-cinq Wave leaves under a layout directory.
const LEFTOVERS: [&str; 3] = ["workspaces/", "traces/", "state.db*"];

/// The user's repository, seen from one of its checkouts.
#[derive(Clone)]
pub(crate) struct Repo {
    /// With the user's own configuration, in the checkout.
    pub(crate) git: Git,
    pub(crate) root: PathBuf,
    pub(crate) git_dir: PathBuf,
    pub(crate) common_dir: PathBuf,
    pub(crate) object_format: String,
    pinner: Arc<Standing>,
    opened: gc::Stamp,
}

/// What we take from the user's git configuration.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) name: String,
    pub(crate) email: String,
    /// Ignore rules from outside the working tree, and ours for the files that flow.
    pub(crate) excludes: Vec<u8>,
    /// Where commit hooks are kept, if that is in the project.
    pub(crate) hooks: Option<RelPath>,
    /// Where git looks for hooks.
    pub(crate) hooks_dir: PathBuf,
    pub(crate) has_filters: bool,
    /// Attributes from outside the working tree.
    pub(crate) attributes: Vec<u8>,
    /// If the user's git stores files through LFS.
    pub(crate) lfs: Option<Store>,
}

fn users_git(dir: &Path, env: &BTreeMap<String, String>) -> Result<Git> {
    let search_path = std::env::split_paths(env.get("PATH").map_or("/usr/bin", String::as_str));
    let mut candidates = search_path.filter(|dir| dir.is_absolute()).map(|dir| dir.join("git"));
    let program = candidates
        .find(|program| program.is_file())
        .ok_or_else(|| refuse("git is not on PATH", "install git 2.38 or later"))?;
    let passed_on = env.iter().filter(|(name, _)| !LOCATING_VARIABLES.contains(&name.as_str()));
    let env = passed_on.map(|(name, value)| (name.into(), value.into())).collect();
    Ok(Git::new(program, dir, env).with("GIT_OPTIONAL_LOCKS", "0"))
}

/// The version of git, if it is one that can merge without a working tree.
pub fn git_version(host: &Host) -> Result<String> {
    let version = users_git(Path::new("/"), &host.env)?.run(["version"]).text()?;
    let numbers: Vec<u32> = version.split([' ', '.']).filter_map(|part| part.parse().ok()).collect();
    if numbers < vec![2, 38] {
        return Err(refuse(format!("{version} is too old"), "install git 2.38 or later"));
    }
    Ok(version)
}

impl Repo {
    pub(crate) fn discover(dir: &Path, env: &BTreeMap<String, String>) -> Result<Self> {
        Self::at(users_git(dir, env)?)
    }

    fn at(mut git: Git) -> Result<Self> {
        let question = ["--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format"];
        let answer = git
            .run(["rev-parse", "--path-format=absolute"].iter().chain(&question))
            .text()
            .map_err(|error| {
                refuse(
                    format!("{} is not in a git checkout that we can use ({error})", git.dir.display()),
                    "Wavelock works on a git repository: `git init`, commit your files, and try again",
                )
            })?;
        let [root, git_dir, common_dir, object_format] =
            <[&str; 4]>::try_from(answer.lines().collect::<Vec<_>>())
                .ok()
                .context("git 2.38 or later is needed")?;
        let root = fs_err::canonicalize(root)?;
        git.dir.clone_from(&root);
        Ok(Self {
            pinner: Arc::default(),
            opened: gc::stamp(common_dir.as_ref()),
            git,
            root,
            git_dir: git_dir.into(),
            common_dir: fs_err::canonicalize(common_dir)?,
            object_format: object_format.into(),
        })
    }

    pub(crate) fn settings(&self, env: &BTreeMap<String, String>) -> Result<Settings> {
        let wanted = r"^(user\.(name|email)|core\.(excludesfile|attributesfile|hookspath)|filter\..*\.(clean|process)|lfs\.(storage|extension\..*))$";
        let found = self
            .git
            .run(["config", "-z", "--type=path", "--get-regexp", wanted])
            .answer()?
            .unwrap_or_default();
        let config: BTreeMap<_, _> = found.split('\0').filter_map(|entry| entry.split_once('\n')).collect();
        let identity = |variable: &str, key: &str, default: &str| {
            let given =
                env.get(variable).map(String::as_str).or(config.get(key).copied()).unwrap_or_default();
            let plain = given.replace(|letter: char| letter.is_control() || "<>".contains(letter), "");
            if plain.trim().is_empty() { default.into() } else { plain.trim().to_string() }
        };

        let config_home =
            env.get("XDG_CONFIG_HOME").cloned().or_else(|| Some(format!("{}/.config", env.get("HOME")?)));
        let outside = |key: &str, usual: &str, local: &str| {
            let global = config.get(&*format!("core.{key}")).map(|path| self.root.join(path));
            let global = global.or(config_home.as_ref().map(|dir| Path::new(dir).join("git").join(usual)));
            let files = global.into_iter().chain([self.common_dir.join("info").join(local)]);
            files.flat_map(std::fs::read).flat_map(|rules| [rules, b"\n".into()].concat()).collect::<Vec<_>>()
        };
        let mut excludes = outside("excludesfile", "ignore", "exclude");
        let leftovers =
            wavelock_core::LAYOUT_DIRS.iter().flat_map(|dir| LEFTOVERS.map(|name| format!("{dir}/{name}")));
        let ours = RelPath::flowing().map(String::from).chain(leftovers);
        excludes.extend(ours.flat_map(|path| format!("/{path}\n").into_bytes()));

        // The last is our own, which keeps hooks from running.
        let hooks_dir = found.rsplit('\0').filter_map(|entry| entry.strip_prefix("core.hookspath\n")).nth(1);
        let hooks_dir = hooks_dir.map(|dir| self.root.join(dir));
        let hooks = hooks_dir
            .as_ref()
            .and_then(|dir| RelPath::new(dir.strip_prefix(&self.root).ok()?.to_str()?).ok());
        let has = |prefix| config.keys().any(|key| key.starts_with(prefix));
        // Extensions are further programs that the content passes through.
        let has_lfs = has("filter.lfs.") && !has("lfs.extension.");
        Ok(Settings {
            name: identity("GIT_AUTHOR_NAME", "user.name", "Wavelock"),
            email: identity("GIT_AUTHOR_EMAIL", "user.email", "wavelock@localhost"),
            excludes,
            attributes: outside("attributesfile", "attributes", "attributes"),
            hooks: hooks.filter(|dir| !dir.is_root()),
            hooks_dir: hooks_dir.unwrap_or_else(|| self.common_dir.join("hooks")),
            has_filters: has("filter."),
            lfs: has_lfs.then(|| Store(self.common_dir.join(config.get("lfs.storage").unwrap_or(&"lfs")))),
        })
    }

    /// The name of this checkout, unless it is the main one.
    pub(crate) fn worktree(&self) -> Option<String> {
        let name = self.git_dir.file_name().filter(|_| self.git_dir.join("commondir").exists())?;
        Some(name.to_string_lossy().into())
    }

    pub(crate) fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }
}

impl Settings {
    pub(crate) fn person(&self) -> String {
        format!("{} <{}>", self.name, self.email)
    }

    /// Makes the user the author and committer of what `git` commits.
    pub(crate) fn sign(&self, git: &Git) -> Git {
        let git = git.with("GIT_AUTHOR_NAME", &self.name).with("GIT_AUTHOR_EMAIL", &self.email);
        git.with("GIT_COMMITTER_NAME", &self.name).with("GIT_COMMITTER_EMAIL", &self.email)
    }
}
