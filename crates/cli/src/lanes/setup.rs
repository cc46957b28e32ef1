//! `wave init --waves`.

use anyhow::Result;
use serde_json::json;
use wavelock_core::RelPath;
use wavelock_engine::refuse;
use wavelock_formats::starter::{alternatives, detect};
use wavelock_formats::waves::starter;

use crate::context::Context;
use crate::exit::Exit;
use crate::files::{create, report};

const INSTALL_STATE: &str = ".wave/install-state.json";

/// With `adopts`, it only notes which of the starter's files the project has.
pub(crate) fn init(context: &Context, adopts: bool) -> Result<Exit> {
    let engine = context.engine()?;
    let root = engine.root();
    let detected = detect(root);
    let files = starter::files(&detected);
    let (mut new, mut kept) = (Vec::new(), Vec::new());
    for (name, content) in files {
        let path = RelPath::new(name)?;
        if root.join(&path).symlink_metadata().is_ok() {
            kept.push(path)
        } else if !adopts {
            new.push((path, content))
        }
    }
    if !adopts && !kept.is_empty() {
        let hint = "keep your own files with `wave init --waves --adopt-existing`, or move them away first";
        let names = Vec::from_iter(kept.iter().map(RelPath::as_str)).join(", ");
        return Err(refuse(format!("this project already has {names}"), hint));
    }
    let created = create(root, new)?;
    if !root.join(INSTALL_STATE).exists() {
        let state = json!({"schemaVersion": 1, "installedVersion": env!("CARGO_PKG_VERSION"),
            "seededFiles": created, "adoptedFiles": kept});
        create(root, vec![(RelPath::new(INSTALL_STATE)?, format!("{state:#}\n"))])?;
    }
    context.answer(json!({"created": created, "kept": kept}), || {
        let next = if adopts {
            "wave upgrade"
        } else {
            "edit docs/plans/waves/wave-0.md, then `wave launch --dry-run`"
        };
        let keys = "`sandbox.setupCommand` and `validation.testCommand`";
        let others = if adopts { String::new() } else { alternatives(root, &detected, keys) };
        format!("{}{others}Next: {next}", report(&created, &kept))
    })
}
