apiVersion: v1
kind: WaveManifest
metadata:
  name: leap
project:
  test_command: sh tests/run.sh
adapters:
  local:
    script: .wave/scenes.yaml
