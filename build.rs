//! Generates the C header into the build folder.

#[path = "src/ffi/header/mod.rs"]
mod header;

use std::path::Path;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=src/ffi");
    let path = Path::new(&env::var_os("OUT_DIR").unwrap()).join("zlink.h");
    fs::write(path, header::generate()).unwrap();
}
