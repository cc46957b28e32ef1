//! pip and uv. Neither reads the other's settings, so each gets its own back.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};
use wavelock_sandbox::Mount;

use super::registry::{Kind, Login, Registry};
use super::survey::{Findings, Survey, first_address};

const PIP_OPTIONS: [&str; 2] = ["index-url", "extra-index-url"];
const UV_VARIABLES: [&str; 4] = ["UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX", "UV_EXTRA_INDEX_URL"];

pub(super) fn find(survey: &Survey, found: &mut Findings) -> Result<()> {
    if !survey.has(&["pyproject.toml", "setup.py", ".txt"]) {
        return Ok(());
    }
    let defaults = [
        (of_pip(survey, found), "python3", "-m pip install --help 2>/dev/null | grep -A2 -e --index-url"),
        (of_uv(survey, found)?, "uv", "help pip install | grep -A2 -e '--default-index <'"),
    ];
    for (_, program, arguments) in defaults.into_iter().filter(|(is_replaced, ..)| !is_replaced) {
        first_address(&survey.ask(program, arguments)?)
            .and_then(|address| add(survey, found, "", address, None));
    }
    for (file, text) in survey.project_files(&["pyproject.toml", "uv.toml"]) {
        let table: Value = toml::from_str(&text).unwrap_or_default();
        let others = [&table["tool"]["poetry"]["source"], &table["tool"]["pdm"]["source"]]
            .into_iter()
            .flat_map(items)
            .cloned();
        for index in indexes(&table).into_iter().chain(indexes(&table["tool"]["uv"])).chain(others) {
            add(survey, found, text_of(&index["name"]), text_of(&index["url"]), Some(file));
        }
    }
    for (file, text) in survey.project_files(&[".txt"]) {
        for line in text.lines().filter(|line| {
            ["-i", "--index-url", "--extra-index-url"].iter().any(|option| line.starts_with(option))
        }) {
            first_address(&line.replacen('=', " ", 1))
                .and_then(|address| add(survey, found, "", address, Some(file)));
        }
    }
    Ok(())
}

/// Returns the address as a step may know it.
fn add(
    survey: &Survey,
    found: &mut Findings,
    name: &str,
    address: &str,
    named_by: Option<&str>,
) -> Option<String> {
    let mut registry = Registry::new(Kind::Python, address, named_by)?;
    let prefix =
        format!("UV_INDEX_{}", name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let by_name = survey.variable(&format!("{prefix}_PASSWORD")).map(|password| {
        let user = survey.variable(&format!("{prefix}_USERNAME")).unwrap_or_default();
        Login::basic(user, password, format!("the value of your ${prefix}_PASSWORD"))
    });
    registry.login = by_name.or(registry.login.take()).or_else(|| survey.netrc_login(&registry));
    // A lockfile holds the address as it was written, down to the last slash.
    let known = registry.url.as_str().trim_end_matches('/').to_string()
        + if address.ends_with('/') { "/" } else { "" };
    found.add(registry);
    Some(known)
}

/// Says whether the default index is replaced.
fn of_pip(survey: &Survey, found: &mut Findings) -> bool {
    let named = survey.variable("PIP_CONFIG_FILE");
    let usual = [
        "/etc/xdg/pip/pip.conf".into(),
        "/etc/pip.conf".into(),
        ".pip/pip.conf".into(),
        "Library/Application Support/pip/pip.conf".into(),
        survey.config("pip/pip.conf"),
    ];
    let files = usual.into_iter().filter(|_| named != Some("/dev/null")).chain(named.map(PathBuf::from));
    let mut own: BTreeMap<_, _> = files.flat_map(|file| pip_settings(&survey.own_file(file))).collect();
    let from_env = survey.env.iter().filter_map(|(name, value)| Some((name.strip_prefix("PIP_")?, value)));
    own.extend(from_env.map(|(name, value)| (name.to_lowercase().replace('_', "-"), value.clone())));
    let mut file = "[global]\ndisable-pip-version-check = true\n".to_string();
    for (option, value) in own.iter().filter(|(option, _)| PIP_OPTIONS.contains(&option.as_str())) {
        let addresses: Vec<_> =
            value.split_whitespace().filter_map(|address| add(survey, found, "", address, None)).collect();
        file.extend((!addresses.is_empty()).then(|| format!("{option} = {}\n", addresses.join(" "))));
    }
    file.extend(own.get("trusted-host").map(|hosts| format!("trusted-host = {hosts}\n")));
    found.mounts.push(Mount::file("/etc/pip.conf", file));
    found.authorities.extend(own.get("cert").cloned());
    found.use_proxy(own.get("proxy").map(String::as_str));
    own.contains_key("index-url")
}

/// A value may go on over indented lines.
fn pip_settings(text: &str) -> Vec<(String, String)> {
    let mut settings: Vec<(String, String)> = Vec::new();
    let mut is_for_installs = false;
    for line in text.lines().filter(|line| !line.trim().starts_with(['#', ';'])) {
        match (line.split_once(['=', ':']), settings.last_mut()) {
            _ if line.starts_with('[') => is_for_installs = matches!(line.trim(), "[global]" | "[install]"),
            _ if !is_for_installs => {}
            (_, Some((_, value))) if line.starts_with([' ', '\t']) => *value += &format!(" {}", line.trim()),
            (Some((key, value)), _) => {
                settings.push((key.trim().to_lowercase().replace('_', "-"), value.trim().into()))
            }
            _ => {}
        }
    }
    settings
}

/// Says whether the default index is replaced.
fn of_uv(survey: &Survey, found: &mut Findings) -> Result<bool> {
    let (mut file, mut is_replaced) = (String::new(), false);
    let user = survey.variable("UV_CONFIG_FILE").map_or_else(|| survey.config("uv/uv.toml"), PathBuf::from);
    for mut index in
        [indexes(&survey.own_toml(user)?), indexes(&survey.own_toml("/etc/uv/uv.toml")?)].concat()
    {
        let Some(address) = add(survey, found, text_of(&index["name"]), text_of(&index["url"]), None) else {
            continue;
        };
        index["url"] = json!(address);
        is_replaced |= index["default"] == true;
        file += "[[index]]\n";
        let kept = ["name", "url", "default", "explicit"].into_iter().filter(|key| !index[key].is_null());
        file.extend(kept.map(|key| format!("{key} = {}\n", index[key])));
    }
    found.mounts.push(Mount::file("/etc/uv/uv.toml", file));
    for (position, variable) in UV_VARIABLES.into_iter().enumerate() {
        let Some(value) = survey.variable(variable) else { continue };
        let entries = value.split_whitespace().filter_map(|entry| match entry.split_once('=') {
            Some((name, address)) if !name.contains(':') => {
                Some(format!("{name}={}", add(survey, found, name, address, None)?))
            }
            _ => add(survey, found, "", entry, None),
        });
        let value = entries.collect::<Vec<_>>().join(" ");
        found.set(variable, value);
        is_replaced |= position < 2;
    }
    Ok(is_replaced)
}

/// All the ways in which uv's settings name an index, in the form of its `[[index]]`.
fn indexes(table: &Value) -> Vec<Value> {
    let mut all: Vec<_> = items(&table["index"]).filter(|index| index.is_object()).cloned().collect();
    for section in [table, &table["pip"]] {
        all.extend(items(&section["extra-index-url"]).map(|url| json!({"url": url})));
        all.extend(section["index-url"].as_str().map(|url| json!({"url": url, "default": true})));
    }
    all
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
