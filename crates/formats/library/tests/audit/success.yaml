pipeline: audit
start: empty
files:
  tests/show_test.sh: sh src/show.sh welcome
  src/show.sh: |
    name=$1
    eval "cat notes/$name"
steps:
  model:
    write:
      .wave/output/model.json: |
        {"system": "Shows notes to visitors.",
         "threats": [{"id": "T1", "attacker": "a visitor, who picks the name", "entry": "src/show.sh", "harm": "runs commands"}]}
  probe:
    write:
      .wave/output/findings.json: |
        {"summary": "It is open.",
         "findings": [{"file": "src/show.sh", "line": 2, "code": "eval \"cat notes/$name\"",
                       "severity": "critical", "title": "A name is run as code", "detail": "Try a name with a semicolon. Drop the eval."}]}
  report:
    write:
      .wave/output/findings.json: |
        {"summary": "T1, a name from a visitor, is open.", "covered": ["T1"],
         "findings": [{"file": "src/show.sh", "line": 2, "code": "eval \"cat notes/$name\"",
                       "severity": "critical", "title": "A name is run as code", "detail": "Try a name with a semicolon. Drop the eval."}]}
  report.review: {pass: The finding is true.}
answers: {accept: approve}
expect:
  route: [model, report, accept]
  artifacts:
    report/report: {contains: "⟦✓ src/show.sh:2⟧"}
