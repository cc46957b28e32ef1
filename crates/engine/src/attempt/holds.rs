//! Changes that a step may make, but that wait for a person: lifted protections, and exceptions.

use std::path::Path;

use anyhow::Result;
use wavelock_core::approval::{Hold, HoldKind};
use wavelock_core::{Breach, Pattern, Policy, RelPath, WriteRules};

use super::spec::Attempt;
use crate::text::head;
use crate::untrusted::Untrusted;
use crate::workshop::Workshop;

/// Where an agent asks for an exception, one `PATH: reason` a line.
pub(crate) const EXCEPTIONS: &str = "/run/wave/exceptions";

/// More than a few is a different task, not an exception.
const MAX_EXCEPTIONS: usize = 20;

/// The files outside its scope that an agent has asked to write, with its reasons.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Exceptions(Vec<(RelPath, String)>);

impl Exceptions {
    pub(crate) fn file_in(scratch: &Path) -> std::path::PathBuf {
        scratch.join("exceptions")
    }

    pub(crate) fn read(scratch: &Path, policy: &Policy) -> Self {
        let asked = Untrusted::new(scratch).read(Path::new("exceptions")).ok().flatten();
        let asked = String::from_utf8_lossy(&asked.unwrap_or_default()).into_owned();
        let parse = |line: &str| {
            let (path, reason) = line.split_once(": ")?;
            Some((RelPath::new(path.trim()).ok()?, reason.trim().into()))
        };
        Self(asked.lines().filter_map(parse).take(MAX_EXCEPTIONS).collect()).within(policy)
    }

    /// A step that may write nothing gets none: a reviewer cannot ask its way into repairing.
    pub(super) fn within(self, policy: &Policy) -> Self {
        let allowed = self.0.into_iter().filter(|(path, _)| !policy.write.is_empty() && !path.is_root());
        Self(allowed.take(MAX_EXCEPTIONS).collect())
    }

    /// Deny rules and protected paths still beat them.
    pub(crate) fn widen(&self, policy: &Policy) -> Policy {
        let mut policy = policy.clone();
        policy.write.extend(self.0.iter().map(|(path, _)| Pattern::literal(path)));
        policy
    }

    /// The holds on what the attempt has committed. `own` are its rules without any exception.
    pub(super) fn holds(
        &self,
        workshop: &Workshop,
        attempt: &Attempt,
        commit: &str,
        own: impl Fn(&Path) -> Option<Breach>,
    ) -> Result<Vec<Hold>> {
        if self.0.is_empty() && attempt.policy.lifted.is_empty() {
            return Ok(Vec::new());
        }
        let guarded = WriteRules::new(&Policy::default(), &attempt.setting.protected, Vec::new())?;
        let (mut protected, mut excepted) = (Vec::new(), Vec::new());
        for (path, entry) in workshop.plumbing.git.edits(&attempt.setting.work.commit, commit)? {
            let change = format!("{} {}", if entry.is_some() { "wrote" } else { "deleted" }, path.display());
            if guarded.judge(&[&path]) == Some(Breach::Protected) {
                protected.push(change);
            } else if own(&path).is_some() {
                let reason =
                    self.0.iter().find(|(asked, _)| path.starts_with(asked)).map_or("", |(_, reason)| reason);
                excepted.push(format!(
                    "{change}, because: {}",
                    head(&workshop.broker.secrets.mask_text(reason), 500)
                ));
            }
        }
        let holds = [(HoldKind::Protected, protected), (HoldKind::Exception, excepted)];
        Ok(holds
            .into_iter()
            .filter(|(_, details)| !details.is_empty())
            .map(|(kind, details)| Hold { kind, details })
            .collect())
    }
}
