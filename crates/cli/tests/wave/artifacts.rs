use serde_json::json;

use crate::support::{agent, attempts, out, project, tested_by};

#[test]
fn artifacts_are_injected_and_flow_on_without_being_committed() {
    let project = project();
    let inject = json!({"inject_artifacts": [{"step": "a", "artifact": "out", "as": "given"}]});
    let steps = json!([
        agent("a", "echo A > .wave/output/a.txt; echo extra > .wave/output/extra", json!({"output_artifacts": out(".wave/output/a.txt")})),
        {"id": "b", "dependencies": ["a"], "script": "cat \"$WAVE_DEP_A_OUT\" .wave/artifacts/a/a.txt > b.txt; git add -A; git commit -qm B"},
        agent("c", "cat .wave/artifacts/given .wave/output/a.txt .wave/output/extra > c.txt", json!({"dependencies": ["b"], "memory": inject})),
    ]);
    project.pipeline(steps).run().exits(0);
    assert_eq!((project.result("b.txt"), project.result("c.txt")), ("A\nA".into(), "A\nA\nextra".into()));
    assert_eq!(project.changed(), ["b.txt", "c.txt"]);
}

#[test]
fn an_artifact_is_committed_if_it_asks_to_be() {
    let project = project();
    let artifacts = json!([{"name": "out", "path": ".wave/output/kept", "commit": true}]);
    project
        .pipeline(json!([agent(
            "a",
            "echo x | tee .wave/output/kept .wave/output/other",
            json!({"output_artifacts": artifacts})
        )]))
        .run()
        .exits(0);
    assert_eq!(project.changed(), [".wave/output/kept"]);
}

#[test]
fn an_inherited_file_never_counts_and_the_final_message_stands_in() {
    let project = project();
    project
        .write("ok.json", r#"{"type": "object", "required": ["ok"]}"#)
        .write("report.json", r#"{"ok": 0}"#);
    for path in [".wave/output/o.json", "report.json"] {
        let declared = json!([{"name": "out", "path": path, "contract": "ok.json"}]);
        let write = format!(r#"echo '{{"ok": 0}}' > {path}"#);
        let first = agent("a", &write, json!({"output_artifacts": declared}));
        let run = |code: &str| {
            project
                .pipeline(json!([
                    first,
                    agent("b", code, json!({"dependencies": ["a"], "output_artifacts": declared}))
                ]))
                .run()
        };
        run("true").exits(1).says("was not written");
        run(&write).exits(0);
        run(r#"SAY='Here:\n```json\n{\"ok\": 2}\n```'"#).exits(0);
        assert_eq!(project.artifact("b", "out"), r#"{"ok": 2}"#);
        assert_eq!(project.artifact("a", "out"), "{\"ok\": 0}\n");
    }
}

#[test]
fn a_retry_keeps_its_own_good_artifact() {
    let project = project();
    let code = "if grep -q '^## The previous attempt' $PROMPT; then touch fixed; else echo mine > .wave/output/o; fi";
    let keys = json!({"output_artifacts": out(".wave/output/o"), "retry": attempts(2), "handover": tested_by("test -e fixed")});
    project.pipeline(json!([agent("a", code, keys)])).run().exits(0);
    assert_eq!(project.artifact("a", "out"), "mine\n");
}

#[test]
fn an_empty_file_fails_its_contract() {
    let project = project();
    let keys = json!({"output_artifacts": out(".wave/output/o"), "handover": {"contract": {"type": "non_empty_file"}}});
    project
        .pipeline(json!([agent("a", "touch .wave/output/o", keys.clone())]))
        .run()
        .exits(1)
        .says("is empty");
    project.pipeline(json!([agent("a", "echo x > .wave/output/o", keys)])).run().exits(0);
}

#[test]
fn a_step_with_only_read_only_mounts_hands_on_artifacts_alone() {
    let project = project();
    let workspace = json!({"mount": [{"source": "./", "target": "/project", "mode": "readonly"}]});
    let read = "cat project/notes.txt /project/notes.txt > found.md; touch stray; git status --short > /dev/null || exit 9";
    let steps = json!([
        agent("a", "echo two > notes.txt", json!({})),
        agent(
            "b",
            read,
            json!({"dependencies": ["a"], "workspace": workspace, "output_artifacts": out("found.md")})
        ),
    ]);
    project.pipeline(steps).run().exits(0);
    assert_eq!(project.artifact("b", "out"), "two\ntwo\n");
    assert_eq!(project.changed(), ["notes.txt"]);
}

#[test]
fn export_overwrites_nothing() {
    let project = project();
    project
        .pipeline(json!([agent(
            "a",
            "echo x > .wave/output/o.md",
            json!({"output_artifacts": out(".wave/output/o.md")})
        )]))
        .run()
        .exits(0);
    project.wave(&["artifacts", "--export", "saved"]).exits(0);
    assert_eq!(project.read("saved/a/out.md"), "x\n");
    project.wave(&["artifacts", "--export", "saved"]).exits(2).says("already exists");
}

#[test]
fn a_step_gets_the_files_that_flow_to_it_whatever_another_did_to_its_own_copies() {
    let project = project();
    project.write("wave.yaml", "runtime: {max_concurrency: 1}").write("tracked/file", "tracked\n");
    let look = "cd .wave/output; find . -printf '%p %y %m %n\\n' | sort; cat same deep/file linked";
    let meddling = [
        "touch -r same /tmp/time; echo SAME > same; touch -r /tmp/time same",
        "echo stray > stray; mkdir empty; chmod +x linked; ln deep/file deep/twin; ln -s same link",
        "chmod 500 deep",
        "cd ..; rm -r output; ln -s ../tracked output",
    ];
    let make = "mkdir -p .wave/output/deep; cd .wave/output; for f in same deep/file linked; do echo same > $f; done";
    let mut steps = vec![json!({"id": "make", "script": make})];
    for (n, code) in ["true"].iter().chain(&meddling).enumerate() {
        let script = format!("cd .wave/output; {code}");
        steps.push(
            json!({"id": format!("meddle{n}"), "dependencies": ["make"], "script": script, "optional": true}),
        );
        let out = json!([{"name": "out", "source": "stdout"}]);
        steps.push(json!({"id": format!("look{n}"), "dependencies": ["make"], "script": look, "output_artifacts": out}));
    }
    project.pipeline(steps.into()).run().exits(0);
    let honest = project.artifact("look0", "out");
    assert!(honest.contains("./deep/file f") && honest.ends_with("same\nsame\nsame\n"), "{honest}");
    (1..=meddling.len())
        .for_each(|n| assert_eq!(project.artifact(&format!("look{n}"), "out"), honest, "{n}"));
}
