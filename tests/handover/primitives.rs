//! Models of the kernel, the clock and parking, on shuttle's scheduler.

use std::cell::RefCell;
use std::io;
use std::ops::Add;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use shuttle::rand::{Rng, thread_rng};
pub use shuttle::sync::atomic::AtomicBool;
use shuttle::sync::atomic::{AtomicU32, Ordering};
use shuttle::sync::{Condvar, Mutex, MutexGuard};

/// The poll in which the connection is registered.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Place {
    #[default]
    Socket,
    Poller,
    Nowhere,
}

/// One socket's poll, and who is waiting on its descriptor.
#[derive(Default)]
pub struct KernelState {
    /// Edges in the socket's poll: taking them erases them.
    pub wire_edge: bool,
    pub notifier_edge: bool,
    /// Edges in the polls that nest it.
    pub reactor_edge: bool,
    pub poller_edge: bool,
    pub place: Place,
    /// An edge of the connection in the poller's own poll.
    pub direct_edge: bool,
    pub muted: bool,
    pub ticked: bool,
    /// The reactor has a deadline for the socket.
    pub scheduled: bool,
    pub poller_notified: bool,
    pub loop_flag: bool,
    pub poller_is_active: bool,
    /// A turn has found a record in the inbox.
    pub has_read: bool,
    pub stopped: bool,
}

#[derive(Default)]
pub struct Kernel {
    state: Mutex<KernelState>,
    changed: Condvar,
}

thread_local! {
    // shuttle runs all of an execution's threads on one real thread.
    static CURRENT: RefCell<Option<Arc<Kernel>>> = const { RefCell::new(None) };
    static CLOCK: RefCell<u64> = const { RefCell::new(0) };
}

impl Kernel {
    pub fn boot() -> Arc<Self> {
        CURRENT.with_borrow_mut(|current| Arc::clone(current.insert(Arc::default())))
    }

    pub fn current() -> Arc<Self> {
        CURRENT.with_borrow(|current| current.clone().unwrap())
    }

    pub fn change(&self, change: impl FnOnce(&mut KernelState)) {
        change(&mut self.state.lock().unwrap());
        self.changed.notify_all();
    }

    /// An edge of the connection, in whichever poll it is registered.
    pub fn raise_wire(&self) {
        self.change(|state| match state.place {
            Place::Socket => state.raise(|state| &mut state.wire_edge),
            Place::Poller => state.direct_edge = true,
            Place::Nowhere => {}
        });
    }

    pub fn wait_for(&self, ready: impl Fn(&KernelState) -> bool) -> MutexGuard<'_, KernelState> {
        self.changed.wait_while(self.state.lock().unwrap(), |state| !ready(state)).unwrap()
    }
}

impl KernelState {
    fn raise(&mut self, edge: impl FnOnce(&mut Self) -> &mut bool) {
        *edge(self) = true;
        (self.reactor_edge, self.poller_edge) = (!self.muted, true);
    }

    pub fn is_readable(&self) -> bool {
        self.wire_edge || self.notifier_edge
    }
}

/// Records in a shared ring, and whether its reader has asked for the doorbell.
#[derive(Default)]
pub struct Ring {
    pub records: AtomicU32,
    pub is_armed: AtomicBool,
}

pub struct Probe(pub Arc<Ring>);

impl Probe {
    pub fn has_fired(&self) -> bool {
        self.0.records.load(Ordering::SeqCst) > 0
    }
}

pub struct Token(pub usize);

pub struct Events(Vec<bool>);

impl Events {
    pub fn with_capacity(_: usize) -> Self {
        Self(Vec::new())
    }

    /// True for the wire's edge, false for the notifier's.
    pub fn iter(&self) -> impl Iterator<Item = &bool> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

pub struct Registry;

impl Registry {
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self)
    }
}

pub struct Poll(Arc<Kernel>);

impl Poll {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Kernel::current()))
    }

    pub fn registry(&self) -> &Registry {
        &Registry
    }

    pub fn poll(&mut self, events: &mut Events, timeout: Option<Duration>) -> io::Result<()> {
        let mut state = self.0.wait_for(|state| timeout.is_some() || state.is_readable());
        events.clear();
        events.0.extend(std::mem::take(&mut state.wire_edge).then_some(true));
        events.0.extend(std::mem::take(&mut state.notifier_edge).then_some(false));
        Ok(())
    }
}

impl AsRawFd for Poll {
    fn as_raw_fd(&self) -> RawFd {
        0
    }
}

pub struct Waker(Arc<Kernel>);

impl Waker {
    pub fn new(_: &Registry, _: Token) -> io::Result<Self> {
        Ok(Self(Kernel::current()))
    }

    pub fn wake(&self) -> io::Result<()> {
        self.0.change(|state| state.raise(|state| &mut state.notifier_edge));
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Time(pub u64);

impl Time {
    pub const NEVER: Self = Self(u64::MAX);

    /// It jumps at random, so that callers are sometimes hot and sometimes not.
    pub fn now() -> Self {
        let step = if thread_rng().gen_bool(0.2) { 1_000_000 } else { 15_000 };
        CLOCK.with_borrow_mut(|clock| {
            *clock += step;
            Self(*clock)
        })
    }

    pub fn timeout(self, _: Self) -> Option<Duration> {
        (self != Self::NEVER).then_some(Duration::ZERO)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0 + span.as_nanos() as u64)
    }
}

#[derive(Clone, Default)]
pub struct Unparker(Arc<(Mutex<bool>, Condvar)>);

impl Unparker {
    pub fn unpark(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_one();
    }

    pub fn unparker(&self) -> &Self {
        self
    }

    /// Unlike the real one it never wakes by itself, which would hide a lost signal.
    pub fn park(&self) {
        drop(self.0.1.wait_while(self.0.0.lock().unwrap(), |signalled| !*signalled));
    }

    pub fn park_timeout(&self, _: Duration) {
        shuttle::thread::yield_now();
    }
}

pub fn with_parker(mut sleep: impl FnMut(&Unparker)) {
    sleep(&Unparker::default());
}
