//! The name by which a socket knows a peer.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use smallvec::SmallVec;

/// Up to 255 bytes; empty means none. The default ids fit without an allocation.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoutingId(SmallVec<[u8; 16]>);

impl From<&[u8]> for RoutingId {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        debug_assert!(bytes.len() <= 255);
        Self(SmallVec::from_slice(bytes))
    }
}

impl Deref for RoutingId {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for RoutingId {
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Hash for RoutingId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.deref().hash(state);
    }
}

/// Quoted and escaped, since a peer chooses the bytes.
impl fmt::Debug for RoutingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escape_ascii())
    }
}
