#!/bin/sh
# Stores the journal of a small project in a new directory, for later releases to open: make.sh WAVE format-N
# Make one for each new format. Those of earlier formats are never made again.
set -eu
out=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$out" "$scratch/bin" "$scratch/home" "$scratch/home/project"
cp "$1" "$scratch/bin/wave"
install -m 755 "$(dirname "$0")/../../../testkit/src/stand-in.sh" "$scratch/bin/claude"
cd "$scratch/home/project"

run() {
    env -i HOME="$scratch/home" PATH="$scratch/bin:/usr/bin:/bin" TZ=UTC GIT_CONFIG_NOSYSTEM=1 \
        ANTHROPIC_API_KEY=made-up-key ANTHROPIC_BASE_URL=http://127.0.0.1:1 "$@"
}

mkdir -p .wave/pipelines docs/agents docs/plans/waves
cat > .wave/pipelines/greet.yaml <<'END'
steps:
  - id: write
    persona: craftsman
    exec: {source: "$ echo hello > greeting.txt; SAY='Wrote the greeting'"}
    output_artifacts: [{name: summary, path: .wave/output/summary.md}]
    handover: {contract: {type: test_suite, command: test -s greeting.txt}}
  - {id: ship, dependencies: [write], gate: {type: approval}}
END
cat > wave.config.json <<'END'
{"executors": {"default": "claude"}, "validation": {"requiredPromptReferences": [],
 "requireDocumentationStewardFromWave": null, "requireComponentPromotionsFromWave": null,
 "requireAgentComponentsFromWave": null}}
END
cat > docs/agents/wave-cont-qa-role.md <<'END'
## Standing prompt
```
Judge the work.
```
END
cat > docs/plans/waves/wave-0.md <<'END'
# Wave 0 - Farewell
**Commit message**: `Add a farewell`
## Agent A1: Writer
### Exit contract
- completion: contract
- durability: none
- proof: unit
- doc-impact: none
### Prompt
```
$ echo goodbye > farewell.txt; wave coord post --kind claim --summary 'The farewell is mine'
$ SAY='[wave-proof] completion=contract durability=none proof=unit state=met\n[wave-doc-delta] state=none'
File ownership:
- farewell.txt
```
## Agent A0: Reviewer
### Role prompts
- docs/agents/wave-cont-qa-role.md
### Prompt
```
$ echo 'Verdict: PASS' > qa.md
$ SAY='[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass'
File ownership:
- qa.md
```
END
run git init -qb main
run git config user.name 'Test User'
run git config user.email user@example.invalid
run wave trust add
run git add -A
run git commit -qm 'Set up'

run wave run greet 'Say hello' || [ $? = 43 ]
run wave approve
run wave resume
run wave land
run wave launch --commit
# This one is left at its gate.
run git rm -q greeting.txt
run wave run greet 'Say hello again' || [ $? = 43 ]

sqlite3 .git/wave/journal.db .dump "SELECT 'PRAGMA user_version = ' || user_version || ';' FROM pragma_user_version" > "$out/journal.sql"
run git fast-export --all > "$out/history"
cp -r .git/wave/runs "$out"
