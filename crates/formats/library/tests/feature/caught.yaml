# Each maker first makes a slip that its reviewer lets through, and the engine does not.
extends: success.yaml
steps:
  design:
    - run: echo '## design' > "$(grep -o 'docs/features/[a-z0-9-]*\.md' | head -n 1)"
      write:
        .wave/output/design.json: |
          {"approach": "One script", "decisions": [], "questions": [], "components": [
            {"name": "bye", "change": "new", "files": ["src/bye.sh"], "interface": "NAME [--loud]", "reuse": "greet only greets"}]}
    - run: |
        from=$(grep -o 'git show [^`]*') && { $from; echo '## design'; } > "${from#*:}"
  distill:
    - run: &narrate |
        mkdir -p docs/features
        echo "## $WAVE_STEP" >> "$(grep -o 'docs/features/[a-z0-9-]*\.md' | head -n 1)"
      write:
        .wave/output/acceptance.json: |
          {"questions": [], "scenarios": [
            {"story": "shout", "test": "test_shouts", "file": "tests/test_shouts.sh", "kind": "normal", "given": "A", "when": "B", "then": "C"}]}
    - write:
        .wave/output/acceptance.json: |
          {"questions": [], "scenarios": [
            {"story": "shout", "test": "test_shouts", "file": "tests/test_shouts.sh", "kind": "normal", "given": "A", "when": "B", "then": "C"},
            {"story": "leave", "test": "test_leaves", "file": "tests/test_leaves.sh", "kind": "normal", "given": "A", "when": "B", "then": "C"}]}
    - write:
        tests/test_shouts.sh: |
          # wave:pending
          # test_shouts
          test "$(echo Hello, Ada | sh src/shout.sh)" = "HELLO, ADA"
        tests/test_leaves.sh: |
          # wave:pending
          # test_leaves
          test "$(sh src/bye.sh Ada)" = "Bye, Ada"
  roadmap:
    - write:
        .wave/output/roadmap.json: |
          {"built": [], "refactoring": {"goal": "Tidy", "files": ["src/bye.sh"]}, "steps": [
            {"id": "all", "name": "All", "needs": [], "criteria": ["Both"], "tests": ["test_shouts"],
             "test_files": ["tests/test_shouts.sh", "tests/test_leaves.sh"], "files": ["src/shout.sh", "src/bye.sh"]}]}
    - write:
        .wave/output/roadmap.json: |
          {"built": [], "refactoring": {"goal": "Tidy", "files": ["src/bye.sh"]}, "steps": [
            {"id": "all", "name": "All", "needs": [], "criteria": ["Both"], "tests": ["test_shouts", "test_leaves", "test_invented"],
             "test_files": ["tests/test_shouts.sh", "tests/test_leaves.sh"], "files": ["src/shout.sh", "src/bye.sh"]}]}
    - write:
        .wave/output/roadmap.json: |
          {"built": [], "refactoring": {"goal": "Tidy", "files": ["src/bye.sh"]}, "steps": [
            {"id": "all", "name": "All", "needs": [], "criteria": ["Both"], "tests": ["test_shouts", "test_leaves"],
             "test_files": ["tests/test_shouts.sh", "tests/test_leaves.sh"], "files": ["src/shout.sh", "src/bye.sh"]}]}
  all/red:
    - run: sed -i.old '1d; s/^test .*/true/' tests/test_shouts.sh && rm tests/test_shouts.sh.old
    - say: It is right as it is.
    - run: sed -i.old 1d tests/test_leaves.sh && rm tests/test_leaves.sh.old
      write:
        tests/test_shouts.sh: |
          # test_shouts
          test "$(echo Hello, Ada | sh src/shout.sh)" = "HELLO, ADA"
  all/green:
    - write: {src/shout.sh: tr a-z A-Z, src/bye.sh: 'echo "Bye, $1"', src/greet.sh: 'echo "Hello, $1" # Tidied'}
    - say: I have left greet.sh alone.
  refactor:
    - run: *narrate
    - write: {src/bye.sh: 'echo "Bye, $1" | if [ "$2" ]; then sh src/shout.sh; else cat; fi'}
expect:
  steps:
    design: {outcome: completed, attempts: 2, failure: may only grow at its end}
    distill: {outcome: completed, attempts: 3, failure: "These are not: leave"}
    roadmap: {outcome: completed, attempts: 3, failure: "These are not: test_invented"}
    all/red: {outcome: completed, failure: the new tests must fail}
    all/green: {outcome: completed, attempts: 2, failure: "`src/greet.sh` is outside this step's write scope"}
    refactor: {outcome: completed, attempts: 2, failure: "must show `BYE, BO`"}
  files: {src/greet.sh: unchanged}
