pipeline: docs
start: empty
files:
  tests/greeting.md: Hello, you
  src/greet.sh: |
    echo "Hello, $1"
  README.md: |
    Run `sh greet.sh NAME`.
steps:
  survey:
    write:
      .wave/output/gaps.json: |
        {"summary": "One command fails.",
         "findings": [{"file": "README.md", "line": 1, "code": "Run `sh greet.sh NAME`.",
                       "severity": "major", "title": "The script has moved", "detail": "It is under src."}]}
  write: {run: sed -i.old 's|greet|src/greet|' README.md && rm README.md.old}
  write.review: {pass: The command runs.}
answers: {ship: approve}
expect:
  route: [survey, write, ship]
  files:
    README.md: {contains: src/greet.sh}
    src/greet.sh: unchanged
