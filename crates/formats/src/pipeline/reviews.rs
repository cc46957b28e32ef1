//! A step's `review` key, and the contracts `agent_review` and `llm_judge`.

use wavelock_core::plan::{CheckKind, Review, Rigor};
use wavelock_core::{Part, Template, Topic};

use super::compiler::Compiler;
use super::owner::{Owner, explain};
use super::permissions::Rules;
use super::personas::Persona;
use super::templates::{Field, Scope};
use super::{limits, reach};
use crate::files::relative;
use crate::yaml::Node;

impl<'a> Compiler<'a> {
    pub(super) fn review(&mut self, node: &Node, scope: &Scope) -> Option<CheckKind> {
        let id = self.graph.steps[scope.step].id;
        let is_judge = node.get("type").text() == Some("llm_judge");
        let criteria = self.criteria(node, is_judge);
        let source = self.expand(node.get("source"), Field::Prompt, scope);
        let prompt = criteria.map(|criteria| match source {
            Some(path) => {
                let opening = Part::Text(format!("{criteria}\n\nThe file to judge: "));
                Template([vec![opening], path.template.0].concat())
            }
            None => Template::text(criteria),
        });
        let name = format!("review of {id}");
        Some(CheckKind::Review(Box::new(self.reviewing(node, scope, &name, prompt)?)))
    }

    /// `prompt` is absent after a fault.
    pub(super) fn reviewing(
        &mut self,
        node: &Node,
        scope: &Scope,
        name: &str,
        prompt: Option<Template>,
    ) -> Option<Review> {
        let is_judge = node.get("type").text() == Some("llm_judge");
        let persona = self.reviewer(node, is_judge, scope)?;
        let of_rigor = self
            .rigor()
            .map(Rigor::reviewers_tier)
            .filter(|_| is_judge || !persona.node.get("model").is_set());
        let tier = of_rigor.or(is_judge.then_some("cheapest"));
        let (mut executors, mut adapters) = self.executors(node, Some(&persona), tier);
        executors.truncate(1);
        adapters.truncate(1);
        let owners = [Owner::new(name.into(), node), Owner::of(Some(&persona))];
        let rules = Rules::gather(&owners, Some(&persona), &adapters, self.errors);
        let mut policy = rules.policy(&[], self.files);
        policy.write.clear();
        policy.reasons.retain(|reason| reason.topic != Topic::Write);
        explain(&mut policy, Topic::Write, "nothing", &owners[0].cite(node));
        reach::grant(&mut policy, &owners, self.manifest);
        let timeout = limits::impose(&mut policy, &owners, self.manifest, self.options.timeout);
        let agent = self.cast(node, &persona, executors, prompt, scope)?;
        Some(Review { agent, policy, timeout })
    }

    fn reviewer(&mut self, node: &Node, is_judge: bool, scope: &Scope) -> Option<Persona<'a>> {
        let maker = self.constant(self.graph.steps[scope.step].node.get("persona"), scope);
        if is_judge {
            let name = if maker.as_deref() == Some("reviewer") { "auditor" } else { "reviewer" };
            return Persona::find_for(self.pipeline, self.manifest, name);
        }
        let named = if node.text().is_some() { node } else { node.get("persona") };
        if !named.is_set() && node.get("type").is_set() {
            let suggestion = "add `persona`, such as `persona: reviewer`";
            self.errors.add(&node.span, "this `agent_review` contract has no `persona`", suggestion);
        }
        let persona = self.persona(named, scope)?;
        if maker.as_ref() == Some(&persona.name) {
            let other = if persona.name == "reviewer" { "auditor" } else { "reviewer" };
            let message = format!("the persona `{}` cannot review its own work", persona.name);
            self.errors.add(&named.span, message, format!("name another, such as `{other}`"));
        }
        Some(persona)
    }

    /// The file's text, then what is written in place, then a judge's threshold.
    fn criteria(&mut self, node: &Node, is_judge: bool) -> Option<String> {
        let (path, listed) = (node.get("criteria_path"), node.get("criteria"));
        let mut parts = Vec::new();
        let items: Vec<_> = listed.items().iter().filter_map(Node::text).collect();
        match items.as_slice() {
            [] if is_judge && !path.is_set() && !listed.is_faulty() => {
                let suggestion = "add `criteria`: a list of what the work must meet";
                self.errors.add(&node.span, "this `llm_judge` contract has no `criteria`", suggestion);
            }
            [] => {}
            [only] if !is_judge => parts.push((*only).to_owned()),
            _ => parts.push(format!("- {}", items.join("\n- "))),
        }
        if is_judge {
            parts.push(self.pass_mark(node.get("threshold")));
        }
        if let Some(text) = path.text() {
            let file = relative(text, &path.span).and_then(|file| self.files.read(&file, &path.span));
            parts.insert(0, self.errors.keep(file)?.text.trim().into());
        }
        Some(parts.join("\n\n"))
    }

    fn pass_mark(&mut self, threshold: &Node) -> String {
        let share = threshold.positive().unwrap_or(1.0);
        if share > 1.0 {
            let suggestion = "write a share from 0 to 1, such as `0.8`";
            self.errors.add(&threshold.span, "a judge's `threshold` cannot be above 1", suggestion);
        }
        if share >= 1.0 {
            return "Pass the work only if it meets all of these criteria.".into();
        }
        format!(
            "Pass the work only if it meets at least {}% of these criteria.",
            (share * 1e4).round() / 100.0
        )
    }
}
