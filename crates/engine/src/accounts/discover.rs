//! Finds keys and logins where each vendor's CLI would look for them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use reqwest::Url;
use serde_json::Value;

use super::login::{Login, Vendor, read_json};
use super::upstream::{Credential, Headers, Protocol, Upstream};
use crate::Host;
use crate::refusal::refuse;

pub(super) const ANTHROPIC: &str = "anthropic";
pub(super) const OPENAI: &str = "openai";
pub(super) const GOOGLE: &str = "google";

/// These never enter a step, whatever a project asks.
pub(crate) const CREDENTIAL_VARIABLES: [&str; 9] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "OPENAI_API_KEY",
    "CODEX_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
];

/// Switches by which a user sends a CLI to a provider that signs its own requests.
const UNBROKERED: [(&str, &str, &str); 3] = [
    (ANTHROPIC, "CLAUDE_CODE_USE_VERTEX", "Google Vertex AI"),
    (ANTHROPIC, "CLAUDE_CODE_USE_FOUNDRY", "Microsoft Foundry"),
    (GOOGLE, "GOOGLE_GENAI_USE_VERTEXAI", "Google Vertex AI"),
];

const MODEL_SETTINGS: [&str; 5] = [
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
];

pub(super) struct Discovery<'a> {
    host: &'a Host,
    /// The user's own settings for Claude Code, whose `env` may choose its provider.
    claude_settings: Value,
}

impl<'a> Discovery<'a> {
    pub(super) fn new(host: &'a Host) -> Self {
        let settings = config_dir(host, "CLAUDE_CONFIG_DIR", ".claude").join("settings.json");
        Self { host, claude_settings: read_json(&settings) }
    }

    pub(super) fn everything(&self) -> impl Iterator<Item = Upstream> {
        let providers = [ANTHROPIC, OPENAI, GOOGLE]
            .into_iter()
            .chain(self.host.config.providers.keys().map(String::as_str));
        let ways =
            providers.flat_map(|provider| [self.key(provider).ok(), self.login(provider).ok().flatten()]);
        ways.chain([self.bedrock().ok()]).flatten()
    }

    fn variable(&self, name: &str) -> Option<&str> {
        let set = self.host.env.get(name).map(String::as_str);
        let for_claude = ["ANTHROPIC_", "CLAUDE_", "AWS_"].iter().any(|start| name.starts_with(start));
        set.or(self.claude_settings["env"][name].as_str().filter(|_| for_claude))
            .map(str::trim)
            .filter(|value| !value.is_empty())
    }

    fn is_on(&self, name: &str) -> bool {
        self.variable(name)
            .is_some_and(|value| !["0", "false"].iter().any(|off| off.eq_ignore_ascii_case(value)))
    }

    /// The key that the vendor's own CLI would use, unless that CLI is set to a provider we cannot stand in for.
    pub(super) fn vendor_key(&self, provider: &str) -> Result<Upstream> {
        let unbrokered = |name: &str, hint: String| {
            Err(refuse(format!("{name} cannot be brokered, and no other account is used in its place"), hint))
        };
        if let Some((_, switch, name)) =
            UNBROKERED.iter().find(|(of, switch, _)| *of == provider && self.is_on(switch))
        {
            return unbrokered(name, format!("unset {switch} and use an API key or a gateway"));
        }
        if provider == ANTHROPIC && self.is_on("CLAUDE_CODE_USE_BEDROCK") {
            return match self.bedrock()? {
                Upstream { credential: Credential::Missing(hint), .. } => {
                    unbrokered("Amazon Bedrock with AWS credentials", hint)
                }
                bedrock => Ok(bedrock),
            };
        }
        let key = self.key(provider)?;

        match (provider, &key.credential) {
            (ANTHROPIC, Credential::Missing(hint)) if self.claude_settings["apiKeyHelper"].is_string() => {
                unbrokered("Claude Code's `apiKeyHelper`", hint.clone())
            }
            (ANTHROPIC, Credential::Missing(hint)) if cfg!(target_os = "macos") => {
                let login =
                    "CLAUDE_CODE_OAUTH_TOKEN to what `claude setup-token` prints (the keychain is not read)";
                Ok(Upstream { credential: Credential::Missing(format!("{hint}, or {login}")), ..key })
            }
            (GOOGLE, Credential::Missing(hint))
                if self.host.home().join(".gemini/oauth_creds.json").exists() =>
            {
                unbrokered("Gemini's Google login", hint.clone())
            }
            (OPENAI, _) if !key.is_custom => {
                let config = codex_config(self.host, "config.toml")?.unwrap_or_default();
                match config
                    .get("model_provider")
                    .and_then(toml::Value::as_str)
                    .filter(|name| *name != OPENAI)
                {
                    Some(name) => unbrokered(
                        &format!("Codex's provider `{name}`"),
                        format!(
                            "set OPENAI_BASE_URL, or add `providers.{name}` to {} and use `model: {name}/MODEL`",
                            self.host.config_file.display()
                        ),
                    ),
                    None => Ok(key),
                }
            }
            _ => Ok(key),
        }
    }

    pub(super) fn key(&self, provider: &str) -> Result<Upstream> {
        let bearer = |name: &'a str| (name, "authorization", "Bearer ");
        if let Some(server) = self.host.config.providers.get(provider) {
            let upstream = self.upstream(provider, Protocol::OpenAi, "", &server.base_url)?;
            return Ok(match &server.key_env {
                Some(name) => self.keyed(upstream, &[bearer(name)]),
                None => keyless(upstream),
            });
        }
        Ok(match provider {
            ANTHROPIC => self.keyed(
                self.anthropic()?,
                &[("ANTHROPIC_API_KEY", "x-api-key", ""), bearer("ANTHROPIC_AUTH_TOKEN")],
            ),
            OPENAI => {
                let upstream =
                    self.upstream(OPENAI, Protocol::OpenAi, "OPENAI_BASE_URL", "https://api.openai.com/v1")?;
                let upstream = self.keyed(upstream, &[bearer("OPENAI_API_KEY"), bearer("CODEX_API_KEY")]);
                match (&upstream.credential, read_json(&self.codex_login())["OPENAI_API_KEY"].as_str()) {
                    (Credential::Missing(_), Some(key)) => {
                        let credential =
                            Credential::Headers(vec![("authorization", format!("Bearer {key}"))]);
                        Upstream { credential, source: "Codex's auth.json".into(), ..upstream }
                    }
                    (Credential::Missing(_), None) if upstream.is_custom => keyless(upstream),
                    _ => upstream,
                }
            }
            _ => {
                let default = "https://generativelanguage.googleapis.com";
                let names = ["GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"];
                self.keyed(
                    self.upstream(GOOGLE, Protocol::Gemini, "GOOGLE_GEMINI_BASE_URL", default)?,
                    &names.map(|name| (name, "x-goog-api-key", "")),
                )
            }
        })
    }

    pub(super) fn login(&self, provider: &str) -> Result<Option<Upstream>> {
        let (upstream, vendor, file) = match provider {
            // These switches are the user's choice of account.
            ANTHROPIC
                if ["BEDROCK", "VERTEX", "FOUNDRY"]
                    .iter()
                    .any(|name| self.is_on(&format!("CLAUDE_CODE_USE_{name}"))) =>
            {
                return Ok(None);
            }
            ANTHROPIC => (
                self.anthropic()?,
                Vendor::Claude,
                config_dir(self.host, "CLAUDE_CONFIG_DIR", ".claude").join(".credentials.json"),
            ),
            OPENAI => {
                let upstream = self.upstream(
                    OPENAI,
                    Protocol::OpenAi,
                    "OPENAI_BASE_URL",
                    "https://chatgpt.com/backend-api/codex",
                )?;
                (upstream, Vendor::Codex, self.codex_login())
            }
            _ => return Ok(None),
        };
        let fixed_token =
            self.variable("CLAUDE_CODE_OAUTH_TOKEN").filter(|_| vendor == Vendor::Claude).map(String::from);
        let login = Login::find(vendor, file, fixed_token, self.host);
        let source = format!("your `{}` login", vendor.program());
        Ok(login.map(|login| Upstream { credential: Credential::Login(Arc::new(login)), source, ..upstream }))
    }

    fn codex_login(&self) -> PathBuf {
        config_dir(self.host, "CODEX_HOME", ".codex").join("auth.json")
    }

    fn anthropic(&self) -> Result<Upstream> {
        self.upstream(ANTHROPIC, Protocol::Anthropic, "ANTHROPIC_BASE_URL", "https://api.anthropic.com")
    }

    fn bedrock(&self) -> Result<Upstream> {
        let region =
            self.variable("AWS_REGION").or(self.variable("AWS_DEFAULT_REGION")).unwrap_or("us-east-1");
        let default = format!("https://bedrock-runtime.{region}.amazonaws.com");
        let upstream = self.upstream(
            "bedrock",
            Protocol::Bedrock { region: region.into() },
            "ANTHROPIC_BEDROCK_BASE_URL",
            &default,
        )?;
        Ok(self.keyed(upstream, &[("AWS_BEARER_TOKEN_BEDROCK", "authorization", "Bearer ")]))
    }

    fn upstream(
        &self,
        provider: &str,
        protocol: Protocol,
        variable: &str,
        default: &str,
    ) -> Result<Upstream> {
        let named = self.variable(variable);
        let base =
            Url::parse(named.unwrap_or(default)).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut base = base.ok_or_else(|| {
            refuse(
                format!("{variable} is not an http or https address"),
                "correct it, or unset it to use the vendor's",
            )
        })?;
        if protocol == Protocol::OpenAi && base.path() == "/" {
            base.set_path("/v1");
        }
        let for_claude = matches!(protocol, Protocol::Anthropic | Protocol::Bedrock { .. });
        let setting = |name: &str| {
            self.variable(name)
                .or(self.claude_settings["model"].as_str().filter(|_| name == MODEL_SETTINGS[0]))
                .filter(|_| for_claude)
        };
        let cli_settings =
            MODEL_SETTINGS.into_iter().filter_map(|name| Some((name, setting(name)?.into()))).collect();
        let headers = setting("ANTHROPIC_CUSTOM_HEADERS")
            .unwrap_or_default()
            .lines()
            .filter_map(|line| line.split_once(':'));
        let extra_headers = headers.map(|(name, value)| (name.trim().into(), value.trim().into())).collect();
        let (is_custom, credential) =
            (named.is_some() || variable.is_empty(), Credential::Headers(Vec::new()));
        Ok(Upstream {
            provider: provider.into(),
            protocol,
            base,
            is_custom,
            credential,
            source: String::new(),
            extra_headers,
            cli_settings,
        })
    }

    /// Takes each header from the first of its variables that is set. Each way is a variable, a header and a prefix.
    fn keyed(&self, upstream: Upstream, ways: &[(&str, &'static str, &str)]) -> Upstream {
        let (mut headers, mut names) = (Headers::new(), Vec::new());
        for (name, header, prefix) in ways {
            if let Some(key) =
                self.variable(name).filter(|_| headers.iter().all(|(taken, _)| taken != header))
            {
                headers.push((header, format!("{prefix}{key}")));
                names.push(*name);
            }
        }
        let credential = if headers.is_empty() {
            Credential::Missing(format!("set {}", ways[0].0))
        } else {
            Credential::Headers(headers)
        };
        Upstream { credential, source: names.join(" and "), ..upstream }
    }
}

fn keyless(upstream: Upstream) -> Upstream {
    let source = "nobody, with no key".into();
    Upstream { credential: Credential::Headers(Vec::new()), source, ..upstream }
}

fn config_dir(host: &Host, variable: &str, default: &str) -> PathBuf {
    host.env.get(variable).map_or_else(|| host.home().join(default), PathBuf::from)
}

/// One of the user's files in Codex's directory, if it is there.
pub(crate) fn codex_config(host: &Host, file: &str) -> Result<Option<toml::Table>> {
    let path = config_dir(host, "CODEX_HOME", ".codex").join(file);
    // The parser's own message would quote a line, which may hold a credential.
    let table = || {
        crate::disk::read(&path).parse().ok().with_context(|| format!("{} is not valid TOML", path.display()))
    };
    path.is_file().then(table).transpose()
}
