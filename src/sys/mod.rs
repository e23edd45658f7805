//! Everything that is particular to the operating system, behind safe functions.
//!
//! This folder needs only POSIX. The calls that only Linux has are in `linux/`.
#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
compile_error!("libzlink runs only on Linux: another system needs its own src/sys/linux/");

mod biased_lock;
mod fork;
#[cfg(feature = "kerberos")]
mod gssapi;
mod hint;
mod linux;
mod lock;
mod no_cancel;
mod prefetch;
mod primitives;
mod random;
#[cfg(test)]
pub mod simulated;
#[cfg(test)]
mod tests;
mod time;

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

pub use biased_lock::{BiasedGuard, BiasedMutex};
pub use fork::{Global, count_forks, fork_epoch, forks_made};
#[cfg(feature = "kerberos")]
pub use gssapi::GssContext;
pub use hint::{rarely, unlikely};
pub use linux::clock::Alarm;
pub use linux::exit::at_exit;
pub use linux::level::{Flag, Levels, PollFd, poll};
pub use linux::net::*;
pub use linux::rights::{Attached, receive_descriptor, send_descriptor};
pub use linux::shared::{Mapping, Probe, SharedMemory, mapping_count, memory_file, seal, seals};
pub use linux::thread::{schedule_this_thread, spawn};
pub use linux::{memory, segment, set_errno};
pub use lock::{Condvar, Mutex, MutexGuard};
#[cfg(not(test))]
pub use mio::{Events, Poll, Registry, event::Event};
pub use no_cancel::NoCancel;
#[cfg(not(test))]
pub use no_cancel::Waker;
pub use prefetch::{Footprint, prefetch, prefetch_for_read, prefetch_for_write, prefetch_storage};
pub use random::random;
#[cfg(test)]
pub use simulated::{Event, Events, Poll, Registry, Waker};
pub use time::Time;

/// Writes to standard error without the standard library's lock, which a fork could leave held.
pub fn write_to_standard_error(bytes: &[u8]) {
    // SAFETY: the `File` is never dropped, so it closes nothing. If the program has closed the
    // descriptor, the write fails.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    _ = (&*file).write_all(bytes);
}

/// A number that no other live thread has. It is never 0. A forked child's threads have other
/// numbers than the parent's had, so they inherit nothing that was kept under one.
#[inline(always)]
pub fn this_thread() -> usize {
    thread_pointer() ^ fork::thread_mark()
}

/// As good as `pthread_self`, but with no call, which would make the caller save its registers.
#[cfg(all(not(miri), any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(always)]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ELF ABI for thread-local storage keeps the pointer there, and it never changes.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
    }
    pointer
}

#[cfg(not(all(not(miri), any(target_arch = "x86_64", target_arch = "aarch64"))))]
#[inline(always)]
fn thread_pointer() -> usize {
    // SAFETY: pthread_self takes no argument and cannot fail.
    unsafe { libc::pthread_self() as usize }
}
