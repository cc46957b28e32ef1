//! Where a project is hosted, and what a step may do there.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Commit, Digest, Template, Work};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forge {
    pub kind: Kind,
    /// With its port, if the remote is a web address that names one.
    pub host: String,
    pub owner: String,
    /// All that follows the owner, so it includes GitLab's subgroups.
    pub repo: String,
    /// The remote is an `http://` address.
    #[serde(default)]
    pub is_plain_http: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    GitHub,
    GitLab,
    Gitea,
    Forgejo,
    Codeberg,
    Bitbucket,
    /// A remote that only git can talk to.
    #[default]
    Unknown,
}

impl Kind {
    pub const KNOWN: [Self; 6] =
        [Self::GitHub, Self::GitLab, Self::Gitea, Self::Forgejo, Self::Codeberg, Self::Bitbucket];

    /// Its name, its command-line tool, and the prefix of pipelines that are written for it.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::GitHub => ["github", "gh", "gh"],
            Self::GitLab => ["gitlab", "glab", "gl"],
            Self::Gitea => ["gitea", "tea", "gt"],
            Self::Forgejo => ["forgejo", "tea", "gt"],
            Self::Codeberg => ["codeberg", "tea", "gt"],
            Self::Bitbucket => ["bitbucket", "bb", "bb"],
            Self::Unknown => ["unknown", "", ""],
        }
    }

    pub fn name(self) -> &'static str {
        self.words()[0]
    }

    pub fn cli(self) -> &'static str {
        self.words()[1]
    }

    pub fn prefix(self) -> &'static str {
        self.words()[2]
    }

    /// What it calls a pull request, in prose and on the command line.
    pub fn pull_words(self) -> (&'static str, &'static str) {
        match self {
            Self::GitLab => ("Merge Request", "mr"),
            Self::Unknown => ("", ""),
            _ => ("Pull Request", "pr"),
        }
    }
}

impl Forge {
    pub fn slug(&self) -> String {
        format!("{}/{}", self.owner, self.repo)
    }

    pub fn scheme(&self) -> &'static str {
        if self.is_plain_http { "http" } else { "https" }
    }

    pub fn url(&self) -> String {
        format!("{}://{}/{}", self.scheme(), self.host, self.slug())
    }
}

/// What `token_scopes` name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resource {
    Issues,
    Pulls,
    Repos,
    Actions,
    Packages,
}

impl Resource {
    pub const ALL: [Self; 5] = [Self::Issues, Self::Pulls, Self::Repos, Self::Actions, Self::Packages];

    pub fn name(self) -> &'static str {
        match self {
            Self::Issues => "issues",
            Self::Pulls => "pulls",
            Self::Repos => "repos",
            Self::Actions => "actions",
            Self::Packages => "packages",
        }
    }
}

/// The kinds of write that the rules tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Create,
    Comment,
    Change,
    /// Merging, and whatever else cannot be undone or is not understood. It always takes a person.
    Grave,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Allow,
    Ask,
    Refuse,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rights {
    /// What the persona's `token_scopes` let it write, if it has any.
    pub ceiling: Option<Vec<Resource>>,
    pub has_outcomes: bool,
    /// What the step declares as its outcomes.
    pub creates: Vec<Resource>,
}

impl Rights {
    pub fn rule(&self, resource: Resource, act: Act) -> Ruling {
        match (&self.ceiling, act) {
            (Some(ceiling), _) if !ceiling.contains(&resource) => Ruling::Refuse,
            (_, Act::Grave) => Ruling::Ask,
            (Some(_), _) => Ruling::Allow,
            (None, Act::Create) if self.creates.contains(&resource) => Ruling::Allow,
            (None, Act::Comment) if self.has_outcomes => Ruling::Allow,
            (None, _) => Ruling::Ask,
        }
    }

    /// A pull request needs its branch, so either scope will do.
    pub fn may_push(&self) -> bool {
        [Resource::Repos, Resource::Pulls]
            .into_iter()
            .any(|part| self.rule(part, Act::Change) != Ruling::Refuse)
    }
}

/// Something that was, or is about to be, done on the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deed {
    /// It waits for a person.
    Queued(Write),
    Begun(Write),
    /// With what the command printed.
    Done(Write, String),
    Failed(Write),
    Pushing {
        branch: String,
        work: Work,
    },
    Pushed {
        branch: String,
        commit: Commit,
    },
    NotPushed {
        branch: String,
    },
}

/// A command that changes something on the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Write {
    /// The command and its files, as stored with the run.
    pub order: Digest,
    pub summary: String,
    /// What it adds, if that must not be added twice. The wording is no part of it.
    pub adds: Option<Addition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Addition {
    Pull,
    Issue { title: String },
    Comment { on: Resource, number: u64 },
    Review { number: u64, verdict: String },
}

impl Deed {
    pub fn write(&self) -> Option<&Write> {
        match self {
            Self::Queued(write) | Self::Begun(write) | Self::Done(write, _) | Self::Failed(write) => {
                Some(write)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queued(write) => write!(f, "queued for a person: {}", write.summary),
            Self::Begun(write) => write!(f, "running {}", write.summary),
            Self::Done(write, output) => {
                let link = output.split_whitespace().find(|word| word.starts_with("http"));
                write!(f, "done: {}", link.unwrap_or(&write.summary))
            }
            Self::Failed(write) => write!(f, "failed: {}", write.summary),
            Self::Pushing { branch, work } => write!(f, "pushing {:.12} to {branch}", work.commit),
            Self::Pushed { branch, commit } => write!(f, "pushed {commit:.12} to {branch}"),
            Self::NotPushed { branch } => write!(f, "the remote did not take the push to {branch}"),
        }
    }
}

/// What a gate waits for on the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub subject: Watched,
    /// The project's own if absent.
    pub repo: Option<Template>,
    pub interval: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Watched {
    /// The pull request with this number is merged.
    Merge(Template),
    /// The newest CI run on this branch passes.
    Ci(Option<Template>),
}
