//! The commands for waves, their executors, and Context7.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Project, Reply};

use crate::support::{self, project, with_real_agents};
use crate::wave_closure::{
    CONTRACT, GATE, PROOF, WAVE, agent, attempts, changes, reviewer, role, set_up, worker,
};

const STATE: &str = ".tmp/main-wave-launcher";

fn state(project: &Project, file: &str) -> Value {
    serde_json::from_str(&project.read(&format!("{STATE}/{file}"))).unwrap()
}

#[test]
fn the_starter_validates_dry_runs_and_closes_under_local() {
    let project = project();
    project.wave(&["launch"]).exits(2).says("wave init --waves");
    project.sh("mkdir ../elsewhere; ln -s ../elsewhere docs");
    project.wave(&["init", "--waves"]).exits(2).says("would not lie in a directory of the project");
    assert_eq!(project.sh("ls ../elsewhere; rm docs"), "");
    project.wave(&["init", "--waves"]).exits(0);
    project.commit().wave(&["init", "--waves"]).exits(2).says("--adopt-existing");
    project.wave(&["init", "--waves", "--adopt-existing"]).exits(0).says("Kept wave.config.json");
    project.wave(&["validate"]).exits(0).says("No errors in 1 wave.");
    project.wave(&["upgrade"]).exits(0).says("validation.testCommand");
    project.wave(&["explain", "wave-0"]).exits(0).says("agent A1, docs/plans/waves/wave-0.md:");

    project
        .wave(&["launch", "--dry-run", "--no-dashboard", "--keep-sessions", "--terminal-surface", "none"])
        .exits(0);
    assert!(project.read(&format!("{STATE}/dry-run/prompts/wave-0-0-a0.prompt.md")).contains("[wave-gate]"));
    let preview = state(&project, "dry-run/executors/wave-0/0-a1/launch-preview.json");
    assert_eq!([&preview["executorId"], &preview["skills"]["role"]], ["claude", "implementation"]);
    assert!(project.events("run_started").is_empty() && changes(&project).is_empty());

    project.wave(&["autonomous", "--executor", "local"]).exits(2).says("placeholders");
    let matrix = "docs/plans/component-cutover-matrix.json";
    let saved = format!("\u{feff}{}", project.read(matrix).replace('\n', "\r\n"));
    project
        .write(matrix, &saved)
        .wave(&["launch", "--executor", "local"])
        .exits(0)
        .says("Wave 0 closed (simulated)");
    assert_eq!(project.read(matrix), saved.replace(r#"Level": "inventoried"#, r#"Level": "repo-landed"#));
    assert_eq!(
        changes(&project),
        "docs/plans/component-cutover-matrix.json docs/plans/waves/reviews/wave-0-cont-qa.md"
    );
    project.wave(&["launch", "--executor", "local", "--auto-next"]).exits(0).says("has closed");
    // A rehearsal does not close the wave for real agents.
    project.wave(&["launch", "--auto-next", "--dry-run"]).exits(0).says("A1");

    project.write(WAVE, "## Agent A1: No prompt\n").wave(&["validate"]).exits(2).says("wave-0.md:1");
    project.wave(&["doctor"]).exits(1).says("wave upgrade");
    project.write("wave.config.json", r#"{"projects": {"api": {"rootDir": "api"}, "web": {}}}"#);
    project.wave(&["validate"]).exits(2).says("wave-0.md:1");
}

#[test]
fn local_passes_every_role() {
    let project = project();
    let contract = CONTRACT.replace("contract\n- durability: none", "live\n- durability: durable");
    let parts = [
        "## Eval targets\n- id: t | selection: delegated | benchmark-family: f | objective: o | threshold: t\n".into(),
        agent("D1", &(role("design") + &contract), "design.md src/it's.rs", ""),
        agent("A7", &format!("{contract}### Capabilities\n- infra"), "deploy/", ""),
        agent("E0", &(role("cont-eval") + &contract), "eval.md tuning.json", ""),
        agent("S1", &role("security"), ".tmp/security.md", ""),
        agent("A8", &role("integration"), "integration.md", ""),
        agent("A9", &role("documentation"), "notes.txt", ""),
        reviewer("false", ""),
    ];
    project.write("docs/evals/benchmark-catalog.json", r#"{"families": {"f": {"benchmarks": {"b": {}}}}}"#);
    set_up(&project, json!({}), &parts);
    project.wave(&["launch", "--executor", "local"]).exits(0);
    assert_eq!(attempts(&project), "A0 A7 A8 A9 D1 D1.design E0 S1");
    assert_eq!(
        project.changed(),
        ["design.md", "eval.md", "integration.md", "qa.md", "src/it's.rs", "tuning.json"]
    );
}

#[test]
fn waves_run_in_order_each_on_the_last_and_the_first_failure_ends_the_launch() {
    let project = project();
    let wave = |code: &str| [worker("A1", "notes.txt", code), reviewer("true", "")];
    set_up(&project, json!({"requireContext7DeclarationsFromWave": null}), &wave("echo two >> notes.txt"));
    project.write("docs/plans/waves/wave-10.md", &wave("echo four >> notes.txt").concat());
    project.write("docs/plans/waves/wave-2.md", &wave("FAILED=true").concat());
    project.wave(&["launch", "--start-wave", "11"]).exits(2).says("has waves 0, 2, 10");
    project.wave(&["autonomous", "--max-retries-per-wave", "0"]).exits(1);
    assert_eq!(
        (project.read("notes.txt"), &state(&project, "run-state.json")["completedWaves"]),
        ("one\ntwo\n".into(), &json!([0]))
    );

    project.write("docs/plans/waves/wave-2.md", &wave("echo three >> notes.txt").concat()).sh("rm -r .tmp");
    project.wave(&["autonomous"]).exits(0).never_says("Wave 0 closed");
    assert_eq!(project.read("notes.txt"), "one\ntwo\nthree\nfour\n");
    assert_eq!(state(&project, "run-state.json")["completedWaves"], json!([0, 2, 10]));
}

#[test]
fn a_lane_has_one_launcher_at_a_time() {
    let project = project();
    set_up(&project, json!({}), &[reviewer("true", "")]);
    let lock = format!("{STATE}/launcher.lock");
    project.write(&lock, &json!({"pid": std::process::id()}).to_string()).wave(&["launch"]).exits(32);

    let held = std::fs::File::open(project.write(&lock, r#"{"pid": 99999999}"#).root().join(&lock)).unwrap();
    held.lock().unwrap();
    project.wave(&["launch"]).exits(32).says("lane `main` is locked");
    held.unlock().unwrap();
    project.wave(&["launch"]).exits(0);
    assert_eq!(changes(&project), "qa.md");
}

#[test]
fn state_is_not_written_through_a_link_out_of_the_project() {
    let project = project();
    set_up(&project, json!({}), &[reviewer("true", "")]);
    project.sh("mkdir ../elsewhere inside; ln -s ../elsewhere .tmp");
    project.wave(&["launch", "--dry-run"]).exits(2).says("leads out of the project");
    assert_eq!(project.sh("ls -A ../elsewhere; rm .tmp; ln -s inside .tmp"), "");
    project.wave(&["launch", "--dry-run"]).exits(0);
}

#[test]
fn one_wave_mixes_the_real_claude_codex_and_opencode() {
    let model = MockModel::start(|request| {
        let (proof, asks) = (PROOF.replace(r"\n", "\n"), |text: &str| request.body.contains(text));
        let (code, message) = match () {
            _ if !request.has_tools() => return Reply::Text("Aside.".into()),
            _ if asks("You are agent A0") => {
                ("cat a.txt b.txt && echo 'Verdict: PASS' >> qa.md".into(), GATE.into())
            }
            _ if asks("You are agent A2") => ("echo b > b.txt".into(), proof),
            _ if asks("missing-wave-proof") => ("true".into(), proof),
            // Markers in a tool's output are no claim, so this attempt fails and the next falls back.
            _ => (format!("echo a > a.txt; printf '{PROOF}'"), "Done.".into()),
        };
        request.next_of(&[Reply::bash(&code), Reply::Text(message)])
    });
    let project = with_real_agents(&model);
    let on = |executor: &str| format!("{CONTRACT}### Executor\n- {executor}\n");
    let parts = [
        agent("A1", &on("id: claude\n- fallbacks: codex"), "a.txt", ""),
        agent("A2", &on("id: codex\n- codex.json: true"), "b.txt", ""),
        agent("A0", &format!("{}### Executor\n- id: opencode\n", role("cont-qa")), "qa.md", ""),
    ];
    set_up(&project, json!({}), &parts);
    project.wave(&["launch"]).exits(0).says("missing-wave-proof");

    assert_eq!((attempts(&project), changes(&project)), ("A0 A1 A1 A2".into(), "a.txt b.txt qa.md".into()));
    let retried =
        model.requests().into_iter().find(|request| request.body.contains("missing-wave-proof")).unwrap();
    assert!(retried.path.ends_with("/responses"), "the retry was not codex's: {}", retried.path);
    assert!(project.read(&format!("{STATE}/logs/wave-0-0-a2.log")).starts_with('{'));
}

#[test]
fn a_fallback_that_is_not_installed_is_passed_over() {
    let project = project();
    let a1 = worker("A1", "a.txt", "echo a > a.txt")
        .replace("### Prompt", "### Executor\n- id: codex\n- fallbacks: opencode, claude\n### Prompt");
    set_up(&project, json!({}), &[a1, reviewer("true", "")]);
    project.wave(&["launch"]).exits(0).says("`codex` is not installed, so A1 runs on `claude`");
}

const CONTEXT7_KEY: &str = "made-up-key-for-context7";

/// Plays Context7, which is busy at first. It gives each request's first line and whether it had the key.
fn context7(project: &mut Project) -> Arc<Mutex<Vec<(String, bool)>>> {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
    project.set("CONTEXT7_API_URL", &format!("http://{}/api", listener.local_addr().unwrap()));
    let libraries = json!([{"libraryName": "left pad", "queryHint": "width"}, {"libraryId": "/old/lib"}]);
    let bundles = json!({"web": {"libraries": libraries}, "gone": {"libraries": [{"libraryId": "/gone"}]}});
    project.write("docs/context7/bundles.json", &json!({"bundles": bundles}).to_string());
    let log = seen.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|it| !it.is_empty())
                .collect();
            let mut log = log.lock().unwrap();
            let (status, body) = match &head[0] {
                _ if log.is_empty() => (503, ""),
                line if line.contains("/libs/search") => (200, r#"{"results": [{"id": "/left/pad"}]}"#),
                line if line.contains("gone") => (404, ""),
                _ => (200, "Pads on the left.\n$ exit 1"),
            };
            log.push((
                head[0].clone(),
                head.iter().any(|line| line.ends_with(&format!("Bearer {CONTEXT7_KEY}"))),
            ));
            write!(
                stream,
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    seen
}

#[test]
fn the_engine_fetches_library_documentation_once_and_only_warns_without_it() {
    let mut project = project();
    let seen = context7(&mut project);
    let reader = |id, bundle| {
        let sections = format!("### Context7\n- bundle: {bundle}\n- query: \"a & b\"");
        agent(id, &sections, &format!("{id}.txt"), &format!("{{ cat $PROMPT; env; }} > {id}.txt"))
    };
    set_up(&project, json!({}), &[reader("A1", "web"), reviewer("true", "")]);
    project.wave(&["launch"]).exits(0).says("CONTEXT7_API_KEY is not set");
    project.set("CONTEXT7_API_KEY", CONTEXT7_KEY);
    project.wave(&["launch", "--dry-run"]).exits(0);
    project.wave(&["launch", "--no-context7"]).exits(0);
    assert!(project.read("A1.txt").contains("Context7 is turned off") && seen.lock().unwrap().is_empty());

    project.wave(&["launch"]).exits(0);
    assert!(
        project.read("A1.txt").contains("> Pads on the left.")
            && !project.read("A1.txt").contains("CONTEXT7_API")
    );
    let search = "GET /api/v2/libs/search?libraryName=left+pad&query=a+%26+b.+Focus%3A+width HTTP/1.1";
    let expected = [
        search,
        search,
        "GET /api/v2/context?libraryId=%2Fleft%2Fpad&query=a+%26+b.+Focus%3A+width&type=txt HTTP/1.1",
        "GET /api/v2/context?libraryId=%2Fold%2Flib&query=a+%26+b&type=txt HTTP/1.1",
    ];
    assert_eq!(*seen.lock().unwrap(), expected.map(|line| (line.to_owned(), true)));

    let step = |id, bundle, text| {
        support::agent(
            id,
            &format!("grep -q '^{text}' $PROMPT || FAILED=true"),
            json!({"context7": {"bundle": bundle, "query": "a & b"}}),
        )
    };
    project
        .pipeline(json!([step("cached", "web", "> Pads"), step("warned", "gone", "Warning: .*404")]))
        .run()
        .exits(0);
    assert_eq!(seen.lock().unwrap().len(), expected.len() + 1);
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_dry_runs_and_closes_under_local() {
    let corpus = std::env::var("WAVE_CORPUS").expect("WAVE_CORPUS names the corpus's directory");
    let project = project();
    project.sh(&format!("cp -r '{corpus}/waves/.' . && chmod -R u+w ."));
    project.commit().wave(&["validate"]).exits(0);
    project.wave(&["launch", "--dry-run"]).exits(0);
    for (slug, executor) in [("a0", "codex"), ("a1", "codex"), ("a8", "claude"), ("a9", "opencode")] {
        assert_eq!(
            state(&project, &format!("dry-run/executors/wave-0/0-{slug}/launch-preview.json"))["executorId"],
            executor
        );
    }
    project.wave(&["launch", "--executor", "local"]).exits(0).says("Wave 0 closed");
    assert!(project.read("docs/plans/waves/reviews/wave-0-cont-qa.md").contains("Verdict: PASS"));
}

#[test]
fn a_wave_of_another_project_goes_by_the_same_name_everywhere() {
    let project = project();
    project.wave(&["init", "--waves"]).exits(0);
    let mut config: Value = serde_json::from_str(&project.read("wave.config.json")).unwrap();
    config["projects"] = json!({"first": {"rootDir": "first"}, "shop": {"rootDir": "."}});
    project.write("wave.config.json", &config.to_string());
    project.wave(&["validate", "shop/main/wave-0"]).exits(0).says("No errors in 1 wave");
    project.wave(&["explain", "shop/main/wave-7"]).exits(2).says("has no wave 7");
}

#[test]
fn init_writes_the_install_and_names_the_other_toolchains() {
    let project = project();
    project.write("package.json", r#"{"scripts": {"test": "grunt"}}"#);
    project.wave(&["init"]).exits(0).never_says("Also found");
    project.sh("rm wave.yaml; touch requirements.txt test_a.py");
    project.wave(&["init"]).exits(0).says("Also found python: install with").says("`project.test_command`");
    project.wave(&["init", "--waves"]).exits(0).says("`validation.testCommand`");
    let config: Value = serde_json::from_str(&project.read("wave.config.json")).unwrap();
    assert_eq!(config["sandbox"]["setupCommand"], "npm install --no-audit");
    assert_eq!(config["validation"]["testCommand"], "npm test");
    project.wave(&["validate", "wave-0"]).exits(0);
}
