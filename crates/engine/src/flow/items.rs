//! Reads the items that a step is copied for, and puts each after those that it needs.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;
use wavelock_core::plan::{Each, Item, Order};
use wavelock_formats::schema::value_in;

use super::values::bare;
use crate::attempt::Resolver;
use crate::text::{head, slug};

const MAX_ITEMS: usize = 1000;

pub(super) fn items(resolver: &Resolver, each: &Each) -> Result<Vec<Item>> {
    let text = resolver.workshop.broker.secrets.mask_text(&resolver.text(&each.over)?);
    let mut json = value_in::<Json>(&text).unwrap_or_default();
    let pointer = each.pointer.as_deref().unwrap_or_default();
    let Some(Json::Array(elements)) = json.pointer_mut(pointer).map(Json::take) else {
        let place = if pointer.is_empty() { String::new() } else { format!(" at `{pointer}`") };
        bail!("the items must be a JSON array{place}, and this is not one: {}", head(text.trim(), 200));
    };
    ensure!(elements.len() <= MAX_ITEMS, "there are {} items, and the limit is {MAX_ITEMS}", elements.len());
    match &each.order {
        Some(order) => ordered(elements, order),
        None => Ok(elements
            .iter()
            .zip(1..)
            .map(|(element, number): (_, u32)| item(number.to_string(), element, Vec::new()))
            .collect()),
    }
}

fn item(label: String, element: &Json, needs: Vec<usize>) -> Item {
    Item { label, json: element.to_string(), needs }
}

fn ordered(elements: Vec<Json>, order: &Order) -> Result<Vec<Item>> {
    let (mut waiting, mut labels) = (Vec::new(), HashSet::new());
    for element in &elements {
        let id = element
            .pointer(&order.id)
            .map(bare)
            .with_context(|| format!("an item has no id at `{}`", order.id))?;
        ensure!(
            labels.insert(slug(&id).to_lowercase()),
            "two items have the id `{}`, punctuation and letter case aside",
            head(&id, 100)
        );
        let needs = match order.needs.as_ref().and_then(|pointer| element.pointer(pointer)) {
            Some(Json::Array(needs)) => needs.iter().map(bare).collect(),
            None | Some(Json::Null) => Vec::new(),
            Some(only) => vec![bare(only)],
        };
        waiting.push((id, needs, element));
    }
    let (mut ids, mut items) = (Vec::new(), Vec::new());
    while !waiting.is_empty() {
        let places = |needs: &[String]| {
            needs.iter().map(|need| ids.iter().position(|id| id == need)).collect::<Option<Vec<_>>>()
        };
        let ready =
            waiting.iter().enumerate().find_map(|(index, (_, needs, _))| Some((index, places(needs)?)));
        let (index, needs) = ready.with_context(|| {
            let (id, needs, _) = &waiting[0];
            format!(
                "item `{}` needs {}: one of these is no item, or they form a cycle",
                head(id, 100),
                head(&needs.join(", "), 200)
            )
        })?;
        let (id, _, element) = waiting.remove(index);
        items.push(item(slug(&id), element, needs));
        ids.push(id);
    }
    Ok(items)
}
