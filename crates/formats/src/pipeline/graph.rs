//! Which steps come before which.

use std::collections::{HashMap, HashSet};

use super::rework;
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::suggestion::suggest;
use crate::yaml::{ABSENT, Data, Node};

pub(super) const MAX_STEPS: usize = 20_000;
const MAX_CYCLES: usize = 20;

/// Steps are numbered in file order.
#[derive(Default)]
pub(super) struct Graph<'a> {
    pub steps: Vec<Vertex<'a>>,
    /// Each step after those it needs, and otherwise in file order.
    pub order: Vec<usize>,
    pub is_loop: bool,
    /// Edges decide what runs when, so `is_ancestor` may miss a step that comes earlier.
    pub has_edges: bool,
    by_id: HashMap<&'a str, usize>,
    /// Some step's id could not be read, so a reference to an unknown step may be right.
    has_nameless: bool,
}

pub(super) struct Vertex<'a> {
    pub id: &'a str,
    pub node: &'a Node,
    pub dependencies: Vec<usize>,
    /// The dependencies, and the producers of injected artifacts that those do not lead to.
    pub needs: Vec<usize>,
    /// One bit for each step.
    ancestors: Vec<u64>,
    /// A fault that has been reported hides some of its ancestors.
    pub is_adrift: bool,
    /// It comes before the loop whose steps these are, and is only there to be referred to.
    pub is_outside: bool,
}

/// To an earlier step, from the text that names it.
type Edge<'a> = (usize, &'a Node);

impl<'a> Graph<'a> {
    pub(super) fn of_pipeline(steps: &'a Node, errors: &mut Diagnostics) -> Self {
        if matches!(&steps.data, Data::List(items) if items.is_empty()) {
            errors.add(
                &steps.span,
                "the pipeline has no steps",
                "add one, such as `{id: look, persona: navigator}`",
            );
        }
        Self::default().fill(&[], &Vec::from_iter(steps.items()), errors)
    }

    /// Each step comes after the one above it, and all after the steps `outside`.
    pub(super) fn of_loop(outside: &[&'a str], steps: &[&'a Node], errors: &mut Diagnostics) -> Self {
        Self { is_loop: true, ..Self::default() }.fill(outside, steps, errors)
    }

    fn fill(mut self, outside: &[&'a str], nodes: &[&'a Node], errors: &mut Diagnostics) -> Self {
        if let Some(excess) = nodes.get(MAX_STEPS) {
            errors.add(&excess.span, format!("the pipeline has more than {MAX_STEPS} steps"), "split it");
            return self;
        }
        self.has_edges = nodes.iter().any(|node| !node.get("edges").items().is_empty());
        self.declare(outside, nodes, errors);
        let edges: Vec<_> = (0..self.steps.len()).map(|step| self.link(step, errors)).collect();
        self.sort(&edges);
        self.report_cycles(&edges, errors);
        self.order.retain(|step| *step >= outside.len());
        self
    }

    /// In a loop, only one that some step there names as its rework.
    pub(super) fn is_rework(&self, step: usize) -> bool {
        let is_named = |other: &Vertex| {
            rework::targets(other.node).iter().any(|name| name.text() == Some(self.steps[step].id))
        };
        self.steps[step].node.get("rework_only").is_true()
            && (!self.is_loop || self.steps.iter().any(is_named))
    }

    /// The steps that come before `step`, each after its own.
    pub(super) fn ancestors(&self, step: usize) -> Vec<usize> {
        let outside = (0..self.steps.len()).filter(|other| self.steps[*other].is_outside);
        outside
            .chain(self.order.iter().copied())
            .filter(|other| *other != step && self.is_ancestor(*other, step))
            .collect()
    }

    pub(super) fn find(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    /// The step that `name` refers to, or nothing if a fault already reported is in the way.
    pub(super) fn resolve(&self, name: &Node) -> Fallible<Option<usize>> {
        let Some(id) = name.text() else { return Ok(None) };
        if self.find(id).is_some() || self.has_nameless || self.steps.is_empty() {
            return Ok(self.find(id));
        }
        let suggestion = suggest(id, self.steps.iter().map(|step| step.id), "use the `id` of a step");
        Err(Diagnostic::new(&name.span, format!("there is no step `{id}`"), suggestion))
    }

    pub(super) fn is_ancestor(&self, earlier: usize, step: usize) -> bool {
        self.steps[earlier].is_outside || self.steps[step].ancestors[earlier / 64] >> (earlier % 64) & 1 == 1
    }

    fn declare(&mut self, outside: &[&'a str], nodes: &[&'a Node], errors: &mut Diagnostics) {
        // Ids become file names, and some disks ignore letter case.
        let mut taken = HashSet::new();
        let own = nodes.iter().map(|node| (node.get("id").text().unwrap_or_default(), *node));
        for (index, (id, node)) in outside.iter().map(|id| (*id, &ABSENT)).chain(own).enumerate() {
            let is_outside = index < outside.len();
            if id.is_empty() {
                self.has_nameless = true;
            } else if !is_outside && !taken.insert(id.to_ascii_lowercase()) {
                let message = format!("an earlier step has the id `{id}` too");
                errors.add(&node.get("id").span, message, "give each step its own id, letter case aside");
            }
            let known = self.by_id.entry(id).or_insert(index);
            if *known < outside.len() {
                *known = index;
            }
            self.steps.push(Vertex {
                id,
                node,
                dependencies: Vec::new(),
                needs: Vec::new(),
                ancestors: vec![0; (outside.len() + nodes.len()).div_ceil(64)],
                is_outside,
                is_adrift: node.get("dependencies").is_faulty(),
            });
        }
    }

    /// The step's dependencies, then the other steps whose work it refers to.
    fn link(&mut self, step: usize, errors: &mut Diagnostics) -> Vec<Edge<'a>> {
        let node = self.steps[step].node;
        let declared = node.get("dependencies").items().iter().map(|name| (name, true));
        let injected =
            node.at("memory.inject_artifacts").items().iter().map(|item| (item.get("step"), false));
        let injected = injected.filter(|_| !self.has_edges).chain(
            [(node.at("workspace.ref"), false)].into_iter().filter(|(name, _)| name.text() != Some("parent")),
        );
        let (mut edges, mut seen) = (Vec::new(), HashSet::new());
        for (name, is_dependency) in Vec::from_iter(declared.chain(injected)) {
            match errors.keep(self.resolve(name)).flatten() {
                Some(earlier) if seen.insert(earlier) => {
                    edges.push((earlier, name));
                    self.steps[step].dependencies.extend(is_dependency.then_some(earlier));
                }
                Some(_) => {}
                None => self.steps[step].is_adrift |= name.is_set(),
            }
        }
        let source = node.at("strategy.items_source");
        let lister =
            source.text().and_then(|path| self.find(path.split_once('/')?.0)).filter(|found| *found != step);
        let above = (self.is_loop && !self.has_edges)
            .then(|| (0..step).rfind(|above| !self.is_rework(*above)))
            .flatten();
        let implied = lister
            .map(|earlier| (earlier, source))
            .into_iter()
            .chain(above.map(|earlier| (earlier, node.get("id"))));
        edges.extend(implied.filter(|(earlier, _)| seen.insert(*earlier)));
        edges
    }

    fn sort(&mut self, edges: &[Vec<Edge<'a>>]) {
        let needs = edges.iter().map(|edges| edges.iter().map(|(earlier, _)| *earlier).collect());
        for step in wavelock_core::in_order_of_need(&Vec::from_iter(needs)) {
            self.order.push(step);
            for (position, &(earlier, _)) in edges[step].iter().enumerate() {
                if position < self.steps[step].dependencies.len() || !self.is_ancestor(earlier, step) {
                    self.add_need(step, earlier);
                }
            }
        }
    }

    fn add_need(&mut self, step: usize, earlier: usize) {
        let [vertex, needed] =
            self.steps.get_disjoint_mut([step, earlier]).expect("sorted steps have no cycle");
        vertex.needs.push(earlier);
        vertex.is_adrift |= needed.is_adrift;
        vertex.ancestors.iter_mut().zip(&needed.ancestors).for_each(|(own, inherited)| *own |= inherited);
        vertex.ancestors[earlier / 64] |= 1 << (earlier % 64);
    }

    /// A depth-first walk of the steps that the sort left out: each edge back into its trail is a cycle.
    fn report_cycles(&mut self, edges: &[Vec<Edge<'a>>], errors: &mut Diagnostics) {
        let mut visited: HashSet<_> = self.order.iter().copied().collect();
        let unsorted: Vec<_> = (0..edges.len()).filter(|step| !visited.contains(step)).collect();
        let mut reported = 0;
        for start in unsorted {
            // They are still compiled, for the sake of their other faults.
            self.order.push(start);
            self.steps[start].is_adrift = true;
            let mut trail = Vec::from_iter(visited.insert(start).then(|| (start, edges[start].iter())));
            while let Some((_, untried)) = trail.last_mut().filter(|_| reported < MAX_CYCLES) {
                let Some(&(next, name)) = untried.next() else {
                    trail.pop();
                    continue;
                };
                if visited.insert(next) {
                    trail.push((next, edges[next].iter()));
                } else if let Some(first) = trail.iter().position(|(member, _)| *member == next) {
                    let members = trail[first..].iter().map(|(member, _)| *member).chain([next]);
                    let cycle = members.map(|member| self.steps[member].id).collect::<Vec<_>>().join(" -> ");
                    let message = format!("steps depend on each other in a cycle: {cycle}");
                    errors.add(&name.span, message, "remove one of these dependencies");
                    reported += 1;
                }
            }
        }
    }
}
