//! The biased mutex on real threads. `tests/bias` model-checks it.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::BiasedMutex;
use super::linux::barrier;

fn has_bias<T>(mutex: &BiasedMutex<T>) -> bool {
    // SAFETY: the raw mutex is only looked at.
    unsafe { mutex.raw() }.is_biased_to_caller()
}

/// False where the kernel has no barrier.
fn earn_bias<T>(mutex: &BiasedMutex<T>) -> bool {
    let start = Instant::now();
    while !has_bias(mutex) && start.elapsed() < Duration::from_secs(10) {
        drop(mutex.lock());
    }
    assert_eq!(has_bias(mutex), barrier::is_available());
    has_bias(mutex)
}

#[test]
fn no_update_is_lost_while_other_threads_keep_revoking_the_bias() {
    let (mutex, stop) = (BiasedMutex::new(0u64), AtomicBool::new(false));
    let add = |count: &mut u64| *count = black_box(*count) + 1;
    let added = thread::scope(|scope| {
        let owner = scope.spawn(|| {
            earn_bias(&mutex);
            (0..).take_while(|_| !stop.load(Relaxed)).map(|_| add(&mut mutex.lock())).count()
        });
        let visits = (0..400).filter(|round| {
            thread::sleep(Duration::from_micros(500));
            let guard = if round % 2 == 0 { Some(mutex.lock()) } else { mutex.try_lock() };
            guard.map(|mut count| (0..100).for_each(|_| add(&mut count))).is_some()
        });
        let visits = visits.count();
        stop.store(true, Relaxed);
        owner.join().unwrap() + 100 * visits
    });
    assert_eq!(*mutex.lock(), added as u64);
}

#[test]
fn a_mutex_held_by_bias_refuses_every_try_and_is_free_afterwards() {
    let (outer, nested) = (BiasedMutex::new(()), BiasedMutex::new(()));
    earn_bias(&outer);
    earn_bias(&nested);
    let elsewhere = || {
        let try_both = || [&outer, &nested].map(|mutex| mutex.try_lock().is_some());
        thread::scope(|scope| scope.spawn(try_both).join().unwrap())
    };
    let guards = (outer.lock(), nested.lock());
    assert!(outer.try_lock().is_none() && nested.try_lock().is_none());
    assert_eq!([elsewhere(), elsewhere()], [[false; 2]; 2]);
    drop(guards);
    assert_eq!(elsewhere(), [true; 2]);
}

#[test]
fn the_bias_of_a_thread_that_has_exited_holds_nobody_up() {
    let mutex = BiasedMutex::new(0);
    for _ in 0..3 {
        thread::scope(|scope| {
            scope.spawn(|| {
                earn_bias(&mutex);
                *mutex.lock() += 1;
            });
        });
    }
    assert_eq!(*mutex.lock(), 3);
}
