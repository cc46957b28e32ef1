//! The manifest's `verify` key.

use std::collections::BTreeMap;

use super::keys;
use super::project::MANIFEST;
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::shape::Shape;
use crate::source::Source;
use crate::suggestion::closest;
use crate::yaml::{Data, Node};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VerifyRules {
    /// A commit with no record fails.
    pub require_records: bool,
    /// Step ids by pipeline. Those under `*` are required of all.
    pub required_gates: BTreeMap<String, Vec<String>>,
}

/// Other keys are not judged, since the text may come from a commit made for another version.
pub fn verify_rules(manifest_text: &[u8]) -> Result<VerifyRules, Diagnostics> {
    let mut errors = Diagnostics::default();
    let source =
        Source::decode(manifest_text, MANIFEST).map_err(|error| Diagnostic::unreadable(MANIFEST, &error));
    let Some(source) = errors.keep(source) else { return Err(errors) };
    let file = Shape::Map(&Shape::Any).read(&source, &mut errors);
    for (key, _) in file.entries() {
        if let Some(word) = key.text().filter(|word| *word != "verify" && closest(word, ["verify"]).is_some())
        {
            errors.add(&key.span, format!("unknown key `{word}`"), "did you mean `verify`?");
        }
    }
    let mut verify = file.get("verify").clone();
    keys::VERIFY.check(&mut verify, "`verify`", &mut errors);
    let ids = |list: &Node| list.items().iter().filter_map(Node::text).map(String::from).collect();
    let gates = verify.get("required_gates");
    let required_gates = match gates.data {
        Data::List(_) => BTreeMap::from([("*".into(), ids(gates))]),
        _ => {
            gates.entries().iter().filter_map(|(name, list)| Some((name.text()?.into(), ids(list)))).collect()
        }
    };
    let rules = VerifyRules { require_records: verify.get("require_records").is_true(), required_gates };
    if errors.is_empty() { Ok(rules) } else { Err(errors) }
}
