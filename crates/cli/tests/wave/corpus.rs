//! Other people's pipelines, read from the directory that `WAVE_CORPUS` names. None of them is kept here.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use wavelock_testkit::forge::MockForge;
use wavelock_testkit::{Outcome, Project};

use crate::support::project;

struct Collection {
    dir: &'static str,
    layout: &'static str,
    /// What its pipelines name and it does not hold. Each is an error until it is supplied.
    missing_skills: &'static [&'static str],
    missing_files: &'static [&'static str],
    /// The pipelines that are still invalid then, with a part of the error.
    faulty: &'static [(&'static str, &'static str)],
    /// Those that are valid but cannot finish in a scratch repository, with a part of the failure.
    unfinished: &'static [(&'static str, &'static str)],
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_under_dot_agents_runs() {
    try_all(&Collection {
        dir: "pipelines-agents-dir",
        layout: ".agents",
        missing_skills: &["software-architecture", "software-design"],
        missing_files: &[".agents/contracts/impl-review-criteria.md"],
        faulty: &[],
        // A script reads the repository's name from an artifact that no schema describes.
        unfinished: &[("audit-issue", "Step file-each-followup failed")],
    });
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_under_dot_wave_runs() {
    try_all(&Collection {
        dir: "pipelines-wave-dir",
        layout: ".wave",
        missing_skills: &["gh-cli", "software-architecture", "software-design", "wave"],
        missing_files: &[],
        faulty: &[
            ("audit-quality-loop", "unknown variable `supervise.output.verdict`"),
            ("impl-prototype", "an artifact is one file, not a directory"),
            // They wait for events of a feature that their tool has since dropped.
            ("wave-ontology-empty", "unknown value `ontology_inject`"),
            ("wave-ontology-inherit", "unknown value `ontology_inject`"),
            ("wave-ontology-warn", "unknown value `ontology_warn`"),
        ],
        // It starts a second run from inside a step, of a pipeline that only a model could name.
        unfinished: &[("wave-orchestrate", "Step execute failed")],
    });
}

fn try_all(collection: &Collection) {
    let (project, _forge) = copy_of(collection);
    let before = faults(&project);
    for skill in collection.missing_skills {
        let text = format!("---\nname: {skill}\ndescription: Stands in for one that is missing.\n---\n");
        project.write(&format!("{}/skills/{skill}/SKILL.md", collection.layout), &text);
    }
    for file in collection.missing_files {
        project.write(file, "The work is correct.\n");
    }
    let skills = collection.missing_skills.iter().map(|skill| format!("there is no skill `{skill}`"));
    let files = collection.missing_files.iter().map(|file| format!("`{file}` does not exist"));
    assert_eq!(&before - &faults(project.commit()), skills.chain(files).collect());

    let listed = project.wave(&["list", "pipelines", "--json"]).exits(0).json();
    let mut surprises = Vec::new();
    for name in listed["pipelines"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|pipeline| pipeline["built_in"] == false)
        .map(|pipeline| pipeline["name"].as_str().unwrap())
    {
        let listed = |list: &[(&str, &'static str)]| {
            list.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
        };
        let outcome: Outcome = project
            .command("timeout")
            .args(["120", "wave", "run", name, "1", "--mock"])
            .output()
            .unwrap()
            .into();
        let is_expected = match (listed(collection.faulty), listed(collection.unfinished)) {
            (Some(error), _) => outcome.code == Some(2) && outcome.stderr.contains(error),
            (_, Some(failure)) => outcome.code == Some(1) && outcome.stdout.contains(failure),
            _ => outcome.code == Some(0) || outcome.code == Some(43) && outcome.stdout.contains("\nGate "),
        };
        surprises.extend((!is_expected).then(|| {
            format!(
                "{name}: {}{}",
                outcome.stdout,
                outcome.stderr.lines().rev().take(12).collect::<Vec<_>>().join("\n")
            )
        }));
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
}

/// With a passing test command, stand-in tools and a mock forge.
fn copy_of(collection: &Collection) -> (Project, MockForge) {
    let corpus = std::env::var("WAVE_CORPUS").expect("WAVE_CORPUS names the corpus");
    let mut project = project();
    copy(&project, &Path::new(&corpus).join(collection.dir), "");
    let manifest = project.read("wave.yaml");
    if !manifest.contains("\nproject:") {
        project.write("wave.yaml", &format!("{manifest}\nproject: {{test_command: go test}}\n"));
    }
    for tool in ["go", "specify", "uv"] {
        project.install(tool, "exit 0");
    }
    project.commit();
    let forge = MockForge::github(&mut project);
    forge.issue("Something is wrong", &[]);
    forge.state().runs.push((project.git(&["rev-parse", "main"]), "success".into()));
    (project, forge)
}

fn copy(project: &Project, from: &Path, to: &str) {
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = format!("{to}{}", entry.file_name().display());
        match entry.path() {
            dir if dir.is_dir() => copy(project, &dir, &format!("{to}/")),
            file => drop(project.write(&to, &std::fs::read_to_string(file).unwrap())),
        }
    }
}

fn faults(project: &Project) -> BTreeSet<String> {
    let error: Value =
        serde_json::from_str(&project.wave(&["validate", "--all", "--json"]).stderr).unwrap_or_default();
    error["diagnostics"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|fault| fault["message"].as_str().unwrap().into())
        .collect()
}
