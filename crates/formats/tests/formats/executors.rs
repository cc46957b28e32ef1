//! Adapters, their fallbacks, and the model for each.

use insta::assert_snapshot;
use serde_json::json;
use wavelock_core::plan::Runtime;
use wavelock_formats::Options;

use crate::scratch::{Scratch, brief};

const MANIFEST: &str = "adapters:
  claude: {account: login}
  codex: {default_model: usual, account: key}
  opencode-x: {binary: oc, default_model: default, tier_models: {cheapest: p/small}}
  own: {binary: my-agent, args: [--quiet, '']}
personas: {p: {fallbacks: [gemini, opencode-x]}}
runtime: {fallbacks: {claude: [codex]}, routing: {complexity_map: {cheapest: tiny}}}";

#[test]
fn each_executor_gets_its_own_model() {
    let steps = [
        json!({"persona": "craftsman", "model": "sonnet"}),
        json!({"persona": "p", "model": "cheapest"}),
        json!({"persona": "p", "adapter": "own", "fallbacks": ["opencode", "opencode-x"]}),
        json!({"persona": "p", "adapter": "codex", "model": "strongest", "fallbacks": []}),
    ];
    let shown = steps.map(|step| {
        let plan = Scratch::of_step(step).with("wave.yaml", MANIFEST).plan();
        plan.executors()
            .map(|it| format!("{:?} {:?} {:?}\n", it.runtime, it.model, it.account))
            .collect::<String>()
    });
    assert_snapshot!(shown.join("\n"), @r#"
    Claude Some("sonnet") Some(Login)
    Codex Some("usual") Some(Key)

    Claude Some("tiny") Some(Login)
    Gemini Some("gemini-2.5-flash-lite") None
    Opencode { program: "oc" } Some("p/small") None

    Command { program: "my-agent", args: ["--quiet", ""] } None None
    Opencode { program: "opencode" } None None
    Opencode { program: "oc" } None None

    Codex Some("usual") Some(Key)
    "#);
}

#[test]
fn a_mock_run_has_one_executor() {
    let scratch = Scratch::of_step(json!({"persona": "p"})).with("wave.yaml", MANIFEST);
    assert!(scratch.project().check().is_empty());
    let plan = scratch.compile(&Options { mock: true, ..Options::default() }).unwrap();
    assert!(plan.executors().map(|executor| &executor.runtime).eq([&Runtime::Local(Vec::new())]));
}

#[test]
fn adapters_that_cannot_work_are_refused() {
    let scratch = Scratch::new("steps: [{id: a, persona: auditor, adapter: gemini, fallbacks: [codx, own]}]")
        .with(
            "wave.yaml",
            "adapters: {gemini: {account: key, args: [x]}, own: {}}\nruntime: {fallbacks: {cluade: [codex]}}",
        );
    assert_snapshot!(brief(&scratch.errors()), @r"
    p.yaml:1 <codx> there is no adapter `codx` / did you mean `codex`?
    p.yaml:1 <own> the adapter `own` has no `binary` / set `adapters.own.binary` to the program to run
    wave.yaml:1 <key> the adapter `gemini` does not use `account` / remove it; only `claude` and `codex` do
    wave.yaml:1 <[x]}, own: {}}> the adapter `gemini` does not use `args` / remove it; only adapters of your own do
    wave.yaml:2 <cluade> there is no adapter `cluade` / did you mean `claude`?
    ");
}
