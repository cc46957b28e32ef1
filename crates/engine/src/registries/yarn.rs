//! Yarn's own files, read as the npm settings that mean the same.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use wavelock_sandbox::Mount;

use super::npm::Settings;
use super::survey::{Findings, Survey};
use crate::broker;

const FILES: [&str; 2] = [".yarnrc", ".yarnrc.yml"];

fn is_used(survey: &Survey) -> bool {
    survey.has(&["yarn.lock", ".yarnrc.yml"])
}

pub(super) fn default_registry(survey: &Survey) -> Result<String> {
    if is_used(survey) {
        survey.ask("yarn", "config get registry; yarn config get npmRegistryServer")
    } else {
        Ok(String::new())
    }
}

pub(super) fn own_settings(survey: &Survey) -> Settings {
    FILES.iter().filter(|_| is_used(survey)).flat_map(|file| as_npm(&survey.own_file(file))).collect()
}

pub(super) fn project_settings<'a>(survey: &'a Survey) -> Vec<(&'a str, Settings)> {
    survey.project_files(&FILES).into_iter().map(|(file, text)| (file, as_npm(&text))).collect()
}

/// Yarn reads its files in every directory above the project, and does not read the usual proxy variables.
pub(super) fn configure(survey: &Survey, chosen: &Settings, found: &mut Findings) {
    if !is_used(survey) {
        return;
    }
    let mut modern = json!({"httpProxy": broker::URL, "httpsProxy": broker::URL, "enableTelemetry": false});
    for (key, url) in chosen {
        match key.strip_prefix('@').and_then(|key| key.strip_suffix(":registry")) {
            Some(scope) => modern["npmScopes"][scope]["npmRegistryServer"] = json!(url),
            None => modern["npmRegistryServer"] = json!(url),
        }
    }
    let classic: String =
        chosen.iter().map(|(key, url)| format!("{} {}\n", json!(key), json!(url))).collect();
    found.mounts.extend([Mount::file("/.yarnrc.yml", modern.to_string()), Mount::file("/.yarnrc", classic)]);
}

/// Both formats are a key and a value on each line, nested by indentation.
fn as_npm(text: &str) -> Settings {
    let bare = |text: &str| text.trim().trim_end_matches(':').trim_matches(['"', '\'']).to_string();
    let mut above: Vec<(usize, String)> = Vec::new();
    let mut sections: BTreeMap<Vec<String>, Settings> = BTreeMap::new();
    for line in text.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#')) {
        let depth = line.len() - line.trim_start().len();
        above.retain(|(outer, _)| *outer < depth);
        match line.split(" #").next().unwrap_or(line).trim().split_once(' ') {
            Some((key, value)) => {
                let path = above.iter().map(|(_, key)| key.clone()).collect();
                sections.entry(path).or_default().insert(bare(key), bare(value));
            }
            None => above.push((depth, bare(line))),
        }
    }
    let mut npm = sections.get(&Vec::new()).cloned().unwrap_or_default();
    let default = npm.get("npmRegistryServer").cloned();
    for (path, section) in &sections {
        let server = section.get("npmRegistryServer").or(default.as_ref());
        let (key, server) = match &path[..] {
            [] => (Some("registry".into()), server),
            [group, scope] if group == "npmScopes" => (Some(format!("@{scope}:registry")), server),
            [group, server] if group == "npmRegistries" => (None, Some(server)),
            _ => continue,
        };
        let Some(server) = server else { continue };
        npm.extend(key.map(|key| (key, server.clone())));
        let place = server.trim_start_matches("https:").trim_start_matches("http:").trim_end_matches('/');
        npm.extend(section.get("npmAuthToken").map(|token| (format!("{place}/:_authToken"), token.clone())));
        let encoded = |pair: &String| {
            if pair.contains(':') && !pair.contains("${") { STANDARD.encode(pair) } else { pair.clone() }
        };
        npm.extend(section.get("npmAuthIdent").map(|pair| (format!("{place}/:_auth"), encoded(pair))));
    }
    npm
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_formats_give_scopes_and_logins() {
        let modern = "npmScopes:\r\n  acme:\r\n    npmRegistryServer: \"https://a.invalid/npm\" # ours\r\n    npmAuthToken: '${TOKEN}'\r\n";
        let npm = super::as_npm(modern);
        assert_eq!(
            [&npm["@acme:registry"], &npm["//a.invalid/npm/:_authToken"]],
            ["https://a.invalid/npm", "${TOKEN}"]
        );
        assert_eq!(
            super::as_npm("\"@acme:registry\" \"https://b.invalid\"")["@acme:registry"],
            "https://b.invalid"
        );
    }
}
