//! Reads the items that a step is copied for, and puts each after those that it needs.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value as Json;
use wavelock_core::in_order_of_need;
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
    let (mut given, mut labels) = (Vec::new(), HashSet::new());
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
        given.push((id, needs, element));
    }
    // One that needs what is no item waits for itself.
    let places = |(own, (_, needs, _)): (usize, &(String, Vec<String>, _))| {
        needs.iter().map(|need| given.iter().position(|(id, ..)| id == need).unwrap_or(own)).collect()
    };
    let needs: Vec<_> = given.iter().enumerate().map(places).collect();
    let sorted = in_order_of_need(&needs);
    if let Some((id, needs, _)) =
        (0..given.len()).find(|place| !sorted.contains(place)).map(|place| &given[place])
    {
        let (id, needs) = (head(id, 100), head(&needs.join(", "), 200));
        bail!("item `{id}` needs {needs}: one of these is no item, or they form a cycle");
    }
    let placed = |&place: &usize| {
        let needs = needs[place].iter().filter_map(|need| sorted.iter().position(|other| other == need));
        item(slug(&given[place].0), given[place].2, needs.collect())
    };
    Ok(sorted.iter().map(placed).collect())
}
