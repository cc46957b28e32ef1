# The default stages, and a roadmap of two steps side by side and a third that needs both.
pipeline: feature
request: Let me shout a greeting, and say goodbye, loudly too
start: empty
files:
  wave.yaml: |
    project: {test_command: sh tests/run.sh}
  src/greet.sh: echo "Hello, $1"
  tests/test_greets.sh: test "$(sh src/greet.sh Ada)" = "Hello, Ada"
  tests/run.sh: |
    status=0 number=0
    echo "1..$(ls tests/test_*.sh | wc -l)"
    for file in tests/test_*.sh; do
      number=$((number + 1)) name=$(basename "$file" .sh)
      if grep -q '^# wave:pending' "$file"; then echo "ok $number - $name # SKIP"
      elif sh "$file"; then echo "ok $number - $name"
      else echo "not ok $number - $name"; status=1; fi
    done
    exit $status

steps:
  discuss:
    run: &narrate |
      mkdir -p docs/features
      echo "## $WAVE_STEP" >> "$(grep -o 'docs/features/[a-z0-9-]*\.md' | head -n 1)"
    write:
      .wave/output/stories.json: |
        {"stories": [
          {"id": "shout", "as_a": "caller", "i_want": "to shout", "so_that": "I am heard", "criteria": ["Ada gives HELLO, ADA"],
           "command": "sh src/greet.sh Bo | sh src/shout.sh", "shows": "HELLO, BO"},
          {"id": "leave", "as_a": "caller", "i_want": "to say goodbye", "so_that": "I can go", "criteria": ["Ada gives Bye, Ada"],
           "command": "sh src/bye.sh Bo --loud", "shows": "BYE, BO"}],
         "out_of_scope": ["Whispering"], "questions": []}
  design:
    run: *narrate
    write:
      .wave/output/design.json: |
        {"approach": "Two scripts", "decisions": [], "questions": [], "components": [
          {"name": "shout", "change": "new", "files": ["src/shout.sh"], "interface": "A filter", "reuse": "Nothing filters"},
          {"name": "bye", "change": "new", "files": ["src/bye.sh"], "interface": "NAME [--loud]", "reuse": "greet only greets"}]}
  devops:
    run: *narrate
    write:
      .wave/output/operations.json: |
        {"environments": ["sh"], "ci_changes": [], "release": "Merge", "rollback": "Revert", "monitoring": "None", "questions": []}
  distill:
    run: *narrate
    write:
      tests/test_shouts.sh: |
        # wave:pending
        # test_shouts
        test "$(echo Hello, Ada | sh src/shout.sh)" = "HELLO, ADA"
      tests/test_leaves.sh: |
        # wave:pending
        # test_leaves
        test "$(sh src/bye.sh Ada)" = "Bye, Ada"
      tests/test_leaves_loudly.sh: |
        # wave:pending
        # test_leaves_loudly
        test "$(sh src/bye.sh Ada --loud)" = "BYE, ADA"
      .wave/output/acceptance.json: |
        {"questions": [], "scenarios": [
          {"story": "shout", "test": "test_shouts", "file": "tests/test_shouts.sh", "kind": "normal", "given": "A greeting", "when": "shouted", "then": "capitals"},
          {"story": "leave", "test": "test_leaves", "file": "tests/test_leaves.sh", "kind": "normal", "given": "Ada", "when": "leaving", "then": "Bye, Ada"},
          {"story": "leave", "test": "test_leaves_loudly", "file": "tests/test_leaves_loudly.sh", "kind": "edge", "given": "Ada", "when": "loud", "then": "BYE, ADA"}]}
  roadmap:
    write:
      .wave/output/roadmap.json: |
        {"built": [], "refactoring": {"goal": "One way to be loud", "files": ["src/shout.sh", "src/bye.sh"]}, "steps": [
          {"id": "shout", "name": "Shout", "needs": [], "criteria": ["Capitals"], "tests": ["test_shouts"],
           "test_files": ["tests/test_shouts.sh"], "files": ["src/shout.sh"]},
          {"id": "bye", "name": "Say goodbye", "needs": [], "criteria": ["Bye, Ada"], "tests": ["test_leaves"],
           "test_files": ["tests/test_leaves.sh"], "files": ["src/bye.sh"]},
          {"id": "loud", "name": "Shout goodbye", "needs": ["shout", "bye"], "criteria": ["BYE, ADA"], "tests": ["test_leaves_loudly"],
           "test_files": ["tests/test_leaves_loudly.sh"], "files": ["src/bye.sh"]}]}
  shout/red: {run: sed -i.old 1d tests/test_shouts.sh && rm tests/test_shouts.sh.old}
  shout/green: {write: {src/shout.sh: tr a-z A-Z}}
  bye/red: {run: sed -i.old 1d tests/test_leaves.sh && rm tests/test_leaves.sh.old}
  bye/green: {write: {src/bye.sh: 'echo "Bye, $1"'}}
  loud/red: {run: sed -i.old 1d tests/test_leaves_loudly.sh && rm tests/test_leaves_loudly.sh.old}
  loud/green: {write: {src/bye.sh: 'echo "Bye, $1" | if [ "$2" ]; then tr a-z A-Z; else cat; fi'}}
  refactor:
    run: *narrate
    write: {src/bye.sh: 'echo "Bye, $1" | if [ "$2" ]; then sh src/shout.sh; else cat; fi'}

  discuss.review: &good {pass: Good.}
  design.review: *good
  devops.review: *good
  distill.review: *good
  roadmap.review: *good
  red.review: *good
  green.review: *good
  refactor.review: *good

answers:
  approve-stories: approve
  approve-design: approve
  approve-operations: approve
  approve-tests: approve
  approve-delivery: approve

expect:
  route: [discuss, approve-stories, design, approve-design, devops, approve-operations, distill, approve-tests,
          roadmap, [shout/green, bye/green], loud/red, loud/green, refactor, approve-delivery]
  files:
    src/shout.sh: {contains: tr}
    src/bye.sh: {contains: sh src/shout.sh}
    src/greet.sh: unchanged
    tests/test_leaves_loudly.sh: {lacks: pending}
  artifacts:
    refactor/narrative: {contains: "## discuss\n## design\n## devops\n## distill\n## refactor"}
