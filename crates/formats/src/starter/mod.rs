//! The files that `wave init` writes.

mod detect;
mod node;
mod python;

use wavelock_core::RelPath;

pub use detect::{Detected, detect};

/// The manifest, the pipeline `fix`, and the schema of its plan.
pub fn files(project_name: &str, detected: &Detected) -> Vec<(RelPath, String)> {
    let files = [
        ("wave.yaml", manifest(project_name, detected)),
        (".wave/pipelines/fix.yaml", include_str!("fix.yaml").into()),
        (".wave/contracts/plan.schema.json", include_str!("plan.schema.json").into()),
    ];
    files.map(|(path, text)| (RelPath::new(path).expect("a relative path"), text)).into()
}

fn manifest(project_name: &str, detected: &Detected) -> String {
    // A JSON string is a YAML string, whatever it holds.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let name = quoted(project_name);
    let language = detected.language.as_ref().map(|name| format!("  language: {}\n", quoted(name)));
    let language = language.unwrap_or_default();
    let test_command = match &detected.test_command {
        Some(command) => format!("test_command: {}", quoted(command)),
        None => "# test_command: \"make test\"".into(),
    };
    let setup_command = detected.setup_command.as_ref().map(|command| {
        let purpose = "Installs the dependencies, once for each lockfile. Every step gets a private copy.";
        format!("  # {purpose}\n  setup_command: {}\n", quoted(command))
    });
    let setup_command = setup_command.unwrap_or_default();
    format!( "apiVersion: v1
kind: WaveManifest
metadata:
  name: {name}

project:
{language}{setup_command}  # The shell command that runs the tests. The pipeline `fix` accepts no change until it passes.
  {test_command}
"
    )
}
