//! Two of re-cinq Wave's own pipelines, unchanged, with the real `claude` and the real `gh`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;
use wavelock_testkit::forge::MockForge;
use wavelock_testkit::{MockModel, Reply, Request};

use crate::support::with_real_agents;

/// Words from a step's prompt, the shell code with which the model obeys it, and the artifact and its schema.
const SCRIPT: [[&str; 4]; 10] = [
    [
        "fetching an issue",
        "gh issue view 1 --repo acme/widgets --json title,body,labels,comments",
        "issue-assessment.json",
        "issue-assessment",
    ],
    ["creating an implementation plan", "git checkout -b 1-count", "impl-plan.json", "issue-impl-plan"],
    ["implementing an issue", "echo two > notes.txt && git add -A && git commit -m 'Count to two'", "", ""],
    [
        "creating a Pull Request",
        "git push -u origin 1-count && gh pr create --repo acme/widgets --head 1-count --title Count --body 'Related to #1'",
        "pr-result.json",
        "pr-result",
    ],
    [
        "structured diff analysis\\nthat",
        "gh pr checkout 2 && git diff --stat main...HEAD",
        "diff-analysis.json",
        "diff-analysis",
    ],
    ["focused security review", "true", "security-review.md", ""],
    ["Code duplication", "true", "quality-review.md", ""],
    ["a focused check for code that is", "true", "slop-review.md", ""],
    ["Synthesize findings from three", "true", "review-verdict.json", "shared-review-verdict"],
    [
        "/tmp/pr-review-comment.md",
        "echo 'Looks right' > /tmp/pr-review-comment.md && gh pr comment 2 --body-file /tmp/pr-review-comment.md",
        "publish-result.json",
        "gh-pr-comment-result",
    ],
];

fn reply(corpus: &Path, request: &Request) -> Reply {
    let is_review = request.body.contains(r#"\"verdict\": \"pass\" | \"warn\""#);
    let step = SCRIPT.iter().find(|[words, ..]| request.body.contains(words)).filter(|_| !is_review);
    let Some([_, code, artifact, schema]) = step else {
        return Reply::Text(
            json!({"verdict": "pass", "summary": "It does what was asked.", "issues": []}).to_string(),
        );
    };
    let content =
        match std::fs::read_to_string(corpus.join(format!(".agents/contracts/{schema}.schema.json"))) {
            Ok(schema) => wavelock_formats::schema::placeholder(&schema).to_string(),
            Err(_) => "No findings.".into(),
        };
    let write = (!artifact.is_empty()).then(|| Reply::write(&format!(".agents/output/{artifact}"), &content));
    request.next_of(&[Reply::bash(code)].into_iter().chain(write).collect::<Vec<_>>())
}

#[test]
#[ignore = "needs the corpus"]
fn impl_issue_and_ops_pr_review_from_the_corpus_run_unchanged() {
    let corpus =
        PathBuf::from(std::env::var("WAVE_CORPUS").expect("WAVE_CORPUS is set")).join("pipelines-agents-dir");
    let files = corpus.clone();
    let model = MockModel::start(move |request| reply(&files, request));
    let mut project = with_real_agents(&model);
    project.sh(&format!("cp -r {}/. .; chmod -R u+w .", corpus.display()));
    // The pipelines name these files of their original repository, which the corpus lacks.
    project.write(
        ".agents/skills/software-design/SKILL.md",
        "---\nname: software-design\ndescription: Design\n---\nKeep it simple.\n",
    );
    project.write(".agents/contracts/impl-review-criteria.md", "It does what the issue asks.\n");
    let manifest = project.read("wave.yaml") + "\nproject:\n    test_command: grep -q two notes.txt\n";
    project.write("wave.yaml", &manifest).commit();
    let forge = MockForge::github(&mut project);
    forge.issue("Count further", &[]);
    let assert_told = |text: &str| {
        let told: BTreeSet<_> = model.requests().iter().flat_map(Request::tool_results).collect();
        assert!(told.iter().any(|result| result.contains(text)), "{text:?} is not in {told:#?}");
    };

    project.wave(&["run", "impl-issue", "acme/widgets 1"]).exits(0);
    assert_told("Count further");
    assert_eq!((forge.count(), forge.item(2).head), (2, Some("1-count".into())));
    assert_eq!(forge.git(&["log", "-1", "--format=%s", "1-count~"]), "Count to two");
    assert!(forge.git(&["diff", "--name-only", "1-count~", "1-count"]).starts_with(".wave/records/"));

    project.wave(&["run", "ops-pr-review", &format!("{}/pull/2", forge.url())]).exits(0);
    assert_told("2 files changed");
    assert_eq!(forge.item(2).comments, ["Looks right\n"]);
}
