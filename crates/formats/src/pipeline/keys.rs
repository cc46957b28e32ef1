//! Every key of the pipeline language.

use wavelock_core::Destination;
use wavelock_core::plan::Rigor;

use super::contract_keys::CONTRACT;
use super::{flow_keys, forge, hooks, kit, services, setup};
use crate::budget::{ACCOUNT, BUDGET};
use crate::path_glob;
use crate::shape::Shape::{
    self, Any, Choice, Count, Duration, Flag, List, Map, Name, Named, Number, OneOrList, OrMap, Ref, Text,
    Valid,
};
use crate::shape::{VARIABLE, keys};

pub(super) const TEXTS: Shape = List(&Text);
pub(super) const ITEMS: Shape = List(&Any);
pub(super) const GLOBS: Shape = List(&Valid("a path or a glob", path_glob::check));
const DOMAINS: Shape = List(&Valid("a host", |text| Destination::new(text).map(drop)));

pub(crate) const MANIFEST: Shape = keys! {
    Optional "project": PROJECT, "values for `{{ project.KEY }}`";
    Optional "personas": Named(&Ref("persona", || PERSONA)), "the roles that agents play";
    Optional "adapters": Named(&Ref("adapter", || ADAPTER)), "settings for each agent program";
    Optional "runtime": RUNTIME, "settings for every run";
    Optional "verify": VERIFY, "what `wave verify` asks of a change";
    Ignored "apiVersion": Text, "the version of the format";
    Ignored "kind": Choice(&["WaveManifest", "Wave"]), "what the file is";
    Ignored "metadata": PROJECT_METADATA, "a description of the project";
    Ignored "evolution": Any, "thresholds for proposing revisions";
    Ignored "ontology": Any, "notes on the project's domain";
    Ignored "skill_mounts": Any, "an old way to find skills";
    Optional "skills": TEXTS, "skills that agents are given";
    Optional "hooks": hooks::HOOKS, "what is run as a run and its steps start and end";
    Optional "services": services::SERVICES, "servers that are started for a step or a check";
    Ignored "server": Any, "settings for a dashboard";
};

pub(super) const VERIFY: Shape = keys! {
    Optional "require_records": Flag, "a commit with no record fails";
    Optional "required_gates": OrMap(&List(&Name), &Map(&List(&Name))), "step ids, or such lists by pipeline";
};

const PROJECT_METADATA: Shape = keys! {
    Ignored "name": Text, "the project's name";
    Ignored "description": Text, "what the project is";
    Ignored "repo": Text, "where the project lives";
    Optional "forge": forge::KIND, "the kind of forge that hosts it; found from the remote by default";
};

pub(super) const PROJECT: Shape = keys! {
    Optional "test_command": Text, "shell code that runs the tests";
    Optional "contract_test_command": Text, "the same for contracts; defaults to `test_command`";
    Optional "quick_test_command": Text, "faster tests for the checks along the way; the full ones then run last";
    Optional "setup_command": Text, "shell code that installs the dependencies";
    Optional "setup": setup::SETUP, "further settings for the install";
    Optional "ignored_files": GLOBS, "files that git ignores and steps need";
    Optional "commit_hooks": Flag, "run the repository's commit hooks on the result; true by default";
    Optional "lint_command": Text, "shell code that runs the linter";
    Optional "build_command": Text, "shell code that builds the project";
    Optional "format_command": Text, "shell code that formats the source";
    Optional "language": Text, "the main language";
    Optional "flavour": Text, "the toolchain or framework";
    Optional "source_glob": Text, "which files are source";
    Optional "skill": Text, "the name of the project's own skill";
    Optional "services": Named(&SERVICE), "values for `{{ project.services.NAME.KEY }}`";
    Optional "tolerate_base_failures": Flag, "tests that failed before the run may go on failing";
    Optional "not_tests": GLOBS, "source files that are named like tests, and that no `test_suite` restores";
    Optional "test_file_pattern": TEXTS, "the default for `test_diff` and `test_count_baseline`";
    Optional "test_func_pattern": Text, "likewise";
};

pub(super) const SERVICE: Shape = keys! {
    Optional "path": Text, "the service's directory";
    Optional "language": Text, "its language";
    Optional "build_command": Text, "shell code that builds it";
    Optional "test_command": Text, "shell code that runs its tests";
    Optional "contract_test_command": Text, "the same for contracts; defaults to `test_command`";
    Optional "source_glob": Text, "which of its files are source";
};

const PERSONA: Shape = keys! {
    Optional "description": Text, "what the persona is for";
    Optional "adapter": Text, "the agent program; `claude` by default";
    Optional "model": Text, "a model's name, or a tier";
    Optional "system_prompt_file": Text, "the file that holds its standing instructions";
    Optional "permissions": PERMISSIONS, "the tools it may use and the paths it may change";
    Optional "write": GLOBS, "the only paths it may change";
    Optional "sandbox": REACH, "replaces `runtime.sandbox.default_allowed_domains`";
    Optional "budget": BUDGET, "what each of its steps may spend";
    Optional "fallbacks": TEXTS, "the adapters for later attempts; beats `runtime.fallbacks`";
    Ignored "temperature": Number, "a sampling setting";
    Optional "skills": TEXTS, "skills that agents are given";
    Optional "mcp": kit::SERVERS, "the MCP servers that it may call";
    Optional "token_scopes": forge::SCOPES, "the most that it may do on the forge";
    Optional "hooks": kit::TOOL_HOOKS, "commands that are run before and after its tool calls";
};

const PERMISSIONS: Shape = keys! {
    Optional "allowed_tools": TEXTS, "rules such as `Read` or `Write(docs/*)`";
    Optional "deny": TEXTS, "rules that beat `allowed_tools`";
    Optional "write": GLOBS, "the only paths that may change";
};

const DEFAULT_PERMISSIONS: Shape = keys! {
    Optional "allowed_tools": TEXTS, "rules such as `Read` or `Write(docs/*)`";
    Optional "deny": TEXTS, "rules that beat `allowed_tools`";
};

const REACH: Shape = keys! {
    Optional "allowed_domains": DOMAINS, "hosts such as `example.com` or `*.example.com`";
};

const ADAPTER: Shape = keys! {
    Optional "default_model": Text, "the model where none is chosen";
    Optional "tier_models": TIERS, "the model for each tier";
    Optional "default_permissions": DEFAULT_PERMISSIONS, "rules added to those of every persona";
    Optional "script": Text, "for `local`, a file of scenes";
    Optional "binary": Text, "the program, for `opencode` and for adapters of your own";
    Optional "args": TEXTS, "for an adapter of your own, the program's arguments";
    Optional "account": ACCOUNT, "for `claude` and `codex`, which of the user's accounts pays";
    Ignored "mode": Text, "always headless";
    Ignored "output_format": Text, "always a stream of events";
    Ignored "project_files": TEXTS, "files that the program reads";
    Ignored "hooks_template": Text, "a persona's `hooks` are used instead";
};

const TIERS: Shape = keys! {
    Optional "cheapest": Text, "for `claude`, `haiku` by default";
    Optional "balanced": Text, "the adapter's `default_model` by default";
    Optional "strongest": Text, "for `claude`, `opus` by default";
};

const RUNTIME: Shape = keys! {
    Optional "default_adapter": Text, "the agent program where neither step nor persona names one; `claude` by default";
    Optional "default_timeout_minutes": Number, "the time allowed for each attempt";
    Optional "max_concurrency": Count, "how many steps may work at once; 10 by default";
    Optional "rigor": Choice(Rigor::NAMES), "the default for `--rigor`";
    Optional "max_checks": Count, "how many checks may run tests at once";
    Optional "timeouts": TIMEOUTS, "further time limits";
    Optional "routing": ROUTING, "how models are chosen";
    Optional "sandbox": SANDBOX, "what steps may reach";
    Optional "artifacts": RUNTIME_ARTIFACTS, "how artifacts are kept";
    Optional "fallbacks": Named(&TEXTS), "for each adapter, those for later attempts";
    Optional "budget": BUDGETS, "what may be spent";
    Optional "cost": COST, "what a run may cost";
    Optional "stall_timeout": Duration, "how long an agent may be silent";
    Optional "secrets": SECRETS, "exceptions to the search for secrets";
    Ignored "workspace_root": Text, "where workspaces go";
    Optional "max_concurrent_workers": Count, "how many detached runs may work at once; 5 by default";
    Ignored "pipeline_id_hash_length": Count, "the length of run ids";
    Ignored "audit": Any, "what is logged; everything always is";
    Ignored "relay": Any, "summaries of long contexts";
    Ignored "retros": Any, "summaries of runs";
    Ignored "meta_pipeline": Any, "limits on generated pipelines";
    Optional "circuit_breaker": flow_keys::BREAKER, "when a step that keeps failing in the same way is given up";
};

const BUDGETS: Shape = keys! {
    Optional "step": BUDGET, "where neither the step nor its persona sets a limit";
    Optional "run": BUDGET, "for each run";
    Optional "day": BUDGET, "for this project's runs on one day";
};

const COST: Shape = keys! {
    Optional "budget_ceiling": Number, "the same as `budget.run.usd`";
    Optional "warn_at": Number, "the cost of a run, in US dollars, at which the user is told";
    Ignored "enabled": Flag, "spending is always counted";
    Ignored "currency": Text, "always US dollars";
};

const SECRETS: Shape = keys! {
    Optional "allowed_files": GLOBS, "reviewed fixtures that may hold what looks like a secret";
};

const TIMEOUTS: Shape = keys! {
    Optional "step_default_minutes": Number, "used if `default_timeout_minutes` is not set";
    Ignored "relay_compaction_minutes": Number, "a limit on summarising";
    Ignored "meta_default_minutes": Number, "a limit on generated pipelines";
    Ignored "gate_approval_hours": Number, "a limit on gates";
    Ignored "gate_poll_interval_seconds": Number, "how often gates poll";
    Ignored "gate_poll_timeout_minutes": Number, "how long gates poll";
    Ignored "skill_install_seconds": Number, "a limit on installing skills";
    Ignored "skill_cli_seconds": Number, "a limit on skill commands";
    Ignored "skill_http_seconds": Number, "a limit on fetching skills";
    Ignored "skill_http_header_seconds": Number, "a limit on fetching skills";
    Ignored "skill_publish_seconds": Number, "a limit on publishing skills";
    Ignored "process_grace_seconds": Number, "the wait before a kill";
    Ignored "stdout_drain_seconds": Number, "the wait for last output";
    Ignored "git_command_seconds": Number, "a limit on git";
    Ignored "forge_api_seconds": Number, "a limit on forge requests";
    Ignored "retry_max_delay_seconds": Number, "a limit on the wait between attempts";
};

const ROUTING: Shape = keys! {
    Optional "auto_route": Flag, "choose a tier from the persona's name where no model is set";
    Optional "complexity_map": TIERS, "for `claude`, the model for each tier, after the adapter's `tier_models`";
    Ignored "default": Text, "a default pipeline";
    Ignored "default_tier": Text, "a default tier";
    Ignored "rules": ITEMS, "rules that pick a pipeline";
};

const SANDBOX: Shape = keys! {
    Ignored "enabled": Flag, "no file in a project can turn the sandbox off";
    Ignored "backend": Choice(&["none", "bubblewrap", "docker"]), "the built-in sandbox is always used";
    Ignored "docker_image": Text, "likewise";
    Optional "default_allowed_domains": DOMAINS, "what steps may reach unless their persona has a list";
    Optional "env_passthrough": List(&VARIABLE), "the user's variables that steps are given";
};

const RUNTIME_ARTIFACTS: Shape = keys! {
    Ignored "default_artifact_dir": Text, "where artifacts go";
    Ignored "max_stdout_size": Any, "the limit on an artifact is fixed";
};

pub(crate) const PIPELINE: Shape = keys! {
    Required "steps": List(&flow_keys::STEP), "a list of steps, each with an `id`";
    Optional "metadata": PIPELINE_METADATA, "the pipeline's name and description";
    Ignored "apiVersion": Text, "the version of the format";
    Ignored "kind": Text, "what the file is";
    Ignored "input": INPUT, "a description of the input";
    Optional "needs_request": Flag, "`wave run` refuses to start its agents without a request";
    Ignored "chat_context": Any, "notes for discussing a run";
    Optional "requires": kit::REQUIRES, "the tools and skills that must be installed";
    Optional "skills": TEXTS, "skills that agents are given";
    Optional "hooks": hooks::HOOKS, "what is run as a run and its steps start and end";
    Optional "mode": Choice(&["oversight", "dark-factory"]), "beats the project profile's";
    Optional "personas": Named(&PERSONA), "its own personas, which beat those of the same name in wave.yaml";
    Optional "stages": STAGES, "the parts of the pipeline at which a run can enter";
    Optional "rigor": Choice(Rigor::NAMES), "used unless `--rigor` or `runtime.rigor` is set";
    Optional "max_step_visits": Count, "with edges, how many visits its steps may have in all; 50 by default";
    Optional "pipeline_outputs": Named(&flow_keys::OUTPUT), "its results, by name";
};

const STAGES: Shape = keys! {
    Required "order": List(&Name), "their names, from the first to the last";
    Optional "default": Name, "where a run enters without `--stage`; the first by default";
    Optional "optional": List(&Name), "those that a run has only if `--with` or `--stage` names them";
};

const PIPELINE_METADATA: Shape = keys! {
    Optional "name": Text, "the file's name by default";
    Optional "description": Text, "what the pipeline does";
    Ignored "category": Text, "a heading to list it under";
    Ignored "release": Flag, "whether it is published";
    Ignored "disabled": Flag, "whether it is listed";
};

const INPUT: Shape = keys! {
    Ignored "source": Text, "where the input comes from";
    Ignored "type": Text, "what the input refers to";
    Ignored "example": Text, "a sample input";
    Ignored "schema": Any, "a description of the input";
    Ignored "label_filter": Any, "which issues to take";
    Ignored "batch_size": Count, "how many issues to take";
};

pub(super) const STEP: Shape = keys! {
    Required "id": Name, "a name that no other step has";
    Optional "persona": Text, "who does the step";
    Optional "dependencies": TEXTS, "the steps that must end first";
    Optional "exec": EXEC, "the prompt; the run's input by default";
    Optional "type": Choice(&["command", "agent", "gate", "conditional", "pipeline"]), "the kind of step";
    Optional "script": Text, "shell code, run in place of an agent";
    Optional "adapter": Text, "beats the persona's";
    Optional "model": Text, "beats the persona's";
    Optional "permissions": PERMISSIONS, "added to the persona's";
    Optional "write": GLOBS, "with the persona's, the only paths it may change";
    Optional "confine_to": Text, "text that expands to a JSON array of paths; the write scope is narrowed to those";
    Optional "stage": OneOrList(&Text), "it runs only if the run has these stages";
    Optional "sandbox": REACH, "added to the persona's";
    Optional "budget": BUDGET, "each key beats the persona's";
    Optional "fallbacks": TEXTS, "beats the persona's";
    Optional "workspace": WORKSPACE, "what the step sees";
    Optional "memory": MEMORY, "what it is given from earlier steps";
    Optional "output_artifacts": List(&ARTIFACT), "what it hands on";
    Optional "handover": HANDOVER, "the checks on its work";
    Optional "review": OrMap(&Text, &REVIEW), "the persona that judges its work";
    Optional "environment": Text, "the deploy environment that it works on, from the project profile";
    Optional "capabilities": TEXTS, "what other steps may ask it for on the board";
    Optional "may_rewrite_tests": Flag, "it may change tests without a hold";
    Optional "gate": GATE, "wait for a person, in place of an agent";
    Optional "retry": RETRY, "what happens when an attempt fails";
    Optional "timeout_minutes": Number, "the time allowed for each attempt";
    Ignored "contexts": TEXTS, "notes on the project's domain";
    Optional "skills": TEXTS, "skills that agents are given";
    Optional "mcp": kit::SERVERS, "added to the persona's";
    Optional "outcomes": List(&flow_keys::OUTCOME), "links for the run's summary; they also give rights on the forge";
    Optional "context7": crate::waves::context7::CONTEXT7, "library documentation that the engine fetches into the prompt";
    Optional "thread": Text, "its agent is told what earlier steps in this thread answered";
    Optional "fidelity": Choice(&["full", "compact", "summary", "fresh"]), "how much of that it is told";
    Optional "optional": Flag, "if it fails, it and its dependents are skipped and the run can succeed";
    Optional "rework_only": Flag, "it runs only as another step's `rework_step`";
    Optional "max_concurrent_agents": Count, "how many sub-agents its prompt allows at once";
    Optional "concurrency": Count, "how many copies of it run";
    Optional "strategy": flow_keys::MATRIX, "run it for each item of a list in a file";
    Optional "edges": List(&flow_keys::EDGE), "where the work goes next; the first that matches is taken";
    Optional "max_visits": Count, "how often edges and people may lead to it; 10 by default";
    Optional "pipeline": Text, "a pipeline to run in place of an agent";
    Optional "input": Text, "that pipeline's request; this one's by default";
    Optional "input_ref": flow_keys::INPUT_REF, "used if `input` is not set";
    Optional "config": flow_keys::CONFIG, "further settings for that pipeline";
    Optional "iterate": flow_keys::ITERATE, "run it for each element of an array";
    Optional "aggregate": flow_keys::AGGREGATE, "make an artifact out of others";
    Optional "branch": flow_keys::BRANCH, "choose a pipeline by a value";
    Optional "loop": flow_keys::LOOP, "repeat its `pipeline` and some steps";
    Optional "validation": List(&flow_keys::VALIDATION), "further checks, after those of `handover`";
};

const GATE: Shape = keys! {
    Required "type": Choice(&["approval", "timer", "pr_merge", "ci_pass"]), "what it waits for, such as `approval`";
    Optional "prompt": Text, "the question";
    Optional "message": Text, "used if `prompt` is not set";
    Optional "choices": List(&GATE_CHOICE), "the answers on offer";
    Optional "default": Text, "the key of the choice that is taken when nobody is asked";
    Optional "auto": Flag, "ask nobody";
    Ignored "freeform": Flag, "any answer may have a note";
    Optional "timeout": Duration, "a timer's length, or how long the forge is watched; a person is never hurried";
    Ignored "tui_action": Any, "a hint for a display";
    Optional "pr_number": Text, "for `pr_merge`, the pull request";
    Optional "repo": Text, "the repository to watch; the project's by default";
    Optional "branch": Text, "for `ci_pass`, the branch";
    Optional "interval": Duration, "the time between looks at the forge; 30s by default";
};

const GATE_CHOICE: Shape = keys! {
    Required "label": Text, "what the person reads";
    Required "key": Text, "what the person types";
    Optional "target": Text, "a step to go back to, or `_fail`";
};

const REVIEW: Shape = keys! {
    Required "persona": Text, "who judges the work";
    Optional "criteria": OneOrList(&Text), "what to judge it by";
    Optional "criteria_path": Text, "a file that holds criteria";
    Optional "adapter": Text, "beats the reviewer's";
    Optional "model": Text, "beats the reviewer's";
    Optional "timeout": Duration, "the time allowed; that of any step by default";
};

const EXEC: Shape = keys! {
    Optional "source": Text, "the prompt, or for `command` the shell code";
    Optional "source_path": Text, "a file that holds it; beats `source`";
    Optional "type": Choice(&["prompt", "command", "slash_command"]), "what `source` is";
    Optional "command": Text, "for `slash_command`, its name";
    Optional "args": Text, "and its arguments";
};

const WORKSPACE: Shape = keys! {
    Optional "type": Choice(&["worktree"]), "work on a branch";
    Optional "branch": Text, "its name; the run's own by default";
    Optional "base": Text, "where a new branch starts";
    Optional "mount": List(&MOUNT), "the only parts of the project that the step sees";
    Ignored "root": Text, "where the workspace goes";
    Optional "ref": Text, "work on top of this step, with its kind of workspace";
};

const MOUNT: Shape = keys! {
    Required "source": Text, "a path in the project, such as `./`";
    Required "target": Text, "where it appears, such as `/project`";
    Optional "mode": Choice(&["readonly", "readwrite"]), "`readwrite` by default";
    Optional "subset_from": Text, "`STEP.ARTIFACT.PATH`: a JSON array of the only files to show";
};

const MEMORY: Shape = keys! {
    Optional "inject_artifacts": List(&INJECTION), "artifacts of earlier steps";
    Ignored "strategy": Text, "every attempt starts fresh";
};

const INJECTION: Shape = keys! {
    Optional "step": Text, "the step that makes the artifact";
    Required "artifact": Text, "the artifact's name";
    Optional "as": Name, "its file name under `artifacts/`; its own name by default";
    Optional "optional": Flag, "go on without it";
    Optional "type": Text, "the type it must have been declared with";
    Optional "schema_path": Text, "a JSON Schema that it must fit";
    Optional "pipeline": Text, "in place of `step`: take an artifact or output of the calling pipeline";
};

const ARTIFACT: Shape = keys! {
    Required "name": Name, "what later steps call it";
    Optional "path": Text, "where the step writes it";
    Optional "type": Text, "`json`, `markdown` or any other word";
    Optional "source": Choice(&["file", "stdout"]), "`stdout` takes the final message";
    Optional "contract": Text, "a JSON Schema that it must fit";
    Optional "required": Flag, "dependent steps fail without it";
    Optional "commit": Flag, "commit it although it lies under `output/` or `artifacts/`";
};

const CHECK: Shape = Ref("contract", || CONTRACT);

const HANDOVER: Shape = keys! {
    Optional "contract": CHECK, "one check";
    Optional "contracts": List(&CHECK), "checks in order; replaces `contract`";
    Ignored "compaction": Any, "summaries of long contexts";
    Ignored "on_review_fail": Text, "a review's `on_failure` decides";
    Ignored "target_step": Text, "a review's `rework_step` decides";
};

const RETRY: Shape = keys! {
    Optional "max_attempts": Count, "attempts in all; 1 by default";
    Optional "policy": Choice(&["none", "standard", "patient", "aggressive"]), "fills in the other keys";
    Optional "backoff": Choice(&["fixed", "linear", "exponential"]), "how the wait grows";
    Optional "base_delay": Duration, "the wait that it grows from";
    Optional "max_delay": Duration, "the longest wait";
    Optional "on_failure": Choice(&["fail", "warn", "skip", "continue", "rework"]), "once out of attempts";
    Ignored "adapt_prompt": Flag, "a retry is always told what failed";
    Optional "no_escalate": Flag, "keep the tier; by default each retry moves up one";
    Optional "rework_step": Text, "for `rework`, the step that mends the work";
};
