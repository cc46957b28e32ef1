//! Runs a forge's real tool in a sandbox of its own, which has the token and reaches only the forge.

use std::collections::BTreeMap;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use wavelock_core::Destination;
use wavelock_core::forge::{Forge, Kind};
use wavelock_core::secrets::Secrets;
use wavelock_sandbox::{Confined, Ending, Flow, Jail, Mount, Stream, Watcher};

use super::api::Api;
use super::wire::{Answer, Order};
use super::words::Words;
use crate::broker::{self, Broker, Dialler, Reporter, Session};
use crate::workshop::Workshop;

const TIMEOUT: Duration = Duration::from_secs(30 * 60);
const MAX_OUTPUT_BYTES: usize = 32 << 20;

/// Arguments name files from here, since `/tmp` may really be elsewhere.
/// A repository with no commits. It tells the tool the remote and the current branch, and has nothing to push.
const REPO: &str = "/tmp/repo";

/// Moves stdin into the tool's configuration, and runs the tool. `gh` would otherwise try to upgrade that file.
/// Stdin is emptied because it could be opened again by name.
const PRELUDE: &str = r#"umask 077; mkdir -p "${0%/*}"; echo 'version: "1"' > "${0%/*}/config.yml"; cat > "$0"; : > /dev/stdin; exec "$@""#;

pub(super) struct Tool<'a> {
    pub(super) workshop: &'a Workshop,
    pub(super) forge: &'a Forge,
    /// Without it, the tool has no token and no network.
    pub(super) api: Option<&'a Api>,
    pub(super) reporter: &'a Reporter,
}

impl Tool<'_> {
    pub(super) fn run(&self, order: &Order, is_unwanted: &dyn Fn() -> bool) -> Result<Answer> {
        let (workshop, forge, name) = (self.workshop, self.forge, self.forge.kind.cli());
        let program =
            workshop.view.find_program(name).with_context(|| format!("`{name}` is not installed"))?;
        let (words, mut args) = (Words::read(name, &order.args)?, order.args.clone());
        let remote = format!("[remote \"origin\"]\nurl = {}.git\n", forge.url());
        let head =
            format!("ref: refs/heads/{}\n", if order.branch.is_empty() { "detached" } else { &order.branch });
        let skeleton = [("HEAD", &*head), ("config", &remote), ("objects/none", ""), ("refs/.none", "")];
        let mut mounts = workshop.view.mounts.clone();
        mounts.extend(skeleton.map(|(path, content)| Mount::file(format!("{REPO}/.git/{path}"), content)));
        for (at, name) in words.files() {
            mounts.push(Mount::file(
                format!("/tmp/files/{at}"),
                &**order.files.get(name).context("a file is missing")?,
            ));
            args[at] = format!("{}../files/{at}", args[at].strip_suffix(name).unwrap_or_default());
        }

        // `--jq` can print the environment, so the token is in a file whose name no command can know in advance.
        let unguessable = format!("{:032x}", fastrand::u128(..));
        let dir = format!("/tmp/{unguessable}");
        let authorities = format!("{dir}.pem");
        mounts.push(Mount::file(&authorities, users_authorities(&workshop.host.env)));
        let (file, config) = self.login(words.value(&["login"]));
        let env = [
            ("GH_CONFIG_DIR", &*dir),
            ("GLAB_CONFIG_DIR", &dir),
            ("XDG_CONFIG_HOME", &dir),
            ("SSL_CERT_FILE", &authorities),
            ("GH_HOST", &forge.host),
            ("GITLAB_HOST", &forge.host),
            ("HTTP_PROXY", broker::URL),
            ("HTTPS_PROXY", broker::URL),
            ("GH_NO_UPDATE_NOTIFIER", "1"),
            ("NO_COLOR", "1"),
        ];
        let network = if self.api.is_some() { destinations(forge)? } else { Vec::new() };
        let is_local = network.first().is_some_and(|host| host.local_port().is_some());
        let mut broker = Broker::new(&workshop.host, Secrets::new([]));
        broker.dialler = Dialler::for_host(&workshop.host.env, &forge.host);
        let session = Arc::new(Session::new(Arc::new(broker), network, self.reporter.clone()));
        let local_ports = session.local_ports().into_iter().filter(|_| is_local).map(|(_, port)| port);
        let start = [
            "sh".into(),
            "-c".into(),
            PRELUDE.into(),
            format!("../{unguessable}/{file}"),
            program.display().to_string(),
        ];
        let jail = Jail {
            level: workshop.host.sandbox,
            mounts,
            cwd: REPO.into(),
            command: start.into_iter().chain(args).collect(),
            env: workshop
                .view
                .env
                .iter()
                .cloned()
                .chain(env.map(|(name, value)| (name.into(), value.into())))
                .collect(),
            stdin: config.to_string().into(),
            ports: [broker::PORT].into_iter().chain(local_ports).collect(),
            ..Jail::default()
        };
        let mut confined = Confined::spawn(&workshop.launcher, &jail)?;
        let _line = workshop.switchboard.serve(&session, std::mem::take(&mut confined.listeners))?;
        let mut output = Output { streams: Default::default(), is_unwanted };
        let ending = confined.supervise(TIMEOUT, &workshop.stop, &mut output)?;
        ensure!(!output.is_full(), "`{name}` printed over {} MiB; ask it for less", MAX_OUTPUT_BYTES >> 20);
        let Ending::Exited(code) = ending else {
            anyhow::bail!("`{name}` was stopped before it had finished")
        };
        // A repository's description can hold further credentials.
        let field = regex::Regex::new(r#"("(?:runners|temp_clone)_token":\s*")[^"]+"#)?;
        let [stdout, stderr] = output.streams.map(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            let text = field.replace_all(&text, "$1[masked token]");
            self.api.map_or(text.to_string(), |api| text.replace(&api.token, "[masked token]"))
        });
        Ok(Answer { code, stderr, stdout: stdout.into() })
    }

    /// The file in which the tool looks for its logins, and its content.
    fn login(&self, name: Option<&str>) -> (&'static str, Value) {
        let (forge, token) = (self.forge, self.api.map(|api| &api.token));
        match forge.kind {
            Kind::GitHub => ("hosts.yml", json!({&forge.host: {"oauth_token": token}})),
            Kind::GitLab => {
                let host = json!({"token": token, "api_protocol": forge.scheme(), "api_host": forge.host});
                (
                    "config.yml",
                    json!({"check_update": false, "telemetry": false, "hosts": {&forge.host: host}}),
                )
            }
            _ => {
                let url = format!("{}://{}", forge.scheme(), forge.host);
                let login =
                    json!({"name": name.unwrap_or("forge"), "url": url, "token": token, "default": true});
                ("tea/config.yml", json!({"logins": [login]}))
            }
        }
    }
}

/// The certificates that the engine's own requests trust too. The tools also read the system's directory.
fn users_authorities(env: &BTreeMap<String, String>) -> Vec<u8> {
    let dirs = env.get("SSL_CERT_DIR").into_iter().flat_map(std::env::split_paths);
    let listed = dirs.flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let files = env.get("SSL_CERT_FILE").map(PathBuf::from).into_iter().chain(listed);
    files.flat_map(std::fs::read).collect::<Vec<_>>().join(&b'\n')
}

/// The user chose the remote, so the forge may be on a private network.
fn destinations(forge: &Forge) -> Result<Vec<Destination>> {
    let mut names = vec![forge.host.clone()];
    if forge.kind == Kind::GitHub {
        // The last two hold the logs of CI runs.
        let logs = ["*.actions.githubusercontent.com", "*.blob.core.windows.net"].map(String::from);
        names.extend([format!("api.{}", forge.host)].into_iter().chain(logs));
    }
    let port = if forge.is_plain_http { 80 } else { 443 };
    let found = forge.host.to_socket_addrs().or_else(|_| (&*forge.host, port).to_socket_addrs());
    names.extend(found.into_iter().flatten().map(|address| address.to_string()));
    names.iter().map(|name| Destination::new(name).map_err(anyhow::Error::msg)).collect()
}

struct Output<'a> {
    streams: [Vec<u8>; 2],
    is_unwanted: &'a dyn Fn() -> bool,
}

impl Output<'_> {
    fn is_full(&self) -> bool {
        self.streams.iter().any(|bytes| bytes.len() > MAX_OUTPUT_BYTES)
    }
}

impl Watcher for Output<'_> {
    fn output(&mut self, stream: Stream, bytes: &[u8]) -> std::io::Result<()> {
        if !self.is_full() {
            self.streams[usize::from(stream == Stream::Stderr)].extend(bytes);
        }
        Ok(())
    }

    fn flow(&mut self) -> Flow {
        if self.is_full() || (self.is_unwanted)() { Flow::Terminate } else { Flow::Continue }
    }
}
