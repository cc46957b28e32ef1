//! The places in a server's definition where a credential may stand.

use std::collections::BTreeMap;

use reqwest::Url;
use wavelock_core::kit::McpServer;
use wavelock_core::secrets::Secrets;

/// A value this long may be a secret, whatever its name.
const SECRET_LENGTH: usize = 16;

/// What its name marks as a secret, in a variable, header, option or query, and the passwords in addresses.
pub(super) fn named(server: &McpServer) -> Vec<(String, String)> {
    let (words, table) = parts(server);
    let mut pairs: Vec<_> = table.clone().into_iter().collect();
    let options = words.windows(2).filter(|pair| pair[0].starts_with("--") && !pair[0].contains('='));
    pairs.extend(options.map(|pair| (pair[0].clone(), pair[1].clone())));
    for word in words.iter().chain(table.values()) {
        pairs.push(("address".into(), word.clone()));
        let assigned = word.split_once('=').into_iter().chain(word.split_once(": "));
        pairs.extend(
            assigned
                .filter(|(name, _)| !name.contains(['/', ' ']))
                .map(|(name, value)| (name.into(), value.into())),
        );
        pairs.extend(Url::parse(word).iter().flat_map(|url| url.query_pairs().into_owned()));
    }
    let secrets = |(name, value): (String, String)| match value.split_whitespace().last() {
        Some(token) if name.eq_ignore_ascii_case("authorization") => vec![(name, token.into())],
        _ if value.starts_with("--") => Vec::new(),
        _ => Secrets::in_environment(&BTreeMap::from([(name, value)])),
    };
    pairs.into_iter().flat_map(secrets).collect()
}

/// Variables and headers under any name whose values look like tokens.
pub(super) fn likely(server: &McpServer) -> impl Iterator<Item = (String, String)> {
    let is_token = |value: &str| {
        may_be_secret(value)
            && value.contains(|c: char| c.is_ascii_digit())
            && !value.contains([' ', ':', '.'])
    };
    parts(server).1.clone().into_iter().filter(move |(_, value)| is_token(value))
}

/// Neither a path nor a site's bare address, which answers are full of.
pub(super) fn may_be_secret(value: &str) -> bool {
    let is_site =
        Url::parse(value).is_ok_and(|url| url.origin().ascii_serialization() == value.trim_end_matches('/'));
    value.len() >= SECRET_LENGTH && !value.starts_with('/') && !is_site
}

fn parts(server: &McpServer) -> (&[String], &BTreeMap<String, String>) {
    match server {
        McpServer::Program { command, env, .. } => (command, env),
        McpServer::Remote { url, headers, .. } => (std::slice::from_ref(url), headers),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_secret_is_found_in_each_place_and_a_setting_is_not() {
        let found = |definition| {
            let server = wavelock_formats::tools::mcp_server(&definition).unwrap();
            let all = super::named(&server).into_iter().chain(super::likely(&server));
            Vec::from_iter(all.map(|(_, value)| value).collect::<std::collections::BTreeSet<_>>())
        };
        let args = [
            "--api-key",
            "made-up-1",
            "--token=made-up-2",
            "-e",
            "DB_PASSWORD=made-up-3",
            "postgres://me:made-up-4@db/x",
            "--header",
            "Authorization: Bearer made-up-5",
            "--no-token",
            "--read-only",
            "--key-file",
            "keys/mine.pem",
        ];
        let env = json!({"PGPASS": "made-up-6-and-long", "SITE": "https://wiki1.example.com", "MODE": "read-only-for-all"});
        assert_eq!(
            found(json!({"command": "x", "args": args, "env": env})),
            ["made-up-1", "made-up-2", "made-up-3", "made-up-4", "made-up-5", "made-up-6-and-long"]
        );
        let headers = json!({"authorization": "Bearer made-up-2", "X-Api-Key": "made-up-3", "Accept": "application/json"});
        assert_eq!(
            found(
                json!({"url": "https://example.com/mcp?apiKey=made-up-1&profile=everything", "headers": headers})
            ),
            ["made-up-1", "made-up-2", "made-up-3"]
        );
        assert!(
            !super::may_be_secret("https://wiki.example.com/")
                && super::may_be_secret("https://example.com/made-up")
        );
    }
}
