//! Who sent the record that the program last received.

use std::cell::Cell;
use std::ptr::NonNull;
use std::thread::{self, ThreadId};

use crate::link::Peer;

thread_local! {
    /// The hash of the routing id, and the connection, of this thread's last owned record.
    static OWNED_SENDER: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

/// Many threads take owned records at once, so each remembers its own.
#[inline(always)]
pub fn note_owned_sender(peer: &Peer, id_hash: u64) {
    OWNED_SENDER.set((id_hash, peer.connection_id()));
}

pub fn forget_owned_sender() {
    OWNED_SENDER.set((0, 0));
}

/// The state of the receive calls that one thread at a time may make.
pub struct Source {
    /// A `zlink_routing_id_t` that the program may point at. Boxed so that such a pointer, passed
    /// back in, is not into the borrowed state.
    name: Box<[u8; 256]>,
    /// The connection that `name` came from, and the same while [`Self::name`] has nothing to do.
    connection_id: u64,
    cached_id: u64,
    /// Of the route of the record that the last receive gave, or 0.
    generation: u64,
    /// A thread that has since turned to monitor events, and so asks about present connections.
    dismissed_by: Option<ThreadId>,
    is_awaited: bool,
}

impl Default for Source {
    fn default() -> Self {
        Self {
            name: Box::new([0; 256]),
            connection_id: 0,
            cached_id: 0,
            generation: 0,
            dismissed_by: None,
            is_awaited: false,
        }
    }
}

impl Source {
    /// Whether a thread is waiting in such a receive.
    #[inline(always)]
    pub fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    pub fn set_awaited(&mut self, is_awaited: bool) {
        self.is_awaited = is_awaited;
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    #[inline(always)]
    pub fn set_generation(&mut self, generation: u64) {
        self.generation = generation;
    }

    #[inline(always)]
    pub fn name(&mut self, peer: &Peer) -> NonNull<[u8; 256]> {
        if self.cached_id != peer.connection_id() {
            let id = peer.routing_id();
            (self.connection_id, self.cached_id) = (peer.connection_id(), peer.connection_id());
            (self.name[0], self.dismissed_by) = (id.len() as u8, None);
            self.name[1..=id.len()].copy_from_slice(id);
        }
        self.last_name()
    }

    /// What [`Self::name`] last gave.
    #[inline(always)]
    pub fn last_name(&mut self) -> NonNull<[u8; 256]> {
        NonNull::from(&mut *self.name)
    }

    /// The calling thread is done with the last record.
    pub fn dismiss(&mut self) {
        (self.cached_id, self.dismissed_by) = (0, Some(thread::current().id()));
        forget_owned_sender();
    }

    /// The connection that sent the record which the caller has in hand, if that came from `id`.
    pub fn last_sender_named(&self, id: &[u8], id_hash: u64) -> Option<u64> {
        let (owned_hash, owned_sender) = OWNED_SENDER.get();
        if owned_sender != 0 && owned_hash == id_hash {
            return Some(owned_sender);
        }
        let is_in_hand = self.generation != 0 && self.dismissed_by != Some(thread::current().id());
        (is_in_hand && self.name[1..=usize::from(self.name[0])] == *id)
            .then_some(self.connection_id)
    }
}
