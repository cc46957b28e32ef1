//! Node's package managers, told apart by their files.

use std::path::Path;

use serde_json::Value;

use super::detect::{Detected, text_of};
use crate::files::names_in;

const PNPM_MEMBERS: Option<&str> = Some("pnpm -r test");
const NPM_MEMBERS: Option<&str> = Some("npm test --workspaces --if-present");

/// A file, the install, the test command, and the one for a workspace's members. The first match counts.
const MANAGERS: &[(&str, &str, &str, Option<&str>)] = &[
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm test", PNPM_MEMBERS),
    ("pnpm-workspace.yaml", "pnpm install", "pnpm test", PNPM_MEMBERS),
    (".yarnrc.yml", "yarn install --immutable", "yarn test", None),
    ("yarn.lock", "yarn install --frozen-lockfile", "yarn test", None),
    ("bun.lock", "bun install --frozen-lockfile", "bun run test", None),
    ("bun.lockb", "bun install --frozen-lockfile", "bun run test", None),
    ("package-lock.json", "npm ci --no-audit", "npm test", NPM_MEMBERS),
    ("package.json", "npm install --no-audit", "npm test", NPM_MEMBERS),
];

pub(super) fn detect(root: &Path) -> Option<Detected> {
    let package = package_in(root)?;
    let has = |file: &str| root.join(file).is_file();
    let &(_, install, test, test_members) = MANAGERS.iter().find(|(file, ..)| has(file))?;
    let is_workspace = has("pnpm-workspace.yaml") || !package["workspaces"].is_null();
    let test = match has_tests(&package) {
        true => Some(test),
        // With no tests at all, these commands would pass.
        false => test_members.filter(|_| is_workspace && has_tests_below(root, 3)),
    };
    Some(
        Detected::new(if has("tsconfig.json") { "typescript" } else { "javascript" }, test)
            .after(Some(install)),
    )
}

fn package_in(dir: &Path) -> Option<Value> {
    Some(serde_json::from_str(&text_of(dir, "package.json")?).unwrap_or_default())
}

fn has_tests(package: &Value) -> bool {
    let script = package["scripts"]["test"].as_str().unwrap_or_default();
    !script.trim().is_empty() && !script.contains("no test specified")
}

fn has_tests_below(dir: &Path, depth: u8) -> bool {
    let names = names_in(dir).into_iter().filter(|name| name != "node_modules" && !name.starts_with('.'));
    names.map(|name| dir.join(name)).filter(|dir| dir.is_dir()).any(|dir| {
        package_in(&dir).is_some_and(|package| has_tests(&package))
            || depth > 1 && has_tests_below(&dir, depth - 1)
    })
}
