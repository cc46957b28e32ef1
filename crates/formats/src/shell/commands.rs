//! Every command that some shell code would run, in the spellings that a tool rule may name.

use std::collections::{BTreeMap, HashMap};

use super::HOLE;
use super::invocation::{Invocation, base_name, is_assignment, layers};
use super::lexer::{Lexer, Word};

/// Of all the code that is read, that given to other shells included.
const MAX_BYTES: usize = 3 << 20;
const MAX_COMMANDS: usize = 20_000;
/// Of shells within shells, and of wrappers around one command.
const MAX_DEPTH: usize = 8;

const GIT_VALUED: &[&str] =
    &["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];

/// Builtins that start no program.
const HARMLESS: &[&str] = &[
    "cd", "true", "false", ":", "test", "[", "[[", "pwd", "echo", "set", "export", "local", "read", "shift",
    "break", "continue", "return", "exit",
];

pub(crate) struct Simple {
    /// Normalised.
    pub text: String,
    /// Without its assignments, each wrapper, the program's directory and git's own options.
    pub disguised: Vec<String>,
    /// It runs nothing itself, or only code that is read too.
    pub is_harmless: bool,
}

/// A command whose program, or whose subcommand of git, only a run can tell.
pub(crate) struct Computed {
    /// The program is git, and the unknown word its subcommand.
    pub is_subcommand: bool,
    /// What follows the unknown word, normalised.
    pub arguments: String,
    /// The same without git's own options, should the program be git.
    pub as_git: String,
}

/// Why some of the commands may be missing from a reading.
pub(crate) enum Doubt {
    Syntax,
    Computed,
    Piped,
}

#[derive(Default)]
pub(crate) struct Reading {
    pub commands: Vec<Simple>,
    /// The whole text, the code given to other shells, and each pipeline, all normalised.
    pub compounds: Vec<String>,
    pub computed: Vec<Computed>,
    /// Computed commands aside.
    pub doubt: Option<Doubt>,
    bytes: usize,
}

/// The text that redirections feed to each pipeline.
type Inputs = HashMap<usize, Vec<String>>;

impl Reading {
    pub(crate) fn of(code: &str) -> Self {
        let mut reading = Self::default();
        reading.read(code, 0);
        reading
    }

    fn read(&mut self, code: &str, depth: usize) {
        self.bytes += code.len();
        if depth > MAX_DEPTH || self.bytes > MAX_BYTES || code.contains(HOLE) {
            return self.doubt = Some(Doubt::Syntax);
        }
        let lexed = Lexer::run(code, &[]);
        let mut inputs = Inputs::new();
        for (pipeline, text) in lexed.inputs {
            inputs.entry(pipeline).or_default().push(text);
        }
        let mut pipelines: BTreeMap<usize, Vec<String>> = BTreeMap::new();
        for command in lexed.commands.iter().filter(|command| !command.words[0].is(&["for", "select"])) {
            if self.commands.len() >= MAX_COMMANDS {
                return self.doubt = Some(Doubt::Syntax);
            }
            let mut simple =
                Simple { text: spell(None, &command.words), disguised: Vec::new(), is_harmless: false };
            let outer = Invocation::of(&command.words);
            simple.is_harmless = is_harmless(&command.words, outer.as_ref());
            for words in [&*command.words].into_iter().chain(outer.iter().flat_map(Invocation::delegated)) {
                self.unmask(words, &mut simple);
                if let Some(invocation) = Invocation::of(words) {
                    self.follow(&invocation, inputs.get_mut(&command.pipeline), depth + 1);
                }
            }
            pipelines.entry(command.pipeline).or_default().push(simple.text.clone());
            self.commands.push(simple);
        }
        let piped = pipelines.into_values().filter(|commands| commands.len() > 1);
        self.compounds.extend(piped.map(|commands| commands.join(" | ")).chain([normalise(code)]));
        if lexed.is_malformed {
            self.doubt = Some(Doubt::Syntax);
        }
    }

    fn unmask(&mut self, words: &[Word], simple: &mut Simple) {
        for (depth, layer) in layers(words).enumerate() {
            let Some((program, arguments)) = layer.split_first() else { break };
            if depth > MAX_DEPTH {
                return self.doubt = Some(Doubt::Syntax);
            }
            let mut spellings = vec![spell(None, layer)];
            if !is_assignment(program) {
                let name = base_name(program);
                spellings.extend((name != program.text).then(|| spell(Some(name), arguments)));
                let subcommand = if name == "git" { past_git_options(arguments) } else { &[] };
                spellings.extend((!subcommand.is_empty()).then(|| spell(Some(name), subcommand)));
                for (words, is_subcommand) in [(layer, false), (subcommand, true)] {
                    if let Some((_, rest)) = words.split_first().filter(|(word, _)| is_computed(word)) {
                        let (arguments, as_git) = (spell(None, rest), spell(None, past_git_options(rest)));
                        self.computed.push(Computed { is_subcommand, arguments, as_git });
                    }
                }
            }
            simple.disguised.extend(spellings.into_iter().filter(|spelling| *spelling != simple.text));
        }
    }

    /// Reads the shell code that a command is given.
    fn follow(&mut self, invocation: &Invocation<'_>, input: Option<&mut Vec<String>>, depth: usize) {
        let code = invocation.code.iter().map(|word| word.text.as_str());
        match invocation.name() {
            "eval" => self.read(&code.skip_while(|word| *word == "--").collect::<Vec<_>>().join(" "), depth),
            "alias" => code.filter_map(|word| word.split_once('=')).for_each(|(_, to)| self.read(to, depth)),
            name if invocation.is_shell() || matches!(name, "trap" | "." | "source") => {
                code.for_each(|code| self.read(code, depth));
                match input {
                    _ if !invocation.runs_input => {}
                    Some(texts) => texts.drain(..).for_each(|text| self.read(&text, depth)),
                    None => self.doubt = Some(Doubt::Piped),
                }
            }
            _ => {}
        }
    }
}

fn is_harmless(words: &[Word], invocation: Option<&Invocation<'_>>) -> bool {
    let program = words[0].text.as_str();
    let only_runs_code = |shell: &Invocation<'_>| {
        let has_code = !shell.code.is_empty() && words.len() == 3;
        shell.is_shell() && shell.name() == program && has_code
    };
    HARMLESS.contains(&program)
        || program == "eval"
        || words.iter().all(is_assignment)
        || invocation.is_some_and(only_runs_code)
}

/// A computed directory does not hide which program is run.
fn is_computed(word: &Word) -> bool {
    let name_starts = word.text.len() - base_name(word).len();
    word.may_split || word.computed_at.is_some_and(|at| at >= name_starts) && !word.is(&["[", "[["])
}

fn past_git_options(mut arguments: &[Word]) -> &[Word] {
    while let Some(option) = arguments.first().filter(|word| word.text.starts_with('-')) {
        let length = if GIT_VALUED.contains(&option.text.as_str()) { 2 } else { 1 };
        arguments = arguments.get(length..).unwrap_or_default();
    }
    arguments
}

fn spell(program: Option<&str>, words: &[Word]) -> String {
    let words = program.into_iter().chain(words.iter().map(|word| word.text.as_str()));
    normalise(&words.collect::<Vec<_>>().join(" "))
}

/// Drops quotes, and leaves one space between words.
pub(crate) fn normalise(text: &str) -> String {
    text.replace(['\'', '"'], "").split_whitespace().collect::<Vec<_>>().join(" ")
}
