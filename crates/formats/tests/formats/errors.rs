//! What the user is told about a faulty file.

use insta::assert_snapshot;
use wavelock_formats::Options;

use crate::scratch::{Scratch, brief};

#[test]
fn faults_in_several_files_come_in_one_pass() {
    let scratch = Scratch::new(
        "steps:
  - id: café
    persona: navigater # é
  - id: build
    persona: craftsman
    retry: {max_attemps: three}
    output_artifacts: [{name: r, path: r.json, contract: contracts/r.json}]
",
    )
    .with("wave.yaml", "kind: Wave\nkind: Wave\n")
    .with(".wave/contracts/r.json", "{\n  \"properties\": {\n    \"a\": {\"minLength\": -1}\n  }\n}");
    assert_snapshot!(scratch.errors(), @r#"
    error: invalid JSON Schema at /properties/a/minLength: -1 is less than the minimum of 0
     --> .wave/contracts/r.json:3:24
      |
    3 |     "a": {"minLength": -1}
      |                        ^^
      |
      = help: correct this keyword's value

    error: `id` must be a plain name
     --> .wave/pipelines/p.yaml:2:9
      |
    2 |   - id: café
      |         ^^^^
      |
      = help: use up to 100 ASCII letters, digits, `-`, `_` and `.`, not starting with `.` or `-`

    error: there is no persona `navigater`
     --> .wave/pipelines/p.yaml:3:14
      |
    3 |     persona: navigater # é
      |              ^^^^^^^^^
      |
      = help: did you mean `navigator`?

    error: unknown key `max_attemps` in `retry`
     --> .wave/pipelines/p.yaml:6:13
      |
    6 |     retry: {max_attemps: three}
      |             ^^^^^^^^^^^
      |
      = help: did you mean `max_attempts`?

    error: `max_attempts` must be a whole number
     --> .wave/pipelines/p.yaml:6:26
      |
    6 |     retry: {max_attemps: three}
      |                          ^^^^^
      |
      = help: write one from 0 to 1000000, in digits only

    error: the key `kind` is given twice
     --> wave.yaml:2:1
      |
    2 | kind: Wave
      | ^^^^
      |
      = help: keep one of them
    "#);
}

#[test]
fn a_slip_gives_one_error_and_no_echo() {
    let scratch = Scratch::new(
        "steps:
  - id: a
    Persona: navigator
    output_artifact: [{name: notes, path: notes.md}]
  - id: b
    persona: [auditor]
    dependencies: a
    exec: {source: '{{ a.out.notes }} {{ artifacts.a.notes }}'}
  - id: c
    persona: auditor
    memory: {inject_artifacts: [{step: a, artifact: notes}]}
    exec:
      source: {{ input }}
",
    );
    assert_snapshot!(brief(&scratch.errors()), @r#"
    p.yaml:3 <Persona> unknown key `Persona` in an item of `steps` / did you mean `persona`?
    p.yaml:4 <output_artifact> unknown key `output_artifact` in an item of `steps` / did you mean `output_artifacts`?
    p.yaml:6 <[auditor]> `persona` must be text / write one value, in quotes if it holds `: ` or starts with `[`
    p.yaml:7 <a> `dependencies` must be a list / write `[a, b]`, or start each item with `- `
    p.yaml:13 <{{ input }}> `source` must be text / put quotes around text that starts with `{{`
    "#);
}

#[test]
fn broken_references_are_named() {
    let scratch = Scratch::new(
        "steps:
  - {id: plan, script: x, output_artifacts: [{name: notes, path: n.md, type: markdown}]}
  - {id: Plan, script: x}
  - {id: a, script: x, dependencies: [c]}
  - {id: b, script: x, dependencies: [a, paln]}
  - {id: c, script: x, dependencies: [b]}
  - {id: d, script: x, dependencies: [c, d]}
  - {id: e, script: 'echo {{ plan.out.notes }}'}
  - {id: f, script: x, memory: {inject_artifacts: [{step: plan, artifact: note}]}}
  - {id: g, script: x, memory: {inject_artifacts: [{step: plan, artifact: notes, type: json}]}}
  - {id: h, persona: auditor, exec: {source_path: prompts/Audit.md, source: fallback}}
  - {id: i, persona: auditor, adapter: cluade, model: Cheapest}
  - {id: j, persona: '{{ input }}'}
  - {id: k}
",
    );
    assert_snapshot!(brief(&scratch.with("prompts/audit.md", "x").errors()), @r#"
    p.yaml:3 <Plan> an earlier step has the id `Plan` too / give each step its own id, letter case aside
    p.yaml:5 <a> steps depend on each other in a cycle: a -> c -> b -> a / remove one of these dependencies
    p.yaml:5 <paln> there is no step `paln` / did you mean `plan`?
    p.yaml:7 <d> steps depend on each other in a cycle: d -> d / remove one of these dependencies
    p.yaml:8 <{{ plan.out.notes }}> the step `plan` does not come before this one / add `plan` to `dependencies`
    p.yaml:9 <note> the step `plan` has no artifact `note` / did you mean `notes`?
    p.yaml:10 <json> the step `plan` declares this artifact as `markdown`, not `json` / make the two types agree
    p.yaml:11 <prompts/Audit.md> `prompts/Audit.md` does not exist / did you mean `prompts/audit.md`?
    p.yaml:12 <cluade> there is no adapter `cluade` / did you mean `claude`?
    p.yaml:12 <Cheapest> `Cheapest` is neither a tier nor a model's name / did you mean `cheapest`?
    p.yaml:13 <{{ input }}> `input` is known only once a run starts, and this field is needed before / use fixed text or a `project.*` variable
    p.yaml:14 <{id: k}> this step has no `persona` / add `persona`, such as `persona: craftsman`, or `script` to run a command
    "#);
}

#[test]
fn paths_and_checks_that_cannot_work_are_refused() {
    let scratch = Scratch::new(
        "steps:
  - {id: a, script: x, output_artifacts: [{name: a, path: ../x}, {name: b, path: .wave/contracts/x}]}
  - {id: b, script: x, output_artifacts: [{name: a, path: '{{ inptu }}.md'}, {name: b}]}
  - {id: c, script: x, workspace: {mount: [{source: ../x, target: /}, {source: gone, target: .wave}]}}
  - {id: d, script: x, handover: {contract: {type: test_suite, command: '{{ project.test_command }}'}}}
  - {id: e, script: x, handover: {contract: {type: test_suite, command: '# later'}}}
  - {id: f, script: x, handover: {contracts: [{type: non_empty_file, schema_path: x}, {type: json_shema}]}}
  - {id: g, script: '{{ project.lint_command }}', permissions: {deny: ['write(*)', 'Bash(rm', 'Read, Edit']}}
  - id: h
    script: x
    workspace: {mount: [{source: ./, target: /project}]}
    output_artifacts: [{name: a, path: project/wave.yaml}]
",
    );
    assert_snapshot!(brief(&scratch.errors()), @r#"
    p.yaml:2 <../x> `../x` contains `..`; paths must stay inside the workspace / write a path such as `docs/notes.md`
    p.yaml:2 <.wave/contracts/x> `.wave/contracts/x` is protected, so no step may write it / write the artifact under `.wave/output/`
    p.yaml:3 <{{ inptu }}> unknown variable `inptu` / did you mean `input`?
    p.yaml:3 <{name: b}]}> this artifact has no `path` / add one such as `.wave/output/result.md`, or `source: stdout`
    p.yaml:4 <../x> a mount from outside the project is not supported / mount a path relative to the project's root, such as `./` or `src`
    p.yaml:4 </> a mount at `/` would hide the step's artifacts / choose a directory of its own, such as `/project`
    p.yaml:4 <gone> `gone` does not exist / create it, or correct the path, which starts at the project's root
    p.yaml:4 <.wave> a mount at `.wave` would hide the step's artifacts / choose a directory of its own, such as `/project`
    p.yaml:5 <{{ project.test_command }}> `project.test_command` is not set / set `project.test_command` in wave.yaml
    p.yaml:6 <'# later'> this test command runs nothing, so it would always pass / write the command that runs the tests
    p.yaml:7 <{type: non_empty_file, schema_path: x}, {type: json_shema}]}}> this contract has no file to check / add `source`, or declare the file in `output_artifacts`
    p.yaml:7 <x> a `non_empty_file` contract does not use `schema_path` / remove it, or move it to a `json_schema` contract
    p.yaml:7 <json_shema> unknown value `json_shema` for `type` / did you mean `json_schema`?
    p.yaml:8 <{{ project.lint_command }}> `project.lint_command` is not set / set `project.lint_command` in wave.yaml
    p.yaml:8 <'write(*)'> `write(*)` is not a tool rule / did you mean `Write`?
    p.yaml:8 <'Bash(rm'> `Bash(rm` is not a tool rule / end it with `)`
    p.yaml:8 <'Read, Edit'> `Read, Edit` is not a tool rule / write one rule for each item: `*`, `Tool` or `Tool(ARGUMENT)`
    p.yaml:12 <project/wave.yaml> `wave.yaml` is protected, so no step may write it / write the artifact under `.wave/output/`
    "#);
}

#[test]
fn an_unused_persona_blocks_only_the_check_of_the_manifest() {
    let manifest = "personas:
  pusher: {token_scopes: ['pulls:write'], system_prompt_file: gone.md}
  other: {adapter: absent}
";
    let using = |persona: &str| {
        Scratch::new(&format!("steps: [{{id: a, persona: {persona}}}]")).with("wave.yaml", manifest)
    };
    using("auditor").plan();
    assert_eq!(using("pusher").errors().len(), 1);
    assert_eq!(using("other").errors().len(), 1);
    assert!(using("other").compile(&Options { mock: true, ..Options::default() }).is_ok());

    let mut errors = using("auditor").project().check();
    errors.extend(using("pusher").errors());
    assert_snapshot!(brief(&errors), @r#"
    wave.yaml:2 <gone.md> `gone.md` does not exist / create it, or correct the path, which starts at the project's root
    wave.yaml:3 <absent> there is no adapter `absent` / use `claude`, `codex`, `gemini`, `local` or `opencode`
    "#);
}

#[test]
fn faults_in_schemas_have_their_lines() {
    let schemas = [
        "{\n\"type\": \"object\",\n}",
        "{\n\"type\": \"strin\",\n\"required\": \"a\"}",
        "{\"items\": {\n\"$ref\": \"https://example.invalid/a.json\"}}",
        "{\"items\": {\n\"$ref\": \"#/$defs/gone\"}}",
        "{\n\t\"pattern\": \"(\"}",
    ];
    let errors = schemas.map(|schema| {
        let scratch = Scratch::new(
            "steps: [{id: a, script: x, output_artifacts: [{name: a, path: a, contract: s.json}]}]",
        );
        brief(&scratch.with("s.json", schema).errors())
    });
    assert_snapshot!(errors.concat(), @r##"
    s.json:3 <}> the schema is not valid JSON: trailing comma at line 3 column 1 / write strict JSON: double quotes, no comments, no comma before a closing bracket
    s.json:2 <"strin"> invalid JSON Schema at /type: "strin" is not valid under any of the schemas listed in the 'anyOf' keyword / use `object`, `array`, `string`, `number`, `integer`, `boolean` or `null`
    s.json:3 <"a"> invalid JSON Schema at /required: "a" is not of type "array" / correct this keyword's value
    s.json:2 <"https://example.invalid/a.json"> `https://example.invalid/a.json` is outside this schema, and is never fetched / copy that schema under `$defs`, and refer to it as `#/$defs/NAME`
    s.json:2 <"#/$defs/gone"> the schema has nothing at `#/$defs/gone` / correct the reference
    s.json:2 <"("> invalid JSON Schema at /pattern: "(" is not a "regex" / correct this keyword's value
    "##);
}

#[test]
fn an_unknown_pipeline_gets_a_suggestion() {
    let compile = |scratch: Scratch| scratch.project().compile("reveiw", &Options::default()).unwrap_err();
    assert_snapshot!(compile(Scratch::empty()), @r#"
    error: there is no pipeline `reveiw`
     |
     = help: `wave list pipelines` shows them all
    "#);
    assert_snapshot!(compile(Scratch::empty().with(".agents/pipelines/review.yml", "")), @r#"
    error: there is no pipeline `reveiw`
     |
     = help: did you mean `review`?
    "#);
}

#[test]
fn a_word_that_is_no_slip_still_gets_help() {
    let step = "steps: [{id: a, script: x}, {id: b, script: x, depends_on: [a], handover: {contract: {type: tests}}}]";
    let errors = brief(&Scratch::new(step).errors());
    assert!(errors.contains("did you mean `dependencies`?") && errors.contains("`test_suite`"), "{errors}");
}
