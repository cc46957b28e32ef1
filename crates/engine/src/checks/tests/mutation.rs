//! Asks the project's own mutation tool whether the tests would notice faults in the changed files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wavelock_core::RelPath;
use wavelock_core::event::Verdict;
use wavelock_core::evidence::{Evidence, Mutation};

use super::layout::for_tests;
use super::report::listed;
use crate::attempt::{Chamber, Setting};
use crate::checks::Bench;
use crate::checks::Judged;
use crate::runtimes;
use crate::untrusted::Untrusted;

/// A mutant's description, and whether the tests caught it.
type Mutants = Vec<(String, bool)>;

struct Tool {
    name: &'static str,
    /// Files at the project's root that suggest it.
    marks: &'static [&'static str],
    extensions: &'static [&'static str],
    /// Gets the changed files as its arguments.
    script: &'static str,
    /// Where it leaves its report.
    report: &'static str,
    read: fn(&Untrusted, &[String]) -> Result<Mutants>,
}

const STRYKER_REPORT: &str = "reports/mutation/mutation.json";

const TOOLS: &[Tool] = &[
    Tool {
        name: "cargo-mutants",
        marks: &["Cargo.toml"],
        extensions: &["rs"],
        // It exits with 2 if a mutant survives, and with 3 if one times out.
        script: r#"for file do shift; set -- "$@" "--file=$file"; done
cargo mutants --workspace --output . "$@"
code=$?
case $code in 2 | 3) ;; *) exit "$code" ;; esac"#,
        report: "mutants.out",
        read: cargo_mutants,
    },
    Tool {
        name: "stryker",
        marks: &["package.json"],
        extensions: &["js", "cjs", "mjs", "jsx", "ts", "tsx"],
        script: r#"IFS=,; PATH="$PWD/node_modules/.bin:$PATH" stryker run --reporters json --mutate "$*""#,
        report: STRYKER_REPORT,
        read: stryker,
    },
    Tool {
        name: "mutmut",
        marks: &["pyproject.toml", "setup.cfg", "setup.py"],
        extensions: &["py"],
        // It selects mutants by module, not by file.
        script: r#"for file do
    shift
    module=$(printf %s "${file%.py}" | sed 's|^src/||; s|/__init__$||; s|/|.|g')
    set -- "$@" "$module.x*"
done
mutmut run "$@""#,
        report: "mutants",
        read: mutmut,
    },
];

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct MutationCheck {
    pub(super) setting: Setting,
    pub(super) rules: Mutation,
}

impl MutationCheck {
    pub(super) fn run(&self, bench: &Bench) -> Result<Judged> {
        let Self { setting, rules: Mutation { tool, threshold } } = self;
        let chamber = Chamber::open(bench.workshop, setting)?;
        let project = chamber.project_files();
        let has = |name: &&str| project.find(Path::new(name)).is_some();
        let found = || TOOLS.iter().find(|tool| tool.marks.iter().any(has)).map(|tool| tool.name);
        let name = tool.as_deref().or_else(found);
        let name = name.context("no mutation tool suits this project; name one with `tool`")?;
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == name) else {
            bail!("{name} is not a mutation tool that we know")
        };

        let edits = bench.workshop.plumbing.git.edits(&setting.work.line.origin, &setting.work.commit)?;
        let is_code = |path: &PathBuf| {
            let is_config =
                path.to_string_lossy().contains(".config.") || path.to_string_lossy().contains(".conf.");
            tool.extensions.iter().any(|known| path.extension() == Some(known.as_ref())) && !is_config
        };
        let is_for_tests = for_tests(bench.workshop)?;
        let files: Vec<_> = (edits.iter().filter(|(path, entry)| entry.is_some() && is_code(path)))
            .filter(|(path, _)| !is_for_tests(path))
            .map(|(path, _)| path.display().to_string())
            .collect();
        let judged = |verdict, summary| Ok(Judged { verdict, evidence: Some(Evidence::saying(summary)) });
        if files.is_empty() {
            return judged(Verdict::Passed, format!("{name}: no source file changed"));
        }
        // A report that came with the commit would be a claim.
        let report = project.root().join(tool.report);
        project.create_dirs(Path::new(tool.report).parent().unwrap_or(Path::new("")))?;
        wavelock_sandbox::workspace::remove_all(&report)?;

        let mut invocation = runtimes::shell(tool.script);
        invocation.command.extend(files.iter().cloned());
        let (failure, output) = bench.run(&chamber, setting, &RelPath::default(), "", invocation)?;
        // mutmut takes it for an error when the files hold nothing that it can mutate.
        if let Some(failure) =
            failure.filter(|_| !output.contains("Filtered for specific mutants, but nothing"))
        {
            return Ok(Verdict::Failed(format!("{name} {}", failure.message)).into());
        }
        let mutants = (tool.read)(&project, &files)?;
        if mutants.is_empty() {
            return judged(Verdict::Passed, format!("{name}: no mutants in {}", listed(&files)));
        }
        let missed: Vec<_> = mutants.iter().filter(|(_, caught)| !caught).map(|(mutant, _)| mutant).collect();
        let (caught, all) = (mutants.len() - missed.len(), mutants.len());
        let score = 100.0 * caught as f64 / all as f64;
        let summary = format!(
            "{name}: the tests caught {caught} of {all} mutants ({}%, {threshold}% needed)",
            score.floor()
        );
        if score >= *threshold {
            return judged(Verdict::Passed, summary);
        }
        judged(Verdict::Failed(format!("{summary}. Add tests that catch {}", listed(missed))), summary)
    }
}

fn json(project: &Untrusted, path: &str) -> Result<Option<Value>> {
    Ok(project.read(Path::new(path))?.map(|content| serde_json::from_slice(&content)).transpose()?)
}

fn cargo_mutants(project: &Untrusted, _: &[String]) -> Result<Mutants> {
    let mut mutants = Mutants::new();
    for (outcome, caught) in [("caught", true), ("timeout", true), ("missed", false)] {
        let path = format!("mutants.out/{outcome}.txt");
        let names = project.read(Path::new(&path))?.with_context(|| format!("`{path}` was not written"))?;
        mutants.extend(String::from_utf8_lossy(&names).lines().map(|name| (name.into(), caught)));
    }
    Ok(mutants)
}

fn stryker(project: &Untrusted, _: &[String]) -> Result<Mutants> {
    let report =
        json(project, STRYKER_REPORT)?.with_context(|| format!("`{STRYKER_REPORT}` was not written"))?;
    let mut mutants = Mutants::new();
    for (path, file) in report["files"].as_object().into_iter().flatten() {
        for mutant in file["mutants"].as_array().into_iter().flatten() {
            let caught = match mutant["status"].as_str() {
                Some("Killed" | "Timeout") => true,
                Some("CompileError" | "RuntimeError") => continue,
                // An ignored one too, since a comment in the change can ignore it.
                _ => false,
            };
            let (line, replacement) = (&mutant["location"]["start"]["line"], &mutant["replacement"]);
            mutants.push((format!("{path}:{line} replaced with {replacement}"), caught));
        }
    }
    Ok(mutants)
}

fn mutmut(project: &Untrusted, files: &[String]) -> Result<Mutants> {
    let mut mutants = Mutants::new();
    for file in files {
        let report = json(project, &format!("mutants/{file}.meta"))?.unwrap_or_default();
        for (name, code) in report["exit_code_by_key"].as_object().into_iter().flatten() {
            // The tests failed or crashed, or ran out of time.
            let caught = matches!(code.as_i64(), Some(1 | 3 | 24 | 36 | 152 | 255 | ..=-1));
            mutants.push((name.clone(), caught));
        }
    }
    Ok(mutants)
}
