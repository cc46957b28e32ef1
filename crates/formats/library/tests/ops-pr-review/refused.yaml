extends: success.yaml
steps:
  verdict:
    - write:
        .wave/output/findings.json: |
          {"summary": "Do not merge this as it is.",
           "findings": [{"file": "src/show.sh", "line": 2, "code": "eval \"cat notes/$name\"",
                         "severity": "minor", "title": "A name is run as code", "detail": "Try a name with a semicolon. Drop the eval."}]}
    - write:
        .wave/output/findings.json: |
          {"summary": "Do not merge this as it is.",
           "findings": [{"file": "src/show.sh", "line": 2, "code": "eval \"cat notes/$name\"",
                         "severity": "critical", "title": "A name is run as code", "detail": "Try a name with a semicolon. Drop the eval."}]}
  verdict.review:
    - refuse: Running any command is not a minor fault.
    - pass: That is put right.
expect:
  route: [verdict, verdict, accept]
  steps: {verdict: {refusals: 1}}
  artifacts: {verdict/report: {contains: "critical: A name is run as code"}}
