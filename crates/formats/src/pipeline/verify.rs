//! The manifest's `verify` key.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::compiler::name_of;
use super::keys;
use super::project::MANIFEST;
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::library;
use crate::shape::Shape;
use crate::source::Source;
use crate::suggestion::{closest, correction};
use crate::yaml::{self, Data, Node};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VerifyRules {
    /// A commit with no record fails.
    pub require_records: bool,
    /// Step ids by pipeline. Those under `*` are required of all.
    pub required_gates: BTreeMap<String, Vec<String>>,
}

/// Other keys are not judged, since the text may come from a commit made for another version.
/// `pipelines` are the files in that commit's pipeline directories, each with its path.
pub fn verify_rules(manifest_text: &[u8], pipelines: &[(&str, Vec<u8>)]) -> Result<VerifyRules, Diagnostics> {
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
    check_pipelines(
        gates,
        pipelines.iter().filter_map(|(path, text)| Source::decode(text, path).ok()),
        &mut errors,
    );
    let required_gates = match gates.data {
        Data::List(_) => BTreeMap::from([("*".into(), ids(gates))]),
        _ => {
            gates.entries().iter().filter_map(|(name, list)| Some((name.text()?.into(), ids(list)))).collect()
        }
    };
    let rules = VerifyRules { require_records: verify.get("require_records").is_true(), required_gates };
    if errors.is_empty() { Ok(rules) } else { Err(errors) }
}

/// A name that no record can carry would require nothing. Of `own` files with one name, the first counts.
pub(super) fn check_pipelines(
    gates: &Node,
    own: impl Iterator<Item = Arc<Source>>,
    errors: &mut Diagnostics,
) {
    if gates.entries().is_empty() {
        return;
    }
    let mut by_file = BTreeMap::new();
    for source in own {
        let file = Path::new(&source.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        by_file
            .entry(file)
            .or_insert_with(|| name_of(&yaml::parse(&source, &mut Diagnostics::default()), &source));
    }
    for name in library::pipelines().map(|(name, _)| name).chain(["*".into(), "do".into()]) {
        by_file.entry(name.clone()).or_insert(name);
    }
    for (key, _) in gates.entries() {
        let word = key.text().unwrap_or_default();
        let is_wave = word.rsplit_once("-wave-").is_some_and(|(_, number)| number.parse::<u32>().is_ok());
        if !is_wave && !by_file.values().any(|name| name.eq_ignore_ascii_case(word)) {
            let otherwise = "name one that `wave list pipelines` shows, or `*` for all";
            let suggestion = match by_file.get(word) {
                Some(name) => format!("write `{name}`, which is that file's `metadata.name`"),
                None => correction(word, by_file.values().map(String::as_str), otherwise),
            };
            errors.add(
                &key.span,
                format!("no pipeline is named `{word}`, so these gates are never required"),
                suggestion,
            );
        }
    }
}
