//! Checks on a file that a step produced.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::Evidence;
use wavelock_core::plan::{CheckKind, Subject};
use wavelock_core::{Digest, Files, RelPath, flows};
use wavelock_formats::schema;

use super::Judged;
use crate::attempt::Resolver;
use crate::workshop::Workshop;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ContentCheck {
    name: String,
    content: Option<Digest>,
    /// Without one, the content only has to be there.
    schema: Option<String>,
    /// The content is Markdown, and the schema is for what is read from it.
    is_specification: bool,
    path: Option<RelPath>,
}

impl ContentCheck {
    pub(super) fn new(resolver: &Resolver, kind: &CheckKind) -> Result<Self> {
        let (schema, is_specification) = match kind {
            CheckKind::JsonSchema { schema, .. } => (Some(schema), false),
            CheckKind::MarkdownSpec { schema, .. } => (schema.as_ref(), true),
            _ => (None, false),
        };
        let output = resolver.node.output.as_ref().context("there is no work to check")?;
        let (name, content, path) = match kind.subject().context("this check reads no file")? {
            Subject::Artifact(name) => {
                let artifact = output.artifacts.get(name);
                let name =
                    match artifact.and_then(|artifact| Some((artifact.path.as_ref()?, artifact.written))) {
                        Some((path, true)) => format!("`{path}`"),
                        Some((path, false)) => {
                            format!("the final message, taken because `{path}` was not written,")
                        }
                        None => format!("artifact `{name}`"),
                    };
                (
                    name,
                    artifact.map(|artifact| artifact.digest.clone()),
                    artifact.and_then(|artifact| artifact.path.clone()),
                )
            }
            Subject::File(path) => {
                let path = resolver.path(path)?;
                (format!("`{path}`"), output.subjects.get(&path).cloned(), Some(path))
            }
        };
        let schema = schema.map(|schema| resolver.run.plan().texts[schema].clone());
        Ok(Self { name, content, schema, is_specification, path })
    }

    pub(super) fn run(&self, workshop: &Workshop) -> Result<Judged> {
        let failed = |how: &str| Ok(Verdict::Failed(format!("{} {how}", self.name)).into());
        let Some(digest) = &self.content else { return failed("was not written") };
        let mut content = workshop.files.read(digest)?;
        if self.is_specification {
            match schema::specification(&String::from_utf8_lossy(&content)) {
                Some(read) => content = format!("{read:#}\n").into(),
                None => {
                    return failed(
                        "is not a specification: it needs a `# Title` and a section such as `## User Stories`",
                    );
                }
            }
        }
        match self.schema.as_ref().map(|schema| schema::validate(schema, &content)) {
            Some(Err(faults)) => return failed(&format!("does not fit its schema:\n{}", faults.join("\n"))),
            None if content.is_empty() => return failed("is empty"),
            _ => {}
        }
        let beside = self.path.as_ref().filter(|path| self.is_specification && flows(path.as_ref()));
        let Some(path) = beside else { return Ok(Verdict::Passed.into()) };
        let path =
            RelPath::new(&std::path::Path::new(path.as_str()).with_extension("json").to_string_lossy())?;
        let saved = Evidence::saying(format!("saved as `{path}`"));
        let derived = Files::from([(path, workshop.files.store(&content)?)]);
        Ok(Judged { verdict: Verdict::Passed, evidence: Some(Evidence { derived, ..saved }) })
    }
}
