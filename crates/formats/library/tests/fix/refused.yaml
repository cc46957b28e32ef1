extends: success.yaml
steps:
  fix:
    - write: {src/leap.sh: 'if [ $(($1 % 4 || $1 % 100 == 0)) = 0 ]; then echo yes; else echo no; fi'}
    - write: {src/leap.sh: 'if [ $(($1 % 4 || ($1 % 100 == 0 && $1 % 400))) = 0 ]; then echo yes; else echo no; fi'}
  fix.review:
    - refuse: 2000 is a leap year.
    - pass: That is put right.
expect:
  route: [fix, fix, ship]
  steps: {fix: {refusals: 1}}
  files: {src/leap.sh: {contains: "% 400"}}
