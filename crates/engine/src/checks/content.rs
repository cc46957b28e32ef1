//! Checks on a file that a step produced.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::Evidence;
use wavelock_core::plan::{CheckKind, Subject};
use wavelock_core::{Digest, Files, Node, RelPath, Run, Template, flows};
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
        Self::of(resolver.run, resolver.node, kind, |path| resolver.path(path))
    }

    fn of(
        run: &Run,
        node: &Node,
        kind: &CheckKind,
        place: impl Fn(&Template) -> Result<RelPath>,
    ) -> Result<Self> {
        let (schema, is_specification) = match kind {
            CheckKind::JsonSchema { schema, .. } => (Some(schema), false),
            CheckKind::MarkdownSpec { schema, .. } => (schema.as_ref(), true),
            _ => (None, false),
        };
        let output = node.output.as_ref().context("there is no work to check")?;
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
                let path = place(path)?;
                (format!("`{path}`"), output.subjects.get(&path).cloned(), Some(path))
            }
        };
        let schema = schema.map(|schema| run.plan().texts[schema].clone());
        Ok(Self { name, content, schema, is_specification, path })
    }

    /// The content as it was read, or what is wrong with it.
    fn judge(&self, content: Option<Vec<u8>>) -> Result<Vec<u8>, Verdict> {
        let failed = |how: &str| Verdict::Failed(format!("{} {how}", self.name));
        let mut content = content.ok_or_else(|| failed("was not written"))?;
        if self.is_specification {
            let read = schema::specification(&String::from_utf8_lossy(&content)).ok_or_else(|| {
                failed("is not a specification: it needs a `# Title` and a section such as `## User Stories`")
            })?;
            content = format!("{read:#}\n").into();
        }
        match self.schema.as_ref().map(|schema| schema::validate(schema, &content)) {
            Some(Err(_)) if let Some(message) = self.own_message() => Err(Verdict::Failed(message)),
            Some(Err(faults)) => Err(failed(&format!("does not fit its schema:\n{}", faults.join("\n")))),
            None if content.is_empty() => Err(failed("is empty")),
            _ => Ok(content),
        }
    }

    /// What the schema's author would have said in place of the faults.
    fn own_message(&self) -> Option<String> {
        let schema: serde_json::Value = serde_json::from_str(self.schema.as_ref()?).ok()?;
        schema["errorMessage"].as_str().map(String::from)
    }

    pub(super) fn run(&self, workshop: &Workshop) -> Result<Judged> {
        let stored = self.content.as_ref().map(|digest| workshop.files.read(digest)).transpose()?;
        let content = match self.judge(stored) {
            Ok(content) => content,
            Err(verdict) => return Ok(verdict.into()),
        };
        let beside = self.path.as_ref().filter(|path| self.is_specification && flows(path.as_ref()));
        let Some(path) = beside else { return Ok(Verdict::Passed.into()) };
        let path =
            RelPath::new(&std::path::Path::new(path.as_str()).with_extension("json").to_string_lossy())?;
        let saved = Evidence::saying(format!("saved as `{path}`"));
        let derived = Files::from([(path, workshop.files.store(&content)?)]);
        Ok(Judged { verdict: Verdict::Passed, evidence: Some(Evidence { derived, ..saved }) })
    }
}

impl super::Check {
    /// The verdict of a check on a file, without a repository. Nothing if `read` lacks the file, or for any other check.
    pub(crate) fn on_stored(
        run: &Run,
        node: &Node,
        kind: &CheckKind,
        read: impl Fn(&Digest) -> Option<Vec<u8>>,
    ) -> Option<Verdict> {
        if !matches!(
            kind,
            CheckKind::JsonSchema { .. } | CheckKind::NonEmptyFile { .. } | CheckKind::MarkdownSpec { .. }
        ) {
            return None;
        }
        let place = |path: &Template| Ok(RelPath::new(&path.as_literal().context("the path is not fixed")?)?);
        let check = ContentCheck::of(run, node, kind, place).ok()?;
        let content = match &check.content {
            Some(digest) => Some(read(digest)?),
            None => None,
        };
        Some(check.judge(content).err().unwrap_or(Verdict::Passed))
    }
}
