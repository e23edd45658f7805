//! A context's sockets: how they are made, served by the reactor, and waited for.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::guard::{Core, SocketGuard};
use super::observe::metrics::{self, Figures, Gauge, Labels, MetricSet};
use super::state::{State, StateParts};
use super::{Monitor, Socket, close};
use crate::error;
use crate::error::Result;
use crate::link::{ContextShared, Links, Usage};
use crate::message::run_free_functions;
use crate::options::Options;
use crate::runtime::log::{Level, log};
use crate::runtime::{Cause, DriverGuard, EventHandler, IoDriver};
use crate::sys::{self, Condvar, Mutex};

/// A termination that has waited this long logs what it is waiting for.
const STALL: Duration = Duration::from_secs(1);

pub struct SocketRegistry {
    shared: Arc<ContextShared>,
    capacity: usize,
    /// Taken under a socket's lock, so no socket's lock is taken under it.
    members: Mutex<Members>,
    emptied: Condvar,
    /// The counters of all its sockets, past and present, as far as they have been collected.
    metrics: Mutex<MetricSet>,
}

#[derive(Default)]
struct Members {
    /// Lingering ones too.
    sockets: HashSet<usize>,
    open_sockets: usize,
    monitors: Vec<Arc<Monitor>>,
}

impl SocketRegistry {
    pub fn new(shared: ContextShared, capacity: usize) -> Self {
        let (members, emptied, metrics) = Default::default();
        Self { shared: Arc::new(shared), capacity, members, emptied, metrics }
    }

    pub fn shared(&self) -> &Arc<ContextShared> {
        &self.shared
    }

    pub fn open(self: &Arc<Self>, options: Options) -> Result<Socket> {
        let make = |raw| {
            let (driver, registry, notifier) = IoDriver::new(raw, Arc::clone(&self.shared.reactor))
                .map_err(|error| error::Error::from(error).during("cannot create a socket"))?;
            self.add_member(|members| {
                if members.open_sockets >= self.capacity {
                    return Err(error!(EMFILE, "ZLINK_MAX_SOCKETS ({}) are open", self.capacity));
                }
                members.open_sockets += 1;
                members.sockets.insert(raw);
                Ok(())
            })?;
            let settings = super::pattern::link_settings(options.socket_type);
            let mut links =
                Links::new(raw, options, settings, Arc::clone(&self.shared), registry, notifier);
            links.apply_plan();
            let state = State::new(links, Arc::clone(self));
            Ok(Box::new(Core::new(driver, state)))
        };
        sys::at_exit(close::write_before_exit);
        Socket::create(make)
    }

    fn add_member(&self, enter: impl FnOnce(&mut Members) -> Result<()>) -> Result<()> {
        let mut members = self.members.lock();
        if self.shared.is_terminated() {
            return Err(error!(ETERM, "the context has been shut down"));
        }
        enter(&mut members)
    }

    fn remove_member(&self, leave: impl FnOnce(&mut Members)) {
        leave(&mut self.members.lock());
        self.emptied.notify_all();
    }

    /// A socket that only lingers leaves its place to another.
    pub(super) fn note_closed(&self) {
        self.members.lock().open_sockets -= 1;
    }

    pub(super) fn remove_socket(&self, socket: Socket) {
        self.remove_member(|members| _ = members.sockets.remove(&socket.raw()));
    }

    pub(super) fn add_monitor(&self, monitor: &Arc<Monitor>) -> Result<()> {
        self.add_member(|members| {
            members.monitors.push(Arc::clone(monitor));
            Ok(())
        })
    }

    pub(super) fn remove_monitor(&self, monitor: &Monitor) {
        self.remove_member(|members| {
            members.monitors.retain(|other| !std::ptr::eq(&**other, monitor))
        });
    }

    fn for_each(&self, mut visit: impl FnMut(&mut SocketGuard)) {
        let sockets: Vec<_> = self.members.lock().sockets.iter().copied().collect();
        for socket in sockets.into_iter().filter_map(|raw| Socket::from_raw(raw).ok()) {
            close::visit(socket, &mut visit);
        }
    }

    /// Fails every call on every socket and monitor, those that are waiting too.
    pub fn shut_down(&self) {
        self.shared.terminate();
        self.for_each(|guard| guard.parts().life.terminate());
        let monitors = self.members.lock().monitors.clone();
        monitors.iter().for_each(|monitor| monitor.wake());
    }

    /// Waits until every socket and monitor is closed, and every linger is over.
    pub fn wait_until_empty(&self) {
        let occupied =
            |members: &mut Members| !members.sockets.is_empty() || !members.monitors.is_empty();
        if !self.emptied.wait_while_for(&mut self.members.lock(), occupied, STALL) {
            self.log_what_remains();
        }
        self.emptied.wait_while(&mut self.members.lock(), occupied);
    }

    fn log_what_remains(&self) {
        self.for_each(|guard| {
            let cause = match guard.life().is_closed() {
                true => "still has records to deliver within its ZLINK_OPT_LINGER",
                false => "has not been closed",
            };
            let StateParts { links, last_endpoint, .. } = guard.parts();
            let endpoint = Some(last_endpoint.text()).filter(|it| !it.is_empty()).unwrap_or("none");
            links.log(
                Level::Warn,
                format_args!("holds up zlink_ctx_term: it {cause} (endpoint: {endpoint})"),
            );
        });
        let monitors = self.members.lock().monitors.len();
        if monitors > 0 {
            log!(Level::Warn, "monitors that hold up zlink_ctx_term, not being closed: {monitors}");
        }
        run_free_functions();
    }

    /// Plans the automatic limits, and applies them to every queue.
    pub fn replan(&self) {
        self.shared.budget.lock().replan();
        self.for_each(|guard| guard.links_mut().apply_plan());
        self.usage();
    }

    /// The state of all queues. The peaks are the highest that this has seen.
    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        self.for_each(|guard| total.add(&guard.links_mut().usage()));
        let monitors = self.members.lock().monitors.clone();
        monitors.iter().for_each(|monitor| total.add(&monitor.usage()));
        self.shared.budget.lock().note_peaks(&total);
        total
    }

    pub(super) fn collect_metrics(&self, state: &mut State) -> (Labels, Figures<Gauge>) {
        let figures = metrics::measure(state);
        self.metrics.lock().collect(state, figures)
    }

    /// The metrics of all the sockets that there have been. It locks one socket at a time.
    pub fn metrics(&self) -> MetricSet {
        let mut gauges = Vec::new();
        self.for_each(|guard| {
            if !guard.life().has_failed() {
                gauges.push(self.collect_metrics(guard));
            }
        });
        let mut set = self.metrics.lock().clone();
        gauges.into_iter().for_each(|(labels, gauges)| set.add_gauges(labels, &gauges));
        set
    }

    pub fn reset_metrics(&self) {
        self.for_each(|guard| guard.links_mut().reset_metrics());
    }
}

impl EventHandler for Arc<SocketRegistry> {
    fn on_event(&self, raw: usize, cause: Cause) {
        if raw == ContextShared::PLANNER {
            return self.replan();
        }
        let Ok(socket) = Socket::from_raw(raw) else { return };
        close::visit(socket, |guard| {
            let (driver, state) = guard.split();
            driver.on_event(state, cause);
        });
    }

    fn try_flush(&self, raw: usize) -> bool {
        let Ok(socket) = Socket::from_raw(raw) else { return true };
        let Some(guard) = socket.try_lock() else { return false };
        if let Ok(mut guard) = guard
            && !guard.life().has_failed()
        {
            guard.links_mut().flush_backstop();
            guard.parts().requester.start_timeouts();
        }
        true
    }
}

#[cfg(test)]
impl SocketRegistry {
    /// Runs `test` on new sockets of these types. It closes them, and their context must then end.
    pub(super) fn with_sockets<const N: usize>(
        types: [crate::options::SocketType; N],
        test: impl FnOnce([Socket; N]),
    ) {
        use crate::{
            link::HwmBudget, options::ContextOptions, runtime::Reactor, sys::memory::Memory,
        };
        let (options, (reactor, thread)) = (ContextOptions::default(), Reactor::new().unwrap());
        let budget = Arc::new(Mutex::new(HwmBudget::new(options.clone(), Memory::detect())));
        let registry = Arc::new(Self::new(ContextShared::new(reactor, budget), N));
        let thread = thread.spawn(&options, Arc::clone(&registry)).unwrap();
        test(types.map(|socket_type| registry.open(Options::new(socket_type)).unwrap()));
        let occupied = |members: &mut Members| !members.sockets.is_empty();
        let patience = Duration::from_secs(10);
        let waited =
            registry.emptied.wait_while_for(&mut registry.members.lock(), occupied, patience);
        assert!(waited);
        registry.shared.reactor.stop();
        thread.join().unwrap();
    }
}
