//! `wave init --waves`.

use std::io::Write;

use anyhow::Result;
use serde_json::json;
use wavelock_engine::refuse;
use wavelock_formats::waves::starter;

use super::state::replace;
use crate::context::Context;
use crate::exit::Exit;

const INSTALL_STATE: &str = ".wave/install-state.json";

/// With `adopts`, it only notes which of the starter's files the project has.
pub(crate) fn init(context: &Context, adopts: bool) -> Result<Exit> {
    let engine = context.engine()?;
    let root = engine.root();
    let files = starter::files(wavelock_formats::starter::detect(root).test_command.as_deref());
    let names = files.iter().map(|(path, _)| *path);
    let (kept, mut created): (Vec<_>, Vec<_>) =
        names.partition(|path| root.join(path).symlink_metadata().is_ok());
    if adopts {
        created.clear();
    } else if !kept.is_empty() {
        let hint = "keep your own files with `wave init --waves --adopt-existing`, or move them away first";
        return Err(refuse(format!("this project already has {}", kept.join(", ")), hint));
    }
    for (path, content) in files.iter().filter(|_| !adopts) {
        let file = root.join(path);
        fs_err::create_dir_all(file.parent().unwrap_or(root))?;
        fs_err::File::create_new(file)?.write_all(content.as_bytes())?;
    }
    if !root.join(INSTALL_STATE).exists() {
        let state = json!({"schemaVersion": 1, "installedVersion": env!("CARGO_PKG_VERSION"),
            "seededFiles": created, "adoptedFiles": kept});
        replace(&root.join(INSTALL_STATE), format!("{state:#}\n").as_bytes())?;
    }
    context.answer(json!({"created": created, "kept": kept}), || {
        let lines = created.iter().map(|path| format!("Created {path}\n"));
        let lines = lines.chain(kept.iter().map(|path| format!("Kept {path} as it is\n")));
        let next = if adopts {
            "wave upgrade"
        } else {
            "edit docs/plans/waves/wave-0.md, then `wave launch --dry-run`"
        };
        format!("{}Next: {next}", lines.collect::<String>())
    })?;
    Ok(Exit::Done)
}
