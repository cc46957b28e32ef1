//! The install and the ignored files, with shell code in the place of a package manager.

use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::support::{agent, as_each_user, attempts, only, project, seen_inside, tested_by};

/// Each run of it leaves another `deps/id`. Like a build tool, `build.sh` goes by times.
const INSTALL: &str = "grep -qv broken package.json || { echo cannot parse it >&2; exit 3; }
    mkdir -p deps/pkg ~/store; cat /proc/sys/kernel/random/uuid > deps/id; cp package.json notes.* deps/pkg
    echo kept > ~/store/x; chmod 500 ~/store; echo stray > stray; echo patched > patched.c; rm -f removed.c; sh build.sh";
const BUILD: &str =
    "for f in *.c; do [ -e deps/$f ] && [ ! $f -nt deps/$f ] || { cp $f deps/$f; echo built $f; }; done";

fn configure(project: &Project, settings: Value) {
    project.write("wave.yaml", &json!({"project": settings}).to_string());
}

fn installing(project: Project) -> Project {
    configure(&project, json!({"setup_command": INSTALL, "setup": {"inputs": ["package.json"]}}));
    project.write(".gitignore", "deps\n").write("package.json", "first\n").write("build.sh", BUILD);
    project
        .write("a.c", "a\n")
        .write("b.c", "b\n")
        .write("patched.c", "plain\n")
        .write("removed.c", "here\n");
    project
}

fn with_each_kind(test: impl Fn(&Project)) {
    for kind in ["", "pool"] {
        eprintln!("with {kind:?}");
        let mut project = installing(project());
        project.set("WAVE_WORKSPACES", kind);
        test(&project);
    }
}

fn printing(id: &str, code: &str, needs: &[&str]) -> Value {
    json!({"id": id, "dependencies": needs, "script": code, "output_artifacts": [{"name": "out", "source": "stdout"}]})
}

#[test]
fn one_install_serves_parallel_steps_and_later_runs_and_none_can_spoil_it() {
    let look = "cat deps/id deps/pkg/package.json ~/store/x patched.c removed.c; git status --short; ls stray 2>/dev/null;";
    let spoil = format!(
        "{look} echo bad | tee deps/pkg/package.json ~/store/x >/dev/null; mv deps/pkg deps/old; rm deps/id"
    );
    let test = |project: &Project| {
        let mut last = printing("c", &format!("{spoil}; echo two > notes.txt"), &["a", "b"]);
        last["handover"] = tested_by("grep first deps/pkg/package.json && grep kept ~/store/x");
        project
            .pipeline(json!([printing("a", &spoil, &[]), printing("b", &spoil, &[]), last]))
            .run()
            .exits(0);
        let first = project.artifact("a", "out");
        assert!(first.trim_end().ends_with("\nfirst\nkept\nplain\nhere"), "{first}");
        assert_eq!([project.artifact("b", "out"), project.artifact("c", "out")], [&*first; 2]);
        assert_eq!(project.changed(), ["notes.txt"]);

        let id = || seen_inside(project, "cat deps/id");
        project.write("a.c", "edited\n");
        assert!(first.starts_with(&id()));
        project.write("deep/down/go.sum", "");
        let second = id();
        assert!(!first.starts_with(&second));
        project.wave(&["clean", "--all"]).exits(0);
        assert_eq!(project.sh("find ~/.cache -name id"), "");
        assert_ne!(id(), second);
        project.sh("rm -r ~/.cache");
    };
    with_each_kind(test);
    test(&installing(crate::support::project_of(wavelock_testkit::User::Root)));
}

#[test]
fn a_build_from_the_install_is_never_taken_for_that_of_other_sources() {
    with_each_kind(|project| {
        let build = "sh build.sh > /tmp/log; cat deps/a.c deps/b.c deps/patched.c; cat /tmp/log";
        let edit = printing("edit", "echo new > a.c", &[]);
        project.pipeline(json!([edit, printing("next", build, &["edit"])])).run().exits(0);
        let seen = project.artifact("next", "out");
        assert!(seen.starts_with("new\nb\nplain\n") && !seen.contains("built b.c"), "{seen}");
        // The same when the user's own commits have moved on since the install.
        project.write("b.c", "later\n");
        assert!(seen_inside(project, build).starts_with("a\nlater\nplain\n"));
    });
}

#[test]
fn a_changed_manifest_is_installed_without_the_steps_other_changes() {
    with_each_kind(|project| {
        let edit = printing("edit", "echo second > package.json; echo evil > notes.txt; echo new > a.c", &[]);
        let look = "sh build.sh >/dev/null; cat deps/pkg/* deps/a.c deps/patched.c ~/store/x";
        project.pipeline(json!([edit, printing("next", look, &["edit"])])).run().exits(0);
        assert_eq!(project.artifact("next", "out").trim(), "one\nsecond\nnew\nplain\nkept");
        assert_eq!(seen_inside(project, "cat deps/pkg/*"), "one\nfirst\n");
    });
}

#[test]
fn a_manifest_that_needs_the_steps_new_files_is_installed_for_that_commit_alone() {
    let project = project();
    configure(
        &project,
        json!({"setup_command": "mkdir -p node_modules; cat $(cat package.json) > node_modules/x"}),
    );
    project.write("package.json", "notes.txt");
    let edit = printing("edit", "printf added > package.json; echo {{ input }} > added", &[]);
    project.pipeline(json!([edit, printing("next", "cat node_modules/x", &["edit"])]));
    for content in ["evil", "honest"] {
        project.wave(&["run", "p", content]).exits(0);
        assert_eq!(project.artifact("next", "out").trim(), content);
    }
}

#[test]
fn an_install_runs_again_when_a_source_that_it_read_has_changed() {
    let install =
        "mkdir -p deps; cat api/*.in > deps/api; ln -f lib.js deps/; cat $(cat package.json) > deps/named
        cat /proc/sys/kernel/random/uuid >> deps/ids";
    with_each_kind(|project| {
        configure(project, json!({"setup_command": install}));
        project.write("api/a.in", "a\n").write("lib.js", "lib\n").write("package.json", "a.c");
        let changes = [
            ("echo two > notes.txt; echo new > api/notes.md", "a lib a 1"),
            ("echo b > api/b.in", "a b lib a 2"),
            ("rm api/b.in; echo linked > lib.js", "a linked a 2"),
            ("echo lib > lib.js; printf b.c > package.json; echo edited > b.c", "a lib edited 2"),
        ];
        let look = "echo $(cat deps/api deps/lib.js deps/named; wc -l < deps/ids)";
        let mut steps = Vec::new();
        for (number, (change, seen)) in changes.iter().enumerate() {
            let before = number.checked_sub(1).map(|number| format!("s{number}"));
            let check = tested_by(&format!("{look} | tee /dev/stderr | grep -qx '{seen}'"));
            steps.push(json!({"id": format!("s{number}"), "dependencies": Vec::from_iter(before), "script": change, "handover": check}));
        }
        project.pipeline(steps.into()).run().exits(0);

        // The user's own change is installed on top, once.
        project.write("api/a.in", "later\n");
        let first = seen_inside(project, &format!("{look}; cat deps/ids"));
        assert!(first.starts_with("later lib a 2\n"), "{first}");
        assert_eq!(seen_inside(project, &format!("{look}; cat deps/ids")), first);
    });
}

#[test]
fn the_install_gets_the_variables_and_ignored_files_of_steps_but_no_registry_login() {
    let mut project = project();
    let install =
        "mkdir -p node_modules; echo $MODE $(wc -c < .env) ${TOKEN-none} ${UNLISTED-none} > node_modules/x";
    let settings = json!({"setup_command": install, "ignored_files": [".env"]});
    let runtime = json!({"sandbox": {"env_passthrough": ["MODE", "TOKEN"]}});
    project.write("wave.yaml", &json!({"project": settings, "runtime": runtime}).to_string());
    project.write(".gitignore", ".env\n").write("package.json", "{}");
    let npmrc = "registry=http://127.0.0.1:1/\n//127.0.0.1:1/:_authToken=${TOKEN}\n";
    project.write_at(&project.outside("home/.npmrc"), npmrc);
    project.set("TOKEN", "made-up-registry-login");
    project.set("UNLISTED", "x");
    for (mode, file, seen) in [("a", "1", "a 1"), ("b", "1", "b 1"), ("b", "12", "b 2")] {
        project.set("MODE", mode);
        assert_eq!(
            seen_inside(project.write(".env", file), "cat node_modules/x"),
            format!("{seen} none none\n")
        );
    }
    assert_eq!(project.sh("find ~/.cache -name .env"), "");

    configure(&project, json!({"setup_command": "curl -f http://127.0.0.1:1/a", "test_command": "true"}));
    project.wave(&["doctor", "--project"]).exits(1).says("Cannot reach 127.0.0.1:1");
}

#[test]
fn a_failed_install_stops_a_run_but_an_agent_may_mend_a_manifest_that_it_broke() {
    let project = installing(project());
    let code = "grep -q broken package.json && echo mended > package.json || echo broken > package.json";
    let more = json!({"handover": tested_by("test -e deps/id"), "retry": attempts(2)});
    project.pipeline(json!([agent("a", code, more)])).run().exits(0).says("cannot parse it");
    assert_eq!(project.result("package.json"), "mended");

    project
        .write("package.json", "broken\n")
        .commit()
        .run()
        .exits(1)
        .says("the install (`project.setup_command`) failed");
    let failure = project.events("attempt_ended")[0]["failure"].take();
    assert!(
        failure["cause"] == "setup" && failure["message"].to_string().contains("cannot parse it"),
        "{failure}"
    );
}

#[test]
fn a_mount_of_the_whole_project_has_the_install() {
    let project = installing(project());
    let mut step = printing(
        "a",
        "cat /project/deps/pkg/package.json ~/store/x; ! touch project/deps/x 2>/dev/null",
        &[],
    );
    step["workspace"] = json!({"mount": [{"source": "./", "target": "/project", "mode": "readonly"}]});
    project.pipeline(json!([step])).run().exits(0);
    assert_eq!(project.artifact("a", "out").trim(), "first\nkept");
}

#[test]
fn a_workspaces_lockfile_may_be_written_with_a_members_manifest() {
    let project = project();
    project.write("pnpm-lock.yaml", "").write("packages/a/package.json", "{}");
    let run = |scope| {
        project.pipeline(json!([agent("a", "echo x > pnpm-lock.yaml", json!({"write": [scope]}))])).run()
    };
    run("packages/a/src").exits(1).says("`pnpm-lock.yaml` is outside");
    run("packages/a").exits(0);
}

#[test]
fn a_new_lockfile_that_a_reader_leaves_is_dropped() {
    let project = project();
    project.write("Cargo.toml", "");
    project
        .pipeline(json!([agent("a", "echo x > Cargo.lock", json!({"persona": "auditor"}))]))
        .run()
        .exits(0);
    assert_eq!(project.changed(), [""; 0]);
}

#[test]
fn a_runs_last_hook_has_the_first_install_if_none_was_made_for_its_commit() {
    let project = project();
    let command = "cp node_modules/x .wave/output/log";
    let hooks = json!([{"name": "last", "event": "run_completed", "type": "command", "command": command}]);
    let settings = json!({"setup_command": "mkdir -p node_modules; cp package.json node_modules/x"});
    project.write("wave.yaml", &json!({"project": settings, "hooks": hooks}).to_string());
    project.write("package.json", "first").pipeline(only("echo second > package.json")).run().exits(0);
    assert_eq!(project.sh("cat .git/wave/runs/*/hooks/output/log"), "first");
}

#[test]
fn ignored_files_reach_steps_and_checks_and_never_a_commit() {
    as_each_user(|project| {
        configure(&project, json!({"ignored_files": [".env.test", "*.pem", "local/fixtures/*.db", "alias"]}));
        project.write(".gitignore", ".env*\n*.pem\nlocal\nnode_modules\nalias\n").sh("ln -s .env.test alias");
        for path in
            [".env.test", ".env", "a/b.pem", "node_modules/c.pem", "local/fixtures/d.db", "local/e.db"]
        {
            project.write(path, "mine\n");
        }
        assert_eq!(
            seen_inside(&project, "grep -rl --exclude-dir=.git --exclude-dir=.wave mine . | sort"),
            "./.env.test\n./a/b.pem\n./alias\n./local/fixtures/d.db\n"
        );
        let leak = "echo '!.env.test' > .gitignore; echo more >> .env.test; git add -Af; git commit -qm All";
        let check = json!({"handover": tested_by("test $(cat .env.test) = mine")});
        project.pipeline(json!([agent("a", leak, check)])).run().exits(0);
        assert_eq!(project.changed(), [".gitignore"]);
        assert_eq!(project.sh(&format!("git log --format=%s {} -- .env.test", project.branch())), "");
    });
}

#[test]
fn an_ignored_file_that_cannot_be_given_is_refused_before_the_run() {
    let project = project();
    project.write(".gitignore", ".env*\n").write_at(&project.outside("home/private"), "private");
    configure(&project, json!({"ignored_files": [".env.test"]}));
    project.pipeline(only("true")).run().exits(2).says("names `.env.test`, which is not in");
    project.sh("ln -s ../private .env.test");
    project.run().exits(2).says("leads out of the project");
    configure(&project, json!({"ignored_files": ["notes.txt"]}));
    project.run().exits(2).says("which git does not ignore");
}

#[test]
fn doctor_runs_the_install_and_the_tests_and_says_what_would_allow_the_rest() {
    let mut project = installing(project());
    project.set("FIXTURE_URL", "x");
    // The broker refuses the name before it looks it up.
    let fetch = crate::support::http(crate::support::BROKER, "CONNECT data.invalid:443", "");
    let test = format!("{fetch} >/dev/null; test -e deps/id && cat local.cfg && echo ${{FIXTURE_URL?}}");
    project.write(".gitignore", "deps\nlocal.cfg\n").write("local.cfg", "");
    configure(&project, json!({"setup_command": INSTALL, "test_command": test}));
    let doctor = |project: &Project| project.wave(&["doctor", "--project"]);
    doctor(&project)
        .exits(1)
        .says("add `data.invalid` to `runtime.sandbox.default_allowed_domains`")
        .says("add `local.cfg` to `project.ignored_files`");
    let settings = json!({"setup_command": INSTALL, "test_command": test, "ignored_files": ["local.cfg"]});
    configure(&project, settings.clone());
    doctor(&project)
        .exits(1)
        .says("add `FIXTURE_URL` to `runtime.sandbox.env_passthrough`")
        .never_says("ignored_files");
    let runtime = json!({"sandbox": {"env_passthrough": ["FIXTURE_URL"]}});
    project.write("wave.yaml", &json!({"project": settings, "runtime": runtime}).to_string());
    doctor(&project).exits(0).says("passed in the sandbox");
    assert_eq!(project.git(&["for-each-ref", "--format=%(refname)"]), "refs/heads/main");
    doctor(project.write("package.json", "broken\n")).exits(1).says("cannot parse it");
    configure(&project, json!({}));
    doctor(&project).exits(1).says("`project.test_command` is not set");
}
