//! Who does an agent step: its persona, and what it is told.

use wavelock_core::plan::{Agent, Executor, Thread};
use wavelock_core::{Digest, Part, Template, Value};

use super::compiler::Compiler;
use super::executors;
use super::owner::Owner;
use super::personas::Persona;
use super::templates::{Field, Scope};
use crate::suggestion::correction;
use crate::yaml::Node;

const BROWSER: &str = "Carry out these actions in a headless browser, such as `chromium --headless`, and report what each showed.\n\n";
const MAX_SUB_AGENTS: f64 = 10.0;
const COMPACT_BYTES: usize = 500;

impl<'a> Compiler<'a> {
    pub(super) fn persona(&mut self, node: &Node, scope: &Scope) -> Option<Persona<'a>> {
        let name = self.constant(node, scope)?;
        let persona = Persona::find_for(self.pipeline, self.manifest, &name);
        match &persona {
            Some(_) => {}
            None if [self.pipeline, self.manifest].iter().any(|file| file.get("personas").is_faulty()) => {}
            None => {
                let known = [self.pipeline, self.manifest].into_iter().flat_map(Persona::names);
                let suggestion = correction(
                    &name,
                    known,
                    "declare it under `personas` in wave.yaml, or see `wave list personas`",
                );
                self.errors.add(&node.span, format!("there is no persona `{name}`"), suggestion);
            }
        }
        persona
    }

    /// Also gives the adapters, in the order in which they are tried.
    pub(super) fn agent(
        &mut self,
        step: &Node,
        persona: Option<&Persona<'_>>,
        scope: &Scope,
    ) -> (Option<Agent>, Vec<Owner<'a>>) {
        // A step with a refused key may be of a kind that needs no persona.
        if !step.get("persona").is_set() && !step.entries().iter().any(|(_, value)| value.is_faulty()) {
            let suggestion = "add `persona`, such as `persona: craftsman`, or `script` to run a command";
            self.errors.add(&step.span, "this step has no `persona`", suggestion);
        }
        let (executors, adapters) = self.executors(step, persona, None);
        let exec = step.get("exec");
        let mut prompt = match exec.get("source_path").or(exec.get("source")).is_set() {
            _ if exec.get("type").text() == Some("slash_command") => self.slash_command(exec, scope),
            true => self.exec_source(exec, Field::Prompt, scope).map(|prompt| prompt.template),
            false => Some(Template(vec![Part::Value(Value::Input)])),
        };
        if let Some((prompt, count)) =
            prompt.as_mut().zip(step.get("max_concurrent_agents").positive().filter(|count| *count > 1.0))
        {
            prompt.0.push(Part::Text(format!(
                "\n\nYou may have up to {} sub-agents work at once.",
                count.min(MAX_SUB_AGENTS)
            )));
        }
        if executors::is_browser(
            self.manifest,
            step.get("adapter").or(Owner::of(persona).node.get("adapter")),
        ) {
            prompt.iter_mut().for_each(|prompt| prompt.0.insert(0, Part::Text(BROWSER.into())));
        }
        if let Some(Template(parts)) = &mut prompt {
            let docs = crate::waves::context7::for_step(
                step.get("context7"),
                parts,
                self.files,
                self.plan,
                self.errors,
            );
            parts.extend(docs);
        }
        let escalates = executors.len() > adapters.len();
        let bytes_each = match step.get("fidelity").text() {
            Some("fresh") => 0,
            Some("compact" | "summary") => COMPACT_BYTES,
            _ => u32::MAX as usize,
        };
        let thread = step.get("thread").text().map(|name| Thread { name: name.into(), bytes_each });
        let agent = persona.and_then(|persona| self.cast(step, persona, executors, prompt, scope));
        (agent.map(|agent| Agent { escalates, thread, ..agent }), adapters)
    }

    fn slash_command(&mut self, exec: &Node, scope: &Scope) -> Option<Template> {
        if !exec.get("command").is_set() {
            self.errors.add(
                &exec.span,
                "this slash command has no `command`",
                "add its name, such as `command: review`",
            );
        }
        let name = self.constant(exec.get("command"), scope)?;
        let Template(arguments) =
            self.expand(exec.get("args"), Field::Prompt, scope).unwrap_or_default().template;
        Some(Template([vec![Part::Text(format!("/{} ", name.trim_start_matches('/')))], arguments].concat()))
    }

    /// `prompt` is absent after a fault.
    pub(super) fn cast(
        &mut self,
        owner: &Node,
        persona: &Persona<'_>,
        executors: Vec<Executor>,
        prompt: Option<Template>,
        scope: &Scope,
    ) -> Option<Agent> {
        let stall_timeout = self.manifest.at("runtime.stall_timeout").duration().filter(|own| !own.is_zero());
        Some(Agent {
            kit: self.kit(owner, persona, scope),
            system_prompt: self.system_prompt(persona)?,
            persona: persona.name.clone(),
            escalates: false,
            thread: None,
            executors,
            stall_timeout: stall_timeout.unwrap_or(Agent::DEFAULT_STALL_TIMEOUT),
            prompt: prompt?,
        })
    }

    fn system_prompt(&mut self, persona: &Persona<'_>) -> Option<Digest> {
        // Two pipelines may each have a persona of one name.
        let key = persona.node.span.cite(&persona.name);
        if !self.tally.system_prompts.contains_key(&key) {
            let text = self.errors.keep(persona.system_prompt(self.layout, self.files))?;
            self.tally.system_prompts.insert(key.clone(), self.plan.add_text(text));
        }
        self.tally.system_prompts.get(&key).cloned()
    }
}
