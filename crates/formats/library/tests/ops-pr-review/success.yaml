pipeline: ops-pr-review
start: empty
files:
  tests/show_test.sh: sh src/show.sh welcome
  src/show.sh: |
    name=$1
    eval "cat notes/$name"
steps:
  look:
    write:
      .wave/output/findings.json: '{"summary": "Nothing to report.", "findings": []}'
  look/1:
    write:
      .wave/output/findings.json: |
        {"summary": "Do not merge this as it is.",
         "findings": [{"file": "src/show.sh", "line": 2, "code": "eval \"cat notes/$name\"",
                       "severity": "critical", "title": "A name is run as code", "detail": "Try a name with a semicolon. Drop the eval."}]}
  verdict:
    write:
      .wave/output/findings.json: |
        {"summary": "Do not merge this as it is.",
         "findings": [{"file": "src/show.sh", "line": 2, "code": "eval \"cat notes/$name\"",
                       "severity": "critical", "title": "A name is run as code", "detail": "Try a name with a semicolon. Drop the eval."}]}
  verdict.review: {pass: The finding is true.}
answers: {accept: approve}
expect:
  route: [change, verdict, accept]
  artifacts:
    verdict/report: {contains: "⟦✓ src/show.sh:2⟧"}
