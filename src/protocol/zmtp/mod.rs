//! ZMTP 3.1 and 3.0, ZeroMQ's protocol, with the NULL mechanism.

#[cfg(feature = "capture")]
mod capture;
mod envelope;
mod frame;
mod greeting;
mod handshake;
mod heartbeat;
mod ready;
mod records;
mod session;

use std::sync::Arc;

use super::framing::Gather;
use super::{ConnectKey, Control, Event, Fault, Io, Outbox, Protocol, Refusal, Role, Step};
use crate::error;
use crate::error::{Error, Result};
use crate::message::{Head, Message, PartialPayload};
use crate::options::Options;
use crate::sys::Time;
#[cfg(feature = "capture")]
pub use capture::ZmtpCapture;
use frame::{Header, LONG_HEADER_LEN, command};
use handshake::{Handshake, READY_MAX};
use session::Session;

pub struct Zmtp {
    phase: Phase,
    header: Gather<LONG_HEADER_LEN>,
    /// The frame whose body is arriving in `payload`.
    unfinished: Option<Header>,
    payload: PartialPayload,
    /// The peer has sent ERROR, which is no malformed greeting or READY.
    was_dismissed: bool,
}

enum Phase {
    Handshake(Box<Handshake>),
    Open(Session),
}

impl Zmtp {
    pub fn new(options: &Arc<Options>, role: Role) -> Self {
        Self {
            phase: Phase::Handshake(Box::new(Handshake::new(options, role))),
            header: Gather::default(),
            unfinished: None,
            payload: PartialPayload::default(),
            was_dismissed: false,
        }
    }

    #[inline]
    fn read(&mut self, input: &mut &[u8], io: &mut Io<'_>) -> Result<Option<Event>> {
        let has_heard = !input.is_empty() || self.unfinished.is_some();
        loop {
            match &mut self.phase {
                Phase::Handshake(handshake) if !handshake.is_greeted() => {
                    return Ok(handshake.read_greeting(input, io)?.then_some(Event::NewDeadline));
                }
                Phase::Open(session) if self.unfinished.is_none() && self.header.is_empty() => {
                    session.records().take_frames(input, io)?;
                    if input.is_empty() {
                        break;
                    }
                }
                _ => {}
            }
            let Some((header, body)) = self.gather_frame(input, io)? else { break };
            if let Some(event) = self.on_frame(header, body, io)? {
                return Ok(Some(event));
            }
        }
        let Phase::Open(session) = &mut self.phase else { return Ok(None) };
        Ok((has_heard && session.heartbeat_mut().note_read(io)).then_some(Event::NewDeadline))
    }

    /// Reads a command, or a frame that is invalid or cut short.
    #[inline(never)]
    fn gather_frame(
        &mut self,
        input: &mut &[u8],
        io: &mut Io<'_>,
    ) -> Result<Option<(Header, Message)>> {
        if self.unfinished.is_none() {
            let Some([flags]) = self.header.first(input) else { return Ok(None) };
            self.header.top_up(Header::len_for(flags), input);
            let Some((header, _)) = Header::split(self.header.held()) else { return Ok(None) };
            self.header.clear();
            self.check_announced(header.check()?, io)?;
            self.unfinished = Some(header);
            self.payload.expect(header.size());
        }
        self.payload.feed(input)?;
        Ok(self.payload.take().and_then(|body| Some((self.unfinished.take()?, body))))
    }

    fn check_announced(&mut self, header: Header, io: &mut Io<'_>) -> Result<()> {
        match &mut self.phase {
            Phase::Open(session) => session.records().check_announced(header, io),
            _ if !header.is_command() => Err(error!(EPROTO, "a message came before READY")),
            _ if header.size() > READY_MAX => {
                Err(error!(EPROTO, "a READY of {} bytes is over {READY_MAX}", header.size()))
            }
            _ => Ok(()),
        }
    }

    #[inline(never)]
    fn on_frame(
        &mut self,
        header: Header,
        body: Message,
        io: &mut Io<'_>,
    ) -> Result<Option<Event>> {
        if let (Phase::Open(session), true) = (&mut self.phase, header.is_part()) {
            return session.records().add(header, body, io).map(|()| None);
        }
        match (frame::split_command(&body)?, &mut self.phase) {
            ((command::ERROR, data), _) => {
                let reason = frame::error_reason(data);
                let text = reason[..reason.len().min(255)].escape_ascii();
                let error = error!(EPROTO, "the peer sent ERROR: \"{text}\"");
                self.was_dismissed = true;
                Err(error.with_clue(ready::clue_in(reason)))
            }
            ((name, data), Phase::Open(session)) => session.on_command(name, data, io),
            ((name, data), Phase::Handshake(handshake)) => {
                Ok(match handshake.read_ready(name, data, io.outbox)? {
                    Some(greeting) => Some(Event::Candidate(Box::new(greeting))),
                    None => self.accept(io.outbox),
                })
            }
        }
    }

    #[cold]
    fn fail(&mut self, error: Error, io: &mut Io<'_>) -> Fault {
        io.inbox.rollback();
        io.replies.rollback();
        self.payload.expect(0);
        match &self.phase {
            Phase::Handshake(handshake) if !self.was_dismissed => {
                Fault::at(handshake.step(), error)
            }
            _ => Fault::at(Step::Other, error),
        }
    }
}

impl Protocol for Zmtp {
    fn ask_before_accepting(&mut self, key: Option<ConnectKey>) {
        if let Phase::Handshake(handshake) = &mut self.phase {
            handshake.ask_first(key);
        }
    }

    fn accept(&mut self, outbox: &mut Outbox) -> Option<Event> {
        let Phase::Handshake(handshake) = &mut self.phase else { return None };
        let (session, greeting) = handshake.accept(outbox)?;
        self.phase = Phase::Open(session);
        Some(Event::Ready(Box::new(greeting)))
    }

    fn refuse(&mut self, refusal: Refusal, outbox: &mut Outbox) {
        if let Phase::Handshake(handshake) = &self.phase {
            handshake.refuse(refusal, outbox);
        }
    }

    fn control(&mut self, control: Control, outbox: &mut Outbox) {
        if let Phase::Open(session) = &self.phase {
            session.control(control, outbox);
        }
    }

    fn ping(&mut self, outbox: &mut Outbox) {
        if let Phase::Open(session) = &self.phase {
            session.ping(outbox);
        }
    }

    fn start(&mut self, outbox: &mut Outbox) {
        greeting::put_start(outbox);
    }

    fn decode(&mut self, input: &mut &[u8], io: &mut Io<'_>) -> Result<Option<Event>, Fault> {
        self.read(input, io).map_err(|error| self.fail(error, io))
    }

    fn partial(&mut self) -> Option<&mut PartialPayload> {
        Some(&mut self.payload).filter(|payload| payload.missing() > 0)
    }

    fn finish(&mut self, io: &mut Io<'_>) -> Result<(), Fault> {
        let is_inside_message = match &mut self.phase {
            Phase::Open(session) => session.records().is_inside_message(),
            Phase::Handshake(_) => false,
        };
        if is_inside_message || self.unfinished.is_some() || !self.header.is_empty() {
            return Err(self.fail(error!(EPROTO, "the peer closed in the middle of a message"), io));
        }
        Ok(())
    }

    fn encode(&mut self, head: &Head, parts: &[Message], outbox: &mut Outbox) -> Result<()> {
        match &mut self.phase {
            Phase::Open(session) => session.encode(head, parts, outbox),
            Phase::Handshake(_) => Err(error!(ENOTCONN, "the handshake is not over")),
        }
    }

    fn kept_for_requests(&mut self) -> usize {
        match &mut self.phase {
            Phase::Open(session) => session.records().unanswered().heap_bytes(),
            _ => 0,
        }
    }

    fn abandon(&mut self, sequence: u64) {
        if let Phase::Open(session) = &mut self.phase {
            session.records().unanswered().forget(sequence);
        }
    }

    fn deadline(&self) -> Time {
        match &self.phase {
            Phase::Open(session) => session.heartbeat().next_tick(),
            Phase::Handshake(handshake) => handshake.deadline(),
        }
    }

    fn tick(&mut self, io: &mut Io<'_>) -> Result<(), Fault> {
        match &mut self.phase {
            Phase::Open(session) => {
                session.heartbeat_mut().tick(io).map_err(|error| self.fail(error, io))
            }
            Phase::Handshake(handshake) => {
                handshake.tick(io);
                Ok(())
            }
        }
    }
}
