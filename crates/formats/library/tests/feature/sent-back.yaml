# A person sends the finished feature back to the roadmap. What is built needs no step, but must really pass.
extends: success.yaml
steps:
  roadmap:
    - write:
        .wave/output/roadmap.json: |
          {"built": ["test_leaves_loudly"], "refactoring": {"goal": "Tidy", "files": ["src/bye.sh", "tests/test_leaves_loudly.sh"]}, "steps": [
            {"id": "all", "name": "All", "needs": [], "criteria": ["Both"], "tests": ["test_shouts", "test_leaves"],
             "test_files": ["tests/test_shouts.sh", "tests/test_leaves.sh"], "files": ["src/shout.sh", "src/bye.sh"]}]}
    - write:
        .wave/output/roadmap.json: |
          {"built": [], "refactoring": {"goal": "Tidy", "files": ["src/bye.sh"]}, "steps": [
            {"id": "all", "name": "All", "needs": [], "criteria": ["Both"], "tests": ["test_shouts", "test_leaves", "test_leaves_loudly"],
             "test_files": ["tests/test_shouts.sh", "tests/test_leaves.sh", "tests/test_leaves_loudly.sh"], "files": ["src/shout.sh", "src/bye.sh"]}]}
    - write:
        .wave/output/roadmap.json: |
          {"built": ["test_shouts", "test_leaves", "test_leaves_loudly"], "steps": [],
           "refactoring": {"goal": "Use a character class", "files": ["src/shout.sh"]}}
  all/red: {run: sed -i.old 1d tests/test_shouts.sh tests/test_leaves.sh tests/test_leaves_loudly.sh && rm tests/*.old}
  all/green:
    write: {src/shout.sh: tr a-z A-Z, src/bye.sh: 'echo "Bye, $1" | if [ "$2" ]; then sh src/shout.sh; else cat; fi'}
  refactor:
    - run: echo '## Delivered' >> "$(grep -o 'docs/features/[a-z0-9-]*\.md' | head -n 1)"
    - write: {src/shout.sh: "tr '[:lower:]' '[:upper:]'"}
answers:
  approve-delivery: [{send_back: Shout in any alphabet., to: roadmap}, approve]
expect:
  route: [roadmap, roadmap, all/red, refactor, approve-delivery, roadmap, refactor, approve-delivery]
  steps:
    roadmap: {outcome: completed, failure: "did not: `test_leaves_loudly`"}
  files: {src/shout.sh: {contains: upper}}
