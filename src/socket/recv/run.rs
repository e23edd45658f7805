//! A run of receives: small records that follow one which was delivered, from the same peer, with
//! nothing else happening on the socket between them but other fast paths.
//!
//! All that was decided for the first record still holds for those, so they are only copied out.
//! The run has the peer's inbox until it ends, which is before anything else touches the socket.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::sink::{Delivery, Receive};
use crate::link::{Links, PeerId};
use crate::message::{FrameReader, Head, Kind, Message, copy_short, short_eq};
use crate::socket::rpc::responder::Responder;

/// Which call may take which records.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Shape {
    /// There is no run.
    #[default]
    None,
    Plain,
    Publication,
    RoutedData,
    Request,
}

#[derive(Default)]
pub struct ReceiveRun {
    shape: Shape,
    reader: FrameReader,
    peer: PeerId,
    connection_id: u64,
    /// In a run of requests, their deadline and the last one's sequence.
    request: Head,
}

impl ReceiveRun {
    /// `call` has just received from `peer`, which stays at the front of the fair queue.
    #[inline(never)]
    pub fn start(
        &mut self,
        call: &Receive<'_>,
        peer: PeerId,
        links: &mut Links,
        responder: &Responder,
    ) {
        let link = &mut links[peer];
        let Some(head) = link.inbox().front() else { return };
        let shape = match (call, head.kind, head.parts) {
            (Receive::Plain, Kind::Data, 1) => Shape::Plain,
            (Receive::Topic(_), Kind::Data, 2) => Shape::Publication,
            (Receive::Routed, Kind::Data, 1) => Shape::RoutedData,
            (Receive::Routed, Kind::Request, 1) if link.is_live() && responder.is_calm() => {
                self.request = head.clone();
                Shape::Request
            }
            _ => return,
        };
        if link.lend_inbox(&mut self.reader) {
            (self.shape, self.peer, self.connection_id) = (shape, peer, link.connection_id());
        }
    }

    /// Puts the next record's one part in `slot`. `None`, with nothing done, if it must go the usual
    /// way. `source` gives what the last receive of a ROUTER did.
    // Not inlined in a debug build, where it would take kilobytes of a waiting caller's stack.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take(
        &mut self,
        call: &mut Receive<'_>,
        slot: &mut MaybeUninit<Message>,
        responder: &mut Responder,
        source: impl FnOnce() -> NonNull<[u8; 256]>,
    ) -> Option<Delivery> {
        let mut delivery = Delivery { parts: 1, ..Delivery::default() };
        match (call, self.shape) {
            (Receive::Plain, Shape::Plain) => self.take_data(slot)?,
            (Receive::Topic(buffer), Shape::Publication) => {
                delivery.topic_len = self.take_publication(buffer, slot)?;
            }
            (Receive::Routed, Shape::Request) => {
                delivery.token = self.take_request(slot, responder)?;
                delivery.source = Some(source());
            }
            (Receive::Routed, Shape::RoutedData) => {
                self.take_data(slot)?;
                delivery.source = Some(source());
            }
            _ => return None,
        }
        Some(delivery)
    }

    #[inline(always)]
    fn take_data(&mut self, slot: &mut MaybeUninit<Message>) -> Option<()> {
        self.reader.take(
            Kind::Data,
            #[inline(always)]
            |_, [part], _| Message::copy_into(slot, part).ok(),
        )
    }

    /// Returns the topic's length. The next record must have the same topic, and so pass the filters.
    #[inline(always)]
    fn take_publication(
        &mut self,
        buffer: &mut [u8],
        slot: &mut MaybeUninit<Message>,
    ) -> Option<usize> {
        self.reader.take(
            Kind::Data,
            #[inline(always)]
            |_, [topic, part], mut behind| {
                if !short_eq(topic, behind.take()?.1) {
                    return None;
                }
                let buffer = buffer.get_mut(..topic.len())?;
                Message::copy_into(slot, part).ok()?;
                copy_short(topic, buffer);
                Some(topic.len())
            },
        )
    }

    /// Returns its token.
    #[inline(always)]
    fn take_request(
        &mut self,
        slot: &mut MaybeUninit<Message>,
        responder: &mut Responder,
    ) -> Option<u64> {
        if self.request.has_expired() || responder.is_nearly_full() {
            return None;
        }
        let sequence = self.reader.take(
            Kind::Request,
            #[inline(always)]
            |sequence, [part], _| Message::copy_into(slot, part).ok().and(Some(sequence)),
        )?;
        self.request.sequence = sequence;
        Some(responder.issue_to_live(self.peer, self.connection_id, &self.request))
    }

    #[inline(always)]
    pub fn end(&mut self, links: &mut Links) {
        if self.shape != Shape::None {
            self.give_inbox_back(links);
        }
    }

    #[inline(never)]
    fn give_inbox_back(&mut self, links: &mut Links) {
        self.shape = Shape::None;
        links[self.peer].take_inbox_back(&mut self.reader);
    }
}
