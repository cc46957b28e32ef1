//! The plan in which a read-only agent proposes waves.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use wavelock_core::plan::{
    Action, Agent, Artifact, Check, CheckKind, OnCheckFailure, Plan, Retry, Step, Subject,
};
use wavelock_core::{Part, Template, Value};

use super::spec::{Spec, Worker, parse};
use super::{fault, page};
use crate::diagnostics::{Diagnostics, printable};
use crate::source::Source;
use crate::waves::executors::Choice;
use crate::waves::{Lane, Options, Reader, policy};

/// What a planner was asked for, kept in its plan so that a run's id is enough to apply its proposal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Brief {
    pub project: Option<String>,
    pub lane: String,
    pub from_wave: u32,
    pub max_waves: u32,
}

impl Brief {
    pub const ARTIFACT: &str = "proposal";

    /// Nothing for a plan that is not a planner's.
    pub fn of(plan: &Plan) -> Option<Self> {
        Self::deserialize(&plan.label).ok()
    }

    /// The proposed waves, numbered.
    pub fn specs(&self, proposal: &str) -> Result<Vec<Spec>, Diagnostics> {
        #[derive(Deserialize)]
        struct Proposal {
            waves: Vec<Spec>,
        }
        let json = crate::schema::json_in(proposal).unwrap_or(proposal);
        let Proposal { waves } = parse(&Source::new(Self::ARTIFACT, json))?;
        Ok(waves
            .into_iter()
            .zip(self.from_wave..=u32::MAX)
            .map(|(spec, wave)| Spec { wave: Some(wave), ..spec })
            .collect())
    }
}

impl Lane {
    pub fn brief(&self, from_wave: Option<u32>, max_waves: Option<u32>) -> Brief {
        let usual = self.config.get("planner.agentic.defaultMaxWaves").positive().map(|most| most as u32);
        Brief {
            project: self.config.project.clone(),
            lane: self.name().into(),
            from_wave: from_wave.unwrap_or(self.next_wave()),
            max_waves: max_waves.or(usual).unwrap_or(3),
        }
    }

    /// How often a proposal that does not validate goes back to the planner.
    pub fn replans(&self) -> u32 {
        self.config.get("planner.agentic.maxReplanIterations").number().map_or(1, |times| times as u32)
    }

    /// The run's request is the task. `refused` is the last proposal, and what was wrong with it.
    pub fn planner(
        &self,
        brief: &Brief,
        options: &Options,
        refused: Option<&(String, Diagnostics)>,
    ) -> Result<Plan, Diagnostics> {
        let (mut reader, config) = (Reader::new(&self.root), &self.config);
        // It gets its executor as any agent of a wave does.
        let profile = config.get("planner.agentic.executorProfile").text().unwrap_or_default();
        let mut planner = Worker { executor_profile: profile.into(), ..Worker::default() };
        planner.usual_profile("planning-readonly", config);
        let executor = page::section("### Executor", page::pair("profile", &planner.executor_profile));
        let text = format!("## Agent P1: Planner\n{executor}### Prompt\n```\nPlan.\n```\n");
        let document = reader.document(&Source::new("planner.agentic", &text));
        let Some(member) = document.iter().flat_map(|it| &it.members).next() else {
            return Err(reader.errors);
        };
        let choice = Choice::new(&mut reader, config, member, options);
        if choice.runtimes[0] == "local" {
            return Err(fault("the `local` executor cannot plan", "name a real one with `--executor`"));
        }
        let executors = vec![reader.executor(&choice, choice.runtimes[0], options)];
        let protected = reader.protected(config);
        let Reader { mut plan, errors, .. } = reader;
        if !errors.is_empty() {
            return Err(errors);
        }

        let mut schema: serde_json::Value =
            serde_json::from_str(include_str!("proposal.schema.json")).expect("valid JSON");
        schema["properties"]["waves"]["maxItems"] = json!(brief.max_waves);
        let subject = Subject::Artifact(Brief::ARTIFACT.into());
        let kind = CheckKind::JsonSchema { subject, schema: plan.add_text(schema.to_string()) };
        let agent = Agent {
            persona: "planner".into(),
            system_prompt: plan.add_text(include_str!("planner.md")),
            prompt: self.planning_prompt(brief, refused),
            stall_timeout: Agent::DEFAULT_STALL_TIMEOUT,
            escalates: false,
            thread: None,
            kit: Default::default(),
            executors,
        };
        let step = Step {
            policy: policy::shared(config),
            artifacts: vec![Artifact {
                name: Brief::ARTIFACT.into(),
                path: None,
                kind: "json".into(),
                commit: false,
            }],
            checks: vec![Check { kind, on_failure: OnCheckFailure::Fail }],
            retry: Retry { max_attempts: 2, base_delay: Default::default(), ..Retry::default() },
            timeout: choice.timeout(Step::DEFAULT_TIMEOUT),
            ..Step::new("plan", Action::Agent(agent))
        };
        let (name, description) = ("draft".into(), "Propose waves".into());
        Ok(Plan { name, description, steps: vec![Arc::new(step)], protected, label: json!(brief), ..plan })
    }

    fn planning_prompt(&self, brief: &Brief, refused: Option<&(String, Diagnostics)>) -> Template {
        let config = &self.config;
        let lists = ["coreContextPaths", "lessonsPaths", "researchTopicPaths"];
        let lists = lists.map(|key| config.get(&format!("planner.agentic.{key}")));
        let mut reading = config.required_references();
        reading.extend(lists.iter().flat_map(|list| list.items()).filter_map(|item| item.text()));
        let owned = config.shared_plans.iter().chain(&config.matrix[1..]).map(|path| path.as_str());
        let facts = format!(
            "Propose at most {} waves, to be numbered from {}. Earlier waves are in {}.\n\
             The shared plans and the matrix are {}.\n{}\n\nThe task:\n",
            brief.max_waves,
            brief.from_wave,
            config.waves_dir,
            Vec::from_iter(owned).join(", "),
            printable(&page::pair("Read first", &reading.join(", ")).unwrap_or_default()),
        );
        let again = refused.map(|(proposal, errors)| {
            Part::Text(format!(
                "\n\nYour last proposal was:\n{}\nThe waves made from it did not validate. Give all of it again, with these mended:\n{}",
                page::quoted(proposal),
                page::quoted(&errors.to_string())
            ))
        });
        Template([Part::Text(facts), Part::Value(Value::Input)].into_iter().chain(again).collect())
    }
}
