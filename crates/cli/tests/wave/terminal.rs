//! The live display, `wave watch`, the gate prompt and Ctrl-C in a real terminal, and the `notify` command.

use std::net::TcpListener;

use serde_json::{Value, json};
use wavelock_testkit::tmux::Tmux;
use wavelock_testkit::{Project, eventually, is_running};

use crate::support::{BROKER, agent, command, http, project, tested_by, unique_nap};

/// Shell code that waits until `release` is called. Steps can see the directories on `PATH`.
fn held(project: &Project) -> String {
    format!("until [ -e {} ]; do sleep 0.1; done", project.outside("bin/go").display())
}

fn release(project: &Project) {
    project.write_at(&project.outside("bin/go"), "");
}

/// The words of the one line that has this text.
#[track_caller]
fn line_with(screen: &str, text: &str) -> String {
    let lines: Vec<_> = screen.lines().filter(|line| line.contains(text)).collect();
    assert_eq!(lines.len(), 1, "{text:?} in:\n{screen}");
    lines[0].split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn still_echoes(tmux: &Tmux) {
    let screen = tmux.enter("clear; echo echoes=$(stty -a | grep -c ' echo ') asked-$?").sees("asked-0");
    assert!(screen.contains("echoes=1"), "the terminal was left without its echo");
}

#[test]
fn a_run_is_shown_live_with_an_agents_words_as_text_and_then_summed_up() {
    let mut project = project();
    let result = json!({"type": "result", "subtype": "success", "result": "done", "total_cost_usd": 0.25, "usage": {"input_tokens": 7}});
    project.install("claude", &format!("sed -n 's/^\\$ //p' > /tmp/orders; . /tmp/orders; echo '{result}'"));
    let unlisted = TcpListener::bind("127.0.0.1:0").unwrap();
    let unlisted = unlisted.local_addr().unwrap();
    let words = format!("\x1b]2;taken\x07\x1b[2J {}", "日本語👩‍💻".repeat(30));
    let call = json!({"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": words}});
    let call = json!({"type": "assistant", "message": {"content": [call]}});
    let code = format!(
        "{} >&2\nprintf '%s\\n' '{call}'\n{}\necho two >> notes.txt",
        http(BROKER, &format!("CONNECT {unlisted}"), ""),
        held(&project)
    );
    project.pipeline(json!([
        agent("plan", ":", json!({})),
        agent("make", &code, json!({"dependencies": ["plan"], "handover": tested_by("true")})),
        command("after", ":", json!({"dependencies": ["make"]})),
    ]));
    let tmux = Tmux::new(&project, 80, 40);
    let screen = tmux.enter("wave run p x; echo exit-$?").sees("Bash \\u001b]2;taken");
    assert!(line_with(&screen, " plan").starts_with("✓ plan done"), "{screen}");
    assert!(line_with(&screen, " plan").ends_with("s $0.25"), "{screen}");
    assert!(line_with(&screen, "running").ends_with('…'), "{screen}");
    assert_eq!(line_with(&screen, " after"), "· after pending");
    assert!(line_with(&screen, "Ctrl-C stops it").starts_with("p · 1 of 3 done · "), "{screen}");
    assert!(screen.contains(&format!("make: refused {unlisted}")), "{screen}");
    assert!(screen.starts_with("$ wave run"), "the agent cleared the screen:\n{screen}");
    assert!(!tmux.run(&["display-message", "-p", "#{pane_title}"]).contains("taken"));
    assert!(tmux.colors().contains("\x1b[32m✓"));

    // Neither a key nor a resize leaves a copy of any line behind.
    tmux.press("Enter").resize(50, 40);
    tmux.until("a narrow frame", |screen| {
        line_end(screen, "running") == Some('…') && !screen.contains("[2J")
    });
    tmux.resize(120, 40);
    let screen = tmux.sees("日本語");
    ["✓ plan", "running", "Ctrl-C stops", "make: refused"]
        .iter()
        .for_each(|text| drop(line_with(&screen, text)));
    assert!(screen.contains("\n\n✓ plan") && !screen.contains("\n\n\n✓ plan"), "{screen}");

    release(&project);
    let screen = tmux.sees("exit-0");
    assert!(line_with(&screen, "✓ make").ends_with("$0.25 test_suite passed"), "{screen}");
    assert!(line_with(&screen, ": completed").ends_with("$0.50"), "{screen}");
    assert_eq!(line_with(&screen, "notes.txt"), "notes.txt +1 -0");
    assert_eq!(line_with(&screen, "Checks:"), "Checks: test_suite passed");
    assert_eq!(line_with(&screen, "Branch:"), format!("Branch: {}", project.branch()));
    assert!(line_with(&screen, "to take it").starts_with("wave land p-"), "{screen}");
    assert!(!screen.contains("Ctrl-C"), "{screen}");
    still_echoes(&tmux);
}

fn line_end(screen: &str, text: &str) -> Option<char> {
    screen.lines().find(|line| line.contains(text))?.chars().last()
}

#[test]
fn a_pipe_and_no_tui_get_plain_lines_and_the_same_summary() {
    let project = project();
    project.pipeline(json!([command("a", "for n in $(seq 12); do echo > $n; done", json!({}))]));
    project.run().exits(0).says("Changed: 12 files\n  1   +1 -0\n").says("  and 2 more\n").never_says("\x1b");
    let tmux = Tmux::new(&project, 80, 60);
    let screen = tmux.enter("wave run p x | cat; wave run p x --no-tui; echo exit-$?").sees("exit-0");
    assert_eq!(screen.matches("a: started: command").count(), 2, "{screen}");
    assert!(!tmux.colors().contains('\x1b') && !screen.contains('✓'), "{screen}");
}

#[test]
fn watch_follows_a_long_run_on_a_short_screen_without_colour_and_leaves_it_running() {
    let project = project();
    let step = |n: usize| match n {
        0 => command("s0", ":", json!({})),
        1 => command("s1", &held(&project), json!({"dependencies": ["s0"]})),
        // Listed first, so that the step at work is the last of all.
        _ => json!({"id": format!("s{n}"), "dependencies": ["s1"], "gate": {"type": "approval"}}),
    };
    project.pipeline((0..40).rev().map(step).collect());
    project.wave(&["watch"]).exits(2).says("there is no run yet");
    let run = project.spawn(&["run", "p", "x"]);
    eventually("the run starts", || !project.events("attempt_started").is_empty());
    let tmux = Tmux::new(&project, 80, 12);
    tmux.enter("NO_COLOR=1 wave watch; echo exit-$?");
    let screen = tmux
        .until("the step at work", |screen| screen.contains("1 of 40 done") && screen.contains("running"));
    assert!(line_with(&screen, " s1 ").contains("s1 running"), "{screen}");
    assert!(line_with(&screen, " s0 ").starts_with("✓ s0 done"), "{screen}");
    assert_eq!(line_with(&screen, "  and "), "and 33 pending");
    assert!(!tmux.colors().contains('\x1b'));
    tmux.press("C-c").sees("The run goes on");
    tmux.sees("exit-0");
    still_echoes(&tmux);
    assert_eq!(project.status()["status"], "running");

    let watcher = project.spawn(&["dashboard", "--watch"]);
    project.wave(&["cancel"]).exits(0);
    let watched = wavelock_testkit::Outcome::from(watcher.wait_with_output().unwrap());
    watched.exits(1).says("s0: completed").says(": cancelled");
    assert_eq!(run.wait_with_output().unwrap().status.code(), Some(1));
}

#[test]
fn a_flood_of_refusals_is_counted_and_the_latest_are_shown() {
    let (project, unlisted) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let reach = http(BROKER, &format!("CONNECT {}", unlisted.local_addr().unwrap()), "");
    let code = format!("for n in $(seq 30); do {reach}; done > /dev/null; echo last words; false");
    project.pipeline(json!([command("a", &code, json!({}))])).run().exits(1);
    let screen = Tmux::new(&project, 200, 60).enter("wave watch; echo exit-$?").sees("exit-1");
    assert_eq!(screen.matches("a: refused").count(), 19, "{screen}");
    assert!(screen.contains("shows 12 more events") && screen.contains("│ last words"), "{screen}");
}

#[test]
fn dashboard_finds_a_wave_by_its_lane_or_its_file() {
    let project = project();
    project.wave(&["init", "--waves"]).exits(0);
    project.commit().wave(&["dashboard", "--lane", "main"]).exits(2).says("no such wave");
    project.wave(&["launch", "--executor", "local"]).exits(0).says("\nChecks: ").never_says("wave land");
    let id = project.status()["run_id"].as_str().unwrap().to_string();
    project.pipeline(json!([command("a", ":", json!({}))])).run().exits(0);
    let file = |name: &str| format!(".tmp/main-wave-launcher/dashboards/{name}.json");
    project.wave(&["dashboard", "--lane", "main"]).exits(0).says(&id);
    project.wave(&["dashboard", "--dashboard-file", &file("wave-0"), "--watch"]).exits(0).says(&id);
    project.wave(&["dashboard", "--dashboard-file", &file("wave-7")]).exits(2).says("no such wave");
    let tmux = Tmux::new(&project, 80, 40);
    assert!(tmux.enter("wave dashboard --attach global; echo exit-$?").sees("next wave").contains(&id));
    tmux.press("C-c").sees("exit-0");
}

#[test]
fn a_gate_is_answered_at_its_prompt_and_not_by_what_was_typed_before() {
    let project = project();
    let trespass = "grep -q 'is protecte[d]' $PROMPT || { mkdir .husky; touch .husky/hook; exit; }";
    let code = format!("{trespass}\n{}\nprintf 'two\\033[2J\\n' >> notes.txt", held(&project));
    let gate =
        json!({"id": "ship", "dependencies": ["make"], "gate": {"type": "approval", "message": "Ship it?"}});
    project.pipeline(json!([agent("make", &code, json!({"retry": crate::support::attempts(2)})), gate]));
    let tmux = Tmux::new(&project, 80, 60);
    tmux.enter("wave run p x; echo exit-$?").sees("running");
    tmux.enter("reject").enter("too early");
    release(&project);
    let screen = tmux.sees("Your answer [approve/send back/reject/later]");
    assert_eq!(line_with(&screen, "? ship"), "? ship waiting needs a person");
    assert!(screen.contains("Gate ship: Ship it?"), "{screen}");
    assert!(screen.contains("which were dropped:\n  │ .husky/hook"), "{screen}");
    assert!(tmux.colors().contains("\x1b[32m+two\\u001b[2J"));
    let screen = tmux.enter("appr").sees("exit-0");
    assert!(screen.contains("later] appr\n") && screen.contains("✓ ship"), "{screen}");
    assert_eq!(project.status()["status"], "completed");
}

#[test]
fn the_first_ctrl_c_stops_a_run_cleanly_and_the_second_at_once() {
    let (project, nap) = (project(), unique_nap());
    project.pipeline(json!([command("a", &format!("sleep {nap}"), json!({}))]));
    let tmux = Tmux::new(&project, 80, 40);
    for (presses, exit, status) in [(1, "exit-1\n", "cancelled"), (2, "exit-130\n", "interrupted")] {
        tmux.enter("clear; wave run p x; echo exit-$?").sees("Ctrl-C stops it");
        eventually("the step starts", || is_running(&nap));
        // While the journal is locked, the run cannot finish stopping.
        let journal = rusqlite::Connection::open(project.root().join(".git/wave/journal.db")).unwrap();
        journal.execute_batch("BEGIN IMMEDIATE").unwrap();
        tmux.press("C-c").sees("Ctrl-C again ends it at once");
        if presses == 2 {
            tmux.press("C-c").sees(exit);
        }
        drop(journal);
        tmux.sees(exit);
        eventually("the step is gone", || !is_running(&nap));
        assert_eq!(project.status()["status"], status);
        still_echoes(&tmux);
    }
}

fn notify_with(project: &Project, code: &str) {
    project.write_at(
        &project.outside("home/.config/wavelock/config.yaml"),
        &json!({"notify": code}).to_string(),
    );
}

fn notices(project: &Project) -> Vec<Value> {
    let calls = std::fs::read_to_string(project.outside("home/.config/wavelock/calls")).unwrap_or_default();
    calls.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[test]
fn the_users_command_hears_once_of_a_gate_and_of_the_end_with_its_facts_as_data() {
    let project = project();
    notify_with(
        &project,
        r#"printf '%s|%s' "$WAVE_STATUS" "$WAVE_REQUEST" > latest; cat >> calls; echo noise"#,
    );
    let gate = json!({"id": "ship", "dependencies": ["a"], "gate": {"type": "approval"}});
    let slow = command("slow", &held(&project), json!({}));
    project.pipeline(json!([command("a", "touch new", json!({})), gate, slow]));
    let request = "'\"; touch $HOME/spliced; $(touch $HOME/spliced)";
    project.wave(&["run", "p", request, "--detach"]).exits(0);
    eventually("the gate is announced while another step works", || notices(&project).len() == 1);
    release(&project);
    project.wave(&["watch"]).exits(43);
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0).never_says("noise");

    let [waiting, ended] = &notices(&project)[..] else { panic!("{:?}", notices(&project)) };
    assert_eq!((&waiting["status"], &waiting["step"]), (&json!("waiting"), &json!("ship")));
    assert_eq!((&ended["status"], &ended["branch"]), (&json!("completed"), &json!(project.branch())));
    assert_eq!(project.sh("cat ~/.config/wavelock/latest"), format!("completed|{request}"));
    assert!(!project.outside("home/spliced").exists());

    notify_with(&project, "echo 'no display' >&2; exit 3");
    project.pipeline(json!([command("a", ":", json!({}))]));
    project.run().exits(0).says("the `notify` command in").says("3 no display");
    project.write("wave.yaml", "notify: touch spliced\n").run().exits(2).says("notify");
}

#[test]
fn an_agents_question_is_shown_and_announced_once() {
    let project = project();
    notify_with(&project, "cat >> calls");
    project.pipeline(json!([agent("a", "wave feedback ask --question 'Which colour?'", json!({}))]));
    let screen = Tmux::new(&project, 200, 40).enter("wave run p x; echo exit-$?").sees("exit-43");
    assert!(line_with(&screen, "? a ").starts_with("? a blocked"), "{screen}");
    assert!(screen.contains("Which colour?\"; answer with `wave feedback respond"), "{screen}");
    let [asked] = &notices(&project)[..] else { panic!("{:?}", notices(&project)) };
    assert_eq!((&asked["status"], &asked["step"]), (&json!("waiting"), &json!("a")));
    assert!(asked["message"].as_str().unwrap().contains("Which colour?"), "{asked}");
}

#[test]
fn each_item_of_a_batch_is_announced_by_how_it_ended() {
    let project = project();
    notify_with(&project, "cat >> calls");
    let check = json!({"contract": {"type": "non_empty_file", "source": "todo", "on_failure": "rejected"}});
    let code = "touch todo; case {{ input }} in work) echo x > todo;; fail) false;; esac";
    project.write("items", "work\nidle\nfail\n").pipeline(json!([command(
        "a",
        code,
        json!({"handover": check})
    )]));
    project.wave(&["run", "p", "--continuous", "--source", "file:items"]).exits(1);
    let said = |notice: &Value| format!("{} {}", notice["request"], notice["status"]).replace('"', "");
    let mut said: Vec<_> = notices(&project).iter().map(said).collect();
    said.sort();
    assert_eq!(said, ["fail failed", "idle rejected", "work completed"]);
}
