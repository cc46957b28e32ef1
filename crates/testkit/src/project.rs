use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::UNIX_EPOCH;

use rustix::process::geteuid;
use serde_json::Value;
use tempfile::TempDir;

use crate::{MockModel, Outcome};

/// The made-up key that `wave` is given.
pub const KEY: &str = "made-up-key-for-the-mock-model";

const NOBODY: u32 = 65534;

/// Maintenance would go on in the background after a commit, and change files that a test is looking at.
const GIT_CONFIG: &str = "[user]
name = Test User
email = user@example.invalid
[maintenance]
auto = false
";

/// Who runs `wave`. Both are available to any caller, by dropping root or by mapping to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Root,
    Ordinary,
}

/// A git repository with one commit, a fresh `HOME`, an empty environment, and a stand-in `claude`.
pub struct Project {
    scratch: TempDir,
    user: User,
    env: BTreeMap<String, String>,
    copies: Vec<Arc<TempDir>>,
}

impl Project {
    pub fn new(wave: &str, user: User) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let mut project = Self { scratch, user, env: BTreeMap::new(), copies: Vec::new() };
        project.own(project.scratch.path());
        let (home, bin) = (project.outside("home"), project.outside("bin"));
        project.set("HOME", home.to_str().unwrap());
        project.set("PATH", &format!("{}:/usr/local/bin:/usr/bin:/bin", bin.display()));
        project.set("GIT_CONFIG_NOSYSTEM", "1");
        for name in ["NPM_CONFIG_GLOBALCONFIG", "PIP_CONFIG_FILE"] {
            project.set(name, "/dev/null");
        }
        for name in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"] {
            project.set(name, KEY);
        }
        // Nothing listens on this port, so no test can reach a real model by forgetting the mock.
        project.point_at("http://127.0.0.1:1");

        project.write_at(&bin.join("claude"), include_str!("stand-in.sh"));
        fs::set_permissions(bin.join("claude"), PermissionsExt::from_mode(0o755)).unwrap();
        project.link(wave.as_ref());
        project.write_at(&home.join(".gitconfig"), GIT_CONFIG);
        project.write("notes.txt", "one\n");
        project.git(&["init", "-qb", "main"]);
        project.commit();
        project
    }

    pub fn root(&self) -> PathBuf {
        self.outside("home/project")
    }

    /// A path in the scratch directory, which holds `home` and `bin`.
    pub fn outside(&self, path: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(path)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    pub fn put_on_path(&mut self, dir: &Path) {
        self.set("PATH", &format!("{}:{}", dir.display(), self.env["PATH"]));
    }

    /// Puts a program into `bin`, since another user may not be able to reach the build directory.
    pub fn link(&mut self, program: &Path) {
        let name = program.file_name().unwrap();
        let link = self.outside("bin").join(name);
        if fs::hard_link(program, &link).is_err() {
            let copy = shared_copy(program);
            fs::hard_link(copy.path().join(name), link).unwrap();
            self.copies.push(copy);
        }
    }

    /// Moves to a time zone in which it is about noon, so that the day does not change during the test.
    pub fn make_it_noon(&mut self) {
        let hour = UNIX_EPOCH.elapsed().unwrap().as_secs() / 3600 % 24;
        self.set("TZ", &format!("NOON{}", hour as i64 - 12));
    }

    pub fn use_model(&mut self, model: &MockModel) {
        self.point_at(&model.url());
    }

    fn point_at(&mut self, url: &str) {
        for name in ["ANTHROPIC_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL", "GOOGLE_GEMINI_BASE_URL"] {
            self.set(name, url);
        }
        self.set("OPENAI_BASE_URL", &format!("{url}/v1"));
    }

    pub fn unset(&mut self, name: &str) {
        self.env.remove(name);
    }

    /// Puts a shell script on `PATH`, ahead of everything there so far.
    pub fn install(&mut self, name: &str, code: &str) {
        let program = self.outside("tools").join(name);
        self.write_at(&program, &format!("#!/bin/sh\n{code}\n"));
        fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
        self.put_on_path(&self.outside("tools"));
    }

    /// Replaces the stand-in with the pinned CLIs that `scripts/test` installs, and returns their directory.
    pub fn use_real_agents(&mut self) -> PathBuf {
        let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/agents/node_modules/.bin");
        let is_installed =
            ["claude", "codex", "opencode", "gemini"].iter().all(|name| dir.join(name).exists());
        assert!(is_installed, "the real agent CLIs are not installed: run the tests with scripts/test");
        let search_path = std::env::var_os("PATH").unwrap();
        let node = std::env::split_paths(&search_path)
            .find(|dir| dir.join("node").exists())
            .expect("node is on PATH");
        let dir = dir.canonicalize().unwrap();
        self.put_on_path(&node);
        self.put_on_path(&dir);
        dir
    }

    pub fn write(&self, path: &str, content: &str) -> &Self {
        self.write_at(&self.root().join(path), content);
        self
    }

    pub fn write_at(&self, path: &Path, content: &str) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = File::create(path).unwrap();
        file.write_all(content.as_bytes()).unwrap();
        if content.starts_with("#!") {
            // A child that another thread has just forked shares the open file, and until it lets go nobody can
            // execute that. It shares this lock too.
            file.lock().unwrap();
            drop(file);
            File::open(path).and_then(|file| file.lock_shared()).unwrap();
        }
        path.ancestors()
            .take_while(|path| path.starts_with(self.outside("")))
            .for_each(|path| self.own(path));
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root().join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Writes the pipeline `p` with these steps, and commits everything.
    pub fn pipeline(&self, steps: Value) -> &Self {
        self.write(".wave/pipelines/p.yaml", &format!("{:#}", serde_json::json!({"steps": steps}))).commit()
    }

    pub fn commit(&self) -> &Self {
        self.sh("git add -A && git commit -q --allow-empty -m 'Change by the user'");
        self
    }

    /// The latest run's activities of one kind, such as `network`.
    pub fn activities(&self, kind: &str) -> Vec<Value> {
        self.events("activity").iter().filter_map(|event| event["activity"].get(kind).cloned()).collect()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        match (self.user, geteuid().is_root()) {
            (User::Ordinary, true) => drop(command.uid(NOBODY).gid(NOBODY)),
            (User::Root, false) => {
                command = Command::new("unshare");
                command.args(["--map-root-user", program]);
            }
            _ => {}
        }
        command.current_dir(self.root()).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    pub fn wave(&self, args: &[&str]) -> Outcome {
        self.spawn(args).wait_with_output().unwrap().into()
    }

    pub fn spawn(&self, args: &[&str]) -> Child {
        self.command("wave").args(args).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Runs the pipeline `p`.
    pub fn run(&self) -> Outcome {
        self.wave(&["run", "p", "the request"])
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Outcome::from(self.command("git").args(args).output().unwrap()).exits(0).stdout.trim_end().into()
    }

    /// Runs shell code as the user, outside any sandbox.
    #[track_caller]
    pub fn sh(&self, code: &str) -> String {
        Outcome::from(self.command("sh").args(["-ec", code]).output().unwrap())
            .exits(0)
            .stdout
            .trim_end()
            .into()
    }

    /// The latest run, as `wave status` gives it.
    pub fn status(&self) -> Value {
        self.wave(&["status", "--json"]).exits(0).json()["runs"][0].take()
    }

    #[track_caller]
    pub fn branch(&self) -> String {
        self.status()["branch"].as_str().expect("the run has a result branch").into()
    }

    /// A file on the latest run's branch.
    #[track_caller]
    pub fn result(&self, path: &str) -> String {
        self.git(&["show", &format!("{}:{path}", self.branch())])
    }

    /// The files that the latest run changed, whether or not it completed.
    pub fn changed(&self) -> Vec<String> {
        serde_json::from_value(self.wave(&["diff", "--json"]).exits(0).json()["files"].take()).unwrap()
    }

    #[track_caller]
    pub fn artifact(&self, step: &str, name: &str) -> String {
        self.wave(&["artifacts", "--step", step, "--show", name]).exits(0).stdout
    }

    /// Asserts that the latest run exports, and replays without a difference where there is no repository.
    #[track_caller]
    pub fn replays(&self) -> Value {
        let bundle = self.wave(&["trace", "export"]).exits(0).stdout;
        self.replay(bundle.trim_end().as_ref()).exits(0).json()
    }

    pub fn replay(&self, bundle: &Path) -> Outcome {
        let mut command = self.command("wave");
        command
            .current_dir(self.outside("bin"))
            .args(["replay", "--json"])
            .arg(bundle)
            .output()
            .unwrap()
            .into()
    }

    /// The latest run's journal events of one type.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let logs = serde_json::from_str::<Value>(&self.wave(&["logs", "--json"]).stdout).unwrap_or_default();
        let events = logs["logs"].as_array().into_iter().flatten().map(|line| line["event"].clone());
        events.filter(|event| event["type"] == kind).collect()
    }

    fn own(&self, path: &Path) {
        if self.user == User::Ordinary && geteuid().is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
}

/// A directory on the scratch file system that holds the program, for as long as any project uses it.
fn shared_copy(program: &Path) -> Arc<TempDir> {
    static COPIES: Mutex<BTreeMap<PathBuf, Weak<TempDir>>> = Mutex::new(BTreeMap::new());
    let mut copies = COPIES.lock().unwrap_or_else(PoisonError::into_inner);
    copies.get(program).and_then(Weak::upgrade).unwrap_or_else(|| {
        let dir = Arc::new(tempfile::tempdir().unwrap());
        // By another process, so that no child of ours inherits the file while it is open for writing.
        let copied = Command::new("cp").arg(program).arg(dir.path()).status().unwrap();
        assert!(copied.success(), "{} is missing: run the tests with scripts/test", program.display());
        copies.insert(program.into(), Arc::downgrade(&dir));
        dir
    })
}
