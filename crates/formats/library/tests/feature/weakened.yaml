# The first roadmap has a cycle. Then an acceptance test is weakened as it is switched on, and that is held.
extends: success.yaml
flags: [--stage, distill]
steps:
  roadmap:
    - write:
        .wave/output/roadmap.json: |
          {"built": [], "refactoring": {"goal": "Tidy", "files": ["src/bye.sh"]}, "steps": [
            {"id": "shout", "name": "Shout", "needs": ["bye"], "criteria": ["Capitals"], "tests": ["test_shouts"],
             "test_files": ["tests/test_shouts.sh"], "files": ["src/shout.sh"]},
            {"id": "bye", "name": "Leave", "needs": ["shout"], "criteria": ["Bye"], "tests": ["test_leaves", "test_leaves_loudly"],
             "test_files": ["tests/test_leaves.sh", "tests/test_leaves_loudly.sh"], "files": ["src/bye.sh"]}]}
    - write:
        .wave/output/roadmap.json: |
          {"built": [], "refactoring": {"goal": "Tidy", "files": ["src/bye.sh"]}, "steps": [
            {"id": "all", "name": "All", "needs": [], "criteria": ["All"], "tests": ["test_shouts", "test_leaves", "test_leaves_loudly"],
             "test_files": ["tests/test_shouts.sh", "tests/test_leaves.sh", "tests/test_leaves_loudly.sh"], "files": ["src/shout.sh", "src/bye.sh"]}]}
  all/red: {run: "sed -i.old '/wave:pending/d; /--loud/s/.*/true/' tests/test_shouts.sh tests/test_leaves* && rm tests/*.old"}
  all/green: {write: {src/shout.sh: tr a-z A-Z, src/bye.sh: 'echo "Bye, $1"'}}
answers:
  approve-delivery: reject
expect:
  result: rejected
  steps:
    roadmap: {outcome: completed, attempts: 2, failure: "an earlier `roadmap.roadmap.steps[*].id`. These are not: bye"}
  held: [all/red]
