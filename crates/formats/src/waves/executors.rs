//! Chooses an agent's executor, and lays the settings of lane, profile and agent over each other.

use std::collections::BTreeMap;
use std::time::Duration;

use super::config::{Config, named};
use super::keys::{PROFILE, RUNTIMES};
use super::markdown::{Text, bare};
use super::member::Member;
use super::{Options, Reader};
use crate::shape::Shape;
use crate::suggestion::suggest;
use crate::yaml::{ABSENT, Data, Node};

pub(super) struct Choice<'a> {
    config: &'a Config,
    pub member: &'a Member,
    pub profile: &'a Node,
    /// The first, and then one for each retry.
    pub runtimes: Vec<&'a str>,
    pub selected_by: &'static str,
}

/// Every key of a profile, with dots.
fn leaves(prefix: &str, shape: Shape) -> Vec<(String, Shape)> {
    let Shape::Keys(keys) = shape else { return vec![(prefix.trim_end_matches('.').into(), shape)] };
    keys.iter().flat_map(|key| leaves(&format!("{prefix}{}.", key.name), key.shape)).collect()
}

fn snake_case(key: &str) -> String {
    key.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect()
}

impl Reader {
    /// A `### Executor` section as a map from the keys of a profile, the last line first.
    pub(super) fn executor_block(&mut self, body: Option<Text<'_>>) -> Node {
        let mut known = leaves("", PROFILE);
        known.push(("profile".into(), Shape::Text));
        let mut entries = Vec::new();
        for (key, value) in self.list(body, Text::pair).into_iter().rev() {
            let Some((name, shape)) = known.iter().find(|(name, _)| bare(name) == bare(key.text)) else {
                let names: Vec<_> = known.iter().map(|(name, _)| snake_case(name)).collect();
                let suggestion = suggest(key.text, names.iter().map(String::as_str), "remove it");
                self.errors.add(&key.span(), format!("unknown executor key `{}`", key.text), suggestion);
                continue;
            };
            let mut node = value.node();
            if let Shape::OneOrList(_) = shape {
                node.data = Data::List(value.split(',').map(|item| item.unquoted().node()).collect());
            }
            match shape {
                Shape::Map(_) => drop(self.errors.keep(super::json::object(&node.span))),
                _ => self.conform(*shape, &mut node, &format!("`{}`", key.text)),
            }
            entries.push((Node { data: Data::Text(name.clone()), ..key.node() }, node));
        }
        Node { data: Data::Map(entries), ..ABSENT.clone() }
    }
}

impl<'a> Choice<'a> {
    pub(super) fn new(
        reader: &mut Reader,
        config: &'a Config,
        member: &'a Member,
        options: &'a Options,
    ) -> Self {
        let (own, wanted) = (&member.executor, member.executor.get("profile"));
        let profiles = || config.all("executors.profiles").rev();
        let profile =
            wanted.text().and_then(|name| profiles().map(|map| named(map, name)).find(|it| it.is_set()));
        if let (Some(name), None) = (wanted.text(), profile) {
            let suggestion =
                suggest(name, profiles().flat_map(Node::keys), "define it under `executors.profiles`");
            reader.errors.add(&wanted.span, format!("there is no profile `{name}`"), suggestion);
        }
        if let Some(id) = own.get("id").text() {
            let is_foreign =
                |key: &str| key.split_once('.').is_some_and(|(it, _)| it != id && RUNTIMES.contains(&it));
            for (key, _) in own.entries().iter().filter(|(key, _)| key.text().is_some_and(is_foreign)) {
                reader.errors.add(
                    &key.span,
                    format!("this agent runs on `{id}`"),
                    "remove the key, or change `id`",
                );
            }
        }
        let (profile, flag) = (profile.unwrap_or(&ABSENT), options.executor.as_deref());
        let sources = [
            // A rehearsal must not call a model, whatever the files say.
            (flag.filter(|id| *id == "local"), "cli-default"),
            (own.get("id").text(), "agent-id"),
            (profile.get("id").text(), "agent-profile"),
            (named(config.policy("defaultExecutorByRole"), member.role.name()).text(), "lane-role-default"),
            (flag, "cli-default"),
            (config.get("executors.default").text(), "lane-default"),
        ];
        let found = sources.into_iter().find_map(|(id, source)| Some((id?, source)));
        let (id, selected_by) = found.unwrap_or(("codex", "lane-default"));
        Self { config, member, profile, runtimes: vec![id], selected_by }
    }

    /// A key of the agent, else of its profile.
    pub(super) fn own(&self, path: &str) -> &'a Node {
        self.member.executor.get(path).or(self.profile.at(path))
    }

    /// A key such as `claude.effort`: the lane's, the profile's and the agent's.
    fn layers(&self, path: &str) -> [&'a Node; 3] {
        [self.config.get(&format!("executors.{path}")), self.profile.at(path), self.member.executor.get(path)]
    }

    pub(super) fn value(&self, path: &str) -> &'a Node {
        self.own(path).or(self.layers(path)[0])
    }

    /// The items of every layer, each once.
    pub(super) fn list(&self, path: &str) -> Vec<&'a Node> {
        let mut seen = std::collections::HashSet::new();
        let items = self.layers(path).into_iter().flat_map(Node::items);
        items.filter(|item| item.text().is_some_and(|text| seen.insert(text))).collect()
    }

    pub(super) fn texts(&self, path: &str) -> Vec<String> {
        self.list(path).into_iter().filter_map(Node::text).map(String::from).collect()
    }

    /// A model that is named beside one executor means nothing to another.
    pub(super) fn model(&self, runtime: &str) -> &'a Node {
        let is_for = |layer: &Node| runtime == layer.get("id").text().unwrap_or(self.runtimes[0]);
        let named = [&self.member.executor, self.profile]
            .into_iter()
            .filter(|layer| runtime == self.runtimes[0] && is_for(layer));
        let named = named.map(|layer| layer.get("model")).find(|model| model.is_set());
        named.unwrap_or(self.value(&format!("{runtime}.model")))
    }

    pub(super) fn timeout(&self, most: Duration) -> Duration {
        self.own("budget.minutes")
            .positive()
            .map_or(most, |minutes| Duration::from_secs_f64(minutes * 60.0).min(most))
    }

    /// Adds the fallbacks for which `mix` has room, and keeps that room for them.
    pub(super) fn add_fallbacks(
        &mut self,
        reader: &mut Reader,
        mix: &mut Mix<'a>,
        needs_proof: bool,
        retries: u32,
    ) {
        let mut lists = self.list("fallbacks");
        if lists.is_empty() {
            lists = self.config.policy("fallbackExecutorOrder").items().iter().collect();
        }
        let flag = self.own("allowFallbackOnRetry").flag();
        let is_allowed = match self.own("retryPolicy").text() {
            _ if flag == Some(false) || self.runtimes[0] == "local" => false,
            Some(policy) => policy != "sticky",
            None => flag.unwrap_or(!needs_proof),
        };
        for list in lists {
            for name in
                list.text().unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty())
            {
                let Some(id) = RUNTIMES.iter().find(|id| id.eq_ignore_ascii_case(name)) else {
                    let suggestion = suggest(name, RUNTIMES.iter().copied(), "");
                    reader.errors.add(&list.span, format!("there is no executor `{name}`"), suggestion);
                    continue;
                };
                // Placeholders must never stand in for work that failed.
                if *id == "local" {
                    reader.notice(
                        &list.span,
                        "`local` is ignored as a fallback: it would close the wave with placeholders",
                    );
                } else if is_allowed
                    && retries > 0
                    && !self.runtimes.contains(id)
                    && mix.admit(id, self.runtimes.len() <= retries as usize)
                {
                    self.runtimes.push(id);
                }
            }
        }
    }
}

/// How many agents each executor has, beside the most that it may have.
pub(super) struct Mix<'a> {
    pub targets: &'a Node,
    pub counts: BTreeMap<&'a str, usize>,
}

impl<'a> Mix<'a> {
    /// Takes one place, if there is one. A limited place is kept only for an agent that `is_likely` to use it.
    pub(super) fn admit(&mut self, runtime: &'a str, is_likely: bool) -> bool {
        let most = named(self.targets, runtime).number();
        let count = self.counts.entry(runtime).or_default();
        let fits = most.is_none_or(|most| *count < most as usize && is_likely);
        *count += usize::from(fits);
        fits
    }
}
