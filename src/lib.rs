//! The Rust core of libzlink. `docs/architecture.md` explains the layers; each imports only
//! those listed after it.

#[cfg(test)]
mod simulation;

mod ffi;

pub mod poller;

pub mod context;

pub mod socket;

pub mod link;

pub mod protocol;
pub mod transport;

pub mod runtime;

pub mod message;

pub mod error;
pub mod options;
pub mod sys;
