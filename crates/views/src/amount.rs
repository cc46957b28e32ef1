//! A budget as it is typed: `40` or `$40`, `200turns`, `90min`.

use wavelock_core::budget::{Amount, Unit};

/// Each unit's ending, and how many of it one typed unit is.
const UNITS: [(Unit, &str, f64); 3] =
    [(Unit::Turns, "turns", 1.0), (Unit::Millis, "min", 60_000.0), (Unit::Microdollars, "", 1e6)];

pub fn parse(text: &str) -> Result<Amount, &'static str> {
    let read = |(unit, ending, scale): &(Unit, &str, f64)| {
        let value =
            text.trim().trim_start_matches('$').strip_suffix(ending)?.trim().parse::<f64>().ok()? * scale;
        (value.is_finite() && value >= 1.0).then_some(Amount { unit: *unit, value: value.round() as u64 })
    };
    UNITS.iter().find_map(read).ok_or("expected dollars above 0, such as 40, or 200turns, or 90min")
}

/// What to type for `amount`, rounded up.
pub fn typed(amount: Amount) -> String {
    let (_, ending, scale) = UNITS.iter().find(|(unit, ..)| *unit == amount.unit).unwrap_or(&UNITS[2]);
    format!("{}{ending}", (amount.value as f64 / scale).ceil())
}
