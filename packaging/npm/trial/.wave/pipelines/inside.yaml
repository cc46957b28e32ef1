steps:
  - {id: make, persona: craftsman, exec: {source: Post a decision.}}
