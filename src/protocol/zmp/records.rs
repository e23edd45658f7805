//! Frames to records: multipart rules, size limits and what each lane may carry.

use std::mem;

use super::alike;
use super::frame::{BASE_LEN, Base, CONTROL_MAX, Header, flag, kind};
use super::handshake::has_lanes;
use super::violation::{Violation, code};
use crate::error::Clue;
use crate::error::{Result, errno};
use crate::message::{
    Deadline, Extras, Frames, Kind, MAX_PARTS, Message, OVERTAKES, PACKED_MAX, RecordQueue,
};
use crate::options::{Opt, Options, SocketType};
use crate::protocol::framing::record_limit;
use crate::protocol::{Control, Greeting, Io};
use crate::runtime::SequenceSet;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Only,
    Application,
    Completion,
}

/// What the parts now arriving will become. Data needs no note, so it is also the resting state.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Arriving {
    #[default]
    Data,
    /// An IDENTITY frame with MORE has begun a record, which only data may continue.
    AfterIdentity,
    Request(u64),
    Reply(u64),
    Failure {
        sequence: u64,
        errno: Option<i32>,
    },
}

/// Assembles the records of one connection, in the queue that will hold them.
pub struct Records {
    socket_type: SocketType,
    lane: Lane,
    limit: usize,
    arriving: Arriving,
    unanswered: SequenceSet,
    /// Of the requests that arrive from now on.
    deadline: Deadline,
}

impl Records {
    pub fn new(options: &Options) -> Self {
        Self {
            socket_type: options.socket_type,
            lane: Lane::Only,
            limit: record_limit(options),
            arriving: Arriving::Data,
            unanswered: SequenceSet::default(),
            deadline: Deadline::default(),
        }
    }

    pub fn set_lane(&mut self, greeting: &Greeting) {
        self.lane = match (greeting.lane_count, greeting.lane) {
            (1, _) => Lane::Only,
            (_, 0) => Lane::Application,
            _ => Lane::Completion,
        };
    }

    pub fn set_deadline(&mut self, deadline: Deadline) {
        self.deadline = deadline;
    }

    #[inline(always)]
    fn deadline_of(&self, kind: Kind) -> Deadline {
        if kind == Kind::Request { self.deadline } else { Deadline::default() }
    }

    /// Whether a control that has arrived means anything here.
    pub fn takes(&self, control: Control) -> bool {
        match control {
            Control::Cancel(sequence) => self.unanswered.contains(sequence),
            _ => self.carries(control),
        }
    }

    /// Whether this connection is the one on which `control` travels.
    pub fn carries(&self, control: Control) -> bool {
        use SocketType::{Pub, Sub, XPub, XSub};
        let wrong_lane = match control {
            Control::Weight(_) | Control::Fence | Control::FenceReturned => Lane::Completion,
            Control::Cancel(_) | Control::AskLoad { .. } | Control::Load(_) => Lane::Completion,
            Control::Flow { .. } => Lane::Application,
            Control::Missed(_) => return matches!(self.socket_type, Pub | XPub | Sub | XSub),
        };
        has_lanes(self.socket_type) && self.lane != wrong_lane
    }

    #[inline]
    fn queue<'a>(&self, io: &'a mut Io<'_>) -> &'a mut RecordQueue {
        self.queue_for(self.arriving, io)
    }

    #[inline(always)]
    fn queue_for<'a>(&self, arriving: Arriving, io: &'a mut Io<'_>) -> &'a mut RecordQueue {
        match arriving {
            _ if self.lane == Lane::Completion => io.replies,
            Arriving::Reply(sequence) | Arriving::Failure { sequence, .. }
                if sequence & OVERTAKES != 0 =>
            {
                io.replies.prime();
                io.replies
            }
            _ => io.inbox,
        }
    }

    #[inline]
    pub fn is_inside_multipart(&self, io: &mut Io<'_>) -> bool {
        self.arriving != Arriving::Data || self.queue(io).open().0 > 0
    }

    /// Forgets the record that is still arriving.
    pub fn rollback(&mut self, io: &mut Io<'_>) {
        self.queue(io).rollback();
        self.arriving = Arriving::Data;
    }

    /// Lets the peer use this sequence again.
    #[inline]
    pub fn answered(&mut self, sequence: u64) {
        self.unanswered.remove(sequence);
    }

    /// Takes whole, valid data frames from the front of `input`, and stops at any other.
    #[inline(never)]
    pub fn take_data(&self, input: &mut &[u8], io: &mut Io<'_>) -> Result<()> {
        if self.arriving != Arriving::Data || self.lane == Lane::Completion {
            return Ok(());
        }
        let mut unread = *input;
        while let Some((&base, rest)) = unread.split_first_chunk::<BASE_LEN>() {
            let base = Base::from_bytes(base);
            let (parts, bytes) = io.inbox.open();
            if !base.is_part(kind::DATA) || bytes + base.size() > self.limit || parts >= MAX_PARTS {
                break;
            }
            let Some((payload, rest)) = rest.split_at_checked(base.size()) else { break };
            if parts == 0
                && !rest.is_empty()
                && payload.len() <= PACKED_MAX
                && self.take_alike(base, &mut unread, io)?
            {
                continue;
            }
            if parts == 0 && !base.has_more() {
                io.inbox.push_lone(Kind::Data, 0, payload)?;
            } else {
                io.inbox.push_copy(payload)?;
                if !base.has_more() {
                    io.inbox.commit(Kind::Data, 0, Extras::default());
                }
            }
            unread = rest;
        }
        *input = unread;
        Ok(())
    }

    /// Takes the small data records at the front of `input`, if several are alike. They have one
    /// part or two, as the first frame says. For more parts this would save nothing.
    #[inline(never)]
    fn take_alike(&self, first: Base, input: &mut &[u8], io: &mut Io<'_>) -> Result<bool> {
        let (parts, (len, records)) = match first.has_more() {
            false => (1, alike::data::<1>(input, self.limit)),
            true => (2, alike::data::<2>(input, self.limit)),
        };
        if records > 1 {
            let (frames, rest) = input.split_at(len);
            io.inbox.push_frames(
                Frames::new(Kind::Data, frames),
                io.read.as_ref(),
                (records, parts),
                Deadline::default(),
            )?;
            *input = rest;
        }
        Ok(records > 1)
    }

    /// The small records at the front of `input` that are like the request or reply before them.
    #[inline(never)]
    fn admit_alike(&mut self, input: &[u8], before: Arriving) -> alike::Extent {
        match before {
            Arriving::Request(_) => {
                alike::exchanges(input, kind::REQUEST, self.limit, |sequence| {
                    sequence != 0 && self.unanswered.insert(sequence)
                })
            }
            Arriving::Reply(before) => {
                alike::exchanges(input, kind::REPLY, self.limit, |sequence| {
                    sequence != 0 && (sequence ^ before) & OVERTAKES == 0
                })
            }
            _ => (0, 0),
        }
    }

    /// Takes whole requests and replies of one frame from the front of `input`, likewise.
    #[inline(never)]
    pub fn take_exchanges(&mut self, input: &mut &[u8], io: &mut Io<'_>) -> Result<(), Violation> {
        if self.is_inside_multipart(io) {
            return Ok(());
        }
        let mut unread = *input;
        while let Some((&base, rest)) = unread.split_first_chunk()
            && let base = Base::from_bytes(base)
            && base.is_lone_exchange()
            && base.size() <= self.limit
            && let Some((&sequence, rest)) = rest.split_first_chunk()
            && let Some((payload, mut rest)) = rest.split_at_checked(base.size())
        {
            let arriving = self.admit(Header::extended(base, sequence)?)?;
            if let Some((kind, sequence, _)) = self.outcome(arriving) {
                let deadline = self.deadline_of(kind);
                let queue = self.queue_for(arriving, io);
                if !rest.is_empty()
                    && payload.len() <= PACKED_MAX
                    && let (len, more @ 1..) = self.admit_alike(rest, arriving)
                {
                    rest = &rest[len..];
                    let frames = Frames::new(kind, &unread[..unread.len() - rest.len()]);
                    queue.push_frames(frames, None, (1 + more, 1), deadline)?;
                } else {
                    queue.push_expiring(kind, sequence, deadline, payload)?;
                }
            }
            unread = rest;
        }
        *input = unread;
        Ok(())
    }

    /// The multipart and size rules, which every frame meets before its payload is read.
    #[inline]
    pub fn check(&self, base: Base, io: &mut Io<'_>) -> Result<(), Violation> {
        if (base.is_special() || base.kind() != kind::DATA) && self.is_inside_multipart(io) {
            return Err(Violation::new(code::MULTIPART, "only data may continue a record"));
        }
        let (parts, bytes) = self.queue(io).open();
        let limit = if base.flags() == flag::CONTROL { CONTROL_MAX } else { self.limit };
        if bytes + base.size() > limit || parts >= MAX_PARTS {
            return Err(self.too_large(base, parts, bytes + base.size()));
        }
        Ok(())
    }

    #[cold]
    fn too_large(&self, base: Base, parts: usize, bytes: usize) -> Violation {
        let cause = if base.flags() == flag::CONTROL {
            format!("a control of {bytes} bytes is over {CONTROL_MAX}")
        } else if parts >= MAX_PARTS {
            format!("a record has more than {MAX_PARTS} parts")
        } else {
            format!(
                "a record of {bytes} bytes or more is over {} ({})",
                Opt::Maxmsgsize,
                self.limit
            )
        };
        Violation::new(code::TOO_LARGE, cause).with_clue(Clue::TooLarge)
    }

    /// Notes what a frame that is not a control begins, if this connection may carry that.
    #[inline(always)]
    pub fn begin(&mut self, header: Header) -> Result<(), Violation> {
        if header.base.flags() & flag::IDENTITY != 0 {
            if header.base.has_more() {
                self.arriving = Arriving::AfterIdentity;
            }
        } else if matches!(self.arriving, Arriving::Data | Arriving::AfterIdentity) {
            self.arriving = self.admit(header)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn admit(&mut self, Header { base, sequence }: Header) -> Result<Arriving, Violation> {
        Ok(match (base.kind(), self.lane) {
            (kind::DATA | kind::REQUEST, Lane::Completion) => {
                return Err(Violation::silent("data or a request came on the Completion lane"));
            }
            (kind::REQUEST, _) if self.socket_type == SocketType::Router => {
                if !self.unanswered.insert(sequence) {
                    return Err(Violation::silent("a request reuses an unanswered sequence"));
                }
                Arriving::Request(sequence)
            }
            (kind::DATA | kind::REQUEST, _) => Arriving::Data,
            (_, Lane::Application) => {
                return Err(Violation::silent("a ROUTER's reply came on the Application lane"));
            }
            (kind::REPLY, _) => Arriving::Reply(sequence),
            _ => Arriving::Failure { sequence, errno: None },
        })
    }

    /// As [`Self::add`], for a payload that lies whole in the input.
    #[inline(always)]
    pub fn add_copy(&mut self, base: Base, payload: &[u8], io: &mut Io<'_>) -> Result<()> {
        if base.is_special() || base.kind() == kind::ERROR_REPLY {
            return Message::copy_of(payload).map(|part| self.add(base, part, io));
        }
        let queue = self.queue(io);
        queue.push_copy(payload)?;
        if !base.has_more() {
            self.commit(queue);
        }
        Ok(())
    }

    /// Takes the payload of a frame that [`Self::begin`] has seen.
    #[inline(never)]
    pub fn add(&mut self, base: Base, part: Message, io: &mut Io<'_>) {
        let queue = self.queue(io);
        if base.is_special() {
            return self.add_special(base, part, queue);
        }
        if base.kind() == kind::ERROR_REPLY
            && let Arriving::Failure { errno, .. } = &mut self.arriving
            && let Ok(number) = part[..].try_into().map(i32::from_be_bytes)
            && number != 0
        {
            *errno = Some(number);
        } else {
            queue.push_part(part);
        }
        if !base.has_more() {
            self.commit(queue);
        }
    }

    /// Whether the socket itself reads the part that is arriving, as a topic or a filter.
    pub fn is_parsed(&self, io: &Io<'_>) -> bool {
        use SocketType::{Pub, Sub, XPub, XSub};
        matches!(self.socket_type, Pub | XPub | Sub | XSub) && io.inbox.open().0 == 0
    }

    /// Only publishers have a use for subscriptions, and nobody for an IDENTITY frame.
    fn add_special(&self, base: Base, prefix: Message, queue: &mut RecordQueue) {
        let kind = match (base.flags(), self.socket_type) {
            (flag::SUBSCRIBE, SocketType::Pub | SocketType::XPub) => Kind::Subscribe,
            (flag::CANCEL, SocketType::Pub | SocketType::XPub) => Kind::Cancel,
            _ => return,
        };
        queue.push_part(prefix);
        queue.commit(kind, 0, Extras::default());
    }

    /// The kind, sequence and errno of a record that has arrived, unless it is to be dropped.
    #[inline(always)]
    fn outcome(&self, arrived: Arriving) -> Option<(Kind, u64, i32)> {
        Some(match arrived {
            Arriving::Data | Arriving::AfterIdentity => (Kind::Data, 0, 0),
            Arriving::Request(sequence) => (Kind::Request, sequence, 0),
            // These sockets make no requests, so the sequence is unknown.
            _ if !has_lanes(self.socket_type) => return None,
            Arriving::Reply(sequence) => (Kind::Reply, sequence, 0),
            Arriving::Failure { sequence, errno } => {
                (Kind::Reply, sequence, errno.unwrap_or(errno::EPROTO))
            }
        })
    }

    #[inline(always)]
    fn commit(&mut self, queue: &mut RecordQueue) {
        let arrived = mem::take(&mut self.arriving);
        let Some((kind, sequence, errno)) = self.outcome(arrived) else { return queue.rollback() };
        if let Arriving::Failure { errno: None, .. } = arrived {
            queue.rollback();
        }
        queue.commit(kind, sequence, Extras { errno, ..self.deadline_of(kind).into() });
    }
}
