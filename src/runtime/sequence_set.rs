//! A set of numbers that mostly count up and mostly leave in order, as requests do.

use super::SequenceMap;

#[derive(Default)]
pub struct SequenceSet {
    /// Consecutive members, which take no memory. They may wrap.
    first: u64,
    len: u64,
    /// Absent while there are none.
    others: Option<Box<SequenceMap<()>>>,
}

impl SequenceSet {
    #[inline(always)]
    pub fn contains(&self, number: u64) -> bool {
        number.wrapping_sub(self.first) < self.len
            || self.others.as_ref().is_some_and(|others| others.get(number).is_some())
    }

    /// False if it was a member already.
    #[inline(always)]
    pub fn insert(&mut self, number: u64) -> bool {
        if number.wrapping_sub(self.first) != self.len || self.others.is_some() {
            return self.insert_slowly(number);
        }
        self.len += 1;
        true
    }

    #[inline(never)]
    fn insert_slowly(&mut self, number: u64) -> bool {
        if self.contains(number) {
            return false;
        }
        if number.wrapping_sub(self.first) != self.len {
            self.split_off(self.len);
            self.first = number;
        }
        self.len += 1;
        true
    }

    #[inline(always)]
    pub fn remove(&mut self, number: u64) {
        if number != self.first || self.len == 0 {
            return self.remove_slowly(number);
        }
        (self.first, self.len) = (number.wrapping_add(1), self.len - 1);
    }

    #[inline(never)]
    fn remove_slowly(&mut self, number: u64) {
        let before = number.wrapping_sub(self.first);
        if before < self.len {
            self.split_off(before + 1);
        }
        self.others.take_if(|others| others.remove(number).is_some() && others.is_empty());
    }

    /// Moves the first `count` consecutive members to the others.
    fn split_off(&mut self, count: u64) {
        for index in 0..count {
            self.others.get_or_insert_default().insert(self.first.wrapping_add(index), ());
        }
        (self.first, self.len) = (self.first.wrapping_add(count), self.len - count);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set_in_order_out_of_order_and_across_the_wrap() {
        let mut random = fastrand::Rng::with_seed(4);
        let (mut set, mut model) = (SequenceSet::default(), BTreeSet::new());
        let (mut next, mut oldest) = (u64::MAX - 500, u64::MAX - 500);
        for step in 0..40_000 {
            let mut near = |number: u64| match step % 2000 < 1000 || random.u8(..4) > 0 {
                true => number,
                false => number.wrapping_add_signed(random.i64(-8..8)),
            };
            let (new, old, any) = (near(next), near(oldest), near(oldest.wrapping_add(2)));
            assert_eq!(set.insert(new), model.insert(new));
            assert_eq!(set.contains(any), model.contains(&any));
            next = next.wrapping_add(1);
            if step > 5 {
                set.remove(old);
                model.remove(&old);
                oldest = oldest.wrapping_add(1);
            }
            assert_eq!(
                set.len as usize + set.others.as_ref().map_or(0, |it| it.len()),
                model.len()
            );
        }
    }
}
