//! Parallel work.

use serde_json::{Value, json};

use crate::support::{agent, project, tested_by};

fn command(id: &str, script: &str) -> Value {
    json!({"id": id, "script": script})
}

#[test]
fn steps_run_at_the_same_time_up_to_the_limit() {
    let project = project();
    let most_at_once = |limit: usize| {
        project.write("wave.yaml", &format!("runtime: {{max_concurrency: {limit}}}"));
        project.pipeline(json!(["a", "b", "c"].map(|id| command(id, "true"))));
        let events = project.wave(&["run", "p", "--json"]).exits(0).stdout;
        let mut running = 0;
        let count = |line: &str| {
            running +=
                i32::from(line.contains("attempt_started")) - i32::from(line.contains("attempt_ended"));
            running
        };
        events.lines().map(count).max()
    };
    assert_eq!((most_at_once(2), most_at_once(5)), (Some(2), Some(3)));
}

#[test]
fn a_step_gets_the_merged_work_of_its_dependencies() {
    let project = project();
    let join = json!({"id": "c", "dependencies": ["a", "b"], "script": "cat a b > c"});
    project
        .pipeline(json!([
            command("a", "echo A > a"),
            command("b", "echo B > b"),
            join,
            command("d", "echo D > d")
        ]))
        .run()
        .exits(0);
    assert_eq!(project.result("c"), "A\nB");
    assert_eq!(project.changed(), ["a", "b", "c", "d"]);
}

#[test]
fn checks_run_again_on_the_merge() {
    let project = project();
    let run = |second: &str| {
        let first = json!({"id": "a", "script": "touch a", "handover": tested_by("! test -e a -a -e b")});
        project.pipeline(json!([first, command("b", second)])).run()
    };
    run("touch c").exits(0);
    assert_eq!(project.events("check_ended").len(), 2);
    run("touch b").exits(43).says("check test_suite failed");
    assert_eq!(project.status()["branch"], Value::Null);
}

#[test]
fn a_conflict_goes_back_to_an_agent() {
    let project = project();
    project.pipeline(json!([
        agent("a", "echo A > notes.txt", json!({})),
        agent("b", "echo B > notes.txt", json!({}))
    ]));
    // The mending agent is given the request, which here tells the stand-in what to do.
    let mend = "$ grep -q '^> merge conflict in notes.txt' $PROMPT && sed -i '/^[<=>]/d' notes.txt";
    project.wave(&["run", "p", mend]).exits(0);
    assert_eq!(project.result("notes.txt"), "A\nB");
}

#[test]
fn a_conflict_that_the_agent_leaves_waits_for_a_person() {
    let project = project();
    let checked = json!({"handover": tested_by("grep -q A notes.txt")});
    project.pipeline(json!([
        agent("a", "echo A > notes.txt", checked),
        agent("b", "echo B > notes.txt", json!({}))
    ]));
    project.run().exits(43).says("merge conflict in notes.txt").says("wave resume");
    project.wave(&["resume"]).exits(43);

    let branch = project.git(&["branch", "--list", "--format=%(refname:short)", "wave/*"]);
    let commit = |code: &str| {
        project.sh(&format!("git switch -q {branch}; {code}; git commit -qam Resolve; git switch -q main"))
    };
    commit("echo more >> notes.txt");
    project.wave(&["resume"]).exits(2).says("still has conflict markers");
    commit("echo B > notes.txt");
    project.wave(&["resume"]).exits(43).says("check test_suite failed");
    commit("echo A and B > notes.txt");
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.result("notes.txt"), "A and B");
}

#[test]
fn the_agent_that_mends_a_merge_keeps_its_mounts() {
    let project = project();
    let mounted = json!({"workspace": {"mount": [{"source": "docs", "target": "docs"}]}});
    project.write("docs/x", "x\n").pipeline(json!(["a", "b"].map(|id| agent(
        id,
        &format!("echo {id} > docs/x"),
        mounted.clone()
    ))));
    project
        .wave(&["run", "p", "$ echo mended > docs/x; cat notes.txt >> docs/x; echo two > notes.txt"])
        .exits(0);
    assert_eq!((project.result("docs/x"), project.changed()), ("mended".into(), vec!["docs/x".into()]));
}

#[test]
fn a_conflict_without_markers_needs_a_decision_too() {
    let project = project();
    project.pipeline(json!([
        agent("a", "rm notes.txt", json!({})),
        agent("b", "echo B > notes.txt", json!({}))
    ]));
    project.run().exits(43).says("merge conflict in notes.txt");
    project.wave(&["run", "p", "$ rm notes.txt"]).exits(0);
}

#[test]
fn a_check_on_a_merge_still_has_its_steps_artifacts() {
    let project = project();
    let first =
        json!({"id": "a", "script": "echo x", "output_artifacts": [{"name": "n", "source": "stdout"}]});
    let checked = json!({"id": "b", "dependencies": ["a"], "script": "touch b", "handover": tested_by("grep x \"$WAVE_DEP_A_N\"")});
    project
        .pipeline(json!([first, checked, command("c", "touch c")]))
        .run()
        .exits(0)
        .says("The tests passed on it");
}

#[test]
fn many_parts_merge_in_one_commit_unless_git_has_something_to_decide() {
    let project = project();
    project.write("dir/old", "1\n2\n3\n4\n5\n");
    let run = |a: &str, b: &str| {
        project.pipeline(json!([command("a", a), command("b", b), command("c", "touch c")])).run()
    };
    let parents =
        || project.git(&["log", "-1", "--format=%p", &format!("{}~", project.branch())]).split(' ').count();
    run("touch dir/a", "rm notes.txt").exits(0);
    assert_eq!((project.changed(), parents()), (["c", "dir/a", "notes.txt"].map(String::from).into(), 3));
    run("sed -i s/1/a/ dir/old", "sed -i s/5/b/ dir/old").exits(0);
    assert_eq!(project.result("dir/old"), "a\n2\n3\n4\nb");
    run("touch both", "mkdir both; touch both/file").exits(43).says("merge conflict");
    run("mv dir moved", "touch dir/new").exits(43).says("merge conflict");

    // Only one of two that share a commit takes its change back.
    let after = |id: &str, script: &str| json!({"id": id, "dependencies": ["first"], "script": script});
    let steps = [
        command("first", "touch x"),
        after("a", "rm x; touch a"),
        after("b", "touch b"),
        command("c", "touch c"),
    ];
    project.pipeline(json!(steps)).run().exits(0);
    assert_eq!(project.changed(), ["a", "b", "c"]);
}
