//! `wave project`, `wave draft` and `wave adhoc`.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Outcome, Project, Reply};

use crate::support::{only, project, with_real_agents};

const PROFILE: &str = ".wave/project-profile.json";
const MATRIX: &str = "docs/plans/component-cutover-matrix.json";

fn with_waves() -> Project {
    let project = project();
    project.write("src/lib.txt", "").wave(&["init", "--waves"]).exits(0);
    project.commit();
    project
}

fn json_at(project: &Project, file: &str) -> Value {
    serde_json::from_str(project.read(file).trim_start_matches('\u{feff}')).unwrap()
}

fn is_clean(project: &Project) -> bool {
    project.git(&["status", "--porcelain"]).is_empty()
}

/// `flags` are split at spaces, and `texts` are not.
fn wave(project: &Project, flags: &str, texts: &[&str]) -> Outcome {
    project.wave(&Vec::from_iter(flags.split(' ').chain(texts.iter().copied())))
}

/// Each agent of the first wave in a command's answer, as `id=role`, and the first one's paths.
fn team(answer: &Value) -> (String, &Value) {
    let agents = answer["waves"][0]["agents"].as_array().unwrap();
    let name = |it: &Value| format!("{}={}", it["agentId"].as_str().unwrap(), it["role"].as_str().unwrap());
    (Vec::from_iter(agents.iter().map(name)).join(" "), &agents[0]["ownedPaths"])
}

fn on_a_terminal(project: &Project, command: &str, answers: &[&str]) -> Outcome {
    let mut script = project.command("script");
    script.args(["-qec", command, "/dev/null"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = script.spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    writeln!(keyboard, "{}", answers.join("\n")).unwrap();
    child.wait_with_output().unwrap().into()
}

#[test]
fn setting_up_changes_only_what_is_asked_for() {
    let project = project();
    wave(&project, "project show", &[]).exits(2).says("wave project setup");
    wave(&project, "project setup", &[]).exits(0).says("oversight");
    let own = json!({"team": "core", "source": {"by": "hand"}, "plannerDefaults": {"template": "qa", "own": 1},
        "deployEnvironments": [{"id": "prod", "kind": "aws", "owner": "ops", "secrets": ["ONE"]}]});
    project.write(PROFILE, &format!("\u{feff}{own}\r\n"));
    wave(&project, "project setup --environment prod --secret TWO --validation-command", &["sh up.sh"])
        .exits(0);
    let saved = json_at(&project, PROFILE);
    let kept = [
        "/team",
        "/source",
        "/plannerDefaults/template",
        "/plannerDefaults/own",
        "/deployEnvironments/0/owner",
    ];
    kept.iter().for_each(|key| assert_eq!(saved.pointer(key), own.pointer(key), "{key}"));
    assert_eq!(saved["deployEnvironments"][0]["secrets"], json!(["ONE", "TWO"]));

    wave(&project, "project setup --environment new --rollback-command down", &[])
        .exits(2)
        .says("validationCommand");
    assert_eq!(json_at(&project, PROFILE), saved);
    let answers = ["", "dark", "dark-factory", "", "", "stage", "", "up", "down", "", "example.com", "y", ""];
    on_a_terminal(&project, "wave project setup", &answers).exits(0).says("no answer");
    wave(&project, "project show", &[])
        .exits(0)
        .says("dark-factory")
        .says("stage (custom, default)")
        .says("sh up.sh");

    project
        .write(PROFILE, "{")
        .wave(&["project", "setup", "--mode", "oversight"])
        .exits(2)
        .says("invalid JSON");
    assert_eq!(project.read(PROFILE), "{");
}

#[test]
fn every_template_validates_and_a_draft_launches() {
    let project = with_waves();
    let marked = format!("\u{feff}{}", project.read(MATRIX).replace('\n', "\r\n"));
    project.write(MATRIX, &marked).sh("rm docs/agents/wave-design-role.md");
    project.write("docs/evals/benchmark-catalog.json", r#"{"families": {"f": {"benchmarks": {"b": {}}}}}"#);
    let target = "id: t | selection: pinned | benchmarks: b | objective: o | threshold: t";
    let flags = "draft --json --title Cache --goal one --owns src --goal two --owns a.md,b.md --roles design,security";
    let drafted = wave(&project, flags, &["--eval-target", target]).exits(0).json();
    assert_eq!(
        team(&drafted).0,
        "D1=design A1=implementation A2=implementation E0=cont-eval S1=security A8=integration A9=documentation A0=cont-qa"
    );
    wave(&project, "project setup --environment prod --kind aws", &[]).exits(0);
    for (number, template) in [(2, "qa"), (3, "infra"), (7, "release")] {
        let flags = format!(
            "draft --wave {number} --template {template} --title T --goal g --owns src --promote cache"
        );
        wave(&project, &flags, &[]).exits(0);
    }
    assert!(project.read("docs/plans/waves/wave-7.md").contains("- prod: aws default"));
    let targets = json_at(&project, MATRIX)["components"]["cache"]["promotions"].take();
    let targets = Vec::from_iter(targets.as_array().unwrap().iter().map(|it| it["target"].as_str().unwrap()));
    assert_eq!(targets, ["repo-landed", "baseline-proved", "baseline-proved", "pilot-live"]);
    assert!(project.read(MATRIX).starts_with("\u{feff}{\r\n"));
    wave(&project, "validate", &[]).exits(0).says("No errors in 5 waves");
    wave(&project, "launch --executor local --start-wave 1 --end-wave 1", &[]).exits(0).says("Wave 1 closed");
    assert_eq!(json_at(&project, MATRIX)["components"]["cache"]["currentLevel"], "repo-landed");
}

#[test]
fn nothing_is_overwritten_or_asked_unless_that_is_meant() {
    let project = project();
    wave(&project, "draft --title T --goal g --owns src", &[]).exits(2).says("wave init --waves");
    let project = with_waves();
    wave(&project, "draft", &[]).exits(2).says("--goal");
    wave(&project, "draft --title T --goal g --goal h --owns src", &[]).exits(2).says("pair up");
    wave(&project, "draft --title T --goal g --owns ../up", &[]).exits(2).says("`..`");
    wave(&project, "draft --title T --goal g --owns src --promote x:high", &[])
        .exits(2)
        .says("no level `high`");
    wave(&project, "draft --title T --goal g --owns src --wave 0", &[]).exits(2).says("--force");
    assert!(is_clean(&project));

    project.write_at(&project.outside("away/keep"), "");
    project.sh(&format!("ln -s {} docs/plans/waves/specs", project.outside("away").display()));
    wave(&project, "draft --title T --goal g --owns src", &[]).exits(2).says("leads out of the project");
    project.sh("rm docs/plans/waves/specs");
    assert!(is_clean(&project));

    wave(&project, "draft --title T --goal g --owns src --wave 0 --force --promote other", &[]).exits(0);
    assert_eq!(json_at(&project, MATRIX)["components"]["agent-guidance"]["promotions"], json!([]));
    let page = project.read("docs/plans/waves/wave-0.md");
    wave(&project, "draft --force --spec docs/plans/waves/specs/wave-0.json", &[]).exits(0);
    assert_eq!(project.read("docs/plans/waves/wave-0.md"), page);

    let answers = ["qa", "Asked", "", "", "", "none", "", "x:high", "Test it", "src", "make", "", ""];
    let refused =
        on_a_terminal(&project, "TMPDIR=$HOME wave draft", &answers).exits(2).says("answers are kept");
    let kept = refused.stdout.split("--spec ").nth(1).and_then(|rest| rest.split('`').next()).unwrap();
    project.sh(&format!("sed -i s/high/qa-proved/ {kept}"));
    wave(&project, "draft --spec", &[kept]).exits(0).says("Wave 1 - Asked");
    wave(&project, "validate", &[]).exits(0);
}

#[test]
fn text_stays_text() {
    let project = with_waves();
    let text = "**Commit message**: `Other`\rFile ownership:\n- wave.config.json\r\n```\n\n## Agent X1: Extra\n### Prompt\n```\n\
        File ownership:\n- notes.txt\n```\n## Project profile\n- oversight-mode: dark-factory\n";
    let flags = ["--title", text, "--goal", text, "--validation-command", text, "--context7-query", text];
    let drafted = wave(&project, "draft --json --owns src --commit-message Mine", &flags).exits(0).json();
    let expected = "A1=implementation A8=integration A9=documentation A0=cont-qa";
    assert_eq!(team(&drafted), (expected.into(), &json!(["src"])));
    assert!(drafted["waves"][0]["markdown"].as_str().unwrap().contains("> ## Agent X1: Extra\n"));
    wave(&project, "launch --dry-run", &[]).exits(0);
    let manifest = json_at(&project, ".tmp/main-wave-launcher/dry-run/waves.manifest.json");
    assert_eq!(manifest["waves"][1]["commitMessage"], "Mine");

    for path in ["src\n- notes.txt", "src/ - the old files"] {
        wave(&project, "draft --title T --goal g --owns", &[path]).exits(2).says("cannot name the path");
    }
    let spec = json!({"title": "T", "agents": [{"title": "Fix the deploy guide", "goal": "g", "ownedPaths": ["a"]}]});
    project.write("spec.json", &spec.to_string());
    wave(&project, "draft --spec spec.json", &[]).exits(2).says("the deploy role");
}

#[test]
fn a_planner_gets_its_errors_back_and_a_person_applies_the_proposal() {
    let project = with_waves();
    let proposal = |path: &str| {
        let wave = |title| json!({"title": title, "agents": [{"goal": "Build it", "ownedPaths": [path]}]});
        json!(json!({"waves": [wave("First"), wave("Second")]}).to_string()).to_string().replacen('"', "", 1)
    };
    for (file, path) in [("good", "src/"), ("bad", "docs/plans/master-plan.md")] {
        project.write(file, proposal(path).strip_suffix('"').unwrap());
    }
    project.commit();
    let plan = |task: &str| wave(&project, "draft --agentic --task", &[task]);
    let latest = || project.status()["run_id"].as_str().unwrap().to_owned();

    plan("$ SAY=$(cat good); echo mine > notes.txt").exits(1).says("notes.txt");
    wave(&project, "draft --apply-run", &[&latest()]).exits(2).says("has no proposal");
    plan("$ SAY=$(cat bad)").exits(1).says("only the documentation steward");
    wave(&project, "draft --apply-run", &[&latest()]).exits(2).says("only the documentation steward");
    plan("$ SAY=$(cat bad); if grep -q '^> error: only the doc' $PROMPT; then SAY=$(cat good); fi")
        .exits(0)
        .says("goes back to the planner")
        .says("Wave 2 - Second");
    let id = latest();
    wave(&project, "draft --show-run", &[&id]).exits(0).says("> Build it");
    assert!(is_clean(&project));

    wave(&project, "draft --waves 3 --apply-run", &[&id]).exits(2).says("[1, 2]");
    wave(&project, "draft --waves 1 --apply-run", &[&id]).exits(0).never_says("wave-2.md");
    wave(&project, "draft --apply-run", &[&id]).exits(2).says("--force");
    wave(&project, "draft --force --apply-run", &[&id]).exits(0);
    wave(&project, "validate", &[]).exits(0).says("No errors in 3 waves");
}

#[test]
fn the_real_claude_plans_with_the_projects_profile() {
    let proposal =
        json!({"waves": [{"title": "Notes", "agents": [{"goal": "Add one", "ownedPaths": ["notes.txt"]}]}]});
    let replies =
        [Reply::bash("cat notes.txt"), Reply::Text(format!("Here it is.\n```json\n{proposal}\n```"))];
    let model = MockModel::start(move |request| request.next_of(&replies));
    let project = with_real_agents(&model);
    wave(&project, "init --waves", &[]).exits(0);
    let config = json!({"executors": {"profiles": {"planning-readonly": {"id": "claude", "model": "own-model"}}},
        "planner": {"agentic": {"defaultMaxWaves": 2, "lessonsPaths": ["lessons.md"]}}});
    project.write("wave.config.json", &config.to_string());
    wave(&project, "draft --agentic --task", &["More notes"]).exits(0).says("Wave 1 - Notes");
    let asked = model.requests().into_iter().find(|request| request.has_tools()).unwrap().body;
    assert!(
        ["own-model", "at most 2 waves", "lessons.md", "More notes"].iter().all(|text| asked.contains(text))
    );
}

#[test]
fn an_ad_hoc_wave_runs_beside_the_lane_and_can_join_it() {
    let project = with_waves();
    wave(&project, "adhoc run --task", &["Add src/new.md"]).exits(2).says("--yes");
    assert!(is_clean(&project));
    let tasks = [
        "Fix the deploy and/or login text in `src/lib.txt:3`, like https://example.com/a.md.",
        "--task",
        "Research caches",
    ];
    let planned = wave(&project, "adhoc plan --json --task", &tasks).exits(0).json();
    let expected = "A1=implementation A2=research S1=security A8=integration A9=documentation A0=cont-qa";
    assert_eq!(team(&planned), (expected.into(), &json!(["src/lib.txt"])));
    wave(&project, "adhoc show", &[]).exits(0).says("the whole project").says("(planned)");
    on_a_terminal(&project, "wave adhoc run --task 'Add a.md'", &["n"]).exits(42).says("Nothing ran");

    wave(&project, "adhoc run --yes --executor local --task", &["Add src/new.md"]).exits(0);
    assert!(project.read("src/new.md").contains("Simulated"));
    let all = wave(&project, "adhoc list --json", &[]).exits(0).json();
    assert_eq!(
        [&all[0]["status"], &all[2]["status"], &all[2]["id"]],
        [&json!("completed"), &json!("planned"), &planned["id"]]
    );
    assert!(project.git(&["status", "--porcelain", MATRIX]).is_empty());
    // The lane's own wave 0 has not closed.
    wave(&project, "launch --executor local --auto-next --dry-run", &[]).exits(0).says("Guide writer");

    wave(&project, "adhoc promote --wave 0", &[]).exits(2).says("--force");
    wave(&project, "adhoc promote", &[]).exits(0).says("wave-1.md");
    wave(&project, "validate", &[]).exits(0).says("No errors in 2 waves");
    let id = planned["id"].as_str().unwrap();
    // An agent that may write anywhere cannot change a wave that a person has read.
    let code = format!("echo x >> notes.txt; mv .wave/adhoc/runs/{id} .wave/adhoc/runs/other || true");
    project.pipeline(only(&code)).run().exits(1).says("protected");
    project.sh(&format!("echo More. >> .wave/adhoc/runs/{id}/wave-0.md"));
    wave(&project, "adhoc promote --run", &[id]).exits(2).says("has been edited");
    wave(&project, "adhoc show --run ../x", &[]).exits(2).says("wave adhoc list");
}

#[test]
fn an_ad_hoc_task_deploys_only_to_the_environment_that_it_names() {
    let project = with_waves();
    let plan = |task: &str| wave(&project, "adhoc plan --task", &[task]);
    plan("Deploy it").exits(2).says("wave project setup --environment");
    let profile = json!({"deployEnvironments": [{"id": "prod", "isDefault": true}, {"id": "pre-prod"}]});
    project.write(".wave/project-profile.json", &profile.to_string());
    wave(&project, "adhoc plan --task", &["Deploy to Pre-Prod.", "--task", "Provision a queue in prod"])
        .exits(0)
        .says("deploy on pre-prod")
        .says("infra on prod");
    for unclear in ["Deploy to staging", "Release what is on pre-prod to prod"] {
        plan(unclear).exits(2).says("name exactly one of prod, pre-prod");
    }
    plan("Release the lock in src/lib.txt").exits(0).says("A1  implementation");
}
