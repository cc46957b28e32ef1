//! `edges`. Once any step of a pipeline has them, every step hands on by a route.

use wavelock_core::plan::{Route, Step, Target, When};

use super::compiler::Compiler;
use super::step::Kind;
use crate::yaml::Node;

const DEFAULT_MAX_STEP_VISITS: usize = 50;

/// The outcomes that meet a condition. Nothing sets a `context` key, so no outcome meets that.
pub(super) fn outcomes(condition: &str) -> Result<&'static [When], String> {
    let condition = condition.to_lowercase();
    match condition.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        None if condition.is_empty() => Ok(&[When::Success, When::Failure]),
        Some(("outcome", "success")) => Ok(&[When::Success]),
        Some(("outcome", "failure")) => Ok(&[When::Failure]),
        Some((key, _)) if key.starts_with("context.") => Ok(&[]),
        _ => Err("use `outcome=success` or `outcome=failure`, or leave it out".into()),
    }
}

impl Compiler<'_> {
    pub(super) fn add_routes(&mut self, index: usize, step: &mut Step) {
        let (graph, node) = (self.graph, self.graph.steps[index].node);
        step.max_visits = node.get("max_visits").positive().map_or(step.max_visits, |count| count as u32);
        let edges = node.get("edges").items();
        if edges.is_empty() && Kind::of(node) == Kind::Conditional && !node.get("edges").is_faulty() {
            self.errors.add(
                &node.span,
                "this conditional step has no `edges`",
                "add some, such as `{target: fix, condition: outcome=failure}`",
            );
        }
        if graph.has_edges {
            step.routes =
                if edges.is_empty() { self.onward_routes(index) } else { self.chosen_routes(edges) };
            let total = self.pipeline.get("max_step_visits").positive();
            step.max_shared_visits = Some(
                total.map_or(DEFAULT_MAX_STEP_VISITS.max(graph.steps.len()) as u32, |total| total as u32),
            );
            let own = || graph.order.iter().map(|other| &graph.steps[*other]);
            let is_named = own()
                .flat_map(|other| other.node.get("edges").items())
                .any(|edge| edge.get("target").text() == Some(&step.id));
            let is_led_to = graph.steps[index].needs.iter().any(|need| {
                !graph.steps[*need].is_outside && graph.steps[*need].node.get("edges").items().is_empty()
            });
            step.is_on_demand = Some(&index) != graph.order.first() && (is_named || is_led_to);
        }
        for rework in step.reworks.iter_mut().map(std::sync::Arc::make_mut) {
            (rework.routes, rework.max_shared_visits) = (step.routes.clone(), step.max_shared_visits);
        }
    }

    /// Success leads to the steps that depend on it, and failure to the conditional ones among them.
    fn onward_routes(&self, index: usize) -> Vec<Route> {
        let graph = self.graph;
        let later =
            graph.order.iter().filter(|later| !graph.is_rework(**later)).map(|later| &graph.steps[*later]);
        let later: Vec<_> = later.filter(|later| later.needs.contains(&index)).collect();
        let route = |when| {
            let taking = later
                .iter()
                .filter(|later| when == When::Success || Kind::of(later.node) == Kind::Conditional);
            let ids: Vec<_> = taking.map(|later| later.id.into()).collect();
            (!ids.is_empty()).then_some(Route { when, to: Target::Steps(ids) })
        };
        [When::Success, When::Failure].into_iter().filter_map(route).collect()
    }

    fn chosen_routes(&mut self, edges: &[Node]) -> Vec<Route> {
        let mut routes = Vec::new();
        for edge in edges {
            let target = edge.get("target");
            let found = if matches!(target.text(), Some("_complete" | "_fail")) {
                None
            } else {
                self.errors.keep(self.graph.resolve(target)).flatten()
            };
            if found.is_some_and(|found| self.graph.is_rework(found) || self.graph.steps[found].is_outside) {
                self.errors.add(
                    &target.span,
                    "no edge can lead to this step",
                    "name an ordinary step beside this one",
                );
            }
            let to =
                Target::Steps(found.map(|found| self.graph.steps[found].id.into()).into_iter().collect());
            let to = if target.text() == Some("_fail") { Target::Nowhere } else { to };
            let outcomes = outcomes(edge.get("condition").text().unwrap_or_default()).unwrap_or_default();
            routes.extend(outcomes.iter().map(|when| Route { when: *when, to: to.clone() }));
        }
        routes.push(Route { when: When::Success, to: Target::Nowhere });
        routes
    }
}
