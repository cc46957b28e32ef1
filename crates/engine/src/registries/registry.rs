//! One registry: where it is, who says so, and which of its addresses are downloads.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use wavelock_core::Destination;

use crate::Wish;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Npm,
    Python,
    Cargo,
    Go,
}

#[derive(Clone)]
pub(crate) struct Registry {
    pub(super) kind: Kind,
    /// It ends in a slash, and holds no login.
    pub(crate) url: Url,
    pub(super) login: Option<Login>,
    /// The file of the repository that chose it, unless the user's own settings did.
    pub(super) named_by: Option<String>,
    /// It may be on a private network.
    pub(crate) is_trusted: bool,
}

#[derive(Clone)]
pub(super) struct Login {
    pub(super) header: String,
    /// Where it comes from, in words.
    pub(super) source: String,
    /// The start of the paths for which the user's own settings give it.
    pub(super) scope: Option<String>,
}

impl Login {
    pub(super) fn new(header: String, source: impl Into<String>) -> Self {
        Self { header, source: source.into(), scope: None }
    }

    pub(super) fn basic(user: &str, password: &str, source: impl Into<String>) -> Self {
        Self::new(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))), source)
    }

    /// The forms in which it may turn up.
    pub(super) fn secrets(&self) -> Vec<String> {
        let token = self.header.rsplit(' ').next().unwrap_or_default();
        let pair = self
            .header
            .strip_prefix("Basic ")
            .and_then(|pair| String::from_utf8(STANDARD.decode(pair).ok()?).ok());
        let password = pair.as_ref().and_then(|pair| pair.trim_end_matches(':').splitn(2, ':').last());
        [token].into_iter().chain(password).map(String::from).collect()
    }
}

impl Registry {
    /// Nothing for what is not on the web, such as a directory. A login in the user's own address is taken out.
    pub(super) fn new(kind: Kind, address: &str, named_by: Option<&str>) -> Option<Self> {
        // Consent could not be asked for a host that has no plain name.
        let given =
            web_address(address).filter(|url| place_of(url).is_some_and(|place| !place.is_pattern()))?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let login = (named_by.is_none() && given.authority().contains('@')).then(|| {
            Login::basic(
                &decoded(given.username()),
                &decoded(given.password().unwrap_or_default()),
                "the login in its address",
            )
        });
        let url = format!("{}{}/", given.origin().ascii_serialization(), given.path().trim_end_matches('/'));
        Some(Self {
            kind,
            url: url.parse().ok()?,
            login,
            named_by: named_by.map(String::from),
            is_trusted: named_by.is_none(),
        })
    }

    pub(crate) fn wish(&self) -> Option<Wish> {
        let mut description = format!(
            "steps may download from {}, which {} names, even on a private network",
            self.url,
            self.named_by.as_ref()?
        );
        description
            .extend(self.login.as_ref().map(|login| format!(", and those downloads carry {}", login.source)));
        Some(Wish { name: format!("registry:{}", place_of(&self.url)?), description })
    }

    /// Whether the repository sends a login, or a step, where the user's own settings do not.
    pub(super) fn needs_consent(&self) -> bool {
        // A scope names no scheme, so it does not say that the login may travel in the clear.
        let is_users_choice =
            |login: &Login| self.url.scheme() == "https" && login.scope.as_deref() == Some(self.url.path());
        !self.login.as_ref().is_none_or(is_users_choice)
            || !self.is_trusted && place_of(&self.url).is_none_or(|place| place.is_private())
    }

    /// The rest of a path below the registry's own.
    pub(super) fn rest_of(&self, url: &Url) -> Option<String> {
        below(self.url.path(), url)
    }

    /// Whether it is a package or a list of its versions, and not something else that the login would open.
    pub(super) fn is_download(&self, url: &Url) -> bool {
        let is_file = |base: &str, endings: &[&str]| {
            below(base, url).is_some_and(|rest| endings.iter().any(|ending| rest.ends_with(ending)))
        };
        let rest = self.rest_of(url);
        let parts: Vec<_> = rest.iter().flat_map(|rest| rest.trim_end_matches('/').split('/')).collect();
        match self.kind {
            Kind::Npm => {
                let is_package = match parts[..] {
                    ["-", "package", .., "dist-tags"] | ["-", "v1", "search"] => true,
                    [first, ..] if first.starts_with(['-', '_']) => false,
                    [scope, _] | [scope, _, _] if scope.starts_with('@') => true,
                    [name] => !name.is_empty(),
                    [_, version] => version == "latest" || version.starts_with(|c: char| c.is_ascii_digit()),
                    ["download", scope, ..] => scope.starts_with('@'),
                    _ => false,
                };
                let scope = self.login.as_ref().and_then(|login| login.scope.as_deref());
                is_package
                    || is_file(scope.unwrap_or(self.url.path()), &[".tgz"]) && !self.is_about_account(url)
            }
            Kind::Python => {
                let beside = self.url.join("..").unwrap_or_else(|_| self.url.clone());
                parts.len() == 1 || is_file(beside.path(), &[".whl", ".tar.gz", ".zip", ".metadata"])
            }
            Kind::Cargo => match parts[..] {
                ["config.json"] | ["1" | "2", _] | ["3", _, _] => true,
                [first, second, name] => first.len() == 2 && name.starts_with(&format!("{first}{second}")),
                _ => false,
            },
            Kind::Go => matches!(parts[..], [.., "@v", _] | [.., "@latest"] | ["sumdb", ..]),
        }
    }

    pub(super) fn is_about_account(&self, url: &Url) -> bool {
        let starts =
            ["-/whoami", "-/user", "-/npm/v1/user", "-/npm/v1/tokens", "-/v1/login", "-/v1/done", "_session"];
        self.kind == Kind::Npm
            && self.rest_of(url).is_some_and(|rest| starts.iter().any(|start| rest.starts_with(start)))
    }
}

/// The decoded rest of a path. Nothing if a server could read it as leading elsewhere.
pub(super) fn below(base: &str, url: &Url) -> Option<String> {
    let rest = percent_decode_str(url.path().strip_prefix(base)?).decode_utf8().ok()?;
    let is_odd = |c: char| c.is_control() || "\\;%?#".contains(c);
    let is_plain = !rest.contains(is_odd)
        && !format!("/{rest}").contains("//")
        && !rest.split('/').any(|part| matches!(part, "." | ".."));
    is_plain.then(|| rest.into())
}

pub(super) fn web_address(text: &str) -> Option<Url> {
    let text = text.trim().trim_start_matches("sparse+").trim_start_matches("git+");
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && !text.contains("${"))
}

pub(crate) fn place_of(url: &Url) -> Option<Destination> {
    let host = url.host_str()?;
    let with_port = || Destination::new(&format!("{host}:{}", url.port_or_known_default()?)).ok();
    Destination::new(host).ok().filter(|_| url.port().is_none()).or_else(with_port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_packages_and_their_lists_are_downloads() {
        let cases = [
            (
                Kind::Npm,
                "r/a r/@s%2fa r/a/1.0.0 r/@s/a/-/a-1.tgz",
                "r/ a r/-/whoami r/%2d/npm/v1/tokens r//-/whoami r/a%2f..%2f..%2fuser r/api/v4/user x/a.tgz r/_session",
            ),
            (Kind::Python, "r/a/ files/a.whl r/a/a.tar.gz", "account r/a/tokens r/..;/a.whl"),
            (Kind::Cargo, "r/config.json r/3/a/abc r/se/rd/serde", "r/me r/api/v1/me r/api/v1/me/tokens"),
            (Kind::Go, "r/a.invalid/m/@v/list r/a.invalid/m/@latest", "r/user a/@v/list"),
        ];
        for (kind, downloads, others) in cases {
            let registry = Registry::new(kind, "https://host.invalid/r", None).unwrap();
            let is_download =
                |path| registry.is_download(&format!("https://host.invalid/{path}").parse().unwrap());
            downloads.split(' ').for_each(|path| assert!(is_download(path), "{path}"));
            others.split(' ').for_each(|path| assert!(!is_download(path), "{path}"));
        }
    }

    #[test]
    fn a_repository_needs_consent_to_send_a_login_further_than_the_user_does() {
        let needs_consent = |address, scope: Option<&str>| {
            let login = Login { scope: scope.map(String::from), ..Login::new("Bearer x".into(), "a token") };
            Registry { login: Some(login), ..Registry::new(Kind::Npm, address, Some(".npmrc")).unwrap() }
                .needs_consent()
        };
        assert!(!needs_consent("https://host.invalid/npm", Some("/npm/")));
        assert!(needs_consent("http://host.invalid/npm", Some("/npm/")));
        assert!(needs_consent("https://host.invalid/api", Some("/")));
        assert!(needs_consent("https://host.invalid", None));
        assert!(Registry::new(Kind::Npm, "https://a!b.invalid", Some(".npmrc")).is_none());
    }
}
