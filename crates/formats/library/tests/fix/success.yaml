pipeline: fix
start: empty
request: 1900 is not a leap year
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
  reproduce:
    write:
      .wave/output/diagnosis.json: |
        {"reproduced": true, "command": "sh src/leap.sh 1900", "observed": "yes", "expected": "no",
         "cause": "Centuries are not treated apart.", "files": ["src/leap.sh"]}
  test: {run: echo 1900 no >> tests/years.txt}
  test.review: {pass: It fails for that reason.}
  fix:
    write: {src/leap.sh: 'if [ $(($1 % 4 || ($1 % 100 == 0 && $1 % 400))) = 0 ]; then echo yes; else echo no; fi'}
  fix.review: {pass: 2000 and 2100 are right too.}
answers: {ship: approve}
expect:
  route: [reproduce, test, fix, ship]
  files:
    src/leap.sh: {contains: "% 400"}
    tests/years.txt: {contains: 1900 no}
