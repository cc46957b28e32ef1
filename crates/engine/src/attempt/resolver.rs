//! Fills in the values that a plan left open.

use anyhow::{Result, ensure};
use wavelock_core::{Node, RelPath, Run, Script, Template, Value};

use crate::flow::Values;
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

    pub(crate) fn value(&self, value: &Value) -> Result<String> {
        let Workshop { files, input, plumbing, .. } = self.workshop;
        Values { run: self.run, files, input, git: Some(&plumbing.git) }.of(self.node, value)
    }
}

/// A value as the journal has it.
pub(crate) fn value_of(run: &Run, node: &Node, files: &RunFiles, value: &Value) -> Result<String> {
    Values { run, files, input: &run.start().input, git: None }.of(node, value)
}
