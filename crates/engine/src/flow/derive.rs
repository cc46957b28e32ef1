//! Makes an artifact out of others.

use anyhow::{Context, Result, bail};
use serde_json::Value as Json;
use wavelock_core::plan::Derive;
use wavelock_core::{Output, RelPath, StoredArtifact, Work, flows};
use wavelock_formats::schema::value_in;

use crate::attempt::Resolver;

pub(crate) fn derive(resolver: &Resolver, how: &Derive, work: Work) -> Result<Output> {
    let mut text = resolver.text(&how.from)?;
    if how.flattens {
        text = format!("{:#}\n", flatten(&text, how.key.as_deref())?);
    }
    let declared = resolver.node.step.artifacts.first().context("the step has no artifact")?;
    let path = declared.path.as_ref().map(|path| resolver.path(path)).transpose()?;
    let artifact = stored(resolver, &text, &declared.kind, path.clone())?;
    let mut output = Output::of(work);
    output.files.extend(path.filter(|path| flows(path.as_ref())).map(|path| (path, artifact.digest.clone())));
    output.artifacts.insert(declared.name.clone(), artifact);
    Ok(output)
}

/// An item that gave nothing adds nothing.
fn flatten(text: &str, key: Option<&str>) -> Result<Json> {
    let Some(Json::Array(elements)) = value_in(text) else { bail!("`merge_arrays` needs a JSON array") };
    let mut joined = Vec::new();
    for (mut element, number) in elements.into_iter().zip(1..).filter(|(element, _)| !element.is_null()) {
        match (key, &mut element) {
            (None, Json::Array(inner)) => joined.append(inner),
            (None, _) => joined.push(element),
            (Some(key), object) => {
                let inner = object.get_mut(key).and_then(Json::as_array_mut);
                joined.append(inner.with_context(|| format!("element {number} has no array under `{key}`"))?);
            }
        }
    }
    Ok(joined.into())
}

pub(super) fn stored(
    resolver: &Resolver,
    text: &str,
    kind: &str,
    path: Option<RelPath>,
) -> Result<StoredArtifact> {
    let text = resolver.workshop.broker.secrets.mask_text(text);
    let digest = resolver.workshop.files.store(text.as_bytes())?;
    Ok(StoredArtifact { digest, size: text.len() as u64, kind: kind.into(), path, written: true })
}
