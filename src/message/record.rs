//! Records: a head that says what the parts mean, and a queue of whole records.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::thread::LocalKey;

use super::{Message, Reusable, Spares};
use crate::error::Result;
use crate::sys::Time;

/// What a part costs against a queue's limit, beside its payload.
pub const PART_CHARGE: usize = 64;
/// The most parts in one record.
pub const MAX_PARTS: usize = 65_536;
/// Storage for as many of the smallest records as a default limit admits.
const KEPT_BYTES_MAX: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Data,
    Request,
    /// An answer; a failure if its [`Extras::errno`] is set.
    Reply,
    /// One part: the prefix.
    Subscribe,
    Cancel,
}

/// A remote failure that has more to say than a number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exception {
    pub class: String,
    pub text: String,
    pub do_not_retry: bool,
    /// Where to ask instead; empty if the peer named no place.
    pub host: String,
    pub port: u16,
}

/// What a protocol carries beside the parts. Each protocol uses the fields that it can express.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    /// On a received request: when its sender stops waiting. [`Time::ZERO`] if it did not say.
    pub expires: Time,
    /// On a request to send: how long we will wait.
    pub timeout_ms: u32,
    /// On a received request: how urgent its sender says that it is.
    pub priority: u32,
    /// On a reply: why the request failed, or 0.
    pub errno: i32,
    /// On a reply: the protocol's own status.
    pub status: u16,
    /// How the content is serialised.
    pub codec: u8,
    /// The protocol's private notes. A reply is given its request's `codec` and `echo`.
    pub echo: u8,
    /// Shared, since one exception can end every request of a connection.
    pub exception: Option<Arc<Exception>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub kind: Kind,
    pub parts: u32,
    /// Payload bytes in all parts.
    pub bytes: usize,
    /// Ties a reply to its request on one connection.
    pub sequence: u64,
    pub extras: Extras,
}

impl Head {
    /// The head of a record that is made of `parts`.
    #[inline]
    pub fn of(kind: Kind, parts: &[Message]) -> Self {
        let count = u32::try_from(parts.len()).unwrap_or(u32::MAX);
        Self { kind, parts: count, bytes: super::payload_len(parts), ..Self::default() }
    }

    /// What the record counts for against a queue's limit.
    #[inline]
    pub fn cost(&self) -> usize {
        cost(self.parts, self.bytes)
    }
}

#[inline]
fn cost(parts: u32, bytes: usize) -> usize {
    bytes.saturating_add(parts as usize * PART_CHARGE)
}

/// Whole records in order, followed by the parts of at most one that is still arriving.
#[derive(Default)]
pub struct RecordQueue {
    heads: VecDeque<Head>,
    parts: VecDeque<Message>,
    cost: usize,
    open_parts: u32,
    open_bytes: usize,
}

impl RecordQueue {
    /// Whole records.
    #[inline]
    pub fn len(&self) -> usize {
        self.heads.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.heads.is_empty()
    }

    /// The cost of the whole records.
    #[inline]
    pub fn cost(&self) -> usize {
        self.cost
    }

    /// Parts and payload bytes of the record that is still arriving.
    #[inline]
    pub fn open(&self) -> (usize, usize) {
        (self.open_parts as usize, self.open_bytes)
    }

    /// Adds a part to the record that is still arriving.
    #[inline]
    pub fn push_part(&mut self, part: Message) {
        self.open_parts += 1;
        self.open_bytes += part.len();
        self.parts.push_back(part);
    }

    /// As [`Self::push_part`] with a copy of `bytes`, built in its place in the queue: moving a
    /// message that has only just been written stalls the processor.
    #[inline(always)]
    pub fn push_copy(&mut self, bytes: &[u8]) -> Result<()> {
        self.parts.push_back(const { Message::empty() });
        if let Some(Err(error)) = self.parts.back_mut().map(|part| part.copy_from(bytes)) {
            self.parts.pop_back();
            return Err(error);
        }
        self.open_parts += 1;
        self.open_bytes += bytes.len();
        Ok(())
    }

    /// Makes the parts pushed so far, if any, a whole record.
    #[inline(always)]
    pub fn commit(&mut self, kind: Kind, sequence: u64, extras: Extras) {
        let (parts, bytes) = (mem::take(&mut self.open_parts), mem::take(&mut self.open_bytes));
        self.cost += cost(parts, bytes);
        self.heads.push_back(Head { kind, parts, bytes, sequence, extras });
    }

    /// Forgets the record that is still arriving.
    pub fn rollback(&mut self) {
        self.parts.truncate(self.parts.len() - mem::take(&mut self.open_parts) as usize);
        self.open_bytes = 0;
    }

    /// Adds a whole record; `head` describes exactly `parts`. No record may be arriving.
    #[inline]
    pub fn push(&mut self, head: Head, parts: impl IntoIterator<Item = Message>) {
        debug_assert_eq!(self.open_parts, 0);
        for part in parts {
            self.parts.push_back(part);
        }
        self.cost += head.cost();
        self.heads.push_back(head);
    }

    #[inline]
    pub fn front(&self) -> Option<&Head> {
        self.heads.front()
    }

    /// The first part of the first record.
    #[inline]
    pub fn front_part(&self) -> Option<&Message> {
        self.front().filter(|head| head.parts > 0).and(self.parts.front())
    }

    /// Removes the first record, passing each of its parts to `take` with its index.
    #[inline(always)]
    pub fn pop(&mut self, mut take: impl FnMut(usize, Message)) -> Option<Head> {
        let head = self.heads.pop_front()?;
        self.cost -= head.cost();
        for index in 0..head.parts as usize {
            take(index, self.parts.pop_front()?);
        }
        Some(head)
    }

    /// Moves all records of `other` to the end. No record may be arriving in either.
    #[inline]
    pub fn append(&mut self, other: &mut Self) {
        if other.is_empty() {
            return;
        }
        if self.is_empty() {
            return mem::swap(self, other);
        }
        self.heads.append(&mut other.heads);
        self.parts.append(&mut other.parts);
        self.cost += mem::take(&mut other.cost);
        other.shed();
    }

    /// Before filling: borrows storage if the queue has none.
    #[inline]
    pub fn prime(&mut self) {
        if self.heap_bytes() == 0 {
            *self = Self::reuse();
        }
    }

    /// As [`Self::trim`], for a queue that keeps its storage unless a burst has inflated it.
    #[inline]
    pub fn shed(&mut self) {
        if self.is_empty() && self.heap_bytes() > KEPT_BYTES_MAX {
            self.trim();
        }
    }

    /// After draining: gives the storage back if nothing is left in it.
    #[inline]
    pub fn trim(&mut self) {
        if self.heads.is_empty() && self.parts.is_empty() && self.heap_bytes() > 0 {
            // Restarts the rings at their first slot, which is the one most likely to be cached.
            self.heads.clear();
            self.parts.clear();
            mem::take(self).retire();
        }
    }
}

impl Reusable for RecordQueue {
    fn spares() -> &'static LocalKey<RefCell<Spares<Self>>> {
        thread_local!(static SPARES: RefCell<Spares<RecordQueue>> = const { Spares::new() });
        &SPARES
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.heads.capacity() * size_of::<Head>() + self.parts.capacity() * size_of::<Message>()
    }
}
