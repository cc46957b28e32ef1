//! Guesses a project's language and test command from its files.

use std::path::Path;

use super::python;
use crate::files::names_in;
use crate::source::Source;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detected {
    pub language: Option<String>,
    pub test_command: Option<String>,
}

/// A file that marks a toolchain, its language and its test command. The first match counts.
const MARKERS: &[(&str, &str, &str)] = &[
    ("go.mod", "go", "go test ./..."),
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
    let toolchains = [rust, marked, node, python::detect, dotnet].map(|detect| detect(root));
    let found = || toolchains.iter().flatten();
    let best = found().find(|toolchain| toolchain.test_command.is_some()).or(found().next());
    let Detected { language, test_command } = best.cloned().unwrap_or_default();
    Detected { language, test_command: test_command.or_else(|| make_target(root)) }
}

impl Detected {
    pub(super) fn new(language: &str, test_command: Option<&str>) -> Self {
        Self { language: Some(language.into()), test_command: test_command.map(String::from) }
    }
}

pub(super) fn text_of(root: &Path, file: &str) -> Option<String> {
    Source::read(&root.join(file), file).ok().map(|source| source.text.clone())
}

fn rust(root: &Path) -> Option<Detected> {
    let is_workspace = text_of(root, "Cargo.toml")?.contains("[workspace");
    Some(Detected::new("rust", Some(if is_workspace { "cargo test --workspace" } else { "cargo test" })))
}

fn marked(root: &Path) -> Option<Detected> {
    let (_, language, command) = MARKERS.iter().find(|(file, ..)| root.join(file).is_file())?;
    Some(Detected::new(language, Some(command)))
}

fn node(root: &Path) -> Option<Detected> {
    const BY_LOCKFILE: [(&str, &str); 4] = [
        ("pnpm-lock.yaml", "pnpm test"),
        ("yarn.lock", "yarn test"),
        ("bun.lock", "bun run test"),
        ("bun.lockb", "bun run test"),
    ];
    let package: serde_json::Value =
        serde_json::from_str(&text_of(root, "package.json")?).unwrap_or_default();
    let script = package["scripts"]["test"].as_str().unwrap_or_default();
    let has_tests = !script.trim().is_empty() && !script.contains("no test specified");
    let locked = BY_LOCKFILE.iter().find(|(lockfile, _)| root.join(lockfile).is_file());
    let language = if root.join("tsconfig.json").is_file() { "typescript" } else { "javascript" };
    Some(Detected::new(language, has_tests.then(|| locked.map_or("npm test", |(_, command)| command))))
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
