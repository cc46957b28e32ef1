//! Properties of the parsers, on input that is random and always the same.

use fastrand::Rng;
use serde_json::json;
use wavelock_core::Policy;
use wavelock_formats::tools::decide;
use wavelock_formats::{Options, library};

use crate::scratch::{PIPELINE, Scratch, WAVE, shown};

const PIECES: &str = "\n|\n\n| |\t|é|😀|\u{a0}|#|## Agent |### |```|~~~|<!--|-->|- |: |*|&a |*a|[|]|{|}|{{|}}|\"|'|\\|,|/|..|0|-1";

fn mixture(dice: &mut Rng, pieces: &str, length: usize) -> String {
    let pieces: Vec<_> = pieces.split('|').collect();
    (0..length).map(|_| pieces[dice.usize(..pieces.len())]).collect()
}

/// With a stretch left out or repeated, and perhaps something put in.
fn mutated(dice: &mut Rng, text: &str) -> String {
    let at = dice.usize(..text.len());
    let [from, to] = [at + dice.usize(..8), at + dice.usize(..8)].map(|at| text.floor_char_boundary(at));
    let length = dice.usize(..3);
    [&text[..from], &mixture(dice, PIECES, length), &text[to..]].concat()
}

/// Whether the damaged file is accepted or refused, nothing panics, and Windows' way of saving it changes nothing.
fn assert_line_ends_do_not_matter(
    mut scratch: Scratch,
    path: &str,
    read: fn(&Scratch) -> Result<String, String>,
) {
    let (sound, mut dice, mut accepted) = (scratch.read(path), Rng::with_seed(1), 0);
    for _ in 0..25 {
        let text = mutated(&mut dice, &sound);
        scratch = scratch.with(path, &text);
        let plain = read(&scratch);
        scratch = scratch.with(path, format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(read(&scratch), plain, "{text}");
        accepted += usize::from(plain.is_ok());
    }
    assert!(accepted < 25, "no damage to {path} was noticed");
}

#[test]
fn a_damaged_wave_or_configuration_reads_the_same_from_windows() {
    for path in [WAVE, "wave.config.json"] {
        assert_line_ends_do_not_matter(Scratch::of_waves(), path, |scratch| {
            scratch.wave().map(|wave| json!(wave.plan).to_string()).map_err(|errors| errors.to_string())
        });
    }
}

#[test]
fn a_damaged_pipeline_reads_the_same_from_windows() {
    let files = library::files();
    let scratch =
        files.iter().fold(Scratch::empty(), |all, (path, text)| all.with(&format!(".wave/{path}"), text));
    let pipeline = scratch.read(".wave/pipelines/audit.yaml");
    let scratch = scratch.with(PIPELINE, pipeline);
    scratch.plan();
    assert_line_ends_do_not_matter(scratch, PIPELINE, |scratch| {
        let plan = scratch.compile(&Options::default());
        plan.map(|plan| json!(plan).to_string()).map_err(|errors| errors.to_string())
    });
}

#[test]
fn a_template_loses_nothing_around_its_values() {
    let mut dice = Rng::with_seed(1);
    let pieces = "{{ input }}|{{|}}|{|}|$| |é|\n|\"|\\|x";
    let prompts: Vec<_> = (0..300).map(|_| format!("Do {}.", mixture(&mut dice, pieces, 10))).collect();
    let step = |(n, text)| json!({"id": format!("s{n}"), "persona": "auditor", "exec": {"source": text}});
    let steps: Vec<_> = prompts.iter().enumerate().map(step).collect();
    let plan = Scratch::new(&json!({"steps": steps}).to_string()).plan();
    for (step, text) in plan.steps.iter().zip(&prompts) {
        assert_eq!(shown(&step.agent().unwrap().prompt), text.replace("{{ input }}", "<Input>"));
    }
}

#[test]
fn no_nesting_of_shell_code_hides_a_denied_command_or_condemns_another() {
    let policy = Policy { denied_tools: vec!["Bash(git push*)".into()], ..Policy::default() };
    let frames = [
        "( @ )",
        "{ @; }",
        "a && @",
        "@ | b",
        "echo \"$( @ )\"",
        "diff <( @ ) a",
        "if a; then @; fi",
        "while @; do b; done",
        "case é in *) @;; esac",
        "sh -c %",
        "eval %",
        "env A=1 bash -ec %",
    ];
    let mut dice = Rng::with_seed(1);
    for _ in 0..500 {
        let chosen: Vec<_> = (0..dice.usize(1..5)).filter_map(|_| dice.choice(frames)).collect();
        for (command, is_allowed) in [("git push", false), ("git status", true)] {
            let code = chosen.iter().fold(command.to_owned(), |code, frame| {
                frame.replace('@', &code).replace('%', &format!("'{}'", code.replace('\'', r"'\''")))
            });
            assert_eq!(decide(&policy, "Bash", &code).is_ok(), is_allowed, "{code}");
        }
    }
}
