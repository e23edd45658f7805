//! Descriptors, and the edges that polls collect from them as epoll does.

use std::mem;
use std::os::fd::RawFd;

use mio::{Interest, Token};

use super::network::Side;
use super::{Event, Kernel, now};
use crate::sys::Time;

/// Above every real descriptor.
const FIRST: RawFd = 1 << 30;

pub enum Object {
    Poll(Poll),
    /// A waker or an alarm, which nobody reads.
    Signal,
    Listener(usize),
    Socket(Side),
    Closed,
}

pub struct Poll {
    host: usize,
    edges: Vec<RawFd>,
}

#[derive(Clone, Copy)]
struct Watch {
    poll: RawFd,
    token: Token,
    interest: Interest,
}

/// A real timer that stands for a simulated one.
struct Alarm {
    real: RawFd,
    signal: RawFd,
    due: Time,
}

#[derive(Default)]
pub struct Descriptors {
    /// Numbers are never used again, and each descriptor joins one poll at most.
    table: Vec<(Object, Option<Watch>)>,
    alarms: Vec<Alarm>,
}

impl Descriptors {
    pub fn open(&mut self, object: Object) -> RawFd {
        self.table.push((object, None));
        FIRST + self.table.len() as RawFd - 1
    }

    pub fn close(&mut self, fd: RawFd) -> Object {
        self.unwatch(fd);
        mem::replace(&mut self.entry(fd).0, Object::Closed)
    }

    fn entry(&mut self, fd: RawFd) -> &mut (Object, Option<Watch>) {
        &mut self.table[(fd - FIRST) as usize]
    }

    pub fn object(&self, fd: RawFd) -> &Object {
        &self.table[(fd - FIRST) as usize].0
    }

    fn poll(&mut self, fd: RawFd) -> Option<&mut Poll> {
        if let Object::Poll(poll) = &mut self.entry(fd).0 { Some(poll) } else { None }
    }

    pub fn unwatch(&mut self, fd: RawFd) {
        if let Some(poll) = self.entry(fd).1.take().and_then(|watch| self.poll(watch.poll)) {
            poll.edges.retain(|&edge| edge != fd);
        }
    }

    /// Something has happened to `fd`, and so to every poll above it.
    pub fn raise(&mut self, fd: RawFd) {
        let Some(watch) = self.entry(fd).1 else { return };
        let Some(poll) = self.poll(watch.poll) else { return };
        if !poll.edges.contains(&fd) {
            poll.edges.push(fd);
        }
        self.raise(watch.poll);
    }

    pub fn set_alarm(&mut self, real: RawFd, due: Time) {
        let alarm = self.alarms.iter_mut().rfind(|alarm| alarm.real == real);
        alarm.expect("the alarm is in no poll").due = due;
    }

    fn ring_alarms(&mut self) {
        let now = now();
        while let Some(alarm) = self.alarms.iter_mut().find(|alarm| alarm.due <= now) {
            alarm.due = Time::NEVER;
            let signal = alarm.signal;
            self.raise(signal);
        }
    }
}

impl Kernel {
    pub(super) fn open_poll(&mut self) -> RawFd {
        let poll = Poll { host: self.host, edges: Vec::new() };
        self.descriptors.open(Object::Poll(poll))
    }

    /// Adds `fd` to the poll, or changes its entry. What is ready already is reported.
    pub(super) fn watch(&mut self, poll: RawFd, mut fd: RawFd, token: Token, interest: Interest) {
        let descriptors = &mut self.descriptors;
        if fd < FIRST {
            let signal = descriptors.open(Object::Signal);
            descriptors.alarms.push(Alarm { real: fd, signal, due: Time::NEVER });
            fd = signal;
        }
        descriptors.entry(fd).1 = Some(Watch { poll, token, interest });
        if let &Object::Socket(side) = descriptors.object(fd) {
            self[side].host = self.descriptors.poll(poll).map(|poll| poll.host);
        }
        if !matches!(self.descriptors.object(fd), Object::Signal) && self.level(fd).is_some() {
            self.descriptors.raise(fd);
        }
    }

    /// An edge is reported with the state that its descriptor has by then, if any is of interest.
    fn level(&self, fd: RawFd) -> Option<Event> {
        let (object, watch) = &self.descriptors.table[(fd - FIRST) as usize];
        let Watch { token, interest, .. } = (*watch)?;
        let input = |readable| Event { readable, ..Event::default() };
        let mut event = match object {
            Object::Poll(poll) => input(poll.edges.iter().any(|&fd| self.level(fd).is_some())),
            Object::Signal => input(true),
            &Object::Listener(listener) => input(self.listeners[listener].has_client()),
            &Object::Socket(side) => self.socket_level(side),
            Object::Closed => return None,
        };
        event.readable &= interest.is_readable();
        event.writable &= interest.is_writable();
        (event.readable || event.writable).then_some(Event { token: token.0, ..event })
    }

    /// Takes up to `most` events.
    pub(super) fn collect(&mut self, fd: RawFd, most: usize) -> Vec<Event> {
        self.descriptors.ring_alarms();
        let poll = self.descriptors.poll(fd).expect("not a poll");
        let edges: Vec<_> = poll.edges.drain(..most.min(poll.edges.len())).collect();
        edges.into_iter().filter_map(|fd| self.level(fd)).collect()
    }

    /// Whether the poll holds an event that nobody has collected.
    pub fn has_events(&self, fd: RawFd) -> bool {
        let Object::Poll(poll) = self.descriptors.object(fd) else { return false };
        poll.edges.iter().any(|&fd| self.level(fd).is_some())
    }

    /// When a wait in this poll would be ended, if nothing else happened.
    pub fn next_event(&self, fd: RawFd) -> Time {
        if self.has_events(fd) {
            return Time::ZERO;
        }
        let is_own = |alarm: &&Alarm| {
            let (_, watch) = self.descriptors.table[(alarm.signal - FIRST) as usize];
            watch.is_some_and(|watch| watch.poll == fd)
        };
        let alarm = self.descriptors.alarms.iter().find(is_own);
        alarm.map_or(Time::NEVER, |alarm| alarm.due)
    }

    /// The host's open polls, in the order that they were made.
    pub fn polls_of(&self, host: usize) -> Vec<RawFd> {
        let is_own = |object: &Object| matches!(object, Object::Poll(poll) if poll.host == host);
        let table = (FIRST..).zip(&self.descriptors.table);
        table.filter(|(_, (object, _))| is_own(object)).map(|(fd, _)| fd).collect()
    }

    pub fn is_open(&self, fd: RawFd) -> bool {
        !matches!(self.descriptors.object(fd), Object::Closed)
    }

    /// How many listeners and ends of connections are open.
    pub fn open_sockets(&self) -> usize {
        let objects = self.descriptors.table.iter().map(|(object, _)| object);
        objects.filter(|object| matches!(object, Object::Listener(_) | Object::Socket(_))).count()
    }
}
