//! The completion queue, and the slots that bound it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::ran::Ran;
use crate::error;
use crate::error::Result;
use crate::message::{Extras, Parts, RoutingId};
use crate::sys::prefetch_storage;

/// Requests and wait tokens, each from its submit until its completion is received.
pub const COMPLETION_SLOTS: usize = 65_536;

#[derive(Debug, Default)]
pub struct Completion {
    pub id: u64,
    pub user_context: usize,
    /// The routing id that the submit named, if it named one.
    pub peer: Option<Arc<RoutingId>>,
    /// It ends a wait for room, and not a request. It then has only an errno, or 0.
    pub is_writable: bool,
    pub ran: Ran,
    pub extras: Extras,
    pub parts: Parts,
}

#[derive(Default)]
pub struct Completions {
    queue: VecDeque<Completion>,
    last_id: u64,
    slots_taken: usize,
    /// How many in the queue end a wait for room.
    writable: usize,
}

impl Completions {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn has_writable(&self) -> bool {
        self.writable > 0
    }

    #[inline(always)]
    pub fn has_slot(&self) -> bool {
        self.slots_taken < COMPLETION_SLOTS
    }

    #[inline]
    pub fn check_slot(&self) -> Result<()> {
        if !self.has_slot() {
            return Err(error!(EAGAIN, "all 65536 completion slots are taken; receive some"));
        }
        Ok(())
    }

    /// Returns the id that its completion will carry.
    #[inline(always)]
    pub fn take_slot(&mut self) -> u64 {
        self.slots_taken += 1;
        self.last_id += 1;
        self.last_id
    }

    /// For a request that ends with no completion.
    #[inline(always)]
    pub fn free_slot(&mut self) {
        self.slots_taken -= 1;
    }

    /// Adds an empty completion, which the caller fills where it lies.
    #[inline(always)]
    pub fn push(&mut self, id: u64, user_context: usize) -> &mut Completion {
        self.push_with(
            #[inline(always)]
            || Completion { id, user_context, ..Completion::default() },
        );
        self.queue.back_mut().expect("it has just been pushed")
    }

    /// Adds the completion of a request that has succeeded.
    #[inline(always)]
    pub fn push_reply(
        &mut self,
        id: u64,
        user_context: usize,
        peer: &Option<Arc<RoutingId>>,
        parts: Parts,
    ) {
        self.push_with(
            #[inline(always)]
            || {
                let (peer, ran, extras) = (peer.clone(), Ran::Yes, Extras::default());
                Completion { id, user_context, peer, is_writable: false, ran, extras, parts }
            },
        );
    }

    /// With room made first, the completion is written straight to its place. One that is made on the
    /// stack stalls the processor as it is moved.
    #[inline(always)]
    fn push_with(&mut self, make: impl FnOnce() -> Completion) {
        if self.queue.len() == self.queue.capacity() {
            self.queue.reserve(1);
        }
        assert!(self.queue.len() != self.queue.capacity());
        self.queue.push_back(make());
    }

    pub fn push_writable(&mut self, id: u64, user_context: usize, peer: RoutingId, errno: i32) {
        self.writable += 1;
        let completion = self.push(id, user_context);
        (completion.peer, completion.is_writable) = (Some(Arc::new(peer)), true);
        completion.extras.errno = errno;
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_storage(self.queue.as_slices().0);
    }

    /// Shows `take` the oldest completion where it lies, since moving it would stall the processor.
    #[inline(always)]
    pub fn pop<T>(&mut self, take: impl FnOnce(&mut Completion) -> T) -> Option<T> {
        let completion = self.queue.front_mut()?;
        self.slots_taken -= 1;
        self.writable -= usize::from(completion.is_writable);
        let taken = take(completion);
        self.queue.pop_front();
        Some(taken)
    }
}
