//! What comes with an installed `wave`. `scripts/package` tries the packages themselves.

use std::process::Output;

use wavelock_testkit::{Outcome, Project};

use crate::records::trusting;
use crate::support::{only, project};

const WORKFLOW: &str = include_str!("../../../../packaging/github-actions.yml");

#[test]
fn bash_completes_commands_and_their_flags() {
    let project = project();
    project.write("script", &project.wave(&["completions", "bash"]).exits(0).stdout);
    let complete = r#"bash -c '. ./script; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _wave wave "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"' bash wave"#;
    assert_eq!(project.sh(&format!("{complete} doc; {complete} demo --ke")), "doctor\n--keep");
    project.wave(&["completions", "cmd"]).exits(2).says("zsh");
}

#[test]
fn the_manual_has_a_page_for_each_command() {
    let project = project();
    project.wave(&["man", "pages/man1"]).exits(0);
    assert!(project.read("pages/man1/wave.1").contains("waiting for a person"));
    assert!(project.read("pages/man1/wave-demo.1").contains("Keep the scratch repository"));
    project.wave(&["man", "notes.txt"]).exits(1).says("notes.txt");
}

/// Runs the example's steps on a pull request for this branch, as GitHub's runner would, up to the first that fails.
fn in_ci(project: &Project, branch: &str) -> Outcome {
    project.sh(&format!(
        "rm -rf ~/ci; mkdir -p ~/ci/home ~/ci/temp ~/ci/release/bin; git clone -q --no-local . ~/ci/checkout; cd ~/ci
        git -C checkout switch -q --detach origin/{branch}
        ln -s $(command -v wave) release/bin; tar -czf release.tar.gz release; touch path"
    ));
    let blocks = WORKFLOW.split("run: |\n").skip(1).map(|rest| {
        rest.lines().map_while(|line| line.strip_prefix("          ")).collect::<Vec<_>>().join("\n")
    });
    let (dir, checksum) = (project.outside("home/ci"), project.sh("sha256sum ~/ci/release.tar.gz"));
    let mut printed = Vec::new();
    // The step with `sudo` would change this machine's kernel settings.
    for code in blocks.filter(|code| !code.starts_with("sudo sysctl")) {
        let added = std::fs::read_to_string(dir.join("path")).unwrap().replace('\n', ":");
        let mut step = project.command("bash");
        step.args(["-ec", &code]).current_dir(dir.join("checkout")).env_clear();
        step.env("PATH", added + "/usr/local/bin:/usr/bin:/bin").env("GITHUB_BASE_REF", "main");
        step.env("WAVELOCK_URL", format!("file://{}/release.tar.gz", dir.display()));
        step.env("WAVELOCK_SHA256", &checksum[..64]);
        for (name, place) in [("HOME", "home"), ("RUNNER_TEMP", "temp"), ("GITHUB_PATH", "path")] {
            step.env(name, dir.join(place));
        }
        let output = step.output().unwrap();
        printed.extend(&output.stdout);
        if !output.status.success() {
            return output.into();
        }
    }
    Output { status: Default::default(), stdout: printed, stderr: Vec::new() }.into()
}

#[test]
fn the_ci_example_passes_a_recorded_change_and_fails_an_altered_one_or_a_broken_pipeline() {
    let project = trusting(only("echo made > made.txt"));
    project.run().exits(0);
    project.sh(&format!(
        "git switch -qc honest {}
        git switch -qc altered; echo more >> made.txt; git commit -qam More
        git switch -qc broken main; echo 'steps: [{{id: a, script: exit 1}}]' > .wave/pipelines/p.yaml; git commit -qam Break
        git switch -q main; echo later > later.txt; git add -A; git commit -qm 'The base moves on'",
        project.branch()
    ));
    in_ci(&project, "honest").exits(0).says("1 record.").says("passed: 1");
    in_ci(&project, "altered").exits(1).says("does not verify");
    in_ci(&project, "broken").exits(1).says("failed: 1");
}
