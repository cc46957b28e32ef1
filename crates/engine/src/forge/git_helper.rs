//! The remote helper through which a step's git fetches and pushes. It runs inside the step.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::stand_in::ask;
use super::wire::{Ask, READ_ONLY_VARIABLE, START_VARIABLE};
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
                if rest != "for-push" {
                    set_aside_read_only_paths(git)?;
                }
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

/// Otherwise a checkout would fail on them, and `git add -A` would then undo the fetched commit's changes there.
fn set_aside_read_only_paths(git: &Git) -> Result<()> {
    let paths = std::env::var(READ_ONLY_VARIABLE).unwrap_or_default();
    // A repository that the step has made itself has no read-only paths.
    let start = git.commit_of(&std::env::var(START_VARIABLE).unwrap_or_default()).ok().flatten();
    if paths.is_empty() || start.is_none() {
        return Ok(());
    }
    let info = PathBuf::from(git.run(["rev-parse", "--absolute-git-dir"]).text()?).join("info");
    if !info.is_dir() || info.join("sparse-checkout").exists() {
        return Ok(());
    }
    let patterns = |start: &str| paths.lines().map(|path| format!("\n{start}{path}")).collect::<String>();
    fs_err::write(info.join("sparse-checkout"), format!("/*{}\n", patterns("!/")))?;
    writeln!(fs_err::File::options().append(true).open(info.join("exclude"))?, "{}", patterns("/"))?;
    for key in ["core.sparseCheckout", "sparse.expectFilesOutsideOfPatterns"] {
        git.run(["config", key, "true"]).bytes()?;
    }
    let pathspecs = paths.lines().map(|path| format!(":(top,literal){path}"));
    let files = git.run(["ls-files", "-z", "--"].map(String::from).into_iter().chain(pathspecs)).bytes()?;
    git.run(["update-index", "-z", "--skip-worktree", "--stdin"]).input(files).bytes().map(drop)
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
