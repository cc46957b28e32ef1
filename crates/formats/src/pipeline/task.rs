//! The pipeline of `wave do`.

use serde_json::Value;
use wavelock_core::plan::Plan;

use super::{Options, Project};
use crate::Diagnostics;

impl Project {
    /// `persona` makes the change. The project's tests check it, if they are named or can be found.
    pub fn compile_task(&self, persona: &str, options: &Options) -> Result<Plan, Diagnostics> {
        let project = self.with_detected_commands();
        // A JSON string is a YAML string, whatever it holds.
        let mut text = format!("{}    persona: {}\n", include_str!("task.yaml"), Value::from(persona));
        if project.names_its_tests() {
            text += "    handover:\n      contract: {type: test_suite, command: '{{ project.contract_test_command }}'}\n";
        }
        project.compile_text("the built-in pipeline", &text, options)
    }

    /// What [`Self::compile_task`] was given, if it made this plan.
    pub fn persona_of_task(plan: &Plan) -> Option<&str> {
        let is_task = plan.file.is_none() && plan.name == "do";
        Some(&plan.steps.iter().find(|step| is_task && step.id == "change")?.agent()?.persona)
    }
}
