//! ZMP v1, the protocol of every socket type but STREAM.

mod alike;
#[cfg(feature = "capture")]
pub mod capture;
mod control;
mod deadlines;
mod encode;
mod extensions;
mod frame;
mod handshake;
mod records;
mod reference;
#[cfg(test)]
mod tests;
mod violation;

use std::sync::Arc;

use super::framing::Gather;
use super::{
    ByReference, ConnectKey, Control, Event, Fault, Greeting, Io, Outbox, Protocol, Reference,
    Refusal, Role, SharingStep, Step,
};
use crate::error::Result;
use crate::message::{Head, Kind, Message, PartialPayload, SlotSet};
use crate::options::{Options, SocketType};
use deadlines::{Deadlines, Timing};
#[cfg(feature = "zmtp")]
pub use frame::MAGIC;
use frame::{BASE_LEN, Base, EXTENDED_LEN, Header, command, flag, kind};
use handshake::has_lanes;
use records::Records;
use violation::{CloseFrame, Violation, code};

pub struct Zmp {
    phase: Phase,
    records: Records,
    deadlines: Deadlines,
    header: Gather<{ EXTENDED_LEN + reference::LEN }>,
    takes_references: bool,
    /// What came in place of the body of the header that has just been read.
    reference: Option<[u8; reference::LEN]>,
    /// The frame whose payload is arriving in `payload`.
    unfinished: Option<Base>,
    /// Made when a read first cuts a payload, which on many connections none ever does.
    payload: Option<Box<PartialPayload>>,
}

enum Phase {
    Handshake(Box<Handshake>),
    Open,
    /// The close frame has been written. It keeps what an unfinished handshake had learnt.
    Failed(Option<Box<Greeting>>),
}

struct Handshake {
    options: Arc<Options>,
    role: Role,
    /// Present once the peer's HELLO has come.
    greeting: Option<Box<Greeting>>,
    /// Our READY waits for the link's answer to [`Event::Candidate`].
    asks: bool,
    key: Option<ConnectKey>,
    /// A listener lists its extensions only to a dialler that has listed its own.
    lists_extensions: bool,
}

impl Handshake {
    fn on_control(&mut self, body: &[u8], outbox: &mut Outbox) -> Result<Option<Event>, Violation> {
        let (ours, dialled) = (self.options.socket_type, self.role != Role::Acceptor);
        let Some(greeting) = &mut self.greeting else {
            self.greeting = Some(Box::new(handshake::read_hello(body, ours, self.role)?));
            let is_ready_due = if has_lanes(ours) { dialled } else { self.asks };
            return Ok(if is_ready_due { self.ask_or_accept(outbox) } else { None });
        };
        let [command::READY, properties @ ..] = body else {
            return Err(Violation::new(code::OTHER, "another control came before READY"));
        };
        self.lists_extensions |= handshake::read_ready(properties, greeting, self.role)?;
        Ok(match has_lanes(ours) && !dialled {
            true => self.ask_or_accept(outbox),
            false => self.greeting.take().map(Event::Ready),
        })
    }

    fn ask_or_accept(&mut self, outbox: &mut Outbox) -> Option<Event> {
        if self.asks { self.greeting.clone().map(Event::Candidate) } else { self.accept(outbox) }
    }

    /// Writes the READY that has waited for the peer's HELLO or READY.
    fn accept(&mut self, outbox: &mut Outbox) -> Option<Event> {
        let greeting = self.greeting.as_ref()?;
        let lanes = has_lanes(greeting.peer_type).then_some((greeting.lane_count, greeting.lane));
        let reports_load = self.options.socket_type == SocketType::Router;
        let list = (lanes.is_some() && self.lists_extensions)
            .then(|| extensions::list(self.key, reports_load));
        handshake::put_ready(&self.options, lanes, list.as_deref(), outbox);
        match (self.role, lanes?) {
            (Role::Acceptor, _) => self.greeting.take().map(Event::Ready),
            (Role::Dialler { .. }, lanes) => (lanes == (2, 0)).then_some(Event::SecondLane),
        }
    }
}

impl Zmp {
    pub fn new(options: &Arc<Options>, role: Role) -> Self {
        let handshake = Handshake {
            options: Arc::clone(options),
            role,
            greeting: None,
            asks: false,
            key: None,
            lists_extensions: false,
        };
        Self {
            phase: Phase::Handshake(Box::new(handshake)),
            records: Records::new(options),
            deadlines: Deadlines::default(),
            header: Gather::default(),
            takes_references: false,
            reference: None,
            unfinished: None,
            payload: None,
        }
    }

    /// Which of the peer's frames is due.
    fn step(&self) -> Step {
        match &self.phase {
            Phase::Handshake(handshake) if handshake.greeting.is_none() => Step::Hello,
            Phase::Handshake(_) => Step::Ready,
            Phase::Open | Phase::Failed(_) => Step::Other,
        }
    }

    #[inline]
    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    #[inline]
    fn read(&mut self, input: &mut &[u8], io: &mut Io<'_>) -> Result<Option<Event>, Violation> {
        if self.deadlines.awaits_time() {
            self.deadlines.note_time(io.now);
            self.records.set_deadline(self.deadlines.current(io.now));
        }
        if let (Some(base), Some(payload)) = (self.unfinished, &mut self.payload) {
            payload.feed(input)?;
            let Some(payload) = payload.take() else { return Ok(None) };
            self.unfinished = None;
            if base.flags() != flag::CONTROL {
                self.records.add(base, payload, io);
            } else if let Some(event) = self.on_control(&payload, io)? {
                return Ok(Some(event));
            }
        }
        while let Some(header) = self.next_header(input, io)? {
            let base = header.base;
            let is_control = base.flags() == flag::CONTROL;
            self.records.check(base, io)?;
            if !is_control {
                if !self.is_open() {
                    return Err(Violation::new(code::OTHER, "data came before READY"));
                }
                self.records.begin(header)?;
                if let Some(body) = self.reference {
                    (self.unfinished, self.reference) = (Some(base), None);
                    return Ok(Some(Event::Reference(reference::parse(body, base.size())?)));
                }
            }
            let Some(payload) = input.split_off(..base.size()) else {
                self.unfinished = Some(base);
                let payload = self.payload.get_or_insert_default();
                payload.expect(base.size());
                payload.feed(input)?;
                break;
            };
            if !is_control {
                self.records.add_copy(base, payload, io)?;
            } else if let Some(event) = self.on_control(payload, io)? {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// The next valid header that needs more than [`Records::take_data`] does.
    #[inline]
    fn next_header(
        &mut self,
        input: &mut &[u8],
        io: &mut Io<'_>,
    ) -> Result<Option<Header>, Violation> {
        if self.is_open() && self.header.is_empty() {
            match input.first_chunk().map(|&base| Base::from_bytes(base).kind()) {
                Some(kind::DATA) => self.records.take_data(input, io)?,
                Some(_) => self.records.take_exchanges(input, io)?,
                None => {}
            }
            let Some((&base, rest)) = input.split_first_chunk() else {
                return if input.is_empty() { Ok(None) } else { self.gather_header(input) };
            };
            let base = Base::from_bytes(base);
            if base.is_part(kind::DATA) {
                *input = rest;
                return Ok(Some(Header::plain(base)));
            }
            if base.is_part(kind::REQUEST | kind::REPLY)
                && let Some((&sequence, rest)) = rest.split_first_chunk()
            {
                *input = rest;
                return Header::extended(base, sequence).map(Some);
            }
        }
        self.gather_header(input)
    }

    /// Reads a header that is unusual or cut short, checking each field in turn.
    #[inline(never)]
    fn gather_header(&mut self, input: &mut &[u8]) -> Result<Option<Header>, Violation> {
        let Some(base) = self.header.first::<BASE_LEN>(input) else { return Ok(None) };
        let base = Base::from_bytes(base);
        let referred = base.referred().filter(|_| self.takes_references);
        let base = referred.unwrap_or(base);
        if self.step() == Step::Hello { base.check_first() } else { base.check() }?;
        let header = if base.kind() == kind::DATA {
            Header::plain(base)
        } else {
            let Some(whole) = self.header.first::<EXTENDED_LEN>(input) else { return Ok(None) };
            let [_, _, _, _, _, _, _, _, sequence @ ..] = whole;
            Header::extended(base, sequence)?
        };
        if referred.is_some() {
            let len = if base.kind() == kind::DATA { BASE_LEN } else { EXTENDED_LEN };
            self.header.top_up(len + reference::LEN, input);
            let Ok(body) = self.header.held()[len..].try_into() else { return Ok(None) };
            self.reference = Some(body);
        }
        self.header.clear();
        Ok(Some(header))
    }

    #[inline(never)]
    fn on_control(&mut self, body: &[u8], io: &mut Io<'_>) -> Result<Option<Event>, Violation> {
        match (body, &mut self.phase) {
            ([command::ERROR, rest @ ..], _) => Err(Violation::reported(rest)),
            (_, Phase::Handshake(handshake)) => {
                if handshake.greeting.is_none() || handshake.role == Role::Acceptor {
                    self.deadlines.set_zero(io.now);
                }
                let event = handshake.on_control(body, io.outbox)?;
                Ok(self.open_if_ready(event))
            }
            (control::PING, _) => {
                control::answer_ping(io.outbox);
                Ok(None)
            }
            _ if self.takes_references && reference::parse_unmap(body).is_some() => {
                Ok(reference::parse_unmap(body).map(Event::Unmap))
            }
            ([], _) => Err(Violation::new(code::OTHER, "a control frame is empty")),
            ([command::READY, ..], _) => Err(Violation::new(code::OTHER, "READY came twice")),
            _ => {
                if let Some(timing) = Timing::parse(body) {
                    return Ok(self.on_timing(timing, io));
                }
                let control = control::parse(body).filter(|&it| self.records.takes(it));
                let step = || control::parse_sharing_step(body).map(Event::Sharing);
                Ok(control.map(Event::Control).or_else(step))
            }
        }
    }

    fn on_timing(&mut self, timing: Timing, io: &mut Io<'_>) -> Option<Event> {
        self.deadlines.hear(timing, io);
        self.records.set_deadline(self.deadlines.current(io.now));
        self.deadlines.awaits_time().then_some(Event::NeedsTime)
    }

    /// Appends an ordinary record of one small part. False, with nothing done, if it needs more.
    // Not inlined in a debug build, where each copy would take kilobytes of the caller's stack.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn put_lone(&mut self, head: &Head, part: &Message, outbox: &mut Outbox) -> bool {
        if head.kind == Kind::Request && self.deadlines.is_due(&head.extras, outbox)
            || !encode::lone_header(head, part).is_some_and(
                #[inline(always)]
                |header| header.try_put(head, part, outbox),
            )
        {
            return false;
        }
        if head.kind == Kind::Reply {
            self.records.answered(head.sequence);
        }
        true
    }

    /// Appends a request that needs a DEADLINE before it.
    #[inline(never)]
    fn put_timed(&mut self, head: &Head, parts: &[Message], outbox: &mut Outbox) -> Result<()> {
        let is_lasting = !outbox.has_backlog();
        if is_lasting {
            self.deadlines.put(&head.extras, true, outbox);
        }
        outbox.put_withdrawable(head, |outbox| {
            if !is_lasting {
                self.deadlines.put(&head.extras, false, outbox);
            }
            encode::put_record(head, parts, outbox)
        })
    }

    fn open_if_ready(&mut self, event: Option<Event>) -> Option<Event> {
        if let Some(Event::Ready(greeting)) = &event {
            self.records.set_lane(greeting);
            if greeting.capabilities.lists_deadlines && has_lanes(greeting.peer_type) {
                self.deadlines.agree();
            }
            self.phase = Phase::Open;
        }
        event
    }

    /// Tells the peer, unless it has been told already.
    fn put_close_frame(&mut self, violation: &Violation, outbox: &mut Outbox) {
        self.phase = match &mut self.phase {
            Phase::Handshake(handshake) => Phase::Failed(handshake.greeting.take()),
            Phase::Open => Phase::Failed(None),
            Phase::Failed(_) => return,
        };
        violation.0.write(outbox);
    }

    #[cold]
    fn fail(&mut self, violation: Violation, io: &mut Io<'_>) -> Fault {
        // The peer's own ERROR is no malformed HELLO or READY.
        let reported = matches!(violation.0.close_frame, CloseFrame::Echo(_));
        let step = if reported { Step::Other } else { self.step() };
        self.records.rollback(io);
        self.payload = None;
        self.put_close_frame(&violation, io.outbox);
        Fault::at(step, violation.0.error)
    }
}

impl ByReference for Zmp {
    fn allow(&mut self) {
        self.takes_references = true;
    }

    fn put_reference(&self, header: &[u8], reference: Reference, bytes: &mut Vec<u8>) {
        reference::put(header, reference, bytes);
    }

    fn put_unmap(&self, slots: SlotSet, outbox: &mut Outbox) {
        if self.is_open() {
            reference::put_unmap(slots, outbox);
        }
    }

    fn supply(&mut self, part: Result<Option<Message>>, io: &mut Io<'_>) -> Result<bool, Fault> {
        let base = self.unfinished.expect("a reference has come");
        let Some(part) = part.transpose() else {
            self.payload.get_or_insert_default().expect(base.size());
            return Ok(true);
        };
        // The peer can change its buffer at any time, so we parse only a copy.
        let is_parsed = self.records.is_parsed(io);
        let part = part.and_then(|part| if is_parsed { Message::copy_of(&part) } else { Ok(part) });
        let part = part.map_err(|error| self.fail(error.into(), io))?;
        self.unfinished = None;
        self.records.add(base, part, io);
        Ok(!is_parsed || io.inbox.cost() < io.inbox_limit)
    }
}

impl Protocol for Zmp {
    fn by_reference(&mut self) -> Option<&mut dyn ByReference> {
        Some(self)
    }

    fn ask_before_accepting(&mut self, key: Option<ConnectKey>) {
        if let Phase::Handshake(handshake) = &mut self.phase {
            (handshake.asks, handshake.key, handshake.lists_extensions) =
                (true, key, key.is_some());
        }
    }

    fn accept(&mut self, outbox: &mut Outbox) -> Option<Event> {
        let Phase::Handshake(handshake) = &mut self.phase else { return None };
        let event = handshake.accept(outbox);
        self.open_if_ready(event)
    }

    fn greeting_so_far(&self) -> Option<&Greeting> {
        match &self.phase {
            Phase::Handshake(handshake) => handshake.greeting.as_deref(),
            Phase::Open => None,
            Phase::Failed(greeting) => greeting.as_deref(),
        }
    }

    fn start(&mut self, outbox: &mut Outbox) {
        let Phase::Handshake(handshake) = &self.phase else { return };
        handshake::put_hello(&handshake.options, outbox);
        if !has_lanes(handshake.options.socket_type) && !handshake.asks {
            handshake::put_ready(&handshake.options, None, None, outbox);
        }
    }

    fn decode(&mut self, input: &mut &[u8], io: &mut Io<'_>) -> Result<Option<Event>, Fault> {
        self.read(input, io).map_err(|violation| self.fail(violation, io))
    }

    fn partial(&mut self) -> Option<&mut PartialPayload> {
        self.payload.as_deref_mut().filter(|payload| payload.missing() > 0)
    }

    fn finish(&mut self, io: &mut Io<'_>) -> Result<(), Fault> {
        let cause = if self.unfinished.is_some() || !self.header.is_empty() {
            "the peer closed in the middle of a frame"
        } else if self.records.is_inside_multipart(io) {
            "the peer closed between the parts of a record"
        } else {
            return Ok(());
        };
        Err(self.fail(Violation::new(code::INCOMPLETE, cause), io))
    }

    fn encode(&mut self, head: &Head, parts: &[Message], outbox: &mut Outbox) -> Result<()> {
        if head.kind == Kind::Request && self.deadlines.is_due(&head.extras, outbox) {
            return self.put_timed(head, parts, outbox);
        }
        outbox.put_withdrawable(
            head,
            #[inline(always)]
            |outbox| encode::put_record(head, parts, outbox),
        )?;
        if head.kind == Kind::Reply {
            self.records.answered(head.sequence);
        }
        Ok(())
    }

    fn control(&mut self, control: Control, outbox: &mut Outbox) {
        if self.records.carries(control) {
            control::put(control, outbox);
        }
    }

    fn ping(&mut self, outbox: &mut Outbox) {
        frame::put_control(&[control::PING], outbox);
    }

    fn put_sharing_step(&mut self, step: SharingStep, outbox: &mut Outbox) {
        control::put_sharing_step(step, outbox);
    }

    fn abandon(&mut self, sequence: u64) {
        self.records.answered(sequence);
    }

    fn refuse(&mut self, refusal: Refusal, outbox: &mut Outbox) {
        let other = |reason| Violation::new(code::OTHER, reason);
        let violation = match refusal {
            Refusal::Timeout => Violation::new(code::TIMEOUT, "the peer is too slow"),
            Refusal::Lanes => Violation::new(code::OTHER, "the lanes do not make up one peer"),
            Refusal::Filters => Violation::new(code::TOO_LARGE, "too many filters"),
            Refusal::Duplicate => other("another peer already has the routing id"),
            Refusal::SecondPeer => other("the PAIR socket already has its peer"),
            Refusal::Redialled => other("this connect has made a newer connection"),
            Refusal::Silent => other("a probe went unanswered, and another peer took this place"),
            Refusal::Memory => other("the memory limit has no room for another connection"),
        };
        self.put_close_frame(&violation, outbox);
    }
}
