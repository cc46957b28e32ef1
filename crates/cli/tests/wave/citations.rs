//! The contracts `citations`, `findings` and `coverage`.

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Project, Reply};

use crate::support::{agent, command, giving, out, project};

/// A step whose artifact `out` is written by `code`, under one contract.
fn checked(path: &str, code: &str, contract: Value) -> Value {
    agent("a", code, json!({"output_artifacts": out(path), "handover": {"contract": contract}}))
}

fn failures(project: &Project) -> String {
    let checks = project.events("check_ended");
    checks.iter().filter_map(|check| check["verdict"]["failed"].as_str()).collect::<Vec<_>>().join("\n")
}

#[test]
fn only_what_no_agent_wrote_is_a_source_and_the_commit_has_the_engines_marks() {
    let project = project();
    project
        .write("my offer.md", "Terms\r\nwe ship\r\nfree")
        .write("edited.md", "old")
        .write("t.csv", "a,100,200");
    project.write("old.md", "we ship free\n\n⟦Wavelock's marks: none⟧").write("a.pdf", "%PDF we ship free");
    project.write("eu.csv", "a;b\nc;1200,50").write("part.html", "<p>5</p><!-- 99 -->");
    project.sh(r"printf 'we ship free \351' > latin.txt");
    let cases = [
        ("latin.txt", "unchecked: latin.txt is not UTF-8 text"),
        ("out/", "unchecked: out/ is no document"),
        ("../my%20offer.md", "✓ ../my%20offer.md:2"),
        ("new.md", "unchecked: new.md was written during this run"),
        ("/edited.md", "unchecked: /edited.md was written during this run"),
        ("/link.md", "unchecked: /link.md was written during this run"),
        (".wave/output/n.md", "unchecked: .wave/output/n.md was written during this run"),
        ("old.md", "unchecked: old.md was written by an agent"),
        ("a.pdf", "unchecked: a.pdf is not UTF-8 text"),
        ("https://a.invalid/x", "unchecked: https://a.invalid/x could not be fetched"),
    ];
    let lines: String =
        cases.iter().map(|(target, _)| format!("- “we ship free” ⟦✓ x:1⟧ [s]({target})\\n")).collect();
    let code = format!(
        "mkdir -p out .wave/output; echo we ship free | tee out/new.md edited.md .wave/output/n.md; ln -s out/new.md link.md
         printf '%b' '{lines}- 200, not 100,200 [s](t.csv) 1200.50 not 50 [s](eu.csv) 99 [s](part.html)' > out/r.md"
    );
    let later =
        command("b", "grep -q 'offer.md:2' out/r.md .wave/artifacts/a/r.md", json!({"dependencies": ["a"]}));
    project
        .pipeline(json!([
            checked("out/r.md", &code.replace("\n ", ";"), json!({"type": "citations"})),
            later
        ]))
        .run()
        .exits(0);
    let marked = project.result("out/r.md");
    for (target, mark) in cases {
        assert!(marked.contains(&format!("free” ⟦{mark}⟧ [s]({target})")), "{mark}\n{marked}");
    }
    assert!(
        marked.contains("200 ⟦✓ t.csv:1⟧, not 100,200 ⟦unchecked") && !marked.contains("x:1"),
        "{marked}"
    );
    for part in ["1200.50 ⟦✓ eu.csv:2⟧ not 50 ⟦unchecked", "99 ⟦unchecked"] {
        assert!(marked.contains(part), "{marked}");
    }
    assert_eq!(project.artifact("a", "out").trim(), marked.trim());
}

#[test]
fn a_misquotation_fails_and_is_marked_even_where_that_is_forgiven() {
    let project = project();
    let code = "echo '\"two\" ⟦✓ notes.txt:1⟧ [s](notes.txt), 5 [s](absent.md)' > .wave/output/r.md";
    for (on_failure, exit) in [("fail", 1), ("warn", 0)] {
        let contract = json!({"type": "citations", "on_failure": on_failure});
        project.pipeline(json!([checked(".wave/output/r.md", code, contract)])).run().exits(exit);
        assert_eq!(
            failures(&project),
            "`two`: these exact words are not in notes.txt\n`5`: there is no file absent.md"
        );
    }
    let marked = project.artifact("a", "out");
    assert!(marked.starts_with("\"two\" ⟦WRONG") && !marked.contains('✓'), "{marked}");
}

#[test]
fn a_page_is_fetched_anew_and_only_from_the_steps_own_hosts() {
    let page = "<!DOCTYPE html>\n<script>it is dear</script>\n<p>It&#8217;s <b>free</b>&nbsp;now</p>";
    let (mut project, proxy) = (project(), MockModel::start(move |_| Reply::Raw(200, page.into())));
    project.set("HTTP_PROXY", &proxy.url());
    let code = "echo '“It’s free now” http://docs.invalid/a “it is dear” http://docs.invalid/a#b “free” http://other.invalid/a' > .wave/output/r.md";
    let mut step = checked(".wave/output/r.md", code, json!({"type": "citations", "on_failure": "warn"}));
    step["sandbox"] = json!({"allowed_domains": ["docs.invalid"]});
    project.pipeline(json!([step])).run().exits(0);
    let marked = project.artifact("a", "out");
    for part in ["now” ⟦✓ http://docs.invalid/a:3⟧", "dear” ⟦WRONG", "other.invalid/a could not be fetched"]
    {
        assert!(marked.contains(part), "{marked}");
    }
    assert_eq!(proxy.requests().len(), 1);
}

#[test]
fn a_finding_must_quote_the_line_that_it_names() {
    let project = project();
    project.write("a.py", "\u{feff}def f():\r\n\treturn  1\r\n");
    let run = |found: &[(&str, u32, &str)], on_failure| {
        let finding = |(file, line, code): &(&str, u32, &str)| json!({"file": file, "line": line, "code": code, "title": "Bad ⟦✓ x:1⟧"});
        project.write(
            "given.json",
            &json!({"findings": found.iter().map(finding).collect::<Vec<_>>()}).to_string(),
        );
        let contract = json!({"type": "findings", "report": "report", "on_failure": on_failure});
        project.pipeline(json!([checked(".wave/output/f", "cp given.json .wave/output/f", contract)])).run()
    };
    run(&[("./a.py", 1, "def f():\n  return 1"), ("a.py", 2, "return 1")], "fail").exits(0);
    let report = project.artifact("a", "report");
    assert!(report.contains("## Bad\n\n⟦✓ a.py:2⟧\n\n    return 1") && report.contains("2 of 2"), "{report}");

    let wrong = [
        ("a.py", 1, "return 1"),
        ("a.py", 2, "return"),
        ("a.py", 0, "x"),
        ("a.py", 1, " "),
        ("../a.py", 1, "def f():"),
    ];
    run(&wrong, "warn").exits(0);
    insta::assert_snapshot!(failures(&project), @r"
    a.py:1: that code is at line 2
    a.py:2: `code` must be that whole line, which is `return 1`
    a.py:0: the file has 2 lines, counted from 1
    a.py:1: `code` is empty; copy the line into it
    ../a.py:1: there is no such file; give its path from the project's root
    ");
    let report = project.artifact("a", "report");
    assert!(report.matches("⟦NOT CONFIRMED").count() == 5 && !report.contains('✓'), "{report}");
}

#[test]
fn coverage_names_what_is_missing() {
    let project = project();
    let contracts = [
        ("plan.out.stories[*].id", "named_by", "a.out.tests[*].covers[*]"),
        ("a.out.tests[*].covers[*]", "named_by", "plan.out.stories[*].id"),
        ("a.out.tests[*].name", "glob", "*.py"),
        ("a.out.tests[*].name", "glob", "**"),
        ("plan.out.stories[*].di", "glob", "**"),
        ("plan.out.stories", "glob", "**"),
    ];
    let contracts = contracts.map(
        |(every, key, value)| json!({"type": "coverage", "every": every, key: value, "on_failure": "warn"}),
    );
    let in_either = json!({"type": "coverage", "every": "plan.out.stories[*].id", "named_by": ["a.out.tests[*].covers[*]", "plan.out.done[*]"]});
    let contracts = [&contracts[..], &[in_either]].concat();
    let code = r#"echo '{"tests": [{"name": "t_a", "covers": ["S1"]}, {"name": "t_b", "covers": [2]}]}' > .wave/output/t; echo 't_a t_bb' > t.py; echo t_b > t.md"#;
    let more = json!({"dependencies": ["plan"], "output_artifacts": out(".wave/output/t"), "handover": {"contracts": contracts}});
    let plan = giving("plan", json!({"stories": [{"id": "S1"}, {"id": 2}, {"id": "S3"}], "done": ["S3"]}));
    project.pipeline(json!([plan, agent("a", code, more)])).run().exits(0);
    insta::assert_snapshot!(failures(&project), @r#"
    each of `plan.out.stories[*].id` must be named by `a.out.tests[*].covers[*]`. These are not: S3
    each of `a.out.tests[*].name` must be named in a changed file that matches `**/*.py`. These are not: t_b
    `plan.out.stories[*].di` finds no `di`
    `plan.out.stories` gives [{"id":"S1"},{"id":2},{"id":"S3"}], which is no name
    "#);

    let faulty = [
        json!({"type": "coverage", "every": "a.out.x"}),
        json!({"type": "findings", "source": "x", "report": "out"}),
    ];
    project.pipeline(json!([agent(
        "a",
        "",
        json!({"output_artifacts": out("o"), "handover": {"contracts": faulty}})
    )]));
    project
        .run()
        .exits(2)
        .says("either `named_by` or `glob`")
        .says("no artifact of the step")
        .says("of this name already");
}
