use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use wavelock_engine::{Engine, Probe, Refusal, refuse};
use wavelock_formats::Options;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{count, table};

#[derive(clap::Args)]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    /// `ok`, `warning` or `error`.
    status: &'static str,
    detail: String,
    remedy: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine();
        let probe = match &engine {
            Ok(engine) => engine.probe()?,
            Err(_) => Probe::new(&context.host, &context.host.cache, &[]),
        };
        let has_key = context.host.env.get("ANTHROPIC_API_KEY").is_some_and(|key| !key.trim().is_empty());
        let key = has_key.then(|| "ANTHROPIC_API_KEY is set".into());
        // A warning does not stand in the way of simulated runs or the demo.
        let findings = [
            finding("git", "error", wavelock_engine::git_version(&context.host)),
            finding(
                "sandbox",
                "error",
                probe.try_walls().map(|()| "namespaces work, and the walls held when tried".into()),
            ),
            finding("claude", "warning", probe.claude_version()),
            finding(
                "model key",
                "warning",
                key.ok_or_else(|| refuse("there is none", "set ANTHROPIC_API_KEY; steps never see it")),
            ),
            match engine {
                Ok(engine) => check_project(context, &engine),
                Err(error) => finding("project", "warning", Err(error)),
            },
        ];
        let is_healthy = findings.iter().all(|finding| finding.status != "error");
        context.answer(json!({"ok": is_healthy, "checks": findings}), || {
            let rows = findings.iter().flat_map(|Finding { name, status, detail, remedy }| {
                let remedy =
                    remedy.iter().map(|remedy| [String::new(), String::new(), format!("remedy: {remedy}")]);
                [[status.to_string(), name.to_string(), detail.clone()]].into_iter().chain(remedy)
            });
            table(rows)
        })?;
        Ok(if is_healthy { Exit::Done } else { Exit::Failed })
    }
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

fn finding(name: &'static str, severity: &'static str, result: Result<String>) -> Finding {
    match result {
        Ok(detail) => Finding { name, status: "ok", detail, remedy: None },
        Err(error) => {
            let remedy = error.downcast_ref::<Refusal>().map(|refusal| refusal.hint.clone());
            Finding { name, status: severity, detail: format!("{error:#}"), remedy }
        }
    }
}
