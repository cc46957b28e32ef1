//! The manifest that `wave init` writes.

mod detect;
mod node;
mod python;

use std::path::Path;

pub use detect::{Detected, detect};

/// A line for each toolchain that was found beside the chosen one, and how to choose it with these `keys`.
pub fn alternatives(root: &Path, chosen: &Detected, keys: &str) -> String {
    let others = detect::toolchains(root).into_iter().filter(|other| other.language != chosen.language);
    let describe = |Detected { language, setup_command, test_command }| {
        let install = setup_command.map(|code| format!("install with `{code}`, ")).unwrap_or_default();
        let tests = test_command.map_or("no test command".into(), |code| format!("test with `{code}`"));
        format!("Also found {}: {install}{tests}.\n", language.unwrap_or_default())
    };
    match (others.map(describe).collect::<String>(), &chosen.language) {
        (lines, Some(language)) if !lines.is_empty() => {
            format!(
                "{lines}The commands for {language} were written. For another, or several joined by `&&`, set {keys}.\n"
            )
        }
        _ => String::new(),
    }
}

pub fn manifest(root: &Path, detected: &Detected) -> String {
    let name = quoted(&root.file_name().unwrap_or_default().to_string_lossy());
    format!("apiVersion: v1\nkind: WaveManifest\nmetadata:\n  name: {name}\n\n{}", settings(detected))
}

/// The manifest's `project` section.
pub fn settings(detected: &Detected) -> String {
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
    format!(
        "project:
{language}{setup_command}  # The shell command that runs the tests. The pipeline `fix` accepts no change until it passes.
  {test_command}
"
    )
}

/// A JSON string is a YAML string, whatever it holds.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
