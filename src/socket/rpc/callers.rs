//! The threads that wait in `zlink_call`, whose answers bypass the completion queue.

use slab::Slab;

use super::completions::Completion;

/// With fewer callers in the library, a write each is faster than waiting for one another.
const SHARED_FLUSH_MIN: usize = 3;

/// A request's `user_context` is its caller's key.
#[derive(Default)]
pub struct Callers {
    waiting: Slab<Caller>,
    /// How many of them have an answer to pick up.
    answered: usize,
}

struct Caller {
    request_id: u64,
    answer: Option<Completion>,
}

impl Callers {
    /// The key that the next [`Self::add`] will give.
    #[inline]
    pub fn next_key(&self) -> usize {
        self.waiting.vacant_key()
    }

    #[inline]
    pub fn add(&mut self, request_id: u64) -> usize {
        self.waiting.insert(Caller { request_id, answer: None })
    }

    #[inline]
    pub fn remove(&mut self, key: usize) -> Option<Completion> {
        let answer = self.waiting.try_remove(key)?.answer;
        self.answered -= usize::from(answer.is_some());
        answer
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn is_call(&self, id: u64, key: usize) -> bool {
        self.waiting.get(key).is_some_and(|caller| caller.request_id == id)
    }

    /// Where the answer to this request goes, if it is a call's.
    #[inline]
    pub fn place_for(&mut self, id: u64, key: usize) -> Option<&mut Completion> {
        let caller = self.waiting.get_mut(key).filter(|caller| caller.request_id == id)?;
        self.answered += 1;
        Some(caller.answer.insert(Default::default()))
    }

    #[inline]
    pub fn is_answered(&self, key: usize) -> bool {
        self.waiting[key].answer.is_some()
    }

    #[inline]
    pub fn any_is_answered(&self) -> bool {
        self.answered > 0
    }

    /// Whether some wait, and none is about to wake up and write what they have left unwritten.
    #[inline]
    pub fn are_all_waiting(&self) -> bool {
        !self.waiting.is_empty() && !self.any_is_answered()
    }

    /// Whether enough wait that one more would share a flush with them.
    #[inline]
    pub fn are_many(&self) -> bool {
        self.waiting.len() + 1 >= SHARED_FLUSH_MIN
    }

    /// Whether other callers are waking up. New requests are then left for the last of those to
    /// write, all at once, and the lease is left to them too.
    #[inline]
    pub fn share_a_flush(&self) -> bool {
        self.any_is_answered() && self.waiting.len() >= SHARED_FLUSH_MIN
    }
}
