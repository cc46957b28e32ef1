//! npm and pnpm, and Yarn through the same settings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use regex::{Captures, Regex};
use wavelock_sandbox::Mount;

use super::registry::{Kind, Login, Registry};
use super::survey::{Findings, Survey, first_address, settings};
use super::yarn;
use crate::broker::DUMMY_KEY;
use crate::text::pattern;

pub(super) type Settings = BTreeMap<String, String>;

const STEP_FILE: &str = "/run/wave/npmrc";

/// The user's settings that decide what an install does, and hold nothing private.
const SHARED: [&str; 6] =
    ["ignore-scripts", "legacy-peer-deps", "save-exact", "before", "min-release-age", "minimum-release-age"];

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{(\w+)(?:\?|:?-([^}]*))?\}"));

pub(super) fn find(survey: &Survey, found: &mut Findings) -> Result<()> {
    if !survey.has(&["package.json"]) {
        return Ok(());
    }
    let own = own_settings(survey)?;
    let own_login = |registry: &Registry| {
        let (fields, scope) = login_in(&own, registry)?;
        Some(Login { scope: Some(scope), ..Login::new(header(&fields)?, "your login from .npmrc") })
    };
    let mut chosen = BTreeMap::new();
    for (key, address) in addresses(&own) {
        let Some(mut registry) = Registry::new(Kind::Npm, address, None) else { continue };
        registry.login = own_login(&registry).or(registry.login);
        chosen.insert(key.clone(), registry.url.to_string());
        found.add(registry);
    }
    let mut defaults = Vec::new();
    if !chosen.contains_key("registry") {
        let mut answers = vec![survey.ask("npm", "config get registry")?];
        if first_address(&answers[0]).is_none() {
            answers.push(survey.ask("pnpm", "config get registry")?);
        }
        answers.push(yarn::default_registry(survey)?);
        for mut registry in
            answers.iter().filter_map(|answer| Registry::new(Kind::Npm, first_address(answer)?, None))
        {
            registry.login = own_login(&registry);
            defaults.push(registry.url.to_string());
            found.add(registry);
        }
    }

    let npmrcs = survey.project_files(&[".npmrc"]).into_iter().map(|(file, text)| (file, settings(&text)));
    for (file, project) in npmrcs.chain(yarn::project_settings(survey)) {
        let named = addresses(&project).map(|(_, address)| address).chain(chosen.values()).chain(&defaults);
        for mut registry in named.filter_map(|address| Registry::new(Kind::Npm, address, Some(file))) {
            registry.login =
                login_from_variables(survey, &project, &registry).or_else(|| own_login(&registry));
            found.add(registry);
        }
        // Some tools discard a file that names an unset variable.
        for (_, value) in project.iter().filter(|(key, _)| key.contains('_')) {
            VARIABLE.captures_iter(value).for_each(|variable| found.set(&variable[1], DUMMY_KEY));
        }
        found.pins_authority |= project.contains_key("cafile");
    }

    found.authorities.extend(own.get("cafile").cloned());
    found.use_proxy(own.get("https-proxy").or(own.get("proxy")).map(String::as_str));
    found.proxies.extend(own.get("noproxy").map(|hosts| ("no_proxy".into(), hosts.clone())));
    let shared = own.iter().filter(|(key, _)| SHARED.contains(&key.as_str()));
    let lines: String = chosen.iter().chain(shared).map(|(key, value)| format!("{key}={value}\n")).collect();
    // An audit is a POST, which is refused.
    found.mounts.push(Mount::file(STEP_FILE, lines + "audit=false\nupdate-notifier=false\n"));
    found.set("npm_config_userconfig", STEP_FILE);
    yarn::configure(survey, &chosen, found);
    Ok(())
}

fn own_settings(survey: &Survey) -> Result<Settings> {
    let from_env = survey.env.iter().filter_map(|(name, value)| {
        let key = name.split_at_checked(11).filter(|(start, _)| start.eq_ignore_ascii_case("npm_config_"))?.1;
        Some((
            if key.starts_with(['/', '_']) { key.into() } else { key.to_lowercase().replace('_', "-") },
            value.clone(),
        ))
    });
    let from_env: Settings = from_env.filter(|(_, value)| !value.is_empty()).collect();
    let global = match from_env.get("globalconfig") {
        Some(path) => path.clone(),
        None => survey.ask("npm", "config get globalconfig 2>/dev/null")?,
    };
    let user = from_env.get("userconfig").map_or(".npmrc", String::as_str);
    let files = [global.into(), survey.config("pnpm/rc"), user.into()];
    let mut own: Settings = files.iter().flat_map(|file| settings(&survey.own_file(file))).collect();
    own.extend(yarn::own_settings(survey));
    own.extend(settings(&survey.ignored_file(".npmrc")));
    own.values_mut().for_each(|value| *value = expand(survey, value));
    own.extend(from_env);
    Ok(own)
}

fn addresses(settings: &Settings) -> impl Iterator<Item = (&String, &String)> {
    settings
        .iter()
        .filter(|(key, _)| *key == "registry" || key.starts_with('@') && key.ends_with(":registry"))
}

fn expand(survey: &Survey, text: &str) -> String {
    let value = |found: &Captures| {
        survey
            .variable(&found[1])
            .or(found.get(2).map(|default| default.as_str()))
            .unwrap_or_default()
            .to_string()
    };
    VARIABLE.replace_all(text, value).into()
}

/// A login that a repository's file builds from the user's variables. One that it spells out needs no help.
fn login_from_variables(survey: &Survey, project: &Settings, registry: &Registry) -> Option<Login> {
    let (fields, _) = login_in(project, registry)?;
    let used = fields.values().flat_map(|value| VARIABLE.captures_iter(value));
    let names: Vec<_> = used
        .filter(|name| survey.variable(&name[1]).is_some())
        .map(|name| format!("${}", &name[1]))
        .collect();
    let fields = fields.into_iter().map(|(name, value)| (name, expand(survey, &value))).collect();
    Some(Login::new(header(&fields)?, format!("the value of your {}", names.join(" and "))))
        .filter(|_| !names.is_empty())
}

/// The fields of the login whose key, such as `//host/path/:_authToken`, is closest to the registry; and that path.
fn login_in(settings: &Settings, registry: &Registry) -> Option<(Settings, String)> {
    let path = registry.url.path();
    path.rmatch_indices('/').map(|(slash, _)| &path[..slash]).find_map(|scope| {
        let field = |name: &str| {
            let keys = ["/", ""].map(|slash| format!("//{}{scope}{slash}:{name}", registry.url.authority()));
            let value = keys.iter().find_map(|key| settings.get(key)).filter(|value| !value.is_empty())?;
            Some((name.to_string(), value.clone()))
        };
        let fields: Settings =
            ["_authToken", "_auth", "username", "_password"].into_iter().filter_map(field).collect();
        (!fields.is_empty()).then(|| (fields, format!("{scope}/")))
    })
}

fn header(fields: &Settings) -> Option<String> {
    let from_password = || {
        let password = String::from_utf8(STANDARD.decode(fields.get("_password")?).ok()?).ok()?;
        Some(Login::basic(fields.get("username")?, &password, "").header)
    };
    let token = fields.get("_authToken").map(|token| format!("Bearer {token}"));
    token.or(fields.get("_auth").map(|pair| format!("Basic {pair}"))).or_else(from_password)
}
