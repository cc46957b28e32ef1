//! A subscription login. We only read its file; refreshing it is left to the vendor's CLI.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::discover::CREDENTIAL_VARIABLES;
use super::upstream::Headers;
use crate::Host;

/// Both CLIs refresh a token in its last five minutes, so within this margin they are sure to.
const MARGIN_SECONDS: i64 = 120;
const REFRESH_TIMEOUT: Duration = Duration::from_secs(60);

/// Nothing listens here: the CLI refreshes its login, fails to reach a model, and so spends nothing.
const NO_MODEL: &str = "http://127.0.0.1:1";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vendor {
    Claude,
    Codex,
}

impl Vendor {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
        }
    }
}

pub(crate) struct Login {
    vendor: Vendor,
    file: PathBuf,
    /// A long-lived token from the environment, which beats the file.
    fixed_token: Option<String>,
    env: BTreeMap<String, String>,
    state_dir: PathBuf,
}

#[derive(Default)]
struct Tokens {
    access: String,
    refresh: Option<String>,
    account: Option<String>,
    /// In seconds since 1970.
    expires: Option<i64>,
}

impl Tokens {
    fn lasts(&self, seconds: i64) -> bool {
        self.expires.is_none_or(|expires| expires > jiff::Timestamp::now().as_second() + seconds)
    }
}

/// `null` if the file is missing or is not JSON.
pub(super) fn read_json(file: &Path) -> Value {
    crate::disk::recall(file).unwrap_or_default()
}

impl Login {
    pub(super) fn find(
        vendor: Vendor,
        file: PathBuf,
        fixed_token: Option<String>,
        host: &Host,
    ) -> Option<Self> {
        let login = Self { vendor, file, fixed_token, env: host.env.clone(), state_dir: host.state.clone() };
        login.tokens().map(|_| login)
    }

    pub(super) fn secret_values(&self) -> Vec<String> {
        self.tokens()
            .into_iter()
            .flat_map(|tokens| tokens.refresh.into_iter().chain([tokens.access]))
            .collect()
    }

    pub(super) fn fresh_headers(&self) -> Result<Headers> {
        let usable = |seconds| self.tokens().filter(|tokens| tokens.lasts(seconds));
        let tokens = match usable(MARGIN_SECONDS) {
            Some(tokens) => tokens,
            None => {
                // A refresh token works once. Whoever holds this lock uses it, and the rest read the result.
                let dir = crate::private_dir(self.state_dir.clone())?;
                let turn = fs_err::File::create(dir.join(format!("{}-login.lock", self.vendor.program())))?
                    .into_file();
                turn.lock()?;
                let refreshed = if usable(MARGIN_SECONDS).is_none() { self.refresh(&dir) } else { Ok(()) };
                turn.unlock()?;
                refreshed?;
                let program = self.vendor.program();
                usable(0).with_context(|| format!("your `{program}` login has expired and could not be refreshed: log in with `{program}`"))?
            }
        };
        let account = tokens.account.map(|account| ("chatgpt-account-id", account));
        Ok([("authorization", format!("Bearer {}", tokens.access))].into_iter().chain(account).collect())
    }

    fn tokens(&self) -> Option<Tokens> {
        if let Some(token) = &self.fixed_token {
            return Some(Tokens { access: token.clone(), ..Tokens::default() });
        }
        let (file, text) = (read_json(&self.file), |value: &Value| value.as_str().map(String::from));
        match self.vendor {
            Vendor::Claude => {
                let login = &file["claudeAiOauth"];
                let expires = login["expiresAt"].as_i64().map(|milliseconds| milliseconds / 1000);
                Some(Tokens {
                    access: text(&login["accessToken"])?,
                    refresh: text(&login["refreshToken"]),
                    account: None,
                    expires,
                })
            }
            Vendor::Codex => {
                let (login, access) = (&file["tokens"], text(&file["tokens"]["access_token"])?);
                let claims = access
                    .split('.')
                    .nth(1)
                    .and_then(|part| URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok());
                let expires =
                    claims.and_then(|claims| serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64());
                Some(Tokens {
                    access,
                    refresh: text(&login["refresh_token"]),
                    account: text(&login["account_id"]),
                    expires,
                })
            }
        }
    }

    /// Runs the user's own CLI, outside any sandbox, in a directory where no project can configure it.
    fn refresh(&self, dir: &Path) -> Result<()> {
        let mut command = Command::new(self.vendor.program());
        let env = self.env.iter().filter(|(name, _)| !CREDENTIAL_VARIABLES.contains(&name.as_str()));
        command
            .env_clear()
            .envs(env)
            .current_dir(dir)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        match self.vendor {
            Vendor::Claude => command
                .args([
                    "-p",
                    ".",
                    "--tools",
                    "",
                    "--setting-sources",
                    "",
                    "--strict-mcp-config",
                    "--no-session-persistence",
                ])
                .envs([
                    ("ANTHROPIC_BASE_URL", NO_MODEL),
                    ("CLAUDE_CODE_MAX_RETRIES", "0"),
                    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
                ]),
            Vendor::Codex => {
                let provider = format!(
                    "model_providers.refresh={{name='refresh',base_url='{NO_MODEL}',requires_openai_auth=true,request_max_retries=0,stream_max_retries=0}}"
                );
                let off = ["unbounded_connection_retries", "plugins", "apps"]
                    .map(|feature| format!("features.{feature}=false"));
                let settings = off.into_iter().chain([
                    provider,
                    "model_provider=refresh".into(),
                    "analytics.enabled=false".into(),
                ]);
                command
                    .args(["exec", "--skip-git-repo-check", "--ephemeral"])
                    .args(settings.flat_map(|setting| ["-c".into(), setting]))
                    .arg(".")
            }
        };
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot run `{}` to refresh your login", self.vendor.program()))?;
        let started = Instant::now();
        while child.try_wait()?.is_none() && started.elapsed() < REFRESH_TIMEOUT {
            std::thread::sleep(Duration::from_millis(20));
        }
        let has_ended = child.try_wait()?.is_some();
        child.kill().and_then(|()| child.wait())?;
        ensure!(
            has_ended || self.tokens().is_some_and(|tokens| tokens.lasts(0)),
            "`{}` took too long to refresh your login",
            self.vendor.program()
        );
        Ok(())
    }
}
