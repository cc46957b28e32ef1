//! Go's module proxies and its checksum database.

use anyhow::Result;

use super::registry::{Kind, Registry};
use super::survey::{Findings, Survey, settings};

/// They say which modules bypass the proxies and the database.
const PASSED_ON: [&str; 4] = ["GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"];

pub(super) fn find(survey: &Survey, found: &mut Findings) -> Result<()> {
    if !survey.has(&["go.mod"]) {
        return Ok(());
    }
    let saved = settings(
        &survey.own_file(survey.variable("GOENV").map_or_else(|| survey.config("go/env"), Into::into)),
    );
    let own = |name: &str| survey.variable(name).or(saved.get(name).map(String::as_str));
    let defaults = match own("GOPROXY").and(own("GOSUMDB")) {
        Some(_) => Default::default(),
        None => settings(&survey.ask("go", "env | grep -e ^GOPROXY= -e ^GOSUMDB=")?),
    };
    let setting = |name: &str| own(name).or(defaults.get(name).map(String::as_str)).unwrap_or_default();
    let mut add = |entry: &str| {
        let address = if entry.contains("://") { entry.into() } else { format!("https://{entry}") };
        let mut registry =
            Registry::new(Kind::Go, &address, None).filter(|_| !matches!(entry, "" | "direct" | "off"))?;
        registry.login = registry.login.take().or_else(|| survey.netrc_login(&registry));
        let known = registry.url.to_string();
        found.add(registry);
        Some(known)
    };
    let mut proxies = String::new();
    for entry in setting("GOPROXY").split_inclusive([',', '|']) {
        let address = entry.trim_end_matches([',', '|']);
        proxies += &add(address.trim()).map_or(entry.into(), |known| known + &entry[address.len()..]);
    }
    // It is `NAME`, `NAME+KEY`, or either and then an address.
    let database = setting("GOSUMDB");
    add(database
        .split_once(' ')
        .map_or(database.split('+').next().unwrap_or_default(), |(_, address)| address.trim()));
    found.set("GOPROXY", proxies);
    found.env.extend(PASSED_ON.into_iter().filter_map(|name| Some((name.into(), own(name)?.into()))));
    Ok(())
}
