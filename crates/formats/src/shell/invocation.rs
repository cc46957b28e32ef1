//! What a simple command runs: its program, and the code or script that it gives to an interpreter.

use super::lexer::Word;

/// A program that runs the rest of its command line.
struct Wrapper {
    words: &'static [&'static str],
    /// Its options that take a value.
    valued: &'static [&'static str],
    /// How many arguments of its own come before the command.
    operands: usize,
}

const fn wrapper(words: &'static [&'static str], valued: &'static [&'static str]) -> Wrapper {
    Wrapper { words, valued, operands: 0 }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper(&["env"], &["-u", "--unset", "-C", "--chdir"]),
    wrapper(&["exec"], &["-a"]),
    wrapper(&["command"], &[]),
    wrapper(&["builtin"], &[]),
    wrapper(&["busybox"], &[]),
    wrapper(&["nohup"], &[]),
    wrapper(&["setsid"], &[]),
    wrapper(&["coproc"], &[]),
    wrapper(&["time"], &["-f", "--format", "-o", "--output"]),
    wrapper(&["nice"], &["-n", "--adjustment"]),
    wrapper(&["stdbuf"], &["-i", "-o", "-e"]),
    wrapper(&["sudo"], &["-u", "--user", "-g", "--group", "-C", "-D", "--chdir", "-p", "-T"]),
    wrapper(&["xargs"], &["-I", "-n", "-P", "-d", "-L", "-a", "-s", "-E", "--max-args", "--max-procs"]),
    wrapper(&["xvfb-run"], &["-s", "-n"]),
    wrapper(&["npx"], &["-p", "--package"]),
    wrapper(&["uv", "run"], &["--with", "--python", "-p", "--group", "--extra", "--project", "--package"]),
    wrapper(&["poetry", "run"], &[]),
    wrapper(&["pipenv", "run"], &[]),
    wrapper(&["pdm", "run"], &[]),
    wrapper(&["bundle", "exec"], &[]),
    wrapper(&["pnpm", "exec"], &[]),
    wrapper(&["npm", "exec"], &[]),
    Wrapper { operands: 1, ..wrapper(&["timeout"], &["-k", "--kill-after", "-s", "--signal"]) },
    Wrapper { operands: 1, ..wrapper(&["flock"], &["-w"]) },
];

/// Options are written as a letter, or as a long name without its dashes.
struct Interpreter {
    names: &'static [&'static str],
    /// Options whose value is code.
    code: &'static [&'static str],
    /// Options whose value is something else.
    valued: &'static [&'static str],
    operand: Operand,
}

/// What an interpreter's first plain argument is, if no option has given it a program.
#[derive(PartialEq)]
enum Operand {
    Script,
    /// With `-f` naming a script instead.
    Code,
    /// `run` before a script, or another of its own commands.
    Subcommand,
}

const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh", "ash"];

const INTERPRETERS: &[Interpreter] = &[
    Interpreter { names: SHELLS, code: &[], valued: &["o", "O", "rcfile"], operand: Operand::Script },
    Interpreter { names: &[".", "source"], code: &[], valued: &[], operand: Operand::Script },
    Interpreter {
        names: &["python", "pypy"],
        code: &["c", "m"],
        valued: &["W", "X"],
        operand: Operand::Script,
    },
    Interpreter {
        names: &["node", "nodejs", "tsx", "ts-node"],
        code: &["e", "p", "eval", "print"],
        valued: &["r", "require", "import", "loader"],
        operand: Operand::Script,
    },
    Interpreter {
        names: &["bun", "deno"],
        code: &["e", "p", "eval"],
        valued: &[],
        operand: Operand::Subcommand,
    },
    Interpreter { names: &["perl"], code: &["e", "E"], valued: &["I", "M"], operand: Operand::Script },
    Interpreter {
        names: &["ruby", "lua", "Rscript"],
        code: &["e"],
        valued: &["I", "r"],
        operand: Operand::Script,
    },
    Interpreter { names: &["php"], code: &["r"], valued: &["d", "c"], operand: Operand::Script },
    Interpreter {
        names: &["awk", "gawk", "mawk"],
        code: &["e"],
        valued: &["v", "F"],
        operand: Operand::Code,
    },
    Interpreter { names: &["sed"], code: &["e", "expression"], valued: &[], operand: Operand::Code },
];

pub(super) struct Invocation<'a> {
    pub program: &'a Word,
    pub arguments: &'a [Word],
    /// Arguments that are source code.
    pub code: Vec<&'a Word>,
    pub script: Option<&'a Word>,
    /// It takes its code from standard input.
    pub runs_input: bool,
}

impl<'a> Invocation<'a> {
    /// Looks past assignments and wrappers. Nothing if no program is left.
    pub(super) fn of(words: &'a [Word]) -> Option<Self> {
        let (program, arguments) = unwrap(words).split_first()?;
        let mut new = Self { program, arguments, code: Vec::new(), script: None, runs_input: false };
        let name = new.name();
        match name {
            "eval" | "alias" => new.code.extend(arguments),
            "trap" => new.code.extend(arguments.iter().find(|word| !word.text.starts_with('-'))),
            _ => {}
        }
        if let Some(interpreter) = INTERPRETERS.iter().find(|known| known.names.contains(&name)) {
            new.read_arguments(interpreter);
        }
        Some(new)
    }

    /// Without its directory or version: `python` for `/usr/bin/python3.12`.
    pub(super) fn name(&self) -> &'a str {
        let name = base_name(self.program);
        Some(name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
            .filter(|name| !name.is_empty())
            .unwrap_or(name)
    }

    pub(super) fn is_shell(&self) -> bool {
        SHELLS.contains(&self.name())
    }

    /// The commands that `find` runs.
    pub(super) fn delegated(&self) -> impl Iterator<Item = &'a [Word]> + use<'a> {
        let arguments = if self.name() == "find" { self.arguments } else { &[] };
        let actions = arguments.split(|word| matches!(&*word.text, "-exec" | "-execdir" | "-ok" | "-okdir"));
        actions.skip(1).filter_map(|action| action.split(|word| matches!(&*word.text, ";" | "+")).next())
    }

    fn read_arguments(&mut self, interpreter: &Interpreter) {
        let mut operand_is_code = interpreter.operand == Operand::Code;
        let mut words = self.arguments.iter();
        while let Some(word) = words.next() {
            let text = word.text.as_str();
            if matches!(text, "-" | "/dev/stdin") {
                break;
            } else if !text.starts_with(['-', '+']) {
                match text {
                    _ if !self.code.is_empty() || self.script.is_some() => {}
                    _ if operand_is_code => self.code.push(word),
                    "run" if interpreter.operand == Operand::Subcommand => continue,
                    "eval" if interpreter.operand == Operand::Subcommand => self.code.extend(words),
                    _ if interpreter.operand == Operand::Subcommand && !text.contains(['.', '$']) => {}
                    _ => self.script = Some(word),
                }
                return;
            }
            for (option, attached) in options(text) {
                let mut value = || if attached.is_empty() { words.next() } else { Some(word) };
                match option {
                    "c" if self.is_shell() => operand_is_code = true,
                    "s" if self.is_shell() => return self.runs_input = true,
                    // Node's test runner takes its arguments as data.
                    "test" | "version" => return,
                    // In `-pe`, it is `-e` that takes the code.
                    "p" if attached == "e" => {}
                    "f" if interpreter.operand == Operand::Code => return self.script = value(),
                    _ if interpreter.code.contains(&option) => {
                        self.code.extend(value());
                        // Python hands all further options to the code.
                        if interpreter.code.contains(&"m") {
                            return;
                        }
                        break;
                    }
                    _ if interpreter.valued.contains(&option) => {
                        value();
                        break;
                    }
                    _ => {}
                }
            }
        }
        self.runs_input = self.code.is_empty();
    }
}

/// The options in one word, each with the text that follows it there.
fn options(word: &str) -> Vec<(&str, &str)> {
    match word.strip_prefix("--") {
        Some(long) => vec![long.split_once('=').unwrap_or((long, ""))],
        None => word.char_indices().skip(1).map(|(at, c)| word[at..].split_at(c.len_utf8())).collect(),
    }
}

pub(super) fn base_name(word: &Word) -> &str {
    word.text.rsplit('/').next().unwrap_or_default()
}

pub(super) fn is_assignment(word: &Word) -> bool {
    word.text.split_once('=').is_some_and(|(target, _)| {
        let name = target.split('[').next().unwrap_or_default();
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_+".contains(c))
    })
}

fn unwrap(words: &[Word]) -> &[Word] {
    layers(words).last().unwrap_or_default()
}

/// The command, then what is left of it as its assignments and each wrapper are taken off.
pub(super) fn layers(words: &[Word]) -> impl Iterator<Item = &[Word]> {
    std::iter::successors(Some(words), |words| peel(words))
}

fn peel(words: &[Word]) -> Option<&[Word]> {
    let assignments = words.iter().take_while(|word| is_assignment(word)).count();
    if assignments > 0 {
        return Some(&words[assignments..]);
    }
    // A project's own `./env` or `scripts/time` is a program like any other.
    words.first().filter(|word| word.text.starts_with('/') || !word.text.contains('/'))?;
    let wrapper = WRAPPERS.iter().find(|wrapper| {
        words.iter().map(base_name).take(wrapper.words.len()).eq(wrapper.words.iter().copied())
    })?;
    let mut next = wrapper.words.len();
    while let Some(word) = words.get(next).map(|word| word.text.as_str()).filter(|text| text.starts_with('-'))
    {
        if wrapper.words == ["command"] && word.eq_ignore_ascii_case("-v") {
            return None;
        }
        let is_valued =
            |option: &str| wrapper.valued.iter().any(|known| known.trim_start_matches('-') == option);
        let valued = options(word).into_iter().find(|(option, _)| is_valued(option));
        next += if valued.is_some_and(|(_, attached)| attached.is_empty()) { 2 } else { 1 };
    }
    Some(words.get(next + wrapper.operands..).unwrap_or_default())
}
