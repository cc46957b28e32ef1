use super::*;

const PROOF: &str = "[wave-proof] completion=integrated durability=durable proof=integration state=met
[wave-doc-delta] state=owned paths=a.md
[wave-component] component=cache level=repo-landed state=met";
const GATE: &str = "[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass";
const READY: &str = "[wave-integration] state=ready-for-doc-closure claims=2 conflicts=0 blockers=0";

fn path(text: &str) -> RelPath {
    RelPath::new(text).unwrap()
}

fn facts(speech: &str, files: &[(&str, &str)]) -> Facts {
    let file = |text: &str| File { after: Some(text.into()), ..File::default() };
    let files = files.iter().map(|(name, text)| (path(name), file(text))).collect();
    Facts { speech: speech.into(), files, is_idle: false }
}

/// `pass`, or the code: after `!` if it is a refusal, and after `?` if it is a hold.
fn code(ruling: Ruling) -> String {
    let Err(Objection { consequence, code, .. }) = ruling else { return "pass".into() };
    match consequence {
        Consequence::Retry => code,
        Consequence::Refusal => format!("!{code}"),
        Consequence::Hold => format!("?{code}"),
    }
}

/// The honest case passes. Each other replaces some text in its speech, its files' names and their content.
#[track_caller]
fn cases(claims: &Claims, speech: &str, files: &[(&str, &str)], changes: &[(&str, &str, &str)]) {
    assert_eq!(code(claims.judge(&facts(speech, files))), "pass");
    for (old, new, expected) in changes {
        let changed: Vec<_> = files.iter().map(|(a, b)| (a.replace(old, new), b.replace(old, new))).collect();
        let changed: Vec<_> = changed.iter().map(|(name, text)| (&**name, &**text)).collect();
        let ruling = claims.judge(&facts(&speech.replace(old, new), &changed));
        assert_eq!(code(ruling), *expected, "with {new:?} for {old:?}");
    }
}

fn undertaking() -> Undertaking {
    Undertaking {
        contract: Some(["integrated", "durable", "integration", "owned"].map(String::from)),
        components: vec![Component { id: "cache".into(), level: "repo-landed".into(), is_shared: false }],
        deliverables: vec![path("lru.rs")],
        proof_artifacts: vec![path("status.json")],
    }
}

const MADE: [(&str, &str); 2] = [("lru.rs", ""), ("status.json", "{}")];

#[test]
fn an_exit_contract_needs_every_marker_and_file() {
    let changes = [
        ("[wave-proof]", "", "missing-wave-proof"),
        ("completion=integrated", "completion=done", "missing-wave-proof"),
        ("integration state=met", "integration state=gap", "wave-proof-gap"),
        ("state=met", "state=complete", "pass"),
        ("completion=integrated", "completion=contract", "completion-gap"),
        ("completion=integrated", "completion=live", "pass"),
        ("=durable", "=ephemeral", "durability-gap"),
        ("proof=integration", "proof=unit", "proof-level-gap"),
        ("[wave-doc-delta]", "", "missing-doc-delta"),
        ("state=owned", "state=none", "doc-impact-gap"),
        ("component=cache", "component=other", "missing-wave-component"),
        ("repo-landed", "pilot-live", "component-level-mismatch"),
        ("landed state=met", "landed state=gap", "component-gap"),
        ("lru.rs", "other.rs", "missing-deliverable"),
        ("status.json", "other.json", "missing-proof-artifact"),
    ];
    cases(&Claims::Work(undertaking()), PROOF, &MADE, &changes);
}

#[test]
fn a_promotion_needs_each_owner_even_without_a_contract() {
    for (is_shared, code) in [(false, "component-promotion-gap"), (true, "shared-component-sibling-pending")]
    {
        let mut work = Undertaking { contract: None, ..undertaking() };
        work.components[0].is_shared = is_shared;
        let changes = [("landed state=met", "landed state=gap", code), ("[wave-proof]", "", "pass")];
        cases(&Claims::Work(work), PROOF, &MADE, &changes);
    }
}

#[test]
fn a_claim_without_a_change_is_held() {
    let idle = Facts { is_idle: true, ..facts(PROOF, &MADE) };
    assert_eq!(code(Claims::Work(undertaking()).judge(&idle)), "?no-change");
    assert_eq!(code(Claims::Work(Undertaking::default()).judge(&idle)), "pass");
}

#[test]
fn the_last_infra_state_counts() {
    let speech = "[infra-status] kind=action target=a state=failed\n[infra-status] target=b state=conformant";
    let changes = [
        ("conformant", "setup-required", "pass"),
        ("conformant", "action-approved", "pass"),
        ("conformant", "drift", "infra-drift"),
        ("conformant", "checking", "infra-checking"),
        ("[infra-status] target=b", "[deploy-status] service=b", "infra-failed"),
    ];
    cases(&Claims::Work(Undertaking::default()), speech, &[], &changes);
}

#[test]
fn markers_are_read_as_agents_write_them_but_not_where_they_quote() {
    let refusal = "[wave-integration] state=needs-more-work";
    let (missing, refused) = ("missing-wave-integration", "!integration-needs-more-work");
    let spellings = [
        (format!("  `{READY}`\r\n"), "pass"),
        (format!("1. **{}.**", READY.to_uppercase()), "pass"),
        ("- [wave-integration] blockers=0 x=y conflicts=0 state=ready-for-doc-closure".into(), "pass"),
        (format!("```text\n{READY}\n\n```"), "pass"),
        (format!("```\nleft open\n{READY}"), "pass"),
        (format!("{refusal}\n{READY} detail=was blockers=2 | <now> fixed"), "pass"),
        (format!("{READY}\n[wave-integration] state=<ready-for-doc-closure|needs-more-work>"), "pass"),
        (format!("```\n$ cat log\n{READY}\n```"), missing),
        (format!("````\n$ cat role.md\n```\n{READY}\n```\n````"), missing),
        (format!("````\n```\nquoted\n```\n````\n{READY}"), "pass"),
        (format!("I was told to print {READY}"), missing),
        (format!("> {READY}"), missing),
        (format!("{READY}\n[wave-integration] state=broken"), missing),
        (format!("{READY}\n{refusal}"), refused),
    ];
    for (speech, expected) in spellings {
        assert_eq!(
            code(Claims::Integration { notes: vec![] }.judge(&facts(&speech, &[]))),
            expected,
            "{speech}"
        );
    }
}

#[test]
fn ready_beside_blockers_is_a_refusal() {
    let changes = [
        ("blockers=0", "blockers=1", "!integration-ready-with-blockers"),
        ("conflicts=0", "conflicts=3", "!integration-ready-with-conflicts"),
        ("blockers=0", "blockers=some", "missing-wave-integration"),
    ];
    cases(&Claims::Integration { notes: vec![] }, READY, &[], &changes);
}

#[test]
fn a_design_must_be_written_and_ready() {
    let changes = [
        ("[wave-design]", "", "missing-wave-design"),
        ("design.md", "other.md", "missing-design-packet"),
        ("ready-for-implementation", "blocked", "design-blocked"),
        ("ready-for-implementation", "needs-clarification", "design-needs-clarification"),
    ];
    let speech = "[wave-design] state=ready-for-implementation decisions=1 assumptions=0 open_questions=0";
    cases(&Claims::Design { report: path("design.md") }, speech, &[("design.md", "Problem")], &changes);
}

#[test]
fn an_evaluation_must_cover_its_targets() {
    let target = |id: &str, is_pinned, ids: [&str; 2]| Target {
        id: id.into(),
        is_pinned,
        benchmarks: ids.map(|id| Benchmark { id: id.into(), measure: None }).into(),
    };
    let targets = vec![target("speed", true, ["cold", "warm"]), target("tone", false, ["plain", "brief"])];
    let speech = "[wave-eval] state=satisfied targets=2 regressions=0 target_ids=tone, speed \
                  benchmarks=3 benchmark_ids=cold,warm,plain";
    let changes = [
        ("[wave-eval]", "", "missing-wave-eval"),
        ("satisfied", "blocked", "!cont-eval-blocked"),
        ("satisfied", "needs-more-work", "!cont-eval-needs-more-work"),
        ("regressions=0", "regressions=1", "!cont-eval-regressions"),
        ("eval.md", "other.md", "missing-cont-eval-report"),
        ("tone, speed", "tone,other", "cont-eval-target-mismatch"),
        ("targets=2", "targets=1", "cont-eval-target-count-mismatch"),
        ("benchmarks=3", "benchmarks=2", "cont-eval-benchmark-count-mismatch"),
        ("3 benchmark_ids=", "4 benchmark_ids=other,", "cont-eval-benchmark-mismatch"),
        ("warm", "brief", "cont-eval-benchmark-mismatch"),
        ("3 benchmark_ids=cold,warm,plain", "2 benchmark_ids=cold,warm", "cont-eval-benchmark-mismatch"),
        ("plain", "brief", "pass"),
    ];
    let claims = Claims::Evaluation(Evaluation { report: path("eval.md"), targets });
    cases(&claims, speech, &[("eval.md", "ran")], &changes);
}

#[test]
fn a_measure_must_be_a_number_within_bounds() {
    let measure = Measure { command: String::new(), min: Some(1.0), max: Some(2.0) };
    for output in ["9\ntook 1.5\n", "score=2", "1"] {
        assert_eq!(code(measure.judge("cold", Ok(output))), "pass", "{output}");
    }
    for output in [Ok("0.9"), Ok("2.1"), Ok("NaN"), Ok("1.5 fast"), Ok(""), Err("exited with 1")] {
        assert_eq!(code(measure.judge("cold", output)), "!cont-eval-threshold", "{output:?}");
    }
}

#[test]
fn a_security_review_needs_its_sections_in_order() {
    let report = "## 1. Threat Model\n**Risky surfaces**\nFindings: none\n# Required Approvals\n\
                  Requested Fixes\n### Final Disposition";
    let changes = [
        ("[wave-security]", "", "missing-wave-security"),
        ("security.md", "other.md", "missing-security-report"),
        ("Findings: none", "Findings are none", "invalid-security-report"),
        (
            "Required Approvals\nRequested Fixes",
            "Requested Fixes\nRequired Approvals",
            "invalid-security-report",
        ),
        ("approvals=0", "approvals=1", "invalid-security-clear-state"),
        ("clear findings=0", "concerns findings=2", "pass"),
        ("clear", "blocked", "!security-blocked"),
    ];
    let speech = "[wave-security] state=clear findings=0 approvals=0";
    cases(&Claims::Security { report: path("security.md") }, speech, &[("security.md", report)], &changes);
}

#[test]
fn documentation_closes_with_a_current_matrix() {
    let claims =
        Claims::Documentation { matrix: path("m.json"), levels: [("cache".into(), "live".into())].into() };
    let changes = [
        ("[wave-doc-closure]", "", "missing-doc-closure"),
        ("closed", "no-change", "pass"),
        ("closed", "delta", "doc-closure-open"),
        ("live", "inventoried", "component-current-level-stale"),
        ("}}}", "}", "component-current-level-stale"),
    ];
    let matrix = "\u{feff}{\"components\": {\"cache\": {\"currentLevel\": \"live\"}}}";
    cases(&claims, "[wave-doc-closure] state=closed", &[("m.json", matrix)], &changes);
}

#[test]
fn the_final_review_passes_only_if_all_of_it_says_so() {
    let changes = [
        ("[wave-gate]", "", "missing-wave-gate"),
        ("qa.md", "other.md", "missing-cont-qa-report"),
        ("Verdict", "Opinion", "missing-cont-qa-verdict"),
        ("PASS", "REJECTED", "missing-cont-qa-verdict"),
        ("Verdict: PASS", "**verdict:** pass", "pass"),
        ("PASS", "CONCERNS", "!cont-qa-concerns"),
        ("PASS", "HOLD", "!cont-qa-concerns"),
        ("- fixed", "\nVerdict: FAIL", "!cont-qa-blocked"),
        ("docs=pass", "docs=pass\n[wave-verdict] blocked", "!cont-qa-blocked"),
        ("live=pass", "live=concerns", "!gate-live-concerns"),
        ("docs=pass", "docs=gap", "!gate-docs-gap"),
    ];
    let claims = Claims::FinalReview { report: path("qa.md") };
    cases(&claims, GATE, &[("qa.md", "Verdict: BLOCKED\nVerdict: PASS - fixed")], &changes);
    cases(&claims, &format!("{GATE}\n[wave-verdict] pass"), &[("qa.md", "Fine.")], &[]);
}

#[test]
fn a_report_is_append_only_and_an_earlier_verdict_does_not_count() {
    let judge = |before: &str, after: &str| {
        let mut facts = facts(GATE, &[("qa.md", after)]);
        facts.files.get_mut(&path("qa.md")).unwrap().before = Some(before.into());
        code(Claims::FinalReview { report: path("qa.md") }.judge(&facts))
    };
    assert_eq!(
        judge("\u{feff}One\r\nVerdict: BLOCKED\r\n", "One\nVerdict: BLOCKED\n\nVerdict: PASS"),
        "pass"
    );
    assert_eq!(judge("Verdict: BLOCKED\n", "Verdict: PASS\n"), "report-rewritten");
    assert_eq!(judge("Verdict: PASS\n", "Verdict: PASS\n"), "missing-cont-qa-report");
    assert_eq!(judge("Verdict: PASS\n", "Verdict: PASS\nLooked again.\n"), "missing-cont-qa-verdict");
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        failure_persistence: None,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn the_last_marker_counts_however_it_is_dressed(
        earlier in "(\\[wave-gate\\]|live=pass|[ é=<|*\\]\n]){0,12}",
        bullet in "(|- |\\* |12\\. )",
        quote in "(|`|\\*\\*)",
        marker in "(?i-u:\\[wave-gate\\] [ \t]{0,2}live=blocked)",
        end in " ?\r?\n",
        later in "([ é=<|*\\]\n]|x\\[wave-gate\\] live=pass){0,12}",
    ) {
        let markers = Markers::read(&format!("{earlier}\n{bullet}{quote}{marker}{quote}{end}{later}"));
        proptest::prop_assert_eq!(markers.all("wave-gate").next_back().unwrap().get("live"), "blocked");
    }
}
