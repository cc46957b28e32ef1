//! Expands the `{{ }}` in a field, in one pass, by the rules for that kind of field.

use std::collections::BTreeMap;
use std::convert::Infallible;

use wavelock_core::{Part, RelPath, Script, Template};

use super::compiler::Compiler;
use super::variables::Meaning;
use crate::diagnostics::{Diagnostic, Fallible};
use crate::files::relative;
use crate::shell;
use crate::source::Span;
use crate::suggestion::is_one_edit_from;
use crate::yaml::Node;

const MAX_VALUES: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Prompt,
    Script,
    TestCommand,
    TestArgument,
    Path,
    /// Plain text, in which every variable must be known.
    Value,
    /// Must be known before the run starts.
    Constant,
}

/// Where a template stands.
pub(super) struct Scope {
    pub step: usize,
    /// The variables that name injected artifacts' paths.
    pub paths: BTreeMap<String, String>,
    /// For a loop's `until`: the loop's own id, and those of all the steps that it runs.
    pub inner: Vec<String>,
    /// It is expanded once the step has worked, so it may name the step's own artifacts.
    pub is_afterwards: bool,
}

impl Scope {
    pub(super) fn of(step: usize) -> Self {
        Self { step, paths: BTreeMap::new(), inner: Vec::new(), is_afterwards: false }
    }
}

#[derive(Default)]
pub(super) struct Expanded {
    pub template: Template,
    /// Where each of its values was written.
    places: Vec<Span>,
}

impl Expanded {
    fn push(&mut self, part: Part) {
        match (self.template.0.last_mut(), part) {
            (_, Part::Text(text)) if text.is_empty() => {}
            (Some(Part::Text(last)), Part::Text(text)) => last.push_str(&text),
            (_, part) => self.template.0.push(part),
        }
    }

    /// Adds `word` to shell code as one argument.
    pub(super) fn push_word(&mut self, word: &Self) {
        self.push(Part::Text(" '".into()));
        for part in &word.template.0 {
            self.push(match part {
                Part::Text(text) => Part::Text(text.replace('\'', r"'\''")),
                value => value.clone(),
            });
        }
        self.push(Part::Text("'".into()));
        self.places.extend_from_slice(&word.places);
    }
}

impl Compiler<'_> {
    /// Nothing if the field is not set or has a fault.
    pub(super) fn expand(&mut self, node: &Node, field: Field, scope: &Scope) -> Option<Expanded> {
        let keeps_spaces = matches!(field, Field::Prompt | Field::Script | Field::TestArgument);
        let text = if keeps_spaces { node.verbatim() } else { node.text() }?;
        if text.contains('\0') {
            self.errors.add(&node.span, "this text holds a NUL character", "remove it");
            return None;
        }
        self.expand_text(text, node.span.clone(), field, scope)
    }

    /// The text at `exec.source_path`, else `exec.source`.
    pub(super) fn exec_source(&mut self, exec: &Node, field: Field, scope: &Scope) -> Option<Expanded> {
        let named = exec.get("source_path");
        if !named.is_set() {
            return self.expand(exec.get("source"), field, scope);
        }
        let path = relative(&self.constant(named, scope)?, &named.span);
        let source = self.errors.keep(path.and_then(|path| self.files.read(&path, &named.span)))?;
        if source.text.trim().is_empty() {
            self.errors.add(
                &named.span,
                format!("`{}` is empty", source.name),
                "write the step's task in it",
            );
        }
        self.expand_text(&source.text, source.whole(), field, scope)
    }

    pub(super) fn constant(&mut self, node: &Node, scope: &Scope) -> Option<String> {
        self.expand(node, Field::Constant, scope)?.template.as_literal()
    }

    /// A relative path, and a sample of it with `*` for each value that only a run knows.
    pub(super) fn path(&mut self, node: &Node, scope: &Scope) -> Option<(Template, RelPath)> {
        let mut template = self.expand(node, Field::Path, scope)?.template;
        let Ok(sample) = template.render(|_| Ok::<_, Infallible>("*".into()));
        let sample = self.errors.keep(relative(&sample, &node.span))?;
        match template.0.as_mut_slice() {
            [] | [Part::Text(_)] => template = Template::text(sample.to_string()),
            [Part::Text(start), ..] => *start = start.trim_start_matches("./").into(),
            _ => {}
        }
        Some((template, sample))
    }

    pub(super) fn script(&mut self, code: &Expanded) -> Option<Script> {
        let report = |hazards: Vec<shell::Hazard>| {
            for hazard in hazards {
                let message = format!("this value would become code: it is {}", hazard.position);
                self.errors.add(&code.places[hazard.value], message, hazard.remedy);
            }
        };
        shell::script(&code.template).map_err(report).ok()
    }

    fn expand_text(&mut self, text: &str, mut cursor: Span, field: Field, scope: &Scope) -> Option<Expanded> {
        let (mut expanded, mut is_sound) = (Expanded::default(), true);
        for piece in text.split_inclusive("}}") {
            let Some(open) = piece.strip_suffix("}}").and_then(|piece| piece.rfind("{{")) else {
                expanded.push(Part::Text(piece.into()));
                continue;
            };
            let (before, written) = piece.split_at(open);
            expanded.push(Part::Text(before.into()));
            let at = cursor.advance_to(written);
            // Prompts and scripts quote CI workflows, whose `${{ env.X }}` is not ours.
            let is_foreign = before.ends_with('$') && matches!(field, Field::Prompt | Field::Script);
            let part = match self.part(written, &at, field, scope) {
                _ if is_foreign && written[2..].trim_start().starts_with("env.") => {
                    Some(Part::Text(written.into()))
                }
                Err(_) if is_foreign && !written.contains("project.") => Some(Part::Text(written.into())),
                part => self.errors.keep(part).flatten(),
            };
            is_sound &= part.is_some();
            expanded.places.extend(matches!(part, Some(Part::Value(_))).then_some(at));
            part.into_iter().for_each(|part| expanded.push(part));
            if let Some(excess) = expanded.places.get(MAX_VALUES) {
                self.errors.add(
                    excess,
                    format!("this text has more than {MAX_VALUES} variables"),
                    "use fewer",
                );
                return None;
            }
        }
        is_sound.then_some(expanded)
    }

    /// What one `{{ name }}` becomes; nothing if a fault that has been reported is in the way.
    fn part(&self, written: &str, at: &Span, field: Field, scope: &Scope) -> Fallible<Option<Part>> {
        let name = written[2..written.len() - 2].trim();
        let is_free_text = matches!(field, Field::Prompt | Field::Script);
        let is_slip = || {
            is_one_edit_from(name, "input")
                || matches!(
                    self.meaning(&name.to_lowercase(), at, scope),
                    Ok(Meaning::Text(_) | Meaning::Value(_))
                )
        };
        Ok(Some(match self.meaning(name, at, scope)? {
            Meaning::Obscured => return Ok(None),
            Meaning::Text(text) => Part::Text(text),
            Meaning::Value(_) if field == Field::Constant => {
                let message =
                    format!("`{name}` is known only once a run starts, and this field is needed before");
                return Err(Diagnostic::new(at, message, "use fixed text or a `project.*` variable"));
            }
            Meaning::Value(value) => Part::Value(value),
            // An empty command would pass whatever it was meant to check.
            Meaning::Unset if field == Field::Prompt || is_free_text && !name.ends_with("_command") => {
                Part::Text(String::new())
            }
            Meaning::Unset => {
                let key = name.replace("contract_test_command", "test_command");
                return Err(Diagnostic::new(
                    at,
                    format!("`{name}` is not set"),
                    format!("set `{key}` in wave.yaml"),
                ));
            }
            // A slip for `input` would run the step without its task.
            Meaning::Unknown if is_free_text && !is_slip() => Part::Text(written.into()),
            Meaning::Unknown => return Err(self.unknown_variable(name, at, scope)),
        }))
    }
}
