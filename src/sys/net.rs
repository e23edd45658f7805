//! Questions about kernel sockets that socket2 does not ask.

use std::os::fd::AsRawFd;

use socket2::{Domain, Socket};

use super::checked;

/// Bytes written to `socket` that the peer's kernel does not have yet; 0 if that is unknown.
/// What is written to a Unix socket is the peer's at once.
pub fn unacknowledged(socket: &Socket) -> usize {
    if !socket.domain().is_ok_and(|domain| domain != Domain::UNIX) {
        return 0;
    }
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open while `socket` is borrowed, and this request (SIOCOUTQ by
    // its other name) writes one int through the pointer, which points at one.
    let status = unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    checked(status).map_or(0, |_| usize::try_from(bytes).unwrap_or(0))
}

/// The user who owns the files that this process creates.
pub fn effective_user() -> u32 {
    // SAFETY: geteuid takes no argument and cannot fail.
    unsafe { libc::geteuid() }
}
