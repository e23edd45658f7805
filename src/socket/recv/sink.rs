//! Where a received record goes: the program's own slots and buffers, or a record that it will own.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::source::{Source, note_owned_sender};
use crate::error;
use crate::error::Result;
use crate::link::Peer;
use crate::message::{Extras, Head, Message, Part, Parts, RoutingId, copy_short};
use crate::socket::pattern::router::RouteInfo;

/// The receive calls of the C API.
pub enum Receive<'a> {
    Plain,
    Routed,
    /// A STREAM packet's header and body.
    Packet,
    /// A publication; its topic is copied here.
    Topic(&'a mut [u8]),
    /// An XPUB's event, which has no parts; its filter is copied here.
    Subscription(&'a mut [u8]),
}

#[derive(Default)]
pub struct Delivery {
    /// These two are also set when there is too little room.
    pub parts: usize,
    pub topic_len: usize,
    pub token: u64,
    pub subscribed: bool,
    /// A `zlink_routing_id_t` in the socket, good until its next receive.
    pub source: Option<NonNull<[u8; 256]>>,
}

/// A received record that owns all that it refers to.
#[derive(Debug, Default)]
pub struct Record {
    /// Empty but on ROUTER and STREAM.
    pub source: RoutingId,
    /// 0 unless it is a request.
    pub token: u64,
    /// A publication's first part is its topic.
    pub parts: Parts,
    pub extras: Extras,
}

/// Where a record's parts go.
pub trait Slots {
    fn room(&self) -> usize;

    /// Called with each index in order, from 0.
    fn put(&mut self, index: usize, part: Part<'_>);

    fn put_message(&mut self, index: usize, part: Message);

    /// The first slot, if a part can be made there with no [`Self::put`].
    fn first_in_place(&mut self) -> Option<&mut MaybeUninit<Message>> {
        None
    }
}

impl Slots for [MaybeUninit<Message>] {
    #[inline(always)]
    fn first_in_place(&mut self) -> Option<&mut MaybeUninit<Message>> {
        self.first_mut()
    }

    #[inline]
    fn room(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn put(&mut self, index: usize, part: Part<'_>) {
        part.write(&mut self[index]);
    }

    fn put_message(&mut self, index: usize, part: Message) {
        self[index].write(part);
    }
}

impl Slots for Vec<Message> {
    fn room(&self) -> usize {
        usize::MAX
    }

    #[inline]
    fn put(&mut self, _: usize, part: Part<'_>) {
        self.push(part.into_message());
    }

    fn put_message(&mut self, _: usize, part: Message) {
        self.push(part);
    }
}

/// Takes one record.
pub trait RecordSink {
    /// Whether it may be given a publication. The others spare their fast path that case.
    const TAKES_PUBLICATIONS: bool;

    /// Makes room for a record, whose first part `first` gives. If it fails, the record stays.
    fn reserve<'a>(&mut self, head: &Head, first: impl FnOnce() -> &'a [u8]) -> Result<()>;

    /// On a ROUTER or STREAM socket.
    fn set_sender(&mut self, _peer: &Peer, _route: RouteInfo, _token: u64, _source: &mut Source) {}

    /// Called with each index in order, from 0.
    fn put(&mut self, index: usize, part: Part<'_>);

    fn put_message(&mut self, index: usize, part: Message);

    /// The topic of the publication that it has just taken.
    fn topic(&self) -> Option<&[u8]> {
        None
    }
}

pub struct PartsSink<'a, S: ?Sized> {
    slots: &'a mut S,
    out: &'a mut Delivery,
}

impl<'a, S: ?Sized> PartsSink<'a, S> {
    #[inline(always)]
    pub fn new(slots: &'a mut S, out: &'a mut Delivery) -> Self {
        Self { slots, out }
    }
}

impl<S: Slots + ?Sized> RecordSink for PartsSink<'_, S> {
    const TAKES_PUBLICATIONS: bool = false;

    #[inline(always)]
    fn reserve<'a>(&mut self, head: &Head, _: impl FnOnce() -> &'a [u8]) -> Result<()> {
        self.out.fit(head.parts as usize, self.slots.room())
    }

    #[inline(always)]
    fn set_sender(&mut self, peer: &Peer, route: RouteInfo, token: u64, source: &mut Source) {
        source.set_generation(route.generation);
        (self.out.source, self.out.token) = (Some(source.name(peer)), token);
    }

    #[inline(always)]
    fn put(&mut self, index: usize, part: Part<'_>) {
        self.slots.put(index, part);
    }

    fn put_message(&mut self, index: usize, part: Message) {
        self.slots.put_message(index, part);
    }
}

/// Copies the first part into a buffer, and puts the rest in slots.
pub struct TopicSink<'a, S: ?Sized> {
    topic: &'a mut [u8],
    slots: &'a mut S,
    out: &'a mut Delivery,
}

impl<'a, S: ?Sized> TopicSink<'a, S> {
    #[inline(always)]
    pub fn new(topic: &'a mut [u8], slots: &'a mut S, out: &'a mut Delivery) -> Self {
        Self { topic, slots, out }
    }
}

impl<S: Slots + ?Sized> RecordSink for TopicSink<'_, S> {
    const TAKES_PUBLICATIONS: bool = true;

    #[inline(always)]
    fn reserve<'a>(&mut self, head: &Head, first: impl FnOnce() -> &'a [u8]) -> Result<()> {
        self.out.fit_topic(first(), self.topic, head.parts as usize - 1, self.slots.room())
    }

    #[inline(always)]
    fn put(&mut self, index: usize, part: Part<'_>) {
        if index > 0 {
            self.slots.put(index - 1, part);
        }
    }

    fn put_message(&mut self, index: usize, part: Message) {
        if index > 0 {
            self.slots.put_message(index - 1, part);
        }
    }

    #[inline(always)]
    fn topic(&self) -> Option<&[u8]> {
        Some(&self.topic[..self.out.topic_len])
    }
}

impl RecordSink for Record {
    const TAKES_PUBLICATIONS: bool = true;

    #[inline(always)]
    fn reserve<'a>(&mut self, head: &Head, _: impl FnOnce() -> &'a [u8]) -> Result<()> {
        (self.parts, self.extras) =
            (Parts::empty_messages(head.parts as usize)?, head.extras.clone());
        Ok(())
    }

    #[inline(always)]
    fn set_sender(&mut self, peer: &Peer, route: RouteInfo, token: u64, _: &mut Source) {
        note_owned_sender(peer, route.id_hash);
        (self.source, self.token) = (peer.routing_id().clone(), token);
    }

    #[inline(always)]
    fn put(&mut self, index: usize, part: Part<'_>) {
        self.parts.put(index, part);
    }

    fn put_message(&mut self, index: usize, part: Message) {
        self.parts[index] = part;
    }

    #[inline(always)]
    fn topic(&self) -> Option<&[u8]> {
        self.parts.first().map(|topic| &topic[..])
    }
}

impl Delivery {
    /// Records what is needed, and fails unless there is room for it.
    #[inline]
    fn fit(&mut self, parts: usize, room: usize) -> Result<()> {
        self.parts = parts;
        if parts > room {
            return Err(error!(
                ENOBUFS,
                "the record has {parts} parts, and there is room for {room}"
            ));
        }
        Ok(())
    }

    /// As [`Self::fit`], and then copies the topic.
    #[inline]
    pub(in crate::socket) fn fit_topic(
        &mut self,
        topic: &[u8],
        buffer: &mut [u8],
        parts: usize,
        room: usize,
    ) -> Result<()> {
        let (len, topic_room) = (topic.len(), buffer.len());
        self.topic_len = len;
        self.fit(parts, room)?;
        let too_long = || error!(ENOBUFS, "the topic has {len} bytes, and the buffer {topic_room}");
        copy_short(topic, buffer.get_mut(..len).ok_or_else(too_long)?);
        Ok(())
    }
}
