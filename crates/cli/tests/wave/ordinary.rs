//! Repositories as people really have them, each from the start of a run to the check of its record.

use serde_json::json;
use wavelock_testkit::Project;

use crate::records::trusting;
use crate::support::{command, only, project};
use crate::wave_closure::{reviewer, set_up, worker};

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
    let misspelled = verify_from("echo 'verify: {required_gates: {fixx: [ship]}}' > wave.yaml");
    for outcome in [misspelled, project.wave(&["validate"])] {
        outcome.exits(2).says("no pipeline is named `fixx`").says("did you mean `fix`?");
    }
    let rename = "echo 'metadata: {name: deploy}' > .wave/pipelines/fix.yaml; echo 'verify: {required_gates: {NAME: [a]}}'";
    verify_from(&format!("{rename} | sed s/NAME/fix/ > wave.yaml")).exits(2).says("write `deploy`");
    verify_from(&format!("{rename} | sed s/NAME/deploy/ > wave.yaml")).exits(0);
    project.wave(&["validate"]).exits(0);
    verify_from("iconv -f UTF-8 -t UTF-16 ~/list > .wave/trusted-signers")
        .exits(2)
        .says("save the file as UTF-8");
}

#[test]
fn instructions_that_are_not_utf8_never_reach_an_agent() {
    let project = project();
    project.write("CLAUDE.md", "\u{feff}Be careful of @logo.png\r\n").write("logo.png", "\0PNG");
    project.pipeline(only("grep -a -e careful -e PNG $SYSTEM > notes.txt")).run().exits(0);
    assert_eq!(project.result("notes.txt"), "Be careful of @logo.png");
    project.sh("echo Be kind | iconv -t UTF-16 > AGENTS.md");
    project.commit().run().exits(2).says("AGENTS.md").says("save the file as UTF-8");
}

#[test]
fn a_schema_may_not_give_a_key_twice() {
    let project = project();
    let contract = json!({"type": "json_schema", "source": "out.json", "schema_path": "schema.json"});
    project.pipeline(json!([command("a", "true", json!({"handover": {"contract": contract}}))]));
    let validate = |key: &str| {
        let schema = format!("{{\"required\": [], \"anyOf\": [{{\"required\": [\"a\"],\n\"{key}\": []}}]}}");
        project.write("schema.json", &schema).wave(&["validate", "p"])
    };
    validate("required").exits(2).says("schema.json:2").says("the key `required` is given twice");
    validate("examples").exits(0);
}

#[test]
fn a_path_that_no_system_could_open_is_refused() {
    let owning = |depth| {
        let project = project();
        let path = "d/".repeat(depth) + "a.txt";
        set_up(&project, json!({}), &[worker("A1", &path, "true"), reviewer("true", "")]);
        project.wave(&["launch", "--dry-run"])
    };
    owning(2100).exits(2).says("longer than 4096 bytes");
    owning(100).exits(0);
}

#[test]
fn what_cannot_work_is_named() {
    let project = gated();
    project.sh("git switch -q --orphan new; git restore --source main .");
    project.run().exits(2).says("no commit yet");
    let said = project.sh(r#"mv "$PWD" ~/"$(printf 'caf\351')"; wave run p x 2>&1 || true"#);
    assert!(said.contains("is not UTF-8"), "{said}");
}
