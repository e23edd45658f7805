//! Asking the processor for memory before it is used.

use std::ptr;

/// Asks for a cache line that is about to be written. It is only a hint, so any address will do.
#[inline(always)]
pub fn prefetch_for_write(_address: *const u8) {
    // SAFETY: neither instruction faults, or changes anything that a program can see.
    #[cfg(all(not(miri), any(target_arch = "x86_64", target_arch = "aarch64")))]
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// As [`prefetch_for_write`], for a line that is about to be read.
#[inline(always)]
pub fn prefetch_for_read(_address: *const u8) {
    // SAFETY: as there.
    #[cfg(all(not(miri), any(target_arch = "x86_64", target_arch = "aarch64")))]
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// Asks for all the cache lines of `value`, if there is one. The processor then waits for them
/// together, and not for each in turn as the code comes to it.
#[inline(always)]
pub fn prefetch<T: ?Sized>(value: Option<&T>) {
    value.map(Footprint::of).inspect(Footprint::prefetch);
}

/// Asks for the place of a collection's first item, even while it is empty.
#[inline(always)]
pub fn prefetch_storage<T>(items: &[T]) {
    Footprint { start: items.as_ptr().addr(), len: size_of::<T>() }.prefetch();
}

/// Where a value once lay. With it, asking for the value takes no load that would itself have to wait.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    start: usize,
    len: usize,
}

impl Footprint {
    #[inline(always)]
    pub fn of<T: ?Sized>(value: &T) -> Self {
        Self { start: ptr::from_ref(value).addr(), len: size_of_val(value) }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        const LINE: usize = 64;
        for line in (self.start / LINE * LINE..self.start + self.len).step_by(LINE) {
            prefetch_for_read(ptr::without_provenance(line));
        }
    }
}
