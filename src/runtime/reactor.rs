//! The context's one background thread. It does the I/O of sockets that no caller is polling.

use std::os::fd::{AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, mem};

use crossbeam_channel::{Receiver, Sender};
use foldhash::{HashMap, HashSet};
use mio::unix::SourceFd;
use mio::{Interest, Token};

use super::tuning::{EVENTS, FLUSH_DELAY, FLUSH_RETRY, TICK, TICK_MAX};
use super::{Activity, Deadlines};
use crate::message::run_free_functions;
use crate::options::ContextOptions;
use crate::sys::{self, Alarm, Events, Mutex, Poll, Registry, Time, Waker};

/// All that the reactor knows of sockets, each of which it names by a number.
pub trait EventHandler: Send + 'static {
    fn on_event(&self, socket: usize, cause: Cause);

    /// Writes gathered output. False if a caller is in the socket: waiting for a busy sender's
    /// lock would cost it far more than a retry does.
    fn try_flush(&self, socket: usize) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Readable,
    Deadline,
    /// The callers that were polling it have stopped.
    HandBack,
}

enum Command {
    Deadline(usize, Time),
    Flush(usize),
    Tick(usize, Arc<Activity>),
    Stop,
}

/// Commands and the alarm: the loop looks at both on every pass. No socket has this number.
const OWN: Token = Token(0);

/// Commands that are not urgent wake the reactor once there are this many.
const COMMANDS_MAX: usize = 1024;

/// How long before the alarm callers begin to move it on.
const PUT_OFF_NS: u64 = FLUSH_DELAY.as_nanos() as u64;

/// The handle through which other threads command the reactor.
pub struct Reactor {
    commands: Sender<Command>,
    waker: Waker,
    registry: Registry,
    alarm: Alarm,
    flushes: Mutex<Flushes>,
    /// When a caller may next try [`Self::put_off_flushes`]. It only saves work, so it is Relaxed.
    put_off_at: AtomicU64,
    /// The time by which it is sure to look at its commands again.
    wakes_at: AtomicU64,
}

struct Flushes {
    due: Time,
    sockets: Vec<Flush>,
}

struct Flush {
    socket: usize,
    /// The delay that it asked for.
    delay: Duration,
    unless: Option<Arc<SelfFlush>>,
}

impl Flush {
    fn is_needless(&self, now: Time) -> bool {
        self.unless.as_ref().is_some_and(|callers| callers.is_recent(now))
    }
}

/// When a socket's caller last did all that the reactor's flush would do. While that is recent,
/// the next batch is young and will likely go the same way, so the reactor leaves the socket's lock
/// alone. A stale value costs only a needless visit, so the accesses are Relaxed.
#[derive(Default)]
pub struct SelfFlush(AtomicU64);

impl SelfFlush {
    #[inline]
    pub fn record(&self, at: Time) {
        self.0.store(at.0, Ordering::Relaxed);
    }

    fn is_recent(&self, now: Time) -> bool {
        now < Time(self.0.load(Ordering::Relaxed)) + FLUSH_DELAY
    }
}

/// The reactor thread's own state, before it starts.
pub struct ReactorLoop {
    reactor: Arc<Reactor>,
    poll: Poll,
    commands: Receiver<Command>,
    deadlines: Deadlines<usize>,
    /// Muted sockets, by the address of the `Activity` that keeps them muted.
    muted: HashMap<usize, MutedSockets>,
    next_tick: Time,
    tick_interval: Duration,
}

struct MutedSockets {
    activity: Arc<Activity>,
    sockets: HashSet<usize>,
}

impl Reactor {
    pub fn new() -> io::Result<(Arc<Self>, ReactorLoop)> {
        let (poll, alarm) = (Poll::new()?, Alarm::new()?);
        let registry = poll.registry().try_clone()?;
        registry.register(&mut SourceFd(&alarm.as_raw_fd()), OWN, Interest::READABLE)?;
        let (sender, commands) = crossbeam_channel::unbounded();
        let flushes = Mutex::new(Flushes { due: Time::NEVER, sockets: Vec::new() });
        let waker = Waker::new(&registry, OWN)?;
        let reactor = Arc::new(Self {
            commands: sender,
            waker,
            registry,
            alarm,
            flushes,
            put_off_at: AtomicU64::new(u64::MAX),
            wakes_at: AtomicU64::new(0),
        });
        let state = ReactorLoop {
            reactor: Arc::clone(&reactor),
            poll,
            commands,
            deadlines: Deadlines::default(),
            muted: HashMap::default(),
            next_tick: Time::NEVER,
            tick_interval: TICK,
        };
        Ok((reactor, state))
    }

    pub fn watch(&self, socket: usize, fd: RawFd) -> io::Result<()> {
        self.registry.register(&mut SourceFd(&fd), Token(socket), Interest::READABLE)
    }

    /// A poll descriptor is never writable, so that interest mutes it. Adding a large nested poll
    /// again would cost a millisecond. Unmuting reports whatever is ready by then.
    pub fn mute(&self, socket: usize, fd: RawFd, muted: bool) {
        let interest = if muted { Interest::WRITABLE } else { Interest::READABLE };
        // Changing an entry that exists allocates nothing, and so cannot fail.
        _ = self.registry.reregister(&mut SourceFd(&fd), Token(socket), interest);
    }

    pub fn forget(&self, socket: usize, fd: RawFd) {
        _ = self.registry.deregister(&mut SourceFd(&fd));
        self.schedule(socket, Time::NEVER);
    }

    /// Replaces the socket's deadline.
    pub fn schedule(&self, socket: usize, due: Time) {
        self.send(Command::Deadline(socket, due), due);
    }

    /// Has the reactor take the socket over once `activity` stops.
    pub fn tick(&self, socket: usize, activity: Arc<Activity>) {
        self.send(Command::Tick(socket, activity), Time::now() + TICK_MAX);
    }

    pub fn flush_now(&self, socket: usize) {
        self.send(Command::Flush(socket), Time::ZERO);
    }

    /// Has the socket flushed within `delay`, without waking the reactor before then.
    pub fn flush_in(&self, socket: usize, delay: Duration) {
        self.add_flush(Flush { socket, delay, unless: None });
    }

    /// Has the socket flushed at the first tick that finds its callers no longer doing it.
    pub fn flush_after(&self, socket: usize, callers: Arc<SelfFlush>) {
        self.add_flush(Flush { socket, delay: TICK, unless: Some(callers) });
    }

    fn add_flush(&self, flush: Flush) {
        let (mut flushes, due) = (self.flushes.lock(), Time::now() + flush.delay);
        if due < flushes.due && self.alarm.set(due).is_err() {
            return self.flush_now(flush.socket);
        }
        flushes.due = flushes.due.min(due);
        if flush.unless.is_some() {
            self.put_off_at.store(flushes.due.0.saturating_sub(PUT_OFF_NS), Ordering::Relaxed);
        }
        flushes.sockets.push(flush);
    }

    /// A caller has just flushed. If the alarm is about to wake the reactor only to find that every
    /// socket has just been flushed, the caller postpones it. That costs less than being preempted.
    #[inline]
    pub fn put_off_flushes(&self, now: Time) {
        if now.0 >= self.put_off_at.load(Ordering::Relaxed) {
            self.move_alarm(now);
        }
    }

    #[inline(never)]
    fn move_alarm(&self, now: Time) {
        let (mut flushes, due) = (self.flushes.lock(), now + TICK);
        let is_moved = (now..due).contains(&flushes.due)
            && flushes.sockets.iter().all(|flush| flush.is_needless(now))
            && self.alarm.set(due).is_ok();
        if is_moved {
            flushes.due = due;
        }
        self.put_off_at
            .store(if is_moved { due.0 - PUT_OFF_NS } else { u64::MAX }, Ordering::Relaxed);
    }

    pub fn stop(&self) {
        self.send(Command::Stop, Time::ZERO);
    }

    /// Wakes the reactor unless it will see the command by `due` anyway.
    fn send(&self, command: Command, due: Time) {
        // After `stop` no socket is left, so a lost command does no harm.
        _ = self.commands.send(command);
        // Pairs with the fence in `prepare`: either it sees the command, or we see when it wakes.
        fence(Ordering::SeqCst);
        let wakes_at = Time(self.wakes_at.load(Ordering::Relaxed));
        if due < wakes_at || self.commands.len() >= COMMANDS_MAX {
            _ = self.waker.wake();
        }
    }
}

impl ReactorLoop {
    pub fn spawn(
        self,
        options: &ContextOptions,
        handler: impl EventHandler,
    ) -> io::Result<JoinHandle<()>> {
        let prefix = options.thread_name_prefix.split(|&byte| byte == 0).next().unwrap_or_default();
        let name = match String::from_utf8_lossy(prefix) {
            prefix if prefix.is_empty() => "zlink-reactor".into(),
            prefix => format!("{prefix}/zlink"),
        };
        let (policy, priority) = (options.thread_sched_policy, options.thread_priority);
        let cpus = options.thread_cpus.clone();
        sys::spawn(name, move || {
            sys::schedule_this_thread(policy, priority, cpus);
            self.run(&Guarded(handler));
        })
    }

    fn run(mut self, handler: &impl EventHandler) {
        let mut events = Events::with_capacity(EVENTS);
        while let Some(due) = self.prepare(handler) {
            self.wait_and_dispatch(due, &mut events, handler);
        }
    }

    /// Runs the commands, and says how long the next wait may last. `None` when it is told to stop.
    pub fn prepare(&mut self, handler: &impl EventHandler) -> Option<Time> {
        while let Ok(command) = self.commands.try_recv() {
            match command {
                Command::Deadline(socket, due) => self.deadlines.set(socket, due),
                Command::Flush(socket) => self.flush(socket, FLUSH_RETRY, handler),
                Command::Tick(socket, activity) => self.start_ticking(socket, activity),
                Command::Stop => return None,
            }
        }
        let due = self.deadlines.earliest().min(self.next_tick);
        self.reactor.wakes_at.store(due.0, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        Some(if self.commands.is_empty() { due } else { Time::ZERO })
    }

    pub fn wait_and_dispatch(
        &mut self,
        due: Time,
        events: &mut Events,
        handler: &impl EventHandler,
    ) {
        // Only a signal can fail it, and leaves `events` empty.
        _ = self.poll.poll(events, due.timeout(Time::now()));
        self.reactor.wakes_at.store(0, Ordering::Relaxed);
        for event in events.iter().filter(|event| event.token() != OWN) {
            handler.on_event(event.token().0, Cause::Readable);
        }
        let now = Time::now();
        for flush in self.flushes_due(now) {
            if flush.is_needless(now) {
                self.reactor.add_flush(flush);
            } else {
                self.flush(flush.socket, (flush.delay * 2).min(TICK), handler);
            }
        }
        while let Some(socket) = self.deadlines.pop_due(now) {
            handler.on_event(socket, Cause::Deadline);
        }
        if now >= self.next_tick {
            self.tick(now, handler);
        }
    }

    fn flush(&self, socket: usize, retry: Duration, handler: &impl EventHandler) {
        if !handler.try_flush(socket) {
            self.reactor.flush_in(socket, retry);
        }
    }

    fn flushes_due(&self, now: Time) -> Vec<Flush> {
        let mut flushes = self.reactor.flushes.lock();
        if flushes.due > now {
            return Vec::new();
        }
        flushes.due = Time::NEVER;
        mem::take(&mut flushes.sockets)
    }

    fn start_ticking(&mut self, socket: usize, activity: Arc<Activity>) {
        self.next_tick = self.next_tick.min(Time::now() + TICK);
        self.tick_interval = TICK;
        let key = Arc::as_ptr(&activity).addr();
        let fresh = || MutedSockets { activity, sockets: HashSet::default() };
        self.muted.entry(key).or_insert_with(fresh).sockets.insert(socket);
    }

    fn tick(&mut self, now: Time, handler: &impl EventHandler) {
        self.muted.retain(|_, group| {
            let is_active = !group.activity.has_lapsed(now, group.sockets.len());
            if !is_active {
                group.sockets.iter().for_each(|&socket| handler.on_event(socket, Cause::HandBack));
            }
            is_active
        });
        self.next_tick = if self.muted.is_empty() { Time::NEVER } else { now + self.tick_interval };
        self.tick_interval = (self.tick_interval + TICK / 4).min(TICK_MAX);
    }
}

/// A socket that panics marks itself as failed while it unwinds, and the others go on.
struct Guarded<T>(T);

fn guarded<R>(work: impl FnOnce() -> R) -> Option<R> {
    let result = catch_unwind(AssertUnwindSafe(work));
    run_free_functions();
    result.ok()
}

impl<T: EventHandler> EventHandler for Guarded<T> {
    fn on_event(&self, socket: usize, cause: Cause) {
        guarded(|| self.0.on_event(socket, cause));
    }

    fn try_flush(&self, socket: usize) -> bool {
        guarded(|| self.0.try_flush(socket)).unwrap_or(true)
    }
}
