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
    handover:
      contract:
        type: test_suite
        command: "{{ project.test_command }}"
