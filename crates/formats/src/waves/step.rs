//! One agent's step: who runs it, what it is told, and what it must claim.

use std::time::Duration;

use serde_json::json;
use wavelock_core::claims::{Claims, Component, Evaluation, Undertaking};
use wavelock_core::kit::{Kit, Skill};
use wavelock_core::library::Docs;
use wavelock_core::plan::{
    Action, Agent, Artifact, Check, CheckKind, Executor, Exhausted, OnCheckFailure, Retry, Runtime, Step,
};
use wavelock_core::{Digest, Part, Template, Topic};

use super::config::named;
use super::executors::Choice;
use super::member::Member;
use super::plan::{Compiler, MESSAGE};
use super::{AgentLabel, Role, context7, dashed, local, policy, prompt};

const NOT_FETCHED: &str = "\n\nWarning: Context7 is turned off, so no library documentation was fetched.";

impl Compiler<'_> {
    /// A designer that owns code has two steps, and `builds` in the second.
    pub(super) fn agent_step(&mut self, choice: &Choice<'_>, builds: bool) -> Step {
        let (member, config, options) = (choice.member, self.config, self.options);
        let designs = member.role == Role::Design && !builds;
        let name = format!("{}{}", member.id, if designs && member.is_worker() { ".design" } else { "" });
        let id = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "-");
        let work = builds.then(|| self.undertaking(member));
        let (mut policy, mut artifacts) = self.reader.policy(config, choice, builds);
        let proofs = work.iter().flat_map(|work| &work.proof_artifacts);
        // As artifacts they are kept even where git ignores them.
        artifacts.extend(proofs.filter(|path| !policy.is_state(path.as_ref())).map(policy::artifact));
        if member.role != Role::ContQa {
            artifacts.push(Artifact { name: MESSAGE.into(), path: None, kind: String::new(), commit: false });
        }
        let duty = self.duty(member).filter(|_| designs || member.role.closes());
        let claims: Vec<_> = work.map(Claims::Work).into_iter().chain(duty).collect();

        let (mut executors, mut kit) = (Vec::new(), Kit { spells_out_skills: true, ..Kit::default() });
        for runtime in &choice.runtimes {
            kit.skills.extend(self.reader.skills_for(
                config,
                member,
                runtime,
                self.wave.deploy_kind.as_deref(),
            ));
            executors.push(match *runtime {
                "local" => {
                    let saved = std::fs::read_to_string(self.reader.files.on_disk(&config.matrix[1]));
                    let matrix = saved.ok().and_then(|saved| self.matrix.promoted(self.wave, &saved));
                    let scene = local::scene(member, &claims, matrix.as_deref());
                    Executor {
                        runtime: Runtime::Local(vec![scene]),
                        model: None,
                        account: None,
                        tuning: Default::default(),
                    }
                }
                _ => self.reader.executor(choice, runtime, options),
            });
        }
        let system = prompt::system(member.role, &claims);
        let site = self.site_of(member).filter(|_| !designs);
        let mut text = format!(
            "{}\n\n## You are agent {} ({}) in wave {} of lane {}\n\n{}",
            self.reader.resolved_prompt(config, member),
            member.id,
            member.title,
            self.number,
            config.lane,
            prompt::terms(member, &claims, self.wave).join("\n"),
        );
        text.extend(site.iter().map(|site| format!("\n\n{}", site.terms())));
        let docs = self.docs(member).filter(|_| choice.runtimes[0] != "local");
        let skills: Vec<_> = kit.skills_for(choice.runtimes[0]).map(Skill::digest).collect();
        let basis = json!([
            system,
            text,
            docs,
            claims,
            executors[0],
            skills,
            policy.write,
            policy.network,
            policy.env
        ]);
        self.labels.push(AgentLabel {
            agent_id: member.id.clone(),
            step: id.clone(),
            slug: format!("{:.48}", dashed(&format!("{}-{name}", self.number), "")),
            title: member.title.clone(),
            role: member.role,
            owned_paths: member.owned.iter().map(|place| place.path.clone()).collect(),
            executor_id: choice.runtimes[0].into(),
            selected_by: choice.selected_by.into(),
            tags: choice.texts("tags"),
            prompt_hash: Digest::of(basis.to_string()),
        });

        let plan = &mut self.reader.plan;
        let agent = Agent {
            persona: member.role.name().into(),
            prompt: Template(
                [Part::Text(text)].into_iter().chain(docs.map(|docs| context7::place(plan, docs))).collect(),
            ),
            system_prompt: plan.add_text(system),
            stall_timeout: Agent::DEFAULT_STALL_TIMEOUT,
            escalates: false,
            thread: None,
            executors,
            kit,
        };
        let (timeout, budget) = (choice.timeout(options.timeout), choice.own("budget.minutes"));
        let source = if timeout < options.timeout {
            budget.span.cite("budget.minutes")
        } else {
            "--timeout-minutes".into()
        };
        let rule = format!("{} minutes for each attempt", timeout.as_secs_f64() / 60.0);
        policy.reasons.push(wavelock_core::Reason { topic: Topic::Spending, rule, source });
        let check =
            |claims| Check { kind: CheckKind::Claims(Box::new(claims)), on_failure: OnCheckFailure::Fail };
        let mut step = Step {
            checks: claims.into_iter().map(check).collect(),
            // The others finish, so that a relaunch can reuse them.
            retry: Retry {
                max_attempts: options.retries + 1,
                base_delay: Duration::ZERO,
                exhausted: Exhausted::Continue,
                ..Retry::default()
            },
            policy,
            artifacts,
            timeout,
            ..Step::new(id, Action::Agent(agent))
        };
        if let Some(site) = site {
            site.bind(&mut step, &mut self.reader.files);
        }
        step
    }

    fn undertaking(&self, member: &Member) -> Undertaking {
        let owners = |id: &str| {
            self.wave.members.iter().flat_map(|it| &it.components).filter(|it| it.name == id).count()
        };
        let must_report =
            member.contract.is_some() || self.config.requires("ComponentPromotions", self.number);
        let own = self
            .wave
            .promotions
            .iter()
            .filter(|(id, _)| must_report && member.components.iter().any(|own| own.name == id.name));
        let highest = member.highest_target(self.wave);
        let is_needed = |levels: &[usize]| highest.is_none() || levels.iter().min().copied() <= highest;
        let proofs = member.proof_artifacts.iter().filter(|(_, levels)| is_needed(levels));
        Undertaking {
            contract: member.contract.clone(),
            components: own
                .map(|(id, level)| Component {
                    id: id.name.clone(),
                    level: level.name.clone(),
                    is_shared: owners(&id.name) > 1,
                })
                .collect(),
            deliverables: member.deliverables.iter().map(|file| file.path.clone()).collect(),
            proof_artifacts: proofs.map(|(file, _)| file.path.clone()).collect(),
        }
    }

    /// What its role must claim, beyond any work.
    fn duty(&self, member: &Member) -> Option<Claims> {
        let report = member.report().map(|place| place.path.clone());
        Some(match member.role {
            Role::Design => Claims::Design { report: report? },
            Role::ContEval => {
                Claims::Evaluation(Evaluation { report: report?, targets: self.targets.clone() })
            }
            Role::Security => Claims::Security { report: report? },
            Role::Integration => {
                let notes = member.owned.iter().filter(|place| place.is_text());
                Claims::Integration { notes: notes.map(|place| place.path.clone()).collect() }
            }
            Role::Documentation => {
                let matrix = self.config.matrix[1].clone();
                let owns_matrix = member.owned.iter().any(|place| place.covers(&matrix));
                let promotions = self.wave.promotions.iter().filter(|_| owns_matrix);
                Claims::Documentation {
                    matrix,
                    levels: promotions.map(|(id, level)| (id.name.clone(), level.name.clone())).collect(),
                }
            }
            Role::ContQa => Claims::FinalReview { report: report? },
            _ => return None,
        })
    }

    fn docs(&mut self, member: &Member) -> Option<Docs> {
        let (index, wave) = (&self.context7, &self.wave.context7);
        let usual = named(index.get("laneDefaults"), &self.config.lane).or(index.get("defaultBundle"));
        let [bundle, query] = ["bundle", "query"].map(|key| member.context7.get(key).or(wave.get(key)));
        // The wave's own must exist even if every agent names another.
        self.reader.docs(index, wave.get("bundle"), query, "");
        let docs = self.reader.docs(index, bundle.or(usual), query, &member.prompt)?;
        let text = self.options.skips_context7.then(|| NOT_FETCHED.into());
        Some(Docs { key_variable: self.config.context7_variable().into(), text, ..docs })
    }
}
