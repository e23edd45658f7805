//! The Rust core of libzlink.
