extends: success.yaml
steps:
  write:
    - run: sed -i 's|greet|bin/greet|' README.md
    - run: sed -i 's|bin/|src/|' README.md
  write.review:
    - refuse: There is no directory bin.
    - pass: That is put right.
expect:
  route: [write, write, ship]
  steps: {write: {refusals: 1}}
  files: {README.md: {contains: src/greet.sh}}
