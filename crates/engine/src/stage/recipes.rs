//! The scripts that a command reaches through `make`, `just` or `package.json`.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;
use wavelock_core::RelPath;
use wavelock_formats::executed_files;

use crate::repo::git::Git;

/// For each program in the code that takes its commands from a file: that file, and the program's arguments.
pub(super) fn runners(code: &str) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    code.split(['\n', ';', '&', '|']).filter_map(|command| {
        let mut words = command.split_whitespace();
        let file = match words.next()? {
            "make" | "$(MAKE)" => "Makefile",
            "just" => "justfile",
            "npm" | "pnpm" | "yarn" | "bun" => "package.json",
            _ => return None,
        };
        Some((file, words.map(String::from).collect()))
    })
}

pub(super) fn scripts_behind(git: &Git, commit: &str, code: &str, dir: &RelPath) -> Result<Vec<RelPath>> {
    let (mut open, mut seen, mut scripts) = (Vec::from_iter(runners(code)), BTreeSet::new(), Vec::new());
    while let Some((file, names)) = open.pop() {
        let path = dir.join(&RelPath::new(file)?);
        let Some(Some(text)) = git.read_files(&[format!("{commit}:{path}")])?.pop() else { continue };
        let text = String::from_utf8_lossy(&text);
        for name in names.into_iter().filter(|name| seen.insert((file, name.clone()))) {
            let (needs, code) = match serde_json::from_str::<Value>(&text) {
                Ok(package) => (Vec::new(), package["scripts"][&name].as_str().unwrap_or_default().into()),
                Err(_) => recipe(&text, &name),
            };
            scripts.extend(executed_files(&code, dir));
            open.extend(runners(&code).chain((!needs.is_empty()).then_some((file, needs))));
        }
    }
    Ok(scripts)
}

/// A target's prerequisites and commands.
fn recipe(file: &str, target: &str) -> (Vec<String>, String) {
    let mut lines = file.lines();
    let needs = lines.find_map(|line| line.strip_prefix(target)?.trim_start().strip_prefix(':'));
    let commands = lines.take_while(|line| line.starts_with([' ', '\t', '#']) || line.is_empty());
    let commands: Vec<_> = commands.map(|line| line.trim_start_matches([' ', '\t', '@', '-'])).collect();
    (needs.unwrap_or_default().split_whitespace().map(String::from).collect(), commands.join("\n"))
}
