//! Finds the user's token for a forge, where that forge's own tool would.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::Result;
use wavelock_core::forge::{Forge, Kind};

use crate::{Host, refuse};

const GITHUB: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const ENTERPRISE: [&str; 2] = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
const GITLAB: [&str; 2] = ["GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"];
const GITEA: [&str; 3] = ["GITEA_TOKEN", "GITEA_SERVER_TOKEN", "FORGEJO_TOKEN"];

/// No step is given such a variable, whatever its project asks.
pub(crate) fn is_token_variable(name: &str) -> bool {
    [&GITHUB[..], &ENTERPRISE, &GITLAB, &GITEA].iter().any(|names| names.contains(&name))
}

/// Whether it is GitHub's own service, whose API has a host of its own.
pub(super) fn is_hosted_github(forge: &Forge) -> bool {
    let host = &*forge.host;
    forge.kind == Kind::GitHub
        && (matches!(host, "github.com" | "github.localhost") || host.ends_with(".ghe.com"))
}

pub(super) fn find(host: &Host, forge: &Forge) -> Result<String> {
    let name = &*forge.host;
    let (variables, question, login): (&[&str], &[&str], _) = match forge.kind {
        Kind::GitHub => {
            let variables = if is_hosted_github(forge) { &GITHUB } else { &ENTERPRISE };
            (variables, &["auth", "token", "--hostname", name], "auth login")
        }
        Kind::GitLab => (&GITLAB, &["config", "get", "token", "--host", name], "auth login"),
        _ => (&GITEA, &["login", "helper", "get"], "login add"),
    };
    let is_token = |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let given =
        variables.iter().filter_map(|name| Some(host.env.get(*name)?.trim().to_string())).find(is_token);
    given.or_else(|| stored(host, forge, question).filter(is_token)).ok_or_else(|| {
        let remedy = format!("run `{} {login}`, or set {}", forge.kind.cli(), variables[0]);
        refuse(format!("there is no token for {name}"), remedy)
    })
}

/// `tea` answers as a credential helper of git's.
fn stored(host: &Host, forge: &Forge, question: &[&str]) -> Option<String> {
    let mut tool = Command::new(forge.kind.cli());
    tool.args(question).current_dir("/").env_clear().envs(&host.env);
    let mut child = tool.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    write!(child.stdin.take()?, "protocol={}\nhost={}\n\n", forge.scheme(), forge.host).ok();
    let output = child.wait_with_output().ok().filter(|output| output.status.success())?;
    let answer = String::from_utf8(output.stdout).ok()?;
    Some(answer.lines().find_map(|line| line.strip_prefix("password=")).unwrap_or(&answer).trim().into())
}
