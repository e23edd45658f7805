//! The things that can be waited on, behind one interface.

use std::os::fd::RawFd;
use std::sync::Arc;

use super::Timer;
use crate::error;
use crate::error::Result;
use crate::runtime::{Watch, ready};
use crate::socket::{Monitor, Socket};
use crate::sys::Levels;

const PUBLIC: i16 = ready::IN
    | ready::OUT
    | ready::ERR
    | ready::PRI
    | ready::COMPLETION
    | ready::ROUTE
    | ready::CONNECT;

#[derive(Clone)]
pub enum Source {
    Socket(Socket),
    Monitor(Arc<Monitor>),
    Fd(RawFd),
    Timer(Arc<Timer>),
}

impl Source {
    /// Whether a program may ask this kind of source for `mask`. Sockets check the rest.
    pub(super) fn check(&self, mask: i16) -> Result<()> {
        let (name, supported) = match self {
            Self::Socket(_) => ("socket", PUBLIC),
            Self::Fd(_) => ("descriptor", ready::IN | ready::OUT | ready::ERR | ready::PRI),
            Self::Monitor(_) => ("monitor", ready::IN | ready::ERR),
            Self::Timer(_) => ("timer", ready::IN),
        };
        match mask & !supported {
            0 => Ok(()),
            bits if bits & (!PUBLIC | ready::COMPLETION) != 0 => {
                Err(error!(EINVAL, "{bits:#x} is not a poll event of a {name}"))
            }
            bits => Err(error!(ENOTSUP, "a {name} does not support the poll event {bits:#x}")),
        }
    }

    /// Adds or changes a watch. Returns a socket's poll descriptor.
    pub(super) fn watch(&self, watch: Watch<'_>, mask: i16) -> Result<Option<RawFd>> {
        match self {
            Self::Socket(socket) => return socket.watch(watch, mask).map(Some),
            Self::Monitor(monitor) => monitor.watch(watch, mask)?,
            Self::Timer(timer) => timer.watch(watch)?,
            Self::Fd(_) => {}
        }
        Ok(None)
    }

    /// See [`Socket::unwatch`].
    pub(super) fn unwatch(&self, watch: Watch<'_>, kept: bool, leave: impl FnOnce(RawFd)) {
        match self {
            Self::Socket(socket) => socket.unwatch(watch, kept, leave),
            Self::Monitor(monitor) => monitor.unwatch(watch),
            Self::Timer(timer) => timer.unwatch(),
            Self::Fd(_) => {}
        }
    }
}

pub(super) fn levels_of(mask: i16) -> Levels {
    let has = |bit| mask & bit != 0;
    let (readable, writable, urgent) = (has(ready::IN), has(ready::OUT), has(ready::PRI));
    Levels { readable, writable, urgent, failed: true }
}

pub(super) fn events_of(levels: Levels) -> i16 {
    let bit = |on: bool, bit| if on { bit } else { 0 };
    bit(levels.readable, ready::IN)
        | bit(levels.writable, ready::OUT)
        | bit(levels.urgent, ready::PRI)
        | bit(levels.failed, ready::ERR)
}
