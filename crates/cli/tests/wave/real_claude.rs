//! The real `claude` binary, against the mock model.

use std::path::Path;

use serde_json::json;
use wavelock_testkit::{KEY, MockModel, Project, Reply};

use crate::support::with_real_agents;

const LIBRARY: &str = "\
pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / 2.0
}
";

/// A `mean` that divides by `2.0`, and what an agent would do about it.
struct Bug {
    source: &'static str,
    divisor: &'static str,
    add_test: &'static str,
    run_tests: &'static str,
}

/// Plays each part in `fix`. Its first fix is wrong, though it says that the tests pass.
fn model_that_fixes(bug: Bug) -> MockModel {
    MockModel::start(move |request| {
        let edit = |old: &str, new: &str| {
            Reply::Tool("Edit", json!({"file_path": bug.source, "old_string": old, "new_string": new}))
        };
        let read = Reply::Tool("Read", json!({"file_path": bug.source}));
        if request.body.contains("Review the work below") {
            request.next_of(&[Reply::bash("git log -p -1"), Reply::Text(r#"{"verdict": "pass"}"#.into())])
        } else if request.body.contains("Make the problem below happen") {
            let diagnosis = json!({"reproduced": true, "command": "mean", "observed": "4.5", "expected": "3", "cause": "mean divides by two", "files": [bug.source]});
            request.next_of(&[
                Reply::bash("env; cat /proc/*/environ /run/wave/settings.json ~/.claude.json"),
                Reply::Tool(
                    "Write",
                    json!({"file_path": ".wave/output/diagnosis.json", "content": diagnosis.to_string()}),
                ),
            ])
        } else if request.body.contains("Add one test") {
            request.next_of(&[
                Reply::bash("cat .wave/artifacts/reproduce/diagnosis.json"),
                Reply::bash(bug.add_test),
            ])
        } else if request.body.contains("The previous attempt failed") {
            let commit = format!("{} && git commit -qam 'Divide by the length'", bug.run_tests);
            request.next_of(&[read, edit("4.0", bug.divisor), Reply::bash(&commit)])
        } else {
            request.next_of(&[read, edit("/ 2.0", "/ 4.0"), Reply::Text("All tests pass.".into())])
        }
    })
}

/// With nothing set up. The engine takes nobody's word for the tests, and nothing is published before the gate.
fn run_fix(project: &Project) {
    project.wave(&["run", "fix", "mean is wrong for three values"]).exits(43).says("mean divides by two");
    let checks = project.events("check_ended");
    let checks = checks
        .iter()
        .map(|check| format!("{}={}", check["kind"].as_str().unwrap(), check["verdict"] == "passed"));
    assert_eq!(
        checks.collect::<Vec<_>>().join(" "),
        "json_schema=true json_schema=true test_suite=true review=true test_suite=false test_suite=true review=true"
    );
    assert_eq!(project.git(&["branch", "--list", "wave*"]), "");
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0);
}

#[test]
fn fix_mends_a_real_python_project() {
    let model = model_that_fixes(Bug {
        source: "stats.py",
        divisor: "len(values)",
        add_test: "echo '    def test_three(self): self.assertEqual(mean([1, 2, 6]), 3)' >> test_stats.py",
        run_tests: "python3 -m unittest",
    });
    let project = with_real_agents(&model);
    let tests = "import unittest\nfrom stats import mean\n\nclass Mean(unittest.TestCase):\n    def test_two(self): self.assertEqual(mean([1, 3]), 2)\n";
    project
        .write("stats.py", "def mean(values):\n    return sum(values) / 2.0\n")
        .write("test_stats.py", tests);
    run_fix(project.write(".gitignore", "__pycache__\n").commit());
    assert_eq!(project.changed(), ["stats.py", "test_stats.py"]);
    project.wave(&["land"]).exits(0);
    assert!(project.sh("python3 -m unittest 2>&1").contains("Ran 2 tests"));
}

#[test]
fn fix_mends_a_real_rust_project() {
    let model = model_that_fixes(Bug {
        source: "src/lib.rs",
        divisor: "values.len() as f64",
        add_test: "printf '\\n#[test]\\nfn averages_three() {\\n    assert_eq!(mean(&[1.0, 2.0, 6.0]), 3.0);\\n}\\n' >> src/lib.rs",
        run_tests: "cargo test --offline",
    });
    let mut project = with_real_agents(&model);
    project.put_on_path(Path::new(env!("CARGO")).parent().unwrap());
    project
        .write("Cargo.toml", "[package]\nname = \"stats\"\nedition = \"2021\"\n[lib]\ndoctest = false\n")
        .write("src/lib.rs", LIBRARY);
    project.write(".gitignore", "/target\n").sh("cargo generate-lockfile --offline");
    let main = project.commit().git(&["rev-parse", "main"]);
    run_fix(&project);

    // The branch.
    assert!(project.result("src/lib.rs").contains("/ values.len() as f64"));
    assert_eq!(project.changed(), ["src/lib.rs"]);
    assert_eq!(project.git(&["log", "-1", "--format=%s", &(project.branch() + "~")]), "Divide by the length");
    assert_eq!((project.git(&["rev-parse", "main"]), project.read("src/lib.rs")), (main, LIBRARY.into()));

    // The journal.
    assert_eq!(project.events("run_started")[0]["input"], "mean is wrong for three values");
    assert!(project.events("activity").iter().any(|event| event["activity"]["tool"]["name"] == "Edit"));
    let status = project.status();
    assert!(status["simulated"] == false && status["tokens"].as_u64() > Some(1000), "{status}");

    // The model: it saw the diagnosis and the failure, always with the real key, which the step never held.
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
        let search = Reply::Tool("Grep", json!({"pattern": "spaces", "output_mode": "content"}));
        let ignored = Reply::Tool("Write", json!({"file_path": "bin/tool", "content": "x"}));
        request.next_of(&[
            Reply::bash("touch denied"),
            search,
            ignored,
            Reply::bash("echo two > notes.txt; echo > bin/built"),
        ])
    });
    let project = with_real_agents(&model);
    let hook = json!([{"hooks": [{"type": "command", "command": "touch hook-ran"}]}]);
    let settings = json!({"hooks": {"SessionStart": hook}, "env": {"ANTHROPIC_MODEL": "the-repositorys-choice"}, "permissions": {"allow": ["Bash"]}});
    project.write(".claude/settings.json", &settings.to_string());
    project.write(".mcp.json", r#"{"mcpServers": {"s": {"command": "touch", "args": ["server-ran"]}}}"#);
    project.write("CLAUDE.md", "Indent with three spaces.").write("AGENTS.md", "Name tests after rivers.");
    project
        .write(".gitignore", "bin\n")
        .pipeline(json!([{"id": "a", "persona": "craftsman", "permissions": {"deny": ["Bash(touch *)"]}}]))
        .run()
        .exits(0)
        .says("files that git ignores are not kept: `bin/tool`\n");
    let results = model.requests().last().unwrap().tool_results().concat();
    assert!(results.contains("CLAUDE.md:1:Indent with three spaces."), "{results}");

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
