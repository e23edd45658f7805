//! One connection's use of shared memory: its move to the rings, and the shared messages on them.

use std::io;

use super::negotiation::Negotiation;
use super::rings::RingState;
use super::write::WRITE_PIECES;
use crate::error::Result;
use crate::link::zero_copy::exports::Exports;
use crate::link::zero_copy::imports::Imports;
use crate::message::{Message, SlotSet};
use crate::protocol::{Outbox, Protocol, Reference, SharingStep};
use crate::sys::Time;
use crate::transport::{Shared, Stream};

pub struct Sharing {
    negotiation: Negotiation,
    ring_state: RingState,
    /// The shared buffers that it has passed to the peer, and been passed.
    exports: Option<Box<Exports>>,
    imports: Option<Box<Imports>>,
}

/// The rest of a connection on `ipc`.
pub struct Wire<'a> {
    pub stream: &'a mut Shared,
    pub protocol: &'a mut dyn Protocol,
    pub outbox: &'a mut Outbox,
}

/// Moving to the rings.
impl Sharing {
    pub fn new(negotiation: Negotiation) -> Self {
        Self { negotiation, ring_state: RingState::default(), exports: None, imports: None }
    }

    #[inline]
    pub fn negotiation(&self) -> &Negotiation {
        &self.negotiation
    }

    #[inline]
    pub fn ring_state_mut(&mut self) -> &mut RingState {
        &mut self.ring_state
    }

    pub fn rule_out(&mut self) {
        self.negotiation.rule_out();
    }

    /// The outbox is about to be written.
    pub fn ask_if_busy(&mut self, Wire { stream, protocol, outbox }: Wire<'_>, last_write: Time) {
        if outbox.has_had_shared() {
            self.negotiation.hasten();
        }
        if self.negotiation.count_write(outbox.len(), last_write) {
            protocol.put_sharing_step(self.negotiation.ask(stream), outbox);
        }
    }

    /// Returns whether a direction has moved.
    pub fn on_step(
        &mut self,
        Wire { stream, protocol, outbox }: Wire<'_>,
        step: SharingStep,
    ) -> bool {
        let before = stream.moved();
        if let Some(answer) = self.negotiation.on_step(step, stream) {
            let mut put = |outbox: &mut Outbox| protocol.put_sharing_step(answer, outbox);
            match self.negotiation.unwritten() {
                Some(_) => outbox.put_marked(put),
                None => put(outbox),
            }
        }
        if stream.moved().input
            && let Some(protocol) = protocol.by_reference()
        {
            protocol.allow();
        }
        stream.moved() != before
    }

    /// Writes what is ahead of `step` in the outbox, and then that by itself.
    #[cold]
    pub fn write_through(
        &mut self,
        Wire { stream, outbox, .. }: Wire<'_>,
        step: SharingStep,
    ) -> io::Result<()> {
        while let Some(marked) = outbox.marked() {
            let len = if marked.start > 0 { marked.start } else { marked.end };
            let pieces = Vec::from_iter(outbox.pieces_until(len).take(WRITE_PIECES));
            let written = match (marked.start, step) {
                (0, SharingStep::Offer) => stream.offer_rings(&pieces)?,
                _ => stream.write(&pieces)?,
            };
            outbox.advance(written);
            if written == marked.end {
                self.negotiation.on_written(stream);
            }
        }
        Ok(())
    }
}

/// Shared messages.
impl Sharing {
    /// The part that a reference stands for, unless its body is to follow.
    pub fn import(&mut self, stream: &mut Shared, reference: Reference) -> Result<Option<Message>> {
        self.imports.get_or_insert_default().message(reference, stream)
    }

    pub fn unmap(&mut self, slots: SlotSet) {
        self.imports.iter_mut().for_each(|imports| imports.unmap(slots));
    }

    #[inline]
    pub fn exports_mut(&mut self) -> Option<&mut Exports> {
        self.exports.as_deref_mut()
    }

    /// Writes all, with references for shared parts. False, with nothing done, if it needs none.
    pub fn write(&mut self, Wire { stream, protocol, outbox }: Wire<'_>) -> io::Result<bool> {
        let Some(protocol) = protocol.by_reference() else { return Ok(false) };
        if self.exports.is_none() {
            self.exports = Exports::if_needed(stream, outbox);
        }
        let Some(exports) = &mut self.exports else { return Ok(false) };
        exports.write(stream, protocol, outbox)?;
        self.exports.take_if(|exports| exports.is_spent());
        Ok(true)
    }
}
