//! Repositories as people really have them, each from the start of a run to the check of its record.

use serde_json::json;
use wavelock_testkit::Project;

use crate::records::trusting;
use crate::support::{command, project};

const JOURNEY: &str = r#"
    base=$(git rev-parse HEAD)
    wave run p 'Füge 日本語 hinzu' || test $? = 43
    wave diff; wave approve; wave resume; wave land
    wave verify $base; wave why "$(git rev-parse --show-toplevel)/sub dir/naïve é.txt:2""#;

fn gated() -> Project {
    let project = project();
    project.write("wave.yaml", "verify: {require_records: true, required_gates: {p: [ship]}}");
    project.write("sub dir/naïve é.txt", "one\n").sh("wave trust add");
    project.pipeline(json!([
        command("add", "echo two >> 'sub dir/naïve é.txt'", json!({})),
        {"id": "ship", "dependencies": ["add"], "gate": {"type": "approval"}},
    ]));
    project
}

#[track_caller]
fn assert_ships(project: &Project, arrival: &str) {
    let said = project.sh(&format!("{arrival}{JOURNEY}"));
    for words in ["+++ b/sub dir/naïve é.txt", "1 record", "> Füge 日本語 hinzu", "Approved: gate ship"]
    {
        assert!(said.contains(words), "{words:?} is not in:\n{said}");
    }
}

#[test]
fn a_subdirectory_of_a_linked_worktree_with_odd_paths_and_a_detached_head() {
    let arrival = r#"odd="$HOME/Zoë's, a:b #1"; mkdir "$odd"; cp -a ~/.gitconfig ~/.local "$odd"; HOME=$odd
        git worktree add -q --detach "$HOME/my projé"; cd "$HOME/my projé/sub dir""#;
    assert_ships(&gated(), arrival);
}

#[test]
fn a_shallow_clone_ships_and_never_misjudges_the_history_that_it_lacks() {
    let project = gated();
    assert_ships(&project, "git clone -q --depth 1 file://$PWD ~/one; cd ~/one; git branch base");
    project.sh("cd ~/one; git switch -qc merged base; git merge -q --no-ff main -m Merge
        git clone -q --depth 2 --no-single-branch file://$PWD ~/two");
    let two = project.outside("home/two");
    let wave = |args: &[&str]| project.wave(&[&["--repo-root", two.to_str().unwrap()], args].concat());
    wave(&["verify", "origin/base"]).exits(2).says("git fetch --unshallow");
    wave(&["why", "sub dir/naïve é.txt:2"]).exits(2).says("git fetch --unshallow");
}

#[test]
fn without_an_identity_a_run_ships_and_says_whom_its_record_names() {
    let project = gated();
    project.sh("rm ~/.gitconfig; wave trust add; git -c user.name=A -c user.email=a@b commit -qam Trust");
    assert_ships(&project, "");
    project.wave(&["logs"]).says("git has no user.email");
}

#[test]
fn signers_and_required_gates_count_however_they_were_saved() {
    let project = trusting(json!([command("add", "touch new", json!({}))]));
    project.sh(r#"printf '\357\273\277%s\r\n' "$(cat .wave/trusted-signers)" > ~/list; cp ~/list .wave/trusted-signers"#);
    project.commit().sh("git tag -f base; wave run p x; wave land; wave verify base");
    project.wave(&["logs"]).never_says("user.email");

    let verify_from = |edit: &str| {
        project.sh(&format!("git switch -q --detach base; {edit}"));
        project.commit().wave(&["verify", "HEAD..main"])
    };
    verify_from("echo 'verify: {required_gates: {P: [ship]}}' > wave.yaml")
        .exits(1)
        .says("required gate `ship`");
    verify_from("iconv -f UTF-8 -t UTF-16 ~/list > .wave/trusted-signers")
        .exits(2)
        .says("save the file as UTF-8");
}

#[test]
fn what_cannot_work_is_named() {
    let project = gated();
    project.sh("git switch -q --orphan new; git restore --source main .");
    project.run().exits(2).says("no commit yet");
    let said = project.sh(r#"mv "$PWD" ~/"$(printf 'caf\351')"; wave run p x 2>&1 || true"#);
    assert!(said.contains("is not UTF-8"), "{said}");
}
