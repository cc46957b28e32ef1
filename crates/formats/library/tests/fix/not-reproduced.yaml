extends: success.yaml
steps:
  reproduce:
    write:
      .wave/output/diagnosis.json: |
        {"reproduced": false, "command": "sh src/leap.sh 2023", "observed": "no", "expected": "no", "cause": "", "files": ["src/leap.sh"]}
expect:
  result: declined
  steps: {reproduce: {failure: the problem did not show}}
  files: {tests/years.txt: unchanged}
