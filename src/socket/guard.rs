//! The guards of a socket's lock, from taking it to telling others what has changed.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Socket;
use super::state::{State, StateParts, Want};
use crate::error::Result;
use crate::link::has_unflushed_elsewhere;
use crate::message::{free_functions_pending, run_free_functions};
use crate::runtime::handles::Entry;
use crate::runtime::{self, DriverGuard, IoDriver};
use crate::sys::{BiasedGuard, NoCancel, Time, prefetch};

thread_local!(static IS_MID_CALL: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is running a free function or the log sink from inside a waiting call.
pub fn is_thread_mid_call() -> bool {
    IS_MID_CALL.get()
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

/// What the lock protects.
pub struct Core {
    driver: IoDriver<Want>,
    state: State,
    /// Calls that have released the lock to wait. All others hold it.
    waiting_calls: u32,
    /// Those of them that a close does not end.
    calls_keeping_open: u32,
}

impl Core {
    pub fn new(driver: IoDriver<Want>, state: State) -> Self {
        Self { driver, state, waiting_calls: 0, calls_keeping_open: 0 }
    }

    /// Runs before the lock is released, if anything has happened.
    #[inline(never)]
    fn leave(&mut self, has_panicked: bool) {
        let state = &mut self.state;
        if has_panicked {
            state.parts().life.fail();
        }
        // A panic that left a guard's `drop` would skip failing the socket and waking its waiters.
        if state.links().has_events()
            && !state.life().has_failed()
            && catch_unwind(AssertUnwindSafe(|| {
                state.end_runs();
                state.process_events();
            }))
            .is_err()
        {
            state.parts().life.fail();
        }
        drop(self.driver.signal(state));
    }
}

type Locked = BiasedGuard<'static, Entry<Box<Core>>>;

/// A guard for a step that changes nothing which others wait for, so that nobody need be told. It
/// leaves the current runs of sends and receives going. Any other step first makes it a [`SocketGuard`].
pub struct FastGuard {
    entry: Locked,
}

impl FastGuard {
    #[inline(always)]
    pub fn new(entry: Locked) -> Self {
        Self { entry }
    }

    #[inline(always)]
    pub fn step<R>(&mut self, step: impl FnOnce(&mut State) -> R) -> R {
        /// Dropped only by a panic, which fails the socket.
        struct Unwinding<'a>(&'a mut Core);
        impl Drop for Unwinding<'_> {
            fn drop(&mut self) {
                self.0.leave(true);
            }
        }
        let core = Unwinding(self.entry.value.as_mut().expect("a locked handle is current"));
        let result = step(&mut core.0.state);
        std::mem::forget(core);
        result
    }

    /// Asks for the memory of all that the lock protects directly.
    pub fn prefetch(&self) {
        prefetch(self.entry.value.as_deref());
    }

    #[inline(always)]
    pub fn into_guard(self) -> SocketGuard {
        self.into_guard_after(|_| {})
    }

    /// As [`Self::into_guard`], having first acted on what inproc peers have done.
    #[inline(always)]
    pub fn into_synced_guard(self) -> SocketGuard {
        self.into_guard_after(
            #[inline(always)]
            |state| {
                let StateParts { links, requester, .. } = state.parts();
                links.process_commands_between_polls();
                // Replies may have come, long after this socket last read the clock.
                if links.has_events() && requester.has_open() {
                    requester.note_time(Time::now());
                }
                state.process_events();
            },
        )
    }

    /// The same for a request, which reads no clock to time the replies that it finds.
    #[inline(always)]
    pub fn into_requesting_guard(self) -> SocketGuard {
        self.into_guard_after(
            #[inline(always)]
            |state| {
                state.links_mut().process_commands_between_polls();
                state.process_events();
            },
        )
    }

    /// The guard is made last, in its final place. Copying one that has just been written stalls the
    /// processor for a fifth of an inproc send.
    #[inline(always)]
    fn into_guard_after(mut self, prepare: impl FnOnce(&mut State)) -> SocketGuard {
        self.step(
            #[inline(always)]
            |state| {
                state.end_runs();
                prepare(state);
            },
        );
        let was_unwinding = std::thread::panicking();
        SocketGuard { entry: self.entry, was_unwinding, keeps_open: false }
    }
}

/// The usual guard. When it is dropped, waiters, pollers and the reactor learn what has changed.
pub struct SocketGuard {
    entry: Locked,
    /// The call was made from a destructor during a panic, which is no fault of the socket's.
    was_unwinding: bool,
    /// While it waits, a close is refused.
    keeps_open: bool,
}

impl SocketGuard {
    #[inline]
    fn core(&mut self) -> &mut Core {
        self.entry.value.as_mut().expect("a socket outlives the calls that are in it")
    }

    pub fn has_waiting_calls(&mut self) -> bool {
        self.core().waiting_calls > 0
    }

    pub fn is_kept_open(&mut self) -> bool {
        self.core().calls_keeping_open > 0
    }

    /// Whether `want` came before `deadline`. Even past the deadline it polls once.
    #[inline(never)]
    pub fn wait(&mut self, want: Want, deadline: Time) -> Result<bool> {
        let _no_cancel = NoCancel::begin();
        self.keeps_open = matches!(want, Want::Record | Want::Drained);
        let state = &mut **self;
        state.before_waiting();
        state.process_events();
        let offered = runtime::wait(self, want, deadline);
        self.life().check().map(|()| offered)
    }
}

impl DriverGuard for SocketGuard {
    type Driven = State;

    #[inline]
    fn split(&mut self) -> (&mut IoDriver<Want>, &mut State) {
        let core = self.core();
        (&mut core.driver, &mut core.state)
    }

    #[inline]
    fn unlocked(&mut self, run: impl FnOnce()) {
        let keeps_open = u32::from(self.keeps_open);
        let core = self.core();
        core.waiting_calls += 1;
        core.calls_keeping_open += keeps_open;
        BiasedGuard::unlocked(&mut self.entry, run);
        let core = self.core();
        core.waiting_calls -= 1;
        core.calls_keeping_open -= keeps_open;
        core.state.end_runs();
        if core.state.life().is_closed() {
            // The close could not destroy the socket while this call was in it.
            core.driver.call_reactor();
        }
    }

    #[inline]
    fn has_deferred(&self) -> bool {
        has_unflushed_elsewhere(self.entry.raw) || free_functions_pending()
    }

    fn run_deferred() {
        // Another socket's panic fails that one, and must not leave this call counted as waiting.
        _ = catch_unwind(Socket::flush_thread);
        if free_functions_pending() {
            let outer = IS_MID_CALL.replace(true);
            run_free_functions();
            IS_MID_CALL.set(outer);
        }
    }
}

impl Deref for SocketGuard {
    type Target = State;

    #[inline]
    fn deref(&self) -> &State {
        &self.entry.value.as_ref().expect("a socket outlives the calls that are in it").state
    }
}

impl DerefMut for SocketGuard {
    #[inline]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.core().state
    }
}

impl Drop for SocketGuard {
    #[inline(always)]
    fn drop(&mut self) {
        let Some(core) = &mut self.entry.value else { return };
        let Core { driver, state, .. } = &**core;
        let is_quiet = state.life().is_open() && !state.links().has_events();
        let has_panicked = std::thread::panicking() && !self.was_unwinding;
        if has_panicked || !(is_quiet && driver.has_nothing_to_signal(state)) {
            core.leave(has_panicked);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::SocketType::Pair;
    use crate::socket::SocketRegistry;

    #[test]
    fn d11_a_call_from_a_thread_that_is_unwinding_leaves_the_socket_usable() {
        struct CallsOnDrop(Socket);
        impl Drop for CallsOnDrop {
            fn drop(&mut self) {
                assert_eq!(self.0.socket_type(), Ok(Pair));
            }
        }
        SocketRegistry::with_sockets([Pair], |[socket]| {
            let unwind = || {
                let _calls = CallsOnDrop(socket);
                panic!("the program's own");
            };
            assert!(catch_unwind(AssertUnwindSafe(unwind)).is_err());
            assert_eq!(socket.socket_type(), Ok(Pair));
            socket.close().unwrap();
        });
    }
}
