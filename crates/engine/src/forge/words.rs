//! Reads a forge tool's command line. What it could read differently from the tool itself, it refuses.

use anyhow::{Result, ensure};

/// Options that take a value, as `SHORT:LONG`. Any other is read as a switch, so its value is examined as a word.
fn valued(tool: &str, noun: &str, verb: &str) -> &'static str {
    let writes = matches!(verb, "create" | "new" | "edit" | "update" | "comment" | "note");
    match (tool, noun) {
        ("tea", "api") => "X:method f:raw-field F:field :Field H:header r:repo l:login",
        (_, "api") => {
            "X:method f:raw-field F:field H:header q:jq t:template p:preview :input :hostname :cache"
        }
        ("gh", _) => {
            "R:repo b:body F:body-file t:title H:head B:base l:label q:jq L:limit S:search A:author :json :state \
             :template :notes :target :branch :add-label :remove-label"
        }
        ("glab", "ci" | "pipeline") => "R:repo b:branch F:output",
        ("glab", _) if writes => {
            "R:repo t:title m:message d:description s:source-branch b:target-branch H:head l:label"
        }
        ("glab", _) => "R:repo l:label b:branch F:output :search",
        _ => {
            "r:repo R:remote l:login o:output t:title d:description b:base f:fields L:labels k:keyword K:kind \
             A:author a:assignee m:milestones p:page :head :state :limit :lm"
        }
    }
}

pub(super) struct Words<'a> {
    pub(super) tool: &'a str,
    pub(super) args: &'a [String],
    pub(super) noun: &'a str,
    /// Empty unless it follows the noun with no other option than the repository between.
    pub(super) verb: &'a str,
    pub(super) operands: Vec<&'a str>,
    pub(super) options: Vec<Opt<'a>>,
}

pub(super) struct Opt<'a> {
    /// The long one, if it is known.
    pub(super) name: &'a str,
    pub(super) value: &'a str,
    /// The argument that ends with the value.
    at: usize,
}

impl<'a> Words<'a> {
    pub(super) fn read(tool: &'a str, args: &'a [String]) -> Result<Self> {
        let mut words = Self { tool, args, noun: "", verb: "", operands: Vec::new(), options: Vec::new() };
        let mut rest = args.iter().map(String::as_str).enumerate();
        while let Some((at, arg)) = rest.next() {
            if arg == "--" {
                // To the tool it may be the value of an option that is taken for a switch here.
                for (_, word) in rest.by_ref() {
                    ensure!(
                        !word.starts_with('-'),
                        "`{word}` could be an option or an operand; leave out `--`"
                    );
                    words.operands.push(word);
                }
            } else if is_option(arg) {
                let (name, attached, takes_value) = words.split(arg)?;
                let (at, value) = match attached {
                    None if takes_value => rest.next().unwrap_or((at, "")),
                    _ => (at, attached.unwrap_or_default()),
                };
                let is_doubtful = attached.is_none() && is_option(value);
                ensure!(!is_doubtful, "`{value}` could be an option or a value; write `{arg}={value}`");
                words.options.push(Opt { name, value, at });
            } else {
                words.place(arg);
            }
        }
        Ok(words)
    }

    fn place(&mut self, word: &'a str) {
        let is_early = self.operands.is_empty() && self.options.iter().all(|option| option.name == "repo");
        let has_verb = !matches!(self.noun, "api" | "comment") && word.starts_with(char::is_alphabetic);
        match (self.noun, self.verb) {
            ("", _) if is_early => self.noun = word,
            (_, "") if is_early && has_verb => self.verb = word,
            _ => self.operands.push(word),
        }
    }

    /// An option's name, the value that is joined to it, and whether it takes one.
    fn split(&self, arg: &'a str) -> Result<(&'a str, Option<&'a str>, bool)> {
        let bare = arg.trim_start_matches('-');
        // To `tea`, one dash is as good as two.
        let is_short = !arg.starts_with("--") && self.tool != "tea";
        let (name, attached) = match bare.split_once('=') {
            _ if is_short => {
                let (letter, rest) = bare.split_at(bare.chars().next().map_or(0, char::len_utf8));
                (letter, (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest)))
            }
            Some((name, value)) => (name, Some(value)),
            None => (bare, None),
        };
        let mut known =
            valued(self.tool, self.noun, self.verb).split(' ').filter_map(|pair| pair.split_once(':'));
        let long = known.find(|(short, long)| *short == name || *long == name).map(|(_, long)| long);
        ensure!(
            long.is_some() || !is_short || attached.is_none(),
            "write each option of `{arg}`, and its value, as a word of its own"
        );
        Ok((long.unwrap_or(name), attached, long.is_some() || name.ends_with("-file")))
    }

    pub(super) fn values(&self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(|option| names.contains(&option.name)).map(|option| option.value)
    }

    /// The last one, which is the one that the tool heeds.
    pub(super) fn value(&self, names: &[&str]) -> Option<&'a str> {
        self.values(names).last()
    }

    pub(super) fn has(&self, names: &[&str]) -> bool {
        self.value(names).is_some()
    }

    /// The fields of an API call.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.values(&["field", "Field", "raw-field"]).filter_map(|field| field.split_once('='))
    }

    /// Each file that the tool would read, with the argument that ends with its name. `-` is standard input.
    pub(super) fn files(&self) -> impl Iterator<Item = (usize, &'a str)> {
        self.options.iter().filter_map(|option| match option.name {
            "field" | "Field" => Some((option.at, option.value.split_once('=')?.1.strip_prefix('@')?)),
            name => (name == "input" || name.ends_with("-file")).then_some((option.at, option.value)),
        })
    }
}

/// A list in Markdown starts with a dash too.
fn is_option(arg: &str) -> bool {
    arg.starts_with('-') && arg.trim_start_matches('-').starts_with(|next: char| next.is_alphanumeric())
}
