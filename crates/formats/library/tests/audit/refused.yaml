extends: success.yaml
steps:
  report:
    - write:
        .wave/output/findings.json: |
          {"summary": "T1, a name from a visitor, is open.", "covered": ["T1"],
           "findings": [{"file": "src/show.sh", "line": 2, "code": "eval \"cat notes/$name\"",
                         "severity": "minor", "title": "A name is run as code", "detail": "Try a name with a semicolon. Drop the eval."}]}
    - write:
        .wave/output/findings.json: |
          {"summary": "T1, a name from a visitor, is open.", "covered": ["T1"],
           "findings": [{"file": "src/show.sh", "line": 2, "code": "eval \"cat notes/$name\"",
                         "severity": "critical", "title": "A name is run as code", "detail": "Try a name with a semicolon. Drop the eval."}]}
  report.review:
    - refuse: Running any command is not a minor fault.
    - pass: That is put right.
expect:
  route: [report, report, accept]
  steps: {report: {refusals: 1}}
  artifacts: {report/report: {contains: "critical: A name is run as code"}}
