//! A record's head, which says what its parts mean.

use std::sync::Arc;

use super::Message;
use crate::error::errno;
use crate::sys::Time;

/// What a part costs against a queue's limit, beside its payload.
pub const PART_CHARGE: usize = 64;
/// The most parts in one record.
pub const MAX_PARTS: usize = 65_536;

/// A reply whose sequence has this bit may pass the unread records that its peer sent before it.
pub const OVERTAKES: u64 = 1 << 63;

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
    /// Set if it turned a connection away before any request ran: the errno that they all end with.
    pub refusal: Option<i32>,
}

/// What a protocol carries beside the parts. Each protocol uses the fields that it can express.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    /// On a request: when its sender stops waiting. [`Time::ZERO`] if it did not say.
    pub expires: Time,
    /// On a request: how long its sender waits in all, if it has said.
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

/// The fields of [`Extras`] that say how long a request is waited for.
#[derive(Clone, Copy, Default)]
pub struct Deadline {
    pub expires: Time,
    pub timeout_ms: u32,
}

impl From<Deadline> for Extras {
    #[inline(always)]
    fn from(Deadline { expires, timeout_ms }: Deadline) -> Self {
        Self { expires, timeout_ms, ..Self::default() }
    }
}

impl Extras {
    /// Statuses of our own for "busy", which are on no wire: a request was recalled before it ran,
    /// or a reply is to say that the socket is draining.
    const RETURNED: u16 = u16::MAX;
    pub const DRAINING: u16 = u16::MAX - 1;

    pub fn returned() -> Self {
        Self { errno: errno::EBUSY, status: Self::RETURNED, ..Self::default() }
    }

    /// Whether they are those of a request whose sender has stopped waiting.
    #[inline(always)]
    pub fn has_expired(&self) -> bool {
        self.expires != Time::ZERO && self.expires.has_come()
    }

    #[inline]
    pub fn is_returned(&self) -> bool {
        (self.errno, self.status) == (errno::EBUSY, Self::RETURNED)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Head {
    pub kind: Kind,
    pub parts: u32,
    /// Payload bytes in all parts: at most `isize::MAX`, so that sums with it do not overflow.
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

    /// Whether it is a request whose sender has stopped waiting.
    #[inline(always)]
    pub fn has_expired(&self) -> bool {
        self.extras.has_expired()
    }

    /// What the record counts for against a queue's limit.
    #[inline]
    pub fn cost(&self) -> usize {
        Self::cost_of(self.parts, self.bytes)
    }

    /// A failure may have no part, and must fill a queue all the same.
    #[inline]
    pub fn cost_of(parts: u32, bytes: usize) -> usize {
        bytes + parts.max(1) as usize * PART_CHARGE
    }
}
