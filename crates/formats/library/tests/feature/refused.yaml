# The stories' reviewer refuses once, and the design's twice. Then a person must decide, and nothing is built.
extends: success.yaml
flags: [--rigor, lean]
steps:
  discuss.review: [{refuse: No story covers an empty name.}, {pass: Good.}]
  design.review: {refuse: greet.sh could say goodbye.}
expect:
  result: waiting
  route: [discuss, discuss, approve-stories, design, design]
  steps:
    discuss: {outcome: completed, refusals: 1}
    design: {outcome: waiting, refusals: 2}
    approve-design: unreached
  files: {src/bye.sh: absent}
