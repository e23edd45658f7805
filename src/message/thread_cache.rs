//! Finding the calling thread's [`Cache`].
//!
//! A shared library reaches a thread-local through a call, which costs more than all the rest of
//! making a small message. So the caches lie in a table that is indexed by a hash of the thread. A
//! thread whose slot another has taken uses a thread-local cache instead.

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::recycling::{Cache, is_recycling_on};
use crate::sys::{count_forks, this_thread};

const SLOTS: usize = 256;

#[repr(C, align(2048))]
struct Slot {
    /// From [`this_thread`], or 0 if the slot is free.
    thread: AtomicUsize,
    /// Initialised while a thread has the slot.
    cache: UnsafeCell<MaybeUninit<Cache>>,
}

// SAFETY: only the thread that has claimed a slot touches its cache.
unsafe impl Sync for Slot {}

/// All zero, so a slot takes memory only once it is used. A forked child never uses the slots that
/// were taken at the fork, since its threads have new numbers.
static TABLE: [Slot; SLOTS] =
    [const { Slot { thread: AtomicUsize::new(0), cache: UnsafeCell::new(MaybeUninit::zeroed()) } };
        SLOTS];

/// Empties the thread's caches as it exits. They have no destructor of their own, which would cost
/// a check on every use.
struct Cleaner;

thread_local! {
    static OUTSIDE_TABLE: UnsafeCell<ManuallyDrop<Cache>> =
        const { UnsafeCell::new(ManuallyDrop::new(Cache::EMPTY)) };
    static CLEANER: Cleaner = const { Cleaner };
}

#[inline(always)]
fn slot_of(thread: usize) -> &'static Slot {
    // Fibonacci hashing, which spreads evenly spaced stacks over the slots. It uses all the bits,
    // so that a thread gets another slot in a forked child.
    let hash = (thread as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    &TABLE[(hash >> (u64::BITS - SLOTS.ilog2())) as usize]
}

/// This thread's cache, if it has one in the table.
///
/// # Safety
/// The reference stays on this thread, and is gone before the thread asks for its cache again.
#[inline(always)]
pub unsafe fn in_table<'a>() -> Option<&'a mut Cache> {
    let thread = this_thread();
    let slot = slot_of(thread);
    // SAFETY: this thread has claimed the slot and so initialised it, and has no other reference.
    (slot.thread.load(Ordering::Relaxed) == thread)
        .then(|| unsafe { (*slot.cache.get()).assume_init_mut() })
}

/// This thread's cache, wherever it is.
///
/// # Safety
/// As for [`in_table`].
pub unsafe fn get<'a>() -> &'a mut Cache {
    // SAFETY: the caller's promise. The thread-local cell is never destroyed.
    unsafe { in_table().or_else(|| claim()).unwrap_or_else(|| outside_table()) }
}

/// # Safety
/// As for [`in_table`].
unsafe fn outside_table<'a>() -> &'a mut Cache {
    // SAFETY: the caller's promise. The cell lasts as long as the thread.
    OUTSIDE_TABLE.with(|cache| unsafe { &mut **cache.get() })
}

/// Takes this thread's slot if that is free, and moves its cache there.
///
/// # Safety
/// As for [`in_table`].
unsafe fn claim<'a>() -> Option<&'a mut Cache> {
    let thread = this_thread();
    let slot = slot_of(thread);
    if slot.thread.load(Ordering::Relaxed) != 0 || !is_recycling_on() || !will_be_emptied() {
        return None;
    }
    count_forks();
    // Acquire pairs with the Release of the thread that had it last.
    slot.thread.compare_exchange(0, thread, Ordering::Acquire, Ordering::Relaxed).ok()?;
    // SAFETY: the slot is now this thread's, and the caller holds no reference to either cache.
    unsafe {
        let cache = (*slot.cache.get()).write(Cache::EMPTY);
        std::mem::swap(cache, outside_table());
        Some(cache)
    }
}

/// False once the thread is exiting.
pub fn will_be_emptied() -> bool {
    CLEANER.try_with(|_| {}).is_ok()
}

impl Drop for Cleaner {
    fn drop(&mut self) {
        // SAFETY: a destructor of a thread-local runs in no method of `Cache`.
        unsafe {
            *outside_table() = Cache::EMPTY;
            if let Some(cache) = in_table() {
                *cache = Cache::EMPTY;
                slot_of(this_thread()).thread.store(0, Ordering::Release);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use super::*;
    use crate::message::Message;

    #[test]
    fn a_thread_has_another_slot_in_a_forked_child() {
        let in_child = this_thread() ^ 1usize.rotate_right(16);
        assert!(!std::ptr::eq(slot_of(this_thread()), slot_of(in_child)));
    }

    #[test]
    fn more_threads_than_slots_each_get_their_own_blocks_back_and_free_their_slots() {
        const THREADS: usize = if cfg!(miri) { 4 } else { SLOTS + 44 };
        let all = Barrier::new(THREADS);
        let work = || {
            let first = Message::copy_of(&[1; 100]).unwrap().address();
            all.wait();
            let again = Message::copy_of(&[2; 100]).unwrap();
            all.wait();
            (this_thread(), again.address() == first)
        };
        let outcomes = thread::scope(|scope| {
            let threads = Vec::from_iter((0..THREADS).map(|_| scope.spawn(work)));
            Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
        });
        assert!(!is_recycling_on() || outcomes.iter().all(|outcome| outcome.1));
        // Other tests' threads may have been given a few of the same numbers since.
        let is_held = |thread| slot_of(thread).thread.load(Ordering::Relaxed) == thread;
        assert!(outcomes.iter().filter(|outcome| is_held(outcome.0)).count() < THREADS / 2);
    }
}
