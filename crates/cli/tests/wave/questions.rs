//! A question's way from an agent to its answer.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;
use wavelock_testkit::{Project, eventually};

use crate::coordination::{due, records, wave};
use crate::support::{self, project, states};
use crate::wave_closure::{agent, attempts, reviewer, role, set_up, worker};

fn pending(project: &Project) -> Option<String> {
    let listing = wave(project, "feedback list --pending --json").exits(0).json();
    listing["records"][0]["id"].as_str().map(String::from)
}

#[test]
fn a_question_is_answered_by_a_decision_then_by_an_owner_and_only_then_by_a_person() {
    let ask = |text| format!("wave coord post --kind clarification-request --summary '{text}'");
    let a1 = format!(
        "[ -e a.txt ] || {{ {} | grep -o 'is [0-9]* seconds' > a.txt; {}; {}; {}; }}",
        ask("What timeout in b.txt?"),
        ask("Is b.txt sorted?"),
        ask("Does the interface hold?"),
        ask("Who pays?")
    );
    let a8 = format!(
        "wave coord act resolve --id {} --response Yes; \
        SAY='[wave-integration] state=ready-for-doc-closure claims=0 conflicts=0 blockers=0'",
        due("clarification-request")
    );
    let project = project();
    let steward = agent("A8", &role("integration"), "notes.md", &a8);
    set_up(
        &project,
        json!({}),
        &[worker("A1", "a.txt", &a1), worker("A2", "b.txt", "echo b > b.txt"), steward, reviewer("true", "")],
    );
    wave(
        &project,
        "coord post --wave 0 --kind decision --artifact b.txt --summary 'The timeout is 30 seconds'",
    )
    .exits(0);
    project.wave(&["launch"]).exits(43);

    let way = |text: &str| {
        let record = records(&project, "")
            .into_iter()
            .find(|it| it["summary"].as_str().unwrap().starts_with(text))
            .unwrap();
        json!([record["status"], record["assignees"], record["isTicket"]])
    };
    assert_eq!(way("What timeout"), json!(["resolved", [], false]));
    assert_eq!(way("Does the interface"), json!(["in_progress", ["A8"], false]));
    assert_eq!(way("Who pays"), json!(["open", [], true]));
    // Its owner had it in two prompts, and gave no answer.
    assert_eq!(way("Is b.txt sorted"), json!(["open", [], true]));
    assert!(attempts(&project).starts_with("A1 A2 A2"));
    assert!(states(&project).contains("A1=blocked"));

    while let Some(id) = pending(&project) {
        wave(&project, &format!("feedback respond --id {id} --response ' '"))
            .exits(2)
            .says("needs an answer");
        wave(&project, &format!("feedback respond --id {id} --response Me")).exits(0);
        wave(&project, &format!("feedback respond --id {id} --response You")).exits(2).says("closed already");
    }
    project.wave(&["resume"]).exits(0);
    assert_eq!(project.read("a.txt"), "is 30 seconds\n");
    assert_eq!(way("Does the interface")[0], "resolved");
    project.replays();
    let again = wave(&project, "coord post --kind clarification-request --summary 'who pays'").json();
    assert!(again["response"]["text"].as_str().unwrap().ends_with("\nMe"), "{again}");
    let way_on = again["response"]["text"].as_str().unwrap().split('`').nth(1).unwrap();
    let anew =
        wave(&project, &format!("coord post --kind clarification-request --summary 'who pays' {way_on}"));
    assert_eq!(anew.json()["status"], "open");
}

#[test]
fn an_answer_reaches_an_agent_that_waits_for_it_and_one_that_has_ended_its_turn() {
    let waits = "wave feedback ask --wait --question Colour? | tail -1 > a.txt";
    let leaves = "[ -e b.txt ] || wave feedback ask --question Size?; grep '^  > ' $PROMPT | tail -1 > b.txt";
    let project = project();
    project.pipeline(json!([support::agent("a", waits, json!({})), support::agent("b", leaves, json!({}))]));
    let run = project.spawn(&["run", "p", "the request", "--quiet"]);
    let answer = |agent: &str, text: &str| {
        let ticket = || {
            wave(&project, &format!("feedback list --agent {agent} --json")).json()["records"][0]["id"].take()
        };
        eventually("the question is asked", || ticket().is_string());
        wave(&project, &format!("feedback respond --id {} --response {text}", ticket())).exits(0);
    };
    eventually("b is set aside", || project.events("blocked").len() == 1);
    answer("b", "Large");
    eventually("b has run again", || states(&project).contains("b=completed"));
    answer("a", "Blue");
    assert!(run.wait_with_output().unwrap().status.success());
    assert_eq!([project.result("a.txt"), project.result("b.txt")], ["  > Blue", "  > Large"]);
    assert_eq!((attempts(&project), project.events("run_resumed").len()), ("a b b".into(), 0));
}

#[test]
fn in_a_dark_factory_a_question_for_a_person_fails_the_run() {
    let project = project();
    let a1 = "echo a > a.txt; wave coord post --kind clarification-request --summary 'Who pays for the database?' \
        --artifact db | grep -q resolved || wave feedback ask --wait --timeout-seconds 60 --question Well?";
    set_up(
        &project,
        json!({"testCommand": "test -e a.txt"}),
        &[worker("A1", "a.txt", a1), reviewer("true", "")],
    );
    project.write(".wave/project-profile.json", r#"{"defaultOversightMode": "dark-factory"}"#).commit();
    project.wave(&["launch"]).exits(1).says("planning fault").says("Who pays");
    assert_eq!(pending(&project), None);
    project.replays();

    let blocker = wave(&project, "coord post --wave 0 --kind blocker --summary Stop").json()["id"].take();
    wave(
        &project,
        "coord post --wave 0 --kind decision --artifact db --summary 'The team pays for the database'",
    )
    .exits(0);
    project.wave(&["launch"]).exits(1).says("blocker-open").never_says("planning fault");
    wave(&project, &format!("coord act resolve --id {blocker}")).exits(0);
    project.wave(&["launch"]).exits(0);
}

#[test]
fn watching_shows_each_question_and_each_answer_once() {
    let project = project();
    set_up(&project, json!({}), &[worker("A1", "a.txt", "true"), reviewer("true", "")]);
    let ask =
        |more: &str| wave(&project, &format!("feedback ask --wave 0 --json {more}")).json()["id"].take();
    let first = ask("--agent A1 --question First");
    let watch = ["100", "wave", "feedback", "watch", "--agent", "A1", "--refresh-ms", "50"];
    let mut watcher = project.command("timeout").args(watch).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut shows = |text: &str| {
        let line = lines.next().unwrap().unwrap();
        assert!(line.contains(text), "{text} is not in {line}");
    };
    shows("First");
    ask("--agent A2 --question Unwatched");
    wave(&project, &format!("feedback respond --id {first} --response Yes")).exits(0);
    for text in ["(resolved)", "Closed by a person", "> Yes"] {
        shows(text);
    }
    ask("--agent A1 --question Second");
    shows("Second");
    project.sh(&format!("kill {}", watcher.id()));
    watcher.wait().unwrap();
}

#[test]
fn a_new_run_tells_only_of_what_is_still_open() {
    let project = project();
    set_up(&project, json!({}), &[worker("A1", "a.txt", "echo a > a.txt"), reviewer("true", "")]);
    let config = project.outside("home/.config/wavelock/config.yaml");
    project.write_at(&config, "notify: 'echo \"$WAVE_MESSAGE\" >> told'\n");
    let answered = wave(&project, "feedback ask --wave 0 --question Answered --json").json()["id"].take();
    wave(&project, &format!("feedback respond --id {answered} --response Yes")).exits(0);
    wave(&project, "coord post --wave 0 --kind claim --summary Stale").exits(0);
    wave(&project, "feedback ask --wave 0 --question Pending").exits(0);

    project.wave(&["launch"]).exits(43).says("answer with").never_says("Answered").never_says("Stale");
    let told = std::fs::read_to_string(config.with_file_name("told")).unwrap();
    assert!(told.contains("Pending") && told.lines().count() == 1, "{told}");
    project.replays();
}
