//! Atomics whose stores are late, as on real processors, and the kernel's barrier. shuttle's own
//! atomics are sequentially consistent, and would hide a missing barrier.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::ptr;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::time::Duration;

use parking_lot::lock_api;
use shuttle::rand::{Rng, thread_rng};
use shuttle::thread;

#[derive(Default)]
struct Memory {
    /// By address. A word that is not here has its first value.
    words: BTreeMap<usize, usize>,
    /// Each thread's stores that the others cannot see yet, oldest first.
    pending: BTreeMap<usize, VecDeque<(usize, usize)>>,
    /// The chance that a thread's oldest store lands at each of its steps.
    haste: f64,
}

// shuttle runs all of an execution's threads on one real thread.
std::thread_local!(static MEMORY: RefCell<Memory> = RefCell::default());

/// Starts an execution, in which even statics have their first values again.
pub fn reset() {
    let haste = [0.0, 0.05, 0.5][thread_rng().gen_range(0..3)];
    MEMORY.set(Memory { haste, ..Memory::default() });
}

impl Memory {
    fn own(&mut self) -> &mut VecDeque<(usize, usize)> {
        self.pending.entry(this_thread()).or_default()
    }

    fn land(&mut self, count: usize) {
        let count = count.min(self.own().len());
        let landed = Vec::from_iter(self.own().drain(..count));
        self.words.extend(landed);
    }

    fn read(&mut self, address: usize) -> Option<usize> {
        let own = self.own().iter().rfind(|store| store.0 == address).map(|store| store.1);
        own.or(self.words.get(&address).copied())
    }
}

/// Lets another thread run first.
fn step<R>(access: impl FnOnce(&mut Memory) -> R) -> R {
    thread::sleep(Duration::ZERO);
    MEMORY.with_borrow_mut(|memory| {
        memory.land(thread_rng().gen_bool(memory.haste).into());
        access(memory)
    })
}

pub fn fence() {
    step(|memory| memory.land(usize::MAX));
}

pub struct Atomic<T>(T);

pub type AtomicU8 = Atomic<u8>;
pub type AtomicU16 = Atomic<u16>;
pub type AtomicUsize = Atomic<usize>;

impl<T: Copy + PartialEq + Into<usize> + TryFrom<usize>> Atomic<T> {
    pub const fn new(first: T) -> Self {
        Self(first)
    }

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    fn read(&self, memory: &mut Memory) -> T {
        memory.read(self.address()).and_then(|word| word.try_into().ok()).unwrap_or(self.0)
    }

    pub fn load(&self, _: Ordering) -> T {
        step(|memory| self.read(memory))
    }

    pub fn store(&self, value: T, _: Ordering) {
        step(|memory| memory.own().push_back((self.address(), value.into())));
    }

    pub fn compare_exchange(&self, old: T, new: T, _: Ordering, _: Ordering) -> Result<T, T> {
        step(|memory| {
            memory.land(usize::MAX);
            let found = self.read(memory);
            if found != old {
                return Err(found);
            }
            memory.words.insert(self.address(), new.into());
            Ok(old)
        })
    }
}

pub mod barrier {
    pub fn is_available() -> bool {
        true
    }

    pub fn on_all_threads() {
        super::step(|memory| {
            memory.words.extend(std::mem::take(&mut memory.pending).into_values().flatten())
        });
    }
}

pub struct RawMutex(AtomicU8);

// SAFETY: only the thread that has changed the word from 0 holds it.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: Self = Self(AtomicU8::new(0));

    type GuardMarker = lock_api::GuardNoSend;

    fn lock(&self) {
        retry_until(|| self.try_lock());
    }

    fn try_lock(&self) -> bool {
        self.0.compare_exchange(0, 1, Acquire, Relaxed).is_ok()
    }

    fn is_locked(&self) -> bool {
        self.0.load(Relaxed) == 1
    }

    unsafe fn unlock(&self) {
        assert!(self.0.compare_exchange(1, 0, Release, Relaxed).is_ok());
    }
}

/// No store is late for ever, so those of a thread that is waited for land in the end.
pub fn retry_until(mut succeeds: impl FnMut() -> bool) {
    while !succeeds() {
        thread::yield_now();
        if thread_rng().gen_bool(0.2) {
            barrier::on_all_threads();
        }
    }
}

pub fn this_thread() -> usize {
    (usize::from(shuttle::current::me()) + 1) << 12
}

pub fn fork_epoch() -> u32 {
    0
}

#[derive(Clone, Copy)]
pub struct Instant;

impl Instant {
    pub fn now() -> Self {
        Self
    }

    pub fn elapsed(self) -> Duration {
        if thread_rng().gen_bool(0.3) { Duration::MAX } else { Duration::ZERO }
    }
}
