//! The one place where a variable gets its value.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value as Json;
use wavelock_core::approval::{Answer, Leads};
use wavelock_core::plan::{Action, Artifact, Executor, Expansion};
use wavelock_core::{AnswerPart, Digest, Node, RelPath, Run, Value};
use wavelock_formats::schema::json_in;

use crate::journal::RunFiles;
use crate::repo::git::Git;
use crate::text::slug;

/// Stands for a part that a placeholder lacks, because no schema requires it.
pub(super) const MADE_UP: &str = "(simulated)";

pub(crate) struct Values<'a> {
    pub(crate) run: &'a Run,
    pub(crate) files: &'a RunFiles,
    /// The run's request.
    pub(crate) input: &'a str,
    pub(crate) git: Option<&'a Git>,
}

impl Values<'_> {
    pub(crate) fn of(&self, node: &Node, value: &Value) -> Result<String> {
        let run = self.run;
        let outwards = || run.outwards(node);
        match (value, run.caller(node)) {
            (Value::Input, None) => Ok(self.input.into()),
            (Value::Input, Some(caller)) => match caller.expansion() {
                Some(Expansion::Call(call)) if let Some(input) = &call.input => {
                    input.render(|value| self.of(caller, value))
                }
                _ => self.of(caller, value),
            },
            (Value::InputSlug, _) => {
                // The journal's copy, in which secrets are masked.
                let input = Values { input: &run.start().input, ..*self }.of(node, &Value::Input)?;
                let words = format!("{:.40}", slug(&input).to_lowercase().replace('_', "-"));
                Ok(format!("{}-{:.6}", words.trim_matches('-'), Digest::of(&input).as_str()))
            }
            (Value::RunId, Some(caller)) => {
                let place = run.lasting_name(caller);
                let name = slug(&place);
                let digest = Digest::of(&place);
                let name = if place.len() > name.len() {
                    format!("{name:.40}-{:.6}", digest.as_str())
                } else {
                    name
                };
                Ok(format!("{}-{name}", run.start().run))
            }
            (Value::Item(pointer), _) => {
                let (_, item) =
                    outwards().find_map(|place| place.item.as_ref()).context("there is no item here")?;
                part_of(&item.json, pointer.as_deref().unwrap_or_default(), "the item")
            }
            (Value::Iteration, _) => {
                let round = |place: &Node| place.is_loop().then(|| place.round.saturating_sub(1) as usize);
                let found = outwards()
                    .find_map(|place| place.item.as_ref().map(|(place, _)| *place).or(round(place)));
                Ok(found.unwrap_or_default().to_string())
            }
            (Value::Docs(index), _) => Ok(run.plan().docs[*index].text.clone().unwrap_or_default()),
            (Value::At(key, value), _) => self.of(run.node(key).context("a value names no step")?, value),
            (Value::File(path), _) => self.file(node, path),
            (Value::Answer { gate, part }, _) => {
                Ok(run.known_as(node, gate).and_then(|gate| answer(gate, *part)).unwrap_or_default())
            }
            (Value::Artifact { step, name, pointer }, _) => {
                self.artifact(node, step, Some(name), pointer.as_deref())
            }
            (Value::Output { step, pointer }, _) => self.artifact(node, step, None, pointer.as_deref()),
            _ => Ok(run.start().value(value).unwrap_or_default()),
        }
    }

    fn artifact(
        &self,
        reader: &Node,
        step: &str,
        name: Option<&str>,
        pointer: Option<&str>,
    ) -> Result<String> {
        let described = match name {
            Some(name) => format!("artifact `{name}` of step `{step}`"),
            None => format!("the output of step `{step}`"),
        };
        let artifacts = self.producers(reader, step).into_iter().flat_map(Node::artifacts);
        let read = |digest| {
            let content = String::from_utf8_lossy(&self.files.read(digest)?).trim().to_string();
            pointer.map_or_else(
                || Ok(content.clone()),
                |pointer| part_of(json_in(&content).unwrap_or(&content), pointer, &described),
            )
        };
        let wanted = artifacts.filter(|(own, _)| name.is_none_or(|name| name == *own));
        let found = wanted
            .map(|(_, artifact)| read(&artifact.digest))
            .reduce(|first, next| first.or_else(|error| next.or(Err(error))));
        // An empty final message is not stored.
        let is_message = |own: &Artifact| own.path.is_none() && name.is_none_or(|name| name == own.name);
        let said_nothing =
            |producer: &&Node| producer.is_completed() && producer.step.artifacts.iter().any(is_message);
        let found = found.or_else(|| {
            (pointer.is_none() && self.producers(reader, step).iter().any(said_nothing))
                .then(|| Ok(String::new()))
        });
        let is_made_up = || self.run.plan().executors().all(Executor::writes_placeholders);
        match found.with_context(|| format!("{described} was not produced"))? {
            Err(_) if self.run.start().simulated && is_made_up() => Ok(MADE_UP.into()),
            found => found,
        }
    }

    /// After a round, a loop knows the steps that it ran, and by its own name all of them, the latest first.
    fn producers<'a>(&'a self, reader: &'a Node, step: &str) -> Vec<&'a Node> {
        let mut found = Vec::new();
        if reader.is_loop() {
            let mut pending: Vec<_> = self.run.children(reader).collect();
            if step == reader.step.id {
                return pending.into_iter().rev().collect();
            }
            while let Some(inner) = pending.pop() {
                found.extend((inner.key.step == step).then_some(inner));
                pending.extend(self.run.children(inner));
            }
        }
        found.extend(self.run.known_as(reader, step));
        found
    }

    fn file(&self, node: &Node, path: &RelPath) -> Result<String> {
        let content = match (self.run.files_for(&node.key).get(path), self.git.zip(node.work())) {
            (Some(digest), _) => Some(self.files.read(digest)?),
            (None, Some((git, work))) => {
                git.read_files(&[format!("{}:{path}", work.commit)])?.pop().flatten()
            }
            (None, None) => None,
        };
        Ok(String::from_utf8_lossy(&content.with_context(|| format!("there is no file `{path}`"))?).into())
    }
}

impl crate::Engine {
    /// The outputs that the pipeline names and the run has made: a field's content, or an artifact's file.
    pub fn outputs(&self, run: &Run) -> BTreeMap<String, String> {
        let files = self.files(&run.start().run);
        let shown = |value: &Value| match (value, run.steps().next()?) {
            (Value::Artifact { step, name, pointer: None }, reader) => {
                Some(files.blob(&run.artifact(&reader.key, step, name)?.digest).display().to_string())
            }
            (_, reader) => crate::attempt::value_of(run, reader, &files, value).ok(),
        };
        run.plan().outputs.iter().filter_map(|(name, value)| Some((name.clone(), shown(value)?))).collect()
    }
}

/// A string comes out bare, and anything else as JSON.
pub(super) fn part_of(json: &str, pointer: &str, described: &str) -> Result<String> {
    let json: Json = serde_json::from_str(json).with_context(|| format!("{described} is not JSON"))?;
    let part = json.pointer(pointer).filter(|found| !found.is_null());
    part.map(bare).with_context(|| format!("{described} has nothing at `{pointer}`"))
}

pub(super) fn bare(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), String::from)
}

fn answer(gate: &Node, part: AnswerPart) -> Option<String> {
    let (answer, witness) = gate.answer.as_ref()?;
    let (Answer::Approve { note } | Answer::SendBack { note, .. } | Answer::Refuse(note)) = answer else {
        return None;
    };
    let choices = if let Action::Gate(gate) = &gate.step.action { &gate.choices[..] } else { &[] };
    let own_words =
        |label: &str| if note == label { Some("") } else { note.strip_prefix(label)?.strip_prefix(": ") };
    let chosen = choices.iter().find_map(|choice| Some((choice, own_words(&choice.label)?)));
    Some(match part {
        AnswerPart::Note => chosen.map_or(note.as_str(), |(_, words)| words).into(),
        AnswerPart::Time => witness.time.clone(),
        AnswerPart::Label => chosen?.0.label.clone(),
        AnswerPart::Key => chosen?.0.key.clone(),
        AnswerPart::Target => match &chosen?.0.leads {
            Leads::Back(step) => step.clone(),
            Leads::On | Leads::ToRejection => String::new(),
        },
    })
}
