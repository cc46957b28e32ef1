//! Modes and the project profile.

use serde_json::{Value, json};
use wavelock_core::mode::Mode;
use wavelock_core::plan::{Plan, Step, Target};
use wavelock_formats::profile::Profile;
use wavelock_formats::waves::{Lane, Options};

use crate::scratch::{Scratch, brief};

const PROFILE: &str = ".wave/project-profile.json";
const TESTED: &str = "project: {test_command: make test}";

fn environment(id: &str) -> Value {
    json!({"id": id, "validationCommand": "sh check.sh", "rollbackCommand": "./undo",
        "secrets": [id.to_uppercase()], "hosts": [format!("{id}.example.com")]})
}

fn profile(mode: &str) -> String {
    json!({"defaultOversightMode": mode, "deployEnvironments": [environment("prod"), environment("staging")]})
        .to_string()
}

fn step<'a>(plan: &'a Plan, id: &str) -> &'a Step {
    plan.all_steps().into_iter().rfind(|step| step.id == id).unwrap()
}

fn ids(plan: &Plan) -> String {
    plan.outline().into_iter().map(|(id, _)| id).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_earlier_profile_opens_however_it_was_saved_and_is_written_back_whole() {
    let written = json!({"schemaVersion": 1, "initializedAt": "2026-03-01T00:00:00.000Z", "updatedAt": null,
        "newProject": true, "defaultOversightMode": "dark-factory", "defaultTerminalSurface": "tmux",
        "deployEnvironments": [{"id": "prod", "name": "Live", "kind": "aws", "isDefault": true, "notes": null, "team": 7}],
        "plannerDefaults": {"template": "qa", "lane": "main"}, "source": {"projectName": "x"}, "mine": [1]});
    let clean = format!("{written:#}");
    for text in [clean.clone(), format!("\u{feff}{}", clean.replace('\n', "\r\n").replace("dark-", " Dark-"))]
    {
        let scratch = Scratch::empty().with(PROFILE, text);
        let opened = Profile::open(scratch.root(), Some("api")).unwrap().unwrap();
        assert_eq!(serde_json::from_str::<Value>(&opened.to_text().unwrap()).unwrap(), written);
    }
    assert_eq!(Profile::open(Scratch::empty().root(), None).unwrap(), None);
}

#[test]
fn faults_in_a_profile_have_their_lines() {
    let text = r#"{"defaultOversightMode": "dark", "deployEnvironments": [
        {"id": "a", "rollback": "./undo", "hosts": ["https://a.test"]},
        {"id": "A", "validationCommand": " # later", "secrets": ["X=1"]},
        {"id": "b", "rollbackCommand": "./undo"}]}"#;
    let errors = Profile::open(Scratch::empty().with(PROFILE, text).root(), None).unwrap_err();
    insta::assert_snapshot!(brief(&errors), @r#"
    project-profile.json:1 <"dark"> unknown value `dark` for `defaultOversightMode` / use `oversight` or `dark-factory`
    project-profile.json:2 <"rollback"> unknown key `rollback` / did you mean `rollbackCommand`?
    project-profile.json:2 <"https://a.test"> an item of `hosts` must be a host / expected a host such as `example.com`, `*.example.com` or `10.0.0.5:8080`, without a scheme or path
    project-profile.json:3 <"A"> an earlier environment has this id too / give each its own
    project-profile.json:3 <" # later"> this command runs nothing / write the real command, or remove it
    project-profile.json:3 <"X=1"> an item of `secrets` must be a variable's name / use letters, digits and `_`, not starting with a digit
    project-profile.json:4 <"./undo"> only a failed validation runs the rollback, and there is no validation / add `validationCommand`
    "#);
}

#[test]
fn dark_factory_refuses_a_pipeline_that_needs_a_person_or_lacks_a_command() {
    let pipeline = "steps:\n- {id: a, script: ./ship, environment: prod}\n";
    let scratch =
        |more: &str| Scratch::new(&format!("{pipeline}{more}")).with(PROFILE, profile("dark-factory"));
    let plan = scratch("").with("wave.yaml", TESTED).plan();
    assert_eq!((plan.mode, ids(&plan), plan.final_checks.len()), (Mode::DarkFactory, "a".into(), 1));
    assert!(["check.sh", "undo"].iter().all(|file| plan.protected.iter().any(|it| it.as_str() == *file)));

    let more = "- {id: b, gate: {type: approval, auto: true}}\n- {id: c, pipeline: careful}\n";
    let faulty = |more: &str| {
        scratch(more)
            .with(
                PROFILE,
                r#"{"defaultOversightMode": "dark-factory", "deployEnvironments": [{"id": "prod"}]}"#,
            )
            .with(".wave/pipelines/careful.yaml", "mode: oversight\nsteps: [{id: a, script: ls}]")
    };
    insta::assert_snapshot!(brief(&faulty(more).errors()), @r#"
    careful.yaml:1 <oversight> this pipeline needs oversight, and its caller runs in dark-factory mode / give the caller `mode: oversight`
    p.yaml:3 <b> dark-factory mode has nobody to open this gate / remove it, or use `mode: oversight`
    project-profile.json:1 <"dark-factory"> dark-factory mode needs a test command / set `project.test_command` in wave.yaml, or use oversight mode
    project-profile.json:1 <"prod"> dark-factory mode needs a `rollbackCommand` for `prod` / add one, or use oversight mode
    project-profile.json:1 <"prod"> dark-factory mode needs a `validationCommand` for `prod` / add one, or use oversight mode
    "#);
    assert_eq!(ids(&faulty(&format!("{more}mode: oversight")).plan()), "a.approval a b c c/a");
}

#[test]
fn every_form_of_a_step_has_its_environment_and_every_way_to_it_the_gate() {
    let pipeline = "steps:
- {id: each, script: ./ship, environment: Staging, concurrency: 2}
- {id: a, script: ./ship, environment: prod, retry: {on_failure: rework, rework_step: again}}
- {id: again, script: ./mend, rework_only: true}
- {id: b, script: ls, dependencies: [a], edges: [{target: a, condition: outcome=failure}]}";
    let plan = Scratch::new(pipeline).with(PROFILE, profile("oversight")).plan();
    assert_eq!(step(&plan, "each").policy.env, ["STAGING"]);
    assert_eq!(step(&plan, "again").policy.env, ["PROD"]);
    assert_eq!(step(&plan, "again").checks[0].kind.name(), "validation");
    assert_eq!(step(&plan, "b").routes[0].to, Target::Steps(vec!["a".into()]));
    assert!(step(&plan, "b").policy.env.is_empty() && step(&plan, "each.approval").is_gate());

    let misplaced = "steps:
- {id: a, script: ls, environment: prd}
- {id: b, gate: {type: approval}, environment: prod}
- {id: c, script: ls, environment: prod, sandbox: {allowed_domains: [a.test]}}
- {id: c.approval, script: ls}";
    insta::assert_snapshot!(brief(&Scratch::new(misplaced).with(PROFILE, profile("oversight")).errors()), @r#"
    p.yaml:2 <prd> the project profile has no deploy environment `prd` / did you mean `prod`?
    p.yaml:3 <prod> only an agent's or a command's step can work on an environment / move `environment` to the step that deploys
    p.yaml:4 <prod> `c.approval` is the name of the gate before this step / rename the step that has that id
    p.yaml:4 <[a.test]}}> a step with an `environment` reaches that environment's hosts alone / move these to its `hosts` in the project profile
    "#);
}

#[test]
fn a_waves_agent_works_on_the_environment_that_is_named_nearest_to_it() {
    let config = json!({"sandbox": {"envPassthrough": ["GENERAL"]}, "executors": {"default": "claude"}, "validation": {
        "requiredPromptReferences": [], "requireDocumentationStewardFromWave": null, "testCommand": "make test",
        "requireComponentPromotionsFromWave": null, "requireAgentComponentsFromWave": null}});
    let compile = |profile: &str, top: &str, section: &str, prompt: &str| {
        let wave = format!(
            "{top}\n## Agent A1: Infra\n{section}\n### Prompt\n```\n{prompt}\nFile ownership:\n- a\n```\n\
             ## Agent A0: QA\n### Role prompts\n- docs/agents/wave-cont-qa-role.md\n### Prompt\n```\nFile ownership:\n- qa.md\n```"
        );
        let scratch = Scratch::empty()
            .with("wave.config.json", config.to_string())
            .with("docs/agents/wave-cont-qa-role.md", "## Standing prompt\n```\nJudge.\n```\n")
            .with("docs/plans/waves/wave-0.md", wave)
            .with(PROFILE, profile);
        match Lane::open(scratch.root(), None, None).unwrap().compile(0, &Options::default()) {
            Ok(wave) => format!("{} {:?}", ids(&wave.plan), step(&wave.plan, "A1").policy.env),
            Err(errors) => brief(&errors),
        }
    };
    let (watched, listed) =
        (&profile("oversight"), "## Deploy environments\n- prod: aws\n- staging: aws default");
    let drafted = "- The primary deploy environment for this role is `prod` via `aws`.";
    assert_eq!(compile(watched, "", "", ""), r#"A1.approval A1 tests A0 ["PROD"]"#);
    assert!(compile(watched, listed, "", "").ends_with(r#"["STAGING"]"#));
    assert!(compile(watched, listed, "", drafted).ends_with(r#"["PROD"]"#));
    assert!(compile(watched, "", "### Deploy environment\n- staging", drafted).ends_with(r#"["STAGING"]"#));
    assert_eq!(compile("{}", listed, "", ""), "A1.approval A1 tests A0 []");

    let dark = "## Project profile\nFor people.\n- lane: main\n- Oversight mode: Dark-Factory";
    assert_eq!(compile(watched, dark, "", ""), r#"A1 tests A0 ["PROD"]"#);
    assert!(compile("{}", dark, "", "").contains("agent A1 has no environment"));
    assert!(
        compile(r#"{"deployEnvironments": [{"id": "x"}]}"#, dark, "", "")
            .contains("needs a `rollbackCommand`")
    );
    assert!(
        compile(watched, &format!("{dark}\n{listed}\n- qa: aws"), "", "")
            .contains("no deploy environment `qa`")
    );
    assert!(
        compile(watched, "## Project profile\n- oversight-mode: dark-factry", "", "")
            .contains("did you mean")
    );
    assert!(compile(watched, "", "### Deploy environment\n- stagin", "").contains("did you mean `staging`?"));
}
