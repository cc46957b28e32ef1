//! One-off waves, made from sentences.

use wavelock_core::RelPath;

use super::fault;
use super::spec::{Spec, Worker};
use crate::diagnostics::Diagnostics;
use crate::profile::Profile;
use crate::waves::config::path_of;
use crate::waves::{Lane, Role};

pub const DIR: &str = ".wave/adhoc/runs";

/// Only a task's first word counts, since a deploy agent gets secrets: "fix the deploy guide" needs none.
const VERBS: [(Role, &[&str]); 3] = [
    (Role::Deploy, &["deploy", "redeploy", "release"]),
    (Role::Infra, &["provision", "terraform"]),
    (Role::Research, &["research", "investigate"]),
];

/// The starts of words that bring in the security reviewer.
const SENSITIVE: &[&str] = &[
    "authenticat",
    "authoris",
    "authoriz",
    "credential",
    "crypt",
    "encrypt",
    "login",
    "oauth",
    "password",
    "permission",
    "secret",
    "secur",
    "token",
    "vulnerab",
];

pub fn dir(id: &str) -> RelPath {
    path_of(&format!("{DIR}/{id}"))
}

pub fn plan_name(id: &str) -> String {
    format!("{id}-wave-0")
}

fn words(task: &str) -> impl Iterator<Item = String> {
    task.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

/// A task's role, and the environment that it works on. That is never guessed.
fn role_for(task: &str, profile: &Profile) -> Result<(Option<Role>, String), Diagnostics> {
    let text = task.to_lowercase();
    let words =
        Vec::from_iter(text.split_whitespace().map(|it| it.trim_matches(|c: char| !c.is_alphanumeric())));
    let verb = words.first().copied().unwrap_or_default();
    let role = VERBS.iter().find(|(_, verbs)| verbs.contains(&verb)).map(|(role, _)| *role);
    if !matches!(role, Some(Role::Deploy | Role::Infra)) {
        return Ok((role, String::new()));
    }
    let ids = Vec::from_iter(profile.deploy_environments.iter().map(|it| it.id.as_str()));
    match Vec::from_iter(ids.iter().filter(|id| words.contains(id)))[..] {
        [id] => Ok((role, id.to_string())),
        // As in "release the lock".
        [] if ["release", "terraform"].contains(&verb) => Ok((None, String::new())),
        _ => {
            let choice = match ids.join(", ") {
                all if all.is_empty() => "add one with `wave project setup --environment ID`".into(),
                all => format!("name exactly one of {all}"),
            };
            let message = format!("a task that starts with `{verb}` must say which environment it works on");
            Err(fault(message, format!("{choice}, or start the task with another word")))
        }
    }
}

impl Lane {
    /// The lane's settings, with this one wave 0 and a state directory of its own.
    pub fn adhoc(mut self, id: &str) -> Self {
        self.waves = [(0, dir(id).join(&path_of("wave-0.md")))].into();
        self.config.adhoc = Some(id.into());
        self
    }

    /// One worker for each task.
    pub fn spec_for(&self, tasks: &[String], profile: &Profile) -> Result<Spec, Diagnostics> {
        let worker = |task: &String| {
            let ((role, deploy_environment), owned_paths) = (role_for(task, profile)?, self.paths_in(task));
            Ok(Worker { role, deploy_environment, goal: task.clone(), owned_paths, ..Worker::default() })
        };
        let is_sensitive =
            |word: String| word == "auth" || SENSITIVE.iter().any(|start| word.starts_with(start));
        let first = tasks.first().and_then(|task| task.trim().lines().next()).unwrap_or_default();
        Ok(Spec {
            template: "implementation".into(),
            title: format!("{first:.72}"),
            roles: Some(Vec::from_iter(
                tasks.iter().flat_map(|it| words(it)).any(is_sensitive).then_some(Role::Security),
            )),
            agents: tasks.iter().map(worker).collect::<Result<_, Diagnostics>>()?,
            ..Spec::default()
        })
    }

    /// The paths that a task mentions, or else the whole project.
    fn paths_in(&self, task: &str) -> Vec<String> {
        let is_path = |word: &&str| {
            let Ok(path) = RelPath::new(word) else { return false };
            let top = path_of(path.as_str().split('/').next().unwrap_or_default());
            let is_named = word.ends_with('/') || path.as_ref().extension().is_some();
            let is_stewards =
                self.config.shared_plans.iter().chain(&self.config.matrix).any(|it| *it == path);
            // "and/or" is none, and nor are "example.com/a.html" and "the tests".
            let is_new = word.contains('/') && is_named && !top.as_str().contains(['.', ':']);
            word.contains(['/', '.']) && !path.is_root() && !is_stewards && (self.has(&top) || is_new)
        };
        let words = task.split(|c: char| c.is_whitespace() || "`\"',;".contains(c));
        let words =
            words.map(|word| word.trim_start_matches('(').trim_end_matches(['.', ':', ')', '!', '?']));
        // As in `src/a.rs:12`.
        let words = words.map(|word| {
            word.split_once(':')
                .filter(|(_, line)| line.starts_with(char::is_numeric))
                .map_or(word, |(path, _)| path)
        });
        let paths: Vec<_> = words.filter(is_path).map(String::from).collect();
        if paths.is_empty() { vec!["./".into()] } else { paths }
    }
}
