//! Write scopes and protected paths.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use serde_json::{Value, json};
use wavelock_core::Pattern;

use crate::scratch::{Scratch, brief};

fn globs(patterns: &[Pattern]) -> String {
    patterns.iter().map(Pattern::as_str).collect::<Vec<_>>().join(" ")
}

/// The scope, then `!` and what is denied.
fn scope(step: Value, manifest: Value) -> String {
    let plan = Scratch::of_step(step).with("wave.yaml", manifest.to_string()).with("src/a", "").plan();
    let policy = &plan.steps[0].policy;
    format!("{} ! {}", globs(&policy.write), globs(&policy.deny_write)).trim_matches([' ', '!']).into()
}

#[test]
fn the_scope_follows_from_the_rules() {
    let cases: &[(&[&str], &[&str], &str)] = &[
        (&[], &[], "**"),
        (&["*"], &[], "**"),
        (&["Read", "Bash"], &[], ""),
        (&["Edit", "Write(docs/*)"], &[], "**"),
        (&["Write(./docs/*)", "Edit(*.md)", "Edit(NOTES)"], &[], "docs/* **/*.md NOTES"),
        (&["Write(/tmp/*)", "Write(../x)"], &[], ""),
        (&["*"], &["Edit(*.lock)", "Write(/src/*)", "Bash(rm *)"], "** ! **/*.lock src/*"),
        (&["*"], &["Edit"], ""),
        (&[], &["Write(*)"], ""),
        (&["Write(out/*)", "Edit(src/*)", "*"], &["Edit(*)"], "out/*"),
        (&["Write"], &["*"], ""),
    ];
    for (allow, deny, expected) in cases {
        let manifest = json!({"personas": {"p": {"permissions": {"allowed_tools": allow, "deny": deny}}}});
        assert_eq!(scope(json!({"persona": "p"}), manifest), *expected, "{allow:?} less {deny:?}");
    }
}

#[test]
fn adapter_defaults_never_widen_a_persona() {
    let manifest = json!({
        "adapters": {"claude": {"default_permissions": {"allowed_tools": ["Write(wide/*)"]}}},
        "personas": {"open": {}, "narrow": {"permissions": {"allowed_tools": ["Read"]}}, "auditor": {"model": "x"}},
    });
    let of = |step| scope(step, manifest.clone());
    assert_eq!(of(json!({"persona": "open"})), "wide/*");
    for persona in ["narrow", "navigator", "auditor"] {
        assert_eq!(of(json!({"persona": persona})), "", "{persona}");
    }
    assert_eq!(of(json!({"persona": "navigator", "permissions": {"allowed_tools": ["Write(a/*)"]}})), "a/*");
    assert_eq!(of(json!({"script": "x"})), "**");
    assert_eq!(of(json!({"script": "x", "persona": "navigator"})), "");
}

#[test]
fn tool_rules_are_the_union_of_step_persona_and_adapter() {
    let rules = |allow: [&str; 2], deny: &str| json!({"allowed_tools": allow, "deny": [deny]});
    let manifest = json!({
        "adapters": {"claude": {"default_permissions": rules(["Read", "Grep"], "WebFetch")}},
        "personas": {"p": {"permissions": rules(["Glob", "Read"], "Bash(rm *)")}},
    });
    let step = json!({"persona": "p", "permissions": rules(["Bash", "Read"], "WebFetch")});
    let plan = Scratch::of_step(step).with("wave.yaml", manifest.to_string()).plan();
    assert_eq!(plan.steps[0].policy.allowed_tools, ["Bash", "Read", "Glob", "Grep"]);
    assert_eq!(plan.steps[0].policy.denied_tools, ["WebFetch", "Bash(rm *)"]);
}

#[test]
fn a_write_list_narrows_the_scope() {
    let manifest = json!({"personas": {
        "docs": {"write": ["docs/"], "permissions": {"allowed_tools": ["*", "Write", "Edit(NOTES)"]}},
        "barred": {"write": ["docs/"], "permissions": {"deny": ["Write"]}},
    }});
    let cases = [
        (json!({"persona": "docs"}), "docs NOTES"),
        (
            json!({"persona": "docs", "permissions": {"write": ["*.md"], "deny": ["Edit(docs/a)"]}}),
            "**/*.md docs NOTES ! docs/a",
        ),
        (json!({"persona": "craftsman", "write": []}), ""),
        (json!({"persona": "navigator", "write": [".github", "**/*.yaml"]}), ".github **/*.yaml"),
        (json!({"script": "x", "write": ["*"]}), "**"),
        (json!({"persona": "barred"}), ""),
    ];
    for (step, expected) in cases {
        assert_eq!(scope(step.clone(), manifest.clone()), expected, "{step}");
    }
}

#[test]
fn entries_that_cannot_take_effect_are_refused() {
    let scratch = Scratch::new(
        "steps:
  - {id: a, script: x, write: [../x, /tmp, 'a[', .wave/Records/*, .agents/trusted-signers]}
  - {id: b, script: x, sandbox: {allowed_domains: ['https://example.com', localhost]}}
  - {id: c, script: x, write: [/project/src], workspace: {mount: [{source: ./, target: /project}]}}
",
    );
    assert_snapshot!(brief(&scratch.with("wave.yaml", "runtime: {sandbox: {env_passthrough: [A=1, B_2]}}").errors()), @r"
    p.yaml:2 <../x> an item of `write` must be a path or a glob / write a path from the project's root, such as `docs/` or `src/**/*.rs`
    p.yaml:2 </tmp> `/tmp` is outside this step's workspace / write a path from the project's root, such as `docs/` or `src/**/*.rs`
    p.yaml:2 <'a['> an item of `write` must be a path or a glob / correct the path: unclosed character class; missing ']'
    p.yaml:2 <.wave/Records/*> `.wave/Records/*` vouches for changes, so no step may write it / remove it from `write`
    p.yaml:2 <.agents/trusted-signers> `.agents/trusted-signers` vouches for changes, so no step may write it / remove it from `write`
    p.yaml:3 <'https://example.com'> an item of `allowed_domains` must be a host / expected a host such as `example.com`, `*.example.com` or `10.0.0.5:8080`, without a scheme or path
    p.yaml:3 <localhost> an item of `allowed_domains` must be a host / name one port of this machine, as in `localhost:8080`
    wave.yaml:1 <A=1> an item of `env_passthrough` must be a variable's name / use letters, digits and `_`, not starting with a digit
    ");
}

#[test]
fn only_an_entry_that_names_a_protected_path_lifts_it() {
    let policy = |step| Scratch::of_step(step).plan().steps[0].policy.clone();
    let writing = |list: &[&str]| policy(json!({"script": "x", "write": list}));
    for entry in
        ["wave.yaml", ".codex/config.toml", ".github/workflows/*.yml", ".wave/pipelines", "skills/*/SKILL.md"]
    {
        let policy = writing(&[entry, "src"]);
        assert_eq!((globs(&policy.write), globs(&policy.lifted)), (format!("{entry} src"), entry.into()));
    }
    for entry in ["**", "docs/", ".github", ".wave/**", ".wave/rec*", "*.yaml", "docs/agents/*"] {
        assert_eq!(writing(&[entry]).lifted, [], "{entry}");
    }
    let both = writing(&["**", "wave.yaml"]);
    assert_eq!([globs(&both.write), globs(&both.lifted)], ["** wave.yaml", "wave.yaml"]);
    assert_eq!(both.reasons.last().unwrap().rule, "wave.yaml is protected, so a change to it is held");

    let denied = policy(json!({"script": "x", "write": ["wave.yaml"], "permissions": {"deny": ["Write"]}}));
    assert_eq!((denied.write, denied.lifted), (vec![], vec![]));
    let workspace = json!({"mount": [{"source": "./", "target": "/project"}]});
    let mounted = policy(json!({"script": "x", "write": ["/project/wave.yaml"], "workspace": workspace}));
    assert_eq!(globs(&mounted.lifted), "wave.yaml");
}

#[test]
fn a_lift_holds_for_its_own_step_and_for_files_that_later_steps_rely_on() {
    let plan = Scratch::new(
        "steps:
  - {id: b, script: x, dependencies: [a], handover: {contract: {type: test_suite, command: ./check.sh}}}
  - {id: a, script: x, write: [check.sh]}
",
    )
    .plan();
    assert_eq!([0, 1].map(|step| globs(&plan.steps[step].policy.lifted)), ["check.sh", ""]);
}

#[test]
fn each_rule_has_its_reason() {
    let plan = Scratch::new(
        "steps:
  - {id: a, persona: writer, sandbox: {allowed_domains: [b.example, own.example]}, budget: {usd: 2}}
  - {id: b, script: x}
  - {id: c, persona: auditor, timeout_minutes: 5}
",
    )
    .with(
        "wave.yaml",
        "personas:
  writer:
    write: [docs/**]
    permissions: {deny: [Edit(docs/old)]}
    sandbox: {allowed_domains: [own.example]}
runtime:
  sandbox: {default_allowed_domains: [usual.example], env_passthrough: [CI], backend: docker, docker_image: x}
  secrets: {allowed_files: ['*.pem', tests/keys/]}
",
    )
    .plan();
    assert_eq!(json!(plan.steps[0].policy.network), json!(["own.example", "b.example"]));
    assert_eq!(plan.steps[1].policy.env, ["CI"]);
    assert_eq!(globs(&plan.allowed_secrets), "**/*.pem tests/keys");
    let reasons = plan.steps.iter().flat_map(|step| {
        step.policy
            .reasons
            .iter()
            .map(|why| format!("{} {:?}: {} ({})\n", step.id, why.topic, why.rule, why.source))
    });
    assert_snapshot!(reasons.collect::<String>(), @r"
    a Write: docs/** (persona writer, wave.yaml:3)
    a Write: deny docs/old (persona writer, wave.yaml:4)
    a Tools: deny Edit(docs/old) (persona writer, wave.yaml:4)
    a Network: own.example (persona writer, wave.yaml:5)
    a Network: b.example (step a, .wave/pipelines/p.yaml:2)
    a Environment: CI (runtime.sandbox, wave.yaml:7)
    a Spending: $2.00 for the step (step a, .wave/pipelines/p.yaml:2)
    a Spending: 30 minutes for each attempt (the default)
    b Write: everything that is not protected (the default)
    b Network: usual.example (runtime.sandbox, wave.yaml:7)
    b Environment: CI (runtime.sandbox, wave.yaml:7)
    b Spending: 30 minutes for each attempt (the default)
    c Write: artifacts only (built-in persona auditor)
    c Tools: allow Read (built-in persona auditor)
    c Tools: allow Glob (built-in persona auditor)
    c Tools: allow Grep (built-in persona auditor)
    c Tools: allow Bash (built-in persona auditor)
    c Network: usual.example (runtime.sandbox, wave.yaml:7)
    c Environment: CI (runtime.sandbox, wave.yaml:7)
    c Spending: 5 minutes for each attempt (step c, .wave/pipelines/p.yaml:4)
    ");
}

/// What a step protects beyond what every plan does.
fn protected_by(step: Value) -> String {
    let scratch = Scratch::of_step(step).with("tools/real.sh", "").with("task.md", "x").with("s.json", "{}");
    symlink("tools/real.sh", scratch.root().join("link.sh")).unwrap();
    let always = Scratch::of_step(json!({"script": "x"})).plan().protected;
    let mut protected = scratch.plan().protected;
    protected.retain(|pattern| !always.contains(pattern));
    globs(&protected)
}

#[test]
fn the_file_that_a_check_executes_is_protected() {
    let cases = [
        ("cargo test", ""),
        ("./check.sh data.txt > log/out", "check.sh"),
        ("A=1 env -u B C=2 timeout -k 1 5 bash -euo pipefail t/run.sh data", "t/run.sh"),
        ("cd web && exec ../t.sh; python3.12 -W error t.py", "t.sh web/t.py"),
        ("(cd a && ./x); (cd b && ./x); . ./x", "a/x b/x x"),
        ("sh -ec 'cd a; uv run python t.py' && if ./y; then :; fi", "a/t.py y"),
        ("python3 -m pytest t/test_a.py; node --test t/a.js; bun test; /bin/true; node tools", ""),
        ("sh < /dev/null link.sh", "link.sh tools/real.sh"),
    ];
    for (command, expected) in cases {
        let step =
            json!({"script": "x", "handover": {"contract": {"type": "test_suite", "command": command}}});
        assert_eq!(protected_by(step), expected, "{command}");
    }
    let in_dir = json!({"type": "test_suite", "command": "sh", "command_args": ["my t.sh"], "dir": "web"});
    assert_eq!(protected_by(json!({"script": "x", "handover": {"contract": in_dir}})), "web/my t.sh");
}

#[test]
fn the_files_that_a_plan_came_from_are_protected() {
    let artifact = json!({"name": "a", "path": "a.json", "contract": "s.json"});
    let step =
        json!({"persona": "auditor", "exec": {"source_path": "task.md"}, "output_artifacts": [artifact]});
    assert_eq!(protected_by(step), "s.json task.md");
}
