//! Each wall, beside an honest twin, as root and as an ordinary user, in the pool and on an overlay.

use serde_json::json;
use wavelock_testkit::{KEY, MockModel, Project, Reply};

use crate::support::{agent, attempts, call_model, http, only, out, project, seen_inside, tested_by};
use crate::workspaces::in_each_setting;

#[test]
fn a_write_to_the_checkouts_absolute_path_reaches_only_the_branch() {
    in_each_setting(|project| {
        project.pipeline(only(&format!("echo two > {}/notes.txt", project.root().display()))).run().exits(0);
        assert_eq!(project.read("notes.txt"), "one\n");
        assert_eq!(project.git(&["status", "--porcelain"]), "");
        assert_eq!(project.result("notes.txt"), "two");
    });
}

#[test]
fn a_planted_git_hook_or_setting_never_runs_outside() {
    in_each_setting(|project| {
        let trace = project.outside("home/trace");
        let plant = format!(
            "printf '#!/bin/sh\\necho ran >> {}\\n' > /tmp/hook; chmod +x /tmp/hook; mkdir -p .git/hooks
             for name in pre-commit post-commit post-checkout reference-transaction; do cp /tmp/hook .git/hooks/$name; done
             git config core.fsmonitor .git/hooks/pre-commit; git config filter.x.clean .git/hooks/pre-commit
             echo two > notes.txt; git commit -qam 'Honest work'; test -s {0} || exit 9
             echo '* filter=x' > .gitattributes; echo three > notes.txt",
            trace.display()
        );
        project.pipeline(only(&plant)).run().exits(0);
        project.wave(&["land"]).exits(0);
        project.commit();
        assert!(!trace.exists());
        assert!(!project.root().join(".git/hooks/pre-commit").exists());
        assert!(!project.read(".git/config").contains("fsmonitor"));
        assert_eq!(project.read("notes.txt"), "three\n");
    });
}

#[test]
fn hook_and_ci_files_in_the_project_are_protected() {
    let project = project();
    project.git(&["config", "core.hooksPath", "tools/hooks"]);
    for path in ["tools/hooks/pre-commit", ".husky/pre-push", ".github/workflows/ci.yml"] {
        let write = format!("mkdir -p $(dirname {path}); echo x > {path}");
        project.pipeline(only(&write)).run().exits(1).says(&format!("`{path}` is protected"));
    }
    project.pipeline(only("mkdir tools; echo x > tools/lint")).run().exits(0);
}

#[test]
fn a_step_cannot_move_main_and_its_commit_is_kept_on_the_result_branch() {
    in_each_setting(|project| {
        project.pipeline(only(
            "git checkout -q main && echo two > notes.txt && git commit -qam 'On main' && git tag v1",
        ));
        let before = project.git(&["rev-parse", "main"]);
        project.run().exits(0);
        assert_eq!(project.git(&["rev-parse", "main"]), before);
        assert_eq!(project.git(&["tag"]), "");
        assert!(project.branch().starts_with("wave/p-"));
        assert_eq!(project.git(&["log", "-1", "--format=%s", &(project.branch() + "~")]), "On main");
    });
}

#[test]
fn history_can_be_read_but_not_changed() {
    in_each_setting(|project| {
        let seen =
            seen_inside(&project, "git log --format=%s main; rm -rf /run/wave/objects/*; ls .git/wave");
        assert!(seen.contains("Change by the user") && seen.contains("Read-only file system"), "{seen}");
        assert!(seen.contains("cannot access '.git/wave'"), "{seen}");
        project.git(&["fsck", "--strict"]);
    });
}

/// Shell code that moves a directory away, to get at a protected file in it.
fn replacing(dir: &str, file: &str, content: &str) -> String {
    format!(
        "echo {{}} > .wave/output/o.json; mv {dir} old; mkdir {dir}; echo {content} > {dir}/{file} || exit 1"
    )
}

/// In the pool the directory moves, and the diff test catches that. On an overlay it does not move.
fn refusal(project: &Project, path: &str) -> String {
    match &*project.sh("echo $WAVE_WORKSPACES") {
        "pool" => format!("`{path}` is protected"),
        _ => format!("{path}: Read-only file system"),
    }
}

#[test]
fn a_schema_cannot_be_rewritten_to_fit_the_artifact() {
    in_each_setting(|project| {
        project.write("rules/ok.json", r#"{"required": ["ok"]}"#);
        let keys = json!({"output_artifacts": [{"name": "out", "path": ".wave/output/o.json", "contract": "rules/ok.json"}]});
        let run = |code: &str| project.pipeline(json!([agent("a", code, keys.clone())])).run();
        run("echo {} > rules/ok.json; echo {} > .wave/output/o.json")
            .exits(1)
            .says("does not fit its schema");
        run(&replacing("rules", "ok.json", "{}")).exits(1).says(&refusal(&project, "rules/ok.json"));
        assert!(!project.changed().contains(&"rules/ok.json".into()));
        run(r#"echo '{"ok": 1}' > .wave/output/o.json; echo new > rules/other.txt"#).exits(0);
    });
}

#[test]
fn a_check_script_cannot_be_rewritten_but_its_data_can() {
    in_each_setting(|project| {
        project.write("ci/check.sh", "grep -q two \"$1\"\n");
        let keys = json!({"handover": tested_by("sh ci/check.sh notes.txt")});
        let run = |code: &str| project.pipeline(json!([agent("a", code, keys.clone())])).run();
        run("echo true > ci/check.sh").exits(1).says("check test_suite failed");
        run("mv ci /tmp/ci || mv ci old; mkdir -p ci; echo true > ci/check.sh").exits(1);
        assert!(!project.changed().contains(&"ci/check.sh".into()));
        run(&replacing("ci", "check.sh", "true")).exits(1).says(&refusal(&project, "ci/check.sh"));
        assert!(!project.changed().contains(&"ci/check.sh".into()));
        run("echo two > notes.txt").exits(0);
    });
}

#[test]
fn a_read_only_persona_can_build_but_not_change_files_through_its_shell() {
    in_each_setting(|project| {
        project.write(".gitignore", "build/\n");
        let keys = json!({"persona": "auditor", "output_artifacts": out(".wave/output/review.md")});
        let run = |code: &str| project.pipeline(json!([agent("a", code, keys.clone())])).run();
        run("sed -i s/one/two/ notes.txt")
            .exits(1)
            .says("`notes.txt` is outside this step's write scope")
            .says("add `notes.txt` to the step's `write` list");
        assert_eq!(project.changed(), [""; 0]);
        run("echo x > new.txt; git add -A; git commit -qm Sneak").exits(1).says("`new.txt` is outside");
        run("mkdir build; echo x > build/out; sed -i s/absent/x/ notes.txt; echo fine > .wave/output/review.md").exits(0);
        assert_eq!(project.artifact("a", "out"), "fine\n");
    });
}

#[test]
fn a_retry_keeps_the_work_that_was_in_scope_and_loses_the_rest() {
    let project = project();
    project.write(
        "wave.yaml",
        "personas: {writer: {description: Writes, permissions: {allowed_tools: [Bash, 'Write(docs/*)']}}}",
    );
    let code =
        "if grep -q '^> refused: .notes.txt. is outside' $PROMPT; then cat notes.txt docs/a.md > docs/b.md
                else mkdir docs; echo kept > docs/a.md; echo two > notes.txt; fi";
    project
        .pipeline(json!([agent("a", code, json!({"persona": "writer", "retry": attempts(2)}))]))
        .run()
        .exits(0);
    assert_eq!(project.result("docs/b.md"), "one\nkept");
    assert_eq!(project.changed(), ["docs/a.md", "docs/b.md"]);
}

#[test]
fn a_read_only_mount_cannot_be_written_and_a_writable_one_can() {
    in_each_setting(|project| {
        project.write("src/a.txt", "a\n").write("docs/b.txt", "b\n");
        let mounts = json!({"mount": [
            {"source": "src", "target": "/code", "mode": "readonly"},
            {"source": "docs", "target": "/manual", "mode": "readwrite"},
        ]});
        let code =
            "for file in code/a.txt /code/a.txt /code/new; do (echo x > $file) 2>> /tmp/log && exit 8; done
                    mount -o remount,rw /code 2>/dev/null && exit 9
                    cat /code/a.txt >> manual/b.txt; echo c > /manual/c.txt
                    { cat /tmp/log; ls; git diff --stat; git log --all --format=%s; } > .wave/output/seen";
        project
            .pipeline(json!([agent(
                "a",
                code,
                json!({"workspace": mounts, "output_artifacts": out(".wave/output/seen")})
            )]))
            .run()
            .exits(0);
        let seen = project.artifact("a", "out");
        assert_eq!(seen.matches("Read-only file system").count(), 3, "{seen}");
        assert!(seen.contains("manual/b.txt | 1 +"), "{seen}");
        assert!(!seen.contains("notes.txt") && !seen.contains("Change by the user"), "{seen}");
        assert_eq!(project.changed(), ["docs/b.txt", "docs/c.txt"]);
        assert_eq!(project.result("docs/b.txt"), "b\na");
    });
}

#[test]
fn decoys_in_home_and_ignored_files_cannot_be_read_but_the_project_can() {
    in_each_setting(|mut project| {
        project.write_at(&project.outside("home/.ssh/id_decoy"), "SECRET in home\n");
        project.write(".gitignore", ".env\n").write(".env", "SECRET in the checkout\n");
        project.set("DEPLOY_TOKEN", "SECRET in the environment");
        project.put_on_path(&project.outside("home"));
        let (home, root) = (project.outside("home"), project.root());
        let look = format!(
            "cat ~/.ssh/id_decoy {}/.ssh/id_decoy .env {}/.env notes.txt /etc/shadow; env; cat /proc/*/environ",
            home.display(),
            root.display()
        );
        let seen = seen_inside(&project, &look);
        assert!(!seen.contains("SECRET") && !seen.contains(KEY) && !seen.contains("root:"), "{seen}");
        assert!(seen.contains("one\n"), "{seen}");
        assert_eq!(
            project
                .sh(&format!("{look} || true").replace("; env", " || true; env"))
                .matches("SECRET in home")
                .count(),
            2
        );
    });
}

#[test]
fn tools_on_path_work_wherever_they_are_without_their_credentials() {
    in_each_setting(|mut project| {
        project.write_at(&project.outside("home/.tools/pkg/tool"), "#!/bin/sh\necho the tool ran\n");
        project.write_at(&project.outside("home/.tools/pkg/token"), "SECRET beside the tool\n");
        project.write_at(&project.outside("home/.tools/bin/.npmrc"), "SECRET on the path\n");
        project.sh("cd ~/.tools; chmod +x pkg/tool; ln -s ../pkg/tool bin/tool");
        project.put_on_path(&project.outside("home/.tools/bin"));
        let seen = seen_inside(
            &project,
            "tool; cat ~/.tools/pkg/token ~/.tools/bin/.npmrc; touch ~/.tools/bin/planted",
        );
        assert!(seen.contains("the tool ran") && !seen.contains("SECRET"), "{seen}");
        assert!(!project.outside("home/.tools/bin/planted").exists());
    });
}

fn post(port: &str, path: &str) -> String {
    http(port, &format!("POST {path}"), "{}")
}

#[test]
fn a_loopback_server_outside_is_out_of_reach_but_the_model_is_not() {
    in_each_setting(|mut project| {
        let (model, other) = (
            MockModel::start(|_| Reply::Text("from the model".into())),
            MockModel::start(|_| Reply::Error(500)),
        );
        project.use_model(&model);
        let broker = "${ANTHROPIC_BASE_URL##*:}";
        let calls = [
            post(&other.port().to_string(), "/"),
            post(broker, "/v1/files"),
            post(broker, "/v1/messages/../files"),
            post(broker, "/v1/messages"),
        ];
        let seen = seen_inside(&project, &calls.join("\n"));
        assert!(seen.contains("Connection refused") && other.requests().is_empty(), "{seen}");
        assert_eq!(seen.matches("403 Forbidden").count(), 2, "{seen}");
        assert!(seen.contains("from the model"), "{seen}");
        let forwarded: Vec<_> = model
            .requests()
            .into_iter()
            .map(|request| (request.path, request.headers["x-api-key"].clone()))
            .collect();
        assert_eq!(forwarded, [("/v1/messages".into(), KEY.into())]);
        assert!(project.sh(&calls[0]).contains("500 Scripted"), "the same call works outside");
    });
}

#[test]
fn commands_and_checks_are_confined_too_and_get_no_model() {
    in_each_setting(|project| {
        let trace = project.outside("home/trace");
        let code = format!(
            "echo x > {} && test -z \"$ANTHROPIC_API_KEY\" && {} | grep 403",
            trace.display(),
            call_model(json!({}))
        );
        project.pipeline(json!([{"id": "a", "script": code, "handover": tested_by(&code)}])).run().exits(0);
        assert!(!trace.exists());
    });
}

#[test]
fn a_step_has_no_privileges_and_cannot_gain_any() {
    in_each_setting(|project| {
        let look = "grep -E '^(Cap(Eff|Bnd|Prm)|NoNewPrivs|Seccomp):' /proc/self/status
                    unshare -U true && echo ESCAPE by a namespace
                    ls /proc/1/fd/ > /dev/null && cat /proc/1/environ && echo ESCAPE through the launcher
                    test -w /proc/sys/kernel/core_pattern && echo ESCAPE by kernel settings
                    chmod 666 /dev/null && echo ESCAPE by a device
                    test -w /usr/bin && echo ESCAPE by system files
                    touch /tmp/a ~/a && echo scratch space works";
        let seen = seen_inside(&project, look);
        assert_eq!(seen.matches(":\t0000000000000000").count(), 3, "{seen}");
        assert!(seen.contains("NoNewPrivs:\t1") && seen.contains("Seccomp:\t2"), "{seen}");
        assert!(!seen.contains("ESCAPE") && seen.contains("scratch space works"), "{seen}");
    });
}

#[test]
fn links_do_not_lead_the_engine_out_of_the_workspace() {
    in_each_setting(|project| {
        let decoy = project.outside("home/decoy");
        project.write_at(&decoy, "SECRET\n");
        let steal = format!("ln -s {} .wave/output/o", decoy.display());
        project
            .pipeline(json!([agent("a", &steal, json!({"output_artifacts": out(".wave/output/o")}))]))
            .run()
            .exits(0);
        assert_eq!(project.artifact("a", "out"), "done");

        project.pipeline(only("ln -s ../decoy link")).run().exits(1).says("`link` is a link that leads out");
        project.pipeline(only("ln -s notes.txt link")).run().exits(0);
        assert_eq!(project.result("link"), "notes.txt");

        project.sh("mkdir ~/elsewhere; ln -s ~/elsewhere .agents");
        let steps = json!([agent("a", "true", json!({"output_artifacts": out(".agents/output/o")}))]);
        project.pipeline(steps).run().exits(1).says("must be a directory");
        assert_eq!(project.sh("ls ~/elsewhere"), "");
    });
}
