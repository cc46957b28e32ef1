use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Beyond this many, all are forgotten, so that a server or a worker does not grow.
const MAX_ENTRIES: usize = 128;

/// Remembers what is slow to make, and is the same for many steps.
pub struct Memo<Key, Value>(Mutex<BTreeMap<Key, Arc<Value>>>);

impl<Key: Ord, Value> Default for Memo<Key, Value> {
    fn default() -> Self {
        Self::empty()
    }
}

impl<Key: Ord, Value> Memo<Key, Value> {
    pub const fn empty() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn get<Error>(
        &self,
        key: Key,
        make: impl FnOnce(&Key) -> Result<Value, Error>,
    ) -> Result<Arc<Value>, Error> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = known.get(&key) {
            return Ok(value.clone());
        }
        let value = Arc::new(make(&key)?);
        if known.len() == MAX_ENTRIES {
            known.clear();
        }
        Ok(known.entry(key).or_insert(value).clone())
    }
}
