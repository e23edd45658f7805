//! Connections, from their handshake to their close.

pub mod close;
pub mod direct;
pub mod drive;
pub mod fail;
pub mod handshake;
pub mod linger;
pub mod negotiation;
pub mod read;
pub mod rings;
pub mod sharing;
pub mod stall;
pub mod state;
pub mod table;
pub mod watchdog;
pub mod write;
