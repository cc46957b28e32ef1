use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use wavelock_engine::refuse;

use super::{WhichRun, check_step};
use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::{print_bytes, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: WhichRun,
    /// Only this step's artifacts
    #[arg(long)]
    step: Option<String>,
    /// Print this artifact's content
    #[arg(long, value_name = "NAME", conflicts_with = "export")]
    show: Option<String>,
    /// Copy the artifacts to DIR/STEP/, overwriting nothing
    #[arg(long, value_name = "DIR")]
    export: Option<PathBuf>,
}

#[derive(Serialize)]
struct Listed {
    step: String,
    name: String,
    #[serde(rename = "type")]
    kind: String,
    size_bytes: u64,
    path: PathBuf,
    exists: bool,
    #[serde(skip)]
    file_name: String,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let history = self.which.load(&engine)?;
        check_step(&history.run, self.step.as_deref())?;
        let mut listed = Vec::new();
        for node in
            history.run.steps().filter(|node| self.step.as_ref().is_none_or(|step| node.key.is_within(step)))
        {
            for (name, artifact) in node.output.iter().flat_map(|output| &output.artifacts) {
                let path = engine.files(history.id()).blob(&artifact.digest);
                let ending =
                    artifact.path.as_ref().and_then(|path| Path::new(path.as_str()).extension()?.to_str());
                let file_name =
                    name.replace('/', "_") + &ending.map(|ending| format!(".{ending}")).unwrap_or_default();
                let (step, name, kind) = (node.key.to_string(), name.clone(), artifact.kind.clone());
                listed.push(Listed {
                    step,
                    name,
                    kind,
                    size_bytes: artifact.size,
                    exists: path.exists(),
                    path,
                    file_name,
                });
            }
        }
        let simulated = history.run.start().simulated;
        if simulated {
            context.tell("This run was simulated: no model wrote these.");
        }
        if history.run.is_cleaned() && (self.show.is_some() || self.export.is_some()) {
            return Err(refuse(
                "this run has been cleaned, so its artifacts are gone",
                "run the pipeline again",
            ));
        }
        if let Some(name) = &self.show {
            return show(&listed, name).map(|()| Exit::Done);
        }
        if let Some(dir) = &self.export {
            export(&mut listed, &context.dir.join(dir))?;
        }

        let row = |artifact: &Listed| {
            let place = if self.export.is_some() {
                artifact.path.display().to_string()
            } else {
                artifact.kind.clone()
            };
            let size =
                if artifact.exists { format!("{} bytes", artifact.size_bytes) } else { "cleaned".into() };
            [artifact.step.clone(), artifact.name.clone(), size, place]
        };
        context
            .answer(json!({"run_id": history.id(), "simulated": simulated, "artifacts": listed}), || {
                table(listed.iter().map(row))
            })?;
        context.tell(if listed.is_empty() {
            "There are no artifacts."
        } else {
            "`wave artifacts --show NAME` prints one."
        });
        Ok(Exit::Done)
    }
}

/// A step's own artifact beats those of the steps that it runs.
fn show(listed: &[Listed], name: &str) -> Result<()> {
    let mut named: Vec<_> = listed.iter().filter(|artifact| artifact.name == name).collect();
    let depth = |artifact: &Listed| artifact.step.matches('/').count();
    let outermost = named.iter().copied().map(depth).min();
    named.retain(|artifact| Some(depth(artifact)) == outermost);
    match named.as_slice() {
        [only] => print_bytes(&fs_err::read(&only.path)?),
        [] => Err(refuse(format!("there is no artifact `{name}`"), "`wave artifacts` lists them")),
        _ => Err(refuse(format!("several steps have an artifact `{name}`"), "choose one with `--step`")),
    }
}

fn export(listed: &mut [Listed], dir: &Path) -> Result<()> {
    let place = |artifact: &Listed| dir.join(&artifact.step).join(&artifact.file_name);
    if let Some(taken) = listed.iter().map(place).find(|file| file.symlink_metadata().is_ok()) {
        return Err(refuse(format!("{} already exists", taken.display()), "export to another directory"));
    }
    for artifact in listed {
        let file = place(artifact);
        fs_err::create_dir_all(dir.join(&artifact.step))?;
        fs_err::write(&file, fs_err::read(&artifact.path)?)?;
        artifact.path = file;
    }
    Ok(())
}
