//! Entries of `write` lists that cannot take effect.

use std::path::Path;

use wavelock_core::plan::Mount;
use wavelock_core::{Breach, Policy, RelPath, WriteRules};

use super::compiler::Compiler;
use super::owner::{Owner, Owners};
use super::workspace::through_mounts;
use crate::diagnostics::Diagnostic;
use crate::path_glob::FROM_ROOT;
use crate::yaml::Node;

impl Compiler<'_> {
    pub(super) fn note_claimed(&mut self, owners: &Owners<'_>, mounts: &[Mount]) {
        for entry in owners.iter().flat_map(Owner::write_lists).flat_map(Node::items) {
            let Some(text) = entry.text() else { continue };
            let Ok(path) = RelPath::new(text.trim_start_matches('/')) else { continue };
            if text.starts_with('/') && !mounts.iter().any(|mount| path.below(&mount.target).is_some()) {
                self.errors.add(&entry.span, format!("`{text}` is outside this step's workspace"), FROM_ROOT);
            } else {
                self.claimed.push((through_mounts(&path, mounts).unwrap_or(path), entry.span.clone()));
            }
        }
    }

    pub(super) fn refuse_protected_claims(&mut self) {
        if self.claimed.is_empty() {
            return;
        }
        let Ok(rules) = WriteRules::new(&Policy::default(), &self.plan.protected, Vec::new()) else { return };
        for (path, at) in &self.claimed {
            // Asking about a file below it spares a directory that only holds protected paths.
            if rules.judge(&[&Path::new(path.as_str()).join("*")]) == Some(Breach::Protected) {
                let what = format!("writing the protected path `{path}`");
                self.errors.push(&Diagnostic::unsupported(
                    at,
                    &what,
                    "remove it, and make that change yourself",
                ));
            }
        }
    }
}
