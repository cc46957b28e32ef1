//! Which of the project's files a command line executes.

use wavelock_core::RelPath;

use super::invocation::Invocation;
use super::lexer::Lexer;

const MAX_NESTED_SHELLS: usize = 8;

pub(crate) fn runs_nothing(code: &str) -> bool {
    Lexer::run(code, &[]).commands.is_empty()
}

/// The programs named by relative paths and the scripts given to interpreters, if `code` starts in `dir`.
pub fn executed_files(code: &str, dir: &RelPath) -> Vec<RelPath> {
    let mut found = Vec::new();
    collect(code, Some(dir.clone()), 0, &mut found);
    found
}

fn collect(code: &str, start: Option<RelPath>, depth: usize, found: &mut Vec<RelPath>) {
    let commands = Lexer::run(code, &[]).commands;
    // Each `cd` holds for the subshell that it is in. Nothing stands for a directory that is not known.
    let mut moves: Vec<(&[usize], Option<RelPath>)> = vec![(&[], start)];
    for command in &commands {
        let Some(invocation) = Invocation::of(&command.words) else { continue };
        let last_move = moves.iter().rfind(|(subshells, _)| command.subshells.starts_with(subshells));
        let dir = last_move.and_then(|(_, dir)| dir.clone());
        let locate = |path: &str| follow(dir.as_ref()?, path);
        let program = invocation.program.text.as_str();
        if matches!(program, "cd" | "pushd") {
            // A computed directory is most often the project's root, so the current one is the best guess.
            let target =
                invocation.arguments.last().map(|word| word.text.as_str()).filter(|to| !to.contains('$'));
            moves.push((&command.subshells, target.map_or(dir.clone(), locate)));
        }
        // `uv run check.py` names a script without a slash.
        let is_file = program.contains('/') || program.ends_with(".py");
        let script = invocation.script.map(|word| word.text.as_str());
        found.extend(is_file.then_some(program).into_iter().chain(script).filter_map(locate));
        if (invocation.is_shell() || program == "eval") && depth < MAX_NESTED_SHELLS {
            invocation.code.iter().for_each(|code| collect(&code.text, dir.clone(), depth + 1, found));
        }
    }
}

/// Nothing if the path is computed or leaves the project.
fn follow(dir: &RelPath, path: &str) -> Option<RelPath> {
    let path = path.strip_prefix("$PWD/").unwrap_or(path);
    if path.starts_with(['/', '~']) || path.contains('$') {
        return None;
    }
    RelPath::resolved(&format!("{dir}/{path}"))
}
