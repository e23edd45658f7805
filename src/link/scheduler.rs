//! What is to run next: descriptors in the socket's epoll set, the run queue and the deadlines.

use std::collections::VecDeque;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;

use mio::unix::SourceFd;
use mio::{Interest, Token};

use super::connection::table::ConnectionId;
use crate::runtime::{Deadlines, NOTIFIER};
use crate::sys::{Event, Registry, Time, prefetch_storage};

const INPUT: Interest = Interest::READABLE.add(Interest::PRIORITY);

/// Something that has a deadline, a descriptor or work to do. Slab keys are reused, so a stale
/// task may name another entry; running any task needlessly is harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Connection(ConnectionId),
    /// A connection's TLS and WebSocket, which have a deadline of their own.
    Layers(ConnectionId),
    /// A connection's check that its peer's host is still there.
    Watchdog(ConnectionId),
    /// A connection's check for unused pages in its shared ring.
    Rings(ConnectionId),
    Binding(usize),
    Dial(usize),
    /// The check for peers that hold memory and have stopped.
    Budget,
    /// Looking at the newcomers whose place is taken.
    Admission,
    /// Giving up shared buffers that are no longer used.
    ZeroCopy,
}

impl Task {
    /// Whose descriptor this event is about. Connections have the even tokens.
    #[inline]
    pub fn of(event: &Event) -> Option<Self> {
        match event.token() {
            NOTIFIER => None,
            Token(token) if token % 2 == 0 => Some(Self::Connection(token / 2)),
            Token(token) => Some(Self::Binding(token / 2)),
        }
    }
}

/// A poller's epoll, and the token by which that poller would know this socket's connection.
#[derive(Clone, Copy)]
pub struct PollerEpoll<'a> {
    pub registry: &'a Arc<Registry>,
    pub token: Token,
}

/// The connection that is not in the socket's epoll.
struct Direct {
    id: ConnectionId,
    fd: RawFd,
    /// The epoll that it is in. With none, a caller polls it by reading.
    poller: Option<(Arc<Registry>, Token)>,
}

impl Direct {
    fn deregister(self) {
        if let Some((registry, _)) = self.poller {
            _ = registry.deregister(&mut SourceFd(&self.fd));
        }
    }
}

pub struct Scheduler {
    registry: Registry,
    direct: Option<Direct>,
    runnable: VecDeque<Task>,
    deadlines: Deadlines<Task>,
}

impl Scheduler {
    pub fn new(registry: Registry) -> Self {
        Self { registry, direct: None, runnable: VecDeque::new(), deadlines: Deadlines::default() }
    }

    pub fn register_connection(&self, fd: RawFd, id: ConnectionId) -> io::Result<()> {
        self.registry.register(&mut SourceFd(&fd), Token(2 * id), INPUT | Interest::WRITABLE)
    }

    pub fn register_listener(&self, fd: RawFd, key: usize) -> io::Result<()> {
        self.registry.register(&mut SourceFd(&fd), Token(2 * key + 1), Interest::READABLE)
    }

    /// Starts or stops the edges that announce room. Starting reports room that is there already.
    pub fn watch_writable(&self, fd: RawFd, id: ConnectionId, wanted: bool) {
        let interest = if wanted { INPUT | Interest::WRITABLE } else { INPUT };
        let (registry, token) = match &self.direct {
            Some(direct) if direct.id == id => match &direct.poller {
                Some((registry, token)) => (&**registry, *token),
                None => return,
            },
            _ => (&self.registry, Token(2 * id)),
        };
        // Changing an entry that exists allocates nothing, and so cannot fail.
        _ = registry.reregister(&mut SourceFd(&fd), token, interest);
    }

    /// The connection that is not in the socket's epoll.
    #[inline]
    pub fn direct(&self) -> Option<ConnectionId> {
        self.direct.as_ref().map(|direct| direct.id)
    }

    /// Whether there is such a connection, and it is in no other epoll either.
    #[inline]
    pub fn has_unwatched(&self) -> bool {
        self.direct.as_ref().is_some_and(|direct| direct.poller.is_none())
    }

    /// Takes the connection out of the socket's epoll. A `poller` watches it only for input. After
    /// a failure it is where it was.
    pub fn move_out(
        &mut self,
        fd: RawFd,
        id: ConnectionId,
        poller: Option<PollerEpoll<'_>>,
    ) -> io::Result<()> {
        if let Some(PollerEpoll { registry, token }) = poller {
            registry.register(&mut SourceFd(&fd), token, INPUT)?;
        }
        self.deregister(fd);
        let poller = poller.map(|it| (Arc::clone(it.registry), it.token));
        self.direct = Some(Direct { id, fd, poller });
        Ok(())
    }

    /// Returns the connection that had moved out. After a failure it is in no epoll.
    pub fn move_back(&mut self) -> Option<(ConnectionId, io::Result<()>)> {
        let direct @ Direct { id, fd, .. } = self.direct.take()?;
        direct.deregister();
        Some((id, self.register_connection(fd, id)))
    }

    pub fn deregister_connection(&mut self, fd: RawFd, id: ConnectionId) {
        match self.direct.take_if(|direct| direct.id == id) {
            Some(direct) => direct.deregister(),
            None => self.deregister(fd),
        }
    }

    /// Closing alone is not enough while a forked child holds a copy.
    pub fn deregister(&self, fd: RawFd) {
        _ = self.registry.deregister(&mut SourceFd(&fd));
    }

    #[inline]
    pub fn runnable(&self) -> usize {
        self.runnable.len()
    }

    #[inline]
    pub fn push_runnable(&mut self, task: Task) {
        self.runnable.push_back(task);
    }

    #[inline]
    pub fn pop_runnable(&mut self) -> Option<Task> {
        self.runnable.pop_front()
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch_storage(self.runnable.as_slices().0);
    }

    /// Replaces the task's deadline; [`Time::NEVER`] cancels it.
    pub fn set_deadline(&mut self, task: Task, due: Time) {
        self.deadlines.set(task, due);
    }

    pub fn cancel_deadline(&mut self, task: Task) {
        self.deadlines.cancel(task);
    }

    #[inline]
    pub fn earliest_deadline(&self) -> Time {
        self.deadlines.earliest()
    }

    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<Task> {
        self.deadlines.pop_due(now)
    }
}
