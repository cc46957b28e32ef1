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
        let (first, mut text) = (self.next_hole, String::new());
        while let Some(next) = self.peek() {
            match next {
                '(' if text.ends_with('=') => self.array(),
                ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>' => break,
                _ => self.piece(Quoting::Bare, &mut text),
            }
        }
        Word { text, holes: first..self.next_hole }
    }

    /// Reads one character, value, quotation or expansion, and adds what it means to `text`.
    pub(super) fn piece(&mut self, quoting: Quoting, text: &mut String) {
        let is_bare = quoting == Quoting::Bare;
        let quote = if is_bare { "\"" } else { "" };
        if self.hole(quote, quote) {
            text.push('$');
        } else if self.sees("\\\0") || self.sees("$\0") {
            // Left alone, it would act on the reference.
            self.out.push('\\');
            text.extend(self.copy());
        } else if self.eat("\\") {
            let escaped = self.copy().filter(|c| *c != '\n');
            text.extend(escaped.filter(|c| !is_bare && !"$`\"\\".contains(*c)).map(|_| '\\'));
            text.extend(escaped);
        } else if is_bare && self.eat("$'") {
            self.single_quoted(true, text);
        } else if is_bare && self.eat("'") {
            self.single_quoted(false, text);
        } else if is_bare && self.eat("\"") {
            self.until("\"", Quoting::Double, text);
        } else if self.expansion(quoting) {
            text.push('$');
        } else {
            text.extend(self.copy());
        }
    }

    fn until(&mut self, close: &str, quoting: Quoting, text: &mut String) {
        while self.peek().is_some() && !self.eat(close) {
            self.piece(quoting, text);
        }
    }

    fn array(&mut self) {
        self.until(")", Quoting::Bare, &mut String::new());
    }

    fn single_quoted(&mut self, has_escapes: bool, text: &mut String) {
        while self.peek().is_some() && !self.eat("'") {
            if self.hole("'\"", if has_escapes { "\"$'" } else { "\"'" }) {
                text.push('$');
            } else if has_escapes && self.sees("\\\0") {
                self.out.push('\\');
                text.extend(self.copy());
            } else {
                _ = has_escapes && self.eat("\\");
                text.extend(self.copy());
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
                lexer.piece(Quoting::Double, &mut String::new());
            }
        });
        self.misplaced.push((first..self.next_hole, Position::Arithmetic));
    }

    /// What follows `${`.
    fn parameter(&mut self, outer: Quoting) {
        let first = self.next_hole;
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
        let ignored = &mut String::new();
        while self.peek().is_some() && !self.eat("}") {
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
        while let Some(next) = self.peek() {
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
