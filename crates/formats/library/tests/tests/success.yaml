pipeline: tests
start: empty
files:
  wave.yaml: |
    project: {test_command: sh tests/run.sh}
  src/leap.sh: |
    if [ $(($1 % 4)) = 0 ]; then echo yes; else echo no; fi
  tests/years.txt: |
    2024 yes
  tests/run.sh: |
    while read -r year answer; do
      if [ "$(sh src/leap.sh "$year")" = "$answer" ]; then echo "ok $((n += 1)) - $year"; else echo "not ok $((n += 1)) - $year"; failed=1; fi
    done < tests/years.txt
    echo "1..$n"
    exit "${failed:-0}"
steps:
  survey:
    write:
      .wave/output/gaps.json: |
        {"summary": "One branch has no test.",
         "findings": [{"file": "src/leap.sh", "line": 1, "code": "if [ $(($1 % 4)) = 0 ]; then echo yes; else echo no; fi",
                       "severity": "major", "title": "No common year is tried", "detail": "2023 should give no."}]}
  write: {run: echo 2023 no >> tests/years.txt, say: A common year is now tried.}
  write.review: {pass: It fails when the branch is broken.}
answers: {ship: approve}
expect:
  route: [survey, write, ship]
  files:
    tests/years.txt: {contains: 2023 no}
    src/leap.sh: unchanged
