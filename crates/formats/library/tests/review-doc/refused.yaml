extends: success.yaml
steps:
  read:
    - write: {.wave/output/review.md: It can go out.}
    - write:
        .wave/output/review.md: |
          Do not send it yet. It says “We planted 400 trees” ([source](/news/spring.md)),
          but the minutes give 40 ([source](/minutes.md)).
  read.review:
    - refuse: The number of trees is not that in the minutes.
    - pass: That is put right.
expect:
  route: [read, read, accept]
  steps: {read: {refusals: 1}}
  artifacts: {read/review: {contains: "trees” ⟦✓ /news/spring.md:1⟧"}}
