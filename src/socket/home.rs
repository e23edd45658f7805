//! A context's sockets: how they are made, tended by the reactor, and closed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use parking_lot::{Condvar, Mutex};

use super::call::{Call, Core};
use super::state::{Life, State};
use super::{Monitor, SOCKETS, Socket};
use crate::error;
use crate::error::Result;
use crate::link::{Commons, Links, Metrics, Usage};
use crate::message::run_free_functions;
use crate::options::Options;
use crate::runtime::log::{Level, log};
use crate::runtime::{Cause, Seat, Station, Tender};
use crate::sys::Time;

/// A termination that has waited this long logs what it is waiting for.
const STALL: Duration = Duration::from_secs(1);

pub struct Home {
    pub commons: Arc<Commons>,
    capacity: usize,
    /// Taken under a socket's lock, so no socket's lock is taken under it.
    residents: Mutex<Residents>,
    emptied: Condvar,
}

#[derive(Default)]
struct Residents {
    /// Lingering ones too.
    sockets: HashSet<usize>,
    open_sockets: usize,
    monitors: Vec<Arc<Monitor>>,
}

impl Home {
    pub fn new(commons: Commons, capacity: usize) -> Self {
        let (residents, emptied) = Default::default();
        Self { commons: Arc::new(commons), capacity, residents, emptied }
    }

    pub fn open(self: &Arc<Self>, options: Options) -> Result<Socket> {
        let make = |raw| {
            let (station, registry, bell) = Station::new(raw, Arc::clone(&self.commons.reactor))
                .map_err(|error| error::Error::from(error).during("cannot create a socket"))?;
            self.move_in(|residents| {
                if residents.open_sockets >= self.capacity {
                    return Err(error!(EMFILE, "ZLINK_MAX_SOCKETS ({}) are open", self.capacity));
                }
                residents.open_sockets += 1;
                residents.sockets.insert(raw);
                Ok(())
            })?;
            let links = Links::new(raw, options, Arc::clone(&self.commons), registry, bell);
            let state = State::new(links, Arc::clone(self));
            Ok(Box::new(Core { station, state, waiting_calls: 0 }))
        };
        SOCKETS.insert_with(make).map(Socket)
    }

    fn move_in(&self, enter: impl FnOnce(&mut Residents) -> Result<()>) -> Result<()> {
        let mut residents = self.residents.lock();
        if self.commons.is_terminated() {
            return Err(error!(ETERM, "the context has been shut down"));
        }
        enter(&mut residents)
    }

    fn move_out(&self, leave: impl FnOnce(&mut Residents)) {
        leave(&mut self.residents.lock());
        self.emptied.notify_all();
    }

    pub(super) fn add_monitor(&self, monitor: &Arc<Monitor>) -> Result<()> {
        self.move_in(|residents| {
            residents.monitors.push(Arc::clone(monitor));
            Ok(())
        })
    }

    pub(super) fn remove_monitor(&self, monitor: &Monitor) {
        self.move_out(|residents| {
            residents.monitors.retain(|other| !std::ptr::eq(&**other, monitor))
        });
    }

    fn for_each(&self, mut visit: impl FnMut(&mut Call)) {
        let sockets: Vec<_> = self.residents.lock().sockets.iter().copied().collect();
        for socket in sockets.into_iter().filter_map(|raw| Socket::from_raw(raw).ok()) {
            socket.visit(&mut visit);
        }
    }

    /// Fails every call on every socket and monitor, those that are waiting too.
    pub fn shut_down(&self) {
        self.commons.terminate();
        self.for_each(|call| {
            if call.life == Life::Open {
                call.life = Life::Terminated;
            }
        });
        let monitors = self.residents.lock().monitors.clone();
        monitors.iter().for_each(|monitor| monitor.wake());
    }

    /// Waits until every socket and monitor is closed, and every linger is over.
    pub fn wait_until_empty(&self) {
        let occupied = |residents: &mut Residents| {
            !residents.sockets.is_empty() || !residents.monitors.is_empty()
        };
        if self.emptied.wait_while_for(&mut self.residents.lock(), occupied, STALL).timed_out() {
            self.name_stragglers();
        }
        self.emptied.wait_while(&mut self.residents.lock(), occupied);
    }

    fn name_stragglers(&self) {
        self.for_each(|call| {
            let cause = match call.life {
                Life::Closing => "still has records to deliver within its ZLINK_OPT_LINGER",
                _ => "has not been closed",
            };
            let endpoint = if call.last_endpoint.is_empty() { "none" } else { &call.last_endpoint };
            let what = format_args!("holds up zlink_ctx_term: it {cause} (endpoint: {endpoint})");
            call.links.log(Level::Warn, what);
        });
        let monitors = self.residents.lock().monitors.len();
        if monitors > 0 {
            log!(Level::Warn, "monitors that hold up zlink_ctx_term, not being closed: {monitors}");
        }
        run_free_functions();
    }

    /// Plans the automatic limits, and applies them to every queue.
    pub fn replan(&self) {
        self.commons.ledger.lock().replan();
        self.for_each(|call| call.links.apply_plan());
        self.usage();
    }

    /// The state of all queues. The peaks are the highest that this has seen.
    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        self.for_each(|call| total.add(&call.links.usage()));
        let monitors = self.residents.lock().monitors.clone();
        monitors.iter().for_each(|monitor| total.add(&monitor.usage()));
        self.commons.ledger.lock().note_peaks(&total);
        total
    }

    pub fn reset_metrics(&self) {
        self.for_each(|call| call.links.counters.metrics = Metrics::default());
    }
}

impl Tender for Arc<Home> {
    fn tend(&self, raw: usize, cause: Cause) {
        if raw == Commons::PLANNER {
            return self.replan();
        }
        let Ok(socket) = Socket::from_raw(raw) else { return };
        socket.visit(|call| {
            let (station, state) = call.split();
            station.tend(state, cause);
        });
    }

    fn try_flush(&self, raw: usize) -> bool {
        let Ok(socket) = Socket::from_raw(raw) else { return true };
        let Some(call) = socket.try_lock() else { return false };
        if let Ok(mut call) = call
            && call.life != Life::Failed
        {
            call.links.flush_backstop();
            call.start_timeouts();
        }
        true
    }
}

impl Socket {
    /// Works on the socket in whatever state it is, and ends it if that ends its linger.
    fn visit(self, work: impl FnOnce(&mut Call)) {
        let Ok(mut call) = self.lock() else { return };
        work(&mut call);
        if call.is_closed && (call.life == Life::Failed || call.has_lingered()) {
            let home = Arc::clone(&call.home);
            drop(call);
            self.destroy(&home);
        }
    }

    fn destroy(self, home: &Home) {
        if let Ok(core) = self.0.remove() {
            // Termination may return, and count descriptors, as soon as it hears. It must hear
            // even if a failed socket panics again.
            _ = catch_unwind(AssertUnwindSafe(|| drop(core)));
            home.move_out(|residents| _ = residents.sockets.remove(&self.raw()));
        }
    }

    /// Frees the socket's addresses at once. What it has sent lingers in the background.
    pub fn close(self) -> Result<()> {
        let mut call = self.lock()?;
        if call.is_closed {
            return call.check_life();
        }
        if call.core().waiting_calls > 0 {
            return Err(error!(EBUSY, "another thread is in a call on this socket"));
        }
        call.home.residents.lock().open_sockets -= 1;
        call.is_closed = true;
        if call.life != Life::Failed {
            call.begin_linger();
        }
        call.stop_monitor();
        call.core().station.hand_back();
        drop(call);
        self.visit(|_| {});
        Ok(())
    }
}

impl State {
    fn begin_linger(&mut self) {
        self.life = Life::Closing;
        let linger = self.links.options().linger;
        self.linger_until = Time::now().after_ms(linger);
        self.links.read_letters();
        self.process_events();
        self.forget_unread();
        self.release_held_records();
        self.links.close_bindings(linger);
        if !self.holds_early_records() {
            self.links.close_dials(linger);
        }
        self.links.cap_linger(self.linger_until);
        self.process_events();
        self.requests = Default::default();
    }

    /// All at once, as each peer's end would otherwise search through every other's.
    fn forget_unread(&mut self) {
        (self.drain, self.reply_tokens, self.deliverable) = Default::default();
        for peer in 0..self.standings.len() {
            let standing = &mut self.standings[peer];
            (standing.heard, standing.listed, standing.reply_tokens) = (false, false, 0);
            if standing.ended {
                self.sift(peer);
            }
        }
    }

    /// A PAIR goes on dialling for the sake of what it queued before it had a peer.
    fn has_lingered(&mut self) -> bool {
        let over = Time::now() >= self.linger_until;
        if self.links.has_endpoints() && (over || !self.holds_early_records()) {
            self.links.close_dials(-1);
            self.links.cap_linger(self.linger_until);
        }
        self.drop_stranded_records();
        over || !self.links.has_endpoints() && !self.links.has_lanes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::{Ledger, LinkEvent};
    use crate::message::Message;
    use crate::options::{ContextOptions, SocketType};
    use crate::runtime::Reactor;
    use crate::socket::Submit;
    use crate::sys::memory::Memory;

    /// Runs `test` on a PAIR, which must then let its context end.
    fn with_pair(test: impl FnOnce(Socket)) {
        let (options, (reactor, thread)) = (ContextOptions::default(), Reactor::new().unwrap());
        let ledger = Arc::new(Mutex::new(Ledger::new(options.clone(), Memory::detect())));
        let home = Arc::new(Home::new(Commons::new(reactor, ledger), 1));
        let thread = thread.spawn(&options, Arc::clone(&home)).unwrap();
        test(home.open(Options::new(SocketType::Pair)).unwrap());
        let occupied = |residents: &mut Residents| !residents.sockets.is_empty();
        let patience = Duration::from_secs(10);
        let waited = home.emptied.wait_while_for(&mut home.residents.lock(), occupied, patience);
        assert!(!waited.timed_out());
        home.commons.reactor.stop();
        thread.join().unwrap();
    }

    #[test]
    fn d11_a_panic_while_lingering_ends_the_linger() {
        with_pair(|socket| {
            socket.connect("inproc://nobody").unwrap();
            let mut submit = Submit { wait: false, user_context: 0, id: 0 };
            socket.send(None, &mut [Message::empty()], &mut submit).unwrap();
            socket.close().unwrap();
            assert!(catch_unwind(AssertUnwindSafe(|| socket.visit(|_| panic!()))).is_err());
        });
    }

    #[test]
    fn d11_a_panic_as_a_call_leaves_fails_the_socket() {
        with_pair(|socket| {
            let no_such_peer = LinkEvent::Arrived(7);
            socket.lock().unwrap().links.events.push_back(no_such_peer);
            assert_eq!(socket.socket_type().unwrap_err().errno(), crate::error::errno::EIO);
            socket.close().unwrap();
        });
    }
}
