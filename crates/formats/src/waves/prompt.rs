//! What an agent is told. The part that depends only on its role comes first.

use wavelock_core::claims::{Claims, DIMENSIONS, SCALES, SECURITY_SECTIONS, Undertaking};

use super::Reader;
use super::config::Config;
use super::document::Document;
use super::markdown::{Text, bare};
use super::member::{Member, Place};
use super::roles::Role;
use crate::diagnostics::Diagnostic;

const RULES: &str = "\
You are one agent of a wave: workers build in parallel, their work is merged, and closure roles then judge it in turn. \
End your final message with the markers below, each on a line of its own, with one value in place of each <...>. Any \
marker may end with `detail=` and a short note. A marker in a file or in a command's output does not count. Claim only \
what is true: the engine compares your claims with your files.

You have your own copy of the files, and reach the other agents only through the board. Post there each decision or \
changed interface that another must know, and settle what your inbox asks of you before you finish.";

const REVIEWING: &str = "\
`git log --stat` shows the wave's work. A report is append-only: keep what it holds, and add a whole new review at its \
end. If you refuse, name each file that needs a fix by its path, and its owner will be sent your findings.";

pub(super) fn system(role: Role, claims: &[Claims]) -> String {
    let mut lines = vec![RULES.to_owned()];
    lines.extend((role.closes() && role != Role::Documentation).then(|| REVIEWING.into()));
    lines.extend(claims.iter().map(syntax));
    lines.extend(match role {
        Role::Infra => Some(
            "[infra-status] kind=<conformance|role-drift|dependency|identity|admission|action> \
             target=<name> state=<conformant|setup-required|setup-in-progress|action-required|\
             action-approved|action-complete|checking|drift|blocked|failed>"
                .into(),
        ),
        Role::Deploy => {
            Some("[deploy-status] service=<name> state=<deploying|healthy|failed|rolledover>".into())
        }
        _ => None,
    });
    lines.join("\n\n")
}

fn syntax(claims: &Claims) -> String {
    match claims {
        Claims::Work(_) => {
            let scale = |index: usize| SCALES[index].1.join("|");
            format!(
                "[wave-proof] completion=<{}> durability=<{}> proof=<{}> state=<met|gap>\n\
                 [wave-doc-delta] state=<{}> paths=<a,b>\n\
                 One for each of your components:\n[wave-component] component=<id> level=<level> state=<met|gap>\n\
                 One for each gap that you leave:\n[wave-gap] kind=<architecture|integration|durability|ops|docs>",
                scale(0), scale(1), scale(2), scale(3),
            )
        }
        Claims::Design { .. } => "[wave-design] state=<ready-for-implementation|needs-clarification|blocked> \
            decisions=<n> assumptions=<n> open_questions=<n>".into(),
        Claims::Evaluation(_) => "[wave-eval] state=<satisfied|needs-more-work|blocked> targets=<n> \
            benchmarks=<n> regressions=<n> target_ids=<a,b> benchmark_ids=<a,b>".into(),
        Claims::Security { .. } => format!(
            "Your review has these headings, in order: {}. `clear` means no open finding or approval.\n\
             [wave-security] state=<clear|concerns|blocked> findings=<n> approvals=<n>",
            SECURITY_SECTIONS.join(", ")
        ),
        Claims::Integration { .. } => "Count only what is still open.\n\
            [wave-integration] state=<ready-for-doc-closure|needs-more-work> claims=<n> conflicts=<n> blockers=<n>".into(),
        Claims::Documentation { .. } => "[wave-doc-closure] state=<closed|no-change|delta> paths=<a,b>".into(),
        Claims::FinalReview { .. } => format!(
            "End your report with `Verdict: PASS`, `Verdict: CONCERNS` or `Verdict: BLOCKED`. \
             PASS needs every part of this to pass:\n\
             [wave-gate] {}",
            DIMENSIONS.map(|name| format!("{name}=<pass|concerns|blocked>")).join(" ")
        ),
    }
}

fn listed(label: &str, items: impl IntoIterator<Item = impl ToString>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| format!("{label}: {}.", items.join(", ")))
}

fn contract(member: &Member) -> impl Iterator<Item = String> {
    member.contract.iter().flatten().zip(SCALES).map(|(value, (key, _))| format!("{key} {value}"))
}

/// What the wave's file asks of this agent beside its prompt. A worker's terms say nothing about other
/// workers, so that an edit to one leaves the others' prompt hashes alone.
pub(super) fn terms(member: &Member, claims: &[Claims], wave: &Document) -> Vec<String> {
    let mut terms = Vec::new();
    for claims in claims {
        match claims {
            Claims::Work(Undertaking { components, deliverables, proof_artifacts, .. }) => terms.extend([
                listed("Your exit contract, at the least", contract(member)),
                listed(
                    "Your components",
                    components.iter().map(|it| format!("{} at level {}", it.id, it.level)),
                ),
                listed("Your deliverables", deliverables),
                listed("Your proof artifacts", proof_artifacts),
            ]),
            Claims::Design { .. } => terms.push(Some("Write only the design now.".into())),
            Claims::Evaluation(evaluation) => {
                for (target, fields) in evaluation.targets.iter().zip(&wave.eval_targets) {
                    let [objective, threshold] =
                        ["objective", "threshold"].map(|key| fields.get(key).text().unwrap_or_default());
                    let which = if target.is_pinned { "all" } else { "one or more" };
                    let label = format!(
                        "Eval target {} ({objective}; threshold: {threshold}). Run {which} of",
                        target.id
                    );
                    terms.push(listed(&label, target.benchmarks.iter().map(|benchmark| &benchmark.id)));
                }
            }
            Claims::Documentation { matrix, levels } => {
                let levels = levels.iter().map(|(id, level)| format!("{level} for {id}"));
                terms.push(listed(&format!("In {matrix}, set `currentLevel` to"), levels));
            }
            _ => {}
        }
    }
    let designers = wave.members.iter().filter(|other| other.role == Role::Design && other.id != member.id);
    terms.push(
        listed("The design to follow is in", designers.filter_map(Member::report).map(|it| &it.path))
            .filter(|_| member.role != Role::Design),
    );
    terms.push(listed("Deploy environments", &wave.environments));
    if member.role.closes() {
        let promotions = wave.promotions.iter().map(|(id, level)| format!("{} to {}", id.name, level.name));
        terms.push(listed("The wave promotes", promotions));
        for other in wave.members.iter().filter(|other| other.role < member.role) {
            let owned = other.owned.iter().map(|place| place.path.to_string());
            let facts = [listed("owns", owned), listed("Exit contract", contract(other))];
            terms.push(Some(format!(
                "{} ({}) {}",
                other.id,
                other.title,
                facts.into_iter().flatten().collect::<Vec<_>>().join(" ")
            )));
        }
    }
    terms.into_iter().flatten().map(|term| format!("- {term}")).collect()
}

impl Reader {
    /// The standing prompts of an agent's roles, then its own.
    pub(super) fn resolved_prompt(&mut self, config: &Config, member: &Member) -> String {
        let mut parts: Vec<_> =
            member.role_prompts.iter().map(|place| self.standing_prompt(config, place)).collect();
        parts.push(Some(member.prompt.clone()));
        let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else { return String::new() };
        let prompt = parts.join("\n\n");
        for reference in config.required_references().into_iter().filter(|it| !prompt.contains(it)) {
            let suggestion =
                format!("add `Read {reference}.` to it, or change `validation.requiredPromptReferences`");
            self.errors.add(
                &member.at,
                format!("the prompt of agent {} must cite `{reference}`", member.id),
                suggestion,
            );
        }
        prompt
    }

    fn standing_prompt(&mut self, config: &Config, Place { path, at, .. }: &Place) -> Option<String> {
        let is_known = Role::ALL.iter().any(|role| role.prompt(config) == *path);
        if !is_known && (path.below(&config.role_dir()).is_none() || !path.as_str().ends_with(".md")) {
            let suggestion = format!("name a `.md` file under `{}`", config.role_dir());
            self.errors.add(at, "this is not a role prompt", suggestion);
            return None;
        }
        let source = self.read(path, at)?;
        let sections = self.errors.keep(Text::of(&source).sections())?;
        let from_heading = sections.iter().skip_while(|it| bare(it.heading.text) != "standingprompt");
        let block = from_heading.enumerate().filter(|(index, it)| *index == 0 || matches!(it.level, 2 | 3)).find_map(|(_, it)| it.body.fenced()).ok_or_else(|| {
            let suggestion =
                "add `## Standing prompt` there, and below it the prompt between lines of three backticks";
            Diagnostic::new(at, format!("`{path}` holds no prompt"), suggestion)
        });
        Some(self.errors.keep(block)?.text.into())
    }
}
