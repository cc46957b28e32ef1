//! Shell code with values in it. A value is never pasted: the code refers to a variable that holds it.

mod commands;
mod executed;
mod hazards;
mod here_document;
mod invocation;
mod lexer;
mod words;

use wavelock_core::{Part, Script, Template};

pub(crate) use commands::{Computed, Doubt, Reading, normalise};
pub use executed::executed_files;
pub(crate) use executed::runs_nothing;
pub(crate) use hazards::Hazard;
use lexer::Lexer;

/// Marks a value's place in the code. No shell script can hold this character itself.
const HOLE: char = '\0';

/// Fails if some value stands where the shell or an interpreter would run it all the same.
pub(crate) fn script(template: &Template) -> Result<Script, Vec<Hazard>> {
    let (mut code, mut values, mut variables) = (String::new(), Vec::new(), Vec::new());
    for part in &template.0 {
        match part {
            Part::Text(text) => code.push_str(text),
            Part::Value(value) => {
                let index = values.iter().position(|(_, known)| known == value).unwrap_or(values.len());
                let variable = format!("WAVE_VALUE_{}", index + 1);
                values.extend((index == values.len()).then(|| (variable.clone(), value.clone())));
                variables.push(variable);
                code.push(HOLE);
            }
        }
    }
    if values.is_empty() {
        return Ok(Script { code, values });
    }
    let lexed = Lexer::run(&code, &variables);
    let hazards = hazards::find(&lexed);
    if hazards.is_empty() { Ok(Script { code: lexed.out, values }) } else { Err(hazards) }
}

/// As one word of shell code.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// As [`quoted`], for people to read: a plain argument stays as it is.
pub fn argument(text: &str) -> String {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-_=./:,@".contains(c));
    if is_plain { text.into() } else { quoted(text) }
}
