use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use wavelock_core::Destination;
use wavelock_engine::{Engine, Wish, refuse};
use wavelock_formats::Options;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What a refusal named, such as localhost:5432, service:db or mcp:tracker
    name: String,
    /// Take the consent back
    #[arg(long)]
    revoke: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let place = Destination::new(&self.name).ok();
        let name = place.as_ref().map_or(self.name.trim().into(), ToString::to_string);
        if self.revoke {
            let was_given = context.engine()?.revoke(&name)?;
            return context.answer(json!({"name": name, "allowed": false}), || match was_given {
                true => format!("`{name}` is no longer allowed in this project."),
                false => format!("`{name}` was not allowed in this project."),
            });
        }
        let engine = context.configured()?.engine()?;
        let wishes = match place.filter(Destination::is_private) {
            Some(place) => vec![Wish::to_reach(&place)],
            None => wishes_named(&name, context, &engine)?,
        };
        wishes.iter().try_for_each(|wish| engine.allow(wish))?;
        let agreed: Vec<_> = wishes.iter().map(|wish| wish.description.as_str()).collect();
        context.answer(json!({"name": name, "allowed": true, "agreed": agreed}), || {
            format!(
                "Allowed `{name}` in this project: {}\n`wave allow {name} --revoke` takes it back.",
                agreed.join("\n")
            )
        })
    }
}

/// What the project asks for now; if that is settled, what a run was last refused.
fn wishes_named(name: &str, context: &Context, engine: &Engine) -> Result<Vec<Wish>> {
    let project = context.project(engine)?;
    let (mut all, mut faults) = (BTreeSet::new(), None);
    for pipeline in project.pipelines() {
        match project.compile(&pipeline.path, &Options::default()) {
            Ok(plan) => all.extend(engine.wishes(&plan)?),
            Err(found) => faults = Some(found),
        }
    }
    let (named, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|wish| wish.name == name);
    let is_settled = named.iter().all(|wish| engine.is_allowed(wish).unwrap_or(false));
    match (engine.last_refused(name)?.filter(|_| is_settled), faults) {
        (Some(refused), _) => Ok(vec![refused]),
        _ if !named.is_empty() => Ok(named),
        (_, Some(faults)) => Err(faults.into()),
        _ => {
            let others: Vec<_> = others.iter().map(|wish| wish.name.as_str()).collect();
            let hint = match others.is_empty() {
                true => "a public host needs no consent: list it in `sandbox.allowed_domains`".into(),
                false => format!("it asks for {}", others.join(", ")),
            };
            Err(refuse(format!("this project asks for nothing called `{name}`"), hint))
        }
    }
}
