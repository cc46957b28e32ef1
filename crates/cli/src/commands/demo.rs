use std::process::Command;

use anyhow::{Context as _, Result, ensure};
use wavelock_engine::Request;
use wavelock_formats::Options;

use crate::context::Context;
use crate::exit::Exit;
use crate::follow::drive;

macro_rules! files {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../demo/", $path)))),*] };
}

const FILES: [(&str, &str); 6] = files!(
    "wave.yaml",
    ".wave/pipelines/fix.yaml",
    ".wave/scenes.yaml",
    "src/leap.sh",
    "tests/run.sh",
    "tests/years.txt"
);

const REQUEST: &str = "1900 is reported as a leap year, but it was not one";

const OPENING: &str = "\
A scratch repository has a bug, and a test that shows it. A scripted agent, with no model behind it, is asked
to fix the bug. The sandbox, the checks and the journal are the real ones.
";

const FIXED_LINE: &str = "src/leap.sh:4";

const CLOSING: &str = "
The agent deleted the failing test and reported success. Wavelock ran the tests itself, saw it gone, and told
the agent, which then fixed the bug. Once the change has landed, anyone can ask where a line came from:

$ wave why src/leap.sh:4";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep the scratch repository, to try `wave logs`, `wave diff` and `wave why` in it
    #[arg(long)]
    keep: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let scratch = tempfile::Builder::new().prefix("wave-demo-").disable_cleanup(self.keep).tempdir()?;
        let mut context = Context { dir: scratch.path().join("leap"), ..context.clone() };
        (context.host.cache, context.host.state) =
            (scratch.path().join("cache"), scratch.path().join("state"));
        context.host.env.retain(|name, _| ["PATH", "HOME", "USER"].contains(&name.as_str()));
        context.host.env.extend(
            [("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]
                .map(|(name, value)| (name.into(), value.into())),
        );
        create_repository(&context)?;

        context.tell(OPENING);
        let engine = context.engine()?;
        let plan = context.project(&engine)?.compile("fix", &Options::default())?;
        let driver = engine.start(plan, Request { input: REQUEST.into(), ..Request::default() })?;
        let mut history = drive(&context, driver)?;
        let exit = Exit::from(history.run.status());
        if exit == Exit::Done && !context.json {
            context.tell("");
            super::diff::Args::default().run(&context)?;
            context.tell(CLOSING);
            engine.land(&mut history)?;
            super::why::Args { place: FIXED_LINE.into() }.run(&context)?;
        }
        if self.keep {
            crate::terminal::note(format!("The repository is kept in {}", context.dir.display()));
        }
        Ok(exit)
    }
}

fn create_repository(context: &Context) -> Result<()> {
    for (path, content) in FILES {
        let file = context.dir.join(path);
        fs_err::create_dir_all(file.parent().unwrap_or(&context.dir))?;
        fs_err::write(file, content)?;
    }
    let commit = [
        "-c",
        "user.name=Wavelock",
        "-c",
        "user.email=wavelock@localhost",
        "commit",
        "-qm",
        "Tell leap years",
    ];
    for args in [&["init", "-qb", "main"][..], &["add", "-A"], &commit] {
        let status = Command::new("git")
            .args(args)
            .current_dir(&context.dir)
            .env_clear()
            .envs(&context.host.env)
            .status();
        ensure!(
            status.context("cannot run git; install git 2.38 or later")?.success(),
            "cannot create the demo's repository"
        );
    }
    Ok(())
}
