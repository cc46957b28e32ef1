//! The only refs that a run writes: its result branches, and pins that keep its commits from `git gc`.

use anyhow::{Result, bail};
use wavelock_core::{Run, Work};

use super::Repo;

const USUAL_DEFAULTS: [&str; 2] = ["main", "master"];

impl Repo {
    pub(crate) fn current_branch(&self) -> Result<Option<String>> {
        let name = self.git.run(["symbolic-ref", "--quiet", "HEAD"]).answer()?;
        Ok(name.and_then(|name| name.strip_prefix("refs/heads/").map(String::from)))
    }

    pub(crate) fn branch_tip(&self, name: &str) -> Result<Option<String>> {
        self.git.commit_of(&format!("refs/heads/{name}"))
    }

    pub(crate) fn is_branch_name(&self, name: &str) -> Result<bool> {
        let is_word = |part: &str| {
            !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let well_formed = name.split('/').all(is_word)
            || self.git.run(["check-ref-format", &format!("refs/heads/{name}")]).answer()?.is_some();
        Ok(well_formed && !name.starts_with('-') && name != "HEAD" && name != "@")
    }

    /// Whether a branch is the default one, or checked out anywhere. No run may move such a branch.
    pub(crate) fn is_off_limits(&self, name: &str) -> Result<bool> {
        let (local, format) = (format!("refs/heads/{name}"), "--format=%(refname) %(symref) %(worktreepath)");
        let found = self.git.run(["for-each-ref", format, &local, "refs/remotes/*/HEAD"]).text()?;
        let rules_out = |line: &str| match *line.splitn(3, ' ').collect::<Vec<_>>() {
            [this, alias_of, checkout] if this == local => !alias_of.is_empty() || !checkout.is_empty(),
            [remote_head, default, _] => {
                remote_head.strip_suffix("HEAD").is_some_and(|remote| default == format!("{remote}{name}"))
            }
            _ => false,
        };
        Ok(USUAL_DEFAULTS.iter().any(|usual| usual.eq_ignore_ascii_case(name))
            || found.lines().any(rules_out))
    }

    /// A `packed-refs` file with the default branch and `launch_branch`, local and remote.
    pub(crate) fn refs_for_steps(&self, launch_branch: Option<&str>) -> Result<String> {
        let names = USUAL_DEFAULTS.into_iter().chain(launch_branch);
        let refs =
            names.flat_map(|name| [format!("refs/heads/{name}"), format!("refs/remotes/origin/{name}")]);
        let listing = self
            .git
            .run(["for-each-ref".into(), "--format=%(objectname) %(refname)".into()].into_iter().chain(refs));
        Ok(String::from_utf8_lossy(&listing.bytes()?).into())
    }

    /// Points a branch at the work, under the first of its possible names that is ours to use.
    /// Doing it twice gives the same name.
    pub(crate) fn publish(&self, work: &Work, run: &Run) -> Result<Work> {
        let run_branch = run.start().line.name.as_str();
        let spares = (1..100)
            .map(|number| if number == 1 { run_branch.into() } else { format!("{run_branch}-{number}") });
        let mut last_error = None;
        for name in [work.branch().into(), work.line.name.clone()].into_iter().chain(spares) {
            let is_continued = run.continuations().iter().any(|more| more.work.branch() == name);
            match self.claim_branch(&name, work, name.starts_with(run_branch), is_continued) {
                Ok(true) => {
                    return Ok(Work { renamed: (name != work.line.name).then_some(name), ..work.clone() });
                }
                Ok(false) => {}
                Err(error) => last_error = Some(error),
            }
        }
        bail!(
            "cannot create the result branch: {}",
            last_error.map_or("every name is taken".into(), |error| error.to_string())
        )
    }

    fn claim_branch(
        &self,
        name: &str,
        work: &Work,
        is_the_runs_own: bool,
        is_continued: bool,
    ) -> Result<bool> {
        if !is_the_runs_own && (!self.is_branch_name(name)? || self.is_off_limits(name)?) {
            return Ok(false);
        }
        let expected = match self.branch_tip(name)? {
            Some(tip) if tip == work.commit => return Ok(true),
            Some(tip) if name == work.line.name && tip == work.line.origin && !is_the_runs_own => tip,
            Some(tip)
                if is_continued
                    && self.git.is_ancestor(&tip, &work.commit)?
                    && !self.is_off_limits(name)? =>
            {
                tip
            }
            Some(_) => return Ok(false),
            // A branch called `origin/main` or `v1.0` would change what that name means to the user.
            None if !is_the_runs_own && self.git.commit_of(name)?.is_some() => return Ok(false),
            None => String::new(),
        };
        self.git
            .run(["update-ref", "-m", "wave run", &format!("refs/heads/{name}"), &work.commit, &expected])
            .bytes()?;
        Ok(true)
    }

    /// Starts the git that takes them. If that fails, so will the first pin.
    pub(crate) fn await_pins(&self) {
        self.order_pins("").ok();
    }

    fn order_pins(&self, orders: &str) -> Result<()> {
        let order = format!("start\n{orders}commit\n");
        self.pinner
            .ask(&self.git, "update-ref --stdin", &order, |talk| talk.line().and_then(|_| talk.line()))
            .map(drop)
    }

    pub(crate) fn pin(&self, run: &str, commit: &str) -> Result<()> {
        self.pin_as(run, commit, commit)
    }

    /// A pin that can be found again after a crash.
    pub(crate) fn pin_as(&self, run: &str, name: &str, commit: &str) -> Result<()> {
        let pin = format!("refs/wave/{run}/{name}");
        self.order_pins(&format!("update {pin} {commit}\n"))?;
        self.ensure_whole(&pin, commit)
    }

    pub(crate) fn pinned(&self, run: &str, name: &str) -> Result<Option<String>> {
        self.git.commit_of(&format!("refs/wave/{run}/{name}"))
    }

    pub(crate) fn unpin_all(&self, run: &str) -> Result<()> {
        let orders = self
            .git
            .run(["for-each-ref", "--format=delete %(refname)", &format!("refs/wave/{run}/")])
            .bytes()?;
        self.git.run(["update-ref", "--stdin"]).input(orders).bytes().map(drop)
    }
}
