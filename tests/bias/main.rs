//! Model-checks the biased mutex: the real `biased_lock.rs` runs under shuttle's schedulers, on a
//! memory whose stores are late. A thread that waits for ever is reported as too many steps.
#![allow(dead_code, unsafe_code, reason = "it includes a file of `sys`, and uses only part of it")]

/// The included file's thread-locals belong to shuttle's threads.
macro_rules! thread_local {
    ($($declaration:tt)*) => { shuttle::thread_local!($($declaration)*); };
}

#[path = "../../src/sys/biased_lock.rs"]
mod biased_lock;
#[path = "../../src/sys/hint.rs"]
mod hint;
mod primitives;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use biased_lock::{BiasedGuard, BiasedMutex};
use primitives::AtomicUsize;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};

const SCHEDULES: usize = 300;
const SEED: u64 = 0x5a01;

/// Counts under each mutex. A count is a load and a later store, so an overlap loses one.
type Counts = [BiasedMutex<AtomicUsize>; 2];
/// What a thread does. It returns how often it has counted under each mutex.
type Role = fn(&Counts) -> [usize; 2];

fn add(count: &BiasedGuard<'_, AtomicUsize>) -> usize {
    count.store(count.load(Relaxed) + 1, Relaxed);
    1
}

fn earn_bias(mutex: &BiasedMutex<AtomicUsize>) {
    // SAFETY: the raw mutex is only looked at.
    while !unsafe { mutex.raw() }.is_biased_to_caller() {
        drop(mutex.lock());
    }
}

/// `first` has the bias of both mutexes when the `others` start.
fn check(first: Role, others: &'static [Role]) {
    let scenario = move || {
        primitives::reset();
        let counts = Arc::new([0; 2].map(|zero| BiasedMutex::new(AtomicUsize::new(zero))));
        counts.iter().for_each(earn_bias);
        primitives::fence();
        let start = |&role: &Role| {
            let counts = counts.clone();
            thread::spawn(move || role(&counts))
        };
        let threads = Vec::from_iter(others.iter().map(start));
        let mut added = vec![first(&counts)];
        added.extend(threads.into_iter().map(|thread| thread.join().unwrap()));
        primitives::barrier::on_all_threads();
        for (index, count) in counts.iter().enumerate() {
            let count = count.try_lock().expect("a mutex that nobody holds is free");
            assert_eq!(count.load(Relaxed), added.iter().map(|it| it[index]).sum());
        }
    };
    Runner::new(RandomScheduler::new_from_seed(SEED, SCHEDULES), Config::new()).run(scenario);
    Runner::new(PctScheduler::new_from_seed(SEED, 4, SCHEDULES), Config::new()).run(scenario);
}

fn lock<const TIMES: usize>([count, _]: &Counts) -> [usize; 2] {
    [(0..TIMES).map(|_| add(&count.lock())).sum(), 0]
}

fn try_each(counts: &Counts) -> [usize; 2] {
    counts.each_ref().map(|count| (0..3).filter_map(|_| count.try_lock()).map(|it| add(&it)).sum())
}

fn lock_both([outer, nested]: &Counts) -> [usize; 2] {
    let outer = outer.lock();
    [add(&nested.lock()), add(&outer)]
}

/// It is inside for longer than a revoking thread waits for it to acknowledge.
fn linger([count, _]: &Counts) -> [usize; 2] {
    let count = count.lock();
    let seen = (0..300).map(|_| count.load(Relaxed)).min().unwrap();
    count.store(seen + 1, Relaxed);
    [1, 0]
}

#[test]
fn a_thread_that_revokes_the_bias_is_never_inside_with_its_owner() {
    check(lock::<4>, &[lock::<2>]);
    check(linger, &[lock::<1>, lock::<1>]);
}

#[test]
fn a_try_that_fails_leaves_the_owner_alone_inside() {
    check(lock::<4>, &[try_each, lock::<2>]);
    check(linger, &[try_each, lock::<1>]);
}

#[test]
fn the_bias_passes_between_busy_threads_and_from_those_that_exit() {
    check(lock::<2>, &[lock::<12>, lock::<12>, try_each]);
}

#[test]
fn an_owner_that_holds_two_mutexes_excludes_others_from_both() {
    check(lock_both, &[try_each, lock_both]);
}
