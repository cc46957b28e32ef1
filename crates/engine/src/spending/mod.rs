//! Counts what agents spend, and says when a limit is reached.

mod ledger;
mod raise;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::budget::{Limit, Scope, Unit, Usage};
use wavelock_core::plan::Plan;
use wavelock_core::{Cause, Failure, Policy};

use self::ledger::Ledger;
pub(crate) use self::raise::raise;
use crate::Engine;
use crate::remote::Uplink;
use crate::threads::locked;

const DEFAULT_RUN: Limit = Limit::new(Scope::Run, Unit::Microdollars, 25_000_000);
pub(crate) const DEFAULT_DAY: Limit = Limit::new(Scope::UserDay, Unit::Microdollars, 100_000_000);

/// A project's limit for the day, if it takes the place of the user's default. That needs their consent.
pub(crate) fn raised_day(plan: &Plan) -> Option<&Limit> {
    plan.limits.iter().find(|limit| {
        (limit.scope, limit.amount.unit) == (Scope::Day, Unit::Microdollars)
            && limit.amount.value > DEFAULT_DAY.amount.value
    })
}

/// Every limit on a step, with where it comes from. The defaults apply where calls are billed one by one.
pub fn limits_on(
    plan: &Plan,
    policy: &Policy,
    users: &[Limit],
    is_metered: bool,
) -> Vec<(Limit, &'static str)> {
    let defaults = [Some(DEFAULT_RUN), Some(DEFAULT_DAY).filter(|_| raised_day(plan).is_none())]
        .into_iter()
        .flatten()
        .filter(|_| is_metered);
    let set = [(users, "your config.yaml"), (&plan.limits, "wave.yaml"), (&policy.limits, "the step")];
    let mut limits: Vec<_> =
        set.iter().flat_map(|(limits, source)| limits.iter().map(|limit| (*limit, *source))).collect();
    let unset: Vec<_> =
        defaults.filter(|default| !limits.iter().any(|(limit, _)| limit.is_like(default))).collect();
    limits.extend(unset.into_iter().map(|limit| (limit, "the default on an API key")));
    limits
}

/// What one attempt may spend.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Allowance {
    pub(crate) limits: Vec<Limit>,
    /// By the step's earlier attempts.
    pub(crate) spent: Usage,
    pub(crate) is_metered: bool,
}

/// One run's spending.
pub(crate) enum Wallet {
    Own {
        project: String,
        books: Mutex<(Usage, Ledger)>,
    },
    /// On a worker.
    Coordinators(Arc<Uplink>),
}

/// What has been spent in each scope but the step's.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub(crate) run: Usage,
    pub(crate) day: Usage,
    pub(crate) user_day: Usage,
}

impl Wallet {
    pub(crate) fn open(engine: &Engine, spent: Usage) -> Result<Self> {
        Ok(Self::Own {
            project: engine.project_id(),
            books: Mutex::new((spent, Ledger::open(&engine.host.state)?)),
        })
    }

    pub(crate) fn totals(&self) -> Result<Totals> {
        match self {
            Self::Coordinators(uplink) => Ok(uplink.totals()),
            Self::Own { project, books } => {
                let (run, ledger) = &*locked(books);
                Ok(Totals { run: *run, day: ledger.today(Some(project))?, user_day: ledger.today(None)? })
            }
        }
    }

    /// How much has been used of what `limit` limits, given what the step has used.
    pub(crate) fn used(&self, limit: &Limit, by_step: Usage) -> Result<u64> {
        let usage = match (limit.scope, self) {
            (Scope::Step, _) => by_step,
            (Scope::Run, Self::Own { books, .. }) => locked(books).0,
            (Scope::Run, _) => self.totals()?.run,
            (Scope::Day, _) => self.totals()?.day,
            (Scope::UserDay, _) => self.totals()?.user_day,
        };
        Ok(usage.of(limit.amount.unit))
    }

    pub(crate) fn charge(&self, is_metered: bool, usage: Usage) -> Result<()> {
        match self {
            Self::Coordinators(uplink) => uplink.charge(is_metered, usage),
            Self::Own { project, books } => {
                let (run, ledger) = &mut *locked(books);
                *run += usage;
                ledger.add(project, is_metered, usage)?;
            }
        }
        Ok(())
    }
}

/// One attempt's spending.
pub(crate) struct Purse {
    wallet: Arc<Wallet>,
    allowance: Allowance,
    spent: Mutex<Usage>,
}

impl Purse {
    pub(crate) fn new(wallet: Arc<Wallet>, allowance: Allowance) -> Self {
        Self { wallet, allowance, spent: Mutex::default() }
    }

    pub(crate) fn spent(&self) -> Usage {
        *locked(&self.spent)
    }

    pub(crate) fn charge(&self, usage: Usage) -> Result<()> {
        *locked(&self.spent) += usage;
        self.wallet.charge(self.allowance.is_metered, usage)
    }

    /// Charges whatever `total` has beyond what was charged so far.
    pub(crate) fn raise_to(&self, total: Usage) -> Result<()> {
        self.charge(total.combine(self.spent(), u64::saturating_sub))
    }

    /// Why no more may be spent in these units. Books that cannot be read are such a reason.
    pub(crate) fn refusal(&self, units: &[Unit]) -> Option<Failure> {
        // A worker calls no model without the coordinator's figures. Time passes whether or not it has them.
        if let Wallet::Coordinators(uplink) = &*self.wallet
            && units != [Unit::Millis]
            && uplink.settle().is_err()
        {
            return Some(Failure::new(Cause::Stopped, "stopped"));
        }
        let spent = self.spent();
        let by_step = Usage {
            microdollars: spent.microdollars.saturating_add(self.allowance.spent.microdollars),
            ..spent
        };
        self.allowance.limits.iter().filter(|limit| units.contains(&limit.amount.unit)).find_map(|limit| {
            let cause = match self.wallet.used(limit, by_step) {
                Ok(used) if used < limit.amount.value => return None,
                Ok(_) if (limit.scope, limit.amount.unit) == (Scope::Step, Unit::Turns) => Cause::Process,
                Ok(_) => Cause::OverBudget(*limit),
                Err(error) => {
                    return Some(Failure::new(
                        Cause::Setup,
                        format!("cannot read today's spending: {error:#}"),
                    ));
                }
            };
            Some(Failure::new(cause, format!("reached the limit of {limit}")))
        })
    }
}
