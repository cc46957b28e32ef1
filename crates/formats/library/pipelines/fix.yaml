# wave run fix "what is wrong"
metadata:
  name: fix
  description: Reproduce a bug, capture it in a failing test, fix it, and review the fix
needs_request: true

personas:
  investigator:
    description: You find causes by experiment, and keep what you saw apart from what you infer.
    permissions: &tools {allowed_tools: [Read, Glob, Grep, Bash]}
    write: []
  test-author:
    description: You write tests that check behaviour, in the style of those around them.
    permissions: *tools
    # Rust keeps tests beside the code.
    write: ["**/tests/", "**/test/", "**/spec/", "**/__tests__/", "**/testdata/", "**/tests.py",
            "**/e2e/", "**/fixtures/", "**/__mocks__/", "**/__snapshots__/", "**/test.*", "*-test.*",
            "test_*.*", "*_test.*", "*.test.*", "*_spec.*", "*.spec.*", "*.rs"]
  mender:
    description: You remove a cause with the smallest change that fits the code around it.
    permissions: *tools
    write: ["**"] # Narrowed by `confine_to`.
  sceptic:
    description: You judge work by reading and running it, never by its author's account. Refuse for faults, not for taste.
    permissions: *tools
    write: []

steps:
  - id: reproduce
    persona: investigator
    exec:
      source: |
        Make the problem below happen, then follow it to the line that causes it. Do not fix it.
        Report the command that shows it, what that printed, what it should print, and the cause.
        Under `files`, list each source file that the fix must change or add, by its path from the project's root,
        and no tests. The fix can change no other.
        If the code already does what is asked, set `reproduced` to false and list the files that you read.

        The problem:
        {{ input }}
    output_artifacts:
      - {name: diagnosis, path: .wave/output/diagnosis.json, type: json, contract: contracts/fix/diagnosis.schema.json}
    handover:
      contract: # With nothing to fix, the run ends here.
        type: json_schema
        schema: '{"properties": {"reproduced": {"const": true}}, "errorMessage": "the problem did not show"}'
        on_failure: rejected
    retry: {max_attempts: 2}

  - id: test
    persona: test-author
    dependencies: [reproduce]
    exec:
      source: |
        Add one test that fails because of the problem below, and will pass once it is fixed.
        The diagnosis is in {{ artifacts.reproduce.diagnosis }}. Add one even if an old test fails too.
        Use only functions that exist now. Run it and read why it fails.
        Change nothing but tests: someone else makes the fix.

        The problem:
        {{ input }}
    handover:
      contract: {type: test_suite, command: "{{ project.contract_test_command }}", phase: red}
    review:
      persona: sceptic
      criteria:
        - This step only adds a test, which is meant to fail. The fix comes later.
        - The test fails because of the problem in the request, and any correct fix would pass it.
        - Nothing but tests changed.
    retry: {max_attempts: 3}

  - id: fix
    persona: mender
    dependencies: [reproduce, test]
    confine_to: "{{ reproduce.out.diagnosis.files }}"
    exec:
      source: |
        Fix the problem below at its cause. The diagnosis is in {{ artifacts.reproduce.diagnosis }},
        and the latest commits add a test that fails because of it. That test is locked.

        The problem:
        {{ input }}
    handover:
      contract: {type: test_suite, command: "{{ project.contract_test_command }}", phase: green}
    review:
      persona: sceptic
      criteria:
        - The cause is gone. Try an input that the new test does not use.
        - Nothing is special-cased to a test, and no error is swallowed.
        - Every changed line is needed for the fix.
    retry: {max_attempts: 3}

  - id: ship
    dependencies: [fix]
    gate:
      type: approval
      prompt: "The cause was: {{ reproduce.out.diagnosis.cause }}\nShip the fix?"
