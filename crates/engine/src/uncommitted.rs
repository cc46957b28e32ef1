//! Keeps a secret in the user's uncommitted work from going along with it.

use std::path::Path;

use anyhow::Result;
use wavelock_core::Pattern;
use wavelock_core::event::Start;

use crate::refusal::refuse;
use crate::workshop::Workshop;

/// Such a file holds passwords, which have no shape to know them by.
fn is_local_settings(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_example = ["example", "sample", "template", "dist"].iter().any(|word| name.ends_with(word));
    name == ".env" || name.starts_with(".env.") && !is_example
}

/// A new file may well be one that the user forgot to ignore. For workers, whose remote keeps it, any edit counts.
pub(crate) fn refuse_secrets(
    Workshop { plumbing, broker, plan, .. }: &Workshop,
    start: &Start,
) -> Result<()> {
    let Some(origin) = start.uncommitted() else { return Ok(()) };
    let (is_allowed, is_rule) =
        (Pattern::matcher(&plan.allowed_secrets)?, Pattern::matcher(&plan.protected)?);
    for (path, now) in plumbing.git.edits(&start.head, origin)? {
        let Some(now) = now.filter(|_| !is_allowed(&path)) else { continue };
        let earlier = plumbing.git.entry(&start.head, &path)?.map(|entry| entry.id);
        let versions = plumbing.git.read_files(&[earlier.unwrap_or_default(), now.id])?;
        let [before, after] = [0, 1].map(|index| versions[index].as_deref().unwrap_or_default());
        let (is_new, holds) =
            (versions[0].is_none() && !is_rule(&path), || broker.secrets.is_added(before, after));
        let fault = if start.fleet.is_some() && holds() {
            "holds a secret, which would be pushed for the workers"
        } else if is_new && (is_local_settings(&path) || holds()) {
            "may hold a secret, which every agent could read"
        } else {
            continue;
        };
        let hint = "have git ignore it, or add it to `runtime.secrets.allowed_files`";
        return Err(refuse(format!("your uncommitted {path:?} {fault}"), hint));
    }
    Ok(())
}
