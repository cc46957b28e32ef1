//! Cargo: its default registry, sources that replace it, and other registries.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};
use wavelock_sandbox::Mount;

use super::registry::{Kind, Login, Registry, web_address};
use super::survey::{Findings, Survey, first_address};
use crate::broker::DUMMY_KEY;

/// With no network it fails, and says which address it tried.
const DEFAULT_QUESTION: &str = "--config net.retry=0 search a";

pub(super) fn find(survey: &Survey, found: &mut Findings) -> Result<()> {
    if !survey.has(&["Cargo.toml"]) {
        return Ok(());
    }
    let home = survey.place("CARGO_HOME", ".cargo");
    let either = |name: &str| {
        let old = home.join(name);
        survey.own_toml(if old.is_file() { old } else { old.with_extension("toml") })
    };
    let (mut own, credentials) = (either("config")?, either("credentials")?);
    for (variable, index) in &survey.env {
        if let Some(name) =
            variable.strip_prefix("CARGO_REGISTRIES_").and_then(|rest| rest.strip_suffix("_INDEX"))
        {
            own["registries"][name.to_lowercase().replace('_', "-")]["index"] = json!(index);
        }
    }
    let add_all = |found: &mut Findings, config: &Value, named_by: Option<&str>| {
        let mut known = BTreeMap::new();
        for (section, key) in [("registries", "index"), ("source", "registry")] {
            for (name, entry) in config[section].as_object().into_iter().flatten() {
                let address = entry[key].as_str().unwrap_or_default();
                let Some(mut registry) = Registry::new(Kind::Cargo, address, named_by) else { continue };
                let variable = format!("CARGO_REGISTRIES_{}_TOKEN", name.to_uppercase().replace('-', "_"));
                let stored = [&credentials, &own]
                    .into_iter()
                    .find_map(|file| file["registries"][name]["token"].as_str());
                if let Some(token) = survey.variable(&variable).or(stored).filter(|_| section == "registries")
                {
                    registry.login = Some(Login::new(token.into(), format!("your Cargo token for `{name}`")));
                    // Cargo does not try a registry that demands a token unless it has one.
                    found.set(&variable, DUMMY_KEY);
                    found.set("CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS", "cargo:token");
                }
                known.insert(format!("{section}.{}.{key}", json!(name)), without_login(address));
                found.add(registry);
            }
        }
        known
    };
    let mut known = add_all(found, &own, None);
    for (name, source) in own["source"].as_object().into_iter().flatten() {
        known.extend(
            source["replace-with"]
                .as_str()
                .map(|other| (format!("source.{}.replace-with", json!(name)), other.into())),
        );
    }
    if own["source"]["crates-io"]["replace-with"].is_null() {
        let answer = survey.ask("cargo", DEFAULT_QUESTION)?;
        let index = first_address(&answer).map(|address| address.trim_end_matches("config.json"));
        index
            .and_then(|index| Registry::new(Kind::Cargo, index, None))
            .into_iter()
            .for_each(|it| found.add(it));
    }
    for (file, text) in survey.project_files(&[".cargo/config.toml"]) {
        add_all(found, &toml::from_str(&text).unwrap_or_default(), Some(file));
    }
    found.authorities.extend(own["http"]["cainfo"].as_str().map(String::from));
    found.use_proxy(survey.variable("CARGO_HTTP_PROXY").or(own["http"]["proxy"].as_str()));
    // Cargo reads such a file in every directory above the project.
    let lines: String = known.iter().map(|(key, value)| format!("{key} = {}\n", json!(value))).collect();
    found.mounts.push(Mount::file("/.cargo/config.toml", lines));
    Ok(())
}

/// Otherwise as it was written, since a lockfile holds it so.
fn without_login(address: &str) -> String {
    match (address.split_once("://"), web_address(address).filter(|url| url.authority().contains('@'))) {
        (Some((scheme, _)), Some(url)) => {
            format!("{scheme}://{}{}", url.authority().rsplit('@').next().unwrap_or_default(), url.path())
        }
        _ => address.into(),
    }
}
