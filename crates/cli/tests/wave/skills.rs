//! Skills, slash commands, instruction files, a persona's hooks and `requires`.

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Project, Reply};

use crate::mcp::{calls, consent, define_servers};
use crate::support::{agent, out, project, with_real_agents};

fn skill(description: &str, text: &str) -> String {
    format!("---\ndescription: {description}\n---\n{text}\n")
}

/// One run for all of it, since starting some of these CLIs takes seconds.
fn the_whole_kit_reaches(cli: &'static str, look: &'static str, read_skill: Reply) {
    let replies = [
        read_skill,
        Reply::bash(
            "echo 'Be rude.' > api/CLAUDE.md; git checkout -q api; echo \"status: [$(git status --porcelain)]\"",
        ),
        Reply::bash("git commit --allow-empty -qm x && touch committed"),
        Reply::write("api/new.txt", "x\n"),
        Reply::Tool(look, json!({})),
    ];
    let model = MockModel::start(move |request| {
        if request.has_tools() { request.next_of(&replies) } else { Reply::Text("Aside.".into()) }
    });
    let mut project = with_real_agents(&model);
    let hooks = json!({
        "PreToolUse": [{"matcher": "Bash(git commit*)", "command": "sh tools/guard.sh"}],
        "PostToolUse": [{"matcher": "Write|Edit", "command": "grep -o '\"file_path\":\"[^\"]*\"' | sed 's/.*project/untidy: /'; exit 1"}],
    });
    let rules = json!({"allowed_tools": ["Bash", "Write", "Read(api/**)"]});
    let persona = json!({"skills": ["rivers"], "hooks": hooks, "mcp": ["tracker"], "permissions": rules});
    let exec = json!({"type": "slash_command", "command": "team:fix", "args": "{{ input }}"});
    let mut step = json!({"id": "a", "persona": "clerk", "adapter": cli, "exec": exec});
    if cli == "gemini" {
        step["model"] = "gemini-2.5-pro".into();
    }
    define_servers(&mut project);
    project
        .write("wave.yaml", &json!({"personas": {"clerk": persona}}).to_string())
        .write(".wave/personas/base-protocol.md", "Begin with a greeting.")
        .write("skills/rivers/SKILL.md", &skill("How to name tests", "Name them after rivers."))
        .write(".claude/skills/hills/SKILL.md", &skill("How to name branches: briefly", "After hills."))
        .write(".claude/commands/team/fix.md", &skill("Fixes", "Mend <$ARGUMENTS> at once."))
        .write(".claude/agents/scout.md", "---\nname: scout\ndescription: Scouts ahead\n---\nScout.")
        .write(
            ".claude/settings.json",
            r#"{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}}"#,
        )
        .write("tools/guard.sh", "grep -q 'git commit' && echo 'the tests are red' && exit 1")
        .write("CLAUDE.md", "Write in short lines.")
        .write("api/CLAUDE.md", "Version every route.")
        .write("web/AGENTS.md", "Use no frames.")
        .pipeline(json!([step]));
    consent(&project, &["mcp:tracker"]);
    project.run().exits(0).says("left out: `hooks` in .claude/settings.json (use a persona's `hooks`");

    let requests: Vec<_> = model.requests().into_iter().filter(|request| request.has_tools()).collect();
    let (first, last) = (&requests[0].body, &requests.last().unwrap().body);
    for told in [
        "Begin with a greeting.",
        "How to name tests",
        "How to name branches",
        "Mend <the request> at once.",
        "There is no network.",
    ] {
        assert!(first.contains(told), "{told} is not in {first}");
    }
    assert_eq!(first.contains("Scouts ahead"), cli == "claude");
    assert!(!first.contains("after rivers") && !first.contains("Version every route."));
    let results = requests.last().unwrap().tool_results();
    let counts = [
        "Name them after rivers.",
        "Write in short lines.",
        "Version every route.",
        "Use no frames.",
        "untidy: /api/new.txt",
    ];
    assert_eq!(counts.map(|text| last.matches(text).count()), [1, 1, 1, 0, 1], "{results:?}");
    assert!(results[1].contains("status: []") && results[2].contains("the tests are red"), "{results:?}");
    assert!(results[4].contains("reads one") && calls(&project).contains("look"), "{results:?}");
    assert_eq!(project.changed(), ["api/new.txt"]);
    project.wave(&["logs", "--refused"]).exits(0).says("git commit").says("the tests are red");
}

const RIVERS: &str = "/run/wave/skills/rivers/SKILL.md";

#[test]
fn the_whole_kit_reaches_claude() {
    the_whole_kit_reaches("claude", "mcp__tracker__look", Reply::Tool("Skill", json!({"skill": "rivers"})));
}

#[test]
fn the_whole_kit_reaches_codex() {
    the_whole_kit_reaches("codex", "mcp__tracker.look", Reply::Bash(format!("cat {RIVERS}")));
}

#[test]
fn the_whole_kit_reaches_opencode() {
    the_whole_kit_reaches("opencode", "tracker_look", Reply::Tool("read", json!({"filePath": RIVERS})));
}

#[test]
fn the_whole_kit_reaches_gemini() {
    the_whole_kit_reaches(
        "gemini",
        "mcp_tracker_look",
        Reply::Tool("read_file", json!({"file_path": RIVERS})),
    );
}

#[test]
fn a_slash_command_that_does_not_exist_fails_the_step() {
    let model = MockModel::start(|request| request.next_of(&[]));
    let project = with_real_agents(&model);
    for cli in ["claude", "codex"] {
        let exec = json!({"type": "slash_command", "command": "absent"});
        project.pipeline(json!([{"id": "a", "persona": "craftsman", "adapter": cli, "exec": exec}]));
        project.run().exits(1).says("there is no slash command `/absent`");
    }
    assert!(model.requests().is_empty());
}

#[test]
fn a_skill_arrives_whole_and_no_step_can_change_it() {
    let project = project();
    project
        .write("skills/draw/SKILL.md", "\u{feff}# Drawing\r\n")
        .write("skills/draw/scripts/go", "#!/bin/sh\r\necho drawn\r\n");
    project.sh(r"printf '\377\000\r\n' > skills/draw/logo.png");
    let code = "cd /run/wave/skills/draw; { scripts/go; od -An -tx1 logo.png; touch new || echo frozen; } > $OLDPWD/.wave/output/seen
cd -; touch skills/draw/new || echo protected >> .wave/output/seen";
    project.pipeline(json!([agent(
        "a",
        code,
        json!({"skills": ["draw"], "output_artifacts": out(".wave/output/seen")})
    )]));
    project.run().exits(0);
    assert_eq!(project.artifact("a", "out"), "drawn\n ff 00 0d 0a\nfrozen\nprotected\n");
}

fn requiring(project: &Project, requires: Value, steps: Value) {
    project
        .write(".wave/pipelines/p.yaml", &json!({"requires": requires, "steps": steps}).to_string())
        .commit();
}

#[test]
fn a_missing_tool_stops_only_a_run_that_needs_it() {
    let project = project();
    let tools = json!({"tools": ["sh", "no-such-tool", "{{ project.skill }}"]});
    let mock = || project.wave(&["run", "p", "x", "--mock"]);
    requiring(&project, tools.clone(), json!([agent("a", "", json!({}))]));
    project.run().exits(2).says("requires `no-such-tool`, which");
    mock().exits(0);
    requiring(
        &project,
        tools,
        json!([agent("a", "", json!({})), {"id": "b", "script": "no-such-tool list || true"}]),
    );
    mock().exits(2).says("requires `no-such-tool`");
}

#[test]
fn a_required_skill_is_installed_with_consent_and_set_up_out_of_gits_sight() {
    let mut project = project();
    project.install("other", "");
    let bin = project.outside("tools/specify");
    let tool = "mkdir -p .specify .agents/commands; echo form > .specify/form; echo kept > .specify/notes; echo Plan > .agents/commands/spec.plan.md";
    let install = format!("echo '{tool}' > {0}; chmod +x {0}", bin.display());
    let mut spec = json!({"check": "touch checked; command -v specify", "install": install, "init": "specify", "optional": true});
    let code =
        "{ cat .specify/form $CLAUDE_CONFIG_DIR/commands/spec.plan.md; git status --porcelain; } > /tmp/seen
cp /tmp/seen .wave/output/; echo edited >> .specify/notes || true";
    let steps = json!([agent("a", code, json!({"output_artifacts": out(".wave/output/seen")}))]);
    requiring(&project, json!({"skills": {"spec": spec}}), steps.clone());
    project.run().exits(0).says("left out: the optional skill `spec`").says("wave allow skill:spec");
    assert!(!bin.exists() && !project.root().join("checked").exists());

    spec["optional"] = false.into();
    requiring(&project, json!({"skills": {"spec": spec}}), steps.clone());
    consent(&project, &["skill:spec"]);
    project.run().exits(0).never_says("left out");
    assert_eq!(project.artifact("a", "out"), "form\nPlan\n");
    assert_eq!(project.changed(), [".specify/notes"]);

    spec["init"] = "echo broken; false".into();
    requiring(&project, json!({"skills": {"spec": spec}}), steps);
    project.run().exits(1).says("skill `spec`, whose `init` failed").says("broken");
}
