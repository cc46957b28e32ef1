//! What a pipeline says about its board.

use wavelock_core::Pattern;
use wavelock_core::board::Member;

use super::compiler::Compiler;
use crate::yaml::Node;

impl Compiler<'_> {
    /// Called once the plan has its steps. Any step may post; the pipeline's own agents can be asked too.
    pub(super) fn plan_board(&mut self) {
        let members = self.plan.steps.iter().filter_map(|step| {
            let written = self.graph.steps.iter().filter(|vertex| vertex.id == step.id);
            let capabilities = written.flat_map(|vertex| vertex.node.get("capabilities").items());
            Some(Member {
                id: step.id.clone(),
                steps: vec![step.id.clone()],
                role: step.agent()?.persona.clone(),
                capabilities: capabilities.filter_map(Node::text).map(str::to_lowercase).collect(),
                // To be allowed everything is to own nothing.
                owned: step.policy.write.iter().filter(|it| **it != Pattern::everything()).cloned().collect(),
                ..Member::default()
            })
        });
        let board = &mut self.plan.board;
        board.members = members.collect();
        board.is_announced = board.members.iter().any(|member| !member.capabilities.is_empty());
    }
}
