//! Finds where the branches that steps name start.

use std::collections::BTreeMap;

use anyhow::Result;
use wavelock_core::event::Start;
use wavelock_core::plan::{Branch, Plan, Step, Workspace};
use wavelock_core::{Commit, Line, Template};

use crate::refusal::refuse;
use crate::repo::Repo;

/// `known` gives the lines that earlier steps have named.
pub(crate) fn of_step<'a>(
    repo: &Repo,
    start: &Start,
    step: &Step,
    render: impl Fn(&Template) -> Result<String>,
    known: impl Fn(&str) -> Option<&'a Line>,
) -> Result<Line> {
    let Workspace::Project { branch: Some(Branch { name, base }) } = &step.workspace else {
        return Ok(start.line.clone());
    };
    let text = |template: &Option<Template>| {
        let text = template.as_ref().map(&render).transpose()?;
        anyhow::Ok(text.map(|text| text.trim().to_string()).filter(|text| !text.is_empty()))
    };
    let base_commit = || match text(base)? {
        Some(base) => {
            known(&base).map_or_else(|| starting_commit(repo, Some(&base)), |line| Ok(line.origin.clone()))
        }
        None => Ok(start.head.clone()),
    };
    match text(name)? {
        None => Ok(Line::new(&start.line.name, base_commit()?)),
        Some(name) if let Some(line) = known(&name) => Ok(line.clone()),
        Some(name) if repo.is_branch_name(&name)? => {
            Ok(Line::new(&name, repo.branch_tip(&name)?.map_or_else(base_commit, Ok)?))
        }
        Some(name) => Err(refuse(
            format!("step `{}` names the branch {name:?}, which git does not accept", step.id),
            "use a name without spaces or punctuation, such as `{{ pipeline_id }}`",
        )),
    }
}

/// Those of the plan's own steps that need no artifact to name theirs.
pub(crate) fn at_start(repo: &Repo, plan: &Plan, start: &Start) -> Result<BTreeMap<String, Line>> {
    let render = |template: &Template| {
        template.render(|value| start.value(value).ok_or_else(|| anyhow::anyhow!("not known yet")))
    };
    let mut lines = BTreeMap::<String, Line>::new();
    for step in &plan.steps {
        if let Workspace::Project { branch: Some(Branch { name, base }) } = &step.workspace
            && name.iter().chain(base).all(|template| render(template).is_ok())
        {
            let line =
                of_step(repo, start, step, render, |name| lines.values().find(|line| line.name == name))?;
            lines.insert(step.id.clone(), line);
        }
    }
    Ok(lines)
}

pub(crate) fn starting_commit(repo: &Repo, base: Option<&str>) -> Result<Commit> {
    let found = match (repo.git.commit_of(base.unwrap_or("HEAD"))?, base) {
        // As with `git switch`, a branch that was fetched and never checked out goes by its own name.
        (None, Some(base)) => repo.git.commit_of(&format!("refs/remotes/origin/{base}"))?,
        (found, _) => found,
    };
    found.ok_or_else(|| match base {
        Some(base) => refuse(
            format!("the base `{base}` names no commit"),
            "give a branch, a tag or a commit of this repository",
        ),
        None => refuse("this repository has no commit yet", "make one: `git add -A && git commit -m Start`"),
    })
}
