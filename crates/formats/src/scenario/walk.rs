use std::sync::Arc;

use wavelock_core::plan::{Action, Expansion, Plan, Step};

/// Shows `edit` every step in the order of [`Plan::outline`], with the name that it has in a run.
/// There a rework has its step's name, and an item's copy that of the item, for which `*` stands.
pub fn edit_steps(plan: &mut Plan, edit: &mut dyn FnMut(&str, &mut Step)) {
    plan.steps.iter_mut().for_each(|step| visit(&step.id.clone(), step, edit));
}

fn visit(name: &str, step: &mut Arc<Step>, edit: &mut dyn FnMut(&str, &mut Step)) {
    let step = Arc::make_mut(step);
    edit(name, step);
    step.reworks.iter_mut().for_each(|rework| visit(name, rework, edit));
    let inner: Vec<_> = match &mut step.action {
        Action::Expand(Expansion::Each(each)) => return visit(&format!("{name}/*"), &mut each.body, edit),
        Action::Expand(Expansion::Call(call)) => {
            call.cases.iter_mut().flat_map(|(_, case)| &mut case.steps).collect()
        }
        Action::Expand(Expansion::Loop(repeat)) => repeat.body.steps.iter_mut().collect(),
        _ => return,
    };
    inner.into_iter().for_each(|step| visit(&format!("{name}/{}", step.id), step, edit));
}
