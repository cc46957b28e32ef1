//! The `local` executor: a rehearsal in which every role makes placeholders and passing claims.

use wavelock_core::RelPath;
use wavelock_core::claims::{Claims, DIMENSIONS, SECURITY_SECTIONS, Target};
use wavelock_core::plan::Scene;

use super::member::Member;
use crate::scenario::write;
use crate::shell::quoted;

const NOTE: &str = "Simulated: no model did this.\n";

/// `matrix` is the matrix with the wave's promotions made.
pub(super) fn scene(member: &Member, claims: &[Claims], matrix: Option<&str>) -> Scene {
    let (mut run, mut say) = (vec!["set -e".to_owned()], vec![NOTE.to_owned()]);
    for claims in claims {
        let marker = match claims {
            Claims::Work(work) => {
                let owned = member.owned.iter().filter(|place| !place.is_dir && work.deliverables.is_empty());
                run.extend(claims.paths().into_iter().chain(owned.map(|place| &place.path)).map(placeholder));
                say.extend(
                    work.components.iter().map(|it| {
                        format!("[wave-component] component={} level={} state=met", it.id, it.level)
                    }),
                );
                let Some([completion, durability, proof, docs]) = &work.contract else { continue };
                format!(
                    "[wave-proof] completion={completion} durability={durability} proof={proof} state=met\n\
                     [wave-doc-delta] state={docs}"
                )
            }
            Claims::Design { report } => {
                run.push(placeholder(report));
                "[wave-design] state=ready-for-implementation decisions=0 assumptions=0 open_questions=0"
                    .into()
            }
            Claims::Evaluation(evaluation) => {
                run.push(write(&evaluation.report, ">>", &format!("\n{NOTE}")));
                let chosen = |target: &Target| if target.is_pinned { target.benchmarks.len() } else { 1 };
                let targets: Vec<_> = evaluation.targets.iter().map(|target| target.id.as_str()).collect();
                let benchmarks =
                    evaluation.targets.iter().flat_map(|target| &target.benchmarks[..chosen(target)]);
                let benchmarks = std::collections::BTreeSet::from_iter(benchmarks.map(|it| it.id.as_str()));
                format!(
                    "[wave-eval] state=satisfied targets={} benchmarks={} regressions=0 target_ids={} benchmark_ids={}",
                    targets.len(),
                    benchmarks.len(),
                    targets.join(","),
                    Vec::from_iter(benchmarks).join(","),
                )
            }
            Claims::Security { report } => {
                run.push(write(
                    report,
                    ">>",
                    &SECURITY_SECTIONS.map(|name| format!("\n## {name}\n\n{NOTE}")).concat(),
                ));
                "[wave-security] state=clear findings=0 approvals=0".into()
            }
            Claims::Integration { notes } => {
                run.extend(notes.iter().map(placeholder));
                "[wave-integration] state=ready-for-doc-closure claims=0 conflicts=0 blockers=0".into()
            }
            Claims::Documentation { matrix: path, levels } => {
                run.extend(matrix.filter(|_| !levels.is_empty()).map(|text| write(path, ">", text)));
                "[wave-doc-closure] state=closed".into()
            }
            Claims::FinalReview { report } => {
                run.push(write(report, ">>", &format!("\nVerdict: PASS - {NOTE}")));
                format!("[wave-gate] {}", DIMENSIONS.map(|name| format!("{name}=pass")).join(" "))
            }
        };
        say.push(marker);
    }
    Scene { run: run.join("\n"), say: say.join("\n"), ..Scene::default() }
}

/// Empty unless it is JSON or prose, so that it breaks no build.
fn placeholder(path: &RelPath) -> String {
    let content = match path.as_str().rsplit('.').next() {
        Some("json") => "{\"simulated\": true}\n",
        Some("md" | "txt") => NOTE,
        _ => "",
    };
    format!("[ -e {} ] || {{ {}; }}", quoted(&format!("./{path}")), write(path, ">", content))
}
