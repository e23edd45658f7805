//! Drives a protocol in memory, as a link would.

use super::{Event, Fault, Greeting, Io, Outbox, Protocol};
use crate::error::Result;
use crate::message::{Extras, Head, Kind, Message, RecordQueue};
use crate::sys::Time;

/// Hex digits and `'quoted text'`, with any spacing.
pub fn bytes(notation: &str) -> Vec<u8> {
    let hex = |run: &str| {
        let digits: String = run.split_whitespace().collect();
        let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
        (0..digits.len()).step_by(2).map(byte).collect()
    };
    let runs = notation.split('\'').enumerate();
    runs.flat_map(|(index, run)| if index % 2 == 0 { hex(run) } else { Vec::from(run) }).collect()
}

/// Offers `wire` cut in two at every position, then a byte at a time.
pub fn each_cut(wire: &[u8], mut check: impl FnMut(&[&[u8]])) {
    (0..=wire.len()).for_each(|at| check(&[&wire[..at], &wire[at..]]));
    check(&wire.chunks(1).collect::<Vec<_>>());
}

/// A record in a form that compares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seen {
    pub kind: Kind,
    pub sequence: u64,
    pub extras: Extras,
    pub parts: Vec<Vec<u8>>,
}

impl Seen {
    pub fn new(kind: Kind, sequence: u64, parts: &[impl AsRef<[u8]>]) -> Self {
        let parts = parts.iter().map(|part| part.as_ref().to_vec()).collect();
        Self { kind, sequence, extras: Extras::default(), parts }
    }

    pub fn data(parts: &[&str]) -> Self {
        Self::new(Kind::Data, 0, parts)
    }

    pub fn failure(sequence: u64, errno: i32, parts: &[&str]) -> Self {
        let extras = Extras { errno, ..Extras::default() };
        Self { extras, ..Self::new(Kind::Reply, sequence, parts) }
    }

    fn drain(queue: &mut RecordQueue) -> Vec<Self> {
        let next = || {
            let mut parts = Vec::new();
            let head = queue.pop(|_, part| parts.push(part.to_vec()))?;
            Some(Self { kind: head.kind, sequence: head.sequence, extras: head.extras, parts })
        };
        std::iter::from_fn(next).collect()
    }
}

/// One started end of a connection, with everything that it has produced.
pub struct End {
    pub protocol: Box<dyn Protocol>,
    pub inbox: RecordQueue,
    pub replies: RecordQueue,
    pub outbox: Outbox,
    pub events: Vec<Event>,
    pub inbox_limit: usize,
    pub now: Time,
    pub last_write: Time,
    pub turned_away: u64,
}

impl End {
    pub fn new(protocol: impl Protocol + 'static) -> Self {
        let mut end = Self {
            protocol: Box::new(protocol),
            inbox: RecordQueue::default(),
            replies: RecordQueue::default(),
            outbox: Outbox::default(),
            events: Vec::new(),
            inbox_limit: usize::MAX,
            now: Time(1),
            last_write: Time(1),
            turned_away: 0,
        };
        end.protocol.start(&mut end.outbox);
        end.feed(&[]).unwrap();
        end
    }

    pub fn with_io<R>(&mut self, call: impl FnOnce(&mut dyn Protocol, &mut Io<'_>) -> R) -> R {
        let mut io = Io {
            inbox: &mut self.inbox,
            replies: &mut self.replies,
            outbox: &mut self.outbox,
            inbox_limit: self.inbox_limit,
            now: self.now,
            last_write: self.last_write,
            turned_away: 0,
            read: None,
        };
        let result = call(&mut *self.protocol, &mut io);
        self.turned_away += io.turned_away;
        result
    }

    /// One read. Its start goes straight into the payload that is waiting, if there is one.
    pub fn feed(&mut self, mut input: &[u8]) -> Result<(), Fault> {
        if let Some(partial) = self.protocol.partial() {
            partial.fill(&mut [], |sink| {
                sink.put(input.split_off(..sink.room().min(input.len())).unwrap());
            })?;
        }
        while let Some(event) = self.with_io(|protocol, io| protocol.decode(&mut input, io))? {
            if let Event::Reference(_) = event {
                // There is no memory to refer to, so each is declined and its body follows.
                self.with_io(|protocol, io| protocol.by_reference().unwrap().supply(Ok(None), io))?;
            }
            self.events.push(event);
        }
        assert!(input.is_empty());
        Ok(())
    }

    pub fn feed_all(&mut self, pieces: &[&[u8]]) -> Result<(), Fault> {
        pieces.iter().try_for_each(|piece| self.feed(piece))
    }

    /// Reads of very mixed sizes.
    pub fn feed_at_random(
        &mut self,
        mut wire: &[u8],
        random: &mut fastrand::Rng,
    ) -> Result<(), Fault> {
        while !wire.is_empty() {
            let most = random.choice([9, 200, 50_000]).unwrap();
            self.feed(wire.split_off(..random.usize(..most).min(wire.len())).unwrap())?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<(), Fault> {
        self.with_io(|protocol, io| protocol.finish(io))
    }

    /// The bytes written since the last look, ending with this record.
    pub fn encode(&mut self, record: &Seen) -> Result<Vec<u8>> {
        let parts = record.parts.iter().map(|part| Message::copy_of(part));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let (sequence, extras) = (record.sequence, record.extras.clone());
        let head = Head { sequence, extras, ..Head::of(record.kind, &parts) };
        self.protocol.encode(&head, &parts, &mut self.outbox)?;
        Ok(self.sent())
    }

    pub fn sent(&mut self) -> Vec<u8> {
        self.outbox.take_bytes()
    }

    pub fn received(&mut self) -> Vec<Seen> {
        Seen::drain(&mut self.inbox)
    }

    pub fn received_replies(&mut self) -> Vec<Seen> {
        Seen::drain(&mut self.replies)
    }

    /// Removes the oldest event, which must be readiness.
    pub fn take_greeting(&mut self) -> Greeting {
        match self.events.remove(0) {
            Event::Ready(greeting) => *greeting,
            other => panic!("{other:?} came before readiness"),
        }
    }
}
