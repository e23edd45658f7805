//! How a peer is reached: over one or two connections, or through a pipe. Every match on which it
//! is stands here.

use super::limits;
use crate::error;
use crate::error::Result;
use crate::link::batch::policy::FlushPolicy;
use crate::link::connection::table::{ConnectionId, Connections, both};
use crate::link::inproc::pipe::PipeEnd;
use crate::link::{AdvertisedFlow, SharedEncoding, Usage};
use crate::message::{Head, Message};
use crate::options::ProtocolKind;
use crate::protocol::Control;

#[derive(Default)]
pub struct Channel(Kind);

#[derive(Default)]
enum Kind {
    /// Lane 0, and the lane 1 that carries replies between ROUTERs.
    Network {
        application: ConnectionId,
        completion: Option<ConnectionId>,
    },
    Pipe(Box<PipeEnd>),
    /// Its lane 0 has yet to come, or it has ended.
    #[default]
    None,
}

impl Channel {
    pub fn network(application: ConnectionId, completion: Option<ConnectionId>) -> Self {
        Self(Kind::Network { application, completion })
    }

    pub fn pipe(end: Box<PipeEnd>) -> Self {
        Self(Kind::Pipe(end))
    }

    #[inline(always)]
    pub fn is_pipe(&self) -> bool {
        matches!(self.0, Kind::Pipe(_))
    }

    #[inline(always)]
    pub fn pipe_mut(&mut self) -> Option<&mut PipeEnd> {
        match &mut self.0 {
            Kind::Pipe(end) => Some(end),
            _ => None,
        }
    }

    /// The connections of lanes 0 and 1.
    #[inline(always)]
    pub fn lanes(&self) -> Option<(ConnectionId, Option<ConnectionId>)> {
        match self.0 {
            Kind::Network { application, completion } => Some((application, completion)),
            _ => None,
        }
    }

    /// The same, one by one.
    pub fn connections(&self) -> impl Iterator<Item = ConnectionId> + use<> {
        self.lanes().into_iter().flat_map(|(application, completion)| both(application, completion))
    }

    /// The connection that carries everything but the replies which go apart.
    #[inline(always)]
    pub fn application(&self) -> Option<ConnectionId> {
        self.connection_for(false)
    }

    /// The connection that a record takes. `Peer::sends_apart` says whether it goes `apart`.
    #[inline(always)]
    pub fn connection_for(&self, apart: bool) -> Option<ConnectionId> {
        let (application, completion) = self.lanes()?;
        Some(completion.filter(|_| apart).unwrap_or(application))
    }

    /// Queues a record, and returns the cost of all that are in its queue.
    #[inline(always)]
    pub fn push(
        &mut self,
        head: &Head,
        parts: &mut [Message],
        apart: bool,
        flow: &AdvertisedFlow,
        connections: &mut Connections,
        flush_policy: &mut FlushPolicy,
    ) -> Result<usize> {
        if let Some(id) = self.connection_for(apart) {
            let connection = &mut connections[id];
            connection.put_flow(flow);
            connection.encode(head, parts, None)?;
            Ok(flush_policy.commit(id, connection, head.cost()))
        } else if let Kind::Pipe(end) = &mut self.0 {
            flush_policy.note_sender();
            Ok(end.push(head, parts, apart))
        } else {
            Err(error!(ENOTCONN, "the peer's connection has ended"))
        }
    }

    /// As [`Self::push`], for a record that many peers get. `None` if this one has ended.
    #[inline(always)]
    pub fn push_shared(
        &mut self,
        head: &Head,
        parts: &[Message],
        protocol: ProtocolKind,
        encoded: &mut SharedEncoding,
        connections: &mut Connections,
        flush_policy: &mut FlushPolicy,
    ) -> Result<Option<usize>> {
        Ok(match &mut self.0 {
            &mut Kind::Network { application, .. } => {
                let connection = &mut connections[application];
                let encoded =
                    encoded.get(protocol, |outbox| connection.encode(head, parts, Some(outbox)))?;
                connection.outbox_mut().put_all(encoded);
                Some(flush_policy.commit(application, connection, head.cost()))
            }
            Kind::Pipe(end) => Some(end.push(head, parts, false)),
            Kind::None => None,
        })
    }

    /// Queues a control behind every record and every change of flow so far.
    pub fn push_control(
        &mut self,
        control: Control,
        flow: &AdvertisedFlow,
        connections: &mut Connections,
    ) {
        match &mut self.0 {
            &mut Kind::Network { application, .. } => {
                connections[application].put_flow(flow);
                connections[application].put_control(control);
            }
            Kind::Pipe(end) => end.send_control(control),
            Kind::None => {}
        }
    }

    /// Whether a record of this cost fits under `limit`; `None` if the peer has ended. If it does
    /// not, the channel will say when half the limit is free, unless it `is_waiting` to already.
    pub fn check_room(
        &mut self,
        cost: usize,
        limit: usize,
        is_waiting: bool,
        connections: &mut Connections,
    ) -> Option<bool> {
        let fits = |queued: usize| queued == 0 || queued.saturating_add(cost) <= limit;
        match &mut self.0 {
            &mut Kind::Network { application, .. } => {
                let queued = connections[application].outbox().cost();
                if !fits(queued) && !is_waiting {
                    connections[application].await_room(queued.saturating_sub(limit.div_ceil(2)));
                }
                Some(fits(queued))
            }
            Kind::Pipe(end) => loop {
                let room = fits(end.refresh());
                if room || is_waiting || !end.await_room(limit.div_ceil(2)) {
                    break Some(room);
                }
            },
            Kind::None => None,
        }
    }

    /// The limit on what may be queued here, given the one set by hand and the automatic one.
    pub fn send_limit(&self, manual: Option<u64>, automatic: u64) -> u64 {
        match &self.0 {
            Kind::Pipe(end) => limits::of_pipe(manual, end.far_reader_limit(), automatic),
            _ => manual.unwrap_or(automatic),
        }
    }

    /// Adds what a live peer's outbound queues hold to a `usage` that has its inbox and limits.
    pub fn add_usage(&self, usage: &mut Usage, has_reply_lane: bool, connections: &Connections) {
        match &self.0 {
            &Kind::Network { application, completion } => {
                let outbox = connections[application].outbox();
                (usage.send_records, usage.send_bytes) =
                    (outbox.records() as _, outbox.cost() as _);
                (usage.queues, usage.bytes) = (2, usage.bytes + usage.send_bytes);
                usage.limits = usage.send_limit.saturating_add(usage.receive_limit);
                if let Some(outbox) = completion.map(|id| connections[id].outbox()) {
                    usage.completion_queues = 2;
                    usage.completion_records = outbox.records() as u64;
                    usage.completion_bytes = outbox.cost() as u64;
                }
            }
            Kind::Pipe(end) => {
                (usage.send_records, usage.send_bytes) = end.unread();
                (usage.queues, usage.bytes, usage.limits) = (1, usage.send_bytes, usage.send_limit);
                usage.completion_queues = u64::from(has_reply_lane);
            }
            Kind::None => {}
        }
    }
}
