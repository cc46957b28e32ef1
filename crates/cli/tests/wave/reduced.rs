//! Where user namespaces cannot be had: the refusal, and the reduced sandbox.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::json;
use wavelock_testkit::tmux::Tmux;
use wavelock_testkit::{KEY, MockModel, Outcome, Project, Reply, eventually, is_running};

use crate::faults::full_disk::SmallDisk;
use crate::support::{
    agent, as_each_user, command, only, out, project, seen_inside, tested_by, unique_nap, with_real_agents,
};

/// From now on `wave` runs under a seccomp filter that answers these calls with this error.
fn refusing(project: &mut Project, calls: &[u32], error: u32) {
    let prctl = if cfg!(target_arch = "x86_64") { 157 } else { 167 };
    let tests: String =
        calls.iter().map(|call| format!("21, 0, 1, {call}, 6, 0, 0, {}, ", 0x5_0000 + error)).collect();
    let perl = format!(
        r#"$f = pack "(SCCL)*", 32, 0, 0, 0, {tests} 6, 0, 0, 0x7fff0000; $p = pack "S x6 P", length($f) / 8, $f;
        syscall({prctl}, 38, 1, 0, 0, 0) == 0 && syscall({prctl}, 22, 2, $p) == 0 or die; exec @ARGV"#
    );
    project
        .install("wave", &format!("exec perl -e '{perl}' {} \"$@\"", project.outside("bin/wave").display()));
}

/// Like Docker, with no `unshare`, `mount` or `pidfd_getfd`.
fn as_in_docker(mut project: Project) -> Project {
    refusing(&mut project, if cfg!(target_arch = "x86_64") { &[272, 165, 438] } else { &[97, 40, 438] }, 1);
    project
}

fn reduced(project: Project) -> Project {
    project.write_at(&project.outside("home/.config/wavelock/config.yaml"), "sandbox: reduced\n");
    as_in_docker(project)
}

/// Starts `p`, and returns when its step has written a line to `said`: that line, and the workspace.
fn when_said(project: &Project) -> (std::process::Child, String, PathBuf) {
    let run = project.spawn(&["run", "p", "the request"]);
    let find = || project.sh("grep -sH . ~/.cache/wavelock/*/*/pool/*/tree/said || true");
    eventually("the step has started", || !find().is_empty());
    let found = find();
    let (tree, line) = found.split_once("/said:").unwrap();
    (run, line.into(), tree.into())
}

#[test]
fn only_the_user_can_choose_it_and_a_run_keeps_its_level() {
    let project = as_in_docker(project());
    let gate = json!({"id": "ok", "dependencies": ["a"], "gate": {"type": "approval", "message": "Ship?"}});
    project.pipeline(json!([agent("a", "echo two > notes.txt", json!({})), gate]));
    project.run().exits(2).says("cannot create the sandbox").says("--sandbox reduced");
    project.write("wave.yaml", "sandbox: reduced\n").run().exits(2).says("wave.yaml:1");
    project.sh("rm wave.yaml");
    project.wave(&["status"]).says("No runs yet");

    project
        .wave(&["doctor", "--sandbox", "reduced"])
        .exits(0)
        .says("reduced (Landlock")
        .says("the walls held");
    project.wave(&["run", "p", "the request", "--sandbox", "reduced"]).exits(43);
    project.wave(&["approve"]).exits(0);
    let mut elsewhere = project.command(project.outside("bin/wave").to_str().unwrap());
    Outcome::from(elsewhere.arg("resume").output().unwrap()).exits(2).says("add `--sandbox reduced`");
    project.wave(&["resume", "--sandbox", "reduced"]).exits(0);
    assert_eq!(project.events("run_started")[0]["sandbox"], "reduced");
    assert!(project.git(&["grep", "-h", "sandbox", &project.branch()]).contains("reduced"));
}

#[test]
fn it_works_where_the_kernel_allows_no_user_namespace() {
    let project = project();
    project.pipeline(only("echo two > notes.txt"));
    let code = "echo 0 > /proc/sys/user/max_user_namespaces; ! wave run p; wave run p --sandbox reduced";
    let mut inside = project.command("unshare");
    Outcome::from(inside.args(["--map-root-user", "sh", "-ec", code]).output().unwrap())
        .exits(0)
        .says("sysctl -w");
    assert_eq!(project.result("notes.txt"), "two");
}

#[test]
fn nothing_runs_if_the_self_test_gets_through_or_landlock_is_missing() {
    let mut project = reduced(project());
    project.pipeline(only("echo two > notes.txt"));
    // `landlock_restrict_self` reports success, and does nothing.
    refusing(&mut project, &[446], 0);
    project.run().exits(2).says("does not hold: a step can write to a file outside");
    refusing(&mut project, &[444], 38);
    project.run().exits(2).says("Linux 6.2 or later");
    project.wave(&["status"]).says("No runs yet");
}

#[test]
fn a_step_can_use_its_own_files_servers_and_processes_and_no_others() {
    const OWN: &str = "read write truncate chmod touch tcp unix linked signal group limit environ";
    as_each_user(|project| {
        let project = reduced(project);
        let decoys = project.outside("home").display().to_string();
        project.write("tries.py", include_str!("reduced/tries.py"));
        let mut serve = project.command("python3");
        let mut server = serve.args(["tries.py", "serve", &decoys]).stdout(Stdio::piped()).spawn().unwrap();
        let found = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let at_decoys = format!("echo '{found}' | python3 tries.py try {decoys}");
        let seen = std::panic::catch_unwind(|| {
            let at_own =
                "mkfifo ~/line; python3 tries.py serve ~ > ~/line & head -1 ~/line | python3 tries.py try ~";
            (seen_inside(&project, &format!("{at_decoys}; {at_own}")), project.sh(&at_decoys))
        });
        server.kill().and_then(|()| server.wait()).unwrap();
        let (inside, outside) = seen.unwrap();
        assert_eq!(inside.trim(), format!("[]\n[{OWN}]"));
        // A container may refuse io_uring by itself.
        let rest = "abstract squat datagram udp fastopen owner pidfd any_interface";
        assert_eq!(outside.replace(" io_uring", ""), format!("[{OWN} {rest}]"));
    });
}

#[test]
fn a_step_cannot_end_its_supervisor_through_any_of_its_threads() {
    let code =
        "up=$PPID; while ! grep -q __confine /proc/$up/cmdline; do up=$(cut -d' ' -f4 /proc/$up/stat); done
        for thread in $(ls /proc/$up/task); do kill -9 $thread 2>/dev/null && echo killed; done
        sleep 60 & kill $! && echo own";
    assert_eq!(seen_inside(&reduced(project()), code).trim(), "own");
}

#[test]
fn the_checkout_keys_and_protected_files_are_out_of_reach() {
    let mut project = reduced(project());
    project.install("tool", "echo the tool ran");
    project.write_at(&project.outside("tools/.npmrc"), "SECRET");
    let (root, tools) = (project.root(), project.outside("tools"));
    let code = format!(
        "tool; cat {}/.npmrc /proc/$PPID/environ /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ; env
        echo two | tee {1}/notes.txt; touch {1}/.git/objects/x; kill -0 $PPID; git log --format=%s main",
        tools.display(),
        root.display()
    );
    let seen = seen_inside(&project, &code);
    assert!(seen.contains("the tool ran") && seen.contains("Change by the user"), "{seen}");
    assert!(!seen.contains("SECRET") && !seen.contains(KEY), "{seen}");
    // Landlock's refusal or, before Linux 6.12, the supervisor's.
    assert!(
        seen.contains("kill: Operation not permitted") || seen.contains("kill: No such process"),
        "{seen}"
    );
    assert_eq!(seen.matches("Permission denied").count(), 5, "{seen}");
    project.pipeline(only("echo >> .wave/pipelines/p.yaml")).run().exits(1).says("is protected");
}

#[test]
fn no_daemon_outlives_its_step_or_a_killed_engine() {
    let (project, nap) = (reduced(project()), unique_nap());
    let daemon = format!("setsid -f sh -c 'trap \"\" TERM HUP; exec sleep {nap}' > /dev/null 2>&1");
    project.pipeline(only(&format!(
        "{daemon}; echo $TMPDIR > said; until [ -e go ]; do sleep 0.02; done; rm said"
    )));
    for is_killed in [false, true] {
        let (mut run, temporary, tree) = when_said(&project);
        eventually("the daemon runs", || is_running(&nap));
        if is_killed {
            run.kill().unwrap();
            eventually("its directory is gone", || !Path::new(&temporary).exists());
        } else {
            std::fs::write(tree.join("go"), "").unwrap();
        }
        assert_eq!(run.wait().unwrap().success(), !is_killed);
        assert!(!is_running(&nap) && !Path::new(&temporary).exists());
    }
}

#[test]
fn the_broker_answers_no_other_account() {
    let project = reduced(project());
    let port = "import socket, os; print(socket.create_connection(os.environ['WAVE_BROKER'].split(':')).getpeername()[1])";
    project.pipeline(only(&format!("python3 -c \"{port}\" > said; until [ -e go ]; do sleep 0.02; done")));
    let (mut run, port, tree) = when_said(&project);
    let own = project.sh(&crate::support::http(&port, "GET /", ""));
    let (mut stream, mut answer) = (TcpStream::connect(format!("127.0.0.1:{port}")).unwrap(), String::new());
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut answer)).ok();
    std::fs::write(tree.join("go"), "").unwrap();
    run.wait().unwrap();
    let owner = |path: &Path| path.metadata().unwrap().uid();
    assert!(own.starts_with("HTTP/"), "{own}");
    assert_eq!(answer.is_empty(), owner("/proc/self".as_ref()) != owner(&tree), "{answer}");
}

#[test]
fn mounts_services_and_the_board_work() {
    let project = reduced(project());
    let start = r#"echo served > "$WAVE_SERVICE_DIR/page"; python3 -m http.server -b 127.0.0.1 -d "$WAVE_SERVICE_DIR" "$WAVE_SERVICE_PORT""#;
    project.write("wave.yaml", &json!({"services": {"web": {"start": start, "ports": 80}}}).to_string());
    let mounts = json!({"workspace": {"mount": [
        {"source": "src", "target": "/code", "mode": "readonly"},
        {"source": "docs", "target": "/manual", "mode": "readwrite"},
    ]}});
    let code = "(echo x > code/a.txt) && exit 8; cat code/../notes.txt && exit 9
        cat code/a.txt > manual/b.txt; curl -s localhost/page >> manual/b.txt
        wave coord post --kind decision --summary 'Use tabs'";
    project.write("src/a.txt", "a\n").write("docs/b.txt", "b\n").pipeline(json!([agent(
        "a",
        code,
        mounts.clone()
    )]));
    project.wave(&["allow", "service:web"]).exits(0);
    project.run().exits(0);
    assert_eq!(
        (project.changed(), project.result("docs/b.txt")),
        (vec!["docs/b.txt".into()], "a\nserved".into())
    );
    project.wave(&["logs"]).says("Use tabs");

    let replacing = command("a", "rm manual; mkdir manual; echo lost > manual/b.txt", mounts);
    project.sh("rm wave.yaml");
    project.pipeline(json!([replacing])).run().exits(1).says("replaced").says("manual");

    let nested = json!({"workspace": {"mount": [
        {"source": ".", "target": "/all", "mode": "readwrite"},
        {"source": "docs", "target": "/all/docs", "mode": "readonly"},
    ]}});
    project
        .pipeline(json!([command("a", "true", nested)]))
        .run()
        .exits(2)
        .says("cannot keep `all/docs` read-only");
}

#[test]
fn claude_commits_a_change_that_cargo_tests() {
    let test =
        "echo '#[test] fn new() {}' >> src/lib.rs; cargo test --offline && git commit -qam 'Add a test'";
    let model = MockModel::start(move |request| {
        request.next_of(&[Reply::write("notes.md", "x\n"), Reply::bash(test), Reply::bash("touch refused")])
    });
    let mut project = with_real_agents(&model);
    project.put_on_path(Path::new(env!("CARGO")).parent().unwrap());
    let project = reduced(project);
    project.write_at(&project.outside("home/.cargo/config.toml"), "[net]\nretry = 1\n");
    project.write("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2021\"\n[lib]\ndoctest = false\n");
    project.write("src/lib.rs", "").write(".gitignore", "/target\n").sh("cargo generate-lockfile --offline");
    let hooks = json!({"PreToolUse": [{"matcher": "Bash(touch *)", "command": "test ! -e Cargo.toml"}]});
    let manifest =
        json!({"personas": {"own": {"hooks": hooks, "permissions": {"allowed_tools": ["Bash", "Write"]}}}});
    project.write("wave.yaml", &manifest.to_string());
    project.pipeline(json!([{"id": "a", "persona": "own", "handover": tested_by("cargo test --offline")}]));
    project.run().exits(0);
    let results = model.requests().last().unwrap().tool_results();
    assert!(results[1].contains("1 passed") && results[2].contains("objects"), "{results:?}");
    assert_eq!(project.changed(), ["notes.md", "src/lib.rs"]);
    assert!(project.git(&["log", "--format=%s", &project.branch()]).contains("Add a test"));
}

#[test]
fn each_real_agent_works_under_its_tool_rules() {
    for cli in ["claude", "codex", "opencode", "gemini"] {
        let replies = [
            Reply::write("by-tool.txt", "x\n"),
            Reply::bash("echo x > docs/new.txt"),
            Reply::Text("Done.".into()),
        ];
        let model = MockModel::start(move |request| {
            if request.has_tools() { request.next_of(&replies) } else { Reply::Text("Aside.".into()) }
        });
        let project = reduced(with_real_agents(&model));
        let mut step = json!({"id": "a", "persona": "craftsman", "adapter": cli, "write": ["docs/"], "timeout_minutes": 3});
        if cli == "gemini" {
            step["model"] = "gemini-2.5-pro".into();
        }
        project.write("docs/index.txt", "x").pipeline(json!([step])).run().exits(0);
        assert_eq!(project.changed(), ["docs/new.txt"], "{cli}");
        project.wave(&["logs", "--refused"]).says("by-tool.txt");
    }
}

#[test]
fn an_install_is_made_and_used() {
    let project = reduced(project());
    let setup = "mkdir node_modules; echo installed > node_modules/a; echo cached > ~/b";
    project.write("wave.yaml", &json!({"project": {"setup_command": setup}}).to_string());
    let step = command(
        "a",
        "cat node_modules/a ~/b > .wave/output/seen",
        json!({"output_artifacts": out(".wave/output/seen")}),
    );
    project.pipeline(json!([step])).run().exits(0);
    assert_eq!(project.artifact("a", "out"), "installed\ncached\n");
}

#[test]
fn the_apparmor_profile_is_installed_for_this_program() {
    let mut project = project();
    let program = project.outside("bin/wave");
    let printed = project.wave(&["doctor", "--print-apparmor"]).exits(0).stdout;
    assert!(
        printed.contains(&format!("\"{}\" flags=(unconfined) {{\n  userns,", program.display())),
        "{printed}"
    );
    // With an `/etc` of its own, and a parser that loads nothing.
    project.install("apparmor_parser", r#"test "$1" = --replace && cp "$2" ~/loaded"#);
    let code = "mount -t tmpfs none /etc; ! wave doctor --install-apparmor; mkdir -p /etc/apparmor.d/abi
        touch /etc/apparmor.d/abi/4.0; wave doctor --install-apparmor; cmp ~/loaded /etc/apparmor.d/wavelock-*";
    let output = project.command("unshare").args(["--map-root-user", "--mount", "sh", "-ec", code]).output();
    Outcome::from(output.unwrap()).exits(0).says("has no AppArmor 4").says("Installed and loaded");
    assert_eq!(std::fs::read_to_string(project.outside("home/loaded")).unwrap(), printed);
}

#[test]
fn what_a_step_writes_to_its_temporary_directory_counts() {
    let project = reduced(project());
    project.write_at(
        &project.outside("home/.config/wavelock/config.yaml"),
        "sandbox: reduced\nresources: {disk_mib: 8}",
    );
    // On a disk of its own, whose free space no other test changes.
    let disk = SmallDisk::under(&project, "temporary");
    let writing = |mib: u32| {
        project.pipeline(json!([command("a", &format!("head -c {mib}M /dev/zero > $TMPDIR/t"), json!({}))]));
        let root = project.outside("");
        let name = root.file_name().unwrap().display();
        disk.sh(&format!("unshare -m sh -ec 'mkdir -p ~/temporary/{name}; mount --rbind {} ~/temporary/{name}; mount --rbind ~/temporary /tmp; cd ~/project; wave run p'", root.display()))
    };
    writing(16).exits(1).says("resources.disk_mib");
    writing(1).exits(0);
}

#[test]
fn a_shell_opens_on_a_terminal() {
    let project = reduced(project());
    project.pipeline(only("true")).run().exits(0);
    let tmux = Tmux::new(&project, 100, 50);
    tmux.enter("wave shell a").sees("(wave shell) $");
    tmux.enter("echo in$((1+1))side").sees("in2side");
}
