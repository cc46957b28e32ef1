//! Finds the links that a step's output gives the run's summary.

use anyhow::{Context, Result};
use serde_json::Value as Json;
use wavelock_core::event::Activity;
use wavelock_core::plan::LinkSource;
use wavelock_core::{Link, Output, RelPath};
use wavelock_formats::schema::value_in;

use super::values::bare;
use crate::attempt::Resolver;
use crate::broker::Reporter;
use crate::journal::RunFiles;
use crate::text::head;

const MAX_LINKS: usize = 200;

pub(crate) struct Links(Vec<(LinkSource, RelPath)>);

impl Links {
    pub(crate) fn new(resolver: &Resolver) -> Self {
        let place = |source: &LinkSource| Some((source.clone(), resolver.path(&source.file).ok()?));
        Self(resolver.node.step.links.iter().filter_map(place).collect())
    }

    /// One that cannot be found is only a warning.
    pub(crate) fn add_to(&self, output: &mut Output, files: &RunFiles, reporter: &Reporter) {
        for (source, path) in &self.0 {
            match read(source, path, output, files) {
                Ok(links) => output.links.extend(links),
                Err(error) => {
                    reporter(Activity::Notice(format!("warning: no outcome `{}`: {error:#}", source.label)))
                }
            }
        }
    }
}

fn read(source: &LinkSource, path: &RelPath, output: &Output, files: &RunFiles) -> Result<Vec<Link>> {
    let declared = output.artifacts.values().find(|artifact| artifact.path.as_ref() == Some(path));
    let digest = declared.map(|artifact| &artifact.digest).or(output.subjects.get(path));
    let digest = digest.with_context(|| format!("`{path}` was not written"))?;
    let line = |text: &str| head(text, 500).replace(char::is_control, " ");
    let link =
        |label: &str, url: &str| Link { kind: source.kind.clone(), label: line(label), url: line(url) };
    let Some(target_at) = &source.target_at else { return Ok(vec![link(&source.label, path.as_str())]) };

    let content = files.read(digest)?;
    let json = value_in::<Json>(&String::from_utf8_lossy(&content));
    let json = json.with_context(|| format!("`{path}` is not JSON"))?;
    let at = |pointer: &str, place: usize| {
        json.pointer(&pointer.replacen("/*", &format!("/{place}"), 1))
            .filter(|found| !found.is_null())
            .map(bare)
    };
    let nothing = || format!("`{path}` has nothing at `{target_at}`");
    let count = match target_at.split_once("/*") {
        Some((list, _)) => json.pointer(list).and_then(Json::as_array).with_context(nothing)?.len(),
        None => 1,
    };
    let nth = |place| {
        let label = source.label_at.as_ref().and_then(|pointer| at(pointer, place));
        Ok(link(label.as_ref().unwrap_or(&source.label), &at(target_at, place).with_context(nothing)?))
    };
    (0..count.min(MAX_LINKS)).map(nth).collect()
}
