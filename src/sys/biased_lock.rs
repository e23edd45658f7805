//! A mutex that costs no atomic instruction while one thread alone keeps taking it.
//!
//! Locking and unlocking the ordinary mutex is half the cost of a small send or receive. So a
//! thread that has taken it many times in a row gets the *bias*. It then locks by noting in its own
//! [`ThreadRecord`] that it is inside, and checking that it still has the bias. Any other thread
//! takes the ordinary mutex, revokes the bias, and waits until that thread is outside.
//!
//! Each side stores and then loads, so they need a full barrier between the two. The revoking thread
//! pays for both: it waits for the other to acknowledge, or has the kernel run a barrier on it.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;
use std::time::Duration;

use parking_lot::lock_api::{self, RawMutex as _};

use super::hint::{rarely, unlikely};
use super::primitives::{
    AtomicU8, AtomicU16, AtomicUsize, Instant, RawMutex, barrier, fork_epoch, retry_until,
    this_thread,
};

pub type BiasedMutex<T> = lock_api::Mutex<RawBiasedMutex, T>;
pub type BiasedGuard<'a, T> = lock_api::MutexGuard<'a, RawBiasedMutex, T>;

/// Locks in a row that earn the bias. They take several times as long as the kernel's barrier,
/// which interrupts the host's running threads and so has to be rare. A debug build gives it
/// almost at once, so that tests of a few messages also lock by bias.
const STREAK: u16 = if cfg!(debug_assertions) { 8 } else { 8192 };
/// A thread that is still calling comes back within this many spins, about two microseconds.
const ACKNOWLEDGE_SPINS: u32 = 100;
/// A thread that only tried the lock is the reactor, come for one write. Others spin for this long
/// while it has the lock, since parking would cost a sender several times the write.
const VISIT: Duration = Duration::from_micros(50);
/// Stands for such a thread in `last_thread`.
const VISITOR: u16 = 0;

/// What other threads may read of a thread that has a bias. When the thread exits, its record and
/// its biases pass to the next thread that claims one.
#[repr(align(64))]
struct ThreadRecord {
    /// From [`this_thread`], or 0 if the record is free.
    thread: AtomicUsize,
    /// The address of the mutex that it holds by bias, or 0. Only that thread writes it.
    inside: AtomicUsize,
}

/// Indexes [`RECORDS`], which keeps a mutex within eight bytes.
type RecordId = u8;

/// A record that no thread claims. Threads beyond the other 255 get no bias.
const NOBODY: RecordId = 0;

static RECORDS: [ThreadRecord; 256] =
    [const { ThreadRecord { thread: AtomicUsize::new(0), inside: AtomicUsize::new(0) } }; 256];

#[inline(always)]
fn record(id: RecordId) -> &'static ThreadRecord {
    &RECORDS[usize::from(id)]
}

#[inline(always)]
fn belongs_to(id: RecordId, thread: usize) -> bool {
    record(id).thread.load(Relaxed) == thread
}

struct Claim(RecordId);

impl Claim {
    fn new() -> Self {
        // Acquire pairs with the Release in `drop`, as the record brings its biases along.
        let claim = |&id: &RecordId| {
            record(id).thread.compare_exchange(0, this_thread(), Acquire, Relaxed).is_ok()
        };
        Self((NOBODY + 1..=RecordId::MAX).find(claim).unwrap_or(NOBODY))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        record(self.0).thread.store(0, Release);
    }
}

thread_local!(static CLAIM: Claim = Claim::new());

pub struct RawBiasedMutex {
    inner: RawMutex,
    /// The thread that has the bias. It changes only under `inner`, as does the streak.
    owner: AtomicU8,
    /// The thread that holds the mutex by bias; nobody if it is held through `inner`.
    holder: AtomicU8,
    /// The thread whose bias is being revoked. It acknowledges by making this nobody.
    revoking: AtomicU8,
    /// A hash of the thread that has the streak. Two that collide only share their streak.
    last_thread: AtomicU16,
    streak: AtomicU16,
}

// SAFETY: a thread holds it through `inner`, having revoked any other thread's bias and seen that
// thread outside, or by a bias that nobody has revoked. See `lock_by_bias` and `revoke`.
unsafe impl lock_api::RawMutex for RawBiasedMutex {
    const INIT: Self = Self {
        inner: RawMutex::INIT,
        owner: AtomicU8::new(NOBODY),
        holder: AtomicU8::new(NOBODY),
        revoking: AtomicU8::new(NOBODY),
        last_thread: AtomicU16::new(0),
        streak: AtomicU16::new(0),
    };

    type GuardMarker = lock_api::GuardNoSend;

    #[inline(always)]
    fn lock(&self) {
        let thread = this_thread();
        if !self.lock_by_bias(thread) {
            rarely(|| self.lock_inner(thread));
        }
    }

    fn try_lock(&self) -> bool {
        let thread = this_thread();
        self.lock_by_bias(thread) || self.try_lock_inner(thread)
    }

    #[inline(always)]
    unsafe fn unlock(&self) {
        match self.holder.load(Relaxed) {
            // SAFETY: the caller holds this mutex, and not by bias.
            NOBODY => unsafe {
                unlikely();
                self.inner.unlock();
            },
            // Release pairs with the Acquire in `is_inside`.
            holder => record(holder).inside.store(0, Release),
        }
    }
}

impl RawBiasedMutex {
    #[inline(always)]
    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    #[cfg(test)]
    pub fn is_biased_to_caller(&self) -> bool {
        belongs_to(self.owner.load(Relaxed), this_thread())
    }

    fn is_inside(&self, owner: RecordId) -> bool {
        record(owner).inside.load(Acquire) == self.address()
    }

    #[inline(always)]
    fn lock_by_bias(&self, thread: usize) -> bool {
        let owner = self.owner.load(Relaxed);
        let inside = &record(owner).inside;
        // An owner that holds another mutex by bias comes through `inner`.
        if !belongs_to(owner, thread) || inside.load(Relaxed) != 0 {
            return false;
        }
        inside.store(self.address(), Relaxed);
        // `revoke` makes this a full barrier: either it sees us inside, or we see that it has come.
        compiler_fence(SeqCst);
        if self.owner.load(Relaxed) != owner {
            inside.store(0, Release);
            return false;
        }
        self.holder.store(owner, Relaxed);
        true
    }

    #[inline(never)]
    fn lock_inner(&self, thread: usize) {
        let revoking = self.revoking.load(Relaxed);
        if belongs_to(revoking, thread) {
            _ = self.revoking.compare_exchange(revoking, NOBODY, AcqRel, Relaxed);
        }
        if self.last_thread.load(Relaxed) == VISITOR {
            self.outwait_visitor();
        }
        self.inner.lock();
        let owner = self.owner.load(Relaxed);
        if owner != NOBODY {
            self.revoke(owner, thread);
            retry_until(|| !self.is_inside(owner));
        }
        self.note_locked(thread);
    }

    fn try_lock_inner(&self, thread: usize) -> bool {
        if !self.inner.try_lock() {
            return false;
        }
        self.last_thread.store(VISITOR, Relaxed);
        let owner = self.owner.load(Relaxed);
        if owner != NOBODY && !self.try_exclude(owner, thread) {
            // SAFETY: it has just been locked.
            unsafe { self.inner.unlock() };
            return false;
        }
        self.holder.store(NOBODY, Relaxed);
        true
    }

    #[cold]
    fn outwait_visitor(&self) {
        let is_visited = || self.inner.is_locked() && self.last_thread.load(Relaxed) == VISITOR;
        let start = is_visited().then(Instant::now);
        while is_visited() && start.is_some_and(|start| start.elapsed() < VISIT) {
            std::hint::spin_loop();
        }
    }

    /// Whether the owner is outside, and will stay there for as long as `thread` holds `inner`.
    fn try_exclude(&self, owner: RecordId, thread: usize) -> bool {
        if self.is_inside(owner) {
            return false;
        }
        self.revoke(owner, thread);
        let is_inside = self.is_inside(owner);
        if is_inside {
            // It must keep the bias, or the next thread would not wait for it.
            self.owner.store(owner, Relaxed);
        }
        !is_inside
    }

    /// Afterwards no thread but `thread` can lock by bias, and [`Self::is_inside`] tells whether the
    /// owner has.
    #[cold]
    fn revoke(&self, owner: RecordId, thread: usize) {
        if belongs_to(owner, thread) {
            return;
        }
        self.owner.store(NOBODY, Relaxed);
        // This Release and the Acquire below pair with the exchange in `lock_inner`.
        self.revoking.store(owner, Release);
        let is_acknowledged = (0..ACKNOWLEDGE_SPINS).any(|_| {
            std::hint::spin_loop();
            self.revoking.load(Acquire) == NOBODY
        });
        if !is_acknowledged {
            barrier::on_all_threads();
            self.revoking.store(NOBODY, Relaxed);
        }
    }

    /// `inner` is held, and no other thread has the bias.
    #[inline(always)]
    fn note_locked(&self, thread: usize) {
        self.holder.store(NOBODY, Relaxed);
        // Threads differ above the page offset.
        let hash = (thread >> 11) as u16 | 1;
        let is_same = self.last_thread.load(Relaxed) == hash;
        let streak = if is_same { self.streak.load(Relaxed) + 1 } else { 0 };
        self.last_thread.store(hash, Relaxed);
        self.streak.store(streak % STREAK, Relaxed);
        if streak == STREAK {
            self.take_bias();
        }
    }

    #[cold]
    fn take_bias(&self) {
        // A forked child has the records of threads that are gone.
        if fork_epoch() == 0 && barrier::is_available() {
            self.owner.store(CLAIM.try_with(|claim| claim.0).unwrap_or(NOBODY), Relaxed);
        }
    }
}
