# wave run docs ["what to document or check"]
metadata:
  name: docs
  description: Correct the documentation where it disagrees with the code

personas:
  surveyor:
    description: You compare what documentation says with what the code does, by running it where you can.
    permissions: &tools {allowed_tools: [Read, Glob, Grep, Bash]}
    write: []
  technical-writer:
    description: You write for a capable reader who is new to the project. State the present, plainly, and each fact once.
    write: [docs/, doc/, "*.md", "*.mdx", "*.rst", "*.adoc", "**/README"]
    permissions:
      <<: *tools
      # Instructions to agents, and tests' data, are not documentation.
      deny: [Write(**/CLAUDE.md), Write(**/AGENTS.md), Write(**/GEMINI.md),
             Write(**/tests/**), Write(**/test/**), Write(**/testdata/**)]
  sceptic:
    description: You judge work by reading and running it, never by its author's account. Refuse for faults, not for taste.
    permissions: *tools
    write: []

steps:
  - id: survey
    persona: surveyor
    exec:
      source: |
        Find what the documentation gets wrong, and what a user needs that it leaves out. Try its commands
        and examples. For a wrong statement, name its line. For a gap, name the line of code that is not described.

        What to concentrate on, if anything:
        {{ input }}
    output_artifacts:
      - {name: gaps, path: .wave/output/gaps.json, type: json, contract: contracts/findings.schema.json}
    handover:
      contracts:
        - {type: findings}
        # With nothing to correct, the run ends here.
        - type: json_schema
          schema: '{"properties": {"findings": {"minItems": 1}}, "errorMessage": "nothing was found to correct"}'
          on_failure: rejected
    retry: {max_attempts: 3}

  - id: write
    persona: technical-writer
    dependencies: [survey]
    exec:
      source: |
        Put right each finding in {{ artifacts.survey.gaps }}. Edit the page where a reader would look, in its
        own style, before you add one. Run every example that you write. Describe the code as it is.

        The request, if any:
        {{ input }}
    handover: {contract: {type: source_diff}}
    review:
      persona: sceptic
      criteria:
        - Each new statement is true of the code, and each new example runs as shown.
        - No fact that is still true was lost, and each link leads somewhere.
    retry: {max_attempts: 3}

  - id: ship
    dependencies: [write]
    gate: {type: approval, prompt: Ship these changes to the documentation?}
