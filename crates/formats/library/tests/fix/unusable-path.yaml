# The fix would be confined to a file that is not the project's, so the diagnosis is made again.
extends: success.yaml
steps:
  reproduce:
    - write:
        .wave/output/diagnosis.json: |
          {"reproduced": true, "command": "x", "observed": "", "expected": "", "cause": "", "files": ["/app/src/leap.sh"]}
    - write:
        .wave/output/diagnosis.json: |
          {"reproduced": true, "command": "x", "observed": "", "expected": "", "cause": "", "files": ["src/leap.sh"]}
expect:
  route: [reproduce, reproduce, test, fix, ship]
