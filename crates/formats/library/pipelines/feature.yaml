# wave run feature "what you want" [--stage STAGE] [--with spike] [--rigor LEVEL]
metadata:
  name: feature
  description: Take a feature from an idea to tested code in stages, each reviewed and then read by you
needs_request: true

stages:
  order: [discover, diverge, discuss, spike, design, devops, distill, deliver]
  default: discuss
  optional: [spike]
rigor: standard

personas:
  product-owner: &writer
    system_prompt_file: .wave/personas/feature/maker.md
    permissions: {allowed_tools: [Read, Glob, Grep, Write, Edit, "Bash(git log*)", "Bash(git show*)", "Bash(ls *)"]}
    write: [docs/features/]
  architect: *writer
  prober:
    <<: *writer
    permissions: &tools {allowed_tools: [Read, Glob, Grep, Write, Edit, Bash]}
  acceptance-designer:
    system_prompt_file: .wave/personas/feature/maker.md
    permissions: *tools
    write: &tests
      ["**/{test,tests,t,spec,e2e,testdata,fixtures,__tests__}/*", "test_*", "*_test.*", "*_spec.*", "*.test.*", "*.spec.*"]
  planner:
    description: You split a feature into steps. Read the code first, and what earlier stages left in .wave/output/*.json.
    permissions: {allowed_tools: [Read, Glob, Grep, Write, Edit]}
    write: []
  tester:
    system_prompt_file: .wave/personas/feature/crafter.md
    permissions: *tools
    write: *tests
  crafter:
    system_prompt_file: .wave/personas/feature/crafter.md
    permissions: *tools
  product-reviewer: &reviewer
    system_prompt_file: .wave/personas/feature/reviewer.md
    permissions: {allowed_tools: [Read, Glob, Grep, "Bash(git log*)", "Bash(git show*)", "Bash(git diff*)"]}
    write: []
  design-reviewer: *reviewer
  test-reviewer: *reviewer
  code-reviewer: *reviewer

steps:
  - id: discover
    stage: discover
    persona: product-owner
    exec: {source_path: .wave/prompts/feature/discover.md}
    output_artifacts:
      - {name: discovery, path: .wave/output/discovery.json, contract: contracts/feature/discovery.schema.json}
      - &narrative {name: narrative, path: "docs/features/{{ input_slug }}.md", type: markdown}
    confine_to: &only-the-narrative '["docs/features/{{ input_slug }}.md"]'
    handover: {contract: &narrated {type: source_diff, glob: "docs/features/*.md", append_only: true}}
    retry: &retry {max_attempts: 3, base_delay: 10ms, no_escalate: true}
    review:
      persona: product-reviewer
      criteria:
        - Each piece of evidence is really in the source that it names, and no assumption passes for evidence.
        - The recommendation follows from the evidence.
  - id: approve-discovery
    stage: discover
    dependencies: [discover]
    gate:
      type: approval
      message: "Is this problem worth solving? Open questions: {{ discover.out.discovery.questions }}"

  - id: diverge
    stage: diverge
    dependencies: [approve-discovery]
    persona: product-owner
    exec: {source_path: .wave/prompts/feature/diverge.md}
    output_artifacts:
      - {name: options, path: .wave/output/options.json, contract: contracts/feature/options.schema.json}
      - *narrative
    confine_to: *only-the-narrative
    handover: {contract: *narrated}
    retry: *retry
    review:
      persona: product-reviewer
      criteria:
        - The options differ in kind, and none is there only to lose.
        - The recommendation follows from the scores, and the case against it is a serious one.
  - id: approve-direction
    stage: diverge
    dependencies: [diverge]
    gate:
      type: approval
      message: "Go this way? Open questions: {{ diverge.out.options.questions }}"

  - id: discuss
    stage: discuss
    dependencies: [approve-direction]
    persona: product-owner
    exec: {source_path: .wave/prompts/feature/discuss.md}
    output_artifacts:
      - {name: stories, path: .wave/output/stories.json, contract: contracts/feature/stories.schema.json}
      - *narrative
    confine_to: *only-the-narrative
    handover: {contract: *narrated}
    retry: *retry
    review:
      persona: product-reviewer
      criteria:
        - The stories meet all of the request, and add nothing to it.
        - Each criterion has concrete values, so that a test could fail it.
        - Each demo uses the product, makes its own input, and could not show its text without the feature.
  - id: approve-stories
    stage: discuss
    dependencies: [discuss]
    gate:
      type: approval
      message: "Are these the stories to build? Open questions: {{ discuss.out.stories.questions }}"

  - id: spike
    stage: spike
    dependencies: [approve-stories]
    persona: prober
    exec: {source_path: .wave/prompts/feature/spike.md}
    output_artifacts:
      - {name: findings, path: .wave/output/findings.json, contract: contracts/feature/findings.schema.json}
      - *narrative
    confine_to: *only-the-narrative
    handover: {contract: *narrated}
    retry: *retry
    review:
      persona: design-reviewer
      criteria: The probe could have proved the assumption false, and the result claims no more than was observed.
  - id: approve-findings
    stage: spike
    dependencies: [spike]
    gate:
      type: approval
      message: "Go on, given these findings? Open questions: {{ spike.out.findings.questions }}"

  - id: design
    stage: design
    dependencies: [approve-findings]
    persona: architect
    exec: {source_path: .wave/prompts/feature/design.md}
    output_artifacts:
      - {name: design, path: .wave/output/design.json, contract: contracts/feature/design.schema.json}
      - *narrative
    confine_to: *only-the-narrative
    handover: {contract: *narrated}
    retry: *retry
    review:
      persona: design-reviewer
      criteria:
        - Every story can be built with these components, and each component serves a story.
        - Each story's demo would work exactly as it is written.
        - No new component repeats what the code has. Search for it.
        - The interfaces are exact enough to write tests against.
  - id: approve-design
    stage: design
    dependencies: [design]
    gate:
      type: approval
      message: "Build it this way? Open questions: {{ design.out.design.questions }}"

  - id: devops
    stage: devops
    dependencies: [approve-design]
    persona: architect
    exec: {source_path: .wave/prompts/feature/devops.md}
    output_artifacts:
      - {name: operations, path: .wave/output/operations.json, contract: contracts/feature/operations.schema.json}
      - *narrative
    confine_to: *only-the-narrative
    handover: {contract: *narrated}
    retry: *retry
    review:
      persona: design-reviewer
      criteria:
        - The plan agrees with the project's real CI and deployment files, and is no larger than the change needs.
        - The rollback would work, with any data that the feature has written.
  - id: approve-operations
    stage: devops
    dependencies: [devops]
    gate:
      type: approval
      message: "Ship and run it this way? Open questions: {{ devops.out.operations.questions }}"

  - id: distill
    stage: distill
    dependencies: [approve-operations]
    persona: acceptance-designer
    exec: {source_path: .wave/prompts/feature/distill.md}
    output_artifacts:
      - {name: acceptance, path: .wave/output/acceptance.json, contract: contracts/feature/acceptance.schema.json}
      - *narrative
    handover:
      contracts:
        - *narrated
        - {type: coverage, stage: discuss, every: "discuss.stories.stories[*].id", named_by: "distill.acceptance.scenarios[*].story"}
        - {type: coverage, every: "distill.acceptance.scenarios[*].test", glob: "**", exclude: [docs/features/**]}
        - &suite {type: test_suite, command: "{{ project.test_command }}"}
    retry: *retry
    review:
      persona: test-reviewer
      criteria:
        - Every criterion of every story has a test that would fail if it were not met.
        - The tests use the public interface that the design gives, and mock only what is outside the product.
        - Deleting the lines that hold `wave:pending`, and nothing else, switches on each test that fails today.
        - The stories, the design and the tests do not contradict each other.
  - id: approve-tests
    stage: distill
    dependencies: [distill]
    gate:
      type: approval
      message: "Is the feature done when these tests pass? Open questions: {{ distill.out.acceptance.questions }}"

  - id: roadmap
    stage: deliver
    dependencies: [approve-tests]
    persona: planner
    exec: {source_path: .wave/prompts/feature/roadmap.md}
    output_artifacts:
      - {name: roadmap, path: .wave/output/roadmap.json, contract: contracts/feature/roadmap.schema.json}
    handover:
      contracts:
        - type: coverage
          stage: distill
          every: &accepted "distill.acceptance.scenarios[*].test"
          named_by: [&planned "roadmap.roadmap.steps[*].tests[*]", "roadmap.roadmap.built[*]"]
        - {type: coverage, stage: distill, every: *planned, named_by: *accepted}
        - {type: coverage, every: "roadmap.roadmap.steps[*].needs[*]", named_by: "roadmap.roadmap.steps[*].id", earlier: true}
        - {<<: *suite, stage: distill, expected_tests: "{{ roadmap.out.roadmap.built }}"}
    retry: *retry
    review:
      persona: design-reviewer
      criteria:
        - Each step's tests can pass with only its files and the steps that it needs.
        - Once the steps that it needs are built in the obvious way, one of each step's tests would still fail.
        - Steps that share a file are ordered by `needs`.
        - No step names a directory, or a file that it has no reason to change.

  - id: build
    stage: deliver
    dependencies: [roadmap]
    strategy:
      type: matrix
      items_source: roadmap/.wave/output/roadmap.json
      item_key: steps
      item_id_key: id
      dependency_key: needs
    loop:
      max_iterations: 1
      steps:
        - id: red
          persona: tester
          exec: {source_path: .wave/prompts/feature/red.md}
          confine_to: "{{ item.test_files }}"
          handover:
            contracts:
              - &only-unmarked {type: source_diff, pending_mark: "wave:pending"}
              - {<<: *suite, phase: red}
          retry: *retry
          review:
            persona: test-reviewer
            criteria:
              - The step's tests now run, and fail because the behaviour is missing, not through a slip in them.
              - No assertion of an acceptance test is weaker than it was.
        - id: green
          persona: crafter
          exec: {source_path: .wave/prompts/feature/green.md}
          permissions: {deny: ["Write(docs/features/*)"]}
          confine_to: "{{ item.files }}"
          handover:
            contracts: [*only-unmarked, {<<: *suite, phase: green, expected_tests: "{{ item.tests }}"}]
          retry: *retry
          review:
            persona: code-reviewer
            criteria:
              - The code does what the tests describe for any input, not just for theirs.
              - What it adds is called from the product, and this step needs all of it.

  - id: refactor
    stage: deliver
    dependencies: [roadmap, build]
    persona: crafter
    exec: {source_path: .wave/prompts/feature/refactor.md}
    output_artifacts: [*narrative]
    confine_to: "{{ roadmap.out.roadmap.refactoring.files }}"
    handover:
      contracts:
        - *narrated
        - *only-unmarked
        - {<<: *suite, expected_tests: "{{ roadmap.out.roadmap.built }}"}
        - {type: demo, stage: discuss, demos: "{{ discuss.out.stories.stories }}"}
        - {type: mutation, rigor: exhaustive, threshold: 80}
        - type: agent_review
          persona: code-reviewer
          criteria:
            - Judge the whole feature, not only the diff below. `.wave/output/roadmap.json` names its files.
            - It meets the request and every story, follows the design, and leaves no test pending.
            - No test proves nothing, as one does that has no assertion, repeats the code's logic or mocks its subject.
        - type: agent_review
          rigor: thorough
          persona: test-reviewer
          criteria:
            - Judge the whole feature, not only the diff below. `.wave/output/roadmap.json` names its files.
            - No input breaks it. Think through empty, huge, malformed and hostile ones, and failures half way.
    retry: *retry
  - id: approve-delivery
    stage: deliver
    dependencies: [refactor]
    gate: {type: approval, message: "Accept the feature?"}
