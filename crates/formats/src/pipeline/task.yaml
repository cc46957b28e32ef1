# The last step is given its persona and its check when the task is run.
metadata:
  name: do
  description: Look at the code, then make the change

steps:
  - id: look
    persona: navigator
    exec:
      source: |
        Someone else is about to carry out the task below. Find the code and the tests that it
        concerns, and answer with short notes for them: the files, what to change in each, and any trap.

        The task:
        {{ input }}
    output_artifacts:
      - {name: notes, source: stdout, type: markdown}
    retry:
      max_attempts: 2

  - id: change
    dependencies: [look]
    exec:
      source: |
        Carry out the task below. Notes from a first look at the code are in {{ artifacts.look.notes }}.
        If the project has tests, cover your change and leave them all passing. End with a short
        account of what you did.

        The task:
        {{ input }}
    output_artifacts:
      - {name: summary, source: stdout, type: markdown}
    retry:
      max_attempts: 3
