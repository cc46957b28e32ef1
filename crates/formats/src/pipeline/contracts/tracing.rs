//! The contracts that follow what a step says to where it comes from.

use std::time::Duration;

use wavelock_core::Value;
use wavelock_core::plan::{CheckKind, Coverage, Listing, Mentions, Subject};

use super::changes;
use crate::pipeline::compiler::Compiler;
use crate::pipeline::templates::Scope;
use crate::pipeline::variables::pointer;
use crate::yaml::Node;

impl Compiler<'_> {
    pub(super) fn findings(&mut self, node: &Node, scope: &Scope) -> Option<CheckKind> {
        let report = node.get("report").text().map(String::from);
        Some(CheckKind::Findings { artifact: self.own_artifact(node, scope)?, report })
    }

    pub(super) fn citations(&mut self, node: &Node, scope: &Scope, timeout: Duration) -> Option<CheckKind> {
        Some(CheckKind::Citations { artifact: self.own_artifact(node, scope)?, timeout })
    }

    pub(super) fn coverage(&mut self, node: &Node, scope: &Scope) -> Option<CheckKind> {
        let (every, named_by) = (node.get("every"), node.get("named_by"));
        if !every.is_set() || named_by.is_set() == node.get("glob").is_set() {
            let message = "a `coverage` contract needs `every`, and either `named_by` or `glob`";
            self.errors.add(&node.span, message, "name each list as in `plan.stories.items[*].id`");
            return None;
        }
        let (every, changes) = (self.listing(every, scope), changes::source_diff(node));
        let mentions = match named_by.is_set() {
            true => Mentions::Lists(
                named_by.items().iter().filter_map(|list| self.listing(list, scope)).collect(),
            ),
            false => Mentions::Changes { files: changes.files, exclude: changes.exclude },
        };
        let is_ordered = node.get("earlier").is_true();
        if is_ordered && !named_by.is_set() {
            self.errors.add(&node.get("earlier").span, "files have no order", "remove it, or use `named_by`");
        }
        Some(CheckKind::Coverage(Box::new(Coverage { every: every?, mentions, is_ordered })))
    }

    fn own_artifact(&mut self, node: &Node, scope: &Scope) -> Option<String> {
        let Subject::Artifact(name) = self.subject(node, scope)? else {
            let suggestion = "declare it in `output_artifacts`";
            self.errors.add(&node.get("source").span, "this file is no artifact of the step", suggestion);
            return None;
        };
        Some(name)
    }

    fn listing(&mut self, node: &Node, scope: &Scope) -> Option<Listing> {
        let (written, id) = (node.text()?, self.graph.steps[scope.step].id);
        let (step, artifact, pointer) = match written.strip_prefix(&format!("{id}.")) {
            Some(rest) => {
                let (name, path) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                self.errors.keep(self.outputs[scope.step].named(name, id, &node.span))?;
                (None, name.into(), pointer(path))
            }
            None => {
                let Value::Artifact { step, name, pointer } = self.dotted_artifact(node, scope)? else {
                    return None;
                };
                (Some(step), name, pointer)
            }
        };
        Some(Listing { written: written.into(), step, artifact, pointer: pointer.unwrap_or_default() })
    }
}
