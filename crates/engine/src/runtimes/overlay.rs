//! Laying one set of JSON settings over another.

use serde_json::Value;

/// Objects are merged key by key, and anything else replaces. What is laid over comes last, since for
/// opencode the last rule that matches wins.
pub(super) fn merge(under: Value, over: Value) -> Value {
    match (under, over) {
        (Value::Object(mut under), Value::Object(over)) => {
            for (key, value) in over {
                let merged = merge(under.shift_remove(&key).unwrap_or_default(), value);
                under.insert(key, merged);
            }
            under.into()
        }
        (_, over) => over,
    }
}
