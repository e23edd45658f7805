//! Things that are each due at one time.

use std::collections::BTreeSet;

use foldhash::HashMap;
use std::hash::Hash;

use crate::sys::Time;

pub struct Deadlines<K> {
    by_time: BTreeSet<(Time, K)>,
    by_key: HashMap<K, Time>,
    earliest: Time,
}

impl<K> Default for Deadlines<K> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), by_key: HashMap::default(), earliest: Time::NEVER }
    }
}

impl<K: Copy + Ord + Hash> Deadlines<K> {
    /// Replaces the key's deadline; [`Time::NEVER`] cancels it.
    pub fn set(&mut self, key: K, due: Time) {
        if let Some(before) = self.by_key.remove(&key) {
            self.by_time.remove(&(before, key));
        }
        if due != Time::NEVER {
            self.by_key.insert(key, due);
            self.by_time.insert((due, key));
        }
        self.earliest = self.by_time.first().map_or(Time::NEVER, |&(due, _)| due);
    }

    pub fn cancel(&mut self, key: K) {
        self.set(key, Time::NEVER);
    }

    #[inline]
    pub fn earliest(&self) -> Time {
        self.earliest
    }

    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<K> {
        if self.earliest > now {
            return None;
        }
        let &(_, key) = self.by_time.first()?;
        self.cancel(key);
        Some(key)
    }
}
