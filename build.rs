//! With the feature `header`, generates the C header into the build folder.

#[cfg(feature = "header")]
#[path = "src/ffi/header/mod.rs"]
mod header;

fn main() {
    println!("cargo::rerun-if-changed=src/ffi");
    #[cfg(feature = "header")]
    {
        let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
        std::fs::write(folder.join("zlink.h"), header::generate()).unwrap();
    }
}
