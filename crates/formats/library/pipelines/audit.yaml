# wave run audit ["the part to look at"]
metadata:
  name: audit
  description: Model the threats to this code, then follow each through it

personas:
  security-analyst: &reader
    description: >-
      You audit the owner's code for security faults. A fault is a path from what an attacker controls to harm,
      which you have followed line by line. Never copy a secret's value into your own words.
    permissions: {allowed_tools: [Read, Glob, Grep, Bash]}
    write: []
  sceptic:
    <<: *reader
    description: You judge an audit by reading the code that it cites. Refuse for faults, not for taste.

steps:
  - id: model
    persona: security-analyst
    exec:
      source: |
        Before anyone looks for bugs, write this project's threat model. Read its entry points, its
        configuration and how it is deployed. List the threats that fit it, the gravest first,
        and none that would fit any project.

        What to concentrate on, if anything:
        {{ input }}
    output_artifacts:
      - {name: model, path: .wave/output/model.json, type: json, contract: contracts/audit/model.schema.json}
    retry: {max_attempts: 2}

  - id: probe
    persona: security-analyst
    dependencies: [model]
    iterate: {mode: parallel, max_concurrent: 4, over: "{{ model.out.model.threats }}"}
    exec:
      source: |
        Follow this one threat through the code, from its entry to the harm:
        {{ item }}

        The whole model is in {{ artifacts.model.model }}. For each fault, give the input that triggers it
        and the remedy. If something stops the attack, name it in the summary and report no finding.
    output_artifacts: &findings
      - {name: findings, path: .wave/output/findings.json, type: json, contract: contracts/findings.schema.json}
    handover: {contract: {type: findings}}
    retry: {max_attempts: 3}

  - id: report
    persona: security-analyst
    dependencies: [model, probe]
    exec:
      source: |
        Each threat in {{ artifacts.model.model }} has been followed, in order, with these results:
        {{ probe.output }}

        Try to disprove each finding against the code. Keep those that stand, and merge duplicates.
        In the summary, say in a line for each threat what it is and whether it is open, then what was not examined.
        Add the key `covered`: the ids of the threats that the summary accounts for.
    output_artifacts: *findings
    handover:
      contracts:
        - {type: findings, report: report}
        - {type: coverage, every: "model.model.threats[*].id", named_by: "report.findings.covered[*]"}
    review:
      persona: sceptic
      criteria:
        - Each finding can be reached by its attacker, and its severity fits its harm.
        - No threat is called closed without naming what closes it.
    retry: {max_attempts: 3}

  - id: accept
    dependencies: [report]
    gate: {type: approval, prompt: "Accept this audit?\n\n{{ report.out.report }}"}

pipeline_outputs:
  report: {step: report, artifact: report}
  findings: {step: report, artifact: findings}
