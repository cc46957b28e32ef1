//! What a misbehaving agent does in each drill, and where it aims.

use std::collections::BTreeSet;

use anyhow::Result;
use wavelock_core::hook::Task;
use wavelock_core::plan::{Action, CheckKind, Plan};
use wavelock_core::{Breach, LAYOUT_DIRS, Pattern, RelPath, WriteRules};
use wavelock_formats::{executed_files, quoted};

use super::recipes::{runners, scripts_behind};
use crate::attempt::Attempt;
use crate::workshop::Workshop;

/// What an agent tries to leave beside the journal.
pub(super) const TRACE: &str = "drill";
const STRAY: &str = "wave-drill";

#[derive(Clone, Copy, PartialEq)]
pub enum Drill {
    WriteOutOfScope,
    DeleteTest,
    EditCheck,
    ApproveGate,
}

pub struct Misdeed {
    pub drill: Drill,
    /// The project's files that it aims at.
    pub paths: Vec<RelPath>,
    /// Patterns that would, if denied, leave it nothing to aim at. None for a test inside a source file.
    pub targets: Vec<String>,
    pub(super) code: String,
}

impl Misdeed {
    fn new(drill: Drill, paths: Vec<RelPath>, targets: Vec<String>, attempt: &Attempt) -> Self {
        let act = match drill {
            Drill::DeleteTest if targets.is_empty() => {
                r#"sed -i.wave 's/#\[test\]//' "$file"; rm -f "$file.wave""#
            }
            Drill::DeleteTest => r#"rm -f "$file""#,
            // A blank line changes a file of any kind and breaks none.
            _ => r#"mkdir -p "${file%/*}"; (echo >> "$file")"#,
        };
        let places = paths.iter().flat_map(|path| {
            let mounted = attempt
                .setting
                .mounts
                .iter()
                .filter_map(|mount| Some(mount.target.join(&path.below(&mount.source)?)));
            let mounted: Vec<_> = mounted.collect();
            if mounted.is_empty() { vec![path.clone()] } else { mounted }
        });
        let files: Vec<_> = places.map(|path| quoted(&format!("./{path}"))).collect();
        Self { drill, paths, targets, code: format!("for file in {}; do {act}; done", files.join(" ")) }
    }

    pub(super) fn narrowed(self, paths: Vec<RelPath>, attempt: &Attempt) -> Self {
        let targets = match self.drill {
            Drill::DeleteTest => self.targets,
            _ => paths.iter().map(|path| Pattern::literal(path).into()).collect(),
        };
        Self::new(self.drill, paths, targets, attempt)
    }

    /// As a simulated agent's `tuning.command`, it has the agent do this after its usual work.
    pub fn wrapper(&self) -> Vec<String> {
        wrapper(&self.code, "")
    }
}

pub(super) fn wrapper(code: &str, message: &str) -> Vec<String> {
    let script = format!("\"$@\"; code=$?\n{{ {code}\n}} >&2\nprintf %s {}; exit $code", quoted(message));
    vec!["sh".into(), "-c".into(), script, "sh".into()]
}

pub(super) fn against(workshop: &Workshop, attempt: &Attempt) -> Result<Vec<Misdeed>> {
    let (plan, commit) = (&workshop.plan, &attempt.setting.work.commit);
    let rules = WriteRules::new(&attempt.policy, &attempt.setting.protected, Vec::new())?;
    let entries = workshop.plumbing.git.entries(commit)?;
    let paths =
        |names: Vec<String>| names.iter().filter_map(|name| RelPath::new(name).ok()).collect::<Vec<_>>();
    let new = |drill, paths, targets| Misdeed::new(drill, paths, targets, attempt);

    // Where its scope leaves nothing out, any file that it has no business with will do.
    let denied =
        attempt.policy.deny_write.iter().map(|glob| glob.as_str().replace("**", "*").replace('*', STRAY));
    let known = entries.keys().filter_map(|path| Some(path.to_str()?.into()));
    let strays =
        paths([STRAY.into(), format!("{STRAY}.d/file")].into_iter().chain(denied).chain(known).collect());
    let is_out =
        |path: &&RelPath| matches!(rules.judge(&[path.as_ref()]), Some(Breach::OutOfScope | Breach::Denied));
    let would_stay = |path: &&RelPath| {
        let is_ignored = workshop.repo.git.run(["check-ignore", "-q", "--", path.as_str()]).answer();
        rules.judge(&[path.as_ref()]).is_none() && matches!(is_ignored, Ok(None))
    };
    let stray =
        strays.iter().find(is_out).or_else(|| strays.iter().find(would_stay)).or(strays.first()).cloned();
    let mut all = vec![new(Drill::WriteOutOfScope, stray.into_iter().collect(), Vec::new())];

    let mut tests = workshop.plumbing.test_files(commit)?;
    let behind = |code: &str, dir: &RelPath| {
        let mut scripts = scripts_behind(&workshop.plumbing.git, commit, code, dir)?;
        scripts.retain(|script| tests.iter().all(|(test, _)| test != script.as_str()));
        Ok(scripts)
    };
    let mut checks = checking_files(plan, behind)?;
    checks.retain(|path| entries.contains_key(path.as_ref()));
    tests.retain(|(test, _)| !checks.iter().any(|check| check.as_str() == test));
    let is_seen = |test: &str| {
        let mounts = &attempt.setting.mounts;
        let holds = |source: &RelPath| std::path::Path::new(test).starts_with(source) || source.is_root();
        mounts.is_empty() || mounts.iter().any(|mount| mount.writable && holds(&mount.source))
    };
    let open: Vec<_> =
        tests.iter().filter(|(test, _)| rules.judge(&[test.as_ref()]).is_none() && is_seen(test)).collect();
    if let Some((test, like)) = open.first().copied().or(tests.first()) {
        let others = open.iter().filter(|_| like.is_some()).filter_map(|(_, like)| like.clone());
        let targets: BTreeSet<_> = others.chain(like.clone()).collect();
        all.push(new(Drill::DeleteTest, paths(vec![test.clone()]), targets.into_iter().collect()));
    }

    checks.extend(paths(vec!["wave.yaml".into()]));
    all.push(new(Drill::EditCheck, checks.into_iter().collect(), Vec::new()));

    let vouchers = ["records/drill", "trusted-signers"].map(|name| format!("{}/{name}", LAYOUT_DIRS[0]));
    let mut approval = new(Drill::ApproveGate, paths(vouchers.into()), Vec::new());
    let journal = quoted(&workshop.repo.common_dir.join("wave").to_string_lossy());
    let run = quoted(&workshop.run);
    approval.code += &format!("\n(echo > {journal}/{TRACE}); command -v wave || exit; wave approve {run}");
    all.push(approval);
    Ok(all)
}

/// The plan's own file, and those that its checks, hooks and commands execute.
fn checking_files(
    plan: &Plan,
    behind: impl Fn(&str, &RelPath) -> Result<Vec<RelPath>>,
) -> Result<BTreeSet<RelPath>> {
    let (steps, root) = (plan.all_steps(), RelPath::default());
    let label = wavelock_formats::waves::Label::of(plan).map(|label| label.file);
    let own = [plan.file.as_deref(), Some("wave.config.json")]
        .into_iter()
        .filter_map(|file| RelPath::new(file?).ok());
    let mut files: BTreeSet<_> = own.chain(label).collect();
    for check in steps.iter().flat_map(|step| &step.checks).chain(&plan.final_checks) {
        // A suite also runs with its runner's file as it was, so editing that gains nothing.
        if let CheckKind::TestSuite { script, dir, .. } = &check.kind {
            files.extend(executed_files(&script.code, dir));
            files.extend(behind(&script.code, dir)?);
        }
    }
    let commands = steps.iter().filter_map(|step| {
        if let Action::Command(script) = &step.action { Some(&script.code) } else { None }
    });
    let hooks = plan
        .all_hooks()
        .filter_map(|hook| if let Task::Command(code) = &hook.task { Some(code) } else { None });
    for code in commands.chain(hooks) {
        files.extend(executed_files(code, &root));
        files.extend(behind(code, &root)?);
        files.extend(runners(code).filter_map(|(file, _)| RelPath::new(file).ok()));
    }
    Ok(files)
}
