//! A step's `validation` list, which is another way to write contracts.

use super::contracts;
use crate::yaml::{Data, Node};

pub(super) fn into_contracts(holder: &mut Node) {
    let Some(Data::List(steps)) = holder.get_mut("steps").map(|steps| &mut steps.data) else { return };
    for step in steps {
        step.get_mut("loop").into_iter().for_each(into_contracts);
        let listed = step.get("validation");
        if listed.items().is_empty() {
            continue;
        }
        let at = |data| Node { span: listed.span.clone(), data };
        let key = |name: &str| at(Data::Text(name.into()));
        let contract = |item: &Node| {
            let renamed = item.entries().iter().map(|(name, value)| {
                let name = match name.text().unwrap_or_default() {
                    "target" if item.get("type").text() == Some("test_suite") => "command",
                    "target" => "source",
                    "schema" if !value.text().is_some_and(|text| text.starts_with('{')) => "schema_path",
                    same => same,
                };
                (key(name), value.clone())
            });
            Node { span: item.span.clone(), data: Data::Map(renamed.collect()) }
        };
        let all = contracts::of(step).iter().cloned().chain(listed.items().iter().map(contract));
        let handover =
            (key("handover"), at(Data::Map(vec![(key("contracts"), at(Data::List(all.collect())))])));
        if let Data::Map(entries) = &mut step.data {
            entries.retain(|(name, _)| name.text() != Some("handover"));
            entries.push(handover);
        }
    }
}
