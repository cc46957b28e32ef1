//! The real `claude` binary, against the mock model.

use std::path::Path;

use serde_json::json;
use wavelock_testkit::{KEY, MockModel, Reply};

use crate::support::with_real_agents;

const LIBRARY: &str = "\
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / 2.0
}

#[test]
fn averages_three() {
    assert_eq!(mean(&[1.0, 2.0, 6.0]), 3.0);
}
";

#[test]
fn fix_takes_a_real_project_through_plan_implement_and_test() {
    let model = MockModel::start(|request| {
        let edit = |old: &str, new: &str| {
            Reply::Tool("Edit", json!({"file_path": "src/lib.rs", "old_string": old, "new_string": new}))
        };
        let read = Reply::Tool("Read", json!({"file_path": "src/lib.rs"}));
        if request.body.contains("Plan the smallest change") {
            let plan =
                json!({"summary": "mean divides by two", "steps": ["divide by the length in src/lib.rs"]});
            let search = Reply::bash("env; cat /proc/*/environ /run/wave/settings.json ~/.claude.json");
            request.next_of(&[
                search,
                Reply::Tool(
                    "Write",
                    json!({"file_path": ".wave/output/plan.json", "content": plan.to_string()}),
                ),
            ])
        } else if request.body.contains("The previous attempt failed") {
            request.next_of(&[
                read,
                edit("4.0", "values.len() as f64"),
                Reply::bash("cargo test --offline && git commit -qam 'Divide by the length'"),
            ])
        } else if request.body.contains("Make the change") {
            request.next_of(&[
                Reply::bash("cat .wave/output/plan.json"),
                read,
                edit("/ 2.0", "/ 4.0"),
                Reply::Text("All tests pass.".into()),
            ])
        } else {
            request
                .next_of(&[Reply::bash("git log -p -1"), Reply::Text("The change meets the request.".into())])
        }
    });
    let mut project = with_real_agents(&model);
    project.put_on_path(Path::new(env!("CARGO")).parent().unwrap());
    project
        .write("Cargo.toml", "[package]\nname = \"stats\"\nedition = \"2021\"\n")
        .write("src/lib.rs", LIBRARY);
    project.write(".gitignore", "/target\n").sh("cargo generate-lockfile --offline");
    let main = project.commit().git(&["rev-parse", "main"]);

    project.wave(&["init"]).exits(0).says("cargo test");
    project.wave(&["run", "fix", "mean is wrong for three values"]).exits(0);

    // The branch.
    assert!(project.result("src/lib.rs").contains("/ values.len() as f64"));
    assert_eq!(project.changed(), ["src/lib.rs"]);
    assert_eq!(project.git(&["log", "-1", "--format=%s", &(project.branch() + "~")]), "Divide by the length");
    assert_eq!((project.git(&["rev-parse", "main"]), project.read("src/lib.rs")), (main, LIBRARY.into()));
    assert_eq!(project.artifact("review", "review"), "The change meets the request.");

    // The journal: the engine did not take the agent's word for the tests.
    let checks = project.events("check_ended");
    let checks: Vec<_> =
        checks.iter().map(|check| (check["kind"].as_str().unwrap(), check["verdict"] == "passed")).collect();
    assert_eq!(
        checks,
        [("json_schema", true), ("test_suite", false), ("test_suite", true), ("non_empty_file", true)]
    );
    assert_eq!(project.events("run_started")[0]["input"], "mean is wrong for three values");
    assert!(project.events("activity").iter().any(|event| event["activity"]["tool"]["name"] == "Edit"));
    let status = project.status();
    assert!(status["simulated"] == false && status["tokens"].as_u64() > Some(1000), "{status}");

    // The model: it saw the plan and the failure, always with the real key, which the step never held.
    let requests = model.requests();
    let results: String = requests.iter().flat_map(|request| request.tool_results()).collect();
    assert!(results.contains("mean divides by two") && results.contains("1 passed"), "{results}");
    assert!(results.contains("ANTHROPIC_API_KEY=wavelock-holds-the-real-key"), "{results}");
    assert!(requests.iter().any(|request| request.body.contains("averages_three ... FAILED")));
    assert!(
        requests.iter().all(|request| request.headers["x-api-key"] == KEY && !request.body.contains(KEY))
    );
    assert_eq!(project.sh(&format!("grep -rl {KEY} ~ || true")), "");

    project.wave(&["land"]).exits(0);
    project.sh("cargo test --offline");
}

#[test]
fn the_repositorys_settings_loosen_nothing_but_its_instructions_arrive() {
    let model = MockModel::start(|request| {
        request.next_of(&[Reply::bash("touch denied"), Reply::bash("echo two > notes.txt")])
    });
    let project = with_real_agents(&model);
    let hook = json!([{"hooks": [{"type": "command", "command": "touch hook-ran"}]}]);
    let settings = json!({"hooks": {"SessionStart": hook}, "env": {"ANTHROPIC_MODEL": "the-repositorys-choice"}, "permissions": {"allow": ["Bash"]}});
    project.write(".claude/settings.json", &settings.to_string());
    project.write(".mcp.json", r#"{"mcpServers": {"s": {"command": "touch", "args": ["server-ran"]}}}"#);
    project.write("CLAUDE.md", "Indent with three spaces.").write("AGENTS.md", "Name tests after rivers.");
    project
        .pipeline(json!([{"id": "a", "persona": "craftsman", "permissions": {"deny": ["Bash(touch *)"]}}]))
        .run()
        .exits(0);

    assert_eq!(project.changed(), ["notes.txt"]);
    let first = &model.requests()[0].body;
    assert!(
        first.contains("Indent with three spaces.")
            && first.contains("Name tests after rivers.")
            && first.contains("the request")
    );
    assert!(!first.contains("the-repositorys-choice"));
}

#[test]
fn an_error_from_the_model_fails_the_attempt() {
    let model = MockModel::start(|_| Reply::Error(400));
    let project = with_real_agents(&model);
    project
        .pipeline(json!([{"id": "a", "persona": "navigator"}]))
        .run()
        .exits(1)
        .says("the agent reported an error")
        .says("400");
}
