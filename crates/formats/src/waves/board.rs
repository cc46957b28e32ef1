//! What a wave says about its board.

use wavelock_core::board::{self, Charter};

use super::config::path_of;
use super::member::Member;
use super::plan::Compiler;
use super::roles::Role;
use crate::yaml::Node;

impl Compiler<'_> {
    /// Called once every step has been added.
    pub(super) fn plan_board(&mut self) {
        let (config, wave) = (self.config, self.wave);
        let preferred =
            config.get("capabilityRouting.preferredAgents").entries().iter().filter_map(|(name, ids)| {
                let ids = ids.items().iter().filter_map(Node::text).map(String::from);
                Some((name.text()?.to_lowercase(), ids.collect()))
            });
        let owned = wave.members.iter().flat_map(|member| &member.owned);
        // A glob stands for the directory that it is in.
        let plain = owned.map(|place| match place.path.as_str().split_once('*') {
            Some((start, _)) => path_of(start.rsplit_once('/').map_or("", |(dir, _)| dir)),
            None => place.path.clone(),
        });
        let packages = std::fs::read_to_string(self.reader.files.on_disk(path_of("package.json")));
        self.reader.plan.board = Charter {
            wave: Some((config.lane.clone(), self.number)),
            project: config.project.clone(),
            members: wave.members.iter().map(|member| self.board_member(member)).collect(),
            preferred: preferred.collect(),
            state_dir: Some(config.state_dir()),
            owned_state: plain.filter(|path| path.below(&config.state_root).is_some()).collect(),
            shared_docs: config.shared_plans.clone(),
            promotions: wave
                .promotions
                .iter()
                .map(|(id, level)| (id.name.clone(), level.name.clone()))
                .collect(),
            is_announced: true,
            has_namesake: config.get("sandbox.setupCommand").is_set()
                && packages.is_ok_and(|text| text.contains("wave-orchestration")),
        };
    }

    fn board_member(&self, member: &Member) -> board::Member {
        let topics: &[&str] = match member.role {
            Role::Integration => {
                &["interface", "interfaces", "integration", "contradicts", "contradiction", "cross-component"]
            }
            Role::Documentation => &["shared plan", "shared-plan", "matrix"],
            Role::ContEval => &["cont-eval", "benchmark", "benchmarks", "eval target"],
            Role::ContQa => &["cont-qa", "evaluator", "gate"],
            _ => &[],
        };
        let steps = self.labels.iter().filter(|label| label.agent_id == member.id);
        board::Member {
            id: member.id.clone(),
            steps: steps.map(|label| label.step.clone()).collect(),
            role: member.role.name().into(),
            closes: member.role.closes(),
            capabilities: member.capabilities.iter().map(|it| it.name.clone()).collect(),
            owned: member.owned.iter().map(|place| place.pattern()).collect(),
            components: member.components.iter().map(|it| it.name.clone()).collect(),
            topics: topics.iter().map(ToString::to_string).collect(),
        }
    }
}
