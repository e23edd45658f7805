//! A connection after its handshake: the peer's commands, and our records as its type needs them.

use super::envelope::call_envelope;
use super::frame::{command, put_command, put_frame, put_parts};
use super::greeting::Dialect;
use super::heartbeat::Heartbeat;
use super::ready::PeerType;
use super::records::Records;
use crate::error;
use crate::error::Result;
use crate::message::{Head, Kind, Message};
use crate::options::{Options, SocketType};
use crate::protocol::{Control, Event, Io, Outbox};

pub struct Session {
    ours: SocketType,
    theirs: PeerType,
    dialect: Dialect,
    /// Plain records go to this peer as they are.
    takes_any_data: bool,
    records: Records,
    heartbeat: Heartbeat,
}

impl Session {
    pub fn new(options: &Options, theirs: PeerType, dialect: Dialect) -> Self {
        let ours = options.socket_type;
        Self {
            ours,
            theirs,
            dialect,
            takes_any_data: !matches!(theirs, PeerType::Req | PeerType::Rep | PeerType::Push)
                && ours != SocketType::XSub,
            records: Records::new(options, theirs),
            heartbeat: Heartbeat::new(),
        }
    }

    #[inline(always)]
    pub fn records(&mut self) -> &mut Records {
        &mut self.records
    }

    pub fn heartbeat(&self) -> &Heartbeat {
        &self.heartbeat
    }

    #[inline(always)]
    pub fn heartbeat_mut(&mut self) -> &mut Heartbeat {
        &mut self.heartbeat
    }

    /// A PING with no time to live, if the peer's version has one.
    pub fn ping(&self, outbox: &mut Outbox) {
        if self.dialect.has_commands {
            put_command(command::PING, &[0, 0], outbox);
        }
    }

    /// ZMTP has no controls. A libzlink subscriber is still told what it has missed.
    pub fn control(&self, control: Control, outbox: &mut Outbox) {
        if let (Control::Missed(records), true) = (control, self.dialect.is_libzlink) {
            put_command(command::MISSED, &records.to_be_bytes(), outbox);
        }
    }

    /// A command that is unknown, or of no use to this socket, is no reason to disconnect.
    pub fn on_command(
        &mut self,
        name: &[u8],
        data: &[u8],
        io: &mut Io<'_>,
    ) -> Result<Option<Event>> {
        let publishes = matches!(self.ours, SocketType::Pub | SocketType::XPub);
        match name {
            command::PING => self.heartbeat.on_ping(data, io)?,
            command::SUBSCRIBE if publishes => {
                self.records.add_filter(Kind::Subscribe, data, io.inbox)?
            }
            command::CANCEL if publishes => {
                self.records.add_filter(Kind::Cancel, data, io.inbox)?
            }
            command::MISSED if self.dialect.is_libzlink => {
                let records = data.try_into().ok().map(u32::from_be_bytes);
                return Ok(records.map(Control::Missed).map(Event::Control));
            }
            command::READY => return Err(error!(EPROTO, "READY came twice")),
            _ => {}
        }
        Ok(None)
    }

    #[inline(always)]
    pub fn encode(&mut self, head: &Head, parts: &[Message], outbox: &mut Outbox) -> Result<()> {
        match head.kind {
            Kind::Data if self.takes_any_data => {}
            Kind::Request if self.ours == SocketType::Dealer => {
                return outbox.put_withdrawable(head, |outbox| {
                    outbox.put(&call_envelope(head.sequence));
                    put_parts(parts, outbox);
                    Ok(())
                });
            }
            Kind::Reply if head.extras.errno == 0 => {
                self.records.unanswered().put_reply_start(head.sequence, outbox);
            }
            _ => return self.encode_unusual(head, parts, outbox),
        }
        put_parts(parts, outbox);
        Ok(())
    }

    #[inline(never)]
    fn encode_unusual(
        &mut self,
        head: &Head,
        parts: &[Message],
        outbox: &mut Outbox,
    ) -> Result<()> {
        let (first, peer) = (parts.first().map_or(&[][..], |first| first), self.theirs.name());
        let has_envelope = || parts.iter().rev().skip(1).any(|part| part.is_empty());
        match (head.kind, self.theirs, first) {
            (Kind::Request, ..) => {
                return Err(error!(EPROTOTYPE, "over ZMTP only a DEALER makes requests"));
            }
            (Kind::Reply, ..) => {
                let (errno, unanswered) = (head.extras.errno, self.records.unanswered());
                if unanswered.put_failure_start(head.sequence, errno, !parts.is_empty(), outbox) {
                    put_parts(parts, outbox);
                }
            }
            (Kind::Subscribe, _, filter) => self.put_filter(true, filter, outbox),
            (Kind::Cancel, _, filter) => self.put_filter(false, filter, outbox),
            (Kind::Data, PeerType::Shared(_), [change @ (0 | 1), filter @ ..])
                if parts.len() == 1 =>
            {
                self.put_filter(*change == 1, filter, outbox);
            }
            (Kind::Data, PeerType::Push, _) => {
                return Err(error!(EPROTOTYPE, "a PUSH socket receives nothing"));
            }
            (Kind::Data, PeerType::Req | PeerType::Rep, _) if !has_envelope() => {
                return Err(error!(
                    EPROTOTYPE,
                    "a {peer} socket drops a plain record with no envelope: use requests and replies"
                ));
            }
            (Kind::Data, ..) => put_parts(parts, outbox),
        }
        Ok(())
    }

    fn put_filter(&self, subscribes: bool, filter: &[u8], outbox: &mut Outbox) {
        match (self.dialect.has_commands, subscribes) {
            (true, true) => put_command(command::SUBSCRIBE, filter, outbox),
            (true, false) => put_command(command::CANCEL, filter, outbox),
            (false, _) => put_frame(0, &[&[subscribes.into()], filter], outbox),
        }
    }
}
