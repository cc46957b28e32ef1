//! Splits shell code into simple commands, while copying it with a reference in each value's place.
//!
//! It rejects no syntax: that is left to the shell. Should it misjudge some quoting, a value may be
//! split into words, but it is still only ever a variable's content.

use std::ops::Range;

use super::hazards::Position;
use super::here_document::HereDocument;

const MAX_NESTING: usize = 64;

/// Reserved words that may stand before a command.
const KEYWORDS: &[&str] =
    &["if", "then", "elif", "else", "while", "until", "do", "!", "{", "}", "fi", "done", "esac"];

/// Values are numbered in the order in which they are written.
pub(super) type Holes = Range<usize>;

#[derive(Clone, Debug, Default)]
pub(super) struct Word {
    /// Without its quotes. Each expansion leaves a `$` in it.
    pub text: String,
    /// Those in command substitutions included.
    pub holes: Holes,
    /// Written with no quote or escape, as a reserved word must be.
    pub is_plain: bool,
    /// Where in `text` its last expansion or wildcard starts.
    pub computed_at: Option<usize>,
    /// It holds an expansion outside quotes, so it may become several words.
    pub may_split: bool,
}

impl Word {
    pub(super) fn is(&self, reserved: &[&str]) -> bool {
        self.is_plain && reserved.contains(&self.text.as_str())
    }
}

#[derive(Debug)]
pub(super) struct Command {
    pub words: Vec<Word>,
    /// Shared by commands that are joined by pipes.
    pub pipeline: usize,
    /// The subshells that it lies in, outermost first.
    pub subshells: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Lexer<'a> {
    pub input: Vec<char>,
    pub at: usize,
    /// The variable for each value.
    pub variables: &'a [String],
    pub next_hole: usize,
    pub out: String,
    pub commands: Vec<Command>,
    /// Values that redirections feed to a pipeline.
    pub fed: Vec<(usize, Holes)>,
    /// The text that they feed to it, which is empty for a file.
    pub inputs: Vec<(usize, String)>,
    /// Something was left open or closed twice, so a shell may read the code otherwise.
    pub is_malformed: bool,
    /// Values that the syntax around them makes into code.
    pub misplaced: Vec<(Holes, Position)>,
    /// Those whose bodies start after the current line.
    pub pending: Vec<HereDocument>,
    subshells: Vec<usize>,
    last_id: usize,
    nesting: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn run(code: &str, variables: &'a [String]) -> Self {
        let mut lexer = Self { variables, ..Self::default() };
        lexer.within(code, |lexer| lexer.list(false));
        lexer
    }

    /// Reads other text for a while.
    pub(super) fn within(&mut self, text: &str, read: impl FnOnce(&mut Self)) {
        let input = std::mem::replace(&mut self.input, text.chars().collect());
        let at = std::mem::take(&mut self.at);
        self.deeper(read);
        (self.input, self.at) = (input, at);
    }

    /// All recursion goes through here, which bounds it.
    pub(super) fn deeper(&mut self, read: impl FnOnce(&mut Self)) {
        if self.nesting == MAX_NESTING {
            self.misplaced.push((0..self.variables.len(), Position::TooDeep));
            self.at = self.input.len();
            self.is_malformed = true;
            return;
        }
        self.nesting += 1;
        read(self);
        self.nesting -= 1;
    }

    pub(super) fn peek(&self) -> Option<char> {
        self.input.get(self.at).copied()
    }

    pub(super) fn sees(&self, text: &str) -> bool {
        text.chars().enumerate().all(|(ahead, c)| self.input.get(self.at + ahead) == Some(&c))
    }

    /// Copies `text` if it comes next.
    pub(super) fn eat(&mut self, text: &str) -> bool {
        let is_next = self.sees(text);
        if is_next {
            self.at += text.len();
            self.out.push_str(text);
        }
        is_next
    }

    pub(super) fn copy(&mut self) -> Option<char> {
        let c = self.peek()?;
        self.at += 1;
        self.out.push(c);
        Some(c)
    }

    pub(super) fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
    }

    fn new_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn subshell(&mut self, until_parenthesis: bool) {
        let id = self.new_id();
        self.subshells.push(id);
        self.deeper(|lexer| lexer.list(until_parenthesis));
        self.subshells.pop();
    }

    fn list(&mut self, until_parenthesis: bool) {
        let mut words: Vec<Word> = Vec::new();
        let mut pipeline = self.new_id();
        let (mut in_pattern, mut after_pipe) = (false, false);
        loop {
            self.skip_blanks();
            let Some(next) = self.peek() else { break };
            let in_condition = is_open_condition(&words);
            match next {
                '#' => self.comment(),
                '<' | '>' if self.eat("<(") || self.eat(">(") => self.subshell(true),
                '\n' if in_condition => self.end_line(),
                '(' | ')' | '|' | '&' | '<' | '>' if in_condition => _ = self.copy(),
                '(' | '|' if in_pattern => _ = self.copy(),
                ')' if in_pattern => in_pattern = !self.eat(")"),
                '<' | '>' => self.redirection(pipeline),
                '&' if self.sees("&>") => _ = self.copy(),
                '(' if self.eat("((") => self.arithmetic(')', 2),
                '\n' if after_pipe && words.is_empty() => self.end_line(),
                '\n' | ';' | '&' | '|' | '(' | ')' => {
                    self.finish(&mut words, pipeline);
                    after_pipe = !self.sees("||") && (self.eat("|&") || self.eat("|"));
                    if after_pipe {
                        continue;
                    } else if self.eat("(") {
                        self.subshell(true);
                        continue;
                    }
                    pipeline = self.new_id();
                    if self.eat(";;") || self.eat(";&") {
                        in_pattern = true;
                    } else if next == '\n' {
                        self.end_line();
                    } else if !self.eat("||") && self.copy() == Some(')') {
                        if until_parenthesis {
                            return;
                        }
                        self.is_malformed = true;
                    }
                }
                _ => {
                    let word = self.word();
                    let is_descriptor =
                        matches!(self.peek(), Some('<' | '>')) && word.text.parse::<u32>().is_ok();
                    let follows = |first, count| words.len() == count && words[0].is(first);
                    if in_pattern {
                        in_pattern = !word.is(&["esac"]);
                    } else if follows(&["case"], 2) && word.is(&["in"]) {
                        words.clear();
                        in_pattern = true;
                    } else if follows(&["function"], 1)
                        || follows(&["time", "for"], 1) && word.is(KEYWORDS)
                        || follows(&["for", "select", "coproc"], 2) && word.is(&["do", "{"])
                    {
                        words.clear();
                    } else if !(is_descriptor || words.is_empty() && word.is(KEYWORDS)) {
                        words.push(word);
                    }
                }
            }
        }
        self.is_malformed |= until_parenthesis || in_pattern;
        self.finish(&mut words, pipeline);
    }

    fn finish(&mut self, words: &mut Vec<Word>, pipeline: usize) {
        self.is_malformed |= is_open_condition(words);
        if !words.is_empty() {
            self.commands.push(Command {
                words: std::mem::take(words),
                pipeline,
                subshells: self.subshells.clone(),
            });
        }
    }

    fn comment(&mut self) {
        while self.peek().is_some_and(|c| c != '\n') {
            if !self.hole("", "") {
                self.copy();
            }
        }
    }

    fn redirection(&mut self, pipeline: usize) {
        if !self.sees("<<<") && self.eat("<<") {
            return self.announce_here_document(pipeline);
        }
        let (is_input, is_text) = (self.sees("<"), self.sees("<<<"));
        ["<<<", "<&", "<>", "<", ">>", ">&", ">|", ">"].iter().any(|operator| self.eat(operator));
        self.skip_blanks();
        let target = self.word();
        if is_input && !target.text.is_empty() {
            self.fed.push((pipeline, target.holes));
            self.inputs.push((pipeline, if is_text { target.text } else { String::new() }));
        }
    }
}

fn is_open_condition(words: &[Word]) -> bool {
    words.first().is_some_and(|word| word.is(&["[["])) && !words.last().is_some_and(|word| word.is(&["]]"]))
}
