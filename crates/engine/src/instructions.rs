//! The files in which a project instructs agents, which the CLIs are kept from loading themselves.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::repo::git::Git;

const FILES: [&str; 4] = ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md", "GEMINI.md"];
const RULES_DIR: &str = ".claude/rules/";

/// How far `@path` imports are followed.
const MAX_DEPTH: usize = 5;

pub(crate) fn read(git: &Git, commit: &str) -> Result<String> {
    let rules = git.run(["ls-tree", "-r", "-z", "--name-only", commit, RULES_DIR]).text()?;
    let rules = rules.split('\0').filter(|name| name.ends_with(".md") && !name.contains('\n'));
    let mut names: Vec<String> = FILES.into_iter().chain(rules).map(String::from).collect();
    // By content, because one file is often a link to another.
    let mut seen = BTreeSet::new();
    let mut all = String::new();
    for _ in 0..=MAX_DEPTH {
        let contents =
            git.read_files(&names.iter().map(|name| format!("{commit}:{name}")).collect::<Vec<_>>())?;
        let mut imported = Vec::new();
        for (name, content) in names.iter().zip(contents) {
            let Some(text) = content
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
                .filter(|text| seen.insert(text.clone()))
            else {
                continue;
            };
            let text = text.trim_start_matches('\u{feff}').trim();
            all += &format!("# The project's {name}\n\n{text}\n\n");
            imported.extend(text.split_whitespace().filter_map(|word| beside(name, word.strip_prefix('@')?)));
        }
        if imported.is_empty() {
            break;
        }
        names = imported;
    }
    Ok(all)
}

/// Where a path that `file` mentions is in the project, if it is in the project.
fn beside(file: &str, mention: &str) -> Option<String> {
    let mut parts: Vec<_> = file.split('/').collect();
    parts.pop();
    for part in mention.trim_end_matches(['.', ',', ';', ':', ')']).split('/') {
        match part {
            "" => return None,
            "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}
