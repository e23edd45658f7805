//! Bytes to records and back, with no I/O and no clock.
//!
//! Every protocol yields the same records and events, so correlation, timeouts, limits,
//! redialling and monitoring are written once, above this layer.

#[cfg(feature = "bolt")]
pub mod bolt;
#[cfg(feature = "capture")]
pub mod capture;
mod draining;
mod framing;
#[cfg(feature = "hbase")]
pub mod hbase;
#[cfg(feature = "hessian")]
pub mod hessian;
mod outbox;
mod raw;
mod select;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod ws_stream;
mod zmp;
#[cfg(feature = "zmtp")]
pub mod zmtp;

pub use draining::is_from_draining_server;
pub use framing::record_limit;
pub use outbox::{BatchSize, Outbox};
pub use raw::Raw;
pub use select::{AnyProtocol, check_endpoint, check_message_parts, create, name};
pub use ws_stream::{StreamKind, WsStream};
pub use zmp::Zmp;
#[cfg(feature = "capture")]
pub use zmp::capture::ZmpCapture;

use crate::error::{Error, Result};
use crate::message::{
    Exception, Head, Message, PartialPayload, RecordQueue, RoutingId, Scratch, SlotSet,
};
use crate::options::{Options, SocketType};
use crate::sys::Time;

/// See [`Protocol::kept_for_requests`].
pub const KEPT_FOR_REQUEST_MAX: usize = 1024;

/// One end of one connection.
pub trait Protocol: Send {
    /// Called before [`Self::start`]: this end is not to tell the peer that it is accepted until
    /// [`Event::Candidate`] has been answered. A dialler has a `key` to show.
    fn ask_before_accepting(&mut self, _key: Option<ConnectKey>) {}

    /// Answers [`Event::Candidate`] with a yes, and returns the event that it had put off.
    fn accept(&mut self, _outbox: &mut Outbox) -> Option<Event> {
        None
    }

    /// What the peer has said of itself in a handshake that is unfinished or has failed.
    fn greeting_so_far(&self) -> Option<&Greeting> {
        None
    }

    /// Writes whatever this end says first.
    fn start(&mut self, _outbox: &mut Outbox) {}

    /// Consumes `input`, committing records, until it has an event or has used every byte
    /// (`Ok(None)`). It is also called with no input: after `start`, and after [`Self::partial`].
    /// No record is committed before [`Event::Ready`]. Before it fails, it writes its close frame.
    fn decode(&mut self, input: &mut &[u8], io: &mut Io<'_>) -> Result<Option<Event>, Fault>;

    /// The payload that the very next bytes belong to, so that they can be read straight into it.
    fn partial(&mut self) -> Option<&mut PartialPayload> {
        None
    }

    /// The peer has closed. Fails if that cuts something short.
    fn finish(&mut self, io: &mut Io<'_>) -> Result<(), Fault>;

    /// After [`Self::finish`]: whether the peer may still be written to, until a tick fails.
    fn half_close(&mut self, _now: Time) -> bool {
        false
    }

    /// Appends one record, or fails having written nothing. The caller commits it.
    fn encode(&mut self, head: &Head, parts: &[Message], outbox: &mut Outbox) -> Result<()>;

    /// Appends a control, if this protocol can express it.
    fn control(&mut self, _control: Control, _outbox: &mut Outbox) {}

    /// Appends something that any peer may be sent, and that some answer. See
    /// [`Capabilities::answers_pings`].
    fn ping(&mut self, _outbox: &mut Outbox) {}

    /// `None` unless its parts can refer to shared memory.
    fn by_reference(&mut self) -> Option<&mut dyn ByReference> {
        None
    }

    /// See [`Capabilities::can_share`].
    fn put_sharing_step(&mut self, _step: SharingStep, _outbox: &mut Outbox) {}

    /// The socket's options have changed. Most protocols keep those that they were made with.
    fn reconfigure(&mut self, _options: &Options) {}

    /// The bytes that it keeps until requests are answered, which no queue counts. For one request
    /// they are at most [`KEPT_FOR_REQUEST_MAX`].
    fn kept_for_requests(&mut self) -> usize {
        0
    }

    /// The request with this sequence will get no reply.
    fn abandon(&mut self, _sequence: u64) {}

    /// Writes a close frame for a failure that the link found.
    fn refuse(&mut self, _refusal: Refusal, _outbox: &mut Outbox) {}

    /// Whether a close frame must reach a peer that is still sending, so that no reset may follow it.
    fn insists_on_close_frame(&self) -> bool {
        false
    }

    /// Whether a protocol that reads when the inbox is full would rather not, until a tick.
    fn holds_back(&self) -> bool {
        false
    }

    /// When [`Self::tick`] is next due. Asked after [`Event::Ready`], `holds_back` and each tick.
    fn deadline(&self) -> Time {
        Time::NEVER
    }

    fn tick(&mut self, _io: &mut Io<'_>) -> Result<(), Fault> {
        Ok(())
    }
}

/// How a protocol carries the parts whose bodies lie in shared memory.
pub trait ByReference {
    /// From now on the peer may send references.
    fn allow(&mut self);

    /// Appends what stands for the part that has this header.
    fn put_reference(&self, header: &[u8], reference: Reference, bytes: &mut Vec<u8>);

    /// Appends what gives the peer [`Event::Unmap`].
    fn put_unmap(&self, slots: SlotSet, outbox: &mut Outbox);

    /// Answers [`Event::Reference`] with the part, or with `None` if its body will follow after all.
    /// False is as [`Event::Full`].
    fn supply(&mut self, part: Result<Option<Message>>, io: &mut Io<'_>) -> Result<bool, Fault>;
}

/// A part whose body is the start of a buffer that the sender has passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    pub slot: usize,
    /// The slot's buffer is the next descriptor.
    pub is_new: bool,
    pub len: usize,
}

/// What a protocol may touch while it reads.
pub struct Io<'a> {
    /// Records that keep their order and count against the receive limit.
    pub inbox: &'a mut RecordQueue,
    /// Replies that need not wait behind `inbox`.
    pub replies: &'a mut RecordQueue,
    pub outbox: &'a mut Outbox,
    /// The cost at which `inbox` is full. The link stops reading there, unless the greeting
    /// says `reads_when_full`.
    pub inbox_limit: usize,
    pub now: Time,
    pub last_write: Time,
    /// Requests that the protocol answered or dropped by itself for lack of room. It adds to this.
    pub turned_away: u64,
    /// The memory that the input lies in, if a queue may keep it.
    pub read: Option<Scratch>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// This peer is about to be told that it is accepted. Nothing more is decoded until
    /// [`Protocol::accept`].
    Candidate(Box<Greeting>),
    /// The dialling end of lane 0 has learnt that this peer needs lane 1 too.
    SecondLane,
    /// The peer's side of the handshake is valid, and ours is in the outbox.
    Ready(Box<Greeting>),
    Control(Control),
    /// Nothing more is decoded until [`ByReference::supply`].
    Reference(Reference),
    /// The peer is done with its buffers in these slots.
    Unmap(SlotSet),
    Sharing(SharingStep),
    /// Records that grew on the way in have filled a queue. The rest of the input is to be offered
    /// again once they have been taken.
    Full,
    /// [`Protocol::deadline`] has come forward. In a handshake, only this brings a tick.
    NewDeadline,
    /// [`Io::now`] may be older than the input. The clock is read again, as after a greeting.
    NeedsTime,
}

/// What the handshake established.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// Empty if the peer announced none.
    pub routing_id: RoutingId,
    /// What the peer is, or acts as: one that takes requests is a ROUTER.
    pub peer_type: SocketType,
    /// The peer's limit on a record, if it announced one; 0 means that it has none.
    pub max_record: Option<u64>,
    /// How many connections make up this peer, and which of them this is.
    pub lane_count: u8,
    pub lane: u8,
    /// The bits of a request's sequence that the wire has room for.
    pub sequence_mask: u64,
    /// The protocol copes with a full inbox by itself, so the link keeps reading.
    pub reads_when_full: bool,
    /// A name that the peer gave for itself. Nothing has verified it.
    pub user: String,
    /// Names and values that the peer announced for the program to read, likewise unverified.
    pub properties: Box<[Property]>,
    pub capabilities: Capabilities,
    pub connect_key: Option<ConnectKey>,
}

pub type Property = (Box<[u8]>, Box<[u8]>);

/// Proves that two connections come from one connect of one socket, which a routing id cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConnectKey {
    /// Random, and the same through redials.
    pub secret: [u8; 16],
    /// The same on both lanes, and larger for each redial.
    pub attempt: u64,
}

/// What the layers above may ask of a peer's protocol, in place of asking which it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// The peer's greeting shows that it has accepted us. Otherwise it may yet refuse, by closing.
    pub confirms_handshake: bool,
    /// Weights, pauses and fences reach the peer.
    pub carries_controls: bool,
    /// A plain record may have any number of parts, so a broker can prefix a routing id.
    pub carries_any_parts: bool,
    /// Replies that share a connection with other records still go to [`Io::replies`].
    pub separates_replies: bool,
    /// The peer sends something whenever it reads a [`Protocol::ping`].
    pub answers_pings: bool,
    /// The peer may be sent [`SharingStep`]s.
    pub can_share: bool,
    /// The peer answers [`Control::AskLoad`].
    pub reports_load: bool,
    /// False for a peer that only sends.
    pub takes_records: bool,
    /// A publication that is a topic and no part is usual, and no fault.
    pub publishes_lone_topics: bool,
    /// The peer has listed ZMP's deadlines.
    pub lists_deadlines: bool,
    /// The peer understands [`Control::Cancel`].
    pub takes_cancels: bool,
    /// The end of its connection cancels its requests. Others expect all that they sent to arrive.
    pub cancels_by_leaving: bool,
}

impl Capabilities {
    /// Of a protocol between sockets.
    pub const MESSAGING: Self = Self {
        confirms_handshake: true,
        carries_controls: true,
        carries_any_parts: true,
        separates_replies: false,
        can_share: false,
        takes_records: true,
        publishes_lone_topics: false,
        answers_pings: false,
        lists_deadlines: false,
        takes_cancels: false,
        cancels_by_leaving: false,
        reports_load: false,
    };
    /// Of a protocol that has only calls of a fixed shape, and their replies.
    pub const RPC: Self = Self {
        confirms_handshake: false,
        carries_controls: false,
        carries_any_parts: false,
        separates_replies: true,
        can_share: false,
        takes_records: true,
        publishes_lone_topics: false,
        answers_pings: false,
        lists_deadlines: false,
        takes_cancels: false,
        cancels_by_leaving: true,
        reports_load: false,
    };
}

impl Greeting {
    /// A peer of one connection that announced nothing.
    pub fn of(peer_type: SocketType) -> Self {
        Self {
            routing_id: RoutingId::default(),
            peer_type,
            max_record: None,
            lane_count: 1,
            lane: 0,
            sequence_mask: u64::MAX,
            reads_when_full: false,
            user: String::new(),
            properties: Box::default(),
            capabilities: Capabilities::MESSAGING,
            connect_key: None,
        }
    }

    /// As [`Self::of`], for a protocol with [`Capabilities::RPC`].
    pub fn of_rpc(peer_type: SocketType) -> Self {
        Self { capabilities: Capabilities::RPC, ..Self::of(peer_type) }
    }

    /// What a socket of this context would announce to one of type `ours`, had inproc a handshake.
    pub fn of_inproc(ours: SocketType, far: &Options) -> Self {
        let routers = (ours, far.socket_type) == (SocketType::Router, SocketType::Router);
        Self {
            routing_id: far.routing_id[..].into(),
            lane_count: 1 + u8::from(routers),
            capabilities: Capabilities {
                takes_cancels: true,
                cancels_by_leaving: true,
                reports_load: far.socket_type == SocketType::Router,
                ..Capabilities::MESSAGING
            },
            ..Self::of(far.socket_type)
        }
    }
}

/// A message between sockets that the program never receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Weight(u16),
    Flow {
        paused: bool,
        epoch: u64,
    },
    /// Asks the peer to return it, behind all that it sent before it heard the earlier controls.
    Fence,
    FenceReturned,
    /// A publisher has dropped this many more records that were for the peer.
    Missed(u32),
    /// Nobody waits any more for the request with this sequence.
    Cancel(u64),
    /// Asks a ROUTER for its [`Load`], and to return the requests that its program has not received.
    AskLoad {
        recall: bool,
    },
    Load(Load),
}

/// How a ROUTER's work stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    /// The asker's records that the program had not received.
    pub waiting: u32,
    /// Requests from any peer that the program is working on, and a wrapping count of those done.
    pub running: u32,
    pub finished: u32,
    /// The sequences of the first and last requests that were returned, and so will never run.
    pub returned: Option<(u64, u64)>,
}

/// What two ends say to move their connection to shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SharingStep {
    /// The sender can take a descriptor.
    Ask,
    /// The memory's descriptor is attached.
    Offer,
    /// The sender's next byte is in its ring.
    Switch,
    Decline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The handshake, or the second lane, took too long.
    Timeout,
    /// The lanes do not make up one peer.
    Lanes,
    /// The peer holds more filters than a connection may.
    Filters,
    /// Another peer has its routing id.
    Duplicate,
    /// This PAIR has its peer.
    SecondPeer,
    /// The same connect has made a newer connection.
    Redialled,
    /// It did not answer a probe, and another peer wants its place.
    Silent,
    /// The context's memory limit has no room for another connection.
    Memory,
}

/// Why a connection cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(pub Box<FaultDetail>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FaultDetail {
    /// `EPROTO` when the peer is to blame. Any text from the peer is already escaped.
    pub error: Error,
    pub step: Step,
    /// The peer's own explanation, which every pending request completes with.
    pub exception: Option<Exception>,
}

/// Which part of the conversation was malformed, as monitors tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Hello,
    Ready,
    Other,
}

impl Fault {
    #[cold]
    pub fn at(step: Step, error: Error) -> Self {
        Self(Box::new(FaultDetail { error, step, exception: None }))
    }
}

impl From<Error> for Fault {
    #[cold]
    fn from(error: Error) -> Self {
        Self::at(Step::Other, error)
    }
}

/// Which end of which connection a protocol is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Dialler { lane: u8 },
    Acceptor,
}
