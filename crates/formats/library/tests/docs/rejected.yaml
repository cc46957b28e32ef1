extends: success.yaml
answers:
  ship: {reject: Not now.}
expect:
  result: rejected
  route: [write, ship]
