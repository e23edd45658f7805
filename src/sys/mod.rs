//! Everything that is particular to the operating system, behind safe functions.
#![allow(unsafe_code)]

mod clock;
pub mod memory;
mod net;

pub use clock::{Alarm, Time};
pub use net::{effective_user, unacknowledged};

use std::io;

/// Turns the C convention of -1 and errno into a result.
fn checked(status: libc::c_int) -> io::Result<libc::c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}
