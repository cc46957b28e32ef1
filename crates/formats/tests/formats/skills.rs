//! Skills, MCP servers, tool hooks and `requires`, as they come into a plan.

use serde_json::json;
use wavelock_core::kit::{Kit, McpServer};
use wavelock_core::plan::Plan;
use wavelock_formats::tools::matches;

use crate::scratch::{Scratch, brief};

fn kit(plan: &Plan) -> &Kit {
    &plan.steps[0].agent().unwrap().kit
}

fn naming(skill: &str) -> Scratch {
    Scratch::of_step(json!({"persona": "craftsman", "skills": [skill]}))
}

fn protects(plan: &Plan, path: &str) -> bool {
    plan.protected.iter().any(|pattern| pattern.as_str() == path)
}

#[test]
fn a_step_gets_the_union_each_from_the_first_place_that_has_it() {
    let plan = Scratch::new("skills: [c, '{{ project.skill }}', a]\nsteps: [{id: s, persona: p, skills: ['{{ project.language }}']}]")
        .with("wave.yaml", "project: {language: d}\nskills: [a]\npersonas: {p: {skills: [b]}}")
        .with("skills/a/SKILL.md", "\u{feff}--- \r\nname: a\r\ndescription: >\r\n  Folded\r\n  text\r\n---\r\nBody")
        .with(".agents/skills/a/SKILL.md", "second")
        .with(".agents/skills/b/SKILL.md", "---\ndescription: Not: YAML\n---\n")
        .with(".wave/skills/b/SKILL.md", "third")
        .with(".wave/skills/c/SKILL.md", "\n# A heading\nMore")
        .with(".claude/skills/c/SKILL.md", "fourth")
        .with(".claude/skills/d/SKILL.md", "---\nnever closed")
        .plan();
    let found: Vec<_> =
        kit(&plan).skills.iter().map(|skill| format!("{} {}", skill.dir, skill.description)).collect();
    assert_eq!(
        found,
        [
            "skills/a Folded text",
            ".agents/skills/b Not: YAML",
            ".wave/skills/c A heading",
            ".claude/skills/d ---"
        ]
    );
    assert!(protects(&plan, "skills/a"));
}

#[test]
fn every_file_counts_in_a_skills_hash_but_its_line_endings_do_not() {
    let hash = |reference: &str| {
        let plan = naming("a")
            .with("skills/a/SKILL.md", "x")
            .with("skills/a/references/deep/r.md", reference)
            .plan();
        kit(&plan).skills[0].digest()
    };
    assert_eq!(hash("one\n"), hash("one\r\n"));
    assert_ne!(hash("one\n"), hash("two\n"));
}

#[test]
fn a_bundle_is_active_where_all_its_lists_agree() {
    let manifest = json!({"title": "T", "summary": "S", "activation": {"when": "W", "roles": ["deploy"], "deployKinds": ["ssh"]}});
    let plan = naming("a")
        .with("skills/a/SKILL.md", "x")
        .with("skills/a/skill.json", format!("{manifest:#}").replace("  ", "\t"))
        .plan();
    let skill = &kit(&plan).skills[0];
    let cases = [("deploy", Some("ssh")), ("deploy", None), ("infra", Some("ssh"))];
    assert_eq!(cases.map(|(role, kind)| skill.is_active(role, "codex", kind)), [true, false, false]);
    assert_eq!(skill.description, "S");
}

#[test]
fn faults_are_named_with_their_places() {
    let hooks = json!({"PreToolUse": [{"matcher": "(", "command": "x"}], "Stop": []});
    let step = json!({"id": "s", "persona": "p", "skills": ["rivrs", "gone", "../up", "bad", "leak", "{{ input }}"], "mcp": ["a b", "x"]});
    let scratch = Scratch::new(&json!({"requires": {"skills": {"k": {"install": "x"}}}, "steps": [step]}).to_string())
        .with("wave.yaml", json!({"personas": {"p": {"hooks": hooks}}}).to_string())
        .with(".mcp.json", "{\"mcpServers\": {\n\"x\": {\"args\": []}}}")
        .with("skills/rivers/SKILL.md", "x")
        .with("skills/leak/SKILL.md", "x")
        .with("skills/bad/SKILL.md", "x")
        .with(
            "skills/bad/skill.json",
            "{\"id\": \"other\", \"title\": \"T\",\n\"evalCases\": [{\"role\": \"r\", \"runtime\": \"codex\", \"expectActive\": false}]}",
        );
    std::os::unix::fs::symlink("/etc/passwd", scratch.root().join("skills/leak/notes.md")).unwrap();
    insta::assert_snapshot!(brief(&scratch.errors()), @r#"
    .mcp.json:2 <"x"> the MCP server `x` cannot be used / it has no `command`
    p.yaml:1 <"k"> this skill has `install` but no `check` / add `check`: shell code that succeeds once it is installed
    p.yaml:1 <"rivrs"> there is no skill `rivrs` / did you mean `rivers`?
    p.yaml:1 <"gone"> there is no skill `gone` / write `skills/gone/SKILL.md`, or take the skill off this list
    p.yaml:1 <"../up"> a skill's name must be a plain name / use up to 100 ASCII letters, digits, `-`, `_` and `.`, not starting with `.` or `-`
    p.yaml:1 <"leak"> `skills/leak/notes.md` is a link that leads out of the project / copy it in
    p.yaml:1 <{{ input }}> `input` is known only once a run starts, and this field is needed before / use fixed text or a `project.*` variable
    p.yaml:1 <"a b"> an item of `mcp` must be a server's name / name it with letters, digits, `-` and single `_`
    skill.json:1 <{"id": "other", "title": "T",> the file has no `description` / say what the skill helps with
    skill.json:1 <"other"> the skill in `skills/bad` calls itself `other` / write `bad`, or rename the directory
    skill.json:2 <false> `activation` admits the role `r` on `codex`, against this example / correct the example, or `activation`
    wave.yaml:1 <"("> `matcher` must be a matcher / write a rule such as `Bash(git commit*)`, or a regular expression such as `Write|Edit`
    wave.yaml:1 <"Stop"> unknown key `Stop` in `hooks` / use `PreToolUse` or `PostToolUse`
    "#);
}

#[test]
fn a_skill_over_the_limit_is_refused_if_named_and_else_left_out() {
    let huge = |scratch: Scratch| {
        let scratch =
            scratch.with(".claude/skills/big/SKILL.md", "x").with(".claude/skills/small/SKILL.md", "x");
        std::fs::File::create(scratch.root().join(".claude/skills/big/data"))
            .unwrap()
            .set_len(17 << 20)
            .unwrap();
        scratch
    };
    assert!(brief(&huge(naming("big")).errors()).contains("holds more than 1000 files or 16 MiB"));
    let shared = huge(naming("small")).plan().requirements.shared;
    assert!(shared.skills.len() == 1 && shared.left_out[0].contains("the skill `big`"));
}

#[test]
fn a_persons_own_files_reach_no_agent() {
    let plan = naming("s")
        .with("skills/s/SKILL.md", "Shared")
        .with("skills/s/.env.local", "KEY=mine")
        .with("CLAUDE.local.md", "x")
        .plan();
    let frozen = serde_json::to_string(&plan).unwrap();
    assert!(frozen.contains("Shared") && !frozen.contains(".env.local") && !frozen.contains("KEY=mine"));
    assert!(plan.requirements.shared.left_out[0].starts_with("CLAUDE.local.md"));
}

#[test]
fn what_servers_and_hooks_run_is_protected() {
    let server =
        json!({"command": "node", "args": ["${CLAUDE_PROJECT_DIR:-.}/tools/s.js", "--port", 1, "notes.db"]});
    let hooks = json!({"PostToolUse": [{"command": "\"$CLAUDE_PROJECT_DIR\"/tools/tidy"}]});
    let plan = Scratch::of_step(json!({"persona": "p", "mcp": ["s", "theirs"]}))
        .with("wave.yaml", json!({"personas": {"p": {"hooks": hooks}}}).to_string())
        .with(".mcp.json", format!("\u{feff}{}", json!({"mcpServers": {"s": server, "faulty": {}}})))
        .with("tools/s.js", "x")
        .with("notes.db", "x")
        .plan();
    assert!(protects(&plan, "tools/s.js") && protects(&plan, "tools/tidy") && !protects(&plan, "notes.db"));
    let servers = &kit(&plan).servers;
    assert!(matches!(&servers["s"], Some(McpServer::Program { command, .. }) if command[3] == "1"));
    assert_eq!(servers["theirs"], None);
}

#[test]
fn a_matcher_is_a_rule_or_a_pattern_of_names() {
    for (matcher, tool, argument, expected) in [
        ("*", "Read", "x", true),
        ("Write|Edit", "Edit", "x", true),
        ("Write", "TodoWrite", "", false),
        ("mcp__wiki__.*", "mcp__wiki__find", "", true),
        ("Bash(git commit*)", "Bash", "true && git -C . commit -m x", true),
        ("Bash(git commit*)", "Bash", "git status", false),
        ("Write(docs/*)", "Write", "docs/a.md", true),
        ("Write(docs/*)", "Write", "src/a.rs", false),
    ] {
        assert_eq!(matches(matcher, tool, argument), expected, "{matcher} {argument}");
    }
}
