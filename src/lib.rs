//! The Rust core of libzlink.

pub mod error;
pub mod options;
