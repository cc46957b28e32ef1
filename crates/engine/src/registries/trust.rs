//! Which certificates the broker trusts for a registry, and which a step's tools trust.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use reqwest::Certificate;
use wavelock_sandbox::Mount;

use super::survey::Findings;
use crate::broker::Authority;
use crate::disk::read;

const SYSTEM_STORES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
const BUNDLE: &str = "/run/wave/certificates.pem";
const ADDITIONS: &str = "/run/wave/added-certificates.pem";
const BUNDLE_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "GIT_SSL_CAINFO",
];
const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

/// Has steps trust the broker beside all that the user trusts, and returns what the user adds to the system's store.
pub(super) fn share(
    env: &BTreeMap<String, String>,
    authority: &Authority,
    found: &mut Findings,
) -> Result<Vec<Certificate>> {
    let named = BUNDLE_VARIABLES.iter().chain([&NODE_VARIABLE]).filter_map(|name| env.get(*name));
    let mut files: Vec<_> =
        named.chain(&found.authorities).filter(|file| !SYSTEM_STORES.contains(&file.as_str())).collect();
    files.sort();
    files.dedup();
    let own: String = files.into_iter().map(|file| certificates_in(&read(file))).collect();
    let additions = format!("{}{own}", authority.pem());
    let system = SYSTEM_STORES.into_iter().map(read).find(|store| !store.is_empty()).unwrap_or_default();
    found
        .mounts
        .extend([Mount::file(BUNDLE, format!("{additions}{system}")), Mount::file(ADDITIONS, additions)]);
    BUNDLE_VARIABLES.into_iter().for_each(|name| found.set(name, BUNDLE));
    found.set(NODE_VARIABLE, ADDITIONS);
    // It would otherwise lose to a `cafile` in the project's own settings.
    if found.pins_authority {
        found.set("npm_config_cafile", BUNDLE);
    }
    Certificate::from_pem_bundle(own.as_bytes())
        .context("cannot read the certificates that your package managers trust")
}

/// Such a file may also hold a private key.
fn certificates_in(pem: &str) -> String {
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} CERTIFICATE-----"));
    let bodies = pem.split(&begin).skip(1).filter_map(|rest| Some(rest.split_once(&end)?.0));
    bodies.map(|body| format!("{begin}{body}{end}\n")).collect()
}
