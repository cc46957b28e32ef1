//! `wave serve`, over plain HTTP.

use std::io::{BufRead, BufReader};
use std::process::Child;

use serde_json::{Value, json};
use wavelock_testkit::browser::{Response, request};
use wavelock_testkit::tmux::Tmux;
use wavelock_testkit::{Project, eventually};

use crate::support::{add_pipeline, agent, command, project, seen_inside, tested_by};
use crate::wave_closure::{reviewer, set_up, worker};

pub(crate) struct Served {
    child: Child,
    pub(crate) port: u16,
    pub(crate) url: String,
    token: String,
}

impl Served {
    pub(crate) fn new(project: &Project) -> Self {
        let mut child = project.spawn(&["serve", "--port", "0", "--json"]);
        let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let said: Value = serde_json::from_str(&line).unwrap();
        let [url, api, token] = ["url", "api", "token"].map(|key| said[key].as_str().unwrap().to_string());
        Self { child, port: api.split([':', '/']).nth(4).unwrap().parse().unwrap(), url, token }
    }

    fn send(&self, line: &str, body: &str) -> Response {
        let bearer = format!("authorization: Bearer {}", self.token);
        request(self.port, line, &[&bearer, "content-type: application/json"], body)
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.send(&format!("GET /api{path}"), "").is(200).json()
    }

    #[track_caller]
    fn page(&self, path: &str) -> String {
        self.send(&format!("GET {path}"), "").is(200).body
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Response {
        self.send(&format!("POST /api{path}"), &body.to_string())
    }

    /// The latest run's path.
    pub(crate) fn latest(&self) -> String {
        format!("/runs/{}", self.get("/runs")["runs"][0]["run_id"].as_str().unwrap())
    }

    #[track_caller]
    fn until(&self, run: &str, status: &str) {
        eventually(status, || self.get("/runs")["runs"][0]["status"] == status);
        assert_eq!(self.get(run)["status"], status);
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// One field of each element, joined by spaces.
fn each(list: &Value, pointer: &str) -> String {
    let field = |item: &Value| item.pointer(pointer).unwrap().to_string().trim_matches('"').to_string();
    list.as_array().unwrap().iter().map(field).collect::<Vec<_>>().join(" ")
}

#[test]
fn the_server_asks_for_its_token_its_name_and_its_origin() {
    let project = project();

    let served = Served::new(&project);
    let (port, token) = (served.port, &served.token);
    let second = |address| project.wave(&["serve", "--bind", address, "--port", &port.to_string()]).exits(2);
    second("0.0.0.0").says("loopback only").says("ssh -L");
    second("127.0.0.1").says("choose another with `--port`");
    let send = |line: &str, headers: &[&str]| request(port, line, headers, "");
    let ours = served.url.split('/').nth(2).unwrap();
    let (host, origin) = (&format!("host: {ours}"), &format!("origin: http://{ours}"));
    let (bearer, cookie) = (&format!("authorization: Bearer {token}"), &format!("cookie: a=b; wave={token}"));

    for line in
        ["GET /", "GET /api/inbox", "GET /api/pulse", "GET /nowhere", "GET /?token=", "GET /?token=00"]
    {
        send(line, &[host]).is(401);
    }
    send("GET /", &["authorization: Bearer 00", "cookie: wave="]).is(401);
    let page = send("GET /", &[bearer]).is(200);
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    assert!(!page.body.contains(token.as_str()));
    send("GET /", &[bearer, "host: example.invalid"]).is(403);
    send("GET /", &[bearer, "host: localhost:1"]).is(200);

    // The cookie is set for the server's own name alone, since every port of a host would be sent it.
    let link = format!("GET /?token={token}");
    let elsewhere = send(&link, &[]).is(303);
    assert_eq!([elsewhere.header("location"), elsewhere.header("set-cookie")], [Some(&*served.url), None]);
    let entered = send(&link, &[host]).is(303);
    assert_eq!(entered.header("location"), Some("/"));
    assert!(entered.header("set-cookie").unwrap().contains("HttpOnly"));

    let cancel = "POST /runs/none/cancel";
    send(cancel, &[host, cookie, origin]).is(404);
    send(cancel, &[host, cookie]).is(403);
    for other in ["origin: null", "origin: http://localhost:1"] {
        send(cancel, &[host, cookie, other]).is(403);
    }
    served.send("GET /api/runs?page=x", "").is(400);
    served.send("GET /api/runs/none/patch?from=--stat&to=HEAD", "").is(400);

    let url = format!("http://127.0.0.1:{port}/assets/icon.svg");
    assert!(project.sh(&format!("curl -sS {url}")).contains("<svg"));
    let seen = seen_inside(&project, &format!("curl -sS {url}; curl -sS --noproxy '' {url}; env"));
    assert!(
        seen.contains("Wavelock refused") && !seen.contains("<svg") && !seen.contains(token.as_str()),
        "{seen}"
    );
    assert_eq!(project.sh(&format!("grep -rl {token} $HOME || true")), "");
}

#[test]
fn an_answer_counts_for_what_was_shown_and_the_run_goes_on() {
    let project = project();
    let make =
        "echo same > steady.txt; mkdir -p .github/workflows; echo 'on: push' > '.github/workflows/c i.yml'
        curl -s --noproxy '' http://127.0.0.1:1/
        if grep -q '^> use capitals' $PROMPT; then echo TWO; else echo two; fi | tee NotesTest.txt > notes.txt";
    let keys =
        json!({"handover": tested_by("test -s notes.txt"), "write": ["*.txt", ".github/workflows/c i.yml"]});
    let gate =
        json!({"id": "ship", "dependencies": ["make"], "gate": {"type": "approval", "message": "Ship it?"}});
    project.pipeline(json!([agent("make", make, keys), gate])).run().exits(43);
    let served = Served::new(&project);
    let (run, waiting) = (served.latest(), &served.get("/inbox")["waiting"]);
    assert_eq!([each(waiting, "/step"), each(waiting, "/holds/0")], ["ship", "protected files"]);

    let first = served.get(&format!("{run}/gate"));
    assert_eq!(each(&first["attention"], "/title"), "protected files network requests");
    assert_eq!(each(&first["changes"][0]["diff"]["files"], "/flag"), "protected files null null null");
    assert!(first["since_last_answer"].is_null() && first["checks"][0]["result"] == "passed", "{first}");
    let answer = |gate: &Value, answer: &str, note: &str| {
        served
            .post(&format!("{run}/answer"), json!({"digest": gate["digest"], "answer": answer, "note": note}))
    };
    answer(&first, "send_back", " ").is(400);
    answer(&first, "yes", "").is(400);
    answer(&first, "send_back", "use capitals").is(200);
    assert_eq!(project.events("run_resumed").len(), 1);
    served.until(&run, "waiting");

    assert_eq!(answer(&first, "approve", "").is(409).json()["code"], "stale");
    let second = served.get(&format!("{run}/gate"));
    let since = &second["since_last_answer"]["diff"];
    assert_eq!(each(&since["files"], "/path"), "NotesTest.txt notes.txt");
    assert!(each(&second["attention"], "/title").contains("tests were edited since you last looked"));
    let range = format!("from={}&to={}", since["from"], since["to"]).replace('"', "");
    assert!(served.page(&format!("/api{run}/patch?{range}")).contains("-two\n+TWO"));
    assert!(served.page(&format!("{run}/gate")).contains("Since you last looked"));
    answer(&second, "approve", "fine").is(200);
    answer(&second, "approve", "again").is(409);
    served.until(&run, "completed");

    let witness = &project.events("answered")[1]["witness"];
    assert!(witness["automatic"] == false && witness["shown"] == second["evidence"], "{witness}");
    let tree = second["work"]["commit"].as_str().unwrap();
    assert_eq!(project.git(&["show", &format!("{tree}:notes.txt")]), "TWO");
    assert!(witness["seal"].as_str().unwrap().contains("SSH SIGNATURE"), "{witness}");
    assert_eq!(served.get("/inbox")["waiting"], json!([]));

    let step = served.get(&format!("{run}/step?step=make&visit=1"));
    assert_eq!(
        [each(&step["attempts"], "/cost_usd"), each(&step["attempts"], "/is_chosen")],
        ["0.25 0.25", "true false"]
    );
    assert!(step["prompt"].as_str().unwrap().contains("echo same"));
    assert!(each(&step["transcript"], "/text").contains("refused 127.0.0.1:1"));
    served.send(&format!("GET /api{run}/step?step=make&visit=3"), "").is(404);
}

#[test]
fn runs_are_cancelled_resumed_searched_and_charted() {
    let project = project();
    let after = |ids: &[&str]| json!({"dependencies": ids});
    let out = json!({"output_artifacts": [{"name": "out", "source": "stdout"}]});
    add_pipeline(&project, "flaky", json!([agent("a", "FAILED=true", json!({}))]));
    add_pipeline(&project, "slow", json!([command("nap", "sleep 600", json!({}))]));
    let steps = json!([
        agent("a", "true", json!({})),
        command("b", "true", after(&["a"])),
        command("aside", "echo hello", out),
        command("c", "true", after(&["b", "aside"]))
    ]);
    project.pipeline(steps).run().exits(0);
    let served = Served::new(&project);
    let run = served.latest();
    let timeline = &served.get(&run)["timeline"];
    let critical: Vec<_> =
        timeline.as_array().unwrap().iter().filter(|row| row["is_critical"] == true).collect();
    let end = |step: &str| {
        timeline.as_array().unwrap().iter().find(|row| row["step"] == step).unwrap()["bars"][0]["end_ms"]
            .as_i64()
    };
    let path = if end("b") > end("aside") { "a b c" } else { "aside c" };
    assert_eq!(each(&json!(critical), "/step"), path, "{timeline}");
    let artifact = &served.get(&format!("{run}/step?step=aside"))["artifacts"][0];
    assert_eq!(served.page(artifact["url"].as_str().unwrap()).trim(), "hello");
    served.send(&format!("GET /api{run}/artifact?digest=../../../journal.db"), "").is(404);

    project.wave(&["run", "flaky", "Mend the Roof"]).exits(1);
    project.wave(&["run", "slow", "wait", "--detach"]).exits(0);
    let slow = served.latest();
    assert_eq!(each(&served.get("/inbox")["running"], "/pipeline"), "slow");
    served.post(&format!("{slow}/resume"), json!({})).is(409);
    for (action, status) in [("cancel", "cancelled"), ("resume", "running"), ("cancel", "cancelled")] {
        // Each is done by the time that it is answered.
        served.post(&format!("{slow}/{action}"), json!({})).is(200);
        assert_eq!([&served.get("/runs")["runs"][0]["status"], &served.get(&slow)["status"]], [status; 2]);
    }

    let found = |query: &str| each(&served.get(&format!("/runs?{query}"))["runs"], "/pipeline");
    assert_eq!(
        ["", "q=roof+MEND", "status=completed", "pipeline=slow", "page=2"].map(found),
        ["slow flaky p", "flaky", "p", "slow", ""]
    );
    let trends = &served.get("/runs")["trends"];
    assert_eq!(["/pipeline", "/first_try_rate"].map(|field| each(trends, field)), ["flaky p", "0.0 1.0"]);
    assert_eq!(trends[1]["median_cost_usd"], 0.25);
    assert!(served.page("/runs").contains("100%"));

    // A run with nothing to do has one state everywhere, and is no pass.
    let check = json!({"contract": {"type": "non_empty_file", "source": "todo", "on_failure": "rejected"}});
    add_pipeline(&project, "idle", json!([command("look", "touch todo", json!({"handover": check}))]));
    project.wave(&["run", "idle", "#12"]).exits(0);
    served.until(&served.latest(), "rejected");
    assert_eq!(["status=rejected", "status=completed"].map(found), ["idle", "p"]);
    let history = served.get("/runs");
    assert_eq!(each(&history["trends"], "/pipeline"), "flaky p");
    assert_eq!(history["runs"][0]["input"], "#12");
}

#[test]
fn a_wave_shows_its_board_and_closes_once_its_question_is_answered() {
    let project = project();
    let ask = "[ -e a.txt ] || wave coord post --kind human-feedback --summary 'Who <pays>?'; echo a > a.txt";
    set_up(&project, json!({}), &[reviewer("true", ""), worker("A1", "a.txt", ask)]);
    project.wave(&["launch"]).exits(43);
    let served = Served::new(&project);
    let (run, question) = (served.latest(), &served.get("/inbox")["questions"][0]);
    for page in [served.page("/"), served.page(&run)] {
        assert!(page.contains("Who &#60;pays&#62;?") && page.contains("/reply"), "{page}");
    }
    let reply = |note: &str| served.post("/reply", json!({"id": question["id"], "note": note}));
    reply("").is(400);
    reply("We do").is(200);
    served.until(&run, "completed");
    reply("They do").is(409);

    let wave = served.get(&run);
    assert_eq!(each(&wave["closure"], "/role"), "implementation cont-qa");
    assert_eq!(each(&wave["closure"], "/state"), "completed completed");
    assert_eq!(each(&wave["board"], "/response/text"), "We do");
    assert!(served.page(&run).contains("We do"));
    eventually("the wave lands", || project.root().join("a.txt").exists());
}

#[test]
fn a_terminal_that_asks_goes_on_once_the_answer_is_given_elsewhere() {
    let project = project();
    let message = "Ship it?\nChecks: forged";
    let gate = json!({"id": "ship", "dependencies": ["a"], "gate": {"type": "approval", "message": message}});
    project.pipeline(json!([command("a", "touch café", json!({})), gate]));
    let (served, tmux) = (Served::new(&project), Tmux::new(&project, 80, 60));
    let screen = tmux.enter("wave run p x; echo exit-$?").sees("Your answer");
    assert!(screen.contains("│ Checks: forged") && screen.contains("100644 café"), "{screen}");
    let run = served.latest();
    let digest = &served.get(&format!("{run}/gate"))["digest"];
    served.post(&format!("{run}/answer"), json!({"digest": digest, "answer": "approve"})).is(200);
    let screen = tmux.sees("exit-0");
    assert!(screen.contains("taken up elsewhere") && screen.contains(": completed"), "{screen}");

    tmux.enter("clear; wave run p y; echo again-$?");
    tmux.until("the next question", |screen| screen.contains("│ y") && screen.contains("Your answer"));
    project.wave(&["cancel"]).exits(0);
    tmux.sees("again-1");
    assert_eq!(project.status()["status"], "cancelled");
}
