use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use wavelock_engine::dependencies::Rehearsal;
use wavelock_engine::{
    AppArmorProfile, Engine, Level, Probe, Refusal, TESTED, Tested, available_accounts, refuse,
};
use wavelock_formats::Options;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{count, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also run the project's install and tests in the sandbox, and list what they were refused
    #[arg(long)]
    project: bool,
    /// Let this program create user namespaces where AppArmor blocks them, as on Ubuntu 24.04; needs root
    #[arg(long, conflicts_with = "project")]
    install_apparmor: bool,
    /// Print the profile that `--install-apparmor` would install
    #[arg(long, conflicts_with_all = ["project", "install_apparmor"])]
    print_apparmor: bool,
    /// Accepted for scripts; every lane is checked
    #[arg(long, hide = true)]
    lane: Option<String>,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    /// `ok`, `absent`, `warning` or `error`.
    status: &'static str,
    detail: String,
    remedy: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        if self.install_apparmor || self.print_apparmor {
            let profile = AppArmorProfile::of(&context.host.program)?;
            let file = self.install_apparmor.then(|| profile.install()).transpose()?;
            return context.answer(json!({"profile": profile.text, "file": file}), || match &file {
                Some(file) => format!("Installed and loaded {}.", file.display()),
                None => profile.text.trim_end().into(),
            });
        }
        let engine = context.engine();
        let probe = match &engine {
            Ok(engine) => engine.probe()?,
            Err(_) => Probe::new(&context.host, &context.host.cache, &[]),
        };
        let accounts = available_accounts(&context.host);
        let accounts: Vec<_> =
            accounts.iter().map(|payer| format!("{}: {}", payer.provider, payer.source)).collect();
        let none = || {
            refuse(
                "there is no key or login",
                "log in to `claude` or `codex`, or set a key such as ANTHROPIC_API_KEY",
            )
        };
        let level = context.host.sandbox;
        let weaker = if level == Level::Reduced { " (Landlock and seccomp, by your choice)" } else { "" };
        let mut findings = vec![
            finding("git", "error", wavelock_engine::git_version(&context.host)),
            finding(
                "sandbox",
                "error",
                probe.try_walls().map(|()| format!("{level}{weaker}, and the walls held when tried")),
            ),
        ];
        // A warning does not stand in the way of the other runtimes, simulated runs or the demo.
        std::thread::scope(|scope| {
            let asked = TESTED.each_ref().map(|tested| scope.spawn(|| check_cli(&probe, tested)));
            findings.extend(asked.into_iter().filter_map(|asked| asked.join().ok()));
        });
        findings.push(finding(
            "accounts",
            "warning",
            (!accounts.is_empty()).then(|| accounts.join("; ")).ok_or_else(none),
        ));
        match engine {
            Ok(engine) => {
                let waves = crate::lanes::health(&engine)
                    .map(|(severity, result)| finding("waves", severity, result));
                // A project with waves needs no pipelines.
                let project = Some(check_project(context, &engine))
                    .filter(|found| waves.is_none() || found.status != "warning");
                findings.extend(project.into_iter().chain(waves));
            }
            Err(error) => findings.push(finding("project", "warning", Err(error))),
        }
        if self.project {
            findings.extend(
                rehearse(context).unwrap_or_else(|error| vec![finding("tests", "error", Err(error))]),
            );
        }
        let is_healthy = findings.iter().all(|finding| finding.status != "error");
        context.answer(
            json!({"ok": is_healthy, "sandbox": level.to_string(), "checks": findings}),
            || {
                let rows = findings.iter().flat_map(|Finding { name, status, detail, remedy }| {
                    let remedy = remedy
                        .iter()
                        .map(|remedy| [String::new(), String::new(), format!("remedy: {remedy}")]);
                    let mut lines = detail.lines().map(String::from);
                    let first = [status.to_string(), name.to_string(), lines.next().unwrap_or_default()];
                    [first]
                        .into_iter()
                        .chain(lines.map(|line| [String::new(), String::new(), line]))
                        .chain(remedy)
                });
                table(rows)
            },
        )?;
        Ok(if is_healthy { Exit::Done } else { Exit::Failed })
    }
}

fn check_cli(probe: &Probe, Tested { program, version, package }: &Tested) -> Finding {
    let install = format!("npm install -g {package}@{version}");
    if probe.find(program).is_err() {
        return Finding {
            name: program,
            status: "absent",
            detail: format!("to use it: {install}"),
            remedy: None,
        };
    }
    let compared = probe.version_of(program).and_then(|answer| {
        let found = answer.lines().last().unwrap_or_default();
        if found.split_whitespace().any(|word| word == *version) {
            return Ok(format!("{version}, the version tested"));
        }
        Err(refuse(
            format!("{found}; the version tested is {version}"),
            format!("if it misbehaves: {install}"),
        ))
    });
    finding(program, "warning", compared)
}

fn check_project(context: &Context, engine: &Engine) -> Finding {
    let project = match context.project(engine) {
        Ok(project) => project,
        Err(error) => return finding("project", "error", Err(error)),
    };
    let pipelines = project.pipelines();
    if pipelines.is_empty() && !project.has_manifest() {
        return finding("project", "warning", Err(refuse("it is not set up", "run `wave init`")));
    }
    let is_valid = project.check().is_empty()
        && pipelines.iter().all(|pipeline| project.compile(&pipeline.path, &Options::default()).is_ok());
    let verdict = is_valid.then(|| format!("{}, no errors", count(pipelines.len(), "pipeline")));
    finding(
        "project",
        "error",
        verdict.ok_or_else(|| refuse("its files have errors", "`wave validate --all` shows them")),
    )
}

fn rehearse(context: &Context) -> Result<Vec<Finding>> {
    let context = context.configured()?;
    let engine = context.engine()?;
    context.tell("Running the install and the tests in the sandbox");
    let interrupted = Arc::default();
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::clone(&interrupted))?;
    let Rehearsal { install, tests, obstacles } =
        engine.rehearse(&context.project(&engine)?, &interrupted)?;
    let ran = [("install", install), ("tests", tests)].into_iter().filter_map(|(name, result)| {
        Some(finding(name, "error", result?.map(|()| "passed in the sandbox".into())))
    });
    let refused = obstacles
        .into_iter()
        .map(|obstacle| finding("walls", "warning", Err(refuse(obstacle.what, obstacle.remedy))));
    Ok(ran.chain(refused).collect())
}

fn finding(name: &'static str, severity: &'static str, result: Result<String>) -> Finding {
    match result {
        Ok(detail) => Finding { name, status: "ok", detail, remedy: None },
        Err(error) => {
            let remedy = error.downcast_ref::<Refusal>().map(|refusal| refusal.hint.clone());
            Finding { name, status: severity, detail: format!("{error:#}"), remedy }
        }
    }
}
