//! The remote helper through which a step's git fetches and pushes. It runs inside the step.

use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};

use super::stand_in::ask;
use super::wire::{Ask, START_VARIABLE};
use crate::repo::git::Git;

pub(super) fn converse(git: &Git) -> Result<()> {
    let (mut lines, mut is_dry) = (io::stdin().lines().map_while(Result::ok), false);
    while let Some(line) = lines.next().filter(|line| !line.is_empty()) {
        let (command, rest) = line.split_once(' ').unwrap_or((&line, ""));
        let mut batch = || -> Vec<_> {
            let more = lines.by_ref().take_while(|line| !line.is_empty());
            [line.clone()]
                .into_iter()
                .chain(more)
                .filter_map(|line| Some(line.split(' ').nth(1)?.to_string()))
                .collect()
        };
        let reply = match command {
            "capabilities" => "fetch\npush\noption\nobject-format\n\n".into(),
            // A push is never forced, so a lease changes nothing.
            "option" if ["dry-run ", "object-format", "cas "].iter().any(|name| rest.starts_with(name)) => {
                is_dry |= rest == "dry-run true";
                "ok\n".into()
            }
            "option" => "unsupported\n".into(),
            "list" => {
                let format = git.run(["rev-parse", "--show-object-format"]).text().unwrap_or("sha1".into());
                format!(":object-format {format}\n{}\n", String::from_utf8(obtain(&Ask::List)?)?)
            }
            "fetch" => {
                let pack = obtain(&Ask::Fetch(batch()))?;
                if !pack.is_empty() {
                    git.run(["index-pack", "--stdin"]).input(pack).bytes()?;
                }
                "\n".into()
            }
            "push" => batch().iter().map(|spec| push(git, spec, is_dry)).collect::<Result<String>>()? + "\n",
            _ => bail!("git asked for `{command}`, which a step's remote does not offer"),
        };
        io::stdout().write_all(reply.as_bytes())?;
    }
    Ok(())
}

fn obtain(what: &Ask) -> Result<Vec<u8>> {
    let answer = ask(what, &[])?;
    ensure!(answer.code == 0, "the remote was not read");
    Ok(answer.stdout)
}

fn push(git: &Git, spec: &str, is_dry: bool) -> Result<String> {
    let (source, target) = spec.trim_start_matches('+').rsplit_once(':').context("git named no target")?;
    let commit = git.commit_of(source)?.unwrap_or_default();
    let known = git.commit_of(&std::env::var(START_VARIABLE).unwrap_or_default())?;
    let pack = match known.filter(|_| !commit.is_empty()) {
        Some(known) => git.pack(&format!("{commit}\n^{known}\n"), true).bytes()?,
        None => Vec::new(),
    };
    let is_accepted = is_dry || ask(&Ask::Push { commit, target: target.into() }, &pack)?.code == 0;
    Ok(if is_accepted {
        format!("ok {target}\n")
    } else {
        format!("error {target} see Wavelock's reason above\n")
    })
}
