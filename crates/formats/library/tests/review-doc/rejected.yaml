extends: success.yaml
answers:
  accept: {reject: Not now.}
expect:
  result: rejected
  route: [read, accept]
