//! A wave file, parsed. What it names elsewhere is looked up later.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use wavelock_core::RelPath;
use wavelock_core::mode::Mode;

use super::Reader;
use super::markdown::{Section, Text, bare};
use super::member::Member;
use crate::diagnostics::{Diagnostic, Fallible};
use crate::files::relative;
use crate::shape::Shape;
use crate::source::{Source, Span, pasted};
use crate::suggestion::{closest, suggest};
use crate::yaml::{Data, Node};

const MAX_AGENTS: usize = 200;
const MAX_PATHS: usize = 2000;

pub(super) struct Document {
    /// Its first line, for faults that have no better place.
    pub at: Span,
    pub commit_message: Option<String>,
    /// Each component, and its level.
    pub promotions: Vec<(Id, Id)>,
    pub context7: Node,
    /// Of the default environment.
    pub deploy_kind: Option<String>,
    pub environments: Vec<String>,
    /// Their ids, the default one first.
    pub environment_ids: Vec<Id>,
    pub mode: Node,
    pub eval_targets: Vec<Node>,
    pub members: Vec<Member>,
}

/// A name in lower case, and where it stands.
#[derive(Clone)]
pub(super) struct Id {
    pub name: String,
    pub at: Span,
}

impl Id {
    pub(super) fn new(text: &str, at: Span) -> Fallible<Self> {
        let name = text.to_lowercase();
        let is_sound = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_sound {
            let suggestion = "use letters, digits, `.`, `_` and `-`, starting with a letter or a digit";
            return Err(Diagnostic::new(&at, format!("`{text}` is not a name"), suggestion));
        }
        Ok(Self { name, at })
    }

    pub(super) fn of(text: Text<'_>) -> Fallible<Self> {
        Self::new(text.unquoted().text, text.span())
    }
}

pub(super) fn path(text: &str, at: &Span) -> Fallible<RelPath> {
    pasted::check(text).map_err(|cure| Diagnostic::new(at, format!("`{text}` is not a plain path"), cure))?;
    relative(&text.replace(['`', '"'], "").trim_matches('\'').replace('\\', "/"), at)
}

fn agent_heading<'a>(section: &Section<'a>) -> Option<(Text<'a>, Text<'a>)> {
    let heading = section.heading;
    let (word, rest) = heading.text.split_once(char::is_whitespace).filter(|_| section.level == 2)?;
    let (id, title) = rest.split_once(':').filter(|_| word.eq_ignore_ascii_case("agent"))?;
    Some((heading.part(id), heading.part(title)))
}

impl Reader {
    pub(super) fn document(&mut self, source: &Arc<Source>) -> Option<Document> {
        static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)\*\*Commit\s+message\s*(?:\*\*\s*:|:\*\*)\s*`([^`\n]+)`").expect("valid")
        });
        let sections = self.errors.keep(Text::of(source).sections())?;
        let names = [
            "Component promotions",
            "Context7 defaults",
            "Deploy environments",
            "Eval targets",
            "Project profile",
        ];
        let [promotions, context7, environments, targets, profile] = self.pick(&sections, 2, names);

        let promotion =
            |line: Text<'_>| line.pair().and_then(|(id, level)| Ok((Id::of(id)?, Id::of(level)?)));
        let promotions = self.list(promotions, promotion);
        self.refuse_repeats(promotions.iter().map(|(id, _)| (id.name.as_str(), &id.at)));
        let environments = self.list(environments, environment);
        self.refuse_repeats(environments.iter().map(|(id, ..)| (id.name.as_str(), &id.at)));
        let mut defaults = environments.iter().filter(|(.., is_default, _)| *is_default);
        let deploy_kind = defaults.next().or(environments.first()).map(|(_, kind, ..)| kind.name.clone());
        if let Some((id, ..)) = defaults.next() {
            self.errors.add(&id.at, "this is a second default environment", "keep one `default`");
        }
        let mut environment_ids: Vec<_> = environments.iter().collect();
        environment_ids.sort_by_key(|(_, _, is_default, _)| !is_default);
        let environment_ids = environment_ids.into_iter().map(|(id, ..)| id.clone()).collect();
        let target_keys = ["id", "selection", "benchmarks", "benchmark-family", "objective", "threshold"];
        let targets = self.list(targets, Ok);
        let eval_targets = targets.iter().map(|line| self.fields(*line, &target_keys)).collect();

        let starts: Vec<_> =
            (0..sections.len()).filter(|index| agent_heading(&sections[*index]).is_some()).collect();
        self.refuse_stray_prompts(&sections);
        let ends = starts.iter().skip(1).copied().chain([sections.len()]);
        let member = |(start, end): (&usize, usize)| {
            let (id, title) = agent_heading(&sections[*start])?;
            self.member(id, title, &sections[*start..end])
        };
        let members: Vec<_> = starts.iter().zip(ends).filter_map(member).collect();
        let paths =
            members.iter().map(|it| it.owned.len() + it.deliverables.len() + it.proof_artifacts.len());
        if members.len() > MAX_AGENTS || paths.sum::<usize>() > MAX_PATHS {
            let message =
                format!("the wave has more than {MAX_AGENTS} agents, or names more than {MAX_PATHS} paths");
            self.errors.add(&source.span(0..0), message, "split it, or name directories");
        }
        Some(Document {
            at: source.span(0..0),
            commit_message: MESSAGE.captures(&source.text).map(|found| found[1].trim().into()),
            context7: self.settings(context7, &["bundle", "query"]),
            environments: environments.into_iter().map(|(.., line)| line).collect(),
            promotions,
            environment_ids,
            mode: self.mode(profile),
            deploy_kind,
            eval_targets,
            members,
        })
    }

    /// An agent whose heading is not read as one would be left out of the wave, a reviewer too.
    fn refuse_stray_prompts(&mut self, sections: &[Section<'_>]) {
        let mut is_due = false;
        for section in sections {
            is_due |= agent_heading(section).is_some();
            if section.level > 2 && bare(section.heading.text) == "prompt" && !std::mem::take(&mut is_due) {
                let suggestion = "give each agent one prompt, under a heading such as `## Agent A1: Title`";
                self.errors.add(&section.heading.span(), "this prompt belongs to no agent", suggestion);
            }
        }
    }

    /// The rest of this section is for people.
    fn mode(&mut self, profile: Option<Text<'_>>) -> Node {
        let pairs = profile
            .into_iter()
            .flat_map(Text::prose)
            .filter_map(|line| line.as_bullet().unwrap_or(line).pair().ok());
        let is_mode = |key: &str| key == "mode" || closest(key, ["oversightmode"]).is_some();
        let written = pairs.filter(|(key, _)| is_mode(&bare(key.text))).last();
        let mut mode = written.map_or(crate::yaml::ABSENT.clone(), |(_, value)| value.node());
        self.conform(Shape::Choice(&Mode::NAMES), &mut mode, "`oversight-mode`");
        mode
    }

    /// The body of the first section of each name.
    pub(super) fn pick<'a, const N: usize>(
        &mut self,
        sections: &[Section<'a>],
        level: usize,
        names: [&str; N],
    ) -> [Option<Text<'a>>; N] {
        let mut found = [None; N];
        for Section { heading, body, level: own } in sections {
            let title = bare(heading.text);
            let notice = match names.iter().position(|name| bare(name) == title) {
                index if *own != level => {
                    index.map(|_| format!("start its heading with `{}`", "#".repeat(level)))
                }
                Some(index) if found[index].is_none() => {
                    found[index] = Some(*body);
                    continue;
                }
                Some(_) => Some("only the first of that name counts".into()),
                None => closest(heading.text, names).map(|name| format!("did you mean `{name}`?")),
            };
            if let Some(notice) = notice {
                self.notice(&heading.span(), &format!("the section `{}` is ignored: {notice}", heading.text));
            }
        }
        found
    }

    pub(super) fn list<'a, T>(
        &mut self,
        body: Option<Text<'a>>,
        item: impl Fn(Text<'a>) -> Fallible<T>,
    ) -> Vec<T> {
        let bullets = body.map(|body| body.bullets(&mut self.errors)).unwrap_or_default();
        bullets.into_iter().filter_map(|line| self.errors.keep(item(line))).collect()
    }

    /// A section of `- key: value` lines as a map, or null if it is absent.
    pub(super) fn settings(&mut self, body: Option<Text<'_>>, keys: &[&str]) -> Node {
        let pairs = self.list(body, Text::pair);
        body.map_or(crate::yaml::ABSENT.clone(), |body| self.map(body, pairs, keys))
    }

    /// `key: value | key: value` as a map.
    pub(super) fn fields(&mut self, line: Text<'_>, keys: &[&str]) -> Node {
        let pairs =
            line.text.split('|').filter_map(|field| self.errors.keep(line.part(field).pair())).collect();
        self.map(line, pairs, keys)
    }

    fn map(&mut self, whole: Text<'_>, pairs: Vec<(Text<'_>, Text<'_>)>, keys: &[&str]) -> Node {
        let mut entries = Vec::new();
        // A lookup finds the first, and the last must win.
        for (key, value) in pairs.into_iter().rev() {
            match keys.iter().find(|known| bare(known) == bare(key.text)) {
                Some(known) => {
                    entries.push((Node { data: Data::Text(known.to_string()), ..key.node() }, value.node()))
                }
                None => {
                    let suggestion = suggest(key.text, keys.iter().copied(), "remove it");
                    self.errors.add(&key.span(), format!("unknown key `{}`", key.text), suggestion);
                }
            }
        }
        Node { span: whole.span(), data: Data::Map(entries) }
    }

    pub(super) fn refuse_repeats<'a>(&mut self, names: impl IntoIterator<Item = (&'a str, &'a Span)>) {
        let mut seen = std::collections::HashSet::new();
        for (name, at) in names.into_iter().filter(|(name, _)| !seen.insert(*name)) {
            self.errors.add(at, format!("`{name}` is given twice"), "keep one of them");
        }
    }
}

/// `ID: kind [default] [(notes)]`: the id, the kind, whether it is the default, and the line.
fn environment(line: Text<'_>) -> Fallible<(Id, Id, bool, String)> {
    let (id, rest) = line.pair()?;
    let mut words = rest.text.split('(').next().unwrap_or_default().split_whitespace();
    let kind = Id::of(rest.part(words.next().unwrap_or(rest.text)))?;
    let is_default = words.next().map(|word| word.eq_ignore_ascii_case("default"));
    if is_default == Some(false) || words.next().is_some() {
        let suggestion = "write `- ID: KIND`, then perhaps `default`, then perhaps `(notes)`";
        return Err(Diagnostic::new(&rest.span(), "this is not an environment", suggestion));
    }
    Ok((Id::of(id)?, kind, is_default.is_some(), line.text.into()))
}
