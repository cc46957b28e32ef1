//! Fills in the values that a plan left open.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use wavelock_core::{Node, Pattern, Policy, RelPath, Run, Script, Template, Value};

use crate::flow::Values;
use crate::journal::RunFiles;
use crate::text::head;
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

    pub(crate) fn list(&self, template: &Template) -> Result<Vec<String>> {
        let text = self.text(template)?;
        serde_json::from_str(&text).with_context(|| {
            let text = head(&self.workshop.broker.secrets.mask_text(&text), 200);
            format!("this is not a JSON array of strings: {text}")
        })
    }

    /// The step's policy, narrowed to the paths that it is confined to. A merge gets those of the steps before it.
    pub(crate) fn policy(&self) -> Result<Policy> {
        let mut policy = self.node.step.policy.clone();
        if policy.confined_to.take().is_none() {
            return Ok(policy);
        }
        let mut listers = vec![self.node];
        if self.node.is_merge() {
            listers = self.run.leading_to(&self.node.key);
            listers.retain(|node| node.is_completed() && !node.is_merge());
        }
        let mut listed = BTreeSet::new();
        for node in listers {
            if let Some(list) = &node.step.policy.confined_to {
                listed.extend(
                    Resolver { node, ..*self }.list(list).context("`confine_to` has no usable list")?,
                );
            }
        }
        let is_in_scope = Pattern::matcher(&policy.write)?;
        let paths = listed.iter().filter_map(|path| RelPath::new(path.trim()).ok());
        policy.write =
            paths.filter(|path| is_in_scope(path.as_ref())).map(|path| Pattern::literal(&path)).collect();
        Ok(policy)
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
