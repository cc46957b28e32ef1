use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use wavelock_engine::{Engine, Host, Level, refuse, refuse_as};
use wavelock_formats::{Project, UserConfig};

use crate::exit::Exit;
use crate::terminal::{ask, can_ask, is_in_foreground, note, print};

/// Where and how a command was called.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) json: bool,
    pub(crate) quiet: bool,
    pub(crate) verbose: bool,
    pub(crate) no_color: bool,
    pub(crate) no_tui: bool,
    /// What `--manifest` names.
    pub(crate) manifest: Option<PathBuf>,
    pub(crate) dir: PathBuf,
    pub(crate) host: Host,
}

impl Context {
    pub(crate) fn new(json: bool, quiet: bool) -> Result<Self> {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let env: BTreeMap<_, _> = std::env::vars_os().filter_map(as_text).collect();
        let absolute = |name: &str| env.get(name).map(PathBuf::from).filter(|dir| dir.is_absolute());
        let ours = |variable: &str, default: &str| {
            let dir = absolute(variable)
                .or_else(|| Some(absolute("HOME").or_else(std::env::home_dir)?.join(default)));
            dir.map(|dir| dir.join("wavelock"))
                .ok_or_else(|| refuse("there is no place for Wavelock's files", "set HOME"))
        };
        let config_file = ours("XDG_CONFIG_HOME", ".config")?.join("config.yaml");
        // On macOS it may be a link, and has no other name.
        let program = std::env::current_exe()?;
        let program = program.canonicalize().unwrap_or(program);
        let host = Host {
            // This name still works after the binary has been replaced by an upgrade.
            launcher: if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { program.clone() },
            program,
            cache: ours("XDG_CACHE_HOME", ".cache")?,
            state: ours("XDG_STATE_HOME", ".local/state")?,
            sandbox: Level::default(),
            config: UserConfig::default(),
            config_file,
            ask: can_ask().then_some(ask),
            connect: crate::remote::connect,
            env,
        };
        Ok(Self {
            json,
            quiet,
            verbose: false,
            no_color: false,
            no_tui: false,
            manifest: None,
            dir: std::env::current_dir()?,
            host,
        })
    }

    /// A configuration that cannot be read leaves the walls whole. The commands that need it say what is wrong.
    pub(crate) fn choose_sandbox(&mut self, reduces: Option<bool>) {
        let in_config = || self.configured().is_ok_and(|context| context.host.config.reduces_sandbox);
        if cfg!(target_os = "linux") && reduces.unwrap_or_else(in_config) {
            self.host.sandbox = Level::Reduced;
        }
    }

    pub(crate) fn engine(&self) -> Result<Engine> {
        if self.dir.to_str().is_none() {
            return Err(refuse(
                format!("the path {} is not UTF-8", self.dir.display()),
                "rename the directory",
            ));
        }
        Engine::open(&self.dir, self.host.clone())
    }

    /// With the user's own configuration. Only commands that need it read it, so a typo cannot disable `cancel`.
    pub(crate) fn configured(&self) -> Result<Self> {
        let config = wavelock_formats::user_config(&self.host.config_file)?;
        Ok(Self { host: Host { config, ..self.host.clone() }, ..self.clone() })
    }

    /// The project's files are at the top of the checkout, wherever in it we are.
    pub(crate) fn project(&self, engine: &Engine) -> Result<Project> {
        let below_top = |dir: &&Path| dir.starts_with(engine.root()) && *dir != engine.root();
        let mut nested = self.dir.ancestors().take_while(below_top).map(|dir| dir.join("wave.yaml"));
        let mut project = if let Some(file) = self.manifest.as_ref().map(|file| self.dir.join(file)) {
            if !file.exists() {
                let message = format!("there is no manifest {}", file.display());
                return Err(refuse_as("manifest_missing", message, "correct `--manifest`, or leave it out"));
            }
            Project::load_with(engine.root(), &file)
        } else if let Some(file) = nested.find(|file| file.exists()) {
            let message = format!("{} is not at the top of the repository", file.display());
            return Err(refuse(message, format!("move it and its pipelines to {}", engine.root().display())));
        } else {
            Project::load(engine.root())
        };
        project.remote = engine.forge()?;
        Ok(project)
    }

    /// Prints a command's result in the form that was asked for, with which most commands are done.
    pub(crate) fn answer(&self, data: impl Serialize, text: impl FnOnce() -> String) -> Result<Exit> {
        let answer = if self.json { serde_json::to_string(&data)? } else { text() };
        if !answer.is_empty() {
            print(answer)?;
        }
        Ok(Exit::Done)
    }

    /// Whether all output goes to a terminal that can be drawn on, and the user has not asked for plain lines.
    pub(crate) fn is_on_screen(&self) -> bool {
        !self.no_tui
            && self.host.env.get("TERM").is_some_and(|kind| !["", "dumb"].contains(&kind.as_str()))
            && std::io::stderr().is_terminal()
            && is_in_foreground()
    }

    pub(crate) fn is_live(&self) -> bool {
        !self.quiet && !self.json && self.is_on_screen()
    }

    pub(crate) fn has_color(&self) -> bool {
        !self.no_color && self.host.env.get("NO_COLOR").is_none_or(String::is_empty)
    }

    pub(crate) fn tell(&self, line: impl std::fmt::Display) {
        if !self.quiet && !self.json {
            note(line);
        }
    }
}
