//! The gate of an agent that builds something.

use serde::{Deserialize, Serialize};

use super::markers::{Claim, Markers};
use super::{Consequence, Facts, Objection, Ruling, require};
use crate::RelPath;

/// The keys of an exit contract, each with its values from the weakest up.
pub const SCALES: [(&str, &[&str]); 4] = [
    ("completion", &["contract", "integrated", "authoritative", "live"]),
    ("durability", &["none", "ephemeral", "durable"]),
    ("proof", &["unit", "integration", "live"]),
    ("doc-impact", &["none", "owned", "shared-plan"]),
];

/// A value from each of [`SCALES`], in that order.
pub type ExitContract = [String; 4];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Undertaking {
    pub contract: Option<ExitContract>,
    pub components: Vec<Component>,
    pub deliverables: Vec<RelPath>,
    pub proof_artifacts: Vec<RelPath>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Component {
    pub id: String,
    pub level: String,
    /// Other agents must report it too.
    pub is_shared: bool,
}

impl Undertaking {
    pub(super) fn judge(&self, markers: &Markers, facts: &Facts) -> Ruling {
        if let Some(contract) = &self.contract {
            meets(contract, markers)?;
        }
        for component in &self.components {
            component.judge(markers).map_err(|objection| match (&self.contract, component.is_shared) {
                (Some(_), _) => objection,
                (None, true) => Objection::new("shared-component-sibling-pending", objection.detail),
                (None, false) => Objection::new("component-promotion-gap", objection.detail),
            })?;
        }
        let files =
            [(&self.deliverables, "missing-deliverable"), (&self.proof_artifacts, "missing-proof-artifact")];
        for (paths, code) in files {
            for path in paths {
                let detail = format_args!("`{path}` does not exist, or git ignores it");
                require(facts.content(path).is_some(), code, detail)?;
            }
        }
        if facts.is_idle && (self.contract.is_some() || !self.components.is_empty()) {
            let detail = "the agent claims that its work is done, and changed none of its files";
            return Err(Objection { consequence: Consequence::Hold, ..Objection::new("no-change", detail) });
        }
        let last = ["wave-proof", "infra-status", "deploy-status"].map(|kind| markers.all(kind).next_back());
        let stated = last.into_iter().flatten().chain(markers.all("wave-gap").take(10));
        Ok(stated.map(ToString::to_string).collect::<Vec<_>>().join("; "))
    }
}

fn meets(contract: &ExitContract, markers: &Markers) -> Result<(), Objection> {
    let reaches = |claim: &Claim<'_>, key: &str, index: usize, code: &str| {
        let ((name, scale), needed) = (SCALES[index], &contract[index]);
        let is_enough = scale[..=claim.rank(key, scale)?].contains(&needed.as_str());
        require(is_enough, code, format_args!("the contract asks for {name} `{needed}`: {claim}"))
    };
    let proof = markers.last("wave-proof", "missing-wave-proof")?;
    require(proof.is_met()?, "wave-proof-gap", &proof)?;
    for (index, code) in ["completion-gap", "durability-gap", "proof-level-gap"].into_iter().enumerate() {
        reaches(&proof, SCALES[index].0, index, code)?;
    }
    reaches(&markers.last("wave-doc-delta", "missing-doc-delta")?, "state", 3, "doc-impact-gap")
}

impl Component {
    fn judge(&self, markers: &Markers) -> Result<(), Objection> {
        let (Self { id, level, .. }, code) = (self, "missing-wave-component");
        let marker = markers.all("wave-component").rfind(|marker| marker.get("component") == id);
        let missing = || Objection::new(code, format!("there is no `[wave-component]` line for `{id}`"));
        let claim = Claim { marker: marker.ok_or_else(missing)?, code };
        let detail = format_args!("`{id}` must reach exactly `{level}`: {claim}");
        require(claim.marker.get("level") == level, "component-level-mismatch", detail)?;
        require(claim.is_met()?, "component-gap", &claim)
    }
}

pub(super) fn infrastructure(markers: &Markers) -> Result<(), Objection> {
    let Some(marker) = markers.all("infra-status").next_back() else { return Ok(()) };
    let state = marker.get("state");
    let is_sound = ["conformant", "setup-required", "setup-in-progress"].contains(&state)
        || ["action-required", "action-approved", "action-complete"].contains(&state);
    require(is_sound, &format!("infra-{state:.40}"), marker)
}
