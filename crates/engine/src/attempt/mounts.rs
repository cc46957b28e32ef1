//! The parts of the project that a step with mounts is shown.

use anyhow::{Context, Result};
use wavelock_core::plan::{Mount, Workspace};
use wavelock_core::{RelPath, Value};

use super::{PlacedMount, Resolver};

impl Resolver<'_> {
    /// None for the whole project.
    pub(crate) fn mounts(&self) -> Result<Vec<PlacedMount>> {
        let Workspace::Mounts(mounts) = &self.node.step.workspace else { return Ok(Vec::new()) };
        let place = |Mount { source, only, target, writable }: &Mount| {
            // A pipeline that is run by itself has no caller to make the list.
            let only = only.as_ref().filter(|list| {
                !matches!(list, Value::Artifact { step, .. } if self.run.known_as(self.node, step).is_none())
            });
            let only = only.map(|list| self.listed_files(list).context("`subset_from` has no usable list"));
            let (source, only) = (self.path(source)?, only.transpose()?);
            Ok(PlacedMount { source, only, target: target.clone(), writable: *writable })
        };
        mounts.iter().map(place).collect()
    }

    /// A path that leaves the project is dropped.
    fn listed_files(&self, list: &Value) -> Result<Vec<RelPath>> {
        let text = self.value(list)?;
        // A placeholder has no list unless a schema requires one.
        let otherwise = if self.run.start().simulated { "[]" } else { "" };
        let json = wavelock_formats::schema::json_in(&text).unwrap_or(otherwise);
        let listed: Vec<serde_json::Value> = serde_json::from_str(json).context("it is not a JSON array")?;
        Ok(listed.iter().filter_map(|path| RelPath::new(path.as_str()?).ok()).collect())
    }
}
