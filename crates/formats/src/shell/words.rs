//! The inside of a word: quotes and expansions, and how a value is referred to within each.

use super::HOLE;
use super::hazards::Position;
use super::lexer::{Lexer, Word};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quoting {
    Bare,
    Double,
    HereDocument,
}

/// Variables that are taken to hold one word.
const DIRECTORIES: [&str; 4] = ["$HOME/", "${HOME}/", "$PWD/", "${PWD}/"];

impl Lexer<'_> {
    /// If a value comes next, writes a reference to its variable between `before` and `after`.
    pub(super) fn hole(&mut self, before: &str, after: &str) -> bool {
        let Some(variable) = self.variables.get(self.next_hole).filter(|_| self.peek() == Some(HOLE)) else {
            return false;
        };
        self.out.extend([before, "${", variable, "}", after]);
        self.next_hole += 1;
        self.at += 1;
        true
    }

    pub(super) fn word(&mut self) -> Word {
        let (start, first, mut word) = (self.at, self.next_hole, Word::default());
        while let Some(next) = self.peek() {
            match next {
                '(' if word.text.ends_with('=') => self.array(),
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>' => break,
                _ => self.piece(Quoting::Bare, &mut word),
            }
        }
        let is_plain = word.text.chars().eq(self.input[start..self.at].iter().copied());
        Word { holes: first..self.next_hole, is_plain, ..word }
    }

    /// Reads one character, value, quotation or expansion, and adds what it means to `word`.
    pub(super) fn piece(&mut self, quoting: Quoting, word: &mut Word) {
        let is_bare = quoting == Quoting::Bare;
        let quote = if is_bare { "\"" } else { "" };
        if self.hole(quote, quote) {
            word.text.push('$');
        } else if self.sees("\\\0") || self.sees("$\0") {
            // Left alone, it would act on the reference.
            self.out.push('\\');
            word.text.extend(self.copy());
        } else if self.eat("\\") {
            let escaped = self.copy().filter(|c| *c != '\n');
            word.text.extend(escaped.filter(|c| !is_bare && !"$`\"\\".contains(*c)).map(|_| '\\'));
            word.text.extend(escaped);
        } else if is_bare && self.eat("$'") {
            self.single_quoted(true, word);
        } else if is_bare && self.eat("'") {
            self.single_quoted(false, word);
        } else if is_bare && self.eat("\"") {
            self.until("\"", Quoting::Double, word);
        } else {
            let expands = matches!(self.peek(), Some('$' | '`'));
            if expands || is_bare && matches!(self.peek(), Some('*' | '?' | '[' | '{')) {
                word.computed_at = Some(word.text.len());
                word.may_split |= expands && is_bare && !DIRECTORIES.iter().any(|known| self.sees(known));
            }
            word.text.extend(if expands && self.expansion(quoting) { Some('$') } else { self.copy() });
        }
    }

    /// Whether to read on, having neither met `close` nor run out of code.
    fn is_before(&mut self, close: &str) -> bool {
        self.is_malformed |= self.peek().is_none();
        self.peek().is_some() && !self.eat(close)
    }

    fn until(&mut self, close: &str, quoting: Quoting, word: &mut Word) {
        while self.is_before(close) {
            self.piece(quoting, word);
        }
    }

    fn array(&mut self) {
        self.until(")", Quoting::Bare, &mut Word::default());
    }

    fn single_quoted(&mut self, has_escapes: bool, word: &mut Word) {
        while self.is_before("'") {
            if self.hole("'\"", if has_escapes { "\"$'" } else { "\"'" }) {
                word.text.push('$');
            } else if has_escapes && self.sees("\\\0") {
                self.out.push('\\');
                word.text.extend(self.copy());
            } else if has_escapes && self.eat("\\") {
                // Escapes that give a character by its number are not decoded.
                word.computed_at = Some(word.text.len());
                word.text.extend(self.copy().map(|c| match c {
                    'n' => '\n',
                    't' => '\t',
                    'x' | 'u' | 'U' | 'c' | '0'..='7' => '$',
                    _ => c,
                }));
            } else {
                word.text.extend(self.copy());
            }
        }
    }

    fn expansion(&mut self, quoting: Quoting) -> bool {
        if self.eat("$((") {
            self.arithmetic(')', 2);
        } else if self.eat("$[") {
            self.arithmetic(']', 1);
        } else if self.eat("$(") {
            self.subshell(true);
        } else if self.eat("${") {
            self.deeper(|lexer| lexer.parameter(quoting));
        } else if self.sees("`") {
            self.backticks(quoting);
        } else {
            return self.eat("$$");
        }
        true
    }

    /// Reads on until `open` brackets have been closed.
    pub(super) fn arithmetic(&mut self, close: char, mut open: usize) {
        let first = self.next_hole;
        self.deeper(|lexer| {
            while let Some(next) = lexer.peek().filter(|_| open > 0) {
                match (next, close) {
                    ('(', ')') | ('[', ']') => open += 1,
                    _ if next == close => open -= 1,
                    _ => {}
                }
                // Closed apart, as in `((a) )`, the parentheses were two subshells.
                lexer.is_malformed |= (next, close, open) == (')', ')', 1) && !lexer.sees("))");
                lexer.piece(Quoting::Double, &mut Word::default());
            }
            lexer.is_malformed |= open > 0;
        });
        self.misplaced.push((first..self.next_hole, Position::Arithmetic));
    }

    /// What follows `${`.
    fn parameter(&mut self, outer: Quoting) {
        let first = self.next_hole;
        // Newer shells run `${ code; }`.
        self.is_malformed |= matches!(self.peek(), Some(' ' | '\t' | '\n' | '|'));
        _ = self.eat("#") || self.eat("!");
        while self.hole("", "")
            || self.peek().is_some_and(|c| c.is_ascii_alphanumeric() || "_@*".contains(c))
                && self.copy().is_some()
        {}
        self.misplaced.push((first..self.next_hole, Position::VariableName));
        if self.eat("[") {
            self.arithmetic(']', 1);
        }
        let is_fallback =
            [":-", ":=", ":?", ":+", "-", "=", "?", "+"].iter().any(|operator| self.eat(operator));
        if !is_fallback && self.eat(":") {
            return self.arithmetic('}', 1);
        }
        // In a pattern quotes work afresh, whatever surrounds the expansion.
        let quoting = if is_fallback { outer } else { Quoting::Bare };
        let ignored = &mut Word::default();
        while self.is_before("}") {
            if self.eat("\"") {
                self.until("\"", Quoting::Double, ignored);
            } else {
                self.piece(quoting, ignored);
            }
        }
    }

    /// Backticks that hold a value become `$( )`, in which quoting has no second layer.
    fn backticks(&mut self, quoting: Quoting) {
        let (start, written, mut code) = (self.at, self.out.len(), String::new());
        self.at += 1;
        loop {
            let Some(next) = self.peek() else { break self.is_malformed = true };
            self.at += 1;
            let is_escapable = |c: &char| "$`\\".contains(*c) || *c == '"' && quoting == Quoting::Double;
            match (next, self.peek().filter(is_escapable)) {
                ('`', _) => break,
                ('\\', Some(escaped)) => {
                    code.push(escaped);
                    self.at += 1;
                }
                _ => code.push(next),
            }
        }
        self.out.push_str("$( ");
        let pending = std::mem::take(&mut self.pending);
        self.within(&code, |lexer| lexer.subshell(false));
        self.pending = pending;
        if code.contains(HOLE) {
            self.out.push_str(if code.contains(['#', '\n']) { "\n)" } else { " )" });
        } else {
            self.out.truncate(written);
            self.out.extend(&self.input[start..self.at]);
        }
    }
}
