pipeline: review-doc
start: empty
request: news/spring.md before it goes to the members
files:
  news/spring.md: |
    We planted 400 trees ([minutes](../minutes.md)).
  minutes.md: |
    Trees planted: 40.
steps:
  read:
    run: grep -q 'Follow each quotation and number with a link' # The engine says how to cite.
    write:
      .wave/output/review.md: |
        Do not send it yet. It says “We planted 400 trees” ([source](/news/spring.md)),
        but the minutes give 40 ([source](/minutes.md)).
  read.review: {pass: The point is true.}
answers: {accept: approve}
expect:
  route: [trace, read, accept]
  files: {news/spring.md: unchanged}
  artifacts:
    trace/marked: {contains: "400 ⟦unchecked: not in ../minutes.md⟧"}
    read/review: {contains: "40 ⟦✓ /minutes.md:1⟧"}
