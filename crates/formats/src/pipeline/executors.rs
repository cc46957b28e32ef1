//! The adapters that an agent step is given to, and the model for each.

use std::collections::BTreeSet;

use wavelock_core::plan::{Executor, Rigor, Runtime};

use super::compiler::Compiler;
use super::owner::Owner;
use super::personas::Persona;
use super::{Options, retry};
use crate::budget;
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::suggestion::{closest, suggest};
use crate::yaml::{ABSENT, Node};

pub(super) const DEFAULT_ADAPTER: &str = "claude";
const ADAPTERS: [&str; 5] = [DEFAULT_ADAPTER, "codex", "gemini", "opencode", "local"];
const TIERS: [&str; 3] = ["cheapest", "balanced", "strongest"];

impl<'a> Compiler<'a> {
    /// Also gives the adapters, whose rules hold under `mock` too. `tier` beats the persona's model.
    pub(super) fn executors(
        &mut self,
        step: &Node,
        persona: Option<&Persona<'_>>,
        tier: Option<&'static str>,
    ) -> (Vec<Executor>, Vec<Owner<'a>>) {
        let manifest = self.manifest;
        let setting = |key| persona.map_or(step.get(key), |persona| step.get(key).or(persona.node.get(key)));
        let (flagged, inherited) =
            (Node::of_text(self.options.adapter.as_deref()), self.around.adapter.clone());
        let default = manifest.at("runtime.default_adapter");
        let written = setting("adapter").or(default);
        let own = flagged.or(inherited.as_ref().unwrap_or(written));
        let of_persona =
            persona.map(|persona| persona.node.get("adapter")).filter(|named| !is_browser(manifest, named));
        let own = if is_browser(manifest, own) { of_persona.unwrap_or(&ABSENT).or(default) } else { own };
        let first = name_of(own);
        let fallbacks = setting("fallbacks").or(manifest.at("runtime.fallbacks").get(first)).items();
        let routed = persona.filter(|_| manifest.at("runtime.routing.auto_route").is_true());
        let chosen = self.errors.keep(check_model(setting("model"))).flatten();
        let chosen = tier.filter(|_| !step.get("model").is_set()).or(chosen);
        let chosen =
            chosen.or(self.rigor().map(Rigor::makers_tier)).or(routed.map(|persona| tier_of(&persona.name)));
        let chosen = with_flag(
            chosen.filter(|model| first == name_of(written) || TIERS.contains(model)),
            self.options,
        );
        let is_mock = self.options.mock || self.options.script.is_some();
        let (mut executors, mut adapters) = (Vec::new(), Vec::new());
        for named in [own].into_iter().chain(fallbacks) {
            let name = name_of(named);
            let adapter = Owner::adapter(manifest, name);
            check_settings(name, adapter.node, self.errors);
            let runtime = match is_mock || name == "local" {
                true => Runtime::Local(Vec::new()),
                false => self.errors.keep(runtime(manifest, named)).unwrap_or(Runtime::Claude),
            };
            let chosen = chosen.filter(|model| name == first || TIERS.contains(model));
            executors.push(Executor {
                runtime,
                model: model(manifest, name, chosen).map(String::from),
                account: budget::account(adapter.node.get("account")).filter(|_| !is_mock),
                tuning: Default::default(),
            });
            adapters.push(adapter);
        }
        // Fallbacks say what later attempts use, and so does a tier that was asked for on the command line.
        if fallbacks.is_empty()
            && !step.at("retry.no_escalate").is_true()
            && self.options.model.is_none()
            && retry::read(step).max_attempts > 1
        {
            let higher = TIERS.into_iter().skip_while(|tier| Some(*tier) != chosen).skip(1);
            let stronger: Vec<_> = higher
                .map(|tier| Executor {
                    model: model(manifest, first, Some(tier)).map(String::from),
                    ..executors[0].clone()
                })
                .collect();
            executors.extend(stronger);
        }
        if is_mock {
            executors.truncate(1);
        }
        (executors, adapters)
    }
}

/// A name from the command line beats all; a tier from there is a ceiling, unless it is forced.
fn with_flag<'a>(chosen: Option<&'a str>, options: &'a Options) -> Option<&'a str> {
    let rank = |model: Option<&str>| TIERS.iter().position(|tier| Some(*tier) == model);
    match (rank(chosen), rank(options.model.as_deref())) {
        (Some(own), Some(ceiling)) if own < ceiling && !options.forces_model => chosen,
        _ => options.model.as_deref().or(chosen),
    }
}

fn name_of(adapter: &Node) -> &str {
    adapter.text().unwrap_or(DEFAULT_ADAPTER)
}

/// Its prompt is a list of actions in a browser, which an agent is asked to carry out.
pub(super) fn is_browser(manifest: &Node, adapter: &Node) -> bool {
    adapter.text() == Some("browser") && !manifest.at("adapters.browser.args").is_set()
}

fn is_built_in(name: &str) -> bool {
    ADAPTERS.contains(&name) || name.starts_with("opencode-")
}

/// What the adapter that `named` names runs; `local` without its scenes.
pub(super) fn runtime(manifest: &Node, named: &Node) -> Fallible<Runtime> {
    let (name, declared) = (name_of(named), manifest.get("adapters"));
    let binary = declared.get(name).get("binary");
    let fault = |message: String, suggestion: &str| Err(Diagnostic::new(&named.span, message, suggestion));
    Ok(match name {
        "claude" => Runtime::Claude,
        _ if is_browser(manifest, named) => Runtime::Claude,
        "codex" => Runtime::Codex,
        "gemini" => Runtime::Gemini,
        "local" => Runtime::Local(Vec::new()),
        _ if is_built_in(name) => Runtime::Opencode { program: binary.text().unwrap_or("opencode").into() },
        _ if binary.is_set() => {
            let args = declared.get(name).get("args").items().iter().filter_map(Node::verbatim);
            let program = binary.text().unwrap_or_default().into();
            Runtime::Command { program, args: args.map(String::from).collect() }
        }
        _ if declared.keys().any(|key| key == name) => {
            let suggestion = format!("set `adapters.{name}.binary` to the program to run");
            return fault(format!("the adapter `{name}` has no `binary`"), &suggestion);
        }
        _ => {
            let known: BTreeSet<_> = ADAPTERS.into_iter().chain(declared.keys()).collect();
            let suggestion = suggest(name, known, "declare it under `adapters` in wave.yaml");
            return fault(format!("there is no adapter `{name}`"), &suggestion);
        }
    })
}

/// Reports the keys of one adapter that would have no effect.
pub(super) fn check_settings(name: &str, adapter: &Node, errors: &mut Diagnostics) {
    let keys = [
        ("account", matches!(name, "claude" | "codex"), "`claude` and `codex`"),
        ("args", !is_built_in(name), "adapters of your own"),
    ];
    for (key, is_used, users) in keys {
        let node = adapter.get(key);
        if !is_used && node.is_set() && !node.is_faulty() {
            let message = format!("the adapter `{name}` does not use `{key}`");
            errors.add(&node.span, message, format!("remove it; only {users} do"));
        }
    }
}

fn model<'a>(manifest: &'a Node, name: &str, chosen: Option<&'a str>) -> Option<&'a str> {
    let adapter = manifest.get("adapters").get(name);
    let model = match chosen {
        Some(tier) if TIERS.contains(&tier) => {
            let mapped = manifest.at("runtime.routing.complexity_map").get(tier).text();
            let built_in = match (name, tier) {
                ("claude", "cheapest") => Some("haiku"),
                ("claude", "strongest") => Some("opus"),
                ("gemini", "cheapest") => Some("gemini-2.5-flash-lite"),
                ("gemini", "strongest") => Some("gemini-2.5-pro"),
                _ => None,
            };
            adapter.get("tier_models").get(tier).text().or(mapped.filter(|_| name == "claude")).or(built_in)
        }
        literal => literal,
    };
    model.or(adapter.get("default_model").text()).filter(|model| *model != "default")
}

fn tier_of(persona: &str) -> &'static str {
    const LIGHT: &[&str] = &["navigator", "summarizer", "auditor", "planner"];
    const HEAVY: &[&str] =
        &["craftsman", "implementer", "debugger", "researcher", "supervisor", "philosopher", "provocateur"];
    let is_among = |roles: &[&str]| roles.iter().any(|role| persona.contains(role));
    match (is_among(LIGHT), is_among(HEAVY)) {
        (true, _) => "cheapest",
        (_, true) => "strongest",
        _ => "balanced",
    }
}

/// Any name may be a model's, but one that is nearly a tier is a slip.
pub(super) fn check_model(model: &Node) -> Fallible<Option<&str>> {
    let Some(name) = model.text() else { return Ok(None) };
    let is_slip = closest(name, TIERS).is_some_and(|tier| tier != name);
    if is_slip || name.starts_with('-') || name.contains(|c: char| c.is_control() || c == '{') {
        let message = format!("`{name}` is neither a tier nor a model's name");
        return Err(Diagnostic::new(&model.span, message, suggest(name, TIERS, "")));
    }
    Ok(Some(name))
}
