//! A wave's eval targets, looked up in the benchmark catalog.

use wavelock_core::claims::{Benchmark, Measure, Target};

use super::Reader;
use super::config::Config;
use super::document::{Document, Id};
use crate::diagnostics::{Diagnostic, Fallible};
use crate::shape::Shape::{Any, Map};
use crate::suggestion::suggest;
use crate::yaml::Node;

type Entry = (Node, Node);

pub(super) fn targets(reader: &mut Reader, config: &Config, wave: &Document) -> Vec<Target> {
    let source = wave.eval_targets.first().and_then(|first| reader.read(&config.catalog(), &first.span));
    let Some(catalog) = source.map(|source| reader.json(&source, Map(&Any))).filter(|it| !it.is_faulty())
    else {
        return Vec::new();
    };
    let families = catalog.get("families").entries();
    reader.refuse_repeats(benchmarks(families).filter_map(|(id, _)| Some((id.text()?, &id.span))));
    let ids = wave.eval_targets.iter().map(|target| target.get("id"));
    reader.refuse_repeats(ids.filter_map(|id| Some((id.text()?, &id.span))));
    let targets: Vec<_> =
        wave.eval_targets.iter().filter_map(|it| reader.errors.keep(target(it, families))).collect();
    for measure in targets.iter().flat_map(|target| &target.benchmarks).flat_map(|it| &it.measure) {
        reader.files.protect_executed(&measure.command, &Default::default());
    }
    targets
}

fn benchmarks(families: &[Entry]) -> impl Iterator<Item = &Entry> + Clone {
    families.iter().flat_map(|(_, family)| family.get("benchmarks").entries())
}

fn find<'a>(
    what: &str,
    name: &str,
    at: &Node,
    among: impl Iterator<Item = &'a Entry> + Clone,
) -> Fallible<&'a Entry> {
    among.clone().find(|(id, _)| id.text().is_some_and(|id| id.eq_ignore_ascii_case(name))).ok_or_else(|| {
        let suggestion = suggest(name, among.filter_map(|(id, _)| id.text()), "add it to the catalog");
        Diagnostic::new(&at.span, format!("the catalog has no {what} `{name}`"), suggestion)
    })
}

fn target(fields: &Node, families: &[Entry]) -> Fallible<Target> {
    let required = |key: &str| {
        let missing = || {
            Diagnostic::new(
                &fields.span,
                format!("this eval target has no `{key}`"),
                format!("add `| {key}: ...`"),
            )
        };
        fields.get(key).text().ok_or_else(missing)
    };
    let id = Id::new(required("id")?, fields.get("id").span.clone())?.name;
    required("objective").and(required("threshold"))?;
    let family = fields.get("benchmark-family");
    let (what, families) = match family.text() {
        Some(name) => (
            format!("`{name}` benchmark"),
            std::slice::from_ref(find("family", name, family, families.iter())?),
        ),
        None => ("benchmark".into(), families),
    };
    let selection = required("selection")?.to_lowercase();
    let chosen: Vec<_> = match &*selection {
        "delegated" => required("benchmark-family").map(|_| benchmarks(families).collect())?,
        "pinned" => {
            let names = required("benchmarks")?.split(',').map(str::trim).filter(|name| !name.is_empty());
            let find = |name| find(&what, name, fields.get("benchmarks"), benchmarks(families));
            names.map(find).collect::<Fallible<_>>()?
        }
        _ => {
            let (at, suggestion) =
                (&fields.get("selection").span, suggest(&selection, ["pinned", "delegated"], ""));
            return Err(Diagnostic::new(at, format!("unknown selection `{selection}`"), suggestion));
        }
    };
    if chosen.is_empty() {
        return Err(Diagnostic::new(
            &fields.span,
            "this eval target has no benchmark",
            "add one to the catalog",
        ));
    }
    let benchmark = |(id, node): &Entry| {
        Ok(Benchmark {
            id: Id::new(id.text().unwrap_or_default(), id.span.clone())?.name,
            measure: measure(node)?,
        })
    };
    Ok(Target {
        id,
        is_pinned: selection == "pinned",
        benchmarks: chosen.into_iter().map(benchmark).collect::<Fallible<_>>()?,
    })
}

fn measure(benchmark: &Node) -> Fallible<Option<Measure>> {
    let (command, threshold) = (benchmark.get("command"), benchmark.get("threshold"));
    let bound = |key| threshold.get(key).text()?.parse().ok().filter(|bound: &f64| bound.is_finite());
    let (min, max) = (bound("min"), bound("max"));
    let bounds = min.iter().chain(&max).count();
    match command.text() {
        Some(command) if bounds > 0 && bounds == threshold.entries().len() => {
            Ok(Some(Measure { command: command.into(), min, max }))
        }
        None if bounds == 0 => Ok(None),
        _ => Err(Diagnostic::new(
            &threshold.or(command).span,
            "a measured benchmark needs a `command`, and bounds on the number that it prints",
            r#"write `"command": "...", "threshold": {"max": 1.5}`, with `min`, `max` or both"#,
        )),
    }
}
