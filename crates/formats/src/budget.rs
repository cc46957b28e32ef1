//! Spending limits and accounts, as both the project and the user write them.

use wavelock_core::budget::{Limit, Scope, Unit};
use wavelock_core::plan::Account;

use crate::shape::{Shape, keys};
use crate::yaml::Node;

pub(crate) const ACCOUNT: Shape = Shape::Choice(&["key", "login"]);

pub(crate) const BUDGET: Shape = keys! {
    Optional "usd": Shape::Positive, "money, in US dollars";
    Optional "turns": Shape::PositiveCount, "calls to the model";
    Optional "minutes": Shape::Positive, "time at work";
};

pub(crate) fn account(node: &Node) -> Option<Account> {
    node.text().map(|text| if text == "login" { Account::Login } else { Account::Key })
}

/// The limits in one `budget` map.
pub(crate) fn limits(budget: &Node, scope: Scope) -> impl Iterator<Item = Limit> {
    let units = [("usd", Unit::Microdollars), ("turns", Unit::Turns), ("minutes", Unit::Millis)];
    units.into_iter().filter_map(move |(key, unit)| limit(budget.get(key), scope, unit))
}

/// `node` counts dollars, turns or minutes.
pub(crate) fn limit(node: &Node, scope: Scope, unit: Unit) -> Option<Limit> {
    let number = node.positive()?;
    let value = match unit {
        Unit::Microdollars => microdollars(number),
        Unit::Turns => number as u64,
        Unit::Millis => whole(number * 60_000.0),
    };
    Some(Limit::new(scope, unit, value))
}

pub(crate) fn microdollars(usd: f64) -> u64 {
    whole(usd * 1e6)
}

fn whole(number: f64) -> u64 {
    (number.round() as u64).max(1)
}
