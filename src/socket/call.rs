//! A call's hold on a socket, from taking the lock to telling others what changed.

use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::MutexGuard;

use super::Socket;
use super::state::{Life, State, Want};
use crate::error;
use crate::error::{Error, Result};
use crate::link::{gathered_elsewhere, take_gathered};
use crate::message::{free_functions_pending, run_free_functions};
use crate::runtime::handles::Entry;
use crate::runtime::{self, Seat, Station};
use crate::sys::Time;

pub struct Core {
    pub station: Station<Want>,
    pub state: State,
    /// Calls that have released the lock to wait. All others hold it.
    pub waiting_calls: u32,
}

pub struct Call {
    entry: MutexGuard<'static, Entry<Box<Core>>>,
}

impl Socket {
    /// Locks the socket in whatever state it is.
    #[inline(always)]
    pub(super) fn lock(self) -> Result<Call> {
        Ok(Call { entry: self.0.lock()? })
    }

    pub(super) fn try_lock(self) -> Option<Result<Call>> {
        Some(self.0.try_lock()?.map(|entry| Call { entry }))
    }

    /// Locks a socket that is open for use.
    #[inline(always)]
    pub(super) fn enter(self) -> Result<Call> {
        let call = self.lock()?;
        call.check_life()?;
        Ok(call)
    }

    /// As [`Self::enter`], having first heard what inproc peers have done.
    #[inline(always)]
    pub(super) fn enter_informed(self) -> Result<Call> {
        let mut call = self.enter()?;
        let state = &mut *call;
        state.links.read_letters();
        state.process_events();
        Ok(call)
    }

    /// Writes what this thread has gathered on any socket. It is about to wait.
    pub fn flush_thread() {
        while let Some(raw) = take_gathered() {
            if let Ok(mut call) = Self::from_raw(raw).and_then(Self::lock) {
                call.links.before_waiting();
            }
        }
    }
}

impl Call {
    #[inline]
    pub fn core(&mut self) -> &mut Core {
        self.entry.value.as_mut().expect("a socket outlives the calls that are in it")
    }

    #[inline]
    pub fn check_life(&self) -> Result<()> {
        if self.life == Life::Open { Ok(()) } else { Err(self.life.error()) }
    }

    /// Whether `want` came before `deadline`. Even past the deadline it looks once.
    #[inline(never)]
    pub fn wait(&mut self, want: Want, deadline: Time) -> Result<bool> {
        let state = &mut **self;
        state.links.before_waiting();
        state.process_events();
        let offered = runtime::wait(self, want, deadline);
        self.check_life().map(|()| offered)
    }

    /// The end of a call that may block for `timeout_ms`.
    #[inline]
    pub fn deadline(wait: bool, timeout_ms: i32) -> Time {
        match (wait, timeout_ms) {
            (false, _) | (_, 0) => Time::ZERO,
            (_, ..0) => Time::NEVER,
            _ => Time::now().after_ms(timeout_ms),
        }
    }
}

impl Seat for Call {
    type Work = State;

    #[inline]
    fn split(&mut self) -> (&mut Station<Want>, &mut State) {
        let core = self.core();
        (&mut core.station, &mut core.state)
    }

    #[inline]
    fn unlocked(&mut self, run: impl FnOnce()) {
        self.core().waiting_calls += 1;
        MutexGuard::unlocked(&mut self.entry, run);
        self.core().waiting_calls -= 1;
    }

    #[inline]
    fn has_errands(&self) -> bool {
        gathered_elsewhere(self.entry.raw) || free_functions_pending()
    }

    fn run_errands() {
        // Another socket's panic fails that one, and must not strand this call as waiting.
        _ = catch_unwind(Socket::flush_thread);
        run_free_functions();
    }
}

impl Deref for Call {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.entry.value.as_ref().expect("a socket outlives the calls that are in it").state
    }
}

impl DerefMut for Call {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.core().state
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(core) = &mut self.entry.value else { return };
        let Core { station, state, .. } = &**core;
        let is_quiet = state.life == Life::Open && state.links.events.is_empty();
        if !(is_quiet && station.is_settled(state)) || std::thread::panicking() {
            core.leave();
        }
    }
}

impl Core {
    #[inline(never)]
    fn leave(&mut self) {
        if std::thread::panicking() {
            self.state.life = Life::Failed;
        }
        if !self.state.links.events.is_empty() {
            self.state.process_last_events();
        }
        self.station.settle(&self.state);
    }
}

impl State {
    /// A panic that left a call's `drop` would skip failing the socket and waking its waiters.
    #[inline(never)]
    fn process_last_events(&mut self) {
        if self.life != Life::Failed
            && catch_unwind(AssertUnwindSafe(|| self.process_events())).is_err()
        {
            self.life = Life::Failed;
        }
    }
}

impl Life {
    #[cold]
    fn error(self) -> Error {
        match self {
            Self::Terminated => error!(ETERM, "the socket's context has been shut down"),
            Self::Open | Self::Failed => error!(EIO, "the socket has failed and must be closed"),
            Self::Closing => error!(ESHUTDOWN, "the socket has been closed"),
        }
    }
}
