//! A map for keys that mostly count up and mostly leave in order, as requests do.

use std::collections::VecDeque;

use foldhash::HashMap;

/// The window may be this much wider than twice its contents before stragglers are moved out.
const SLACK: usize = 64;
/// An emptied window keeps room for this many, so that an idle connection holds little.
const KEEP: usize = 256;

/// Consecutive keys cost an index and no hashing. Any others work too, through a hash map.
pub struct SequenceMap<T> {
    /// The key of the window's first slot, which is never vacant.
    first: u64,
    window: VecDeque<Option<T>>,
    in_window: usize,
    stragglers: HashMap<u64, T>,
}

impl<T> Default for SequenceMap<T> {
    fn default() -> Self {
        Self { first: 0, window: VecDeque::new(), in_window: 0, stragglers: HashMap::default() }
    }
}

impl<T> SequenceMap<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.in_window + self.stragglers.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    fn offset(&self, key: u64) -> usize {
        key.wrapping_sub(self.first) as usize
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<&T> {
        match self.window.get(self.offset(key)) {
            Some(Some(value)) => Some(value),
            _ if self.stragglers.is_empty() => None,
            _ => self.stragglers.get(&key),
        }
    }

    #[inline]
    pub fn get_mut(&mut self, key: u64) -> Option<&mut T> {
        match self.window.get_mut(key.wrapping_sub(self.first) as usize) {
            Some(Some(value)) => Some(value),
            _ => self.stragglers.get_mut(&key),
        }
    }

    /// The key must not be present.
    #[inline(always)]
    pub fn insert(&mut self, key: u64, value: T) {
        if self.offset(key) != self.window.len() || self.window.len() > 2 * self.in_window + SLACK {
            self.make_way(key);
        }
        self.window.push_back(Some(value));
        self.in_window += 1;
    }

    /// Narrows the window, or restarts it if `key` does not follow on.
    #[inline(never)]
    fn make_way(&mut self, key: u64) {
        let follows = self.offset(key) == self.window.len();
        while (!follows || self.window.len() > 2 * self.in_window)
            && let Some(value) = self.window.pop_front().flatten()
        {
            self.stragglers.insert(self.first, value);
            self.advance();
        }
        self.first = key.wrapping_sub(self.window.len() as u64);
    }

    /// The first slot has been popped; so are the vacant ones after it.
    #[inline]
    fn advance(&mut self) {
        (self.first, self.in_window) = (self.first.wrapping_add(1), self.in_window - 1);
        while let Some(None) = self.window.front() {
            self.window.pop_front();
            self.first = self.first.wrapping_add(1);
        }
        if self.in_window == 0 && self.window.capacity() > KEEP {
            self.window = VecDeque::new();
        }
    }

    #[inline(always)]
    pub fn remove(&mut self, key: u64) -> Option<T> {
        let offset = self.offset(key);
        let Some(value) = self.window.get_mut(offset).and_then(Option::take) else {
            return self.remove_straggler(key);
        };
        if offset == 0 {
            self.window.pop_front();
            self.advance();
        } else {
            self.in_window -= 1;
        }
        Some(value)
    }

    #[inline(never)]
    fn remove_straggler(&mut self, key: u64) -> Option<T> {
        let value = self.stragglers.remove(&key);
        if self.stragglers.is_empty() && self.stragglers.capacity() > KEEP {
            self.stragglers.shrink_to_fit();
        }
        value
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        let slots = self.window.iter().enumerate();
        let window = slots.filter_map(|(offset, slot)| {
            Some((self.first.wrapping_add(offset as u64), slot.as_ref()?))
        });
        window.chain(self.stragglers.iter().map(|(&key, value)| (key, value)))
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.window.into_iter().flatten().chain(self.stragglers.into_values())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_and_stays_small_however_keys_come_and_go() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut map, mut model) = (SequenceMap::default(), BTreeMap::new());
        let mut next = u64::MAX - 500;
        for step in 0..40_000 {
            next = next.wrapping_add(if random.u16(..2000) == 0 { random.u64(..) } else { 1 });
            if model.insert(next, step).is_none() {
                map.insert(next, step);
            }
            for _ in 0..random.u8(..6) {
                let key = next.wrapping_sub(random.u64(..6));
                assert_eq!(map.get(key), model.get(&key));
                assert_eq!(map.remove(key), model.remove(&key));
            }
            assert_eq!(map.len(), model.len());
            assert!(map.window.len() <= 2 * model.len() + 2 * SLACK);
        }
        assert_eq!(map.iter().map(|(key, &step)| (key, step)).collect::<BTreeMap<_, _>>(), model);
    }
}
