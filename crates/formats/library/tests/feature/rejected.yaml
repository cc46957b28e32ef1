# A person sends the design back, and then rejects it.
extends: success.yaml
answers:
  approve-design: [{send_back: Use one script.}, {reject: We do not need this.}]
expect:
  result: rejected
  route: [design, approve-design, design, approve-design]
  steps: {devops: unreached}
  files: {src/bye.sh: absent}
