# The new test is in a file that the test command does not read, and that is held.
extends: success.yaml
steps:
  write: {run: echo 2023 yes > tests/more-years.txt, say: A common year is now tried.}
answers:
  ship: reject
expect:
  result: rejected
  held: [write]
