//! A scratch copy of a project, with a journal and a signing key of its own, in which tests run.

mod drills;
mod misdeeds;
mod offline;
mod recipes;

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use wavelock_core::plan::Plan;
use wavelock_core::{LAYOUT_DIRS, Pattern};
use wavelock_formats::UserConfig;
use wavelock_formats::scenario::Scenario;

pub use self::drills::{Trial, Tried};
pub use self::misdeeds::{Drill, Misdeed};
use crate::repo::git::fields;
use crate::repo::tree::path_of;
use crate::scratch::Scratch;
use crate::{Driver, Engine, Host, Request, private_dir};

const DATE: &str = "2020-01-01T00:00:00Z";

/// How many earlier tests' starting commits are kept.
const KEPT_STARTS: usize = 16;

pub struct Stage<'a> {
    /// The copy's engine.
    pub engine: Engine,
    real: &'a Engine,
    is_project: bool,
    _scratch: Scratch,
    /// Last, so that it outlives the copy.
    _lock: File,
}

impl Engine {
    /// The copy is always in the same place, so that its install stays cached. Only one can exist at a time.
    pub fn stage(&self, scenario: &Scenario) -> Result<Stage<'_>> {
        let place = private_dir(self.stages()?)?;
        let lock = File::open(&place)?;
        lock.lock()?;
        let scratch = Scratch::at(place.join("copy"))?;
        let root = scratch.path().join(self.root().file_name().unwrap_or("project".as_ref()));
        let is_project = !scenario.starts_empty && !scenario.is_built_in;
        fs_err::create_dir(&root)?;
        let (git, git_dir) = (&self.repo.git, root.join(".git"));
        let words = |words: &[&str], paths: &[&Path]| -> Vec<PathBuf> {
            words.iter().map(PathBuf::from).chain(paths.iter().map(PathBuf::from)).collect()
        };
        if is_project {
            git.run(words(&["clone", "-q", "--mirror", "--template="], &[self.root(), &git_dir])).bytes()?;
        } else {
            git.run(words(&["init", "-q", "--bare", "--template=", "-b", "main"], &[&git_dir])).bytes()?;
        }
        // With the remote goes all that could lead back to the user's repository.
        let format = &self.repo.object_format;
        let mut config = match is_project && format != "sha1" {
            true => format!("[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {format}\n"),
            false => String::new(),
        };
        config +=
            "[user]\nname = wave test\nemail = test@localhost\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        fs_err::write(git_dir.join("config"), config)?;

        let mut env = self.host.env.clone();
        env.retain(|name, _| !name.starts_with("GIT_") && name != "SSH_AUTH_SOCK");
        env.extend([
            ("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()),
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
        ]);
        let (cache, state) = (place.join("cache"), scratch.path().join(".state"));
        let host = Host {
            env,
            cache,
            state,
            config: UserConfig { resources: self.host.config.resources, ..UserConfig::default() },
            ask: None,
            ..self.host.clone()
        };
        let stage = Stage {
            engine: Engine::open(&root, host)?,
            real: self,
            is_project,
            _scratch: scratch,
            _lock: lock,
        };
        stage.furnish(scenario)?;
        Ok(stage)
    }

    pub(crate) fn stages(&self) -> Result<PathBuf> {
        Ok(self.cache_dir()?.join("test"))
    }
}

impl Stage<'_> {
    fn furnish(&self, scenario: &Scenario) -> Result<()> {
        let (git, root) = (&self.engine.repo.git, self.engine.root());
        let settings = self.real.repo.settings(&self.real.host.env)?;
        let ours = ["wave.yaml", "wave.config.json"].iter().chain(&LAYOUT_DIRS);
        let is_wanted = |path: &Path| self.is_project || ours.clone().any(|ours| path.starts_with(ours));
        if !scenario.is_built_in {
            self.copy(&["--cached", "--others"], is_wanted)?;
        }
        for (path, text) in &scenario.files {
            let file = root.join(path);
            let is_link = |place: &Path| place.is_symlink();
            ensure!(!file.ancestors().skip(1).any(is_link), "`{path}` in `files` lies behind a link");
            fs_err::create_dir_all(file.parent().unwrap_or(root))?;
            std::fs::remove_file(&file).ok();
            fs_err::write(&file, text)?;
            if text.starts_with("#!") {
                fs_err::set_permissions(&file, PermissionsExt::from_mode(0o755))?;
            }
        }
        git.run(["add", "--all", "--force"]).bytes()?;
        // At a fixed time, the same files make the same commit, whose checkout and test results are cached.
        let dated = git.with("GIT_AUTHOR_DATE", DATE).with("GIT_COMMITTER_DATE", DATE);
        dated.run(["commit", "-q", "--allow-empty", "-m", "The start of a test"]).bytes()?;
        if self.is_project {
            fs_err::create_dir_all(root.join(".git/info"))?;
            fs_err::write(root.join(".git/info/exclude"), &settings.excludes)?;
            let hooks = settings.hooks.map_or(settings.hooks_dir, |dir| dir.as_str().into());
            git.run(["config".as_ref(), "core.hooksPath".as_ref(), hooks.as_os_str()]).bytes()?;
        }
        Ok(())
    }

    /// Copies the wanted ones of the files that `git ls-files` lists in the user's checkout.
    fn copy(&self, which: &[&str], is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let listed = self.real.read_git(&[&["ls-files", "-z", "--exclude-standard"], which].concat())?;
        for path in fields(&listed).map(path_of).filter(|path| is_wanted(path)).collect::<BTreeSet<_>>() {
            let (from, to) = (self.real.root().join(&path), self.engine.root().join(&path));
            let is_taken = to.symlink_metadata().is_ok() || to.ancestors().any(Path::is_symlink);
            let Some(found) = from.symlink_metadata().ok().filter(|_| !is_taken) else { continue };
            fs_err::create_dir_all(to.parent().unwrap_or(&to))?;
            if found.is_symlink() {
                fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, to)?;
            } else if found.is_file() {
                fs_err::copy(from, to)?;
            }
        }
        Ok(())
    }

    /// Starts a run of the plan with every way out closed. What the user has consented to holds here too.
    pub fn start(&self, mut plan: Plan, request: Request) -> Result<Driver> {
        offline::cut_off(&mut plan)?;
        if !self.is_project {
            plan.setup.ignored_files.clear();
        } else if !plan.setup.ignored_files.is_empty() {
            self.copy(&["--others", "--ignored"], Pattern::matcher(&plan.setup.ignored_files)?)?;
        }
        if plan.setup.command.is_some() {
            self.share_starts()?;
        }
        for wish in self.engine.wishes(&plan)? {
            if self.real.is_allowed(&wish)? {
                self.engine.allow(&wish)?;
            }
        }
        self.engine.start(plan, Request { is_test: true, ..request })
    }

    /// A cached install is used only where the commit that it was made on can be compared with the present one.
    fn share_starts(&self) -> Result<()> {
        let (kept, repo) = (private_dir(self.engine.host.cache.join("starts"))?, &self.engine.repo);
        let own = repo.git.run(["pack-objects", "-q", "--revs", "--stdout"]).input("HEAD^!\n").bytes()?;
        fs_err::write(kept.join(repo.git.run(["rev-parse", "HEAD"]).text()?), own)?;
        let mut packs: Vec<_> = fs_err::read_dir(kept)?.flatten().map(|pack| pack.path()).collect();
        packs.sort_by_key(|pack| std::cmp::Reverse(pack.metadata().and_then(|found| found.modified()).ok()));
        packs.drain(KEPT_STARTS.min(packs.len())..).try_for_each(fs_err::remove_file)?;
        for pack in packs.iter().skip(1) {
            // One that is damaged only costs an install.
            repo.git.run(["index-pack", "--stdin"]).stdin(File::open(pack)?).bytes().ok();
        }
        Ok(())
    }

    /// The most scenes that any one agent of a run has played from under a script's key.
    pub fn times_played(&self, run: &str, key: &str) -> usize {
        crate::runtimes::times_played(&self.engine.files(run), key)
    }
}
