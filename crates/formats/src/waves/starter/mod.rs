//! What `wave init --waves` writes.

use serde_json::Value;

use crate::starter::Detected;

macro_rules! files {
    ($($path:literal: $file:literal,)*) => { [$(($path, include_str!($file))),*] };
}

/// Each file's path and content.
pub fn files(detected: &Detected) -> Vec<(&'static str, String)> {
    let files = files! {
        "wave.config.json": "config.json",
        "docs/plans/waves/wave-0.md": "wave.md",
        "docs/reference/repository-guidance.md": "guidance.md",
        "docs/research/agent-context-sources.md": "sources.md",
        "docs/plans/current-state.md": "current-state.md",
        "docs/plans/master-plan.md": "master-plan.md",
        "docs/plans/migration.md": "migration.md",
        "docs/plans/component-cutover-matrix.md": "matrix.md",
        "docs/plans/component-cutover-matrix.json": "matrix.json",
        "docs/context7/bundles.json": "bundles.json",
        "docs/evals/benchmark-catalog.json": "catalog.json",
        "skills/house-rules/skill.json": "skill.json",
        "skills/house-rules/SKILL.md": "skill.md",
        "docs/agents/wave-cont-qa-role.md": "roles/cont-qa.md",
        "docs/agents/wave-cont-eval-role.md": "roles/cont-eval.md",
        "docs/agents/wave-security-role.md": "roles/security.md",
        "docs/agents/wave-integration-role.md": "roles/integration.md",
        "docs/agents/wave-documentation-role.md": "roles/documentation.md",
        "docs/agents/wave-infra-role.md": "roles/infra.md",
        "docs/agents/wave-deploy-verifier-role.md": "roles/deploy-verifier.md",
        "docs/agents/wave-launcher-role.md": "roles/launcher.md",
        "docs/agents/wave-design-role.md": "roles/design.md",
    };
    let command = format!("\"testCommand\": {}", Value::from(detected.test_command.as_deref()));
    let install = detected.setup_command.as_deref().map(Value::from);
    let sandbox =
        install.map(|code| format!("  \"sandbox\": {{ \"setupCommand\": {code} }},\n")).unwrap_or_default();
    let (unset, set) = (
        "  \"validation\": {\n    \"testCommand\": null",
        format!("{sandbox}  \"validation\": {{\n    {command}"),
    );
    files.map(|(path, text)| (path, text.replace(unset, &set))).into()
}
