//! Decides which thread does a socket's I/O: a caller that waits, a poller, or the reactor.
//!
//! A *turn* is one bounded round of that I/O. The [`IoDriver`] lives under the socket's lock, and
//! keeps one invariant. Whenever the lock is released, some thread will see the next event:
//! - a caller has the lease and is polling; or
//! - a waiting caller has been woken to take the lease; or
//! - a caller that is about to come back has put that off, and the reactor comes within a tick; or
//! - the socket's epoll descriptor is in the reactor's interest list; or
//! - it has been taken off that list (*muted*), and the reactor checks at each tick that callers
//!   are still polling.
//!
//! In that last case the socket's connection may be in a poller's epoll, or in none while a caller
//! polls it by reading. It is recalled before anyone sleeps on the socket's epoll.
//!
//! A shared ring brings an event only once it is armed. It is left unarmed only while the lease's
//! holder is not going to sleep, or the socket is muted and nobody else may be asleep on it.

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use super::primitives::{Events, Probe, Registry, Time, Unparker, with_parker};
use super::tuning::{TICK, WAKEUPS};
use super::{Activity, Cause, Lease, Notifier, Reactor, WaitStrategy, Watchers};

/// The socket, as its driver sees it.
pub trait Driven {
    /// What a caller may wait for.
    type Want: Copy + PartialEq;

    /// Does a bounded share of all I/O and deadlines.
    fn turn(&mut self, events: Option<&Events>, now: Time);

    /// Whether another turn would get further with no new event.
    fn is_runnable(&self) -> bool;

    /// Whether a caller that waits for `want` should stop waiting.
    fn is_ready_for(&self, want: Self::Want) -> bool;

    /// Whether this caller should leave the lease to others, which are sure to poll soon.
    fn leaves_lease_to_others(&self, _want: Self::Want) -> bool {
        false
    }

    /// The [`super::ready`] bits that pollers would report. Costly ones are left out unless
    /// `asked`.
    fn readiness(&self, asked: i16) -> i16;

    fn deadline(&self) -> Time;

    fn wait_strategy(&self) -> WaitStrategy;

    /// Whether only one connection could bring `want`, and no other thread sends.
    fn is_solo(&self, _want: Self::Want, _now: Time) -> bool {
        false
    }

    /// Reads that connection, as if epoll had reported it readable. Returns whether there was
    /// anything to do, even if that was only a piece of a record.
    fn solo_turn(&mut self, now: Time) -> bool;

    /// Those direct reads are over, so the connection depends on epoll events again.
    fn end_solo(&mut self) {}

    /// They have found something. The connection may leave the socket's epoll.
    fn on_solo_success(&mut self);

    /// Whether it has done that, and is now in no epoll.
    fn has_unwatched_connection(&self) -> bool;

    /// Whether it has shared rings that are not armed, which only a turn looks at.
    fn polls_rings(&self) -> bool;

    /// Has their peers ring from now on. It may become runnable.
    fn arm_rings(&mut self);

    /// Adds probes that fire when a turn would find something in those rings.
    fn add_ring_probes(&self, probes: &mut Vec<Probe>);

    /// Takes back a connection that has left the socket's epoll, if there is one.
    fn recall_connection(&mut self);
}

/// A guard of the socket's lock.
pub trait DriverGuard {
    type Driven: Driven;

    fn split(&mut self) -> (&mut IoDriver<<Self::Driven as Driven>::Want>, &mut Self::Driven);

    fn unlocked(&mut self, run: impl FnOnce());

    /// Whether this thread has callbacks to run, with no lock held, before it may sleep.
    fn has_deferred(&self) -> bool;

    fn run_deferred();
}

struct Waiter<W> {
    want: W,
    ticket: u64,
    signalled: bool,
    /// Taken by the thread that is going to wake it.
    unparker: Option<Unparker>,
}

/// Waiters that are woken when this is dropped.
#[derive(Default)]
pub struct Wakeups([Option<Unparker>; WAKEUPS]);

impl Drop for Wakeups {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.iter().flatten().for_each(Unparker::unpark);
    }
}

pub struct IoDriver<W> {
    socket: usize,
    fd: RawFd,
    reactor: Arc<Reactor>,
    notifier: Arc<Notifier>,
    /// Absent while a caller waits in it with the lock released.
    lease: Option<Box<Lease>>,
    /// What that caller wants, until it has been signalled.
    holder_wants: Option<W>,
    /// That caller will take a turn without having slept.
    holder_stays_awake: bool,
    waiters: Vec<Waiter<W>>,
    /// The caller that has the lock is to leave without waking them.
    is_handover_put_off: bool,
    tickets: u64,
    /// When a caller last polled.
    polled_at: Time,
    pub watchers: Watchers,
    activity: Arc<Activity>,
    muted: bool,
    /// While this is set the reactor ticks, and takes the socket over once this activity stops.
    activity_source: Option<Arc<Activity>>,
    /// The poll may hold events that no new edge will announce.
    may_have_events: bool,
    /// The deadline that the reactor knows of.
    scheduled: Time,
}

impl<W: Copy + PartialEq> IoDriver<W> {
    pub fn new(
        socket: usize,
        reactor: Arc<Reactor>,
    ) -> io::Result<(Self, Registry, Arc<Notifier>)> {
        let (lease, registry, notifier) = Lease::new()?;
        let (fd, notifier) = (lease.fd(), Arc::new(notifier));
        reactor.watch(socket, fd)?;
        let driver = Self {
            socket,
            fd,
            reactor,
            notifier: Arc::clone(&notifier),
            lease: Some(Box::new(lease)),
            holder_wants: None,
            holder_stays_awake: false,
            waiters: Vec::new(),
            is_handover_put_off: false,
            tickets: 0,
            polled_at: Time(0),
            watchers: Watchers::default(),
            activity: Arc::default(),
            muted: false,
            activity_source: None,
            may_have_events: false,
            scheduled: Time::NEVER,
        };
        Ok((driver, registry, notifier))
    }

    /// Readable when a turn has something to do.
    pub fn fd(&self) -> RawFd {
        self.fd
    }

    /// Whether [`Self::signal`] is sure to have nothing to do.
    #[inline(always)]
    pub fn has_nothing_to_signal(&self, work: &impl Driven<Want = W>) -> bool {
        !(self.is_awaited()
            || work.is_runnable()
            || self.is_behind(work)
            || self.must_arm_rings(work))
    }

    #[inline(always)]
    fn must_arm_rings(&self, work: &impl Driven<Want = W>) -> bool {
        work.polls_rings()
            && match self.lease {
                None => !self.holder_stays_awake,
                Some(_) => self.activity_source.is_none() || self.watchers.is_awaited(),
            }
    }

    #[inline(always)]
    fn is_awaited(&self) -> bool {
        self.holder_wants.is_some() || !self.waiters.is_empty() || self.watchers.is_awaited()
    }

    #[inline(always)]
    fn is_behind(&self, work: &impl Driven<Want = W>) -> bool {
        self.may_have_events || work.deadline() < self.scheduled
    }

    /// Wakes the callers, pollers and reactor that a change concerns. It runs before the lock is
    /// released.
    #[inline(always)]
    pub fn signal(&mut self, work: &mut impl Driven<Want = W>) -> Wakeups {
        if self.is_awaited() {
            self.notify(work);
        }
        if self.must_arm_rings(work) {
            work.arm_rings();
        }
        if work.is_runnable() && !self.notifier.is_notified() || self.is_behind(work) {
            self.delegate(work);
        }
        if self.waiters.is_empty() || std::mem::take(&mut self.is_handover_put_off) {
            return Wakeups::default();
        }
        // Any that are left over are woken by these, when they in turn release the lock.
        let signalled = self.waiters.iter_mut().filter(|waiter| waiter.signalled);
        let mut unparkers = signalled.filter_map(|waiter| waiter.unparker.take());
        Wakeups(std::array::from_fn(|_| unparkers.next()))
    }

    #[inline(never)]
    fn notify(&mut self, work: &impl Driven<Want = W>) {
        if self.holder_wants.take_if(|want| work.is_ready_for(*want)).is_some() {
            self.notifier.interrupt();
        }
        // Waiters that want the same are woken one at a time. Each signals again as it leaves.
        let mut woken_for = None;
        for waiter in &mut self.waiters {
            if waiter.signalled || woken_for != Some(waiter.want) && work.is_ready_for(waiter.want)
            {
                woken_for = Some(waiter.want);
                waiter.signalled = true;
            }
        }
        if self.watchers.is_awaited() {
            self.watchers.announce(work.readiness(self.watchers.asked()));
        }
    }

    /// Passes unfinished work, and an earlier deadline, to the thread that polls next.
    #[inline(never)]
    fn delegate(&mut self, work: &impl Driven<Want = W>) {
        if self.may_have_events && self.lease.is_some() {
            self.may_have_events = false;
            self.notifier.wake();
        } else if work.is_runnable() {
            self.notifier.notify();
        }
        self.call_reactor_by(work.deadline());
    }

    fn call_reactor_by(&mut self, due: Time) {
        if due < self.scheduled {
            self.scheduled = due;
            self.reactor.schedule(self.socket, due);
        }
    }

    /// A turn that waits for nothing. If another caller has the lease, that one sees the events.
    fn turn(&mut self, work: &mut impl Driven<Want = W>, now: Time) {
        if let Some(lease) = &mut self.lease {
            lease.sample();
            self.may_have_events = lease.is_saturated();
        }
        work.turn(self.lease.as_ref().map(|lease| lease.events()), now);
    }

    /// As [`Self::turn`], for a caller that may well be back at once.
    fn turn_without_waiting(&mut self, work: &mut impl Driven<Want = W>, now: Time) {
        match &mut self.lease {
            Some(lease) if work.polls_rings() => match lease.kernel_pace().is_due(now) {
                true => self.turn(work, now),
                false => work.turn(None, now),
            },
            _ => self.turn(work, now),
        }
    }

    /// Spins on reads of the only connection until one finds something, and returns whether one
    /// has. That saves an `epoll_wait`. It keeps the lock, so no other thread may be waiting. epoll
    /// is still polled once a tick.
    #[inline]
    fn spin_solo(&mut self, work: &mut impl Driven<Want = W>, want: W, now: Time) -> bool {
        let alone =
            self.activity_source.is_some() && self.waiters.is_empty() && self.watchers.is_empty();
        if !(alone && self.lease.is_some() && work.is_solo(want, now)) {
            return false;
        }
        if self.turn_if_due(work, now) {
            return true;
        }
        let Some(lease) = &mut self.lease else { return false };
        let has_found =
            lease.spinner().spin(now, |now| work.solo_turn(now) || work.is_ready_for(want));
        work.end_solo();
        if has_found {
            work.on_solo_success();
        }
        has_found || work.is_ready_for(want)
    }

    /// Takes a turn, unless a caller has within the last tick. Returns whether it has taken one.
    #[inline]
    fn turn_if_due(&mut self, work: &mut impl Driven<Want = W>, now: Time) -> bool {
        let is_due = now >= self.polled_at + TICK;
        if is_due {
            self.polled_at = now;
            self.turn(work, now);
        }
        is_due
    }

    /// Decides how the caller that has taken the lease waits.
    #[inline]
    fn prepare_wait(
        &mut self,
        work: &mut impl Driven<Want = W>,
        lease: &mut Lease,
    ) -> WaitStrategy {
        let mut wait_strategy = work.wait_strategy();
        if work.polls_rings() && !work.is_runnable() {
            if wait_strategy == WaitStrategy::SpinThenSleep && lease.spinner().will_spin() {
                work.add_ring_probes(lease.probes_mut());
                wait_strategy = WaitStrategy::SpinOnRings;
            } else {
                work.arm_rings();
            }
        }
        if work.is_runnable() {
            wait_strategy = WaitStrategy::None;
        }
        self.holder_stays_awake =
            matches!(wait_strategy, WaitStrategy::None | WaitStrategy::SpinOnRings);
        wait_strategy
    }

    /// A turn by a caller that will not wait.
    pub fn turn_for_caller(&mut self, work: &mut impl Driven<Want = W>) {
        let now = Time::now();
        self.turn(work, now);
        self.record_poll(now);
    }

    /// A caller that works through a long backlog takes a turn each tick. If the reactor took
    /// those turns, it would keep refilling the backlog and contend with the caller for the lock.
    pub fn keep_up(&mut self, work: &mut impl Driven<Want = W>) {
        let now = Time::now();
        self.turn_if_due(work, now);
        self.record_poll(now);
    }

    /// A turn by a poller, which records its own activity for all its sockets.
    pub fn turn_for_poller(&mut self, work: &mut impl Driven<Want = W>, now: Time) {
        self.turn(work, now);
        // The thread with the lease may have polled already, and the poller has consumed the edge.
        self.may_have_events |= self.lease.is_none();
    }

    /// Leaves the socket's turns to callers for as long as `activity` goes on.
    pub fn mute_while(&mut self, activity: &Arc<Activity>) {
        if self.activity_source.is_none() && !self.watchers.has_flag() {
            self.activity_source = Some(Arc::clone(activity));
            self.reactor.tick(self.socket, Arc::clone(activity));
            self.ensure_polled();
        }
    }

    /// Whether the poller that is visiting may take the connection into its own epoll.
    pub fn allows_direct_polling(&self) -> bool {
        self.activity_source.is_some()
            && self.lease.is_some()
            && self.waiters.is_empty()
            && self.watchers.is_one_poller()
    }

    /// A poller or an event loop has begun to watch the socket's epoll.
    pub fn on_watched(&mut self, work: &mut impl Driven<Want = W>) {
        if !self.watchers.is_one_poller() || work.has_unwatched_connection() {
            work.recall_connection();
        }
        self.ensure_polled();
    }

    /// Has the reactor visit the socket at once.
    #[cold]
    pub fn call_reactor(&mut self) {
        self.scheduled = Time::now();
        self.reactor.schedule(self.socket, self.scheduled);
    }

    /// Has the reactor poll the socket again.
    pub fn hand_back(&mut self, work: &mut impl Driven<Want = W>) {
        work.recall_connection();
        self.activity_source = None;
        self.ensure_polled();
    }

    /// Records a caller's turn, and restores the invariant as that caller leaves.
    pub fn record_poll(&mut self, now: Time) {
        let hot = self.activity.record_poll(now, Duration::ZERO);
        match &self.activity_source {
            Some(activity_source) if !Arc::ptr_eq(activity_source, &self.activity) => {
                activity_source.prolong(now)
            }
            None if hot => self.mute_while(&Arc::clone(&self.activity)),
            _ => {}
        }
        self.ensure_polled();
    }

    /// Lets a caller that will be back at once leave the waiters asleep, if it can. A thread that
    /// is woken tends to preempt its waker, which is harmless only once that is going to sleep.
    pub fn put_off_handover(&mut self) -> bool {
        if self.lease.is_none() || self.waiters.is_empty() || !self.watchers.is_empty() {
            return false;
        }
        for waiter in &mut self.waiters {
            waiter.signalled &= waiter.unparker.is_none();
        }
        self.is_handover_put_off = true;
        self.call_reactor_by(Time::now() + TICK);
        true
    }

    /// Restores the invariant at the top of this file, after a thread has come or gone.
    pub fn ensure_polled(&mut self) {
        if self.lease.is_none() {
            return;
        }
        if !self.waiters.is_empty() {
            if !self.waiters.iter().any(|waiter| waiter.signalled) {
                self.waiters[0].signalled = true;
            }
            return;
        }
        self.mute(self.activity_source.is_some());
        self.notifier.arm(self.activity_source.is_none() || !self.watchers.is_empty());
    }

    fn mute(&mut self, muted: bool) {
        if self.muted != muted {
            self.muted = muted;
            self.reactor.mute(self.socket, self.fd, muted);
        }
    }

    /// A turn by the reactor.
    pub fn on_event(&mut self, work: &mut impl Driven<Want = W>, cause: Cause) {
        if cause == Cause::Deadline {
            self.scheduled = Time::NEVER;
        }
        self.turn(work, Time::now());
        if cause == Cause::HandBack {
            self.hand_back(work);
        } else if !self.waiters.is_empty() {
            self.ensure_polled();
        }
        // A later deadline too, so that the reactor does not wake for one that has gone.
        if work.deadline() != self.scheduled {
            self.scheduled = work.deadline();
            self.reactor.schedule(self.socket, self.scheduled);
        }
    }
}

/// Takes the socket's turns, or waits for whoever does, until it is ready for `want` (true) or until
/// `deadline`. Even with the deadline past, it takes one turn.
pub fn wait<S: DriverGuard>(
    guard: &mut S,
    want: <S::Driven as Driven>::Want,
    deadline: Time,
) -> bool {
    let mut now = Time::now();
    loop {
        if guard.has_deferred() {
            guard.split().0.ensure_polled();
            release(guard, S::run_deferred);
            now = Time::now();
        }
        if !guard.split().1.is_ready_for(want) {
            now = wait_once(guard, want, now, deadline);
        }
        let (driver, work) = guard.split();
        let is_ready = work.is_ready_for(want);
        if is_ready || now >= deadline {
            driver.record_poll(now);
            return is_ready;
        }
    }
}

/// Waits until something happens, in the way that suits. Returns the latest reading of the clock.
#[inline(always)]
fn wait_once<S: DriverGuard>(
    guard: &mut S,
    want: <S::Driven as Driven>::Want,
    now: Time,
    deadline: Time,
) -> Time {
    let (driver, work) = guard.split();
    if now >= deadline {
        driver.turn_without_waiting(work, now);
        let may_poll = work.wait_strategy() != WaitStrategy::Sleep;
        driver.watchers.on_turn(work.is_ready_for(want), may_poll, now);
        now
    } else if driver.spin_solo(work, want, now) {
        if work.is_ready_for(want) {
            return now;
        }
        // A large record may take long to arrive, and other threads need the lock meanwhile.
        driver.record_poll(now);
        release(guard, || ());
        Time::now()
    } else if let Some(lease) = driver.lease.take_if(|_| !work.leaves_lease_to_others(want)) {
        wait_with_lease(guard, lease, want, now, deadline)
    } else {
        wait_for_signal(guard, want, now, deadline)
    }
}

/// Waits in the poll with the lock released, then takes a turn.
#[inline]
fn wait_with_lease<S: DriverGuard>(
    guard: &mut S,
    mut lease: Box<Lease>,
    want: <S::Driven as Driven>::Want,
    now: Time,
    deadline: Time,
) -> Time {
    let (driver, work) = guard.split();
    work.recall_connection();
    let wait_strategy = driver.prepare_wait(work, &mut lease);
    driver.mute(true);
    driver.notifier.arm(false);
    driver.may_have_events = false;
    driver.holder_wants = Some(want);
    let notifier = Arc::clone(&driver.notifier);
    release(guard, || lease.wait(&notifier, wait_strategy, now, deadline));
    let (driver, work) = guard.split();
    let now = Time::now();
    driver.holder_wants = None;
    driver.may_have_events |= lease.is_saturated();
    if !matches!(wait_strategy, WaitStrategy::SpinOnNotifierThenSleep | WaitStrategy::LetBatchForm)
    {
        driver.polled_at = now;
    }
    work.turn(Some(driver.lease.insert(lease).events()), now);
    // Listeners and dials are still polled while inproc traffic keeps the socket busy.
    driver.turn_if_due(work, now);
    now
}

/// Sleeps until whoever changes the socket, or leaves the lease, signals.
fn wait_for_signal<S: DriverGuard>(
    guard: &mut S,
    want: <S::Driven as Driven>::Want,
    now: Time,
    deadline: Time,
) -> Time {
    with_parker(|parker| {
        let driver = guard.split().0;
        driver.tickets += 1;
        let (ticket, unparker) = (driver.tickets, Some(parker.unparker().clone()));
        driver.waiters.push(Waiter { want, ticket, signalled: false, unparker });
        release(guard, || match deadline.timeout(now) {
            Some(timeout) => parker.park_timeout(timeout),
            None => parker.park(),
        });
        guard.split().0.waiters.retain(|waiter| waiter.ticket != ticket);
    });
    Time::now()
}

/// Tells the others what has changed, and runs `run` with the lock released. They are woken only
/// then, so that they do not find it taken.
#[inline(always)]
fn release<S: DriverGuard>(guard: &mut S, run: impl FnOnce()) {
    let (driver, work) = guard.split();
    let wakeups = driver.signal(work);
    guard.unlocked(|| {
        drop(wakeups);
        run();
    });
}

impl<W> Drop for IoDriver<W> {
    fn drop(&mut self) {
        // A forked child may hold the descriptor open, which would keep it registered.
        if self.lease.is_some() {
            self.reactor.forget(self.socket, self.fd);
        }
    }
}
