//! Runs the project's install and tests in the sandbox, with no model and no run, to see what stands in the way.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;
use wavelock_core::budget::Usage;
use wavelock_core::event::Activity;
use wavelock_core::plan::{Action, Plan};
use wavelock_core::{Line, Work};
use wavelock_formats::{Options, Project};

use super::errand::{self, Errand};
use super::{Installer, ignored};
use crate::Engine;
use crate::attempt::Chamber;
use crate::broker::{Reporter, UNREACHABLE};
use crate::refusal::refuse;
use crate::scratch::Scratch;
use crate::threads::locked;
use crate::workshop::{Occasion, Workshop};

const PIPELINE: &str = "steps:\n  - id: tests\n    script: \"{{ project.test_command }}\"\n";

pub struct Rehearsal {
    /// Absent if the project has no install. An error ends with the command's last output.
    pub install: Option<Result<()>>,
    /// Absent if the install failed.
    pub tests: Option<Result<()>>,
    pub obstacles: BTreeSet<Obstacle>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Obstacle {
    pub what: String,
    pub remedy: String,
}

impl Obstacle {
    /// A reporter that passes everything on to `next`, and a way to ask what stood in the way so far.
    pub(super) fn noting(next: Reporter) -> (Reporter, impl Fn() -> BTreeSet<Self>) {
        let all = Arc::new(Mutex::new(BTreeSet::new()));
        let noted = all.clone();
        let reporter = Arc::new(move |activity: Activity| {
            locked(&noted).extend(Self::of(&activity));
            next(activity);
        });
        (reporter, move || locked(&all).clone())
    }

    fn of(activity: &Activity) -> Option<Self> {
        let (destination, reason) = match activity {
            Activity::Network { destination, refusal: Some(reason) } => (destination, reason),
            Activity::Notice(what) if what.starts_with(UNREACHABLE) => {
                let remedy =
                    "check that your own package manager reaches it, with the same proxy and certificates";
                return Some(Self { what: what.clone(), remedy: remedy.into() });
            }
            _ => return None,
        };
        let host =
            destination.strip_suffix(":443").or(destination.strip_suffix(":80")).unwrap_or(destination);
        let remedy = match reason.contains("allowed_domains") {
            // The reason quotes the entry that is missing, which may be an address that the name leads to.
            true => {
                let entry = reason.split('`').nth(1).unwrap_or(host);
                format!("add `{entry}` to `runtime.sandbox.default_allowed_domains` in wave.yaml")
            }
            false if reason.contains("does not resolve") => {
                "check the name, and this machine's DNS or proxy settings".into()
            }
            false => "no setting allows it".into(),
        };
        Some(Self { what: format!("refused {destination}: {reason}"), remedy })
    }
}

impl Engine {
    /// Works on the working tree as it stands. The install is kept for the next run, and nothing else is.
    pub fn rehearse(&self, project: &Project, interrupted: &AtomicBool) -> Result<Rehearsal> {
        if !project.names_its_tests() && project.check().is_empty() {
            return Err(refuse(
                "`project.test_command` is not set",
                "run `wave init`, or set it in wave.yaml",
            ));
        }
        let scratch = Scratch::new_in(&self.cache_dir()?.join("scratch"))?;
        let file = scratch.path().join("doctor.yaml");
        fs_err::write(&file, PIPELINE)?;
        let plan = Arc::new(project.compile(&file.to_string_lossy(), &Options::default())?);
        let preparation = self.prepare_for(&plan, &[])?;
        let Some(head) = self.repo.git.commit_of("HEAD")? else { bail!("this repository has no commit yet") };
        let occasion = Occasion {
            run: &format!("doctor-{:08x}", fastrand::u32(..)),
            input: "",
            origin: &self.repo.snapshot(&head, &preparation.settings, scratch.path())?,
            launch_branch: None,
        };
        let workshop = Workshop::open(self, plan.clone(), occasion, Usage::default(), preparation)?;
        std::thread::scope(|scope| {
            let work = scope.spawn(|| rehearse(&workshop, &plan));
            while !work.is_finished() {
                if interrupted.load(Ordering::Relaxed) {
                    workshop.stop.raise();
                }
                std::thread::sleep(Duration::from_millis(20));
            }
            work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

fn rehearse(workshop: &Workshop, plan: &Plan) -> Result<Rehearsal> {
    let (reporter, obstacles) = Obstacle::noting(Arc::new(drop));
    let install = plan.setup.command.as_deref().map(|command| {
        Installer { workshop, reporter: reporter.clone(), command }.provide(&workshop.origin, false).map(drop)
    });
    let tests = install.as_ref().is_none_or(Result::is_ok).then(|| {
        let step = &plan.steps[0];
        let Action::Command(script) = &step.action else { bail!("the tests are not a command") };
        let work = Work::at_origin(Line::new("wave-doctor", workshop.origin.clone()));
        let mut setting = errand::setting(work, step.policy.network.clone(), step.timeout);
        (setting.passed_env, setting.protected) = (step.policy.env.clone(), plan.protected.clone());
        let chamber = &Chamber::open(workshop, &setting)?;
        let errand = Errand { workshop, setting: &setting, chamber, is_install: false };
        errand.run(&script.code, &reporter)?.failure.map_or(Ok(()), |failure| bail!(failure))
    });
    let mut obstacles = obstacles();
    if let Some(Err(error)) = tests.as_ref().or(install.as_ref()) {
        obstacles.extend(suspects(workshop, &format!("{error:#}"))?);
    }
    Ok(Rehearsal { install, tests, obstacles })
}

/// What the sandbox leaves out without a word, as far as a failed command's output points to it.
fn suspects(workshop: &Workshop, output: &str) -> Result<Vec<Obstacle>> {
    let words: BTreeSet<_> = output.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let is_given = |name: &String| {
        workshop.view.env.iter().any(|(given, _)| given == name)
            || workshop.plan.steps[0].policy.env.contains(name)
    };
    let variables =
        workshop.passable_env.keys().filter(|name| name.len() > 3 && words.contains(name.as_str()));
    let variables = variables.filter(|name| !is_given(name)).map(|name| Obstacle {
        what: format!("the output names `{name}`, a variable of yours that steps do not get"),
        remedy: format!("add `{name}` to `runtime.sandbox.env_passthrough` in wave.yaml"),
    });

    let mut files = ignored::ignored_in(&workshop.repo)?;
    files.retain(|path| {
        workshop.repo.root.join(path).is_file() && !workshop.dependencies.ignored_files.contains(path)
    });
    let is_named = |name: &str| output.contains(name) || name == ".env.test";
    files.retain(|path| path.file_name().is_some_and(|name| is_named(&name.to_string_lossy())));
    let files = files.iter().map(|path| Obstacle {
        what: format!("git ignores `{}`, so steps do not have it", path.display()),
        remedy: format!("add `{}` to `project.ignored_files` in wave.yaml", path.display()),
    });

    let writes = output.lines().filter(|line| line.to_lowercase().contains("read-only file system"));
    let writes = writes.map(|line| Obstacle {
        what: format!("refused a write: {}", line.trim()),
        remedy: "no setting allows it; write to an unprotected path of the project, to `HOME` or to /tmp"
            .into(),
    });
    let address = regex::Regex::new(r"(?:localhost|127\.0\.0\.1).{0,30}?(?::|port )(\d{2,5})\b")?;
    let refused = output.lines().filter(|line| line.to_lowercase().contains("refused"));
    let ports = refused.filter_map(|line| Some(address.captures(line)?[1].to_string())).map(|port| Obstacle {
        what: format!("nothing listens on port {port} of the step's own loopback"),
        remedy: format!(
            "start the server under `services`, or add `localhost:{port}` to `runtime.sandbox.default_allowed_domains`"
        ),
    });
    Ok(variables.chain(files).chain(writes).chain(ports).collect())
}
