//! Oversight and dark-factory mode. The deploy environment is a server of ours on loopback.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Outcome, Project, Reply, eventually};

use crate::support::{add_pipeline, agent, command, project, states, tested_by};
use crate::wave_closure::{self, CONTRACT, PROOF, reviewer, role, set_up, worker};

/// Its name does not say that it is a secret.
const DSN: &str = "made-up-dsn-4711";

struct Site {
    project: Project,
    server: MockModel,
}

impl Site {
    /// `prod` is unsound from a deploy of `bad` until a rollback. All other steps get `GENERAL`.
    fn new(mode: &str) -> Self {
        let is_broken = AtomicBool::new(false);
        let server = MockModel::start(move |request| {
            if !request.path.starts_with("/health") {
                is_broken.store(request.path == "/deploy/bad", Ordering::SeqCst);
            }
            let fails = request.path.starts_with("/health") && is_broken.load(Ordering::SeqCst);
            Reply::Raw(if fails { 500 } else { 200 }, String::new())
        });
        let (mut project, url, host) = (project(), server.url(), format!("localhost:{}", server.port()));
        let prod = json!({"id": "prod", "validationCommand": "sh health.sh", "secrets": ["PROD_DSN"],
            "rollbackCommand": format!("curl -fsS {url}/rollback"), "hosts": [host]});
        let manifest = json!({"project": {"test_command": "test -f notes.txt"},
            "runtime": {"sandbox": {"env_passthrough": ["GENERAL"]}}});
        project.set("PROD_DSN", DSN);
        project.set("GENERAL", "general");
        project
            .write(
                "health.sh",
                &format!("test -n \"$PROD_DSN\" && curl -fsS {url}/health$(cat .wave/output/tag)\n"),
            )
            .write("wave.yaml", &manifest.to_string())
            .write(
                ".wave/project-profile.json",
                &json!({"defaultOversightMode": mode, "deployEnvironments": [prod]}).to_string(),
            );
        Self { project, server }
    }

    /// The host is this machine, so it takes consent like any other.
    fn consent(&self, start: &[&str]) -> &Project {
        let host = format!("localhost:{}", self.server.port());
        self.project.wave(start).exits(2).says(&format!("wave allow {host}"));
        self.project.wave(&["allow", &host]).exits(0);
        &self.project
    }

    fn deploy(&self, what: &str) -> String {
        format!("curl -fsS {}/deploy/{what}", self.server.url())
    }

    fn log(&self) -> String {
        self.server.requests().iter().map(|request| &request.path[1..]).collect::<Vec<_>>().join(" ")
    }
}

fn on_prod(more: Value) -> Value {
    crate::support::with(json!({"environment": "prod"}), more)
}

fn deployer(code: &str) -> String {
    let sections = format!("{CONTRACT}### Capabilities\n- deploy\n");
    wave_closure::agent("D1", &sections, "release.txt", &format!("SAY='{PROOF}'; {code}"))
}

fn approve(project: &Project, code: i32) -> Outcome {
    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(code)
}

#[test]
fn a_deploy_waits_for_a_person_and_alone_gets_its_environment() {
    let mut site = Site::new("oversight");
    let seen = |name: &str| format!("echo ${{PROD_DSN:+secret}} $GENERAL > {name}.txt");
    site.project.pipeline(json!([
        agent("build", &format!("{}; {}", seen("build"), site.deploy("early")), json!({})),
        agent(
            "ship",
            &format!("{}; echo $PROD_DSN; {}", seen("ship"), site.deploy("good")),
            on_prod(json!({"dependencies": ["build"]}))
        ),
    ]));
    site.project.unset("PROD_DSN");
    site.project.run().exits(2).says("environment `prod` declares `PROD_DSN`, which is not set");
    site.project.set("PROD_DSN", DSN);
    let project = site.consent(&["run", "p", "x"]);
    project
        .wave(&["run", "p", "x", "--auto-approve"])
        .exits(43)
        .says("May ship start?")
        .says("Secrets: PROD_DSN");
    assert_eq!(site.log(), "");

    approve(project, 0);
    assert_eq!(site.log(), "deploy/good health");
    assert_eq!([project.result("build.txt"), project.result("ship.txt")], ["general", "secret"]);
    let record = project.sh(&format!("git grep -h '' {} -- .wave/records", project.branch()));
    assert!(record.contains("ship: validation passed") && record.contains("ship.approval"), "{record}");
    assert_eq!(project.sh(&format!("grep -rl {DSN} .git/wave | wc -l")), "0");
    assert_eq!(project.sh("grep -rl 'masked PROD_DSN' .git/wave/runs | wc -l"), "1");
    assert_eq!(project.replays()["from_record"], json!({"validation": 1}));
    assert_eq!(project.status()["unapproved"], json!([]));

    project.wave(&["continue", "once more"]).exits(43).says("May ship start?");
    assert_eq!(site.log(), "deploy/good health");
    approve(project, 0);
    assert_eq!(site.log(), "deploy/good health deploy/good health");
    project.replays();
}

#[test]
fn work_that_a_person_sends_back_to_a_deploy_passes_its_gate_again() {
    let site = Site::new("oversight");
    site.project.pipeline(json!([
        agent("ship", &format!("{}; echo x >> notes.txt", site.deploy("good")), on_prod(json!({}))),
        {"id": "review", "gate": {"type": "approval"}, "dependencies": ["ship"]},
        agent("tidy", "echo x > tidy.txt", json!({"dependencies": ["review"]})),
    ]));
    let project = site.consent(&["run", "p", "x"]);
    project.run().exits(43);
    approve(project, 43);
    project.wave(&["send-back", "--note", "again"]).exits(0);
    project.wave(&["resume"]).exits(43).says("May ship start?");
    assert_eq!(site.log(), "deploy/good health");
    approve(project, 43);
    approve(project, 0).says("Changed after the gate, and not approved: tidy.txt");
}

#[test]
fn a_deploy_that_is_cancelled_is_validated_and_rolled_back() {
    let site = Site::new("dark-factory");
    let code =
        format!("mkdir -p .wave/output; echo -v2 > .wave/output/tag; {}; sleep 600", site.deploy("bad"));
    site.project.pipeline(json!([command("ship", &code, on_prod(json!({})))]));
    let project = site.consent(&["run", "p", "x"]);
    let run = project.spawn(&["run", "p", "x"]);
    eventually("it has deployed", || site.log() == "deploy/bad");
    project.wave(&["cancel"]).exits(0).says("cancelled");
    assert_eq!(site.log(), "deploy/bad health-v2 rollback");
    Outcome::from(run.wait_with_output().unwrap()).exits(1).says("it was rolled back");
    project.replays();
}

#[test]
fn a_failed_validation_is_rolled_back_and_a_sound_environment_is_not() {
    let site = Site::new("dark-factory");
    let run = |code: String| site.project.pipeline(json!([command("ship", &code, on_prod(json!({})))])).run();
    run(site.deploy("good")).exits(2);
    let project = site.consent(&["run", "p", "x"]);
    project.run().exits(0);
    assert_eq!(site.log(), "deploy/good health");
    project.wave(&["rerun"]).exits(0).says("runs: it deploys");
    assert_eq!(site.log(), "deploy/good health deploy/good health");

    run(site.deploy("bad")).exits(1).says("`prod` is not sound, and it was rolled back");
    assert!(site.log().ends_with("health deploy/bad health rollback"), "{}", site.log());
    project.replays();

    // A step that fails gets no checks, and may still have deployed.
    run(format!("{}; exit 3", site.deploy("bad"))).exits(1);
    assert_eq!(site.log().matches("deploy/bad health rollback").count(), 2);
    run("exit 3".into()).exits(1);
    assert!(site.log().ends_with("rollback health"), "{}", site.log());

    // What judges a deploy is part of the rules.
    let edit = json!([agent(
        "edit",
        "rm -f health.sh; echo true > health.sh; git diff --quiet || FAILED=true",
        json!({})
    )]);
    let mut steps = edit;
    steps.as_array_mut().unwrap().push(command(
        "ship",
        &site.deploy("bad"),
        on_prod(json!({"dependencies": ["edit"]})),
    ));
    project.pipeline(steps).run().exits(1);
    assert_eq!(site.log().matches("deploy/bad health rollback").count(), 3);
}

#[test]
fn a_wave_deploys_tested_work_and_asks_again_when_it_comes_back() {
    let site = Site::new("oversight");
    let code = format!("{} && echo again >> release.txt", site.deploy("$(cat a.txt)"));
    let parts = [
        worker("A1", "a.txt", "echo good > a.txt"),
        deployer(&code),
        reviewer("test $(wc -l < release.txt) = 2", "release.txt is short"),
    ];
    set_up(&site.project, json!({"testCommand": "test -f a.txt -a -z \"$PROD_DSN\""}), &parts);
    let project = site.consent(&["launch"]);
    project
        .wave(&["launch"])
        .exits(43)
        .says("tests: test_suite passed")
        .says("May D1 start? If it fails, it is tried again without asking, 2 times in all.");
    assert_eq!(site.log(), "");
    approve(project, 43);
    assert_eq!(site.log(), "deploy/good health");
    approve(project, 0);
    assert_eq!(site.log(), "deploy/good health deploy/good health");
    let replay = project.replays();
    assert_eq!(replay["quality"]["relaunches_by_role"], json!({"cont-qa": 1, "deploy": 1}));
    assert_eq!(replay["quality"]["cont_qa_reversed"], true);
}

#[test]
fn a_wave_overrides_the_profile_and_a_rehearsal_touches_nothing() {
    let site = Site::new("oversight");
    let parts = |what: &str| {
        let deploys = deployer(&format!("{}; echo {what} > release.txt", site.deploy(what)));
        ["## Project profile\n- oversight-mode: dark-factory\n".into(), deploys, reviewer("true", "")]
    };
    set_up(&site.project, json!({}), &parts("bad"));
    site.project.wave(&["launch"]).exits(2).says("dark-factory mode needs a test command");
    set_up(&site.project, json!({"testCommand": "test -f notes.txt"}), &parts("bad"));
    let project = site.consent(&["launch"]);
    project.wave(&["launch", "--max-retries-per-wave", "0"]).exits(1).says("it was rolled back");
    assert_eq!(site.log(), "deploy/bad health rollback");
    project.wave(&["launch", "--executor", "local"]).exits(0);
    assert_eq!(site.log(), "deploy/bad health rollback");
}

#[test]
fn security_concerns_do_not_block_and_their_approvals_are_recorded() {
    let project = project();
    let report = r"# Threat Model\n# Risky Surfaces\n# Findings\n# Required Approvals\n- Key rotation by the on-call lead\n# Requested Fixes\n- A later matter\n# Final Disposition\n";
    let launch = |state: &str| {
        let code = format!(
            "printf '{report}' > security.md; SAY='[wave-security] state={state} findings=1 approvals=1'"
        );
        let security = wave_closure::agent("A7", &role("security"), "security.md", &code);
        set_up(
            &project,
            json!({}),
            &[worker("A1", "a.txt", "echo a > a.txt"), security, reviewer("true", "")],
        );
        project.wave(&["launch", "--max-retries-per-wave", "0"])
    };
    launch("blocked").exits(1).says("security-blocked");
    launch("concerns").exits(0);
    let record = project.sh("grep -h '^- check: A7' .wave/records/*");
    assert!(
        record.contains("Key rotation by the on-call lead") && !record.contains("A later matter"),
        "{record}"
    );
}

#[test]
fn unattended_a_held_change_stays_on_its_branch_and_is_not_deployed() {
    let site = Site::new("dark-factory");
    let steps = json!([
        agent("edit", "mkdir -p .ci; echo new > .ci/run", json!({"write": [".ci/run"]})),
        command("ship", &site.deploy("good"), on_prod(json!({"dependencies": ["edit"]}))),
    ]);
    site.project.pipeline(steps.clone());
    let project = site.consent(&["run", "p", "x"]);
    let ended = project.run().exits(1).says("Nobody is asked in dark-factory mode").says("protected files");
    let branch = project.git(&["branch", "--list", "--format=%(refname:short)", "wave/*"]);
    ended.says(&format!("It stays on {branch}."));
    assert!(branch.ends_with("-held"), "{branch}");
    assert_eq!(project.git(&["show", &format!("{branch}:.ci/run")]), "new");
    assert_eq!(site.log(), "");
    assert!(states(project).starts_with("edit=completed ship=skipped"), "{}", states(project));
    project.wave(&["approve"]).exits(2);
    project.wave(&["land"]).exits(2);
    project.replays();

    add_pipeline(project, "p", json!({"mode": "oversight", "steps": steps}));
    project.commit().run().exits(43).says("HELD from edit");
    approve(project, 0);
    assert_eq!(site.log(), "deploy/good health");
}

#[test]
fn unattended_work_is_tested_and_a_conflict_fails_where_it_would_wait() {
    let project = Site::new("dark-factory").project;
    project.pipeline(json!([command("a", "rm notes.txt", json!({"write": ["notes.txt"]}))]));
    project.run().exits(1).says("Nobody is asked").says("test_suite");
    let side = |id: &str| {
        command(
            id,
            &format!("echo {id} > notes.txt"),
            json!({"write": ["notes.txt"], "handover": tested_by("test -f notes.txt")}),
        )
    };
    project.pipeline(json!([side("a")])).run().exits(0);
    project.pipeline(json!([side("a"), side("b")])).run().exits(1).says("Nobody is asked");
    add_pipeline(&project, "p", json!({"mode": "oversight", "steps": [side("a"), side("b")]}));
    project.commit().run().exits(43);
}

#[test]
fn the_agent_that_mends_a_merge_gets_no_secrets() {
    let site = Site::new("dark-factory");
    let mend = "\n$ echo mended ${PROD_DSN:+secret} > notes.txt";
    site.project.pipeline(json!([
        agent("edit", "echo edit > notes.txt", json!({})),
        agent("first", "true", json!({})),
        agent("ship", "echo ship > notes.txt", on_prod(json!({"dependencies": ["first"]}))),
    ]));
    let project = site.consent(&["run", "p", "x"]);
    project.wave(&["run", "p", mend]).exits(0);
    assert_eq!(project.result("notes.txt"), "mended");
}
