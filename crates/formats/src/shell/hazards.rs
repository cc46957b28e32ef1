//! Places where a value would be run as code however it is quoted.

use std::collections::{BTreeMap, HashMap};

use super::invocation::Invocation;
use super::lexer::{Holes, Lexer, Word};

pub(crate) struct Hazard {
    /// Which of the script's values, counting each time one is written.
    pub value: usize,
    /// Completes "it is ...".
    pub position: String,
    pub remedy: &'static str,
}

#[derive(Clone)]
pub(super) enum Position {
    Arithmetic,
    VariableName,
    Delimiter,
    TooDeep,
    Program,
    CodeOf(String),
    InputOf(String),
}

impl Position {
    fn hazard(self, value: usize) -> Hazard {
        const FIXED: &str = "write fixed text here";
        let remedy = match &self {
            Self::Arithmetic => "check it first, as in `n=$(printf %d {{ input }})`, and use `n` here",
            Self::VariableName | Self::Delimiter => FIXED,
            Self::TooDeep => "move the code to a script file, and pass the value as an argument",
            Self::Program => "name the program yourself, and pass the value as an argument",
            Self::CodeOf(name) if name.ends_with("awk") || name == "sed" => {
                "pass it in the environment, as in `V={{ input }} awk '... ENVIRON[\"V\"]'`"
            }
            Self::CodeOf(_) | Self::InputOf(_) => {
                "pass it as an argument, as in `sh -c '... \"$1\"' _ {{ input }}`"
            }
        };
        let position = match self {
            Self::Arithmetic => "inside an arithmetic expression".into(),
            Self::VariableName => "the name of a variable".into(),
            Self::Delimiter => "the delimiter of a here-document".into(),
            Self::TooDeep => "in a script that is nested too deeply to check".into(),
            Self::Program => "the name of what is run".into(),
            Self::CodeOf(name) => format!("in the code given to `{name}`"),
            Self::InputOf(name) => format!("in the input that `{name}` runs"),
        };
        Hazard { value, position, remedy }
    }
}

pub(super) fn find(lexed: &Lexer<'_>) -> Vec<Hazard> {
    let mut found = lexed.misplaced.clone();
    let mut flowing: HashMap<usize, Vec<Holes>> = HashMap::new();
    for (pipeline, holes) in &lexed.fed {
        flowing.entry(*pipeline).or_default().push(holes.clone());
    }
    for command in &lexed.commands {
        let input = flowing.entry(command.pipeline).or_default();
        let outer = Invocation::of(&command.words);
        let delegated = outer.as_ref().map(Invocation::delegated).into_iter().flatten();
        for invocation in outer.into_iter().chain(delegated.filter_map(Invocation::of)) {
            let name = invocation.name();
            let mut add = |word: &Word, position| found.push((word.holes.clone(), position));
            [invocation.program]
                .into_iter()
                .chain(invocation.script)
                .for_each(|word| add(word, Position::Program));
            invocation.code.iter().for_each(|word| add(word, Position::CodeOf(name.into())));
            evaluated(&invocation).for_each(|word| add(word, Position::Arithmetic));
            if invocation.runs_input {
                found.extend(input.drain(..).map(|holes| (holes, Position::InputOf(name.into()))));
            }
        }
        input.extend(command.words.iter().map(|word| word.holes.clone()));
    }
    let each =
        found.into_iter().flat_map(|(holes, position)| holes.map(move |value| (value, position.clone())));
    each.collect::<BTreeMap<_, _>>().into_iter().map(|(value, position)| position.hazard(value)).collect()
}

/// The arguments that bash evaluates as arithmetic, in which an array index can run a command.
fn evaluated<'a>(invocation: &Invocation<'a>) -> impl Iterator<Item = &'a Word> {
    let (name, arguments) = (invocation.name(), invocation.arguments);
    let compares = |word: &Word| ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"].contains(&word.text.as_str());
    let comparisons = arguments.windows(3).filter(move |three| name == "[[" && compares(&three[1]));
    comparisons.flatten().chain(arguments.iter().filter(move |_| name == "let"))
}
