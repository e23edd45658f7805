//! How WebSocket message boundaries cross a byte stream inside the library.

/// Precedes each run of a message's payload between a STREAM socket's protocol and the WebSocket
/// layer. It never reaches the wire. A message that is being sent is a single run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub text: bool,
    /// The message ends with this run.
    pub last: bool,
    pub len: u64,
}

impl Envelope {
    /// No longer than a client's shortest frame header, so unframing never lengthens its input.
    pub const SIZE: usize = 6;
    pub const MAX_LEN: u64 = (1 << 40) - 1;

    #[inline]
    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let [a, b, c, d, e, ..] = self.len.to_le_bytes();
        [a, b, c, d, e, u8::from(self.text) | u8::from(self.last) << 1]
    }

    #[inline]
    pub fn from_bytes([a, b, c, d, e, flags]: [u8; Self::SIZE]) -> Self {
        let len = u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]);
        Self { text: flags & 1 != 0, last: flags & 2 != 0, len }
    }
}
