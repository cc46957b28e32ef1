//! Which account pays for each agent, and the credentials that the broker holds for it.

mod discover;
mod login;
mod upstream;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use wavelock_core::event::Payer;
use wavelock_core::plan::{Account, Executor, Runtime};

pub(crate) use self::discover::codex_config;
use self::discover::{ANTHROPIC, CREDENTIAL_VARIABLES, Discovery, GOOGLE, OPENAI};
pub(crate) use self::upstream::{Credential, Protocol, Upstream};
use crate::refusal::refuse;
use crate::{Engine, Host};

/// Opencode has no model of its own, so these are tried in order for one that has a key.
const OPENCODE_DEFAULTS: [(&str, &str); 3] =
    [(OPENAI, "gpt-5.5"), (ANTHROPIC, "claude-sonnet-4-6"), (GOOGLE, "gemini-2.5-pro")];

/// The model that an executor uses, and where.
#[derive(Clone, Default)]
pub(crate) struct Seat {
    /// One for an agent CLI; all that have a key for the command runtime; none for `local`.
    pub(crate) upstreams: Vec<Arc<Upstream>>,
    /// Without the provider's name.
    pub(crate) model: Option<String>,
}

impl Seat {
    /// Whether its calls are billed one by one. So they may be even with no key that we know of.
    pub(crate) fn is_metered(&self) -> bool {
        !self.upstreams.iter().any(|upstream| upstream.is_login())
    }
}

pub(crate) struct Accounts(Vec<(Executor, Seat)>);

impl Accounts {
    /// `earlier` is who paid before a resume. They go on paying, or the run is refused.
    pub(crate) fn resolve<'a>(
        engine: &Engine,
        executors: impl Iterator<Item = &'a Executor>,
        earlier: &[Payer],
    ) -> Result<Self> {
        let discovery = Discovery::new(&engine.host);
        let mut seats: Vec<(Executor, Seat)> = Vec::new();
        for executor in executors.filter(|executor| !executor.is_local()) {
            if !seats.iter().any(|(known, _)| known == executor) {
                seats.push((executor.clone(), seat(engine, &discovery, executor, earlier)?));
            }
        }
        Ok(Self(seats))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn seat(&self, executor: &Executor) -> Seat {
        self.0.iter().find(|(known, _)| known == executor).map(|(_, seat)| seat.clone()).unwrap_or_default()
    }

    /// A fallback is needed when things have already gone wrong, which is too late to find it has no account.
    pub(crate) fn check_fallbacks(&self, executors: &[Executor]) -> Result<()> {
        let missing = |executor: &Executor| match &self.seat(executor).upstreams.first()?.credential {
            Credential::Missing(hint) => {
                Some(refuse(format!("the fallback `{}` has no key or login", executor.runtime.name()), hint))
            }
            _ => None,
        };
        match executors.split_first() {
            Some((first, rest)) if missing(first).is_none() => {
                rest.iter().find_map(missing).map_or(Ok(()), Err)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn payers(&self) -> Vec<Payer> {
        let mut payers = Vec::new();
        for payer in
            self.0.iter().flat_map(|(_, seat)| &seat.upstreams).filter_map(|upstream| upstream.payer())
        {
            if !payers.contains(&payer) {
                payers.push(payer);
            }
        }
        payers
    }
}

/// Every key and login that the user has, whether or not a run needs it.
pub fn available_accounts(host: &Host) -> Vec<Payer> {
    Discovery::new(host).everything().filter_map(|upstream| upstream.payer()).collect()
}

/// The values of all of those, by name, to be masked.
pub(crate) fn credential_values(host: &Host) -> Vec<(String, String)> {
    Discovery::new(host).everything().flat_map(|upstream| upstream.secret_values()).collect()
}

/// The user's environment, less every model's credential under whatever name.
pub(crate) fn passable_env(host: &Host) -> BTreeMap<String, String> {
    let credentials = credential_values(host);
    let mut env = host.env.clone();
    env.retain(|name, value| {
        !CREDENTIAL_VARIABLES.contains(&name.as_str())
            && !crate::forge::is_token_variable(name)
            && !credentials.iter().any(|(_, secret)| value.contains(secret))
    });
    env
}

impl Engine {
    /// The seat that a run would give an executor. Nobody is asked.
    pub(crate) fn seat_for(&self, executor: &Executor) -> Result<Seat> {
        let silent = Self { host: Host { ask: None, ..self.host.clone() }, repo: self.repo.clone() };
        let resolve = |executor| Ok(Accounts::resolve(&silent, [executor].into_iter(), &[])?.seat(executor));
        // The choice between a key and a login is made when a run starts.
        let by_key = Executor { account: Some(Account::Key), ..executor.clone() };
        resolve(executor).or_else(|error: anyhow::Error| resolve(&by_key).map_err(|_: anyhow::Error| error))
    }
    /// Whether this variable is set, but kept from steps whatever a project asks.
    pub fn withholds(&self, variable: &str) -> bool {
        self.host.env.contains_key(variable) && !passable_env(&self.host).contains_key(variable)
    }
}

fn seat(engine: &Engine, discovery: &Discovery, executor: &Executor, earlier: &[Payer]) -> Result<Seat> {
    let configured = || executor.tuning.opencode.as_ref()?.config_json.as_ref()?.get("model")?.as_str();
    let model = executor.model.as_deref().or_else(configured);
    let named = model.and_then(|model| model.split_once('/'));
    let own = |provider| {
        (provider, named.filter(|(prefix, _)| *prefix == provider).map(|(_, model)| model).or(model))
    };
    let is_users = |provider: &str| engine.host.config.providers.contains_key(provider);
    let (provider, model) = match (&executor.runtime, named) {
        (Runtime::Claude, _) => own(ANTHROPIC),
        (Runtime::Gemini, _) => own(GOOGLE),
        (Runtime::Codex | Runtime::Opencode { .. } | Runtime::Command { .. }, Some((provider, model)))
            if is_users(provider) =>
        {
            return Ok(Seat {
                upstreams: vec![Arc::new(discovery.key(provider)?)],
                model: Some(model.into()),
            });
        }
        (Runtime::Codex, _) => own(OPENAI),
        (Runtime::Opencode { .. }, Some((provider @ (ANTHROPIC | OPENAI | GOOGLE), model))) => {
            (provider, Some(model))
        }
        (Runtime::Opencode { .. }, Some((provider, _))) => {
            return Err(refuse(
                format!("the provider `{provider}` cannot be brokered"),
                format!(
                    "if it is OpenAI-compatible, give `providers.{provider}` a `base_url` in {}",
                    engine.host.config_file.display()
                ),
            ));
        }
        (Runtime::Opencode { .. }, None) => {
            let family = |(_, default): &&(&str, &str)| {
                model.is_some_and(|model| model.split('-').next() == default.split('-').next())
            };
            let has_key = |(provider, _): &&(&str, &str)| {
                discovery.key(provider).is_ok_and(|upstream| upstream.payer().is_some())
            };
            let mut defaults = OPENCODE_DEFAULTS.iter();
            let (provider, default) = defaults
                .clone()
                .find(family)
                .or_else(|| defaults.find(has_key))
                .unwrap_or(&OPENCODE_DEFAULTS[0]);
            (*provider, model.or(Some(*default)))
        }
        (Runtime::Command { .. } | Runtime::Local(_), _) => {
            let keyed =
                [ANTHROPIC, OPENAI, GOOGLE].into_iter().filter_map(|provider| discovery.key(provider).ok());
            let upstreams = keyed.filter(|upstream| upstream.payer().is_some()).map(Arc::new).collect();
            return Ok(Seat { upstreams, model: executor.model.clone() });
        }
    };
    // A subscription is for the vendor's own CLI alone.
    let upstream = match executor.runtime {
        Runtime::Claude | Runtime::Codex | Runtime::Gemini => {
            choose(engine, discovery, executor, provider, earlier)?
        }
        _ => discovery.key(provider)?,
    };
    Ok(Seat { upstreams: vec![Arc::new(upstream)], model: model.map(String::from) })
}

fn choose(
    engine: &Engine,
    discovery: &Discovery,
    executor: &Executor,
    provider: &str,
    earlier: &[Payer],
) -> Result<Upstream> {
    let cli = executor.runtime.name();
    let paid_with =
        |account| earlier.iter().any(|payer| payer.provider == provider && payer.account == account);
    let pinned = (executor.account)
        .or([Account::Login, Account::Key].into_iter().find(|account| paid_with(*account)))
        .or(engine.host.config.accounts.get(provider).copied());
    let login = discovery.login(provider)?;
    if pinned == Some(Account::Login) {
        return login.ok_or_else(|| {
            refuse(
                format!("`{cli}` is to use your login, but you are not logged in"),
                format!("log in with `{cli}`"),
            )
        });
    }
    let key = discovery.vendor_key(provider)?;
    // Codex itself ignores OPENAI_BASE_URL, so a login is not sent to another machine unless the user says so.
    let is_here =
        |login: &Upstream| matches!(login.base.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"));
    let login = login.filter(|login| provider != OPENAI || !login.is_custom || is_here(login));
    match (&key.credential, login) {
        (Credential::Headers(none), Some(login)) if none.is_empty() && pinned.is_none() => Ok(login),
        (Credential::Missing(hint), _) if pinned.is_some() => {
            Err(refuse(format!("`{cli}` is to use a key, but there is none"), hint))
        }
        (Credential::Missing(_), Some(login)) => Ok(login),
        (_, Some(login)) if pinned.is_none() => {
            let question = format!(
                "Which account pays for `{cli}` in this project: the key in {}, or {}?",
                key.source, login.source
            );
            match engine.decide(&format!("account for {cli}"), &question, &["key", "login"])?.as_deref() {
                Some("key") => Ok(key),
                Some(_) => Ok(login),
                None => Err(refuse(
                    format!(
                        "`{cli}` could be paid for by the key in {} or by {}, and neither is chosen",
                        key.source, login.source
                    ),
                    format!(
                        "set `adapters.{cli}.account` to `key` or `login` in wave.yaml, or `accounts.{provider}` in {}",
                        engine.host.config_file.display()
                    ),
                )),
            }
        }
        _ => Ok(key),
    }
}
