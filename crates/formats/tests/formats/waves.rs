use std::fs;

use serde_json::{Value, json};
use wavelock_core::plan::{Step, Target};
use wavelock_core::{Breach, Pattern, WriteRules};
use wavelock_formats::waves::{Lane, Options, Wave, starter};

const WAVE: &str = "docs/plans/waves/wave-0.md";
const CONFIG: &str = "wave.config.json";
const MATRIX: &str = "docs/plans/component-cutover-matrix.json";
const CITES: &str = "Read docs/reference/repository-guidance.md and docs/research/agent-context-sources.md.";

/// The starter, to be edited.
struct Files(tempfile::TempDir);

impl Files {
    fn new() -> Self {
        let files = Self(tempfile::tempdir().unwrap());
        for (path, text) in starter::files(&Default::default()) {
            files.write(path, &text);
        }
        files
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join(path)).unwrap()
    }

    #[track_caller]
    fn edit(&self, path: &str, old: &str, new: &str) -> &Self {
        assert!(self.read(path).contains(old), "{old:?} is not in {path}");
        self.write(path, &self.read(path).replacen(old, new, 1))
    }

    fn config(&self, config: Value) -> &Self {
        self.write(CONFIG, &format!("{config:#}"))
    }

    /// Gives the worker A1 one more section.
    fn section(&self, section: &str) -> &Self {
        self.edit(WAVE, "### Components", &format!("### {section}\n\n### Components"))
    }

    fn add(&self, agent: &str) -> &Self {
        self.write(WAVE, &(self.read(WAVE) + agent))
    }

    fn lane(&self) -> Result<Lane, String> {
        Lane::open(self.0.path(), None, None).map_err(|faults| faults.to_string())
    }

    fn compile(&self, options: &Options) -> Result<Wave, String> {
        self.lane()?.compile(0, options).map_err(|faults| faults.to_string())
    }

    #[track_caller]
    fn wave(&self) -> Wave {
        self.compile(&Options::default()).unwrap_or_else(|faults| panic!("{faults}"))
    }

    fn executors(&self) -> Value {
        json!(step(&self.wave(), "A1").agent().unwrap().executors)
    }
}

fn agent(heading: &str, sections: &str, owned: &[&str]) -> String {
    let owned = owned.join("\n- ");
    format!("\n## Agent {heading}\n{sections}\n### Prompt\n```\n{CITES}\nFile ownership:\n- {owned}\n```\n")
}

fn role(name: &str) -> String {
    format!("### Role prompts\n- docs/agents/wave-{name}-role.md")
}

const WORKER: &str = "### Components\n- agent-guidance\n### Exit contract\n- completion: contract\n\
                      - durability: none\n- proof: unit\n- docImpact: none";
const TARGET: &str = "\n## Eval targets\n- id: short | selection: pinned | benchmarks: guidance-length | objective: a | threshold: b\n";

fn step<'a>(wave: &'a Wave, id: &str) -> &'a Step {
    wave.plan.steps.iter().find(|step| step.id == id).unwrap()
}

fn breach(wave: &Wave, id: &str, path: &str) -> Option<Breach> {
    let step = step(wave, id);
    let declared = step.artifacts.iter().filter_map(|it| it.path.as_ref()?.as_literal()?.try_into().ok());
    WriteRules::new(&step.policy, &wave.plan.protected, declared.collect()).unwrap().judge(&[path.as_ref()])
}

#[test]
fn a_wave_runs_design_then_workers_then_tests_then_each_closure_role() {
    let files = Files::new();
    files
        .edit(CONFIG, "null", "\"sh check.sh\"")
        .write("check.sh", "")
        .add(&agent("S1: Review", &role("security"), &["security.md", "src/"]))
        .add(&agent("E0: Evaluate", &role("cont-eval"), &["eval.md"]))
        .add(&agent("D1: Design", &format!("{}\n{WORKER}", role("design")), &["design.md", "src/"]))
        .add(TARGET);
    let wave = files.wave();
    let outline = wave.plan.steps.iter().map(|step| {
        let checks: Vec<_> = step.checks.iter().map(|check| check.kind.name()).collect();
        format!("{} after [{}]: {}\n", step.id, step.needs.join(" "), checks.join(" "))
    });
    insta::assert_snapshot!(outline.collect::<String>(), @r"
    D1.design after []: design
    D1 after [D1.design]: exit_contract
    A1 after [D1.design]: exit_contract
    tests after [D1 A1]: test_suite
    E0 after [tests]: cont_eval
    S1 after [E0]: security
    A8 after [S1]: integration
    A9 after [A8]: documentation test_suite
    A0 after [A9]: cont_qa
    ");
    assert_eq!(step(&wave, "A0").routes[0].to, Target::Owners(["D1", "A1", "A9"].map(String::from).into()));

    let out = Some(Breach::OutOfScope);
    for (id, path, expected) in [
        ("D1", "src/a.rs", None),
        ("D1.design", "src/a.rs", out),
        ("A1", "src/a.rs", out),
        ("S1", "security.md", None),
        ("S1", "src/a.rs", out),
        ("A9", MATRIX, None),
        ("A1", "check.sh", Some(Breach::Protected)),
        ("A1", "docs/plans/waves/wave-12.md", Some(Breach::Protected)),
        ("A1", "docs/plans/waves/wave-0-review.md", out),
    ] {
        assert_eq!(breach(&wave, id, path), expected, "{id} {path}");
    }
    assert!(step(&wave, "S1").policy.write.is_empty(), "a reviewer with a scope could ask for exceptions");
}

#[test]
fn owning_a_protected_file_lifts_it_but_owning_a_directory_above_it_does_not() {
    let files = Files::new();
    let wave = files
        .add(&agent("A2: Both", WORKER, &["docs/", ".github/workflows/ci.yml", ".wave/records/"]))
        .wave();
    assert_eq!(step(&wave, "A2").policy.lifted, [Pattern::new(".github/workflows/ci.yml").unwrap()]);
    assert_eq!(breach(&wave, "A2", WAVE), Some(Breach::Protected));
    assert!(
        wave.notices
            .iter()
            .any(|notice| notice.contains("A1 and A2 both own `docs/reference/repository-guidance.md`")),
        "{:?}",
        wave.notices
    );
}

#[test]
fn ownership_means_what_its_author_meant() {
    let owned = [
        "`new.rs` (create it)",
        "guide/ - the index only",
        "a.toml: one key",
        "gen/**",
        "t/*.rs",
        "app/[id]/(x).tsx",
        "Plan - v2.md",
        "b.c (1).txt",
    ];
    let wave = Files::new()
        .add(&agent("A2: Many", &format!("{WORKER}\n### Deliverables\n- gen/a/b.rs"), &owned))
        .wave();
    for path in [
        "new.rs",
        "guide/index.md",
        "a.toml",
        "gen/a/b.rs",
        "t/a.rs",
        "app/[id]/(x).tsx",
        "Plan - v2.md",
        "b.c (1).txt",
    ] {
        assert_eq!(breach(&wave, "A2", path), None, "{path}");
    }
    for path in ["t/a.py", "t/u/a.rs", "app/i/(x).tsx", "Plan", "b.c"] {
        assert_eq!(breach(&wave, "A2", path), Some(Breach::OutOfScope), "{path}");
    }
}

#[test]
fn an_integration_steward_that_may_change_the_build_is_tested_after() {
    let files = Files::new();
    files.edit(CONFIG, "null", "\"make\"").edit(
        WAVE,
        ".tmp/main-wave-launcher/integration/wave-0.md",
        "requirements.txt",
    );
    assert_eq!(step(&files.wave(), "A8").checks[1].kind.name(), "test_suite");
}

#[test]
fn blank_settings_are_unset_and_a_role_of_the_users_own_is_ignored() {
    let files = Files::new();
    let executors = json!({"claude": {"maxTurns": "", "settingsJson": ""}, "codex": {"json": ""}});
    files.config(json!({"executors": executors, "skills": {"byRole": {"planner": []}}, "validation": {"testCommand": "make", "testCommandTimeout": 0}})).wave();
    assert!(files.lane().unwrap().notices.first().unwrap().contains("`planner`, so this is ignored"));
    assert!(
        files.edit(CONFIG, "planner", "securty").lane().err().unwrap().contains("did you mean `security`?")
    );
}

#[test]
fn files_as_people_save_them_give_the_same_wave() {
    let hashes =
        |files: &Files| Vec::from_iter(files.wave().label.agents.into_iter().map(|it| it.prompt_hash));
    let files = Files::new();
    let clean = hashes(&files);
    files
        .edit(WAVE, "### Exit contract", "###  exit Contract ")
        .edit(WAVE, "- proof: unit", "* Proof:  `UNIT` ")
        .edit(WAVE, "- docs/agents/wave-cont-qa-role.md", "- `./docs\\agents/wave-cont-qa-role.md`")
        .edit(CONFIG, "\"claude\"", "\"Claude\", \"claude\": {\"strictMcpConfig\": 0}")
        .edit(CONFIG, "\"version\"", "\t\"$comment\": \"\\ud83c\\udf0a\", \"version\"");
    for path in [WAVE, CONFIG, MATRIX, "docs/agents/wave-cont-qa-role.md"] {
        files.write(path, &format!("\u{feff}{}", files.read(path).replace('\n', "\r\n")));
    }
    assert_eq!(hashes(&files), clean);
}

#[test]
fn a_prompt_hash_follows_what_its_own_agent_is_given() {
    let hash = |files: &Files| files.wave().label.agents.remove(0).prompt_hash;
    let files = Files::new();
    let mut seen = vec![hash(&files)];
    assert_eq!(hash(files.edit(WAVE, "Decide whether", "\n\nSay whether").edit(WAVE, "\n", "\n\n")), seen[0]);
    for (path, old, new) in [
        (WAVE, "Study", "Read"),
        (WAVE, "proof: unit", "proof: live"),
        (WAVE, "### Components", "### Executor\n- model: opus\n### Components"),
        (WAVE, "### Components", "### Context7\n- bundle: git\n### Components"),
        ("skills/house-rules/SKILL.md", "Never", "Do not"),
    ] {
        let changed = hash(files.edit(path, old, new));
        assert!(!seen.contains(&changed), "{new}");
        seen.push(changed);
    }
}

#[test]
fn each_rule_names_its_fault() {
    let sections = [
        ("Executor\n- claude.max_turn: 3", "did you mean `claude.max_turns`?"),
        ("Executor\n- model:", "needs a key and a value"),
        ("Executor\n- id: claud", "did you mean `claude`?"),
        ("Executor\n- id: claude\n- codex.search: true", "this agent runs on `claude`"),
        ("Executor\n- profile: fast", "there is no profile `fast`"),
        ("Executor\n- fallbacks: gemini", "there is no executor `gemini`"),
        ("Executor\n- claude.settings_json: {\"a\": }", "invalid JSON"),
        ("Executor\n- claude.settings: none.json", "`none.json` does not exist"),
        ("Executor\n- claude.command: $HOME/claude", "not run by a shell"),
        (
            "Executor\n- id: local\n### Proof artifacts\n- docs/reference/repository-guidance.md",
            "which `local` cannot",
        ),
        ("Skills\n- house-rule", "did you mean `house-rules`?"),
        ("Skills\nhouse-rules", "start the line with `- `"),
        ("Skills\n- house-rules\n- house-rules", "given twice"),
        ("Context7\n- bundle: gti", "no Context7 bundle `gti`"),
        ("Proof artifacts\n- path: out.json | required-for: pilot-live", "does not own `out.json`"),
        ("Role prompts\n- docs/plans/migration.md", "this is not a role prompt"),
        ("Role prompts\n- docs/agents/wave-evaluator-role.md", "now called cont-QA"),
        ("Role prompts\n- docs/agents/wave-integration-role.md", "cannot also have the integration role"),
        ("Capabilities\n- security-review", "has the security role without its prompt"),
        ("Role prompts\n- docs/agents/wave-design-role.md", "owns no report"),
    ];
    let edits = [
        (WAVE, "## Agent A8", "## Agent A1", "`a1` is given twice"),
        (WAVE, "A1: Guide writer", "A1:", "needs an id and a title"),
        (WAVE, "### Prompt", "### Task", "agent A1 has no prompt"),
        (WAVE, "sources.md\n```", "sources.md", "never closed"),
        (WAVE, "File ownership", "Files", "agent A1 owns no path"),
        (WAVE, "- docs/research/", "- ../docs/research/", "contains `..`"),
        (
            WAVE,
            "Check that docs/reference/",
            "Check that ",
            "must cite `docs/reference/repository-guidance.md`",
        ),
        (WAVE, "- docs/agents/wave-cont-qa-role.md", "", "no agent imports the cont-qa role"),
        (WAVE, "- docs/agents/wave-integration-role.md", "", "no agent imports the integration role"),
        (WAVE, "- docs/plans/migration.md", "", "must own `docs/plans/migration.md`"),
        (
            WAVE,
            "- docs/research/agent-context-sources.md",
            "- docs/plans/migration.md",
            "only the documentation steward",
        ),
        (WAVE, "- agent-guidance: repo-landed", "", "promotes no component"),
        (WAVE, "- agent-guidance: repo-landed", "", "does not declare this promotion"),
        (WAVE, "- agent-guidance: repo-landed", "- other: repo-landed", "has no component `other`"),
        (WAVE, ": repo-landed", ": repo-lander", "did you mean `repo-landed`?"),
        (WAVE, ": repo-landed", ": qa-proved", "does not plan this promotion"),
        (WAVE, ": repo-landed", ": qa-proved", "needs `### Proof artifacts`"),
        (WAVE, "- agent-guidance\n", "", "no worker owns `agent-guidance`"),
        (WAVE, "- agent-guidance\n", "", "needs `### Components`"),
        (WAVE, "- agent-guidance\n", "- other\n", "does not promote `other`"),
        (WAVE, "A0: Final review", "A0: QA\n### Components\n- agent-guidance", "builds nothing"),
        (WAVE, "### Exit contract", "### Notes", "needs `### Exit contract`"),
        (WAVE, "- proof: unit", "- proof: units", "needs a valid `proof`"),
        (WAVE, "guidance.md\n\n### Exit", "guidance/\n\n### Exit", "this is a directory"),
        (WAVE, "## Agent A1", &format!("{TARGET}## Agent A1"), "no agent evaluates"),
        (
            WAVE,
            "## Agent A1",
            &format!("{}## Agent A1", TARGET.replace("-length", "-lenght")),
            "did you mean `guidance-length`?",
        ),
        (
            WAVE,
            "## Agent A1",
            &format!("{}## Agent A1", TARGET.replace("pinned", "delegated")),
            "has no `benchmark-family`",
        ),
        (
            WAVE,
            "## Agent A1",
            &format!("{}## Agent A1", agent("E0: E", &role("cont-eval"), &["eval.md"])),
            "nothing to evaluate",
        ),
        (WAVE, "## Agent A1", "## Deploy environments\n- prod: aws main\n## Agent A1", "not an environment"),
        (
            MATRIX,
            "\"currentLevel\": \"inventoried\"",
            "\"currentLevel\": \"qa-proved\"",
            "is already at `qa-proved`",
        ),
        (CONFIG, "null,", "null,,", "wave.config.json:6:25"),
        (CONFIG, "null", "\"# soon\"", "runs nothing"),
        (CONFIG, "testCommand", "testComand", "did you mean `testCommand`?"),
        (
            CONFIG,
            "\"testCommand\": null",
            "\"requireContext7DeclarationsFromWave\": 0",
            "needs `### Context7`",
        ),
        (
            CONFIG,
            "\"version\": 1",
            "\"roles\": {\"evaluatorAgentId\": \"A0\"}",
            "rename the key to `contQaAgentId`",
        ),
        (CONFIG, "\"base\"", "\"byRole\": {\"evaluator\": []}, \"base\"", "rename the key to `cont-qa`"),
        (CONFIG, "\"version\": 1", "\"paths\": {\"docsDir\": \"/docs\"}", "is absolute"),
        (
            CONFIG,
            "\"version\": 1",
            "\"runtimeMixTargets\": {\"claude\": 3}",
            "agent A0 is one more on `claude`",
        ),
    ];
    let due = Options { is_due: true, ..Options::default() };
    let expect = |files: &Files, fault: &str| {
        let found = files.compile(&due).err().unwrap_or_default();
        assert!(found.contains(fault), "{fault:?} is not in:\n{found}");
    };
    assert!(Files::new().compile(&due).unwrap().notices.is_empty());
    sections.into_iter().for_each(|(section, fault)| expect(Files::new().section(section), fault));
    edits.into_iter().for_each(|(path, old, new, fault)| expect(Files::new().edit(path, old, new), fault));
}

#[test]
fn the_executor_is_the_first_of_five_but_local_is_for_everyone() {
    let files = Files::new();
    let mut config = json!({"executors": {"default": "opencode", "profiles": {"Fast": {"id": "codex"}}}});
    let chosen = |files: &Files, flag: Option<&str>| {
        let options = Options { executor: flag.map(String::from), ..Options::default() };
        let first = files.compile(&options).unwrap().label.agents.remove(0);
        format!("{} {}", first.executor_id, first.selected_by)
    };
    assert_eq!(chosen(files.config(config.clone()), None), "opencode lane-default");
    assert_eq!(chosen(&files, Some("codex")), "codex cli-default");
    config["lanes"] =
        json!({"main": {"runtimePolicy": {"defaultExecutorByRole": {"implementation": "claude"}}}});
    assert_eq!(chosen(files.config(config), Some("codex")), "claude lane-role-default");
    assert_eq!(chosen(files.section("Executor\n- profile: fast"), None), "codex agent-profile");
    assert_eq!(chosen(files.edit(WAVE, "- profile", "- id: opencode\n- profile"), None), "opencode agent-id");
    assert_eq!(chosen(&files, Some("local")), "local cli-default");
}

#[test]
fn lists_are_united_and_other_settings_replaced() {
    let files = Files::new();
    files.write("settings.json", r#"{"env": {"A": 1}}"#).config(json!({
        "executors": {
            "default": "claude",
            "claude": {"allowedTools": ["Global"], "strictMcpConfig": "yes", "maxTurns": 50, "model": "haiku",
                       "settings": "settings.json", "settingsJson": {"a": 1}},
            "opencode": {"model": "openai/o"},
            "profiles": {"p": {"model": "sonnet", "budget": {"turns": 9, "minutes": 2}, "fallbacks": "opencode, codex",
                               "claude": {"allowedTools": ["Read"], "settingsJson": {"b": true}}}},
        },
        "lanes": {"main": {"executors": {"claude": {"allowedTools": ["Lane"]}}}},
    }));
    let executors =
        files.section("Executor\n- profile: p\n- claude.allowed_tools: Bash(a, b), Read").executors();
    let claude = &executors[0]["tuning"]["claude"];
    assert_eq!(claude["allowed_tools"], json!(["Lane", "Read", "Bash(a, b)"]));
    assert_eq!(
        [&claude["settings"], &claude["settings_json"]],
        [&json!({"env": {"A": 1}}), &json!({"b": true})]
    );
    assert_eq!(executors[0]["tuning"]["max_turns"], 9);
    assert_eq!([&executors[0]["model"], &executors[1]["model"]], ["sonnet", "openai/o"]);
    assert_eq!(executors[2]["tuning"]["max_turns"], Value::Null);
    assert_eq!(step(&files.wave(), "A1").timeout.as_secs(), 120);

    let executors =
        files.edit(WAVE, "- profile", "- claude.max_turns: 4\n- retry-policy: sticky\n- profile").executors();
    assert_eq!((&executors[0]["tuning"]["max_turns"], &executors[1]), (&json!(4), &Value::Null));
}

#[test]
fn fallbacks_stay_within_the_mix_and_are_never_placeholders() {
    let files = Files::new();
    let policy = json!({"fallbackExecutorOrder": "local,claude,codex", "runtimeMixTargets": {"codex": 1}});
    let wave = files.config(json!({"executors": {"default": "claude"}, "runtimePolicy": policy})).wave();
    let runtimes =
        |id| Vec::from_iter(step(&wave, id).agent().unwrap().executors.iter().map(|it| it.runtime.name()));
    assert_eq!((runtimes("A1"), runtimes("A8")), (vec!["claude", "codex"], vec!["claude"]));
}

#[test]
fn skills_resolve_in_order_and_only_configured_ones_are_filtered() {
    let files = Files::new();
    for (name, roles) in [
        ("lane", "[]"),
        ("role", "[]"),
        ("runtime", "[]"),
        ("kind", "[]"),
        ("idle", r#"["security"]"#),
        ("own", r#"["security"]"#),
    ] {
        let manifest = format!(
            r#"{{"title": "T", "description": "D", "activation": {{"when": "W", "roles": {roles}}}}}"#
        );
        files
            .write(&format!("skills/{name}/SKILL.md"), name)
            .write(&format!("skills/{name}/skill.json"), &manifest);
    }
    files.section("Skills\n- own\n- role").add("## Deploy environments\n- a: custom\n- `b`: `aws` default (live)\n").config(json!({
        "skills": {"base": ["house-rules"], "byDeployKind": {"aws": ["kind"]}, "byRuntime": {"codex": ["runtime"]},
                   "byRole": {"implementation": ["role", "idle"]}},
        "lanes": {"main": {"skills": {"base": ["lane"]}}},
    }));
    let wave = files.wave();
    let names: Vec<_> =
        step(&wave, "A1").agent().unwrap().kit.skills_for("codex").map(|it| &it.name).collect();
    assert_eq!(names, ["house-rules", "lane", "role", "runtime", "kind", "own"]);
    assert!(files.lane().unwrap().check_skills().to_string().contains("never active for `implementation`"));
}

#[test]
fn projects_and_lanes_have_their_own_places_and_vendor_services_are_ignored() {
    let files = Files::new();
    files.config(json!({
        "defaultProject": "app", "projects": {"app": {"rootDir": "."}, "api": {"rootDir": "services/api"}},
        "waveControl": {"endpoint": "https://example.com"}, "ours": 1,
        "externalProviders": {"corridor": {"enabled": true}, "context7": {"apiKeyEnvVar": "AWS_SECRET_ACCESS_KEY"}},
    }));
    let places = |project, lane| {
        let lane = Lane::open(files.0.path(), project, lane).map_err(|faults| faults.to_string())?;
        Ok::<_, String>(format!("{} {}", lane.waves_dir(), lane.state_dir()))
    };
    assert_eq!(places(None, None).unwrap(), "docs/plans/waves .tmp/projects/app/main-wave-launcher");
    assert_eq!(
        places(Some("api"), Some("Red Team")).unwrap(),
        "services/api/docs/red-team/plans/waves .tmp/projects/api/red-team-wave-launcher"
    );
    assert!(places(Some("apy"), None).unwrap_err().contains("there is no project `apy`"));
    let notices = Vec::from_iter(files.lane().unwrap().notices).concat();
    assert!(
        ["`waveControl`", "`corridor`", "`apiKeyEnvVar`", "`ours`"].iter().all(|key| notices.contains(key)),
        "{notices}"
    );
    assert_eq!(files.section("Context7\n- bundle: git").wave().plan.docs[0].key_variable, "CONTEXT7_API_KEY");
}
