//! A person's raising of a limit that has parked a run.

use anyhow::Result;
use wavelock_core::approval::Question;
use wavelock_core::budget::{Amount, Limit, Scope};
use wavelock_core::event::Event;
use wavelock_core::{Phase, Run};

use crate::refusal::refuse;
use crate::spending::Wallet;

/// Sets each limit in this unit that a step is parked at or, if there is none, the run's.
pub(crate) fn raise(run: &Run, amount: Amount, wallet: Option<&Wallet>, by: &str) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for node in run.steps() {
        let Phase::Parked(Question::Budget(reached)) = node.phase else { continue };
        if reached.amount.unit != amount.unit {
            continue;
        }
        let used = wallet.map_or(Ok(0), |wallet| wallet.used(&reached, node.usage))?;
        if amount.value <= used {
            let message = format!(
                "a budget of {amount} is used up already: {} of {reached} are spent",
                Amount { value: used, ..amount }
            );
            return Err(refuse(message, "`--budget` is the new limit in all, so give more than that"));
        }
        let step = (reached.scope == Scope::Step).then(|| node.key.clone());
        let event = Event::LimitSet { limit: Limit { amount, ..reached }, step, by: by.into() };
        if !events.contains(&event) {
            events.push(event);
        }
    }
    if events.is_empty() {
        events.push(Event::LimitSet {
            limit: Limit { scope: Scope::Run, amount },
            step: None,
            by: by.into(),
        });
    }
    Ok(events)
}
