//! What keeps the library usable in a forked child.
//!
//! A child has one thread, and every lock that another thread held at the fork stays held. So
//! process-wide state never sits behind an ordinary lock or a `Once`. It is atomic, or is only
//! ever tried, or is a [`Global`].

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};

use super::lock::retry_until;

static FORKS: AtomicUsize = AtomicUsize::new(0);
/// [`FORKS`] in the bits that no address uses.
static THREAD_MARK: AtomicUsize = AtomicUsize::new(0);
static FORKS_MADE: AtomicUsize = AtomicUsize::new(0);

/// Makes [`fork_epoch`] differ in the child of any later fork.
pub fn count_forks() {
    extern "C" fn in_parent() {
        FORKS_MADE.fetch_add(1, Ordering::SeqCst);
    }
    extern "C" fn in_child() {
        let epoch = FORKS.fetch_add(1, Ordering::Relaxed) + 1;
        THREAD_MARK.store(epoch.rotate_right(16), Ordering::Relaxed);
    }
    // Threads that race here each register the handler, which only makes the epoch step further.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Ordering::Acquire) {
        // SAFETY: the handlers only touch atomics, and the library is never unmapped.
        let status =
            unsafe { libc::pthread_atfork(Some(in_parent), Some(in_parent), Some(in_child)) };
        REGISTERED.fetch_or(status == 0, Ordering::Release);
    }
}

/// 0, unless this process was forked from one that had used the library.
#[inline]
pub fn fork_epoch() -> usize {
    FORKS.load(Ordering::Relaxed)
}

/// What tells this process's threads from those of the process that it was forked from.
#[inline(always)]
pub(super) fn thread_mark() -> usize {
    THREAD_MARK.load(Ordering::Relaxed)
}

/// It changes as this process begins a fork, and again as it ends one.
pub fn forks_made() -> usize {
    FORKS_MADE.load(Ordering::SeqCst)
}

/// An optional value for a `static`, used by one thread at a time. A child inherits the value,
/// and finds it unlocked.
pub struct Global<T> {
    /// The fork epoch of the process that holds the lock, plus one; 0 if none does.
    holder: AtomicUsize,
    /// Null, or from `Arc::into_raw`. One store replaces it, so a fork never finds it half changed.
    value: AtomicPtr<T>,
    owns: PhantomData<Arc<T>>,
}

struct Held<'a>(&'a AtomicUsize, usize);

impl<T> Global<T> {
    pub const fn empty() -> Self {
        let value = AtomicPtr::new(ptr::null_mut());
        Self { holder: AtomicUsize::new(0), value, owns: PhantomData }
    }

    /// Runs `work` with the lock held. It must not use this `Global` again.
    pub fn with<R>(&self, work: impl FnOnce(Option<&T>) -> R) -> R {
        let _held = self.lock();
        let value = self.value.load(Ordering::Relaxed);
        // The count of our own keeps the value alive if `work` forks, which frees the lock.
        // SAFETY: it is an `Arc`'s pointer, whose count only `replace` gives up, under the lock.
        let value = (!value.is_null()).then(|| unsafe {
            Arc::increment_strong_count(value);
            Arc::from_raw(value)
        });
        work(value.as_deref())
    }

    /// Waits until no thread is using the old value.
    pub fn replace(&self, value: Option<T>) {
        let new = value.map_or(ptr::null(), |value| Arc::into_raw(Arc::new(value)));
        let _held = self.lock();
        let old = self.value.swap(new.cast_mut(), Ordering::AcqRel);
        if !old.is_null() {
            // SAFETY: it is an `Arc`'s pointer, and the swap has made its count ours.
            drop(unsafe { Arc::from_raw(old) });
        }
    }

    fn lock(&self) -> Held<'_> {
        count_forks();
        let ours = fork_epoch() + 1;
        // Acquire pairs with the Release in `Held::drop`.
        retry_until(|| self.holder.swap(ours, Ordering::Acquire) != ours);
        Held(&self.holder, ours)
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        // If this thread has forked since, another thread of the child may have the lock.
        _ = self.0.compare_exchange(self.1, 0, Ordering::Release, Ordering::Relaxed);
    }
}
