extends: success.yaml
steps:
  write:
    - run: |
        mkdir -p research
        cat > "$(grep -o 'research/[^`]*[.]md' | head -n 1)" <<'END'
        North is cheaper, at €1,200 ([source](/offers/north.md)).
        END
    - run: |
        mkdir -p research
        cat > "$(grep -o 'research/[^`]*[.]md' | head -n 1)" <<'END'
        North costs €1,200 a year, but “excludes delivery” ([source](/offers/north.md)).
        South costs €1,350 ([source](/offers/south.md)), which is €150 more.
        END
  write.review:
    - refuse: North's price leaves out delivery.
    - pass: That is put right.
expect:
  route: [write, write, ship]
  steps: {write: {refusals: 1}}
  artifacts: {write/report: {contains: "“excludes delivery” ⟦✓ /offers/north.md:1⟧"}}
