# wave run tests ["the code to cover"]
metadata:
  name: tests
  description: Find behaviour that no test checks, and add tests for it

personas:
  surveyor:
    description: You find what could break without any test noticing.
    permissions: &tools {allowed_tools: [Read, Glob, Grep, Bash]}
    write: []
  test-author:
    description: You write tests that check behaviour, in the style of those around them.
    permissions: *tools
    # Rust keeps tests beside the code.
    write: ["**/tests/", "**/test/", "**/spec/", "**/__tests__/", "**/testdata/", "**/tests.py",
            "**/e2e/", "**/fixtures/", "**/__mocks__/", "**/__snapshots__/", "**/test.*", "*-test.*",
            "test_*.*", "*_test.*", "*.test.*", "*_spec.*", "*.spec.*", "*.rs"]
  sceptic:
    description: You judge work by reading and running it, never by its author's account. Refuse for faults, not for taste.
    permissions: *tools
    write: []

steps:
  - id: survey
    persona: surveyor
    exec:
      source: |
        Read the code and its tests. Find up to ten lines of the code that could be wrong while
        `{{ project.contract_test_command }}` still passes, and whose failure would matter most.
        For each, give the input to try and the right result.

        What to concentrate on, if anything:
        {{ input }}
    output_artifacts:
      - {name: gaps, path: .wave/output/gaps.json, type: json, contract: contracts/findings.schema.json}
    handover:
      contracts:
        - {type: findings}
        # With no gap, the run ends here.
        - type: json_schema
          schema: '{"properties": {"findings": {"minItems": 1}}, "errorMessage": "no gap was found"}'
          on_failure: rejected
    retry: {max_attempts: 3}

  - id: write
    persona: test-author
    dependencies: [survey]
    exec:
      source: |
        Add a test for each gap in {{ artifacts.survey.gaps }}, where
        `{{ project.contract_test_command }}` runs it. See each fail with its line broken, then
        put the line back. Change nothing but tests. Where the code is wrong, write no test that
        expects the wrong result: report the bug in your final message, after the gaps that you closed.
    output_artifacts: [{name: account, source: stdout, type: markdown}]
    handover:
      contracts:
        - {type: source_diff}
        - {type: test_suite, command: "{{ project.contract_test_command }}", adds_tests: true}
    review:
      persona: sceptic
      criteria:
        - Nothing but tests changed, and no old test was weakened.
        - Each new test fails when the code that it covers is broken. Break some, and see.
        - None depends on time, order, the network or a private detail of the code.
    retry: {max_attempts: 3}

  - id: ship
    dependencies: [write]
    gate: {type: approval, prompt: "Ship these tests? Their author says:\n\n{{ write.out.account }}"}
