//! `feature` through the real `claude`, against the mock model, in projects that have no `wave.yaml`.

use std::path::Path;

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Project, Reply};

use crate::evidence::runners_dir;
use crate::support::with_real_agents;

/// A change of one roadmap step, which makes the test `halves` pass.
struct Change {
    test_file: &'static str,
    /// Its first line marks it as pending.
    test: &'static str,
    file: &'static str,
    code: &'static str,
}

fn model_for(change: &'static Change) -> MockModel {
    let Change { test_file, test, file, code } = change;
    MockModel::start(move |request| {
        let asks = |words: &str| request.body.contains(words);
        let json_to =
            |name: &str, json: Value| Reply::write(&format!(".wave/output/{name}.json"), &json.to_string());
        let narrate = |stage: &str| {
            let name =
                request.body.split("result to `docs/features/").nth(1).unwrap().split('`').next().unwrap();
            Reply::bash(&format!("mkdir -p docs/features && echo '## {stage}' >> docs/features/{name}"))
        };
        request.next_of(&if asks("Review the work below") {
            vec![Reply::Text(json!({"verdict": "pass", "summary": "Good."}).to_string())]
        } else if asks("Distill: write") {
            let scenario = json!({"story": "request", "test": "test_halves", "file": test_file, "kind": "normal", "given": "4", "when": "halved", "then": "2"});
            vec![Reply::write(test_file, test), json_to("acceptance", json!({"scenarios": [scenario], "questions": []})), narrate("Distill")]
        } else if asks("Deliver: plan") {
            let step = json!({"id": "half", "name": "Halve", "needs": [], "criteria": ["4 gives 2"], "tests": ["test_halves"], "test_files": [test_file], "files": [file]});
            vec![json_to("roadmap", json!({"built": [], "steps": [step], "refactoring": {"goal": "Tidy", "files": [file]}}))]
        } else if asks("Red: make") {
            vec![Reply::bash(&format!("sed -i 1d {test_file}"))]
        } else if asks("Green: write") {
            vec![Reply::write("stray.txt", "Not in the roadmap."), Reply::bash(&format!("echo '{code}' >> {file}"))]
        } else {
            vec![narrate("Delivered")]
        })
    })
}

/// Approves each of `gates`, lands the result, and gives the models that were asked.
fn deliver(
    project: &Project,
    model: &MockModel,
    change: &Change,
    flags: &[&str],
    gates: usize,
) -> Vec<String> {
    let request = "Add `half`,  for $HOME & {{ input }} alike";
    project.commit().wave(&[&["run", "feature", request], flags].concat()).exits(43);
    for gate in 1..=gates {
        project.wave(&["approve"]).exits(0);
        project.wave(&["resume"]).exits(if gate < gates { 43 } else { 0 });
    }
    let mut changed = project.changed();
    changed.retain(|path| !path.starts_with("docs/features/"));
    assert_eq!(changed, [change.file, change.test_file]);
    let checks = json!(project.events("check_ended")).to_string();
    assert!(checks.contains("seen to fail") && checks.contains("seen to pass: `test_halves`"), "{checks}");

    let requests: Vec<_> = model.requests().into_iter().filter(|asked| asked.has_tools()).collect();
    assert!(requests.iter().all(|asked| asked.body.contains(request)));
    let results: String = requests.iter().flat_map(|asked| asked.tool_results()).collect();
    assert!(results.contains("`stray.txt` is outside this step's write scope"), "{results}");
    project.wave(&["land"]).exits(0);
    requests.iter().map(|asked| asked.json()["model"].as_str().unwrap().into()).collect()
}

#[test]
fn feature_delivers_in_a_rust_project() {
    static CHANGE: Change = Change {
        test_file: "tests/half.rs",
        test: "#![cfg(any())] // wave:pending\n#[test]\nfn test_halves() {\n    assert_eq!(calc::half(4), 2);\n}\n",
        file: "src/lib.rs",
        code: "pub fn half(n: u32) -> u32 { n / 2 }",
    };
    let model = model_for(&CHANGE);
    let mut project = with_real_agents(&model);
    project.put_on_path(Path::new(env!("CARGO")).parent().unwrap());
    project.write(
        "Cargo.toml",
        "[package]\nname = \"calc\"\nedition = \"2021\"\n[lib]\ntest = false\ndoctest = false\n",
    );
    project.write("src/lib.rs", "").write(CHANGE.test_file, CHANGE.test);
    project.write(".gitignore", "/target\n").sh("cargo generate-lockfile --offline");

    let models = deliver(&project, &model, &CHANGE, &["--stage", "deliver", "--rigor", "lean"], 1);
    assert!(models.iter().all(|name| name.contains("haiku")), "{models:?}");
    assert!(project.sh("cargo test --offline").contains("test_halves ... ok"));
}

#[test]
fn feature_distills_and_delivers_in_a_python_project() {
    static CHANGE: Change = Change {
        test_file: "tests/test_half.py",
        test: "import unittest; raise unittest.SkipTest('wave:pending')\nfrom calc import half\n\ndef test_halves():\n    assert half(4) == 2\n",
        file: "calc.py",
        code: "def half(n): return n // 2",
    };
    let model = model_for(&CHANGE);
    let mut project = with_real_agents(&model);
    project.put_on_path(&runners_dir().join("python/bin"));
    project
        .write("calc.py", "def double(n): return n * 2\n")
        .write(".gitignore", "__pycache__\n.pytest_cache\n");
    project.write(
        "tests/test_double.py",
        "from calc import double\n\ndef test_doubles():\n    assert double(2) == 4\n",
    );
    project.write("pytest.ini", "[pytest]\npythonpath = .\n");

    let models = deliver(&project, &model, &CHANGE, &["--stage", "distill"], 2);
    assert!(!models[0].contains("haiku") && models[models.len() - 1].contains("haiku"), "{models:?}");
    assert_eq!(project.sh("cat docs/features/*.md"), "## Distill\n## Delivered");
    assert!(project.sh("pytest").contains("2 passed"));
}
