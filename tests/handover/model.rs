//! Models of a socket, a poller and the reactor, around the real `IoDriver`.

use std::os::fd::RawFd;
use std::sync::Arc;

use shuttle::sync::atomic::{AtomicU32, Ordering::SeqCst};
use shuttle::sync::{Mutex, MutexGuard};

use crate::activity::Activity;
use crate::driver::{self, Driven, DriverGuard, IoDriver};
use crate::lease::{Notifier, WaitStrategy};
use crate::primitives::{Events, Kernel, Place, Probe, Ring, Time};

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Readable,
    Deadline,
    HandBack,
}

pub struct Reactor(Arc<Kernel>);

impl Reactor {
    pub fn watch(&self, _: usize, _: RawFd) -> std::io::Result<()> {
        Ok(())
    }

    pub fn mute(&self, _: usize, _: RawFd, muted: bool) {
        self.0.change(|state| (state.muted, state.reactor_edge) = (muted, !muted));
    }

    pub fn tick(&self, _: usize, _: Arc<Activity>) {
        self.0.change(|state| state.ticked = true);
    }

    pub fn forget(&self, _: usize, _: RawFd) {}

    pub fn schedule(&self, _: usize, due: Time) {
        self.0.change(|state| state.scheduled = due != Time::NEVER);
    }
}

#[derive(Default)]
pub struct Watchers {
    polled: bool,
    /// The program's own loop waits on `ZLINK_OPT_LOOP_FD`.
    has_loop: bool,
}

impl Watchers {
    pub fn is_empty(&self) -> bool {
        !self.is_awaited()
    }

    pub fn is_awaited(&self) -> bool {
        self.polled || self.has_loop
    }

    pub fn is_one_poller(&self) -> bool {
        self.polled && !self.has_loop
    }

    pub fn has_descriptor(&self) -> bool {
        self.has_loop
    }

    pub fn on_turn(&mut self, _: bool, _: bool, _: Time) {}

    pub fn has_flag(&self) -> bool {
        false
    }

    pub fn asked(&self) -> i16 {
        1
    }

    pub fn announce(&mut self, readiness: i16) {
        Kernel::current().change(|state| {
            state.poller_notified |= readiness != 0;
            state.loop_flag = readiness != 0;
        });
    }
}

/// Records on their way: through the kernel, an inproc pipe or a shared ring.
#[derive(Default)]
struct InFlight {
    wire: AtomicU32,
    pipe: AtomicU32,
    ring: Arc<Ring>,
}

pub struct ModelSocket {
    in_flight: Arc<InFlight>,
    notifier: Arc<Notifier>,
    wait_strategy: WaitStrategy,
    place: Place,
    readable: bool,
    polls_ring: bool,
    inbox: u32,
    ended: bool,
}

impl ModelSocket {
    /// The old registration's edge is lost, and the new one reports what is waiting.
    fn move_connection(&mut self, place: Place) {
        if std::mem::replace(&mut self.place, place) != place {
            let kernel = Kernel::current();
            kernel.change(|state| {
                (state.place, state.direct_edge, state.wire_edge) = (place, false, false);
            });
            let Ring { records, is_armed } = &*self.in_flight.ring;
            let has_doorbell =
                records.load(SeqCst) > 0 && !is_armed.load(SeqCst) && !self.polls_ring;
            if self.in_flight.wire.load(SeqCst) > 0 || has_doorbell {
                kernel.raise_wire();
            }
        }
    }
}

impl Driven for ModelSocket {
    type Want = ();

    /// It reads one record a turn, so that work is often left over.
    fn turn(&mut self, events: Option<&Events>, _: Time) {
        self.readable |= events
            .is_some_and(|events| self.place != Place::Socket || events.iter().any(|&wire| wire));
        if self.notifier.take() {
            self.inbox += self.in_flight.pipe.swap(0, SeqCst);
        }
        if self.readable || self.polls_ring {
            self.inbox += self.in_flight.ring.records.swap(0, SeqCst);
            self.polls_ring = true;
        }
        if self.readable {
            let read = self.in_flight.wire.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
            (self.readable, self.inbox) = (read.is_ok(), self.inbox + u32::from(read.is_ok()));
        }
        if self.inbox > 0 {
            Kernel::current().change(|state| state.has_read = true);
        }
    }

    fn is_runnable(&self) -> bool {
        self.readable
    }

    fn is_ready_for(&self, (): ()) -> bool {
        self.inbox > 0 || self.ended
    }

    fn readiness(&self, _: i16) -> i16 {
        self.is_ready_for(()).into()
    }

    fn deadline(&self) -> Time {
        Time::NEVER
    }

    fn wait_strategy(&self) -> WaitStrategy {
        self.wait_strategy
    }

    fn is_solo(&self, (): (), _: Time) -> bool {
        self.wait_strategy == WaitStrategy::SpinThenSleep
    }

    fn solo_turn(&mut self, now: Time) -> bool {
        self.readable = true;
        self.turn(None, now);
        self.readable
    }

    fn on_solo_success(&mut self) {
        self.move_connection(Place::Nowhere);
    }

    fn has_unwatched_connection(&self) -> bool {
        self.place == Place::Nowhere
    }

    fn polls_rings(&self) -> bool {
        self.polls_ring
    }

    fn arm_rings(&mut self) {
        self.polls_ring = false;
        self.in_flight.ring.is_armed.store(true, SeqCst);
        self.readable |= self.in_flight.ring.records.load(SeqCst) > 0;
    }

    fn add_ring_probes(&self, probes: &mut Vec<Probe>) {
        probes.push(Probe(self.in_flight.ring.clone()));
    }

    fn recall_connection(&mut self) {
        self.move_connection(Place::Socket);
    }
}

pub struct Socket {
    core: Mutex<(IoDriver<()>, ModelSocket)>,
    in_flight: Arc<InFlight>,
    notifier: Arc<Notifier>,
    pub kernel: Arc<Kernel>,
}

struct Guard<'a>(&'a Socket, Option<MutexGuard<'a, (IoDriver<()>, ModelSocket)>>);

impl DriverGuard for Guard<'_> {
    type Driven = ModelSocket;

    fn split(&mut self) -> (&mut IoDriver<()>, &mut ModelSocket) {
        let (driver, model) = &mut **self.1.as_mut().unwrap();
        (driver, model)
    }

    fn unlocked(&mut self, run: impl FnOnce()) {
        self.1 = None;
        run();
        self.1 = Some(self.0.core.lock().unwrap());
    }

    fn has_deferred(&self) -> bool {
        shuttle::rand::Rng::gen_bool(&mut shuttle::rand::thread_rng(), 0.2)
    }

    fn run_deferred() {}
}

impl Socket {
    pub fn new(wait_strategy: WaitStrategy) -> Arc<Self> {
        let (kernel, in_flight) = (Kernel::boot(), Arc::<InFlight>::default());
        let (driver, _, notifier) = IoDriver::new(0, Arc::new(Reactor(kernel.clone()))).unwrap();
        let model = ModelSocket {
            in_flight: in_flight.clone(),
            notifier: notifier.clone(),
            wait_strategy,
            place: Place::Socket,
            readable: false,
            polls_ring: true,
            inbox: 0,
            ended: false,
        };
        let socket = Self { core: Mutex::new((driver, model)), in_flight, notifier, kernel };
        socket.call(|_| {});
        Arc::new(socket)
    }

    fn call<R>(&self, work: impl FnOnce(&mut Guard<'_>) -> R) -> R {
        let mut call = Guard(self, Some(self.core.lock().unwrap()));
        let result = work(&mut call);
        let (driver, model) = call.split();
        drop(driver.signal(model));
        result
    }

    pub fn arrive_by_wire(&self) {
        self.in_flight.wire.fetch_add(1, SeqCst);
        self.kernel.raise_wire();
    }

    pub fn arrive_by_pipe(&self) {
        self.in_flight.pipe.fetch_add(1, SeqCst);
        self.notifier.notify();
    }

    pub fn arrive_by_ring(&self) {
        self.in_flight.ring.records.fetch_add(1, SeqCst);
        if self.in_flight.ring.is_armed.swap(false, SeqCst) {
            self.kernel.raise_wire();
        }
    }

    /// A send takes in inproc records without taking the lease.
    pub fn send(&self) {
        self.call(|call| call.split().1.turn(None, Time::now()));
    }

    pub fn end(&self) {
        self.call(|call| call.split().1.ended = true);
    }

    pub fn receive(&self, deadline: Time) -> bool {
        self.call(|call| Self::take(call, deadline))
    }

    /// Leaves as a caller does that expects to be back at once, and never comes back.
    pub fn receive_and_put_off_handover(&self) {
        self.call(|call| {
            assert!(Self::take(call, Time::NEVER));
            call.split().0.put_off_handover();
        });
    }

    fn take(call: &mut Guard<'_>, deadline: Time) -> bool {
        if !call.split().1.is_ready_for(()) {
            driver::wait(call, (), deadline);
        }
        let inbox = &mut call.split().1.inbox;
        inbox.checked_sub(1).map(|left| *inbox = left).is_some()
    }

    /// Waits as a poller does, and never lets the reactor have the socket back.
    pub fn poll(&self) {
        let activity = Arc::default();
        self.kernel.change(|state| state.poller_is_active = true);
        self.call(|call| {
            let (driver, model) = call.split();
            driver.watchers.polled = true;
            driver.on_watched(model);
            driver.mute_while(&activity);
        });
        loop {
            let mut state = self.kernel.wait_for(|state| {
                state.poller_notified
                    || state.direct_edge
                    || state.poller_edge && state.is_readable()
            });
            let signalled = std::mem::take(&mut state.poller_edge);
            let has_event = std::mem::take(&mut state.direct_edge);
            state.poller_notified = false;
            drop(state);
            let ready = self.call(|call| {
                let (driver, model) = call.split();
                model.readable |= has_event && model.place == Place::Poller;
                if signalled {
                    driver.turn_for_poller(model, Time::now());
                } else if has_event {
                    model.turn(None, Time::now());
                }
                if driver.allows_direct_polling() && model.place == Place::Socket {
                    model.move_connection(Place::Poller);
                }
                model.is_ready_for(())
            });
            if ready {
                return;
            }
        }
    }

    /// Receives one record from an event loop, for which the reactor never takes over.
    pub fn receive_in_own_loop(&self) {
        self.kernel.change(|state| state.poller_is_active = true);
        self.call(|call| {
            let (driver, model) = call.split();
            driver.watchers.has_loop = true;
            driver.on_watched(model);
        });
        while !self.receive(Time(0)) {
            drop(self.kernel.wait_for(|state| state.loop_flag || state.is_readable()));
            // The descriptor stays readable until a thread that has the lease takes the event.
            shuttle::thread::yield_now();
        }
    }

    pub fn run_reactor(&self) {
        loop {
            let hands_back =
                |state: &crate::primitives::KernelState| state.ticked && !state.poller_is_active;
            let mut state = self.kernel.wait_for(|state| {
                state.stopped
                    || state.scheduled
                    || hands_back(state)
                    || state.reactor_edge && state.is_readable()
            });
            let cause = match () {
                _ if state.stopped => return,
                _ if hands_back(&state) => Cause::HandBack,
                _ if state.scheduled => Cause::Deadline,
                _ => Cause::Readable,
            };
            match cause {
                Cause::HandBack => state.ticked = false,
                Cause::Deadline => state.scheduled = false,
                Cause::Readable => state.reactor_edge = false,
            }
            drop(state);
            self.call(|call| {
                let (driver, model) = call.split();
                driver.on_event(model, cause);
            });
        }
    }
}
