//! Entries of `write` lists that name a protected path, or cannot take effect.

use std::path::PathBuf;

use wavelock_core::plan::{Mount, Step};
use wavelock_core::{Breach, Pattern, Policy, RelPath, Topic, WriteRules};

use super::compiler::Compiler;
use super::owner::{Owners, explain};
use super::workspace::through_mounts;
use crate::path_glob::{self, FROM_ROOT};
use crate::protected;
use crate::source::Span;
use crate::yaml::Node;

pub(super) struct Claim {
    step: String,
    /// As the step's scope has it.
    pattern: Pattern,
    /// From the project's root, wildcards and all.
    path: RelPath,
    at: Span,
    source: String,
}

impl Compiler<'_> {
    pub(super) fn note_claimed(&mut self, step: &str, owners: &Owners<'_>, mounts: &[Mount]) {
        for owner in owners {
            for entry in owner.write_lists().flat_map(Node::items) {
                let Some(text) = entry.text() else { continue };
                let Ok(path) = RelPath::new(text.trim_start_matches('/')) else { continue };
                if text.starts_with('/') && !mounts.iter().any(|mount| path.below(&mount.target).is_some()) {
                    self.errors.add(
                        &entry.span,
                        format!("`{text}` is outside this step's workspace"),
                        FROM_ROOT,
                    );
                } else if let Some(pattern) = path_glob::pattern(text) {
                    self.claimed.push(Claim {
                        step: step.into(),
                        pattern,
                        path: through_mounts(&path, mounts).unwrap_or(path),
                        at: entry.span.clone(),
                        source: owner.cite(entry),
                    });
                }
            }
        }
    }

    pub(super) fn lift_protected_claims(&mut self, steps: &mut [Step]) {
        if self.claimed.is_empty() {
            return;
        }
        let guarded = protected::patterns(&self.files.relied_on);
        let Ok(rules) = WriteRules::new(&Policy::default(), &guarded, Vec::new()) else { return };
        for Claim { step, pattern, path, at, source } in &self.claimed {
            if protected::is_never_lifted(path) {
                let message = format!("`{path}` vouches for changes, so no step may write it");
                self.errors.add(at, message, "remove it from `write`");
                continue;
            }
            let Ok(lifted) = Pattern::new(path.as_str()) else { continue };
            let fixed = path.as_str().split('/').take_while(|part| !part.contains(['*', '?', '[', '{']));
            // Asking about a file below it spares a directory that only holds protected paths.
            let below: PathBuf = fixed.chain(["*"]).collect();
            let is_named = rules.judge(&[&below]) == Some(Breach::Protected) || guarded.contains(&lifted);
            let Some(step) = steps.iter_mut().find(|other| other.id == *step) else { continue };
            let policy = &mut step.policy;
            // A denial of `Write` takes the entry away.
            let is_listed = policy.write.contains(pattern);
            let is_granted = is_listed || policy.write.contains(&Pattern::everything());
            if is_named && is_granted && !policy.lifted.contains(&lifted) {
                explain(
                    policy,
                    Topic::Write,
                    &format!("{path} is protected, so a change to it is held"),
                    source,
                );
                policy.write.extend((!is_listed).then(|| pattern.clone()));
                policy.lifted.push(lifted);
            }
        }
    }
}
