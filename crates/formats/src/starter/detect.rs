//! Guesses a project's language, install and test command from its files.

use std::path::Path;

use super::{node, python};
use crate::files::names_in;
use crate::source::Source;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detected {
    pub language: Option<String>,
    pub setup_command: Option<String>,
    pub test_command: Option<String>,
}

/// A file that marks a toolchain, its language and its test command. The first match counts.
const MARKERS: &[(&str, &str, &str)] = &[
    ("mvnw", "java", "./mvnw test"),
    ("pom.xml", "java", "mvn test"),
    ("gradlew", "java", "./gradlew test"),
    ("build.gradle", "java", "gradle test"),
    ("build.gradle.kts", "kotlin", "gradle test"),
    ("mix.exs", "elixir", "mix test"),
    ("Package.swift", "swift", "swift test"),
    ("build.zig", "zig", "zig build test"),
    ("deno.json", "typescript", "deno test"),
    (".rspec", "ruby", "bundle exec rspec"),
    ("phpunit.xml", "php", "vendor/bin/phpunit"),
    ("phpunit.xml.dist", "php", "vendor/bin/phpunit"),
];

/// Of several toolchains, the first that has tests to run is taken.
pub fn detect(root: &Path) -> Detected {
    let found = toolchains(root);
    let best = found.iter().find(|toolchain| toolchain.test_command.is_some()).or(found.first());
    let best = best.cloned().unwrap_or_default();
    Detected { test_command: best.test_command.or_else(|| make_target(root)), ..best }
}

pub(super) fn toolchains(root: &Path) -> Vec<Detected> {
    [rust, go, marked, node::detect, python::detect, dotnet]
        .iter()
        .filter_map(|detect| detect(root))
        .collect()
}

impl Detected {
    pub(super) fn new(language: &str, test_command: Option<&str>) -> Self {
        Self {
            language: Some(language.into()),
            setup_command: None,
            test_command: test_command.map(String::from),
        }
    }

    pub(super) fn after(self, setup_command: Option<&str>) -> Self {
        Self { setup_command: setup_command.map(String::from), ..self }
    }
}

pub(super) fn text_of(root: &Path, file: &str) -> Option<String> {
    Source::read(&root.join(file), file).ok().map(|source| source.text.clone())
}

fn rust(root: &Path) -> Option<Detected> {
    let is_workspace = text_of(root, "Cargo.toml")?.contains("[workspace");
    let test = if is_workspace { "cargo test --workspace" } else { "cargo test" };
    // A broken build may be what a run is there to mend, so it does not fail the install.
    Some(Detected::new("rust", Some(test)).after(Some(&format!("cargo fetch && ({test} --no-run || true)"))))
}

fn go(root: &Path) -> Option<Detected> {
    let install = "go mod download && (go test -exec true ./... || true)";
    root.join("go.mod").is_file().then(|| Detected::new("go", Some("go test ./...")).after(Some(install)))
}

fn marked(root: &Path) -> Option<Detected> {
    let (_, language, command) = MARKERS.iter().find(|(file, ..)| root.join(file).is_file())?;
    Some(Detected::new(language, Some(command)))
}

fn dotnet(root: &Path) -> Option<Detected> {
    let is_project = names_in(root).iter().any(|name| name.ends_with(".sln") || name.ends_with(".csproj"));
    is_project.then(|| Detected::new("csharp", Some("dotnet test")))
}

fn make_target(root: &Path) -> Option<String> {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].iter().find_map(|name| text_of(root, name))?;
    let rules = makefile
        .lines()
        .filter(|line| !line.starts_with(['\t', '#']))
        .filter_map(|line| line.split_once(':'));
    let rules = rules.filter(|(targets, rest)| !targets.contains('=') && !rest.starts_with('='));
    let targets: Vec<_> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    ["test", "check"].iter().find(|name| targets.contains(name)).map(|name| format!("make {name}"))
}
