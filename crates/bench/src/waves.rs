//! A project with one Markdown wave, which wave-orchestration can run too.

use anyhow::Result;
use serde_json::json;

use crate::project::Project;

const MATRIX: &str = "docs/plans/component-cutover-matrix.json";
const PLANS: [&str; 4] = ["current-state", "master-plan", "migration", "component-cutover-matrix"];

/// Each role's id, name, work and last words.
pub(crate) const CLOSURE: [[&str; 4]; 5] = [
    [
        "E0",
        "cont-eval",
        "echo measured > reviews/cont-eval.md",
        "[wave-eval] state=satisfied targets=1 benchmarks=1 regressions=0 target_ids=pace benchmark_ids=quick",
    ],
    [
        "S1",
        "security",
        "printf '## %s\\nnone\\n' 'Threat Model' 'Risky Surfaces' Findings 'Required Approvals' 'Requested Fixes' 'Final Disposition' > reviews/security.md",
        "[wave-security] state=clear findings=0 approvals=0",
    ],
    [
        "A8",
        "integration",
        "echo fits > reviews/integration.md",
        "[wave-integration] state=ready-for-doc-closure claims=0 conflicts=0 blockers=0",
    ],
    [
        "A9",
        "documentation",
        "echo landed >> docs/plans/current-state.md; sed -i '/currentLevel/s/inventoried/repo-landed/' docs/plans/*.json",
        "[wave-doc-closure] state=closed paths=docs/plans/current-state.md",
    ],
    [
        "A0",
        "cont-qa",
        "echo 'Verdict: PASS' > reviews/cont-qa.md",
        "[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass",
    ],
];

const PROOF: &str = "[wave-proof] completion=integrated durability=durable proof=integration state=met\\n\
    [wave-doc-delta] state=none\\n[wave-component] component=parts level=repo-landed state=met";

fn agent(title: &str, sections: &str, work: &str, words: &str, owned: &[String]) -> String {
    let owned: String = owned.iter().map(|path| format!("- {path}\n")).collect();
    format!(
        "## Agent {title}\n\n{sections}\n\n### Prompt\n\n```text\nDO: mkdir -p src reviews; {work}; SAY='{words}'\n\n\
         File ownership (only touch these paths):\n{owned}```\n\n"
    )
}

pub(crate) fn write(project: &Project, builders: usize) -> Result<()> {
    let mut text = "# Wave 0 - Parts\n\n**Commit message**: `Make the parts`\n\n## Component promotions\n\n\
        - parts: repo-landed\n\n## Eval targets\n\n\
        - id: pace | selection: pinned | benchmarks: quick | objective: keep pace | threshold: as before\n\n"
        .to_string();
    for n in 1..=builders {
        let file = format!("src/part{n}.txt");
        let sections = format!(
            "### Exit contract\n\n- completion: integrated\n- durability: durable\n- proof: integration\n\
             - doc-impact: none\n\n### Components\n\n- parts\n\n### Deliverables\n\n- {file}"
        );
        text +=
            &agent(&format!("B{n}: Part {n}"), &sections, &format!("echo made >> {file}"), PROOF, &[file]);
    }
    let plans = PLANS.map(|name| format!("docs/plans/{name}.md"));
    for [id, role, work, words] in CLOSURE {
        let file = format!("docs/agents/wave-{role}-role.md");
        project.write(&file, &format!("## Standing prompt\n\n```text\nYou see to {role}.\n```\n"))?;
        let owned = if id == "A9" {
            [&plans[..], &[MATRIX.into()]].concat()
        } else {
            vec![format!("reviews/{role}.md")]
        };
        text +=
            &agent(&format!("{id}: {role}"), &format!("### Role prompts\n\n- {file}"), work, words, &owned);
    }
    plans.iter().try_for_each(|path| project.write(path, "A plan.\n"))?;
    project.write("docs/plans/waves/wave-0.md", &text)?;
    project.write(".gitignore", ".tmp/\n.vscode/\n")?;
    let parts = json!({"currentLevel": "inventoried", "promotions": [{"wave": 0, "target": "repo-landed"}]});
    let validation = json!({"requiredPromptReferences": [], "requireIntegrationStewardFromWave": 0});
    let files = [
        (
            "wave.config.json",
            json!({"executors": {"default": "claude"}, "waveControl": {"enabled": false}, "validation": validation}),
        ),
        (".wave/project-profile.json", json!({"schemaVersion": 1, "defaultTerminalSurface": "tmux"})),
        (MATRIX, json!({"levels": ["inventoried", "repo-landed"], "components": {"parts": parts}})),
        (
            "docs/context7/bundles.json",
            json!({"defaultBundle": "none", "bundles": {"none": {"libraries": []}}}),
        ),
        ("docs/evals/benchmark-catalog.json", json!({"families": {"all": {"benchmarks": {"quick": {}}}}})),
    ];
    files.into_iter().try_for_each(|(path, content)| project.write_json(path, content))
}
