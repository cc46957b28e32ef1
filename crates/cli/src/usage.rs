//! What is said when the command line cannot be read.

use clap::error::{ContextKind, ErrorKind};
use wavelock_engine::refuse_as;

use crate::exit::{self, Exit};

/// Commands of re-cinq Wave that have no namesake here, and what does their job.
const REPLACED: [(&str, &str); 16] = [
    ("meta", "`wave do \"the task\"` needs no pipeline"),
    ("compose", "write a pipeline with a `pipeline: NAME` step for each part, and `wave run` that"),
    (
        "chat",
        "`wave logs` and `wave artifacts` show a run, and `wave send-back --note …` steers one that waits",
    ),
    ("rewind", "`wave fork RUN --from-step STEP` goes back to a step and keeps the first run"),
    ("reap", "`wave status` shows a dead run as interrupted; `wave resume` or `wave cancel` it"),
    ("cleanup", "`wave clean --all` removes what runs left behind"),
    ("suggest", "`wave list pipelines` shows what the project can run"),
    ("postmortem", "`wave status RUN` and `wave logs RUN --errors` show what failed and what to do"),
    ("retro", "`wave decisions RUN` shows what was decided, and why"),
    ("merge", "`wave land` takes a run's result, and `wave land --pr` opens a pull request"),
    ("migrate", "the journal needs no migration"),
    ("bench", "`wave run PIPELINE --continuous --source file:TASKS` runs a list of tasks"),
    ("proposals", "pipelines change only when you edit them; `wave validate --all` checks them"),
    ("skills", "`wave list skills` shows them; add one as `.wave/skills/NAME/SKILL.md`"),
    ("agent persona", "`wave list personas` shows them; declare one under `personas` in wave.yaml"),
    ("pipeline", "`wave list pipelines` shows them; add one as a file in `.wave/pipelines/`"),
];

pub(crate) fn report(error: &clap::Error) -> Exit {
    let json = asks_for_json();
    let command = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string).unwrap_or_default();
    if let Some((_, hint)) = REPLACED.iter().find(|(names, _)| names.split(' ').any(|name| name == command)) {
        return exit::report(
            &refuse_as("invalid_args", format!("there is no `wave {command}`"), *hint),
            json,
        );
    }
    if !json || !error.use_stderr() {
        error.exit();
    }
    let code = if error.kind() == ErrorKind::ArgumentConflict { "flag_conflict" } else { "invalid_args" };
    let text = error.to_string();
    let complaint = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let message = complaint.split_whitespace().collect::<Vec<_>>().join(" ");
    exit::report(&refuse_as(code, message, "`--help` lists the commands and their flags"), json)
}

/// The parser gives up at the first fault, which may come before this flag.
fn asks_for_json() -> bool {
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let words: Vec<_> = words.take_while(|word| word != "--").collect();
    let is_format = |flag: &str| matches!(flag.trim_end_matches('='), "-o" | "--output" | "--format");
    words.iter().any(|word| word == "--json" || word.strip_suffix("json").is_some_and(is_format))
        || words.windows(2).any(|pair| is_format(&pair[0]) && pair[1] == "json")
}
