//! Finds out what a step runs, and afterwards gathers its artifacts from theirs.

use anyhow::{Context, Result};
use serde_json::Value as Json;
use wavelock_core::event::Activity;
use wavelock_core::plan::{Call, Each, Expansion, Item, Loop};
use wavelock_core::{Node, Output, StoredArtifact, Value, Work};
use wavelock_formats::schema::json_in;

use super::derive::stored;
use super::items::items;
use super::values::MADE_UP;
use crate::attempt::Resolver;
use crate::text::head;

pub(crate) enum Unfolded {
    Into { case: usize, items: Vec<Item> },
    Done(Box<Output>),
}

/// Also gives what the user should be told.
pub(crate) fn unfold(
    resolver: &Resolver,
    expansion: &Expansion,
    work: Work,
) -> Result<(Unfolded, Option<Activity>)> {
    let into = |case, items| Ok((Unfolded::Into { case, items }, None));
    let mut notice = None;
    match (expansion, resolver.node.is_expanded()) {
        (Expansion::Call(Call { choice: text, .. }) | Expansion::Each(Each { over: text, .. }), false)
            if resolver.text(text).is_ok_and(|text| text == MADE_UP) =>
        {
            let notice =
                "warning: no schema requires the value that this step goes by, so the placeholders lack it";
            return Ok((
                Unfolded::Into { case: 0, items: Vec::new() },
                Some(Activity::Notice(notice.into())),
            ));
        }
        (Expansion::Call(call), false) => return into(case(resolver, call)?, Vec::new()),
        (Expansion::Each(each), false) => return into(0, items(resolver, each)?),
        (Expansion::Loop(_), false) => return into(0, Vec::new()),
        (Expansion::Loop(Loop { rounds, until, .. }), true) => {
            let text = until
                .as_ref()
                .map(|until| resolver.text(&until.text).map(|text| (until.is_met_by(&text), text)));
            let unmet = match text {
                Some(Ok((true, _))) => None,
                _ if resolver.run.children(resolver.node).any(Node::ends_its_group) => None,
                _ if resolver.node.round < *rounds => return into(0, Vec::new()),
                Some(Ok((_, text))) => Some(format!("it is `{}`", head(&text, 100))),
                Some(Err(error)) => Some(format!("{error:#}")),
                None => None,
            };
            notice = unmet.map(|why| format!("warning: `until` is not met after {rounds} rounds: {why}"));
        }
        _ => {}
    }
    let output = Box::new(Output {
        artifacts: gather(resolver, expansion)?.into_iter().rev().collect(),
        ..Output::of(work)
    });
    Ok((
        Unfolded::Done(output),
        notice.map(|notice| Activity::Notice(resolver.workshop.broker.secrets.mask_text(&notice))),
    ))
}

fn case(resolver: &Resolver, call: &Call) -> Result<usize> {
    // Found now, a fault in the input costs no agent's time.
    call.input.as_ref().map(|input| resolver.text(input)).transpose()?;
    let choice = match (resolver.text(&call.choice), call.otherwise) {
        (Err(_), Some(otherwise)) => return Ok(otherwise),
        (choice, _) => choice?,
    };
    let keys = || call.cases.iter().map(|(key, _)| key.as_str());
    keys().position(|key| key == choice.trim()).or(call.otherwise).with_context(|| {
        format!(
            "there is nothing to run for `{}`, only for {}",
            head(&choice, 100),
            Vec::from_iter(keys()).join(", ")
        )
    })
}

/// Of two with one name, the first counts.
fn gather(resolver: &Resolver, expansion: &Expansion) -> Result<Vec<(String, StoredArtifact)>> {
    let Resolver { run, node, workshop } = *resolver;
    if let Expansion::Each(each) = expansion {
        let entry = |copy: &Node| {
            let main = copy
                .artifacts()
                .first()
                .filter(|_| copy.is_completed())
                .map(|(_, main)| workshop.files.read(&main.digest));
            let Some(content) = main.transpose()? else { return Ok(Json::Null) };
            let text = String::from_utf8_lossy(&content);
            let is_json = copy.artifacts()[0].1.kind == "json";
            let json = if is_json { json_in(&text).unwrap_or(&text) } else { &text };
            anyhow::Ok(serde_json::from_str(json).unwrap_or_else(|_| text.as_ref().into()))
        };
        let Some(name) = &each.collects else { return Ok(Vec::new()) };
        let all = run.children(node).map(entry).collect::<Result<Json>>()?;
        return Ok(vec![(name.clone(), stored(resolver, &format!("{all:#}\n"), "json", None)?)]);
    }
    let mut found = Vec::new();
    for (alias, value) in node.routine().iter().flat_map(|routine| &routine.outputs) {
        let Value::Artifact { step, name, pointer } = value else { continue };
        let producer = run.children(node).find(|child| child.key.step == *step && child.is_completed());
        let Some((producer, whole)) =
            producer.and_then(|producer| Some((producer, run.artifact(&producer.key, step, name)?)))
        else {
            continue;
        };
        let artifact = match pointer {
            Some(_) => stored(resolver, &Resolver { node: producer, ..*resolver }.value(value)?, "", None)?,
            None => whole.clone(),
        };
        found.push((alias.clone(), artifact));
    }
    Ok(found)
}
