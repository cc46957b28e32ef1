# The diagnosis missed a file. The fix may ask for it, and the person at the gate is told.
extends: success.yaml
steps:
  fix:
    run: "echo 'src/rule.sh: the rule needs a home' >> /run/wave/exceptions"
    write:
      src/leap.sh: sh src/rule.sh "$1"
      src/rule.sh: 'if [ $(($1 % 4 || ($1 % 100 == 0 && $1 % 400))) = 0 ]; then echo yes; else echo no; fi'
expect:
  held: [fix]
  files: {src/rule.sh: {contains: "% 400"}}
