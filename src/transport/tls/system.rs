//! The system's roots. Loading them takes milliseconds, so connects share a copy.

use std::env;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::RootCertStore;

use crate::error;
use crate::error::Result;
use crate::sys::Time;

/// Where the system keeps them is the loader's secret, so a change there is noticed by time alone.
const KEEP: Duration = Duration::from_secs(60);

struct Loaded {
    roots: Arc<RootCertStore>,
    overrides: Vec<Override>,
    until: Time,
}

/// A file or folder that the environment names, and its version.
type Override = (PathBuf, Option<(u64, u64, i64, i64)>);

fn overrides() -> Vec<Override> {
    let version = |file: Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    let folders = env::var_os("SSL_CERT_DIR").unwrap_or_default();
    let paths = env::split_paths(&folders).chain(env::var_os("SSL_CERT_FILE").map(PathBuf::from));
    paths.map(|path| (path.clone(), path.metadata().ok().map(version))).collect()
}

pub fn roots() -> Result<Arc<RootCertStore>> {
    static SHARED: Mutex<Option<Loaded>> = Mutex::new(None);
    let (overrides, now) = (overrides(), Time::now());
    // A lock that a fork left held only costs the sharing.
    if let Some(Some(loaded)) = SHARED.try_lock().as_deref()
        && loaded.overrides == overrides
        && now < loaded.until
    {
        return Ok(Arc::clone(&loaded.roots));
    }
    let found = rustls_native_certs::load_native_certs();
    if let ([], [cause, ..]) = (&found.certs[..], &found.errors[..]) {
        return Err(error!(EINVAL, "cannot read the system's roots: {cause}"));
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    let roots = Arc::new(roots);
    if let Some(mut shared) = SHARED.try_lock() {
        *shared = Some(Loaded { roots: Arc::clone(&roots), overrides, until: now + KEEP });
    }
    Ok(roots)
}
