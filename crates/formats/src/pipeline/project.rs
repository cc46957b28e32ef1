//! A project's manifest, and the pipelines, personas and contracts that can be found from it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use wavelock_core::forge::Forge;
use wavelock_core::plan::{Course, Plan};
use wavelock_core::{LAYOUT_DIRS, RelPath};

use super::owner::Owner;
use super::personas::Persona;
use super::{compiler, executors, keys, limits, permissions, scenes, verify};
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible, printable};
use crate::files::{Files, files_under, is_present, names_in};
use crate::library;
use crate::source::{Source, Span};
use crate::suggestion::closest;
use crate::yaml::{self, ABSENT, Node};

pub(super) const MANIFEST: &str = "wave.yaml";

#[derive(Clone, Debug)]
pub struct Project {
    pub(super) root: PathBuf,
    manifest_file: PathBuf,
    pub(super) manifest: Node,
    /// Where the repository's remote points.
    pub remote: Option<Forge>,
    /// Faults of the manifest that stop every pipeline.
    faults: Diagnostics,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Give every agent step to the local runtime.
    pub mock: bool,
    /// A file of scenes for the local runtime. Implies `mock`.
    pub script: Option<PathBuf>,
    /// For each attempt of the steps that set none themselves.
    pub timeout: Option<Duration>,
    /// A model's name, for every agent; or a tier, which no step then exceeds.
    pub model: Option<String>,
    /// A tier in `model` is used even where a step names a cheaper one.
    pub forces_model: bool,
    /// Beats every step's and persona's.
    pub adapter: Option<String>,
    /// The stages to go through, and the rigor.
    pub course: Course,
}

#[derive(Clone, Debug, Serialize)]
pub struct PipelineSummary {
    /// What [`Project::compile`] finds it by.
    pub name: String,
    pub description: String,
    pub path: String,
    pub steps: Vec<String>,
    pub built_in: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct PersonaSummary {
    pub name: String,
    pub description: String,
    pub adapter: String,
    pub built_in: bool,
    pub read_only: bool,
}

impl Project {
    /// Faults of `wave.yaml` are kept for [`Self::check`] and [`Self::compile`] to report with the rest.
    pub fn load(root: &Path) -> Self {
        Self::load_with(root, Path::new(MANIFEST))
    }

    /// `manifest` is a path from the root, or an absolute one.
    pub fn load_with(root: &Path, manifest: &Path) -> Self {
        let mut files = Files::new(root);
        let mut faults = Diagnostics::default();
        let path = files.on_disk(manifest);
        let source =
            is_present(&path).and_then(|is_there| is_there.then(|| files.read_chosen(&path)).transpose());
        let manifest = match faults.keep(source) {
            Some(Some(source)) => keys::MANIFEST.read(&source, &mut faults),
            Some(None) => ABSENT.clone(),
            None => Node::INVALID,
        };
        faults.keep(limits::check(&manifest));
        faults.keep(executors::runtime(&manifest, manifest.at("runtime.default_adapter")));
        // A misspelled key here would silently leave an adapter without its fallbacks.
        for (adapter, _) in manifest.at("runtime.fallbacks").entries() {
            faults.keep(executors::runtime(&manifest, adapter));
        }
        Self { root: files.on_disk(""), manifest_file: path, manifest, remote: None, faults }
    }

    pub fn has_manifest(&self) -> bool {
        self.manifest.is_set()
    }

    /// The faults of the manifest, and of every persona and adapter that it declares.
    pub fn check(&self) -> Diagnostics {
        let (mut files, mut errors) = (Files::new(&self.root), self.faults.clone());
        for name in self.manifest.get("personas").keys() {
            let Some(persona) = Persona::find(&self.manifest, name) else { continue };
            for adapter in persona.node.get("fallbacks").items().iter().chain([persona.node.get("adapter")]) {
                errors.keep(executors::runtime(&self.manifest, adapter));
            }
            errors.keep(executors::check_model(persona.node.get("model")));
            errors.keep(persona.system_prompt(self.layout_of(None), &mut files));
            permissions::check(persona.node.get("permissions"), &mut errors);
        }
        for adapter in self.manifest.at("runtime.fallbacks").entries().iter().flat_map(|(_, to)| to.items()) {
            errors.keep(executors::runtime(&self.manifest, adapter));
        }
        for (name, adapter) in self.manifest.get("adapters").entries() {
            executors::check_settings(name.text().unwrap_or_default(), adapter, &mut errors);
            permissions::check(adapter.get("default_permissions"), &mut errors);
        }
        scenes::of_project(&self.manifest, &mut files, &mut errors);
        let own = self
            .pipeline_files()
            .into_values()
            .filter_map(|path| files.read_chosen(&self.full_path(&path)).ok());
        verify::check_pipelines(self.manifest.at("verify.required_gates"), own, &mut errors);
        errors
    }

    /// `pipeline` is a name under `.wave/pipelines` or `.agents/pipelines`, a built-in one, or a path.
    pub fn compile(&self, pipeline: &str, options: &Options) -> Result<Plan, Diagnostics> {
        let (mut files, mut errors) = (Files::new(&self.root), self.faults.clone());
        let source = self.locate(pipeline).and_then(|path| files.read_chosen(&path));
        let Some(source) = errors.keep(source) else { return Err(errors) };
        let lending = source.name.starts_with(library::PREFIX).then(|| self.with_detected_commands());
        lending
            .as_ref()
            .unwrap_or(self)
            .compile_source(&source, options, files, errors)
            .map(|plan| Plan { file: Some(source.name.clone()), ..plan })
    }

    /// A pipeline that is no file of the project.
    pub(super) fn compile_text(
        &self,
        name: &str,
        text: &str,
        options: &Options,
    ) -> Result<Plan, Diagnostics> {
        self.compile_source(&Source::new(name, text), options, Files::new(&self.root), self.faults.clone())
    }

    fn compile_source(
        &self,
        source: &Arc<Source>,
        options: &Options,
        mut files: Files,
        errors: Diagnostics,
    ) -> Result<Plan, Diagnostics> {
        files.rely_on(&RelPath::new(MANIFEST).expect("a plain name"));
        files.resolve(&self.manifest_file).inspect(|path| files.rely_on(path));
        compiler::compile(self, source, self.layout_of(Some(&source.name)), options, files, errors)
    }

    /// The project's own.
    pub fn pipelines(&self) -> Vec<PipelineSummary> {
        self.summarise(self.pipeline_files())
    }

    /// A broken file is listed with whatever can be read of it.
    pub(super) fn summarise(
        &self,
        found: impl IntoIterator<Item = (String, String)>,
    ) -> Vec<PipelineSummary> {
        let mut files = Files::new(&self.root);
        let summarise = |(name, path): (String, String)| {
            let source = files.read_chosen(&self.full_path(&path));
            let tree =
                source.map_or(Node::INVALID, |source| yaml::parse(&source, &mut Diagnostics::default()));
            let ids = tree.get("steps").items().iter().filter_map(|step| step.get("id").text());
            PipelineSummary {
                name: printable(&name),
                description: printable(tree.at("metadata.description").text().unwrap_or_default()),
                path: printable(&path),
                steps: ids.map(printable).collect(),
                built_in: path.starts_with(library::PREFIX),
            }
        };
        found.into_iter().map(summarise).collect()
    }

    pub fn personas(&self) -> Vec<PersonaSummary> {
        let summarise = |persona: Persona<'_>| {
            let adapter = persona.node.get("adapter").or(self.manifest.at("runtime.default_adapter"));
            let adapter = adapter.text().unwrap_or(executors::DEFAULT_ADAPTER);
            let owners = [Owner::of(None), Owner::of(Some(&persona))];
            let adapters = [Owner::adapter(&self.manifest, adapter)];
            let rules =
                permissions::Rules::gather(&owners, Some(&persona), &adapters, &mut Diagnostics::default());
            PersonaSummary {
                name: persona.name.clone(),
                description: printable(persona.description()),
                adapter: printable(adapter),
                built_in: !persona.is_declared,
                read_only: rules.policy(&[], &Files::new(&self.root)).write.is_empty(),
            }
        };
        let names = Persona::names(&self.manifest).into_iter();
        names.filter_map(|name| Persona::find(&self.manifest, name)).map(summarise).collect()
    }

    /// The files under the contracts directories, as paths from the root.
    pub fn contracts(&self) -> Vec<String> {
        let under = |layout| {
            let files = files_under(&self.root.join(layout).join("contracts"));
            files.into_iter().map(move |file| printable(&format!("{layout}/contracts/{file}")))
        };
        LAYOUT_DIRS.into_iter().flat_map(under).collect()
    }

    /// Paths by name. Of two files with one name, the first in lookup order counts.
    pub(super) fn pipeline_files(&self) -> BTreeMap<String, String> {
        let mut found = BTreeMap::new();
        for layout in LAYOUT_DIRS {
            for file in names_in(&self.root.join(layout).join("pipelines")) {
                let (name, ending) = file.rsplit_once('.').unwrap_or_default();
                if matches!(&*ending.to_lowercase(), "yaml" | "yml") {
                    found.entry(name.into()).or_insert_with(|| format!("{layout}/pipelines/{file}"));
                }
            }
        }
        found
    }

    fn full_path(&self, file: &str) -> PathBuf {
        if file.starts_with(library::PREFIX) { file.into() } else { self.root.join(file) }
    }

    pub(super) fn locate(&self, pipeline: &str) -> Fallible<PathBuf> {
        let known = self.callable_from(&Span::NOWHERE);
        let named = known.get(pipeline).map(|path| self.full_path(path));
        let named = named.or_else(|| pipeline.starts_with(library::PREFIX).then(|| pipeline.into()));
        let in_layout = LAYOUT_DIRS.map(|layout| self.root.join(layout).join("pipelines").join(pipeline));
        let mut paths = in_layout.into_iter().chain([self.root.join(pipeline), pipeline.into()]);
        named.or_else(|| paths.find(|path| path.is_file())).ok_or_else(|| {
            let meant = closest(pipeline, known.keys().map(String::as_str));
            let suggestion = meant.map_or("`wave list pipelines` shows them all".into(), |name| {
                format!("did you mean `{name}`?")
            });
            Diagnostic::new(&Span::NOWHERE, format!("there is no pipeline `{pipeline}`"), suggestion)
        })
    }

    /// The directory that a pipeline file lies in, else the one that the project uses.
    fn layout_of(&self, file: Option<&str>) -> &'static str {
        let file = file.map(|file| if file.starts_with(library::PREFIX) { library::HOME } else { file });
        let holding =
            LAYOUT_DIRS.into_iter().find(|dir| file.is_some_and(|file| Path::new(file).starts_with(dir)));
        let used = || LAYOUT_DIRS.into_iter().find(|dir| self.root.join(dir).join("pipelines").is_dir());
        holding.or_else(used).unwrap_or(LAYOUT_DIRS[0])
    }
}
