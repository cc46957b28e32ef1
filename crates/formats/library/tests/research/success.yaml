pipeline: research
start: empty
request: Which paper supplier is cheaper?
files:
  offers/north.md: |
    Our price of EUR 1200 a year excludes
    delivery.
  offers/south.md: |
    Delivered: 1 350 € a year.
steps:
  write:
    run: |
      mkdir -p research
      cat > "$(grep -o 'research/[^`]*[.]md' | head -n 1)" <<'END'
      North costs €1,200 a year, but “excludes delivery” ([source](/offers/north.md)).
      South costs €1,350 ([source](/offers/south.md)), which is €150 more.
      END
  write.review: {pass: The figures are used fairly.}
answers: {ship: approve}
expect:
  route: [write, ship]
  artifacts:
    write/report: {contains: "€1,350 ⟦✓ /offers/south.md:1⟧ ([source](/offers/south.md)), which is €150 ⟦unchecked"}
