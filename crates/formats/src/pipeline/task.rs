//! The pipeline of `wave do`.

use serde_json::Value;
use wavelock_core::plan::Plan;

use super::{Options, Project};
use crate::{Diagnostics, starter};

impl Project {
    /// `persona` makes the change. The project's tests check it, if they are named or can be found.
    pub fn compile_task(&self, persona: &str, options: &Options) -> Result<Plan, Diagnostics> {
        let named = ["project.contract_test_command", "project.test_command"]
            .into_iter()
            .find(|key| self.manifest.at(key).is_set());
        let command =
            named.map(|key| format!("{{{{ {key} }}}}")).or_else(|| starter::detect(&self.root).test_command);
        // A JSON string is a YAML string, whatever it holds.
        let mut text = format!("{}    persona: {}\n", include_str!("task.yaml"), Value::from(persona));
        if let Some(command) = command {
            text += &format!(
                "    handover:\n      contract: {{type: test_suite, command: {}}}\n",
                Value::from(command)
            );
        }
        self.compile_text("the built-in pipeline", &text, options)
    }
}
