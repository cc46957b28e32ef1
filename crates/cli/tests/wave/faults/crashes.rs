//! SIGKILL at 200 seeded points, and at those that are known to be delicate.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::json;
use wavelock_testkit::{MockModel, Outcome, Project, Reply, eventually};

use super::tracer::kill_at;
use super::{CHECKOUT, assert_nothing_repeated, diamond, set_up_wave};
use crate::forge::{hosted, with_scopes};
use crate::support::{agent, command, project};

/// In calls. Starting up takes about a hundred.
const SHORT_STRIDE: usize = 350;

/// After so many in one stage, it is left to finish.
const KILLS_IN_A_ROW: usize = 9;

/// One run's life. Without a seed it is left alone, and shows what to expect and how long each stage is.
#[derive(Default)]
struct Life {
    chance: Option<fastrand::Rng>,
    lengths: BTreeMap<&'static str, usize>,
    kills: usize,
}

impl Life {
    /// Gives the command that `next` names, again and again, until one is not killed.
    fn survive<'a>(&mut self, project: &Project, stage: &'static str, next: impl Fn() -> &'a str) -> Outcome {
        for kills in 0.. {
            let (words, mut wave) = (next(), project.command("wave"));
            wave.args(words.split(' '));
            let point =
                self.chance.as_mut().filter(|_| kills < KILLS_IN_A_ROW).map_or(usize::MAX, |chance| {
                    // Any point can be hit. A run keeps its progress, so mostly short strides fit more kills into it.
                    let length = self.lengths[stage];
                    let stride = if chance.usize(..3) == 0 { length } else { length.min(SHORT_STRIDE) };
                    chance.usize(1..=stride)
                });
            let (length, outcome) = kill_at(wave, point);
            eprintln!("wave {words}: {:?} at call {length}", outcome.code);
            if outcome.code.is_some() {
                self.lengths.entry(stage).or_insert(length);
                return outcome;
            }
            assert_eq!(length, point, "it died by itself:\n{outcome}");
            self.kills += 1;
        }
        unreachable!()
    }

    fn run(&mut self, project: &Project) -> Outcome {
        self.survive(project, "run", || if runs(project) == 0 { "run p Please" } else { "resume" })
    }

    fn approve(&mut self, project: &Project) {
        let outcome = self.survive(project, "approve", || "approve");
        assert!(outcome.code == Some(0) || project.events("answered").len() == 1, "{outcome}");
    }
}

fn runs(project: &Project) -> usize {
    project.wave(&["status", "--all", "--json"]).exits(0).json()["runs"].as_array().unwrap().len()
}

/// `story` returns the project, and what the world outside has seen. `WAVE_SEED` names the first seed.
fn kill_throughout(kills: usize, story: impl Fn(&mut Life) -> (Project, String)) {
    let ending = |life: &mut Life| {
        let (project, outside) = story(life);
        assert_eq!((runs(&project), &project.status()["landed"]), (1, &json!(true)));
        assert_nothing_repeated(&project.wave(&["logs", "--json"]).json());
        project.replays();
        project.sh(CHECKOUT) + &outside
    };
    let mut life = Life::default();
    let expected = ending(&mut life);
    let mut seed = std::env::var("WAVE_SEED").map_or(1, |seed| seed.parse().unwrap());
    while life.kills < kills {
        eprintln!("WAVE_SEED={seed}");
        life.chance = Some(fastrand::Rng::with_seed(seed));
        assert_eq!(ending(&mut life), expected, "WAVE_SEED={seed}");
        seed += 1;
    }
}

#[test]
fn a_pipeline_with_a_gate_and_a_pull_request_survives_any_kill() {
    kill_throughout(60, |life| {
        let (project, forge) = hosted();
        forge.git(&["config", "core.logAllRefUpdates", "true"]);
        with_scopes(&project, json!(["pulls:write"]));
        let ship = "echo x > shipped; git add shipped; git commit -qm Ship
            git push -q origin HEAD:fix && gh pr create --head fix --title Fix --body Text || FAILED=true";
        let mut steps = diamond();
        steps.push(json!({"id": "ask", "gate": {"type": "approval"}, "dependencies": ["left", "right"]}));
        steps.push(agent("ship", ship, json!({"dependencies": ["ask"]})));
        project.write("old", "old\n").pipeline(json!(steps));
        life.run(&project).exits(43);
        life.approve(&project);
        life.survive(&project, "resume", || "resume").exits(0);
        life.survive(&project, "land", || "land").exits(0);
        assert_eq!(project.read("notes.txt"), "one\nfirst\n");
        let writes = forge.state().requests.iter().filter(|request| request.starts_with("mutation")).count();
        // The work, and then its record.
        assert_eq!((forge.count(), writes, forge.git(&["reflog", "fix"]).lines().count()), (1, 1, 2));
        (project, forge.git(&["rev-parse", "fix~^{tree}"]))
    });
}

/// The environment `prod`. It is unsound from a deploy of `bad` until a rollback.
struct Prod {
    url: String,
    seen: Arc<Mutex<String>>,
}

fn with_environment(project: &Project, rollback: &str) -> Prod {
    let seen = Arc::new(Mutex::new(String::new()));
    let log = seen.clone();
    let server = MockModel::start(move |request| {
        let mut log = log.lock().unwrap();
        *log += &request.path.replace('/', " ");
        Reply::Raw(if log.ends_with("bad health") { 500 } else { 200 }, String::new())
    });
    let (url, host) = (server.url(), format!("localhost:{}", server.port()));
    let prod = json!({"id": "prod", "validationCommand": format!("curl -fsS {url}/health"),
        "rollbackCommand": format!("curl -fsS {url}/rollback; {rollback}"), "hosts": [host]});
    project.write(".wave/project-profile.json", &json!({"deployEnvironments": [prod]}).to_string());
    project.wave(&["allow", &host]).exits(0);
    Prod { url, seen }
}

fn deploying(project: &Project, server: &Prod, what: &str, then: &str) {
    let code = format!("echo deployed >> notes.txt; curl -fsS {}/{what}; {then}", server.url);
    project.pipeline(json!([command("ship", &code, json!({"environment": "prod"}))]));
}

fn seen(server: &Prod) -> String {
    server.seen.lock().unwrap().trim().into()
}

#[test]
fn a_deploy_and_a_proposal_survive_any_kill() {
    kill_throughout(70, |life| {
        let (project, forge) = hosted();
        let server = with_environment(&project, "");
        deploying(&project, &server, "deploy", "");
        project.sh("git push -q origin main; echo mine > draft");
        life.run(&project).exits(43);
        life.approve(&project);
        let mut outcome = life.survive(&project, "resume", || "resume");
        while outcome.code == Some(43) {
            outcome.says("its deploy was cut off");
            outcome = life.survive(&project, "resume", || "resume");
        }
        outcome.exits(0);
        let asked_again = project.events("parked").len() - 1;
        let seen = seen(&server);
        assert!((1..=1 + asked_again).contains(&seen.matches("deploy").count()), "{seen}");
        assert!(!seen.contains("deploy deploy") && seen.ends_with("health"), "{seen}");
        life.survive(&project, "propose", || "land --pr").exits(0).says("/pull/1");
        life.survive(&project, "land", || "land").exits(0);
        assert_eq!((forge.count(), &*project.read("notes.txt")), (1, "one\ndeployed\n"));
        // They name the server's port.
        project.sh("git rm -qr .wave/project-profile.json .wave/pipelines; git commit -qm Forget");
        (project, String::new())
    });
}

fn a_wave_survives_any_kill(launch: &str) {
    kill_throughout(35, |life| {
        let project = project();
        set_up_wave(&project);
        life.survive(&project, "launch", || launch).exits(0);
        assert_eq!(project.read("notes.txt"), "one\nb\n");
        let closed = project.sh("cat $(find .tmp -name run-state.json)");
        (project, closed)
    });
}

#[test]
fn a_wave_that_lands_as_files_survives_any_kill() {
    a_wave_survives_any_kill("launch --auto-next");
}

#[test]
fn a_wave_that_lands_as_a_commit_survives_any_kill() {
    a_wave_survives_any_kill("launch --auto-next --commit");
}

#[test]
fn a_landing_that_is_cut_off_is_finished_and_not_made_again() {
    // As a power cut would leave them: one file is half written, and another is missing.
    let tear = "printf on > notes.txt; rm a.txt";
    for (launch, after, damage) in [("launch", "read-tree -m", tear), ("launch --commit", "wave land", ":")] {
        let mut project = project();
        set_up_wave(&project);
        let once = format!("mkdir {} 2>/dev/null", project.outside("once").display());
        let trap = format!(r#"case "$*" in *"{after}"*) if {once}; then {damage}; kill -9 $PPID; fi; esac"#);
        project.install("git", &format!("/usr/bin/git \"$@\" || exit\n{trap}"));
        let launch: Vec<_> = launch.split(' ').collect();
        assert_eq!(project.wave(&launch).code, None);
        project.wave(&launch).exits(0);
        assert_eq!([project.read("notes.txt"), project.read("a.txt")], ["one\nb\n", "a\n"]);
        assert_eq!((runs(&project), project.events("landed").len()), (1, 1));
        assert_eq!(
            project.sh("git log --format=%s | grep -c 'Add the parts' || true"),
            (launch.len() - 1).to_string()
        );
    }
}

#[test]
fn a_deploy_that_is_cut_off_is_validated_before_anything_else() {
    for (what, next, code, expected) in [
        ("good", "resume", 43, "good health"),
        ("bad", "resume", 43, "bad health rollback"),
        ("bad", "cancel", 0, "bad health rollback"),
    ] {
        let project = project();
        let server = with_environment(&project, "");
        deploying(&project, &server, what, "sleep 600");
        kill_once_seen(&project, &server, what);
        project.wave(&[next]).exits(code);
        assert_eq!(seen(&server), expected);
        project.replays();
    }
}

#[test]
fn a_deploy_that_was_rolled_back_just_before_a_crash_has_still_failed() {
    let project = project();
    let server = with_environment(&project, "sleep 600");
    deploying(&project, &server, "bad", "");
    kill_once_seen(&project, &server, "bad health rollback");
    project.wave(&["resume"]).exits(1).says("it was rolled back");
    assert_eq!(seen(&server), "bad health rollback health");
}

fn kill_once_seen(project: &Project, server: &Prod, requests: &str) {
    project.run().exits(43);
    project.wave(&["approve"]).exits(0);
    let mut run = project.spawn(&["resume"]);
    eventually(requests, || seen(server) == requests);
    run.kill().and_then(|()| run.wait()).unwrap();
}
