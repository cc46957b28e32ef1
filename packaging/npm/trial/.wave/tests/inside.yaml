# With the npm package, `wave` lies in the project, of which a step sees only its own copy.
pipeline: inside
steps:
  make:
    - run: wave coord post --kind decision --summary "It runs here too" > posted
expect:
  files: {posted: {contains: It runs here too}}
