//! Tells from a remote's address which forge it is. Nothing is asked of the network.

use std::collections::BTreeMap;

use anyhow::Result;
use wavelock_core::forge::{Forge, Kind};

use crate::Engine;
use crate::repo::Repo;

/// Variables that list the user's own hosts.
const LISTS: [(&str, Kind); 6] = [
    ("WAVE_GITHUB_HOSTS", Kind::GitHub),
    ("WAVE_GITLAB_HOSTS", Kind::GitLab),
    ("WAVE_GITEA_HOSTS", Kind::Gitea),
    ("WAVE_FORGEJO_HOSTS", Kind::Forgejo),
    ("GH_HOST", Kind::GitHub),
    ("GITLAB_HOST", Kind::GitLab),
];

/// The remote that the project belongs to: `origin`, else the first.
pub(super) struct Origin {
    pub(super) name: String,
    /// As written, and as git rewrites it.
    urls: [String; 2],
}

impl Origin {
    pub(super) fn of(repo: &Repo) -> Result<Option<Self>> {
        let wanted = r"^(remote\..*\.url|url\..*\.insteadof)$";
        let found = repo.git.run(["config", "-z", "--get-regexp", wanted]).answer()?.unwrap_or_default();
        let section = |start: &'static str, end: &'static str| {
            let entries = found.split('\0').filter_map(|entry| entry.split_once('\n'));
            entries.filter_map(move |(key, value)| Some((key.strip_prefix(start)?.strip_suffix(end)?, value)))
        };
        Ok(section("remote.", ".url")
            .filter(|(name, _)| *name != crate::remote::REMOTE)
            .min_by_key(|(name, _)| *name != "origin")
            .map(|(name, url)| {
                let rules = section("url.", ".insteadof").filter(|(_, short)| url.starts_with(short));
                let rule = rules.max_by_key(|(_, short)| short.len());
                let rewritten = rule.map_or(url.into(), |(long, short)| url.replacen(short, long, 1));
                Self { name: name.into(), urls: [url.into(), rewritten] }
            }))
    }

    fn forge(&self, env: &BTreeMap<String, String>) -> Forge {
        let readings = self.urls.iter().filter_map(|url| parse(url, env));
        readings.min_by_key(|forge| forge.kind == Kind::Unknown).unwrap_or_default()
    }
}

impl Engine {
    /// The forge that the repository's remote points to.
    pub fn forge(&self) -> Result<Option<Forge>> {
        Ok(Origin::of(&self.repo)?.map(|origin| origin.forge(&self.host.env)))
    }
}

/// Nothing for a path, or for an address with anything in it that a shell would read as more than a word.
fn parse(url: &str, env: &BTreeMap<String, String>) -> Option<Forge> {
    let (is_web, (authority, path)) = match url.trim().split_once("://") {
        Some((scheme, rest)) => (scheme.to_lowercase().starts_with("http"), rest.split_once('/')?),
        None => (false, url.trim().split_once(':').filter(|(host, _)| !host.contains('/'))?),
    };
    let authority = authority.rsplit('@').next()?.to_lowercase();
    let name = authority.split(':').next()?;
    // Other doors to the same places, and the aliases that people with two SSH keys make.
    let public = ["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"].into_iter().find(|public| {
        let bare =
            ["ssh.", "altssh.", "www."].iter().find_map(|door| name.strip_prefix(door)).unwrap_or(name);
        bare.strip_prefix(public).is_some_and(|rest| {
            rest.is_empty() || !is_web && rest.starts_with(['-', '_']) && !rest.contains('.')
        })
    });
    let host = public.unwrap_or(if is_web { &authority } else { name });
    let path = path.trim_matches('/');
    let (owner, repo) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
    let is_listed = |variable: &str| {
        let listed = env.get(variable).into_iter().flat_map(|list| list.split([',', ' ']));
        let mut hosts = listed.filter_map(|entry| entry.trim_end_matches('/').rsplit("://").next());
        hosts.any(|listed| listed.eq_ignore_ascii_case(host) || listed.eq_ignore_ascii_case(name))
    };
    let listed = LISTS.into_iter().find(|(variable, _)| is_listed(variable)).map(|(_, kind)| kind);
    let kind = listed.or(Kind::KNOWN.into_iter().find(|kind| name.contains(kind.name()))).unwrap_or_default();
    [host, owner, repo].into_iter().all(is_plain).then(|| Forge {
        kind,
        host: host.into(),
        owner: owner.into(),
        repo: repo.into(),
        is_plain_http: public.is_none() && url.trim().to_lowercase().starts_with("http://"),
    })
}

pub(super) fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/~".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_names_its_forge() {
        let env = [("WAVE_GITEA_HOSTS", "a.example, Code.example"), ("GH_HOST", "git.corp.example")];
        let env = env.map(|(name, value)| (name.into(), value.into())).into();
        for (url, expected) in [
            ("https://github.com/o/r.git", "github github.com o r"),
            ("https://me:pa@ss@GitHub.com/o/r/", "github github.com o r"),
            ("git@github.com-work:o/r.git", "github github.com o r"),
            ("ssh://git@ssh.github.com:443/o/r", "github github.com o r"),
            ("git@gitlab.com:o/group/r.git", "gitlab gitlab.com o group/r"),
            ("https://codeberg.org/o/r", "codeberg codeberg.org o r"),
            ("git@bitbucket.org:o/r.git", "bitbucket bitbucket.org o r"),
            ("ssh://git@forgejo.example:2222/o/r", "forgejo forgejo.example o r"),
            ("http://code.example:3000/o/r", "gitea code.example:3000 o r"),
            ("git@git.corp.example:o/r", "github git.corp.example o r"),
            ("https://git.example/o/r", "unknown git.example o r"),
            ("/srv/git/o/r.git", ""),
            ("file:///srv/git/r.git", ""),
            ("https://github.com/o/$(r)", ""),
        ] {
            let found =
                parse(url, &env).map(|f| format!("{} {} {} {}", f.kind.name(), f.host, f.owner, f.repo));
            assert_eq!(found.unwrap_or_default(), expected, "{url}");
        }
    }
}
