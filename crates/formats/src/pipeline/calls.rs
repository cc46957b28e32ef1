//! Steps that run a pipeline: `pipeline`, and `branch`. Each call gets its own compiled copy.

use std::collections::BTreeMap;
use std::convert::Infallible;

use wavelock_core::plan::{Action, Call, Course, Expansion, Routine};
use wavelock_core::{Part, Template, Value};

use super::artifacts::Outputs;
use super::compiler::{self, Compiler};
use super::graph::{Graph, MAX_STEPS};
use super::templates::{Field, Scope};
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::source::Span;
use crate::suggestion::suggest;
use crate::yaml::Node;

const MAX_DEPTH: usize = 16;

/// Its key, its pipeline, and where that is named.
type Case = (String, String, Span);

/// What a list of steps knows of those around it.
#[derive(Clone, Default)]
pub(super) struct Surroundings {
    /// Of the pipeline.
    pub name: String,
    /// Its file, after those of its callers.
    pub trail: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub adapter: Option<Node>,
    pub max_cycles: Option<f64>,
    /// The variables that name the paths of artifacts given to a step around it.
    pub paths: BTreeMap<String, String>,
    /// The callers' artifacts and outputs by name: the step as it is known from here, and its name there.
    pub offered: BTreeMap<String, (String, String)>,
    pub has_item: bool,
    /// It is only one of the pipelines that a value may name.
    pub is_guessed: bool,
}

impl Compiler<'_> {
    pub(super) fn call(&mut self, scope: &Scope) -> Option<Action> {
        let step = self.graph.steps[scope.step].node;
        let (branch, named) =
            (step.get("branch"), step.get("pipeline").or(step.at("strategy.child_pipeline")));
        let input = self.call_input(step, scope);
        let (choice, names) = match branch.is_set() {
            true => self.cases(branch, scope)?,
            false => self.candidates(named, scope)?,
        };
        let (mut cases, mut made) = (Vec::new(), Outputs { is_complete: true, ..Outputs::default() });
        for (key, name, at) in names {
            let (routine, outputs) = match name.as_str() {
                "skip" if branch.is_set() => {
                    (Routine::default(), Outputs { is_complete: true, ..Outputs::default() })
                }
                _ => self.callee(&name, &at, scope, false).unwrap_or_default(),
            };
            made.add_possible(outputs);
            cases.push((key, routine));
        }
        self.outputs[scope.step] = made;
        let otherwise = cases.iter().position(|(key, _)| key == "default" && branch.is_set());
        let timeout = step.at("config.timeout").duration().filter(|limit| !limit.is_zero());
        Some(Action::Expand(Expansion::Call(Call { choice, cases, otherwise, input, timeout })))
    }

    fn call_input(&mut self, step: &Node, scope: &Scope) -> Option<Template> {
        let (written, from) =
            (step.get("input").or(step.at("strategy.input_template")), step.at("input_ref.from"));
        let written = written.or(step.at("input_ref.literal"));
        match from.text() {
            _ if written.is_set() => Some(self.expand(written, Field::Value, scope)?.template),
            Some(_) => self.dotted_artifact(from, scope).map(|value| Template(vec![Part::Value(value)])),
            None => step.get("strategy").is_set().then(|| Template(vec![Part::Value(Value::Item(None))])),
        }
    }

    fn cases(&mut self, branch: &Node, scope: &Scope) -> Option<(Template, Vec<Case>)> {
        let choice = self.expand(branch.get("on"), Field::Value, scope);
        let mut names = Vec::new();
        for (key, name) in branch.get("cases").entries() {
            let key = key.text().unwrap_or_default();
            if !name.is_set() {
                self.errors.add(
                    &name.span,
                    format!("the case `{key}` is empty"),
                    "name a pipeline, or `skip`",
                );
            }
            names.extend(self.constant(name, scope).map(|text| (key.into(), text, name.span.clone())));
        }
        Some((choice?.template, names))
    }

    /// Where only the run can tell the name, every valid pipeline that it could be.
    fn candidates(&mut self, named: &Node, scope: &Scope) -> Option<(Template, Vec<Case>)> {
        let step = self.graph.steps[scope.step].node;
        if !named.is_set() {
            self.errors.add(&step.span, "this step names no pipeline", "add `pipeline: NAME`");
        }
        let choice = self.expand(named, Field::Value, scope)?.template;
        let over = self
            .expand(step.at("iterate.over"), Field::Value, scope)
            .and_then(|over| over.template.as_literal());
        let items: Option<Vec<serde_json::Value>> = over.and_then(|over| serde_json::from_str(&over).ok());
        let for_item = |item: &serde_json::Value| {
            choice
                .render(|value| match value {
                    Value::Item(pointer) => item
                        .pointer(pointer.as_deref().unwrap_or_default())
                        .and_then(|part| part.as_str().map(String::from))
                        .ok_or(()),
                    _ => Err(()),
                })
                .ok()
        };
        let known =
            choice.as_literal().map(|name| vec![name]).or_else(|| items?.iter().map(for_item).collect());
        let mut names = match known {
            Some(names) => names,
            None if self.around.is_guessed => {
                return self.errors.keep(Err(Diagnostic::new(
                    &named.span,
                    "this name is not fixed either",
                    "name the pipeline",
                )));
            }
            None => {
                let Ok(glob) = choice.render(|_| Ok::<_, Infallible>("\0".into()));
                let (start, end) = (glob.split('\0').next()?, glob.rsplit('\0').next()?);
                let all = self.project.pipeline_files().into_keys();
                all.filter(|name| {
                    name.starts_with(start) && name.ends_with(end) && self.would_compile(name, scope)
                })
                .collect()
            }
        };
        names.sort();
        names.dedup();
        Some((choice, names.into_iter().map(|name| (name.clone(), name, named.span.clone())).collect()))
    }

    fn would_compile(&mut self, name: &str, scope: &Scope) -> bool {
        let (mut plan, mut tally, mut errors) =
            (self.plan.clone(), self.tally.clone(), Diagnostics::default());
        let (pipeline, graph, around, outputs) =
            (self.pipeline, self.graph, self.around.clone(), self.outputs.clone());
        let schemas = &mut Default::default();
        let mut trial = Compiler {
            plan: &mut plan,
            tally: &mut tally,
            errors: &mut errors,
            schemas,
            outputs,
            ..self.inner(pipeline, graph, around)
        };
        trial.callee(name, &Span::NOWHERE, scope, true);
        errors.is_empty()
    }

    fn callee(
        &mut self,
        name: &str,
        at: &Span,
        scope: &Scope,
        is_guessed: bool,
    ) -> Option<(Routine, Outputs)> {
        let known = self.project.callable_from(at);
        let path = known.get(name).map(String::as_str).or(name.ends_with(".yaml").then_some(name));
        let path = path.ok_or_else(|| {
            let suggestion =
                suggest(name, known.keys().map(String::as_str), "`wave list pipelines` shows them all");
            Diagnostic::new(at, format!("there is no pipeline `{name}`"), suggestion)
        });
        let source = self
            .errors
            .keep(path.and_then(|path| self.files.read(&crate::files::relative(path, at)?, at)))?;
        let trail = [&self.around.trail[..], std::slice::from_ref(&source.name)].concat();
        let fault = if self.around.trail.contains(&source.name) {
            Some((
                format!("a pipeline would run itself: {}", trail.join(" -> ")),
                "use a `loop`, which has a limit",
            ))
        } else if trail.len() > MAX_DEPTH || self.tally.steps > MAX_STEPS {
            Some((
                format!(
                    "pipelines are nested over {MAX_DEPTH} deep, or have over {MAX_STEPS} steps together"
                ),
                "call fewer",
            ))
        } else {
            None
        };
        if let Some((message, suggestion)) = fault {
            self.errors.add(at, message, suggestion);
            return None;
        }
        let mut pipeline = compiler::read(&source, self.errors);
        let course = Course { rigor: self.plan.course.rigor, ..Course::default() };
        compiler::course::follow(&mut pipeline, &course, self.manifest, self.errors);
        let graph = Graph::of_pipeline(pipeline.get("steps"), self.errors);
        let around = Surroundings {
            name: compiler::name_of(&pipeline, &source),
            trail,
            offered: self.offers(scope.step),
            has_item: false,
            is_guessed: is_guessed || self.around.is_guessed,
            ..self.surroundings(scope)
        };
        Some(self.inner(&pipeline, &graph, around).routine())
    }

    /// What the steps that a step runs inherit from it.
    pub(super) fn surroundings(&self, scope: &Scope) -> Surroundings {
        let (step, mut around) = (self.graph.steps[scope.step].node, self.around.clone());
        let env = step.at("config.env").entries().iter();
        around.env.extend(env.filter_map(|(name, value)| {
            Some((name.text()?.into(), value.verbatim().unwrap_or_default().into()))
        }));
        around.adapter = around.adapter.or(Some(step.get("adapter").clone()).filter(Node::is_set));
        around.max_cycles = step.at("config.max_cycles").positive().or(around.max_cycles);
        around.paths.clone_from(&scope.paths);
        around
    }

    /// Of two with one name, the later step's counts.
    fn offers(&self, step: usize) -> BTreeMap<String, (String, String)> {
        let mut offered = self.around.offered.clone();
        for earlier in self.graph.ancestors(step) {
            let id = self.graph.steps[earlier].id;
            offered.extend(
                self.outputs[earlier]
                    .artifacts()
                    .map(|made| (made.name.clone(), (id.into(), made.name.clone()))),
            );
        }
        for (alias, output) in self.pipeline.get("pipeline_outputs").entries() {
            if let (Some(alias), Some(id), Some(name)) =
                (alias.text(), output.get("step").text(), output.get("artifact").text())
            {
                offered.insert(alias.into(), (id.into(), name.into()));
            }
        }
        offered.values_mut().for_each(|(step, _)| step.insert_str(0, "../"));
        offered
    }
}
