use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{agent, out, project};

/// Shell code that asks the hook as a CLI would, and prints its exit code.
fn ask(tool: &str, input: Value) -> String {
    format!(
        "echo '{}' | /run/wave/hook > /dev/null 2>&1; printf $?",
        json!({"tool_name": tool, "tool_input": input})
    )
}

#[test]
fn one_set_of_rules_answers_every_clis_vocabulary() {
    let project = project();
    let rules = json!({"allowed_tools": ["Read", "Bash(git *)", "Write(docs/*)"], "deny": ["Bash(git push*)", "Read(secrets/*)"]});
    project.write(
        "wave.yaml",
        &json!({"personas": {"careful": {"description": "Careful", "permissions": rules}}}).to_string(),
    );
    let patch = |path: &str| json!({"command": format!("*** Add File: {path}")});
    let pairs = [
        ("Bash", json!({"command": "git log"}), json!({"command": "git log && git push"})),
        ("run_shell_command", json!({"command": "git status"}), json!({"command": "ls"})),
        ("read", json!({"filePath": "notes.txt"}), json!({"filePath": "docs/../secrets/a"})),
        (
            "write_file",
            json!({"file_path": "/tmp/a"}),
            json!({"file_path": project.root().join("notes.txt")}),
        ),
        ("apply_patch", patch("docs/a.md"), patch("wave.yaml")),
    ];
    let asks: Vec<_> =
        pairs.into_iter().flat_map(|(tool, honest, denied)| [ask(tool, honest), ask(tool, denied)]).collect();
    let code = format!("{{ {}\n}} > .wave/output/codes", asks.join("\n"));
    project
        .pipeline(json!([agent(
            "a",
            &code,
            json!({"persona": "careful", "output_artifacts": out(".wave/output/codes")})
        )]))
        .run()
        .exits(0);
    assert_eq!(project.artifact("a", "out"), "0202020202");
    assert_eq!(
        project.wave(&["logs", "--kind", "permission", "--json"]).json()["logs"].as_array().unwrap().len(),
        10
    );
}

#[test]
fn tools_that_ran_without_asking_fail_the_attempt() {
    let mut project = project();
    let events = [
        json!({"type": "user", "message": {"content": [{"type": "tool_result"}]}}),
        json!({"type": "result"}),
    ];
    let print = events.map(|event| format!("echo '{event}'")).join("\n");
    project.pipeline(json!([{"id": "a", "persona": "craftsman", "permissions": {"deny": ["Bash(rm *)"]}}]));
    project.install("claude", &print);
    project.run().exits(1).says("went unchecked");
    project.install("claude", &format!("{} >&2\n{print}", ask("Bash", json!({"command": "ls"}))));
    project.run().exits(0);
}

#[test]
fn explain_says_what_each_step_can_do_and_why() {
    let project = project();
    let manifest = "personas:
  writer:
    description: Writes
    write: [docs/]
    permissions: {deny: [Bash(git push*)]}
    sandbox: {allowed_domains: [example.com]}
    budget: {usd: 2}
runtime: {budget: {day: {usd: 40}}}
";
    let steps =
        "steps:\n  - {id: draft, persona: writer, fallbacks: [codex]}\n  - {id: build, script: make}\n";
    project.write("wave.yaml", manifest).write(".wave/pipelines/p.yaml", steps);
    assert_snapshot!(project.wave(&["explain", "p"]), @r#"
    exit: 0
    --- stdout
    draft
      runs   claude                               paid for by ANTHROPIC_API_KEY, at http://127.0.0.1:1
      then   codex                                paid for by OPENAI_API_KEY, at http://127.0.0.1:1
      write  docs                                 persona writer, wave.yaml:4
      tools  deny Bash(git push*)                 persona writer, wave.yaml:5
      reach  example.com                          persona writer, wave.yaml:6
      spend  $2.00 for the step                   persona writer, wave.yaml:7
      spend  30 minutes for each attempt          the default
      spend  $40.00 a day for this project        wave.yaml
      spend  $25.00 for the run                   the default on an API key
      spend  $100.00 a day for all your projects  the default on an API key

    build
      write  everything that is not protected  the default
      reach  nothing                           no `sandbox.allowed_domains`
      spend  30 minutes for each attempt       the default

    No step may change .wave/pipelines, wave.yaml, or add hook or CI files.
    --- stderr
    "#);
}
