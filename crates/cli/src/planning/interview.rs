//! The questions of `wave project setup` and `wave draft`. Callers ask only on a terminal.

use anyhow::Result;
use serde_json::json;
use wavelock_core::claims::SCALES;
use wavelock_core::mode::Mode;
use wavelock_engine::refuse;
use wavelock_formats::profile::{Environment, Profile, TEMPLATES};
use wavelock_formats::waves::Role;
use wavelock_formats::waves::draft::{Promotion, Spec, Worker};

use crate::terminal::{note, read_line};

pub(crate) const OTHER_ROLES: [&str; 5] = ["design", "security", "integration", "documentation", "none"];
const WORKER_ROLES: [&str; 4] = ["implementation", "infra", "deploy", "research"];

/// An empty answer gives the default.
fn text(question: &str, default: &str) -> Result<String> {
    let shown = if default.is_empty() { String::new() } else { format!(" [{default}]") };
    let typed = read_line(&format!("{question}{shown}:"));
    let typed =
        typed.ok_or_else(|| refuse("the answers ended early, so nothing was written", "start again"))?;
    Ok(if typed.is_empty() { default.into() } else { typed })
}

fn until(question: &str, default: &str, is_sound: impl Fn(&str) -> bool) -> Result<String> {
    loop {
        match text(question, default)? {
            answer if is_sound(&answer) => return Ok(answer),
            _ => note("That is no answer to this question."),
        }
    }
}

fn required(question: &str, default: &str) -> Result<String> {
    until(question, default, |answer| !answer.is_empty())
}

fn choice(question: &str, choices: &[&str], default: &str) -> Result<String> {
    let is_known = |answer: &str| answer == default || choices.contains(&&*answer.to_lowercase());
    Ok(until(&format!("{question} ({})", choices.join(", ")), default, is_known)?.to_lowercase())
}

pub(crate) fn confirm(question: &str, default: bool) -> Result<bool> {
    let is_known = |answer: &str| ["y", "yes", "n", "no"].contains(&&*answer.to_lowercase());
    Ok(until(question, if default { "yes" } else { "no" }, is_known)?.starts_with(['y', 'Y']))
}

fn items(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(String::from).collect()
}

fn list(question: &str, default: &[String]) -> Result<Vec<String>> {
    Ok(items(&text(&format!("{question}, with commas"), &default.join(", "))?))
}

fn optional(question: &str, default: &Option<String>) -> Result<Option<String>> {
    Ok(Some(text(question, default.as_deref().unwrap_or_default())?).filter(|answer| !answer.is_empty()))
}

pub(crate) fn roles(names: &[String]) -> Vec<Role> {
    names.iter().filter_map(|name| serde_json::from_value(json!(name)).ok()).collect()
}

pub(crate) fn profile(profile: &mut Profile) -> Result<()> {
    profile.new_project = confirm("Is this a new project?", profile.new_project)?;
    let mode = choice("Mode", &Mode::NAMES, profile.default_oversight_mode.name())?;
    profile.default_oversight_mode = Mode::named(&mode).unwrap_or_default();
    let defaults = &mut profile.planner_defaults;
    defaults.template = choice("Template for drafts", TEMPLATES, &defaults.template)?;
    defaults.lane = optional("Lane for drafts, if not the default lane", &defaults.lane)?;
    while let Some(id) = optional("Deploy environment to add or change, if any", &None)? {
        let is_only = profile.deploy_environments.iter().all(|other| other.id.eq_ignore_ascii_case(&id));
        let it = environment(profile, &id);
        it.kind = text("  Its kind, such as kubernetes", &it.kind)?;
        it.validation_command = optional("  Command that validates a deploy", &it.validation_command)?;
        if it.validation_command.is_some() {
            it.rollback_command = optional("  Command that rolls it back", &it.rollback_command)?;
        }
        it.secrets = list("  Names of the variables that its agents get", &it.secrets)?;
        it.hosts = list("  Hosts that they may reach", &it.hosts)?;
        if !is_only && confirm("  Is it the default?", it.is_default)? {
            make_default(profile, &id);
        }
    }
    Ok(())
}

/// The environment with this id, added if need be.
pub(crate) fn environment<'a>(profile: &'a mut Profile, id: &str) -> &'a mut Environment {
    let (all, id) = (&mut profile.deploy_environments, id.trim().to_lowercase());
    let place = all.iter().position(|known| known.id == id).unwrap_or(all.len());
    if place == all.len() {
        let (name, kind) = (id.clone(), "custom".into());
        all.push(Environment { id, name, kind, is_default: place == 0, ..Environment::default() });
    }
    &mut all[place]
}

pub(crate) fn make_default(profile: &mut Profile, id: &str) {
    profile
        .deploy_environments
        .iter_mut()
        .for_each(|it| it.is_default = it.id.eq_ignore_ascii_case(id.trim()));
}

/// What the spec already has is offered as each default.
pub(crate) fn wave(spec: &mut Spec, profile: &Profile) -> Result<()> {
    let template = if spec.template.is_empty() { &profile.planner_defaults.template } else { &spec.template };
    spec.template = choice("Template", TEMPLATES, template)?;
    spec.title = required(&format!("Title of wave {}", spec.number()), &spec.title)?;
    spec.commit_message = text("Commit message, if not the title", &spec.commit_message)?;
    let mode = spec.oversight_mode.map_or("", Mode::name);
    spec.oversight_mode = Mode::named(&choice("Mode, if not the project's", &Mode::NAMES, mode)?);
    spec.context7.bundle = text("Context7 bundle, if any", &spec.context7.bundle)?;
    if !spec.context7.bundle.is_empty() {
        spec.context7.query = text("Context7 query", &spec.context7.query)?;
    }
    let usual = spec.roles.clone().unwrap_or(vec![Role::Integration, Role::Documentation]);
    let usual = Vec::from_iter(usual.into_iter().map(Role::name)).join(", ");
    let are_known = |answer: &str| items(answer).iter().all(|name| OTHER_ROLES.contains(&&**name));
    let names = until(&format!("Roles beside cont-QA ({})", OTHER_ROLES.join(", ")), &usual, are_known)?;
    spec.roles = Some(roles(&items(&names)));
    while let Some(target) = optional("Eval target, as `id: ... | selection: ...`, if any", &None)? {
        spec.eval_targets.push(target);
    }
    let promoted = list("Components to promote, each as ID or ID:LEVEL", &[])?;
    spec.component_promotions.extend(promoted.iter().map(|text| Promotion::parse(text)));
    while spec.agents.is_empty() || confirm("Another worker?", false)? {
        note(format!("Worker {}. Only its goal and paths are needed.", spec.agents.len() + 1));
        spec.agents.push(worker()?);
    }
    Ok(())
}

fn worker() -> Result<Worker> {
    let mut worker = Worker {
        goal: required("  Goal", "")?,
        owned_paths: items(&required("  Paths that it owns, with commas", "")?),
        validation_command: text("  Command that it must run", "")?,
        ..Worker::default()
    };
    if confirm("  Choose its id, role, profile, components or exit contract?", false)? {
        worker.agent_id = text("  Id", "")?;
        worker.role = roles(&[choice("  Role", &WORKER_ROLES, "")?]).pop();
        worker.executor_profile = text("  Executor profile", "")?;
        worker.components = list("  Components", &[])?;
        for (key, scale) in SCALES {
            worker.exit_contract.insert(key.into(), choice(&format!("  {key}"), scale, "")?);
        }
    }
    Ok(worker)
}
