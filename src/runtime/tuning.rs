//! The constants of the waiting and writing rules. `docs/architecture.md` explains the rules.

use std::time::Duration;

/// How long a waiter polls before it sleeps: about two loopback round trips, and less than
/// sleeping and being woken costs both sides.
pub const SPIN: Duration = Duration::from_micros(25);
/// Each spin that succeeds in that time adds the first of these to a credit, up to the second. A
/// later spin may go on longer by that credit. A peer that is briefly preempted would otherwise
/// send both sides to sleep, and the scheduler then tends to wake them on one core and keep them
/// there.
pub const SPIN_EARNED_NS: u64 = 5_000;
pub const SPIN_CREDIT_MAX_NS: u64 = 200_000;
/// About what one core copies, when the bytes are too many for its own cache.
pub const COPIED_BYTES_PER_NS: u64 = 16;
/// After a miss, polling is skipped for 1, 3, 7 ... waits up to this many. Without it, a peer on
/// the same core cannot run while we poll for its answer.
pub const SPIN_SKIP_MAX: u8 = 255;
/// A poll that was extended for shared messages backs off from here, and a hit takes back only one
/// step. More receivers than cores would otherwise keep the sender and each other from running.
pub const EXTENDED_SKIP_MIN: u8 = 3;
/// A waiter that polls shared rings asks the kernel about its other connections this often.
pub const KERNEL_POLL_GAP: Duration = Duration::from_micros(4);
/// An inproc receiver that looks after every message keeps taking the queue's cache lines from a
/// streaming sender, which slows both threefold. So after a batch it waits this long before it
/// looks.
pub const BATCHING: Duration = Duration::from_micros(10);
/// The most parked callers that one thread wakes as it leaves a socket. They wake the rest.
pub const WAKEUPS: usize = 4;
/// A thread whose next `zlink_call` follows within this is back sooner than it could wake another.
pub const PROMPT: Duration = Duration::from_micros(4);
/// Each such call earns it a point, and each later one loses it the first of these. With the second
/// it is trusted to come back. One that then does not delays the other callers by a [`TICK`] or
/// two, which is about what 64 prompt calls have saved them.
pub const LATE_PENALTY: u8 = 64;
pub const PROMPT_SCORE: u8 = 128;
/// After this many batches in a row from one thread, that thread may poll with the lock held.
pub const SOLO_BATCHES: u8 = 32;
/// So may any receiver once nothing has been sent for this long. A sender that comes after all
/// waits for that one poll to end.
pub const NOT_SENDING: Duration = Duration::from_secs(1);

/// A sender that has been quiet for this long is not streaming, so its message goes out at once.
pub const QUIET: Duration = Duration::from_micros(20);
/// A write to a shared ring whose reader is awake needs no system call, so there it is this long.
pub const RING_QUIET: Duration = Duration::from_micros(1);
/// And this many messages in a row go out at once before the sender counts as streaming.
pub const RING_BURST: u8 = 16;
/// How often the reactor is woken for gathered output, for each direct write. Waking it ends a
/// short burst soonest, but halves the rate of a long one.
pub const FLUSH_WAKES: u8 = 4;
/// After that, the reactor flushes on a timer. The delay doubles up to [`TICK`] while it keeps
/// finding that the sender has flushed by itself, since each wake-up costs the sender a preemption.
pub const FLUSH_DELAY: Duration = Duration::from_micros(200);
/// Writing to this many connections takes about as long as [`FLUSH_DELAY`].
pub const MANY_BATCHES: usize = 32;
/// A sender whose records come closer together than this is faster than a write for each.
pub const FAST_SENDER_GAP: Duration = Duration::from_micros(2);
/// After such a write, a fast sender may fill batches for this many times as long, up to a limit.
pub const FILL_FACTOR: u32 = 3;
pub const FILL_MAX: Duration = Duration::from_millis(100);
/// How soon the reactor tries again if it was woken to flush and found the sender still sending.
pub const FLUSH_RETRY: Duration = Duration::from_micros(25);

/// How often the reactor checks that callers still take the turns of a socket that it has muted.
pub const TICK: Duration = Duration::from_millis(1);
/// While they all do, it checks less and less often, down to this. On a machine with no
/// spare core each check delays a message, and those would be the slowest hundredth.
pub const TICK_MAX: Duration = Duration::from_millis(4);
/// Callers that come back within this keep their socket muted between calls. For rarer ones,
/// unmuting each time is cheaper than the tick.
pub const HOT: Duration = Duration::from_micros(300);
/// A poller's thread is allowed this long for each source that it is about to serve or to sleep
/// on, up to the most. That must cover a round on a shared core. Otherwise the reactor takes a
/// thousand sockets over and reads them all, which makes the next round as long again.
pub const ABSENCE: Duration = Duration::from_micros(100);
pub const ABSENCE_MAX: Duration = Duration::from_millis(300);
/// After that, the reactor waits this long for each socket that it would take over, up to the most.
pub const SERVING: Duration = Duration::from_micros(30);
pub const SERVING_MAX: Duration = Duration::from_millis(50);
/// A poller with this many sources finds each out of the cache, so it fetches them ahead.
pub const UNCACHED_SOURCES: usize = 128;
/// Moving a connection out of its socket's epoll and back costs about as much as this many events save.
pub const DIRECT_PAYS_AFTER: u8 = 4;
/// After a stay that did not pay, the next move is put off for 1, 3, 7 ... events, up to this many.
pub const DIRECT_DELAY_MAX: u8 = 127;

/// Readiness events taken from the kernel at once: few enough that a connection is still in the
/// cache when its answer is written.
pub const EVENTS: usize = 64;
