kind: WavePipeline
metadata:
  name: fix
steps:
  - id: plan
    persona: navigator
    adapter: local
    output_artifacts:
      - name: plan
        path: .wave/output/plan.md
    handover:
      contract:
        type: non_empty_file

  - id: implement
    persona: implementer
    adapter: local
    dependencies: [plan]
    permissions:
      deny: ["Write(tests/*)"]
    retry:
      max_attempts: 2
      base_delay: 0s
    handover:
      contract:
        type: test_suite
        command: "{{ project.test_command }}"
