//! Generates the C header into the build folder, and names the shared library.

#[path = "src/ffi/header/mod.rs"]
mod header;

use std::path::Path;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=src/ffi");
    let path = Path::new(&env::var_os("OUT_DIR").unwrap()).join("zlink.h");
    fs::write(path, header::generate()).unwrap();

    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libzlink.so.0");
    // Threads and thread-local destructors may outlive a dlclose, so the code has to stay mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
