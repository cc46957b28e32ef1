//! Waves that the stand-in agent works on, from the launch to the landing.

use serde_json::{Value, json};
use wavelock_testkit::Project;

use crate::support::project;

pub(crate) const WAVE: &str = "docs/plans/waves/wave-0.md";
pub(crate) const PROOF: &str =
    r"[wave-proof] completion=contract durability=none proof=unit state=met\n[wave-doc-delta] state=none";
pub(crate) const GATE: &str =
    "[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass";

pub(crate) fn agent(id: &str, sections: &str, owned: &str, code: &str) -> String {
    let owned: String = owned.split(' ').map(|path| format!("- {path}\n")).collect();
    format!("## Agent {id}: Agent\n{sections}\n### Prompt\n```\n$ {code}\nFile ownership:\n{owned}```\n")
}

pub(crate) const CONTRACT: &str =
    "### Exit contract\n- completion: contract\n- durability: none\n- proof: unit\n- doc-impact: none\n";

pub(crate) fn worker(id: &str, owned: &str, code: &str) -> String {
    agent(id, CONTRACT, owned, &format!("SAY='{PROOF}'; {code}"))
}

pub(crate) fn role(name: &str) -> String {
    format!("### Role prompts\n- docs/agents/wave-{name}-role.md\n")
}

/// The final reviewer passes the work if `test` succeeds, and otherwise gives `finding`.
pub(crate) fn reviewer(test: &str, finding: &str) -> String {
    let report =
        format!("if {test}; then echo 'Verdict: PASS'; else echo '{finding}'; echo 'Verdict: BLOCKED'; fi");
    agent("A0", &role("cont-qa"), "qa.md", &format!("{report} >> qa.md; SAY='{GATE}'"))
}

/// Commits wave 0, with no rule that needs a steward, and `more` keys of `validation`.
pub(crate) fn set_up(project: &Project, more: Value, parts: &[String]) {
    let mut validation = json!({"requiredPromptReferences": [], "requireDocumentationStewardFromWave": null,
        "requireComponentPromotionsFromWave": null, "requireAgentComponentsFromWave": null});
    validation.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    project.write(
        "wave.config.json",
        &json!({"executors": {"default": "claude"}, "validation": validation}).to_string(),
    );
    for name in ["cont-qa", "cont-eval", "security", "integration", "documentation", "design"] {
        project.write(&format!("docs/agents/wave-{name}-role.md"), "## Standing prompt\n```\nJudge.\n```\n");
    }
    project
        .write(WAVE, &format!("# Wave 0 - Parts\n**Commit message**: `Add the parts`\n{}", parts.concat()))
        .commit();
}

fn wave_of(more: Value, parts: &[String]) -> Project {
    let project = project();
    set_up(&project, more, parts);
    project
}

/// The steps of the latest run that an agent worked on, sorted, once for each attempt.
pub(crate) fn attempts(project: &Project) -> String {
    let started = project.events("attempt_started");
    let mut steps: Vec<_> = started.iter().filter_map(|event| event["at"]["step"].as_str()).collect();
    steps.retain(|step| *step != "tests" && !step.contains('+'));
    steps.sort();
    steps.join(" ")
}

/// What git sees as changed, less the records.
pub(crate) fn changes(project: &Project) -> String {
    project.sh("git status --porcelain -uall | cut -c4- | grep -v '^.wave/records/' | sort | xargs")
}

#[test]
fn a_refusal_goes_to_the_owner_of_the_file_that_it_names() {
    let a = worker(
        "A1",
        "a.txt",
        "if grep -q '^> .*too short' $PROMPT; then echo fixed; else echo draft; fi > a.txt",
    );

    let project = wave_of(
        json!({}),
        &[
            a,
            worker("A2", "b.txt", "echo b > b.txt"),
            reviewer("grep -q fixed a.txt", "a.txt:1 is too short"),
        ],
    );
    project.wave(&["trust", "add"]).exits(0);
    let head = project.commit().git(&["rev-parse", "HEAD"]);
    project.wave(&["launch"]).exits(0).says("cont-qa-blocked").says("Wave 0 closed").never_says("wave land");

    assert_eq!(attempts(&project), "A0 A0 A1 A1 A2");
    assert_eq!((changes(&project), project.git(&["rev-parse", "HEAD"])), ("a.txt b.txt qa.md".into(), head));
    assert_eq!(project.read("qa.md"), "a.txt:1 is too short\nVerdict: BLOCKED\nVerdict: PASS\n");
    assert!(project.sh("cat .wave/records/*").contains("Wave 0 - Parts"));
    project.commit().wave(&["verify", "HEAD~1..HEAD"]).exits(0);
}

#[test]
fn a_refused_wave_changes_nothing_and_a_relaunch_reuses_what_still_holds() {
    let parts = [
        worker("A1", "a.txt", "echo draft > a.txt"),
        worker("A2", "b.txt", "echo b > b.txt"),
        reviewer("grep -q fixed a.txt", "a.txt"),
    ];
    let project = wave_of(json!({}), &parts);
    project.wave(&["launch"]).exits(42).says("cont-qa-blocked");
    assert_eq!(project.git(&["status", "--porcelain"]), "");
    assert!(project.read(".tmp/main-wave-launcher/status/wave-0-0-a0.status").contains("cont-qa-blocked"));
    let once = ["launch", "--max-retries-per-wave", "0"];
    project.wave(&once).exits(42);
    assert_eq!(attempts(&project), "A0");

    project.write("notes.txt", "other inputs\n").wave(&once).exits(42);
    assert_eq!(attempts(&project), "A0 A1 A2");

    let edited = project.read(WAVE).replace("echo draft", "echo fixed");
    project.write(WAVE, &edited).wave(&once).exits(0);
    assert_eq!(attempts(&project), "A0 A1");
    assert_eq!(
        [project.read("a.txt"), project.read("b.txt"), project.read(WAVE)],
        ["fixed\n", "b\n", &edited]
    );
    assert_eq!(project.git(&["show", &format!("{}:{WAVE}", project.branch())]), edited.trim_end());
}

#[test]
fn the_tests_run_on_the_merge_before_any_closure_role_and_again_after_one_that_edits() {
    let launch = |second: &str, steward: &str| {
        let closes = format!("{steward}; SAY='[wave-doc-closure] state=closed'");
        let parts = [
            worker("A1", "a.txt", "echo 1 > a.txt"),
            worker("A2", "b.txt", &format!("echo {second} > b.txt")),
            agent("A9", &role("documentation"), "plan.md b.txt", &closes),
            reviewer("true", ""),
        ];
        let command = "[ ! -e a.txt ] || cmp -s a.txt b.txt || { echo b.txt differs; exit 1; }";
        let project = wave_of(json!({"testCommand": command}), &parts);
        (project.wave(&["launch"]).code, attempts(&project))
    };
    assert_eq!(launch("1", "echo done > plan.md"), (Some(0), "A0 A1 A2 A9".into()));
    let (code, steps) = launch("2", "true");
    assert!(code == Some(1) && steps.ends_with("A2 A2"), "{code:?} {steps}");
    assert_eq!(launch("1", "echo 2 > b.txt"), (Some(1), "A1 A2 A9 A9".into()));
}

#[test]
fn a_claim_without_a_change_waits_for_a_person_and_then_lands() {
    let project = wave_of(json!({}), &[worker("A1", "notes.txt", "true"), reviewer("true", "")]);
    project.wave(&["trust", "add"]).exits(0);
    project.commit().wave(&["launch", "--commit"]).exits(43).says("changed none of its files");
    assert_eq!((attempts(&project), changes(&project)), ("A0 A1 A1".into(), "".into()));
    project.wave(&["launch", "--commit"]).exits(43).says("goes on");

    project.wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(0).says("Wave 0 closed");
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Add the parts");
    assert_eq!(
        (project.git(&["show", "HEAD:qa.md"]), changes(&project)),
        ("Verdict: PASS".into(), "".into())
    );
    project.wave(&["verify", "HEAD~1..HEAD"]).exits(0);
}

#[test]
fn being_sent_back_does_not_excuse_a_worker_that_never_changed_anything() {
    let launch = |owned: &str, first_visit: &str, later: &str| {
        let parts = [
            worker("A1", "a.txt", "echo more >> a.txt"),
            worker("A2", owned, &format!("if [ -e qa.md ]; then {later}; else {first_visit}; fi")),
            reviewer("[ -s qa.md ]", "again"),
        ];
        wave_of(json!({}), &parts).wave(&["launch"]).says("leads to A1, A2")
    };
    launch("a.txt", "true", "true").exits(43).says("changed none of its files");
    launch("b.txt", "true", "grep -q missing-wave-proof $PROMPT || SAY=oops").exits(43);
    launch("b.txt", "echo b > b.txt", "true").exits(0);
}

#[test]
fn a_refusal_that_names_a_shared_plan_goes_to_its_steward() {
    let writes = "if grep -q '^> .*is stale' $PROMPT; then echo fresh; else echo old; fi > plan.md";
    let parts = [
        worker("A1", "a.txt", "echo a > a.txt"),
        agent(
            "A9",
            &role("documentation"),
            "plan.md",
            &format!("{writes}; SAY='[wave-doc-closure] state=closed'"),
        ),
        reviewer("grep -q fresh plan.md", "plan.md is stale"),
    ];
    let project = wave_of(json!({}), &parts);
    project.wave(&["launch"]).exits(0);
    assert_eq!(attempts(&project), "A0 A0 A1 A9 A9");

    // A refusal that names nothing goes to the workers and the steward at once.
    project.write(WAVE, &project.read(WAVE).replace("plan.md is", "it is").replace("echo a ", "echo b "));
    project.sh("rm plan.md qa.md");
    project.wave(&["launch"]).exits(0);
    assert_eq!(attempts(&project), "A0 A0 A1 A1 A9 A9");
}

#[test]
fn a_wave_is_not_committed_on_top_of_an_uncommitted_one() {
    let project = wave_of(json!({}), &[worker("A1", "a.txt", "echo a > a.txt"), reviewer("true", "")]);
    let second = [worker("A1", "b.txt", "cp a.txt b.txt"), reviewer("true", "").replace("qa.md", "qa-1.md")];
    project.write("docs/plans/waves/wave-1.md", &second.concat()).commit();
    project.wave(&["launch", "--end-wave", "0"]).exits(0);
    let next = ["launch", "--auto-next", "--commit"];
    project.wave(&next).exits(2).says("would build on uncommitted work");
    project.commit().write("b.txt", "mine\n").wave(&next).exits(2).says("b.txt");

    project.sh("mv b.txt mine.txt");
    project.wave(&next).exits(0).says("with your uncommitted work in place");
    assert_eq!((project.git(&["show", "HEAD:b.txt"]), changes(&project)), ("a".into(), "mine.txt".into()));
}

#[test]
fn a_reviewer_can_only_add_to_its_report() {
    let launch = |code: &str| {
        let reviewer = agent("A0", &role("cont-qa"), "qa.md notes.txt", &format!("{code}; SAY='{GATE}'"));
        let project = wave_of(json!({}), &[reviewer]);
        project.write("qa.md", "Verdict: BLOCKED\n").wave(&["launch", "--max-retries-per-wave", "0"])
    };
    launch("echo 'Verdict: PASS' >> qa.md").exits(0).says("only reports, and cannot write `notes.txt`");
    launch("echo 'Verdict: PASS' > qa.md").exits(42).says("report-rewritten");
    launch("echo 'Verdict: PASS' | tee -a qa.md notes.txt").exits(1).says("outside this step's write scope");
}

#[test]
fn a_report_that_no_commit_holds_is_judged_as_written_and_still_lands() {
    let launch = |report: &str, verdict: &str| {
        let code = format!("mkdir -p $(dirname {report}); echo Verdict: {verdict} >> {report}; SAY='{GATE}'");
        let project = wave_of(json!({}), &[agent("A0", &role("cont-qa"), report, &code)]);
        project.write(".gitignore", "reviews/\n").write(".tmp/qa.md", "Verdict: PASS\n");
        (project.wave(&["launch"]).code, project.read(report))
    };
    assert_eq!(launch(".tmp/qa.md", "BLOCKED"), (Some(42), "Verdict: PASS\n".into()));
    assert_eq!(launch("reviews/qa.md", "PASS"), (Some(0), "Verdict: PASS\n".into()));
}

#[test]
fn owned_state_flows_to_later_agents_and_is_never_part_of_the_change() {
    let (proof, view) = (".tmp/proof/live.json", ".tmp/main-wave-launcher/logs/wave-0-0-a8.log");
    let closed = ".tmp/main-wave-launcher/run-state.json";
    let forges = format!(r#"mkdir $(dirname {closed}); echo '{{"completedWaves": [7]}}' > {closed}"#);
    let sections = format!("{CONTRACT}### Proof artifacts\n- {proof}");
    let ready = "[wave-integration] state=ready-for-doc-closure claims=0 conflicts=0 blockers=0";
    let parts = [
        agent(
            "A1",
            &sections,
            &format!(".tmp/proof/*.json {closed}"),
            &format!("mkdir -p .tmp/proof; echo up > {proof}; echo x > .tmp/stray; {forges}; SAY='{PROOF}'"),
        ),
        agent(
            "A8",
            &role("integration"),
            view,
            &format!("mkdir -p $(dirname {view}); cat {proof} > {view}; SAY='{ready}'"),
        ),
        reviewer(
            &format!("grep -q up {view} && grep -q wave-proof .wave/artifacts/A1.md && [ ! -e .tmp/stray ]"),
            "lost",
        ),
    ];
    let project = wave_of(json!({}), &parts);
    project.wave(&["launch"]).exits(0);
    assert_eq!([project.read(proof), project.read(view), changes(&project)], ["up\n", "up\n", "qa.md"]);
    assert_eq!(project.changed(), ["qa.md"]);
    assert!(!project.read(closed).contains('7'));
}

#[test]
fn the_engine_measures_a_benchmark_whatever_the_evaluator_says() {
    let launch = |lines: u32| {
        let claim = "[wave-eval] state=satisfied targets=1 benchmarks=1 regressions=0 target_ids=size benchmark_ids=lines";
        let parts = [
            "## Eval targets\n- id: size | selection: pinned | benchmarks: lines | objective: small | threshold: 3\n".into(),
            worker("A1", "a.txt", &format!("seq {lines} > a.txt")),
            agent("E0", &role("cont-eval"), "eval.md", &format!("echo fine >> eval.md; SAY='{claim}'")),
            reviewer("true", ""),
        ];
        let project = wave_of(json!({}), &parts);
        let benchmarks = json!({"lines": {"command": "wc -l < a.txt", "threshold": {"max": 3}}});
        project.write(
            "docs/evals/benchmark-catalog.json",
            &json!({"families": {"f": {"benchmarks": benchmarks}}}).to_string(),
        );
        project.wave(&["launch", "--max-retries-per-wave", "0"])
    };
    launch(3).exits(0).says("`lines` measured 3");
    launch(4).exits(1).says("`lines` measured 4, above 3");
}

#[test]
fn workers_that_own_one_file_are_merged() {
    let edit = |id, line| worker(id, "shared.txt", &format!("sed -i '{line}s/.*/{id}/' shared.txt"));
    let project = wave_of(json!({}), &[edit("A1", 1), edit("A2", 5), reviewer("true", "")]);
    project.write("shared.txt", "1\n2\n3\n4\n5\n");
    project
        .wave(&["launch", "--agent-launch-stagger-ms", "1"])
        .exits(0)
        .says("A1 and A2 both own `shared.txt`");
    assert_eq!(project.read("shared.txt"), "A1\n2\n3\n4\nA2\n");
}

#[test]
fn a_conflict_between_owners_is_resolved_by_an_agent_and_then_tested() {
    let launch = |resolution: &str| {
        // The agent that mends a merge is shown the whole wave, so the stand-in obeys every line of it.
        let unless_merging = |code: &str| {
            format!("if grep -q '^Work done in parallel' $PROMPT; then {resolution}; else {code}; fi")
        };
        let parts = [
            worker("A1", "notes.txt", &unless_merging("echo A1 > notes.txt")),
            worker("A2", "notes.txt", &unless_merging("echo A2 > notes.txt")),
            worker("A3", "c.txt", &unless_merging("echo c > c.txt")),
            agent(
                "A0",
                &role("cont-qa"),
                "qa.md",
                &unless_merging(&format!("echo Verdict: PASS >> qa.md; SAY='{GATE}'")),
            ),
        ];
        let project = wave_of(json!({"testCommand": "grep -q -e one -e A1 notes.txt"}), &parts);
        let code = project.wave(&["launch", "--max-retries-per-wave", "0"]).code;
        (code, project.read("notes.txt"), changes(&project))
    };
    assert_eq!(launch("echo A1 A2 > notes.txt"), (Some(0), "A1 A2\n".into(), "c.txt notes.txt qa.md".into()));
    assert_eq!(launch("echo A2 only > notes.txt"), (Some(1), "one\n".into(), "".into()));
    assert_eq!(launch("true"), (Some(43), "one\n".into(), "".into()));
}

#[test]
fn state_outlasts_a_refusal_and_reports_do_not_undo_the_tests() {
    let launch = |redirect: &str| {
        let review = "if [ -e .tmp/qa.md ]; then v=PASS; else v=BLOCKED; fi; mkdir -p .tmp";
        let sections = format!("{CONTRACT}### Proof artifacts\n- .tmp/proof");
        let proves =
            format!("[ -e .tmp/qa.md ] || {{ mkdir -p .tmp; echo up > .tmp/proof; }}; SAY='{PROOF}'");
        let ready = "[wave-integration] state=ready-for-doc-closure claims=0 conflicts=0 blockers=0";
        let parts = [
            agent("A1", &sections, ".tmp/proof", &proves),
            agent("A8", &role("integration"), "notes.md", &format!("echo fine >> notes.md; SAY='{ready}'")),
            agent(
                "A0",
                &role("cont-qa"),
                ".tmp/qa.md",
                &format!("{review}; echo Verdict: $v {redirect} .tmp/qa.md; SAY='{GATE}'"),
            ),
        ];
        let project = wave_of(json!({"testCommand": "test -e notes.txt"}), &parts);
        (project.wave(&["launch"]), project)
    };
    let (launched, project) = launch(">>");
    launched.exits(0);
    assert_eq!(
        [project.read(".tmp/proof"), project.read(".tmp/qa.md")],
        ["up\n", "Verdict: BLOCKED\nVerdict: PASS\n"]
    );
    assert!(project.status()["tested"] == true && !project.sh("cat .wave/records/*").contains("untested"));
    launch(">").0.exits(42).says("report-rewritten");
}

#[test]
fn a_wave_lands_on_files_that_have_changed_only_if_the_tests_still_pass() {
    let config = json!({"testCommand": "test ! -e clash"});
    let project = wave_of(config, &[worker("A1", "notes.txt", "true"), reviewer("true", "")]);
    project.wave(&["launch"]).exits(43);
    project.write("clash", "").wave(&["approve"]).exits(0);
    project.wave(&["resume"]).exits(1).says("fails on the merge");
    assert!(!project.root().join("qa.md").exists());
    project.sh("mv clash apart");
    project.wave(&["resume"]).exits(0).says("the tests pass with those changes");
}
