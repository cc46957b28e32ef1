//! The gates of the roles that judge others' work.

use std::collections::BTreeMap;

use super::markers::Markers;
use super::report::{addition, first_word, last_verdict, missing_section, section};
use super::{Facts, Objection, Ruling, require};
use crate::RelPath;

pub const SECURITY_SECTIONS: [&str; 6] = [
    "Threat Model",
    "Risky Surfaces",
    "Findings",
    "Required Approvals",
    "Requested Fixes",
    "Final Disposition",
];

pub const DIMENSIONS: [&str; 5] = ["architecture", "integration", "durability", "live", "docs"];

pub(super) fn design(report: &RelPath, markers: &Markers, facts: &Facts) -> Ruling {
    let claim = markers.last("wave-design", "missing-wave-design")?;
    let state = claim.choice("state", &["ready-for-implementation", "needs-clarification", "blocked"])?;
    let exists = facts.content(report).is_some_and(|packet| !packet.trim().is_empty());
    require(exists, "missing-design-packet", format_args!("`{report}` is missing or empty"))?;
    require(state == "ready-for-implementation", &format!("design-{state}"), &claim)?;
    Ok(claim.to_string())
}

pub(super) fn security(report: &RelPath, markers: &Markers, facts: &Facts) -> Ruling {
    let claim = markers.last("wave-security", "missing-wave-security")?;
    let state = claim.choice("state", &["clear", "concerns", "blocked"])?;
    // Before the report's form: asking again must not give a refusal the chance to soften.
    if state == "blocked" {
        return Err(Objection::refusal("security-blocked", claim.to_string()));
    }
    let open = claim.count("findings")?.max(claim.count("approvals")?);
    if let Some(section) =
        missing_section(addition(report, facts, "missing-security-report")?, &SECURITY_SECTIONS)
    {
        let detail =
            format!("`{report}` lacks `{section}`; it needs, in order: {}", SECURITY_SECTIONS.join(", "));
        return Err(Objection::new("invalid-security-report", detail));
    }
    let detail = format_args!("`clear` means that nothing is open: {claim}");
    require(state != "clear" || open == 0, "invalid-security-clear-state", detail)?;
    let wanted = section(
        addition(report, facts, "missing-security-report")?,
        SECURITY_SECTIONS[3],
        SECURITY_SECTIONS[4],
    );
    Ok(if state == "clear" {
        claim.to_string()
    } else {
        format!("{claim}; required approvals: {wanted:.4000}")
    })
}

pub(super) fn integration(markers: &Markers) -> Ruling {
    let claim = markers.last("wave-integration", "missing-wave-integration")?;
    if claim.choice("state", &["ready-for-doc-closure", "needs-more-work"])? == "needs-more-work" {
        return Err(Objection::refusal("integration-needs-more-work", claim.to_string()));
    }
    for key in ["blockers", "conflicts"] {
        if claim.count(key)? > 0 {
            return Err(Objection::refusal(format!("integration-ready-with-{key}"), claim.to_string()));
        }
    }
    Ok(claim.to_string())
}

pub(super) fn documentation(
    matrix: &RelPath,
    levels: &BTreeMap<String, String>,
    markers: &Markers,
    facts: &Facts,
) -> Ruling {
    let claim = markers.last("wave-doc-closure", "missing-doc-closure")?;
    require(
        claim.choice("state", &["closed", "no-change", "delta"])? != "delta",
        "doc-closure-open",
        &claim,
    )?;
    let text = facts.content(matrix).unwrap_or_default().trim_start_matches('\u{feff}');
    let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    for (id, level) in levels {
        let is = |text: &str, wanted: &str| text.trim().eq_ignore_ascii_case(wanted);
        let mut components = json["components"].as_object().into_iter().flatten();
        let current =
            components.find(|(name, _)| is(name, id)).and_then(|(_, it)| it["currentLevel"].as_str());
        let detail = format_args!("`{matrix}` must be JSON that gives `{id}` the `currentLevel` `{level}`");
        require(current.is_some_and(|current| is(current, level)), "component-current-level-stale", detail)?;
    }
    Ok(claim.to_string())
}

pub(super) fn final_review(report: &RelPath, markers: &Markers, facts: &Facts) -> Ruling {
    let added = addition(report, facts, "missing-cont-qa-report");
    let written = added.as_ref().ok().and_then(|text| last_verdict(text));
    let spoken = markers.all("wave-verdict").next_back().map(|marker| first_word(marker.get("")).into());
    let verdicts: Vec<String> = written.into_iter().chain(spoken).collect();
    for verdict in &verdicts {
        let code = match verdict.as_str() {
            "concerns" | "hold" => "cont-qa-concerns",
            "blocked" | "fail" => "cont-qa-blocked",
            _ => continue,
        };
        return Err(Objection::refusal(code, format!("the last verdict is {}", verdict.to_uppercase())));
    }
    let gate = markers.last("wave-gate", "missing-wave-gate")?;
    for dimension in DIMENSIONS {
        let value = gate.choice(dimension, &["pass", "concerns", "blocked", "gap"])?;
        if value != "pass" {
            return Err(Objection::refusal(format!("gate-{dimension}-{value}"), gate.to_string()));
        }
    }
    added?;
    let passes = !verdicts.is_empty() && verdicts.iter().all(|verdict| verdict == "pass");
    let detail = format_args!("`{report}` must end with `Verdict: PASS`, `CONCERNS` or `BLOCKED`");
    require(passes, "missing-cont-qa-verdict", detail)?;
    Ok(format!("PASS; {gate}"))
}
