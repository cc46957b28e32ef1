use std::sync::Arc;

use anyhow::Result;
use reqwest::Url;
use wavelock_core::event::Payer;
use wavelock_core::plan::Account;
use wavelock_core::secrets::Secrets;

use super::login::Login;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Protocol {
    Anthropic,
    Bedrock { region: String },
    OpenAi,
    Gemini,
}

pub(crate) type Headers = Vec<(&'static str, String)>;

pub(crate) enum Credential {
    /// None at all for a server that needs no key.
    Headers(Headers),
    Login(Arc<Login>),
    /// How to supply one. That is an error only once an agent calls the model.
    Missing(String),
}

/// A model's server, and how the user proves themselves to it.
pub(crate) struct Upstream {
    pub(crate) provider: String,
    pub(crate) protocol: Protocol,
    pub(crate) base: Url,
    /// The user has named a server other than the vendor's.
    pub(crate) is_custom: bool,
    pub(crate) credential: Credential,
    /// Where the credential comes from, in words.
    pub(crate) source: String,
    /// Headers that the user's gateway asks for.
    pub(crate) extra_headers: Vec<(String, String)>,
    /// The user's choice of models, as variables for the vendor's CLI.
    pub(crate) cli_settings: Vec<(&'static str, String)>,
}

impl Upstream {
    pub(crate) fn is_login(&self) -> bool {
        matches!(self.credential, Credential::Login(_))
    }

    pub(crate) fn payer(&self) -> Option<Payer> {
        let account = match self.credential {
            Credential::Headers(_) => Account::Key,
            Credential::Login(_) => Account::Login,
            Credential::Missing(_) => return None,
        };
        let server = self.base.origin().ascii_serialization();
        let source =
            if self.is_custom { format!("{}, at {server}", self.source) } else { self.source.clone() };
        Some(Payer { provider: self.provider.clone(), account, source })
    }

    /// May block while a login is refreshed.
    pub(crate) fn headers(&self) -> Result<Headers> {
        match &self.credential {
            Credential::Headers(headers) => Ok(headers.clone()),
            Credential::Login(login) => login.fresh_headers(),
            Credential::Missing(hint) => {
                anyhow::bail!("there is no key or login for {}: {hint}", self.provider)
            }
        }
    }

    pub(super) fn secret_values(&self) -> Vec<(String, String)> {
        let values = match &self.credential {
            Credential::Headers(headers) => {
                headers.iter().map(|(_, value)| value.trim_start_matches("Bearer ").into()).collect()
            }
            Credential::Login(login) => login.secret_values(),
            Credential::Missing(_) => Vec::new(),
        };
        // A placeholder such as `anything` is no secret, and masking it would spoil ordinary text.
        let is_secret =
            |value: &String| !Secrets::in_environment(&[("KEY".into(), value.clone())].into()).is_empty();
        values
            .into_iter()
            .filter(is_secret)
            .map(|value| (format!("{} credential", self.provider), value))
            .collect()
    }
}
