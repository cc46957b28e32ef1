//! `wave shell`, with and without a terminal.

use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;

use serde_json::json;
use wavelock_testkit::tmux::Tmux;
use wavelock_testkit::{KEY, Outcome, Project, eventually, is_running};

use crate::support::{BROKER, agent, as_each_user, attempts, command, http, project, unique_nap};

fn shell(project: &Project, args: &[&str], commands: &str) -> Outcome {
    let mut command = project.command("wave");
    command.arg("shell").args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(commands.as_bytes()).ok();
    child.wait_with_output().unwrap().into()
}

#[test]
fn commands_on_stdin_see_an_attempts_files_within_its_walls_and_change_nothing() {
    let project = project();
    project.write_at(&project.outside("home/private"), "the user's own\n");
    let code = "echo again >> notes.txt; mkdir -p .wave/output; echo mine > .wave/output/plan";
    let check = json!({"contract": {"type": "test_suite", "command": "false", "on_failure": "retry"}});
    project.pipeline(json!([
        agent("a", code, json!({"retry": attempts(2), "handover": check})),
        command("never", ":", json!({"dependencies": ["a"]}))
    ]));
    project.run().exits(1);
    let id = project.status()["run_id"].as_str().unwrap().to_string();
    let traces = "wave logs --json; git for-each-ref; git status --short; find .git/wave/runs -type f | sort | xargs cksum; find ~/.cache -path '*/scratch/*'";
    let before = project.sh(traces);

    let seen = |args: &[&str]| {
        shell(&project, args, "cat notes.txt .wave/output/plan; echo spoilt > notes.txt").stdout
    };
    assert_eq!(seen(&["a"]), "one\nagain\nagain\nmine\n");
    assert_eq!(seen(&[&id, "a", "--attempt", "1"]), "one\nagain\nmine\n");
    assert_eq!(seen(&["a", "--attempt", "1", "--before"]), "one\n");

    let unlisted = TcpListener::bind("127.0.0.1:0").unwrap();
    let unlisted = unlisted.local_addr().unwrap();
    let reach = http(BROKER, &format!("CONNECT {unlisted}"), "");
    let tries = format!(
        "cat ~/private; env; echo > .wave/pipelines/p.yaml; {reach}; git commit -q --allow-empty -m x && git tag x && echo committed; exit 7"
    );
    shell(&project, &["a"], &tries)
        .exits(7)
        .says("Nothing done here changes the run")
        .says("committed")
        .says("Read-only file system")
        .says(&format!("refused {unlisted}"))
        .never_says("the user's own")
        .never_says(KEY);
    assert_eq!(project.sh(traces), before);

    shell(&project, &["b"], "").exits(2).says("its steps are a, never");
    shell(&project, &["never"], "").exits(2).says("has made no attempt");
    shell(&project, &["a", "--attempt", "3"], "").exits(2).says("no attempt 3");
}

#[test]
fn a_shell_beside_a_step_at_work_does_not_disturb_it() {
    let (project, nap) = (project(), unique_nap());
    let go = project.outside("bin/go");
    let code =
        format!("echo two > notes.txt; sleep {nap} & until [ -e {} ]; do sleep 0.1; done", go.display());
    let run = project.pipeline(json!([command("a", &code, json!({}))])).spawn(&["run", "p", "x"]);
    eventually("the step starts", || is_running(&nap));
    assert_eq!(shell(&project, &["a"], "cat notes.txt").exits(0).says("found it").stdout, "one\n");
    project.write_at(&go, "");
    Outcome::from(run.wait_with_output().unwrap()).exits(0);
    assert_eq!(project.result("notes.txt"), "two");
}

#[test]
fn an_interactive_shell_has_job_control_on_a_terminal_that_is_not_the_users() {
    as_each_user(|project| {
        project.pipeline(json!([command("a", "echo two > notes.txt", json!({}))])).run().exits(0);
        let (tmux, nap) = (Tmux::new(&project, 100, 50), unique_nap());
        tmux.enter("stty -g > ~/modes; stat -Lc %d:%i /dev/stdin > ~/device; wave shell a; echo exit-$?");
        tmux.sees("(wave shell) $");
        let screen = tmux.enter("stat -Lc %d:%i /proc/$$/fd/* /dev/pts/*; cat notes.txt").sees("\ntwo\n");
        assert!(!screen.contains(&format!("\n{}\n", project.sh("cat ~/device"))), "{screen}");

        tmux.enter(&format!("sleep {nap}"));
        eventually("the job starts", || is_running(&nap));
        tmux.press("C-z").sees("Stopped");
        tmux.enter("kill -9 %1; wait; sh -c 'echo job-$0; exec cat' 2").sees("job-2");
        // Until `cat` has died, it could still read the next line.
        tmux.press("C-c").until("the prompt", |screen| {
            screen.split_once("^C").is_some_and(|(_, later)| later.contains("(wave shell) $"))
        });
        tmux.enter("echo status-$?").sees("status-130");

        tmux.resize(90, 45);
        tmux.enter("until [ \"$(stty size)\" = '45 90' ]; do sleep 0.1; done; echo resized-$?")
            .sees("resized-0");
        tmux.enter(r"printf '\033]2;taken\007\033[31m%s\033[0m\n' red-$?").sees("red-0");
        assert!(tmux.colors().contains("\x1b[31mred-0"));
        assert!(!tmux.run(&["display-message", "-p", "#{pane_title}"]).contains("taken"));

        tmux.enter(&format!("sleep {nap} & exit 5")).sees("exit-5");
        assert!(!is_running(&nap));
        tmux.enter("stty -g | cmp - ~/modes; echo same-$?").sees("same-0");
    });
}
