//! A plan's or a run's steps, and what each waits for.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use wavelock_core::approval::Leads;
use wavelock_core::plan::{Action, Expansion, Plan, Step, Target, When};
use wavelock_core::{Node, Run};

use crate::run::step_state;

#[derive(Default, Serialize)]
pub struct Graph {
    /// Each comes after those that it needs.
    pub steps: Vec<Vertex>,
    pub routes: Vec<Route>,
}

#[derive(Serialize)]
pub struct Vertex {
    pub id: String,
    /// Who does it.
    pub by: String,
    pub is_gate: bool,
    /// Only in a run.
    pub state: Option<String>,
    /// Places in the list of steps.
    pub needs: Vec<usize>,
}

/// A way that the work may take, by places in the list of steps.
#[derive(Serialize)]
pub struct Route {
    pub from: usize,
    pub to: usize,
    pub when: String,
}

/// A step among its neighbours, with each group of steps that it runs.
struct Outline<'a> {
    id: String,
    step: &'a Step,
    state: Option<String>,
    /// Its neighbours know it by `name`.
    name: &'a str,
    needs: Vec<&'a str>,
    groups: Vec<Vec<Outline<'a>>>,
}

impl Graph {
    pub fn of_plan(plan: &Plan) -> Self {
        let mut graph = Self::default();
        graph.add(planned("", plan.steps.iter().collect()), None);
        graph
    }

    /// A loop shows its latest round.
    pub fn of_run(run: &Run, is_live: bool) -> Self {
        let top = run.steps().filter(|node| node.key.path.is_empty() && !node.is_merge());
        let mut graph = Self::default();
        graph.add(running(run, top.collect(), is_live), None);
        graph
    }

    pub fn mermaid(&self) -> String {
        let text = |text: &str| -> String {
            let is_safe = |letter: char| letter.is_alphanumeric() || " -_./,:+".contains(letter);
            text.chars().map(|it| if is_safe(it) { it.into() } else { format!("#{};", it as u32) }).collect()
        };
        let mut lines = vec!["flowchart LR".to_string()];
        for (place, step) in self.steps.iter().enumerate() {
            let label = format!("\"{}<br>{}\"", text(&step.id), text(&step.detail()));
            let shape = if step.is_gate { format!("{{{{{label}}}}}") } else { format!("[{label}]") };
            lines.push(format!("s{place}{shape}"));
            lines.extend(step.needs.iter().map(|need| format!("s{need} --> s{place}")));
        }
        let route = |route: &Route| format!("s{} -. \"{}\" .-> s{}", route.from, text(&route.when), route.to);
        lines.extend(self.routes.iter().map(route));
        lines.join("\n  ")
    }

    /// Returns the places of the steps with which the group ends.
    fn add(&mut self, group: Vec<Outline>, parent: Option<usize>) -> Vec<usize> {
        let mut known = HashMap::<&str, (usize, Vec<usize>)>::new();
        let (mut last, mut routes) = (std::collections::BTreeSet::new(), Vec::new());
        for Outline { id, step, state, name, needs, groups } in group {
            let place = self.steps.len();
            let ends = needs.iter().filter_map(|need| known.get(need)).flat_map(|(_, ends)| ends);
            let mut needs: Vec<_> = ends.copied().collect();
            last.retain(|end| !needs.contains(end));
            needs.extend(parent.filter(|_| needs.is_empty()));
            self.steps.push(Vertex { id, by: doer(step), is_gate: step.is_gate(), state, needs });
            let mut ends: Vec<_> =
                groups.into_iter().flat_map(|inner| self.add(inner, Some(place))).collect();
            ends.extend(ends.is_empty().then_some(place));
            last.extend(ends.iter().copied());
            known.insert(name, (place, ends));
            routes.extend(routes_from(step).into_iter().map(|(to, when)| (place, to, when)));
        }
        let route =
            |(from, to, when): (_, &str, &str)| Some(Route { from, to: known.get(to)?.0, when: when.into() });
        self.routes.extend(routes.into_iter().filter_map(route));
        last.into_iter().collect()
    }
}

impl Vertex {
    pub(crate) fn detail(&self) -> String {
        self.state
            .as_ref()
            .map_or(self.by.clone(), |state| format!("{}, {}", state.replace('_', " "), self.by))
    }
}

fn planned<'a>(prefix: &str, steps: Vec<&'a Arc<Step>>) -> Vec<Outline<'a>> {
    let outline = |step: &'a Arc<Step>| {
        let id = format!("{prefix}{}", step.id);
        let groups = match &step.action {
            Action::Expand(Expansion::Call(call)) if call.cases.len() > 1 => (call.cases.iter())
                .map(|(case, routine)| planned(&format!("{id}[{case}]/"), routine.steps.iter().collect()))
                .collect(),
            _ => vec![planned(&format!("{id}/"), step.inner())],
        };
        let needs = step.needs.iter().map(String::as_str).collect();
        Outline { id, step, state: None, name: &step.id, needs, groups }
    };
    steps.into_iter().map(outline).collect()
}

fn running<'a>(run: &'a Run, nodes: Vec<&'a Node>, is_live: bool) -> Vec<Outline<'a>> {
    let outline = |node: &&'a Node| Outline {
        id: node.key.to_string(),
        step: &node.planned,
        state: Some(step_state(run, node, is_live)),
        name: &node.key.step,
        needs: match &node.item {
            Some((_, item)) => item.needs.iter().filter_map(|&it| Some(&*nodes.get(it)?.key.step)).collect(),
            None => node.planned.needs.iter().map(String::as_str).collect(),
        },
        groups: vec![running(run, run.children(node).collect(), is_live)],
    };
    nodes.iter().map(outline).collect()
}

fn doer(step: &Step) -> String {
    match &step.action {
        Action::Agent(agent) => &agent.persona,
        Action::Command(_) => "command",
        Action::Gate(_) => "a person",
        Action::Expand(Expansion::Call(_)) => "a call",
        Action::Expand(Expansion::Each(_)) => "for each item",
        Action::Expand(Expansion::Loop(_)) => "a loop",
        Action::Wait(_) | Action::Derive(_) | Action::Pass => "the engine",
    }
    .into()
}

/// Each target's name, and what leads there.
fn routes_from(step: &Step) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    for route in &step.routes {
        let when = match route.when {
            When::Success => "success",
            When::Failure => "failure",
            When::Refusal => "refusal",
        };
        if let Target::Steps(names) | Target::Owners(names) = &route.to {
            found.extend(names.iter().map(|name| (name.as_str(), when)));
        }
    }
    if let Action::Gate(gate) = &step.action {
        found.extend(gate.choices.iter().filter_map(|choice| match &choice.leads {
            Leads::Back(name) => Some((name.as_str(), choice.label.as_str())),
            _ => None,
        }));
    }
    found
}
