//! A run's registries, and the download hosts that their answers have named.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use regex::Regex;
use reqwest::{Certificate, Url};

use super::registry::{Kind, Registry, below, web_address};
use crate::broker::{Authority, Dialler};
use crate::disk::{recall, remember};
use crate::text::pattern;
use crate::threads::locked;

/// By kind of registry, the fields that it fills in itself. A package's author writes the others.
static LINKS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r#""tarball"\s*:\s*"(https?://[^/"]+)"#,
        r#"(?:"url"\s*:\s*"|<a [^>]*?href=["'])(https?://[^/"']+)"#,
        r#""dl"\s*:\s*"(https?://[^"{]+)"#,
    ]
    .map(pattern)
});

pub(crate) struct Catalog {
    pub(crate) registries: Vec<Registry>,
    pub(crate) authority: Authority,
    pub(crate) dialler: Dialler,
    /// What the user's package managers trust, beyond the system's store.
    pub(crate) trusted: Vec<Certificate>,
    /// The origins that lockfiles and redirects name.
    hosts: Mutex<BTreeSet<String>>,
    /// By registry, where it keeps its files. Kept between runs, as a tool with a warm cache does not ask again.
    stores: Mutex<BTreeMap<String, BTreeSet<String>>>,
    memory: PathBuf,
}

impl Catalog {
    pub(super) fn new(
        registries: Vec<Registry>,
        hosts: BTreeSet<String>,
        memory: PathBuf,
        authority: Authority,
        dialler: Dialler,
        trusted: Vec<Certificate>,
    ) -> Self {
        let stores = Mutex::new(recall(&memory).unwrap_or_default());
        Self { registries, authority, dialler, trusted, hosts: Mutex::new(hosts), stores, memory }
    }

    /// Those at the same scheme, host and port.
    pub(crate) fn at(&self, url: &Url) -> impl Iterator<Item = &Registry> {
        let origin = url.origin();
        self.registries.iter().filter(move |registry| registry.url.origin() == origin)
    }

    pub(crate) fn is_download_host(&self, url: &Url) -> bool {
        locked(&self.hosts).contains(&url.origin().ascii_serialization())
            || self
                .registries
                .iter()
                .flat_map(|it| self.stores_of(it))
                .any(|store| store.origin() == url.origin())
    }

    pub(crate) fn is_about_account(&self, url: &Url) -> bool {
        self.at(url).any(|registry| registry.is_about_account(url))
    }

    /// The `Authorization` header for a download. It never goes to another origin than its registry's.
    pub(crate) fn login_for(&self, url: &Url) -> Option<&str> {
        let is_crate = |registry: &Registry| {
            let holds = |store: &Url| {
                let rest = below(&format!("{}/", store.path().trim_end_matches('/')), url);
                store.origin() == url.origin()
                    && rest.is_some_and(|rest| rest.ends_with("/download") || rest.ends_with(".crate"))
            };
            registry.kind == Kind::Cargo && self.stores_of(registry).iter().any(holds)
        };
        let serving = self.at(url).filter(|it| it.login.is_some() && (it.is_download(url) || is_crate(it)));
        let closest = serving.max_by_key(|it| (it.rest_of(url).is_some(), it.url.path().len()))?;
        closest.login.as_ref().map(|login| login.header.as_str())
    }

    /// The registry, if its answer at this address may name a download host that is new.
    pub(crate) fn listing_at(&self, url: &Url) -> Option<&Registry> {
        self.at(url).find(|registry| {
            registry.rest_of(url).is_some_and(|rest| match registry.kind {
                // Its lists are large, so after the first they are left compressed.
                Kind::Npm => !rest.ends_with(".tgz") && self.stores_of(registry).is_empty(),
                Kind::Python => rest.ends_with('/') || !rest.contains('/'),
                Kind::Cargo => rest == "config.json",
                Kind::Go => false,
            })
        })
    }

    pub(crate) fn note_listing(&self, registry: &Registry, page: &str) {
        let links = LINKS.get(registry.kind as usize).into_iter().flat_map(|link| link.captures_iter(page));
        let named: BTreeSet<_> = links.map(|link| link[1].to_string()).collect();
        let mut stores = locked(&self.stores);
        let known = stores.entry(registry.url.to_string()).or_default();
        if !named.is_subset(known) {
            known.extend(named);
            // If it cannot be kept, the next run learns it again.
            remember(&self.memory, &*stores).ok();
        }
    }

    pub(crate) fn note_redirect(&self, target: &Url) {
        locked(&self.hosts).insert(target.origin().ascii_serialization());
    }

    fn stores_of(&self, registry: &Registry) -> Vec<Url> {
        locked(&self.stores)
            .get(registry.url.as_str())
            .into_iter()
            .flatten()
            .filter_map(|store| web_address(store))
            .collect()
    }
}
