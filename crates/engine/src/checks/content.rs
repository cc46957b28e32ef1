//! Checks on a file that a step produced.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::Digest;
use wavelock_core::event::Verdict;
use wavelock_core::plan::Subject;

use crate::attempt::Resolver;
use crate::workshop::Workshop;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ContentCheck {
    name: String,
    content: Option<Digest>,
    /// Without one, the content only has to be there.
    schema: Option<String>,
}

impl ContentCheck {
    pub(super) fn new(resolver: &Resolver, subject: &Subject, schema: Option<&Digest>) -> Result<Self> {
        let output = resolver.node.output.as_ref().context("there is no work to check")?;
        let (name, content) = match subject {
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
                (name, artifact.map(|artifact| artifact.digest.clone()))
            }
            Subject::File(path) => {
                let path = resolver.path(path)?;
                (format!("`{path}`"), output.subjects.get(&path).cloned())
            }
        };
        Ok(Self { name, content, schema: schema.map(|schema| resolver.run.plan().texts[schema].clone()) })
    }

    pub(super) fn run(&self, workshop: &Workshop) -> Result<Verdict> {
        let name = &self.name;
        let Some(digest) = &self.content else {
            return Ok(Verdict::Failed(format!("{name} was not written")));
        };
        let content = workshop.files.read(digest)?;
        Ok(match self.schema.as_ref().map(|schema| wavelock_formats::schema::validate(schema, &content)) {
            Some(Err(faults)) => {
                Verdict::Failed(format!("{name} does not fit its schema:\n{}", faults.join("\n")))
            }
            None if content.is_empty() => Verdict::Failed(format!("{name} is empty")),
            _ => Verdict::Passed,
        })
    }
}
