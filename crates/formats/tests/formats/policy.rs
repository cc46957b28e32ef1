//! Write scopes and protected paths.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use wavelock_core::Pattern;

use crate::scratch::Scratch;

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
