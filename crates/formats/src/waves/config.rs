//! `wave.config.json`, as one lane sees it.

use wavelock_core::RelPath;

use super::roles::Role;
use super::{Reader, keys, reduced};
use crate::source::Span;
use crate::suggestion::{closest, suggest};
use crate::yaml::{ABSENT, Data, Node};

pub const CONFIG_FILE: &str = "wave.config.json";

pub(super) struct Config {
    /// The lane's settings first, and the file's own last.
    layers: Vec<Node>,
    pub lane: String,
    /// Absent unless the file declares projects.
    pub project: Option<String>,
    pub projects: Vec<String>,
    pub waves_dir: RelPath,
    pub shared_plans: Vec<RelPath>,
    /// The page, and the JSON.
    pub matrix: [RelPath; 2],
    pub state_root: RelPath,
    /// The id of the one-off wave that stands in for the lane's own. It promotes no component.
    pub adhoc: Option<String>,
}

/// A path that has been checked, or a default.
pub(super) fn path_of(text: &str) -> RelPath {
    RelPath::new(&text.replace('\\', "/")).unwrap_or_default()
}

/// The entry of a map whose key is `name` in any spelling.
pub(super) fn named<'a>(map: &'a Node, name: &str) -> &'a Node {
    let found =
        map.entries().iter().find(|(key, _)| reduced(key.text().unwrap_or_default()) == reduced(name));
    found.map_or(&ABSENT, |(_, value)| value)
}

impl Config {
    pub(super) fn read(reader: &mut Reader, project: Option<&str>, lane: Option<&str>) -> Self {
        let source = reader.read_if_present(&path_of(CONFIG_FILE));
        let file = source.map_or_else(|| ABSENT.clone(), |source| reader.json(&source, keys::CONFIG));
        let default_lane = reduced(file.get("defaultLane").text().unwrap_or("main"));
        let lane = lane.map_or(default_lane.clone(), reduced);
        let projects = file.get("projects");
        let default_project = file.get("defaultProject").text().or(projects.keys().next());
        let id = reduced(project.or(default_project).unwrap_or("default"));
        let own = named(projects, &id);
        if !own.is_set()
            && !file.is_faulty()
            && (project.is_some() && id != "default" || projects.keys().count() > 0)
        {
            let suggestion = suggest(&id, projects.keys(), "declare it under `projects` in wave.config.json");
            reader.errors.add(&projects.span, format!("there is no project `{id}`"), suggestion);
        }
        if lane.is_empty() {
            reader.errors.add(&Span::NOWHERE, "a lane's name needs a letter or a digit", "try `main`");
        }

        let lanes = [own, &file].map(|layer| named(layer.get("lanes"), &lane));
        let path_in =
            |layer: &Node, key: &str| layer.get(key).or(layer.get("paths").get(key)).text().map(path_of);
        let of_lane = |key: &str| lanes.iter().find_map(|layer| path_in(layer, key));
        let below = |dir: &RelPath, name: &str| dir.join(&path_of(name));
        let in_root = path_in(own, "rootDir").filter(|root| !root.is_root()).map(|root| below(&root, "docs"));
        let docs =
            path_in(own, "docsDir").or(in_root).or(path_in(&file, "docsDir")).unwrap_or(path_of("docs"));
        let shares_docs = lane == default_lane && file.get("repoMode").text() != Some("multi-lane");
        let lane_docs =
            of_lane("docsDir").unwrap_or(if shares_docs { docs.clone() } else { below(&docs, &lane) });
        let plans = of_lane("plansDir").unwrap_or(below(&lane_docs, "plans"));
        let usual = [below(&plans, "waves"), below(&lane_docs, "waves")];
        let present = usual.iter().find(|dir| reader.files.on_disk(dir).is_dir()).unwrap_or(&usual[0]);

        let mut config = Self {
            waves_dir: of_lane("wavesDir").unwrap_or(present.clone()),
            project: own.is_set().then_some(id),
            projects: projects.keys().map(reduced).collect(),
            layers: [lanes[0], lanes[1], own, &file].map(Node::clone).into(),
            lane,
            shared_plans: ["current-state.md", "master-plan.md", "migration.md"]
                .map(|name| below(&plans, name))
                .into(),
            matrix: Default::default(),
            state_root: RelPath::default(),
            adhoc: None,
        };
        if config.get("sharedPlanDocs").is_set() {
            config.shared_plans =
                config.get("sharedPlanDocs").items().iter().filter_map(Node::text).map(path_of).collect();
        }
        config.matrix = [("Doc", "md"), ("Json", "json")].map(|(kind, extension)| {
            let usual = below(&docs, &format!("plans/component-cutover-matrix.{extension}"));
            config.path(&format!("componentCutoverMatrix{kind}Path"), usual.as_str())
        });
        config.state_root = config.path("stateRoot", ".tmp");
        config.review(reader);
        config
    }

    /// Reports the names that have changed, and the settings that have no effect.
    fn review(&self, reader: &mut Reader) {
        let renamed = [
            ("roles.evaluatorAgentId", "contQaAgentId"),
            ("roles.evaluatorRolePromptPath", "contQaRolePromptPath"),
            ("skills.byRole.evaluator", "cont-qa"),
            ("runtimePolicy.defaultExecutorByRole.evaluator", "cont-qa"),
            ("defaultExecutorByRole.evaluator", "cont-qa"),
        ];
        for (old, new) in renamed {
            for node in self.all(old) {
                let message = format!("`{old}` uses the old name of the cont-QA role");
                reader.errors.add(&node.span, message, format!("rename the key to `{new}`"));
            }
        }
        let roles = Role::ALL.map(Role::name);
        let maps = [
            (self.policy("defaultExecutorByRole"), &roles[..]),
            (self.get("skills.byRole"), &roles),
            (self.policy("runtimeMixTargets"), keys::RUNTIMES),
            (self.get("skills.byRuntime"), keys::RUNTIMES),
        ];
        for (map, known) in maps {
            for (key, _) in map.entries() {
                let name = reduced(key.text().unwrap_or_default());
                let message = format!("there is no role or executor `{name}`");
                match closest(&name, known.iter().copied()) {
                    Some(meant) if meant == name => {}
                    Some(meant) => reader.errors.add(&key.span, message, format!("did you mean `{meant}`?")),
                    None => reader.notice(&key.span, &format!("{message}, so this is ignored")),
                }
            }
        }
        if self.waves_dir.below(&self.state_root).is_some() {
            let at = &self.get("paths.stateRoot").span;
            reader.errors.add(
                at,
                "`stateRoot` holds the waves, and nothing in it is committed",
                "use `.tmp`",
            );
        }

        let (control, context7) = (self.get("waveControl"), self.get("externalProviders.context7"));
        let is_on = |node: &Node| node.is_true() || node.text() == Some("1");
        let ignored = [
            (
                control,
                !control.get("enabled").is_set() || is_on(control.get("enabled")),
                "`waveControl` is ignored: Wavelock sends no telemetry",
            ),
            (
                self.get("externalProviders.corridor"),
                is_on(self.get("externalProviders.corridor.enabled")),
                "`corridor` is ignored: the security reviewer alone decides",
            ),
            (
                context7.get("mode"),
                context7.get("mode").text() != Some("direct"),
                "`mode` is ignored: Context7 is called directly",
            ),
            (
                context7.get("apiKeyEnvVar"),
                context7.get("apiKeyEnvVar").text() != Some(self.context7_variable()),
                "`apiKeyEnvVar` is ignored: its name must hold CONTEXT7",
            ),
            (self.get("validation.autoClosure"), true, "`autoClosure` is ignored: every closure role runs"),
        ];
        for (node, _, notice) in ignored.into_iter().filter(|(node, applies, _)| node.is_set() && *applies) {
            reader.notice(&node.span, notice);
        }
    }

    /// A repository must not be able to send any other secret of the user's to Context7.
    pub(super) fn context7_variable(&self) -> &str {
        let name = self.get("externalProviders.context7.apiKeyEnvVar").text();
        name.filter(|name| name.contains("CONTEXT7")).unwrap_or(super::context7::KEY_VARIABLE)
    }

    /// The value from each layer that has one, the most general first.
    pub(super) fn all<'a>(&'a self, path: &str) -> impl DoubleEndedIterator<Item = &'a Node> {
        self.layers
            .iter()
            .rev()
            .map(move |layer| layer.at(path))
            .filter(|node| node.is_set() && !node.is_faulty())
    }

    pub(super) fn get(&self, path: &str) -> &Node {
        self.all(path).next_back().unwrap_or(&ABSENT)
    }

    /// A key that may stand in `section` or, and then it wins, beside it.
    fn loose(&self, section: &str, key: &str) -> &Node {
        let mut values = self.layers.iter().map(|layer| layer.get(key).or(layer.get(section).get(key)));
        values.find(|node| node.is_set()).unwrap_or(&ABSENT)
    }

    pub(super) fn policy(&self, key: &str) -> &Node {
        self.loose("runtimePolicy", key)
    }

    pub(super) fn path(&self, key: &str, default: &str) -> RelPath {
        path_of(self.loose("paths", key).text().unwrap_or(default))
    }

    pub(super) fn catalog(&self) -> RelPath {
        self.path("benchmarkCatalogPath", "docs/evals/benchmark-catalog.json")
    }

    pub(super) fn context7_index(&self) -> RelPath {
        self.path("context7BundleIndexPath", super::context7::INDEX_FILE)
    }

    pub(super) fn skills_dir(&self) -> RelPath {
        path_of(self.get("skills.dir").text().unwrap_or("skills"))
    }

    pub(super) fn role_dir(&self) -> RelPath {
        path_of(self.get("roles.rolePromptDir").text().unwrap_or("docs/agents"))
    }

    pub(super) fn state_dir(&self) -> RelPath {
        let project = self.project.as_ref().map(|id| format!("projects/{id}/")).unwrap_or_default();
        let adhoc = self.adhoc.as_ref().map(|id| format!("/adhoc/{id}")).unwrap_or_default();
        self.state_root.join(&path_of(&format!("{project}{}-wave-launcher{adhoc}", self.lane)))
    }

    pub(super) fn required_references(&self) -> Vec<&str> {
        match &self.get("validation.requiredPromptReferences").data {
            Data::List(items) => items.iter().filter_map(Node::text).collect(),
            _ => vec!["docs/reference/repository-guidance.md", "docs/research/agent-context-sources.md"],
        }
    }

    /// Whether `require<what>FromWave` has been reached. A null that is written out means never.
    pub(super) fn requires(&self, what: &str, wave: u32) -> bool {
        let default = match what {
            "ComponentPromotions" | "AgentComponents" if self.adhoc.is_some() => return false,
            "IntegrationSteward" => None,
            "Context7Declarations" | "ExitContracts" => Some(6.0),
            _ => Some(0.0),
        };
        let path = format!("validation.require{what}FromWave");
        let written = self.layers.iter().map(|layer| layer.at(&path)).find(|node| node.span.source.is_some());
        written.map_or(default, Node::number).is_some_and(|first| f64::from(wave) >= first)
    }

    pub(super) fn lanes(&self) -> impl Iterator<Item = String> {
        self.all("lanes").flat_map(Node::keys).map(reduced)
    }
}
