# From discovery, with the spike and two reviews of the whole feature.
extends: success.yaml
flags: [--stage, discover, --with, spike, --rigor, thorough]
steps:
  discover:
    run: &narrate |
      mkdir -p docs/features
      echo "## $WAVE_STEP" >> "$(grep -o 'docs/features/[a-z0-9-]*\.md' | head -n 1)"
    write:
      .wave/output/discovery.json: |
        {"problem": "Greetings go unheard", "who": "Callers", "today": "They repeat them", "evidence": [],
         "assumptions": ["Capitals are louder"], "opportunities": ["Shout"], "recommendation": "go",
         "next_test": "Ask a caller", "questions": []}
  diverge:
    run: *narrate
    write:
      .wave/output/options.json: |
        {"job": "Be heard", "criteria": [{"name": "loud", "weight": 3}, {"name": "small", "weight": 1}],
         "options": [{"id": "filter", "idea": "A filter", "scores": [4, 5]}, {"id": "flag", "idea": "A flag", "scores": [4, 3]},
                     {"id": "bell", "idea": "Ring the bell", "scores": [2, 4]}],
         "recommendation": {"option": "filter", "why": "It composes", "case_against": "One more file"}, "questions": []}
  spike:
    run: *narrate
    write:
      .wave/output/findings.json: |
        {"assumption": "tr makes capitals", "probe": "echo a | tr a-z A-Z", "observed": "A", "result": "holds",
         "consequence": "Use tr", "questions": []}
  discover.review: &good {pass: Good.}
  diverge.review: *good
  spike.review: *good
  refactor.review.2: [{refuse: An empty name is not handled.}, *good]
answers:
  approve-discovery: approve
  approve-direction: approve
  approve-findings: approve
expect:
  route: [discover, approve-discovery, diverge, approve-direction, discuss, spike, approve-findings, design, approve-delivery]
  steps: {refactor: {outcome: completed, refusals: 1}}
  artifacts:
    refactor/narrative: {contains: "## discover\n## diverge\n## discuss\n## spike\n## design"}
