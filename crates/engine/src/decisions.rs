//! What the user has decided about a project. It is asked once, and kept outside the repository.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use wavelock_core::plan::{Executor, Plan};
use wavelock_core::secrets::Secrets;
use wavelock_core::{Destination, Digest};

use crate::accounts::passable_env;
use crate::disk::replace;
use crate::refusal::refuse;
use crate::spending::{DEFAULT_DAY, raised_day};
use crate::{Engine, kit, private_dir, registries, services};

const YES: &str = "yes";
const ALLOWED: &str = "allowed ";
const REFUSED: &str = "refused ";

/// Something that a repository asks of the host, which takes the user's consent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Wish {
    /// What `wave allow` calls it, such as `mcp:tracker`.
    pub name: String,
    /// All that the user agrees to. If it changes, they are asked again.
    pub description: String,
}

impl Wish {
    pub fn to_reach(place: &Destination) -> Self {
        let description = format!("steps may reach {place}, on this machine or its private network");
        Self { name: place.to_string(), description }
    }

    fn topic(&self) -> String {
        format!("{ALLOWED}{} {}", self.name, Digest::of(&self.description).as_str())
    }
}

/// Each with its environment.
fn declared_secrets(plan: &Plan) -> impl Iterator<Item = (&String, &String)> {
    let policies = plan.all_steps().into_iter().map(|step| &step.policy);
    policies.flat_map(|policy| {
        policy.environment.iter().flat_map(|place| policy.env.iter().map(move |name| (place, name)))
    })
}

impl Engine {
    /// The remembered answer or, if someone is there to ask, a new one.
    pub(crate) fn decide(&self, topic: &str, question: &str, answers: &[&str]) -> Result<Option<String>> {
        if let Some(known) = self.decisions()?.remove(topic) {
            return Ok(Some(known));
        }
        let answer = self.host.ask.and_then(|ask| ask(question, answers));
        // A refusal is not kept, so that the user can think again.
        if let Some(answer) = answer.as_deref().filter(|answer| *answer != "no") {
            self.revise(|decisions| decisions.insert(topic.into(), answer.into()))?;
        }
        Ok(answer)
    }

    /// All that a plan asks of the host.
    pub fn wishes(&self, plan: &Plan) -> Result<Vec<Wish>> {
        Ok([self.stated_wishes(plan), registries::wishes(self, plan)?].concat())
    }

    /// Those that the plan itself states. Registries ask for their own once they are found.
    fn stated_wishes(&self, plan: &Plan) -> Vec<Wish> {
        let steps = plan.all_steps();
        let policies = steps
            .iter()
            .flat_map(|step| [&step.policy].into_iter().chain(step.reviews().map(|review| &review.policy)));
        let policies = policies.chain(plan.all_hooks().map(|hook| &hook.policy));
        let places = policies.flat_map(|policy| &policy.network).filter(|place| place.is_private());
        let services = plan.services.iter().map(services::wish);
        places
            .map(Wish::to_reach)
            .chain(services)
            .chain(kit::wishes(self, plan))
            .chain(self.wish_to_spend(plan))
            .collect()
    }

    /// None is needed where the default does not apply: on a login, or beside a limit of the user's own.
    fn wish_to_spend(&self, plan: &Plan) -> Option<Wish> {
        let (asked, usual) = (raised_day(plan)?.amount, DEFAULT_DAY.amount);
        let may_be_billed = |executor: &Executor| {
            !executor.is_local() && !matches!(self.payers_for(executor), Ok((_, false)))
        };
        let description =
            format!("its runs may spend {asked} a day, in place of your {usual} for all projects");
        (!self.host.config.limits.iter().any(|own| own.is_like(&DEFAULT_DAY))
            && plan.executors().any(may_be_billed))
        .then(|| Wish { name: "budget:day".into(), description })
    }

    pub(crate) fn require_consent(&self, plan: &Plan) -> Result<()> {
        // A deploy that finds out halfway cannot be rolled back either.
        if let Some((place, name)) =
            declared_secrets(plan).find(|(_, name)| !passable_env(&self.host).contains_key(*name))
        {
            return Err(refuse(
                format!(
                    "environment `{place}` declares `{name}`, which is not set or is a model's credential"
                ),
                "export it, or take it out of that environment's `secrets` in .wave/project-profile.json",
            ));
        }
        self.stated_wishes(plan).iter().try_for_each(|wish| self.require(wish))
    }

    /// The values of the variables that deploy environments declare, whatever their names, for masking.
    pub(crate) fn deploy_secrets(&self, plan: &Plan) -> Vec<(String, String)> {
        let masked = |(_, name): (_, &String)| {
            let as_secret = BTreeMap::from([(format!("{name}_SECRET"), self.host.env.get(name)?.clone())]);
            Some(
                Secrets::in_environment(&as_secret)
                    .into_iter()
                    .map(|(_, value)| (name.clone(), value))
                    .collect::<Vec<_>>(),
            )
        };
        declared_secrets(plan).filter_map(masked).flatten().collect()
    }

    /// Asks for consent that has not been given yet, and refuses if nobody gives it.
    pub(crate) fn require(&self, wish: &Wish) -> Result<()> {
        if self.is_allowed(wish)? {
            return Ok(());
        }
        let Wish { name, description } = wish;
        let request = format!("`{name}` needs your consent: {description}");
        let answer = self.host.ask.and_then(|ask| ask(&format!("{request}\nAllow it?"), &[YES, "no"]));
        if answer.as_deref() == Some(YES) {
            return self.allow(wish);
        }
        self.revise(|decisions| drop(decisions.insert(format!("{REFUSED}{name}"), description.clone())))?;
        Err(refuse(request, format!("consent once with `wave allow {name}`")))
    }

    pub fn is_allowed(&self, wish: &Wish) -> Result<bool> {
        Ok(self.decisions()?.contains_key(&wish.topic()))
    }

    pub fn allow(&self, wish: &Wish) -> Result<()> {
        self.revise(|decisions| {
            decisions.remove(&format!("{REFUSED}{}", wish.name));
            decisions.insert(wish.topic(), YES.into());
        })
    }

    /// Takes back every consent given under a name, and says whether there was one.
    pub fn revoke(&self, name: &str) -> Result<bool> {
        let is_about = |topic: &str| {
            topic
                .strip_prefix(ALLOWED)
                .and_then(|rest| rest.rsplit_once(' '))
                .is_some_and(|(of, _)| of == name)
        };
        self.revise(|decisions| decisions.extract_if(.., |topic, _| is_about(topic)).count() > 0)
    }

    /// What a run was last refused under a name. Its plan may be a frozen one, or from a file outside the project.
    pub fn last_refused(&self, name: &str) -> Result<Option<Wish>> {
        let description = self.decisions()?.remove(&format!("{REFUSED}{name}"));
        Ok(description.map(|description| Wish { name: name.into(), description }))
    }

    fn decisions_file(&self) -> PathBuf {
        self.host.state.join("projects").join(format!("{}.json", self.project_id()))
    }

    fn decisions(&self) -> Result<BTreeMap<String, String>> {
        let file = self.decisions_file();
        if !file.exists() {
            return Ok(BTreeMap::new());
        }
        serde_json::from_slice(&fs_err::read(&file)?)
            .with_context(|| format!("cannot read {}; delete it to be asked again", file.display()))
    }

    fn revise<T>(&self, change: impl FnOnce(&mut BTreeMap<String, String>) -> T) -> Result<T> {
        let dir = private_dir(self.host.state.join("projects"))?;
        // Without it, a run that is being refused could undo a revocation.
        let lock = std::fs::File::open(&dir)?;
        lock.lock()?;
        let mut decisions = self.decisions()?;
        let result = change(&mut decisions);
        replace(&self.decisions_file(), &serde_json::to_vec_pretty(&decisions)?)?;
        Ok(result)
    }
}
