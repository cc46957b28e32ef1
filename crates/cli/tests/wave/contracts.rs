//! The contracts on a step's diff, log and files.

use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::evidence::{change, with_runners};
use crate::support::{agent, out, project};

fn contract(keys: Value) -> Value {
    json!({ "contract": keys })
}

#[test]
fn tests_may_move_but_not_go_whether_or_not_the_step_commits() {
    let project = project();
    project.write("pkg/a_test.go", "\u{feff}func TestA(t *T) {}\r\nfunc TestB(t *T) {}\r\n");
    let delete = "sed -i /TestB/d pkg/a_test.go";
    let both =
        json!({"contracts": [{"type": "test_diff"}, {"type": "test_count_baseline", "base_ref": "HEAD~1"}]});
    change(&project, &both, "git mv pkg/a_test.go b_test.go").exits(0).says("2 before, 2 now");
    change(&project, &both, &format!("{delete}; git commit -qam one; git commit -q --allow-empty -m two"))
        .exits(1)
        .says("pkg/a_test.go: func TestB");
    change(&project, &contract(json!({"type": "test_diff", "max_test_deletions": 1})), delete).exits(0);

    project.sh(&format!("git branch before; {delete}"));
    let since = |base: &str| contract(json!({"type": "test_count_baseline", "base_ref": base}));
    change(&project, &since("before"), "touch new").exits(1).says("TestB");
    change(&project, &since("nowhere"), "touch new").exits(1).says("`nowhere` names no commit");
}

#[test]
fn source_diff_counts_only_the_files_that_it_names() {
    let check = contract(json!({"type": "source_diff", "glob": "*.go", "exclude": ["vendor/**", "gen.go"]}));
    let (project, idle) = (project(), "mkdir vendor src; touch vendor/a.go src/gen.go readme");
    change(&project, &check, idle).exits(1).says("0 changed files match");
    change(&project, &check, &format!("{idle} src/new.go")).exits(0);
}

#[test]
fn event_contains_reads_the_steps_own_log() {
    let project = project();
    let run = |contains: &str| {
        let events = json!([{"state": "running"}, {"state": "contract_passed", "contains": contains}]);
        let checks =
            json!({"contracts": [{"type": "source_diff"}, {"type": "event_contains", "events": events}]});
        let first = json!({"id": "a", "script": "true", "handover": contract(json!({"type": "test_diff"}))});
        let retry = crate::support::attempts(2);
        let second = json!({"id": "b", "dependencies": ["a"], "script": "touch new", "handover": checks, "retry": retry});
        project.pipeline(json!([first, second])).run()
    };
    run("source_diff").exits(0);
    run("test_diff").exits(1).says("no `contract_passed` event that holds \"test_diff\"");
}

#[test]
fn typescript_is_checked_by_the_real_tsc_and_never_passes_without_it() {
    let check =
        contract(json!({"type": "typescript_interface", "schema_path": "api.ts", "must_pass": false}));
    let write = |value: &str| {
        format!(
            "echo '/// <reference no-default-lib=\"true\"/>\n/// <reference lib=\"es5\"/>\nexport const n: number = {value};' > api.ts"
        )
    };
    let typed = with_runners(&[]);
    change(&typed, &check, &write("1")).exits(0);
    change(&typed, &check, &write("null")).exits(1).says("api.ts(3,14): error TS2322");
    let mut bare = project();
    bare.sh("mkdir ~/../few; for tool in git sh bash; do ln -s $(command -v $tool) ~/../few; done");
    bare.set("PATH", &format!("{}:{}", bare.outside("bin").display(), bare.outside("few").display()));
    bare.write(
        ".wave/pipelines/p.yaml",
        &json!({"steps": [{"id": "a", "script": ": > api.ts", "handover": check}]}).to_string(),
    );
    bare.run().exits(1).says("tsc is not installed");
}

fn handed_on(
    project: &Project,
    code: &str,
    path: &str,
    check: Value,
    read: &str,
) -> wavelock_testkit::Outcome {
    let maker = json!({"id": "a", "script": format!("printf '{code}' > {path}"), "output_artifacts": out(path), "handover": contract(check)});
    let reader = json!({"id": "b", "dependencies": ["a"], "script": format!("cp {read} seen")});
    project.pipeline(json!([maker, reader])).run()
}

#[test]
fn later_steps_get_clean_json_and_a_specification_as_json() {
    let (project, path) = (project(), ".wave/output/a.json");
    let check = json!({"type": "json_schema", "schema": r#"{"required": ["n"]}"#});
    handed_on(&project, "Here:\\n```json\\n{\"n\": 1}\\n```\\n", path, check.clone(), path).exits(0);
    assert_eq!(project.result("seen"), r#"{"n": 1}"#);
    handed_on(&project, "{\"n\": 1}\\n{\"n\": 2}", path, check, path).exits(1).says("not valid JSON");

    let check = json!({"type": "markdown_spec", "schema": r#"{"required": ["edge_cases"]}"#});
    let specify = |text: &str| handed_on(&project, text, ".wave/output/a.md", check.clone(), path);
    specify("# Leap\\n## Edge cases\\n- 1900\\n").exits(0);
    let seen: Value = serde_json::from_str(&project.result("seen")).unwrap();
    assert_eq!(seen, json!({"title": "Leap", "edge_cases": ["1900"]}));
    specify("# Leap\\n## Risks\\nNone\\n").exits(1).says("\"edge_cases\" is a required property");
    specify("Just words").exits(1).says("is not a specification");
}

#[test]
fn what_only_a_model_could_meet_is_waived_in_a_simulation_and_never_called_a_pass() {
    let project = project();
    let keys = json!({"handover": contract(json!({"type": "source_diff"})), "review": "reviewer"});
    project.pipeline(
        json!([agent("a", "true", keys), {"id": "b", "dependencies": ["a"], "script": "touch new"}]),
    );
    project.wave(&["run", "p", "x", "--mock"]).exits(0).says("check source_diff waived: simulated");
    let record =
        project.result(&format!(".wave/records/{}.md", project.status()["run_id"].as_str().unwrap()));
    assert!(record.matches("waived: simulated").count() == 2 && !record.contains("passed"), "{record}");
    project.run().exits(1).says("0 changed files match");
}
