//! `.wave/project-profile.json`: the project's mode and deploy environments, and defaults for drafts.

mod deploys;
mod keys;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use wavelock_core::RelPath;
use wavelock_core::mode::Mode;
use wavelock_core::tuning::Object;

pub(crate) use self::deploys::{Deploys, Site};
pub use self::keys::{SURFACES, TEMPLATES};
use crate::diagnostics::Diagnostics;
use crate::files::Files;
use crate::shell::runs_nothing;
use crate::source::{Source, Span};
use crate::yaml::{ABSENT, Node};

/// It serializes to the file's form.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    pub schema_version: u32,
    pub initialized_at: Option<String>,
    pub updated_at: Option<String>,
    pub new_project: bool,
    pub default_oversight_mode: Mode,
    /// One of [`SURFACES`].
    pub default_terminal_surface: String,
    pub deploy_environments: Vec<Environment>,
    pub planner_defaults: PlannerDefaults,
    /// `source`, and the user's own keys, as they were written.
    #[serde(flatten)]
    pub other: Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Environment {
    /// In lower case.
    pub id: String,
    pub name: String,
    pub kind: String,
    pub is_default: bool,
    pub notes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validation_command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback_command: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<u64>,
    /// The names of variables.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub other: Object,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PlannerDefaults {
    /// One of [`TEMPLATES`].
    pub template: String,
    pub lane: Option<String>,
    #[serde(flatten)]
    pub other: Object,
}

impl Default for Profile {
    fn default() -> Self {
        Self::of(&ABSENT, &Value::Null)
    }
}

impl Profile {
    /// Where the profile of the repository, or of one of its named projects, is kept.
    pub fn path(project: Option<&str>) -> RelPath {
        let dir = project.map(|id| format!("projects/{id}/")).unwrap_or_default();
        RelPath::new(&format!(".wave/{dir}project-profile.json")).unwrap_or_default()
    }

    /// Nothing if there is none. A named project without its own has the repository's.
    pub fn open(root: &Path, project: Option<&str>) -> Result<Option<Self>, Diagnostics> {
        let mut errors = Diagnostics::default();
        let source = find(&mut Files::new(root), project, &mut errors);
        if errors.is_empty() { source.map(|source| Self::read(&source)).transpose() } else { Err(errors) }
    }

    /// The file's text, unless it would not open.
    pub fn to_text(&self) -> Result<String, Diagnostics> {
        let text = serde_json::to_string_pretty(self).expect("a map with text keys") + "\n";
        Self::read(&Source::new("project-profile.json", &text)).map(|_| text)
    }

    fn read(source: &Arc<Source>) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let file = check(source, &mut errors, &mut BTreeSet::new());
        let written = serde_json::from_str(&source.text).unwrap_or_default();
        if errors.is_empty() { Ok(Self::of(&file, &written)) } else { Err(errors) }
    }

    fn of(file: &Node, written: &Value) -> Self {
        let text = |node: &Node, path| node.at(path).text().map(String::from);
        let list = |node: &Node, key| {
            node.get(key).items().iter().filter_map(Node::text).map(String::from).collect()
        };
        let environment = |(index, node): (usize, &Node)| Environment {
            id: id_of(node),
            name: text(node, "name").unwrap_or(id_of(node)),
            kind: text(node, "kind").unwrap_or("custom".into()).to_lowercase(),
            is_default: node.get("isDefault").is_true(),
            notes: text(node, "notes"),
            validation_command: text(node, "validationCommand"),
            rollback_command: text(node, "rollbackCommand"),
            timeout_seconds: node.get("timeoutSeconds").positive().map(|seconds| seconds as u64),
            secrets: list(node, "secrets"),
            hosts: list(node, "hosts"),
            other: others(&written["deployEnvironments"][index], node),
        };
        let environments = file.get("deployEnvironments").items().iter().enumerate();
        let mut other = others(written, file);
        other.extend(written.get("source").map(|source| ("source".into(), source.clone())));
        Self {
            schema_version: 1,
            initialized_at: text(file, "initializedAt"),
            updated_at: text(file, "updatedAt"),
            new_project: file.get("newProject").is_true(),
            default_oversight_mode: file.get(keys::MODE).text().and_then(Mode::named).unwrap_or_default(),
            default_terminal_surface: text(file, "defaultTerminalSurface").unwrap_or(SURFACES[0].into()),
            deploy_environments: environments.map(environment).collect(),
            planner_defaults: PlannerDefaults {
                template: text(file, "plannerDefaults.template").unwrap_or(TEMPLATES[0].into()),
                lane: text(file, "plannerDefaults.lane"),
                other: others(&written["plannerDefaults"], file.get("plannerDefaults")),
            },
            other,
        }
    }
}

/// The entries that were left out of `node` because their keys are not known.
fn others(written: &Value, node: &Node) -> Object {
    let entries = written.as_object().into_iter().flatten();
    let unknown = entries.filter(|(key, _)| !node.keys().any(|known| known == key.trim()));
    unknown.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn id_of(environment: &Node) -> String {
    environment.get("id").text().unwrap_or_default().to_lowercase()
}

fn find(files: &mut Files, project: Option<&str>, errors: &mut Diagnostics) -> Option<Arc<Source>> {
    let mut paths = project.map(Some).into_iter().chain([None]).map(Profile::path);
    let path =
        paths.find(|path| errors.keep(crate::files::is_present(&files.on_disk(path))) == Some(true))?;
    errors.keep(files.read(&path, &Span::NOWHERE))
}

fn check(source: &Arc<Source>, errors: &mut Diagnostics, notices: &mut BTreeSet<String>) -> Node {
    let (file, ignored) = keys::PROFILE.read_json(source, errors);
    for key in ignored {
        let word = key.text().unwrap_or_default();
        match keys::guard_meant_by(word) {
            Some(meant) => {
                errors.add(&key.span, format!("unknown key `{word}`"), format!("did you mean `{meant}`?"))
            }
            None => drop(notices.insert(key.notice_of_ignoring())),
        }
    }
    let mut ids = HashSet::new();
    for environment in file.get("deployEnvironments").items() {
        let [id, validation, rollback] =
            ["id", "validationCommand", "rollbackCommand"].map(|key| environment.get(key));
        if id.text().is_some() && !ids.insert(id_of(environment)) {
            errors.add(&id.span, "an earlier environment has this id too", "give each its own");
        }
        for command in [validation, rollback].into_iter().filter(|it| it.text().is_some_and(runs_nothing)) {
            errors.add(&command.span, "this command runs nothing", "write the real command, or remove it");
        }
        if rollback.is_set() && !validation.is_set() {
            let message = "only a failed validation runs the rollback, and there is no validation";
            errors.add(&rollback.span, message, "add `validationCommand`");
        }
    }
    file
}
