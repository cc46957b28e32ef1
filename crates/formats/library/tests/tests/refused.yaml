extends: success.yaml
steps:
  write:
    - {run: echo 2028 yes >> tests/years.txt, say: Another year is tried.}
    - {run: sed -i.old 's/2028 yes/2023 no/' tests/years.txt && rm tests/years.txt.old, say: A common year is now tried.}
  write.review:
    - refuse: 2028 takes the same branch as 2024.
    - pass: That is put right.
expect:
  route: [write, write, ship]
  steps: {write: {refusals: 1}}
  files: {tests/years.txt: {contains: 2023 no, lacks: "2028"}}
