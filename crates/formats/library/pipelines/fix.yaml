# wave run fix "what is wrong, or what you want"
kind: WavePipeline
metadata:
  name: fix
  description: Plan a change, make it until the tests pass, and review it

personas:
  navigator: {}
  craftsman: {permissions: {allowed_tools: ["*"]}}
  auditor: {}

steps:
  - id: plan
    persona: navigator
    exec:
      source: |
        Plan the smallest change that meets the request below. Read the code and the tests that it
        concerns first. Give the cause or the approach as `summary`, and the edits to make, each
        naming its file, as `steps`.

        The request:
        {{ input }}
    output_artifacts:
      - name: plan
        path: .wave/output/plan.json
        type: json
        contract: contracts/fix/plan.schema.json
    retry:
      max_attempts: 2

  - id: implement
    persona: craftsman
    dependencies: [plan]
    exec:
      source: |
        Make the change that the request below asks for, following the plan in
        {{ artifacts.plan.plan }}. If no test covers the change, add one.
        `{{ project.test_command }}` must pass when you finish.

        The request:
        {{ input }}
    handover:
      contract:
        type: test_suite
        command: "{{ project.test_command }}"
    retry:
      max_attempts: 3

  - id: review
    persona: auditor
    dependencies: [plan, implement]
    exec:
      source: |
        The request below has just been implemented from the plan in {{ artifacts.plan.plan }};
        `git log -p` shows the change. Write a short review in Markdown: whether the change meets
        the request, whether a test proves it, and anything a person should check before merging.

        The request:
        {{ input }}
    output_artifacts:
      - name: review
        path: .wave/output/review.md
        type: markdown
    handover:
      contract:
        type: non_empty_file
