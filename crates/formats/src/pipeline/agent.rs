//! Who does an agent step: its persona, adapter and model.

use wavelock_core::plan::{Agent, Runtime};
use wavelock_core::{Digest, Part, Template, Value};

use super::compiler::Compiler;
use super::personas::Persona;
use super::scenes;
use super::templates::{Field, Scope};
use crate::diagnostics::{Diagnostic, Fallible};
use crate::suggestion::{closest, one_of, suggest};
use crate::yaml::Node;

pub(super) const DEFAULT_ADAPTER: &str = "claude";
const ADAPTERS: [&str; 2] = [DEFAULT_ADAPTER, "local"];
const LATER_ADAPTERS: [&str; 4] = ["codex", "gemini", "opencode", "browser"];
const TIERS: [&str; 3] = ["cheapest", "balanced", "strongest"];

impl<'a> Compiler<'a> {
    pub(super) fn persona(&mut self, node: &Node, scope: &Scope) -> Option<Persona<'a>> {
        let name = self.constant(node, scope)?;
        let persona = Persona::find(self.manifest, &name);
        match &persona {
            Some(persona) => persona.node.refuse_unsupported(&mut self.errors),
            None if self.manifest.get("personas").is_faulty() => {}
            None => {
                let suggestion = match closest(&name, Persona::names(self.manifest)) {
                    Some(known) => format!("did you mean `{known}`?"),
                    None => "declare it under `personas` in wave.yaml, or see `wave list personas`".into(),
                };
                self.errors.add(&node.span, format!("there is no persona `{name}`"), suggestion);
            }
        }
        persona
    }

    /// Also gives the manifest's entry for the adapter.
    pub(super) fn agent(
        &mut self,
        step: &Node,
        persona: Option<&Persona<'_>>,
        scope: &Scope,
    ) -> (Option<Agent>, &'a Node) {
        // A step with a refused key may be of a kind that needs no persona.
        if !step.get("persona").is_set() && !step.entries().iter().any(|(_, value)| value.is_faulty()) {
            let suggestion = "add `persona`, such as `persona: craftsman`, or `script` to run a command";
            self.errors.add(&step.span, "this step has no `persona`", suggestion);
        }
        let setting = |key| persona.map_or(step.get(key), |persona| step.get(key).or(persona.node.get(key)));
        let adapter = self.manifest.get("adapters").get(setting("adapter").text().unwrap_or(DEFAULT_ADAPTER));
        adapter.refuse_unsupported(&mut self.errors);
        let runtime = self.runtime(setting("adapter"), scope);
        let model = self.errors.keep(check_model(setting("model"))).flatten();
        let exec = step.get("exec");
        let prompt = match exec.get("source_path").or(exec.get("source")).is_set() {
            true => self.exec_source(exec, Field::Prompt, scope).map(|prompt| prompt.template),
            false => Some(Template(vec![Part::Value(Value::Input)])),
        };
        let agent = persona.and_then(|persona| {
            Some(Agent {
                system_prompt: self.system_prompt(persona)?,
                persona: persona.name.clone(),
                runtime,
                model: self.model(model, &persona.name, adapter),
                prompt: prompt?,
            })
        });
        (agent, adapter)
    }

    fn system_prompt(&mut self, persona: &Persona<'_>) -> Option<Digest> {
        if !self.system_prompts.contains_key(&persona.name) {
            let text = self.errors.keep(persona.system_prompt(self.layout, &mut self.files))?;
            self.system_prompts.insert(persona.name.clone(), self.plan.add_text(text));
        }
        self.system_prompts.get(&persona.name).cloned()
    }

    fn runtime(&mut self, adapter: &Node, scope: &Scope) -> Runtime {
        if !self.options.mock && self.options.script.is_none() && adapter.text() != Some("local") {
            self.errors.keep(check_adapter(self.manifest, adapter));
            return Runtime::Claude;
        }
        let of_project = || scenes::of_project(self.manifest, &mut self.files, &mut self.errors);
        let scenes = self.scenes.get_or_insert_with(of_project).get(self.graph.steps[scope.step].id);
        Runtime::Local(scenes.cloned().unwrap_or_default())
    }

    fn model(&self, chosen: Option<&str>, persona: &str, adapter: &Node) -> Option<String> {
        let routing = self.manifest.at("runtime.routing");
        let model = match chosen.or_else(|| routing.get("auto_route").is_true().then(|| tier_of(persona))) {
            Some(tier) if TIERS.contains(&tier) => {
                let mapped = adapter.get("tier_models").get(tier).or(routing.get("complexity_map").get(tier));
                mapped.text().or(match tier {
                    "cheapest" => Some("haiku"),
                    "strongest" => Some("opus"),
                    _ => None,
                })
            }
            literal => literal,
        };
        model.or(adapter.get("default_model").text()).filter(|model| *model != "default").map(String::from)
    }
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

pub(super) fn check_adapter(manifest: &Node, adapter: &Node) -> Fallible<()> {
    let Some(name) = adapter.text().filter(|name| !ADAPTERS.contains(name)) else { return Ok(()) };
    let is_declared = manifest.get("adapters").keys().any(|key| key == name);
    Err(if is_declared || LATER_ADAPTERS.iter().any(|later| name.starts_with(later)) {
        Diagnostic::unsupported(
            &adapter.span,
            &format!("the adapter `{name}`"),
            format!("use {}", one_of(&ADAPTERS)),
        )
    } else {
        Diagnostic::new(&adapter.span, format!("there is no adapter `{name}`"), suggest(name, ADAPTERS, ""))
    })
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
