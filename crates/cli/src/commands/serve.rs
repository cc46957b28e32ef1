use std::process::{Command, Stdio};

use anyhow::Result;
use serde_json::{Value, json};
use wavelock_engine::{refuse, refuse_as};
use wavelock_web::Server;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The port on loopback; 0 takes any that is free
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Accepted for scripts, if it is loopback
    #[arg(long, hide = true)]
    bind: Option<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        if self.bind.is_some_and(|address| !["127.0.0.1", "::1", "localhost"].contains(&address.as_str())) {
            let hint = format!("reach it from elsewhere with `ssh -L {0}:127.0.0.1:{0} HOST`", self.port);
            return Err(refuse_as("invalid_args", "the server listens on loopback only", hint));
        }
        let mut context = context.clone();
        context.host.ask = None;
        let (engine, caller) = (context.engine()?, context.clone());
        let server =
            Server::bind(engine, self.port, Box::new(move |run, budget| resume(&caller, run, budget)))?;
        let api = format!("http://127.0.0.1:{}/api", server.port);
        context.tell(
            "Open this link. Whoever has it can answer gates in your name, until Ctrl-C stops the server.",
        );
        context
            .answer(json!({"url": server.link(), "api": api, "token": server.token()}), || server.link())?;
        server.serve().map(|()| Exit::Done)
    }
}

/// In a process of its own, so that the run outlives the server.
fn resume(context: &Context, run: &str, budget: Option<&str>) -> Result<()> {
    let mut command = Command::new(&context.host.program);
    command.args(["resume", "--detach", "--json", "--repo-root"]).arg(&context.dir);
    command.args([
        "--sandbox",
        if context.host.sandbox == wavelock_engine::Level::Reduced { "reduced" } else { "full" },
    ]);
    command.args(context.manifest.iter().flat_map(|file| ["--manifest".as_ref(), file.as_os_str()]));
    command.args(budget.map(|budget| format!("--budget={budget}"))).args(["--", run]);
    let output = command.stdin(Stdio::null()).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let error: Value = serde_json::from_str(complaint.lines().last().unwrap_or_default()).unwrap_or_default();
    match error["error"].as_str() {
        Some(message) => Err(refuse(message, error["suggestion"].as_str().unwrap_or_default())),
        None if output.status.success() => Ok(()),
        None => Err(refuse(format!("run {run} cannot be resumed"), complaint.trim())),
    }
}
