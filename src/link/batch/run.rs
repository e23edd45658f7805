//! A run of sends: records that follow one which was batched, to the same peers, with nothing else
//! happening on the socket between them.
//!
//! All that was decided for the first record still holds for those, so they are only encoded. They
//! are counted when the run ends, which is before anything else touches the socket.

use std::mem;

use crate::link::connection::table::{ConnectionId, Connections};
use crate::link::peer::state::Peer;
use crate::link::peer::table::{PeerId, Peers};
use crate::link::stats::counters::Stats;
use crate::message::{Head, Kind, Message, PART_CHARGE};
use crate::protocol::Outbox;

/// A rough allowance for a record's framing. It only decides where a batch ends.
const FRAMING: usize = 12;

/// What a peer's batch can take with no decision.
struct BatchRoom {
    connection: ConnectionId,
    cost: usize,
    bytes: usize,
}

impl BatchRoom {
    /// `None` unless records of this kind wait for a write that is sure to come.
    #[inline(always)]
    fn of(peer: &Peer, kind: Kind, connections: &Connections) -> Option<Self> {
        let apart = peer.takes_reply_lane(kind);
        let connection = peer.channel().connection_for(apart)?;
        let outbox = Some(&connections[connection]).filter(|it| it.can_extend_batch())?.outbox();
        let room =
            if apart { peer.send_limit().checked_sub(outbox.cost())? } else { peer.sure_room() };
        // The record that fills the queue goes the usual way, which notes that it is full.
        let cost = room.checked_sub(PART_CHARGE)?;
        Some(Self { connection, cost, bytes: peer.max_record().min(outbox.batch_room()) })
    }
}

/// A run of one record, for a sender whose next goes to another peer.
#[inline(always)]
pub fn append(
    peer: &mut Peer,
    head: &Head,
    parts: &[Message],
    connections: &mut Connections,
    stats: &mut Stats,
) -> bool {
    let room = BatchRoom::of(peer, head.kind, connections);
    let Some(room) = room.filter(|it| head.cost() <= it.cost && head.bytes + FRAMING <= it.bytes)
    else {
        return false;
    };
    let connection = &mut connections[room.connection];
    if connection.encode(head, parts, None).is_err() {
        return false;
    }
    let (_, queued) = connection.outbox_mut().commit(1, head.cost());
    peer.note_sent(head);
    peer.count_sent(1, head.bytes, Some(queued));
    stats.count_submits(1);
    true
}

#[derive(Default)]
pub struct SendRun {
    /// Of its records; `None` when there is no run.
    kind: Option<Kind>,
    /// The peer and connection whose protocol encodes. With no audience, it gets the records.
    peer: PeerId,
    connection: ConnectionId,
    /// The peers, each with its connection, that get all of `shared`.
    audience: Vec<(PeerId, ConnectionId)>,
    shared: Outbox,
    /// The most that it may take, with [`FRAMING`] in the bytes, and what is left of that.
    bytes_max: usize,
    cost_max: usize,
    bytes_left: usize,
    cost_left: usize,
    records: usize,
}

impl SendRun {
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.kind.is_some()
    }

    #[inline(always)]
    pub fn peer(&self, kind: Kind) -> Option<PeerId> {
        (self.kind == Some(kind)).then_some(self.peer)
    }

    #[inline(always)]
    pub fn records(&self) -> usize {
        self.records
    }

    /// Narrows the run's bounds to what this peer's batch can take, if it has one.
    #[inline(always)]
    fn join(&mut self, peer: &Peer, kind: Kind, connections: &Connections) -> Option<ConnectionId> {
        let room = BatchRoom::of(peer, kind, connections)?;
        (self.cost_max, self.bytes_max) =
            (self.cost_max.min(room.cost), self.bytes_max.min(room.bytes));
        (self.cost_left, self.bytes_left) = (self.cost_max, self.bytes_max);
        Some(room.connection)
    }

    #[inline]
    pub fn start(&mut self, peer: PeerId, kind: Kind, peers: &Peers, connections: &Connections) {
        (self.cost_max, self.bytes_max) = (usize::MAX, usize::MAX);
        if let Some(connection) = self.join(&peers[peer], kind, connections) {
            (self.kind, self.peer, self.connection) = (Some(kind), peer, connection);
        }
    }

    /// A run has one encoding, so an audience that speaks several protocols gets none.
    pub fn start_shared(&mut self, audience: &[PeerId], peers: &Peers, connections: &Connections) {
        let Some((&first, others)) = audience.split_first() else { return };
        self.start(first, Kind::Data, peers, connections);
        if others.is_empty() || !self.is_open() {
            return;
        }
        self.audience.push((first, self.connection));
        let protocol = peers[first].protocol();
        for &peer in others {
            match self.join(&peers[peer], Kind::Data, connections) {
                Some(id) if peers[peer].protocol() == protocol => self.audience.push((peer, id)),
                _ => {
                    self.kind = None;
                    return self.audience.clear();
                }
            }
        }
    }

    #[inline(always)]
    pub fn extend(
        &mut self,
        head: &Head,
        parts: &[Message],
        connections: &mut Connections,
    ) -> bool {
        let (cost, bytes) = (head.cost(), head.bytes + FRAMING);
        if cost > self.cost_left || bytes > self.bytes_left {
            return false;
        }
        let connection = &mut connections[self.connection];
        let shared =
            (head.kind == Kind::Data && !self.audience.is_empty()).then_some(&mut self.shared);
        if connection.encode(head, parts, shared).is_err() {
            return false;
        }
        if head.kind == Kind::Reply && connection.lane() == 1 {
            // The request came on the other lane, whose protocol is waiting to see it answered.
            let requests = connection.sibling();
            requests.into_iter().for_each(|id| connections[id].abandon(head.sequence));
        }
        self.records += 1;
        self.bytes_left -= bytes;
        self.cost_left -= cost;
        true
    }

    /// Ends the run, and counts its records in every outbox that has them.
    #[inline(never)]
    pub fn commit(&mut self, peers: &mut Peers, connections: &mut Connections, stats: &mut Stats) {
        let (records, cost) = (mem::take(&mut self.records), self.cost_max - self.cost_left);
        let bytes = self.bytes_max - self.bytes_left - records * FRAMING;
        if let (Some(kind), 1..) = (self.kind.take(), records) {
            self.shared.freeze();
            let alone = [(self.peer, self.connection)];
            for &(peer, id) in if self.audience.is_empty() { &alone } else { &*self.audience } {
                let (peer, outbox) = (&mut peers[peer], connections[id].outbox_mut());
                outbox.put_all(&self.shared);
                let (_, queued) = outbox.commit(records, cost);
                peer.count_sent(records, bytes, (!peer.takes_reply_lane(kind)).then_some(queued));
            }
            stats.count_submits(records);
            self.shared.clear();
        }
        self.audience.clear();
    }
}
