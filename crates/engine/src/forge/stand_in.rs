//! The programs that a step finds in place of `gh`, `glab` and `tea`. They run inside it and hold nothing.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::api::Item;
use super::git_helper;
use super::wire::{self, Answer, Ask, GIT_HELPER, MAX_ORDER_BYTES, Order};
use super::words::Words;
use crate::broker::hook::ADDRESS_VARIABLE;
use crate::broker::post;
use crate::repo::git::Git;

/// If this process was started as a stand-in inside a step, plays that part.
pub fn stand_in(args: &[OsString]) -> Option<ExitCode> {
    let name = Path::new(args.first()?).file_name()?.to_str()?;
    let git = || Git::new("git".into(), Path::new("."), std::env::vars_os().collect());
    let result = match name {
        GIT_HELPER => git_helper::converse(&git()).map(|()| 0),
        "gh" | "glab" | "tea" => {
            relay(name, args[1..].iter().map(|arg| arg.to_string_lossy().into_owned()).collect(), &git())
        }
        _ => return None,
    };
    Some(ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("Wavelock: {error:#}");
        1
    })))
}

/// Prints what the engine has to say, and returns the rest.
pub(super) fn ask(ask: &Ask, bytes: &[u8]) -> Result<Answer> {
    let (_, response) = post(&std::env::var(ADDRESS_VARIABLE)?, wire::PATH, &wire::frame(ask, bytes)?, None)?;
    let (answer, stdout) = wire::unframe::<Answer>(&response)?;
    eprint!("{}", answer.stderr);
    Ok(Answer { stdout: stdout.into(), ..answer })
}

fn relay(tool: &str, args: Vec<String>, git: &Git) -> Result<u8> {
    let words = Words::read(tool, &args)?;
    let is_pull = matches!(words.noun, "pr" | "mr" | "pull" | "pulls") && !words.has(&["help", "h"]);
    if is_pull && matches!(words.verb, "checkout" | "co") {
        return check_out(&words, git);
    }
    let branch = git.run(["symbolic-ref", "--quiet", "--short", "HEAD"]).text().unwrap_or_default();
    let mut order = Order { args: args.clone(), branch, ..Order::default() };
    for (_, name) in words.files() {
        order.files.insert(name.into(), read(name)?);
    }
    if words.noun == "comment" && words.operands.len() == 1 {
        order.args.push(read("-")?);
    }
    // The real tool sees no commits, and would push the branch itself.
    let fills = ["-f", "--fill", "--fill-first", "--fill-verbose", "--fill-commit-body"];
    if is_pull && words.verb == "create" && args.iter().any(|arg| fills.contains(&&**arg)) {
        order.args.retain(|arg| !fills.contains(&&**arg));
        let body = if tool == "gh" { "body" } else { "description" };
        for (name, format) in [("title", "--format=%s"), (body, "--format=%b")] {
            if !words.has(&[name, &format!("{name}-file")]) {
                order.args.push(format!("--{name}={}", git.run(["log", "-1", format]).text()?));
            }
        }
    }
    let answer = ask(&Ask::Run(order), &[])?;
    // A reader such as `head` may have gone.
    io::stdout().write_all(&answer.stdout).ok();
    Ok(answer.code)
}

fn read(name: &str) -> Result<String> {
    let source: Box<dyn Read> =
        if name == "-" { Box::new(io::stdin()) } else { Box::new(fs_err::File::open(name)?) };
    io::read_to_string(source.take(MAX_ORDER_BYTES as u64 + 1))
        .with_context(|| format!("cannot send {name} as text"))
}

fn check_out(words: &Words, git: &Git) -> Result<u8> {
    let selector = words.operands.first().context("name the pull request to check out")?;
    let named = words.value(&["repo"]).filter(|_| selector.parse::<u64>().is_ok());
    let answer =
        ask(&Ask::Pull(named.map_or(selector.to_string(), |repo| format!("{repo}#{selector}"))), &[])?;
    if answer.code != 0 {
        return Ok(answer.code);
    }
    let Item { number, head, base, is_from_fork, .. } = serde_json::from_slice(&answer.stdout)?;
    let own = if is_from_fork { format!("pr-{number}") } else { head };
    let source = match is_from_fork {
        true => {
            format!("refs/{}/{number}/head", if words.tool == "glab" { "merge-requests" } else { "pull" })
        }
        false => format!("refs/heads/{own}"),
    };
    let (tracking, branch) =
        (format!("refs/remotes/origin/{own}"), words.value(&["body", "branch"]).unwrap_or(&own));
    let base_spec = format!("+refs/heads/{base}:refs/remotes/origin/{base}");
    git.run(["fetch", "origin", &format!("+{source}:{tracking}"), &base_spec]).bytes()?;
    let is_there = |name: &str| anyhow::Ok(git.commit_of(&format!("refs/heads/{name}"))?.is_some());
    // Prompts go on to compare with the base by its plain name.
    if !is_there(&base)? {
        git.run(["branch", "--", &base, &format!("refs/remotes/origin/{base}")]).bytes()?;
    }
    if is_there(branch)? && !words.has(&["force", "f"]) {
        git.run(["switch", "--", branch]).bytes()?;
        git.run(["merge", "--ff-only", &tracking]).bytes()?;
    } else {
        git.run(["checkout", "-B", branch, &tracking]).bytes()?;
    }
    eprintln!("Switched to branch '{branch}'");
    Ok(0)
}
