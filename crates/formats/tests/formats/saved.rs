//! However a file is typed or saved, it means the same or its fault is named. No guard is dropped in silence.

use serde_json::{Value, json};
use wavelock_core::Policy;
use wavelock_formats::{Options, schema, tools, user_config, verify_rules};

use crate::scratch::{PIPELINE, Scratch, WAVE};

const STEP: &str = "steps: [{id: a, persona: auditor}]";

/// The starter, with the first `old` in its wave replaced.
fn edited(old: &str, new: &str) -> Scratch {
    let scratch = Scratch::of_waves();
    let text = scratch.read(WAVE);
    assert!(text.contains(old), "{old}");
    scratch.with(WAVE, text.replacen(old, new, 1))
}

/// The errors, or else the warnings.
fn said_of(scratch: &Scratch) -> String {
    scratch.wave().map_or_else(|errors| errors.to_string(), |wave| String::from_iter(wave.notices))
}

#[track_caller]
fn assert_says(said: impl ToString, cause: &str) {
    assert!(said.to_string().contains(cause), "{cause:?} is not in:\n{}", said.to_string());
}

#[test]
fn decoration_and_comments_do_not_change_a_wave() {
    let meaning = |scratch: Scratch| {
        let wave = scratch.wave().unwrap_or_else(|errors| panic!("{errors}"));
        let steps = wave.plan.steps.iter().map(|step| json!([step.id, step.policy.write, step.checks]));
        (Value::from_iter(steps), wave.plan.description, wave.notices)
    };
    let plain = meaning(Scratch::of_waves());
    let end = "sources.md\n```";
    for (old, new) in [
        ("### Deliverables", "### **DELIVERABLES:** ###"),
        ("### Deliverables", "###Deliverables"),
        ("# Wave", "#\u{a0}Wave"),
        ("### Exit contract", "###\u{a0}Exit \u{a0}contract\u{200b}"),
        ("- proof: unit", "•\t**Proof**: unit\n<!-- - proof: live -->"),
        ("File ownership", "**File\u{a0}ownership**"),
        ("## Agent A8", "<!--\n## Agent A2: Not yet\n### Prompt\n```\nWait.\n```\n-->\n## Agent A8"),
        ("## Agent A8", "~~~\n## Agent A2: An example\n~~~\n## Agent A8"),
        ("### Prompt", "### Prompt\n<!--\n```\nThe old one.\n```\n-->"),
        (end, "sources.md\n**Don't touch (ever):**\n- src/\n```"),
        (end, "sources.md\n触らないで：\n- src/\n```"),
    ] {
        assert_eq!(meaning(edited(old, new)), plain, "{new}");
    }
}

#[test]
fn what_a_wave_would_lose_is_named() {
    let reviewer = "## Agent S1 - Security\n### Prompt\n```\nReview.\n```\n## Agent A8";
    let many = "## Agent B: B\n### Prompt\n```\nB\n```\n".repeat(200) + "## Agent A8";
    let paths = String::from_iter((0..2000).map(|n| format!("- {n}\n"))) + "```\n\n## Agent A8";
    for (old, new, cause) in [
        ("## Agent A8", reviewer, "belongs to no agent"),
        ("### Deliverables", "## Deliverables", "start its heading with `###`"),
        ("sources.md\n```", "sources.md\n```sh\nmake\n```\nAnd then this.\n```", "fence it with four"),
        ("## Agent A8", "<!--\n## Agent A8", "comment is never closed"),
        ("- agent-guidance\n", "- agent-guidance\u{200b}\n", "U+200B"),
        ("- .tmp/", "- “.tmp/", "curly quotes"),
        ("## Agent A8", &many, "more than 200 agents"),
        ("```\n\n## Agent A8", &paths, "more than 2000 paths"),
    ] {
        assert_says(said_of(&edited(old, new)), cause);
    }
    let config = |text: &str| said_of(&Scratch::of_waves().with("wave.config.json", text));
    assert_says(config(r#"{"validation": {"testCommand": "make"}, "validation": {}}"#), "given twice");
    assert_eq!(config(r#"{"//": "One remark", "//": "and another"}"#), "");
}

#[test]
fn a_skills_manifest_may_escape_what_is_not_ascii() {
    let manifest = r#"{"title": "\ud83d\ude00", "summary": "A", "activation": {"when": "Always"}}"#;
    assert_eq!(said_of(&Scratch::of_waves().with("skills/house-rules/skill.json", manifest)), "");
}

#[test]
fn a_file_under_nearly_its_name_is_not_passed_over() {
    for name in ["Wave.yaml", "wave.yml", "wave.yaml.txt"] {
        assert_says(Scratch::new(STEP).with(name, "").errors(), "rename it to `wave.yaml`");
    }
    Scratch::new(STEP).with("wave.yaml", "").with("wave.yml", "").plan();
    assert_eq!(Scratch::empty().with(".wave/pipelines/p.YAML", STEP).plan().name, "p");
    for (name, proper) in [
        ("docs/plans/waves/Wave 1.MD", "wave-1.md"),
        (".wave/Project-Profile.json", "project-profile.json"),
        ("Wave.config.json", "wave.config.json"),
    ] {
        let scratch = Scratch::of_waves().with(name, "{}").with("docs/plans/waves/wave-1-notes.md", "");
        fs_err::remove_file(scratch.root().join("wave.config.json")).unwrap();
        assert_says(said_of(&scratch), &format!("rename it to `{proper}`"));
    }
}

#[test]
fn a_denial_that_would_match_nothing_is_refused() {
    let denying =
        |rule: &str| Scratch::of_step(json!({"persona": "auditor", "permissions": {"deny": [rule]}}));
    for (rule, cause) in [
        (r"Write(secrets\**)", "write `/` between directories"),
        ("Write(secrets/\u{200b})", "U+200B"),
        ("Read(“my secrets”)", "curly quotes"),
        ("Bash(git push —force*)", "long dashes"),
        ("webfetch", "did you mean `WebFetch`?"),
    ] {
        assert_says(denying(rule).errors(), cause);
    }
    for rule in [r"Write(app/\[id\]/**)", "Write(résumé – l’été/秘密)", r"Bash(grep \d*)", "WebFetch"]
    {
        denying(rule).plan();
    }
    let policy = Policy { denied_tools: vec!["WebFetch(Domain:A.example)".into()], ..Policy::default() };
    assert!(tools::decide(&policy, "WebFetch", "https://a.example").is_err());
    assert!(tools::decide(&policy, "WebFetch", "https://b.example").is_ok());
}

#[test]
fn a_manifests_guards_are_not_lost_to_spaces_or_letter_case() {
    let manifest = "personas:\n  p:\n    model: x\n\u{a0}\u{a0}\u{a0}\u{a0}runtime: {}\n";
    assert_says(Scratch::new(STEP).with("wave.yaml", manifest).errors(), "indented with special spaces");
    assert_says(verify_rules(b"Verify: {require_records: true}", &[]).unwrap_err(), "did you mean `verify`?");
    let latin = b"# One\n# Caf\xe9\nsteps: []";
    assert_says(Scratch::empty().with(PIPELINE, latin).errors(), "line 2 is not UTF-8");
}

#[test]
fn the_users_limits_are_not_lost_to_the_other_ending() {
    let scratch = Scratch::empty().with("config.yml", "budget: {day: {usd: 1}}");
    assert_says(user_config(&scratch.root().join("config.yaml")).unwrap_err(), "rename it to `config.yaml`");
}

#[test]
fn a_variable_in_another_case_is_not_taken_for_prose() {
    let asking = |text: &str| Scratch::of_step(json!({"persona": "auditor", "exec": {"source": text}}));
    assert_says(asking("{{ INPUT }}").errors(), "did you mean `input`?");
    assert_says(asking(&"{{ input }}".repeat(1001)).errors(), "more than 1000 variables");
    asking(&"{{ input }} {{ TITLE }}".repeat(1000)).plan();
}

fn checked_by(schema: &Value) -> Scratch {
    let contract = json!({"type": "json_schema", "source": "out.json", "schema_path": "schema.json"});
    Scratch::of_step(json!({"script": "x", "handover": {"contract": contract}}))
        .with("schema.json", schema.to_string())
}

#[test]
fn a_schemas_keyword_in_another_case_is_not_ignored() {
    let slip = json!({"properties": {"a": {"anyOf": [{"Required": ["b"]}]}}});
    assert_says(checked_by(&slip).errors(), "/properties/a/anyOf/0/Required would be ignored");
    checked_by(&json!({"properties": {"Type": {"const": {"Required": 1}}}})).plan();
}

#[test]
fn the_longest_chain_of_references_fits_a_threads_stack() {
    let chain = |length: usize| {
        let links = (1..length).map(|n| (n.to_string(), json!({"$ref": format!("#/$defs/{}", n - 1)})));
        let all: Value = links.chain([("0".into(), json!({"type": "array"}))]).collect();
        json!({"$ref": format!("#/$defs/{}", length - 1), "$defs": all})
    };
    assert_says(checked_by(&chain(1001)).errors(), "more than 1000 parts");
    assert_says(schema::validate(&chain(1000).to_string(), b"{}").unwrap_err().concat(), "array");
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let steps = String::from_iter((0..150).map(|n| format!("- {{id: s{n}, script: x, bad: 1}}\n")));
    let errors = Scratch::new(&format!("steps:\n{steps}")).compile(&Options::default()).unwrap_err();
    assert!(errors.to_string().ends_with("\n\nand 50 more errors"));
}
