//! Telling the compiler which path is the fast one.
//!
//! Left alone, it takes each test to fail half the time. A path behind ten tests then counts as rare,
//! so its calls are not inlined and its values are kept on the stack.

/// Has the compiler lay out the code for the other branch.
#[cold]
#[inline(always)]
pub fn unlikely() {}

/// Runs a general path out of line. Every test that leads here counts as likely to pass, and
/// `general` is still optimised for speed, as the body of a cold function would not be.
#[cold]
#[inline(never)]
pub fn rarely<R>(general: impl FnOnce() -> R) -> R {
    #[inline(never)]
    fn run<R>(general: impl FnOnce() -> R) -> R {
        general()
    }
    run(general)
}
