//! Fills in the values that a plan left open.

use anyhow::{Context, Result, ensure};
use wavelock_core::{Node, RelPath, Run, Script, Template, Value};

use crate::journal::RunFiles;
use crate::workshop::Workshop;

/// Linux refuses an environment variable of 128 KiB.
const MAX_SHELL_VALUE_BYTES: usize = 120 << 10;

/// A run as one of its steps sees it.
pub(crate) struct Resolver<'a> {
    pub(crate) run: &'a Run,
    pub(crate) node: &'a Node,
    pub(crate) workshop: &'a Workshop,
}

impl Resolver<'_> {
    pub(crate) fn text(&self, template: &Template) -> Result<String> {
        template.render(|value| self.value(value))
    }

    pub(crate) fn path(&self, template: &Template) -> Result<RelPath> {
        Ok(RelPath::new(&self.text(template)?)?)
    }

    pub(crate) fn variables(&self, script: &Script) -> Result<Vec<(String, String)>> {
        let variable = |(name, value): &(String, Value)| {
            let text = self.value(value)?;
            ensure!(
                text.len() <= MAX_SHELL_VALUE_BYTES && !text.contains('\0'),
                "a value in a script must be text of at most {} KiB; read a larger artifact from its file",
                MAX_SHELL_VALUE_BYTES >> 10
            );
            Ok((name.clone(), text))
        };
        script.values.iter().map(variable).collect()
    }

    fn value(&self, value: &Value) -> Result<String> {
        if *value == Value::Input {
            return Ok(self.workshop.input.clone());
        }
        value_of(self.run, self.node, &self.workshop.files, value)
    }
}

/// A value as the journal has it.
pub(crate) fn value_of(run: &Run, node: &Node, files: &RunFiles, value: &Value) -> Result<String> {
    let Value::Artifact { step, name, pointer } = value else {
        return Ok(run.start().value(value).unwrap_or_default());
    };
    let described = format!("artifact `{name}` of step `{step}`");
    let artifact =
        run.artifact(&node.key, step, name).with_context(|| format!("{described} was not produced"))?;
    let content = files.read(&artifact.digest)?;
    let content = String::from_utf8_lossy(&content);
    let Some(pointer) = pointer else { return Ok(content.trim().into()) };
    let json =
        wavelock_formats::schema::json_in(&content).with_context(|| format!("{described} is not JSON"))?;
    match serde_json::from_str::<serde_json::Value>(json)?.pointer(pointer).filter(|found| !found.is_null()) {
        Some(serde_json::Value::String(text)) => Ok(text.clone()),
        found => {
            found.map(ToString::to_string).with_context(|| format!("{described} has nothing at `{pointer}`"))
        }
    }
}
