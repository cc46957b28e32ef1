//! A plan's or a run's steps, and what each waits for.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;
use wavelock_core::approval::Leads;
use wavelock_core::plan::{Action, Expansion, Plan, Step, Target, When};
use wavelock_core::{Node, Run, StepKey};

use crate::run::{in_outline, step_state};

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
    vertex: Vertex,
    step: &'a Step,
    /// In a run: the merges for it, and those of its groups' work.
    merges: [Vec<Vertex>; 2],
    /// In a plan. In a run, the step itself turns into one.
    reworks: Vec<Vertex>,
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
        let last = graph.add(running(run, top.collect(), is_live), None);
        let results = in_outline(run).into_iter().filter(|node| node.key.step.starts_with('+'));
        let results: BTreeSet<_> =
            results.filter_map(|node| Some(node.key.step.rsplit_once('+')?.0)).collect();
        for result in results {
            graph.chain(merges(run, &StepKey::top(result), is_live), last.clone());
        }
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

    /// Puts the steps in a row after `needs`, and returns what the next in that row would need.
    fn chain(&mut self, steps: impl IntoIterator<Item = Vertex>, needs: Vec<usize>) -> Vec<usize> {
        steps.into_iter().fold(needs, |needs, step| {
            self.steps.push(Vertex { needs, ..step });
            vec![self.steps.len() - 1]
        })
    }

    /// Returns the places of the steps with which the group ends.
    fn add(&mut self, group: Vec<Outline>, parent: Option<usize>) -> Vec<usize> {
        let mut known = HashMap::<&str, (usize, Vec<usize>)>::new();
        let (mut last, mut routes, mut asides) = (BTreeSet::new(), Vec::new(), Vec::new());
        for Outline { vertex, step, merges: [before, after], reworks, name, needs, groups } in group {
            let ends = needs.iter().filter_map(|need| known.get(need)).flat_map(|(_, ends)| ends);
            let mut needs: Vec<_> = ends.copied().collect();
            last.retain(|end| !needs.contains(end));
            needs.extend(parent.filter(|_| needs.is_empty()));
            let place = self.chain(before.into_iter().chain([vertex]), needs)[0];
            let mut ends: Vec<_> =
                groups.into_iter().flat_map(|inner| self.add(inner, Some(place))).collect();
            ends.extend(ends.is_empty().then_some(place));
            let ends = self.chain(after, ends);
            asides.extend(reworks.into_iter().map(|rework| (place, rework)));
            last.extend(ends.iter().copied());
            known.insert(name, (place, ends));
            routes.extend(routes_from(step).into_iter().map(|(to, when)| (place, to, when)));
        }
        let route =
            |(from, to, when): (_, &str, &str)| Some(Route { from, to: known.get(to)?.0, when: when.into() });
        self.routes.extend(routes.into_iter().filter_map(route));
        for (from, rework) in asides {
            self.routes.push(Route { from, to: self.steps.len(), when: "rework".into() });
            self.steps.push(rework);
        }
        last.into_iter().collect()
    }
}

impl Vertex {
    fn new(id: String, step: &Step) -> Self {
        Self { id, by: doer(step), is_gate: step.is_gate(), state: None, needs: Vec::new() }
    }

    fn of_node(run: &Run, node: &Node, is_live: bool) -> Self {
        let mut vertex = Self::new(node.key.to_string(), &node.step);
        if node.is_merge() {
            vertex.by = if node.is_final { "final checks" } else { "a merge" }.into();
        }
        Self { state: Some(step_state(run, node, is_live)), ..vertex }
    }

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
        let reworks = step.reworks.iter().filter(|rework| rework.id != step.id);
        let reworks = reworks.map(|rework| Vertex::new(format!("{prefix}{}", rework.id), rework)).collect();
        let (vertex, merges) = (Vertex::new(id, step), Default::default());
        Outline { vertex, step, merges, reworks, name: &step.id, needs, groups }
    };
    steps.into_iter().map(outline).collect()
}

fn running<'a>(run: &'a Run, nodes: Vec<&'a Node>, is_live: bool) -> Vec<Outline<'a>> {
    let outline = |node: &&'a Node| Outline {
        vertex: Vertex::of_node(run, node, is_live),
        step: &node.planned,
        merges: ["", "+result"]
            .map(|stage| merges(run, &node.key.sibling(format!("{}{stage}", node.key.step)), is_live)),
        reworks: Vec::new(),
        name: &node.key.step,
        needs: match &node.item {
            Some((_, item)) => item.needs.iter().filter_map(|&it| Some(&*nodes.get(it)?.key.step)).collect(),
            None => node.planned.needs.iter().map(String::as_str).collect(),
        },
        groups: vec![running(run, run.children(node).collect(), is_live)],
    };
    nodes.iter().map(outline).collect()
}

/// They are named after the step that waits for them.
fn merges(run: &Run, key: &StepKey, is_live: bool) -> Vec<Vertex> {
    let found = ["merge", "final"].map(|kind| run.node(&key.sibling(format!("{}+{kind}", key.step))));
    found.into_iter().flatten().map(|node| Vertex::of_node(run, node, is_live)).collect()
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
