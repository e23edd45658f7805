//! Frames to records: size limits, and which messages are requests or replies.

use std::mem;

use super::envelope::{
    BARE, DELIMITER, DIRECT, Envelope, Unanswered, read_call_id, split_call_envelope,
};
use super::frame::{Header, SHORT_MAX};
use super::ready::PeerType;
use crate::error;
use crate::error::{Clue, Error, Result};
use crate::message::{Extras, Kind, MAX_PARTS, Message, RecordQueue};
use crate::options::{Opt, Options, SocketType};
use crate::protocol::Io;
use crate::protocol::framing::record_limit;

/// Which envelopes a connection looks for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Envelopes {
    None,
    /// A call id, on the reply to one of our requests.
    OfReplies,
    /// A call id, on a request from libzlink.
    OfOwnRequests,
    OfAnyRequests,
}

/// What the frames now arriving will become.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Arriving {
    /// Nothing has come but what may be an envelope.
    #[default]
    Undecided,
    Data,
    Request(u64),
    Reply {
        sequence: u64,
        errno: i32,
    },
}

/// Assembles the records of one connection, in the queue that will hold them.
pub struct Records {
    envelopes: Envelopes,
    limit: usize,
    arriving: Arriving,
    /// The frames that have come while [`Arriving::Undecided`].
    held: Envelope,
    unanswered: Unanswered,
}

impl Records {
    pub fn new(options: &Options, peer: PeerType) -> Self {
        let envelopes = match (options.socket_type, peer) {
            (SocketType::Dealer, PeerType::Rep | PeerType::Shared(SocketType::Router)) => {
                Envelopes::OfReplies
            }
            (SocketType::Router, _) if peer == PeerType::Req || options.zmtp_envelopes => {
                Envelopes::OfAnyRequests
            }
            (SocketType::Router, _) => Envelopes::OfOwnRequests,
            _ => Envelopes::None,
        };
        let (arriving, held, unanswered) = Default::default();
        Self { envelopes, limit: record_limit(options), arriving, held, unanswered }
    }

    #[inline(always)]
    pub fn unanswered(&mut self) -> &mut Unanswered {
        &mut self.unanswered
    }

    #[inline]
    pub fn is_inside_message(&self) -> bool {
        self.arriving != Arriving::Undecided || !self.held.is_empty()
    }

    #[inline(always)]
    fn queue<'a>(&self, io: &'a mut Io<'_>) -> &'a mut RecordQueue {
        if matches!(self.arriving, Arriving::Reply { .. }) { io.replies } else { io.inbox }
    }

    /// Takes whole, valid frames of messages from the front of `input`, and stops at any other.
    #[inline(never)]
    pub fn take_frames(&mut self, input: &mut &[u8], io: &mut Io<'_>) -> Result<()> {
        loop {
            if !self.is_inside_message() {
                self.take_lone_data(input, io.inbox)?;
                if self.envelopes != Envelopes::None {
                    self.take_lone_exchanges(input, io)?;
                }
            }
            let Some((header, body, rest)) = split_part(input) else { return Ok(()) };
            *input = rest;
            if let Some(queue) = self.queue_for(header, body, io)? {
                queue.push_copy(body)?;
                self.commit_if_last(header, queue);
            }
        }
    }

    /// The fast path for plain messages of one frame.
    #[inline(always)]
    fn take_lone_data(&self, input: &mut &[u8], inbox: &mut RecordQueue) -> Result<()> {
        let mut unread = *input;
        inbox.push_lones(
            Kind::Data,
            #[inline(always)]
            || {
                let (body, rest) = self.split_last_part(unread)?;
                unread = rest;
                Some((0, body))
            },
        )?;
        *input = unread;
        Ok(())
    }

    /// The fast path for requests and replies of one frame, whose envelopes need no storage.
    #[inline(never)]
    fn take_lone_exchanges(&self, input: &mut &[u8], io: &mut Io<'_>) -> Result<()> {
        let (kind, queue, mark) = match self.envelopes {
            Envelopes::OfReplies => (Kind::Reply, &mut *io.replies, 0),
            _ => (Kind::Request, &mut *io.inbox, DIRECT),
        };
        let split_envelope = |unread| match split_call_envelope(unread) {
            Some((sequence, rest)) => Some((sequence | mark, rest)),
            None if self.envelopes != Envelopes::OfAnyRequests => None,
            None => Some((BARE, unread.strip_prefix(&DELIMITER)?)),
        };
        let mut unread = *input;
        queue.push_lones(
            kind,
            #[inline(always)]
            || {
                let (sequence, rest) = split_envelope(unread)?;
                let (body, rest) = self.split_last_part(rest)?;
                unread = rest;
                Some((sequence, body))
            },
        )?;
        *input = unread;
        Ok(())
    }

    #[inline(always)]
    fn split_last_part<'a>(&self, input: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let (header, rest) = Header::split(input)?;
        let is_valid = header.is_last_part() && header.size() <= self.limit;
        rest.split_at_checked(header.size()).filter(|_| is_valid)
    }

    /// Refuses a frame that is too large before its body is read. A short frame may belong to an
    /// envelope, which no limit counts, so it is checked once it has arrived.
    pub fn check_announced(&self, header: Header, io: &mut Io<'_>) -> Result<()> {
        match header.size() {
            ..=SHORT_MAX => Ok(()),
            size if header.is_command() => self.check(size, (0, 0)),
            size => {
                let add = |(parts, bytes), frame: &[u8]| (parts + 1, bytes + frame.len());
                self.check(size, self.held.frames().fold(self.queue(io).open(), add))
            }
        }
    }

    #[inline(always)]
    fn check(&self, size: usize, (parts, bytes): (usize, usize)) -> Result<()> {
        match bytes + size <= self.limit && parts < MAX_PARTS {
            true => Ok(()),
            false => Err(self.too_large(parts, bytes + size)),
        }
    }

    #[cold]
    fn too_large(&self, parts: usize, bytes: usize) -> Error {
        let (option, limit) = (Opt::Maxmsgsize, self.limit);
        let error = match parts {
            MAX_PARTS.. => error!(EPROTO, "a record has more than {MAX_PARTS} parts"),
            _ => error!(EPROTO, "a record of {bytes} bytes or more is over {option} ({limit})"),
        };
        error.with_clue(Clue::TooLarge)
    }

    /// Takes a frame that came in pieces.
    pub fn add(&mut self, header: Header, body: Message, io: &mut Io<'_>) -> Result<()> {
        if let Some(queue) = self.queue_for(header, &body, io)? {
            queue.push_part(body);
            self.commit_if_last(header, queue);
        }
        Ok(())
    }

    /// The queue to which this frame is added as a part, or `None` if it belongs to an envelope.
    #[inline(always)]
    fn queue_for<'a>(
        &mut self,
        header: Header,
        body: &[u8],
        io: &'a mut Io<'_>,
    ) -> Result<Option<&'a mut RecordQueue>> {
        if self.arriving == Arriving::Undecided {
            if self.envelopes != Envelopes::None && self.is_envelope(header, body, io.inbox)? {
                return Ok(None);
            }
            self.arriving = Arriving::Data;
        }
        let queue = self.queue(io);
        self.check(body.len(), queue.open()).map(|()| Some(queue))
    }

    /// If it is not, the frames that were held become the first parts of a plain record.
    #[inline(never)]
    fn is_envelope(
        &mut self,
        header: Header,
        body: &[u8],
        inbox: &mut RecordQueue,
    ) -> Result<bool> {
        let takes_any = self.envelopes == Envelopes::OfAnyRequests;
        let is_taken = match body {
            _ if header.is_last_part() => false,
            [] if takes_any || !self.held.is_empty() => {
                let envelope = mem::take(&mut self.held);
                self.arriving = match (self.envelopes, envelope.call_id()) {
                    (Envelopes::OfReplies, Some((sequence, errno))) => {
                        Arriving::Reply { sequence, errno }
                    }
                    _ => Arriving::Request(self.unanswered.keep(envelope)),
                };
                true
            }
            _ => {
                (takes_any || self.held.is_empty() && read_call_id(body).is_some())
                    && self.held.push(body)
            }
        };
        if !is_taken && !self.held.is_empty() {
            mem::take(&mut self.held).frames().try_for_each(|frame| inbox.push_copy(frame))?;
        }
        Ok(is_taken)
    }

    #[inline(always)]
    fn commit_if_last(&mut self, header: Header, queue: &mut RecordQueue) {
        if !header.is_last_part() {
            return;
        }
        let (kind, sequence, errno) = match mem::take(&mut self.arriving) {
            Arriving::Undecided | Arriving::Data => (Kind::Data, 0, 0),
            Arriving::Request(sequence) => (Kind::Request, sequence, 0),
            Arriving::Reply { sequence, errno } => (Kind::Reply, sequence, errno),
        };
        // A message needs a frame after its envelope, so a failure with no details comes with an
        // empty one.
        if errno != 0 && queue.open() == (1, 0) {
            queue.rollback();
        }
        queue.commit(kind, sequence, Extras { errno, ..Extras::default() });
    }

    /// A SUBSCRIBE or CANCEL command.
    pub fn add_filter(&self, kind: Kind, filter: &[u8], inbox: &mut RecordQueue) -> Result<()> {
        if self.is_inside_message() {
            return Err(error!(EPROTO, "a subscription came between the frames of a message"));
        }
        self.check(filter.len(), (0, 0))?;
        inbox.push_lone(kind, 0, filter)
    }
}

/// A whole frame of a message at the front of `input`, and what follows it.
#[inline(always)]
fn split_part(input: &[u8]) -> Option<(Header, &[u8], &[u8])> {
    let (header, rest) = Header::split(input).filter(|(header, _)| header.is_part())?;
    let (body, rest) = rest.split_at_checked(header.size())?;
    Some((header, body, rest))
}
