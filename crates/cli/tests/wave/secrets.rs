use serde_json::json;
use wavelock_testkit::{KEY, MockModel, Project, Reply};

use crate::support::{agent, call_model, only, out, project, seen_inside, tested_by};

const PASSWORD: &str = "c0rrect-horse-battery-9";

/// In two halves, so that no file holds it whole.
const TOKEN: [&str; 2] = ["ghp_Zq8Lr3Vt6Yw1Bn5K", "d9Hs2Mf7Xc4Pj0Ga1eUi"];

fn print_token() -> String {
    format!("printf '%s%s\\n' {} {}", TOKEN[0], TOKEN[1])
}

fn with_password() -> Project {
    let mut project = project();
    project.set("DB_PASSWORD", PASSWORD);
    project.write("wave.yaml", "runtime: {sandbox: {env_passthrough: [DB_PASSWORD]}, secrets: {allowed_files: [fixtures/token.txt]}}");
    project
}

/// Whether any file under `HOME`, or any git object, holds the text.
fn is_stored(project: &Project, text: &str) -> bool {
    !project
        .sh(&format!(
            "{{ grep -rlaF {text} ~; git cat-file --batch-all-objects --batch | grep -aF {text}; }} || true"
        ))
        .is_empty()
}

#[test]
fn secrets_are_masked_before_anything_is_stored_or_printed() {
    let project = with_password();
    let in_pieces = r#"printf %s "${DB_PASSWORD%%-*}"; sleep 0.1; echo "-${DB_PASSWORD#*-}""#;
    let leak = format!("{in_pieces}; echo $DB_PASSWORD | base64; {}; echo harmless", print_token());
    let code =
        format!("{{ {leak}; }} | tee .wave/output/o .wave/output/more >&2; SAY=\"it is $DB_PASSWORD\"");
    let artifacts = json!([{"name": "out", "path": ".wave/output/o"}, {"name": "said", "source": "stdout"}]);
    project.pipeline(json!([agent(
        "a",
        &code,
        json!({"output_artifacts": artifacts, "handover": tested_by(&format!("{leak}; false"))})
    )]));

    let encoded = project.sh("echo $DB_PASSWORD | base64 | cut -c1-24");
    let outcomes = [
        project.wave(&["run", "p", &format!("use {PASSWORD}")]).exits(1),
        project.wave(&["logs", "--json"]),
        project.wave(&["status"]),
    ];
    for outcome in outcomes {
        outcome.says("[masked DB_PASSWORD]").never_says(PASSWORD).never_says(&TOKEN.concat());
    }
    assert_eq!(project.artifact("a", "said"), "it is [masked DB_PASSWORD]");
    assert!(project.artifact("a", "out").ends_with("[masked github token]\nharmless\n"));
    assert!([PASSWORD, &encoded, &TOKEN.concat()].iter().all(|secret| !is_stored(&project, secret)));
    assert!(is_stored(&project, "harmless"));
}

#[test]
fn a_diff_that_adds_a_secret_fails_and_the_secret_is_not_stored() {
    let project = with_password();
    let run = |code: &str| project.pipeline(only(code)).run();
    run("echo $DB_PASSWORD > settings; touch kept")
        .exits(1)
        .says("`settings` adds a secret")
        .says("runtime.secrets.allowed_files");
    assert_eq!(project.changed(), ["kept"]);
    run(&format!("{} > settings; git add -A; git commit -qm Add", print_token()))
        .exits(1)
        .says("adds a secret");
    run("touch $DB_PASSWORD").exits(1).never_says(PASSWORD);
    run("echo $DB_PASSWORD > a; git add a; git commit -qm Add; echo x > a; git commit -qam Hide").exits(0);
    run("touch a; git add a; git commit -qm $DB_PASSWORD").exits(0);
    assert!(!is_stored(&project, PASSWORD) && !is_stored(&project, &TOKEN.concat()));
}

#[test]
fn a_named_fixture_and_a_secret_that_was_already_there_pass() {
    let project = with_password();
    project.pipeline(only(&format!("mkdir fixtures; {} > fixtures/token.txt", print_token()))).run().exits(0);
    assert_eq!(project.result("fixtures/token.txt"), TOKEN.concat());
    project.write("old.txt", &(TOKEN.concat() + "\n")).pipeline(only("echo more >> old.txt")).run().exits(0);
}

#[test]
fn a_server_that_quotes_the_key_does_not_give_it_to_the_step() {
    let model = MockModel::start(|_| Reply::Raw(400, format!("no funds for {KEY}")));
    let mut project = project();
    project.use_model(&model);
    // Reversed, so that masking the step's output could not hide a leak.
    let seen: String =
        seen_inside(&project, &format!("{} | rev", call_model(json!({})))).chars().rev().collect();
    assert!(seen.contains("no funds for [masked") && !seen.contains(KEY), "{seen}");
}

#[test]
fn the_agent_gets_the_request_as_it_was_typed() {
    let project = with_password();
    project.pipeline(json!([{"id": "a", "script": "printf %s {{ input }} | wc -c > .wave/output/o", "output_artifacts": out(".wave/output/o")}]));
    project.wave(&["run", "p", PASSWORD]).exits(0);
    assert_eq!(project.artifact("a", "out").trim(), PASSWORD.len().to_string());
}

#[test]
fn a_placeholder_key_is_an_ordinary_word() {
    let mut project = project();
    project.set("OPENAI_API_KEY", "anything");
    project.pipeline(only("echo handle anything > notes.txt")).run().exits(0);
}
