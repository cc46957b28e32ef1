extends: success.yaml
steps:
  write:
    - run: sed -i.old 's|greet|bin/greet|' README.md && rm README.md.old
    - run: sed -i.old 's|bin/|src/|' README.md && rm README.md.old
  write.review:
    - refuse: There is no directory bin.
    - pass: That is put right.
expect:
  route: [write, write, ship]
  steps: {write: {refusals: 1}}
  files: {README.md: {contains: src/greet.sh}}
