//! The four-byte mask on a client's payloads.

/// Turns as it is applied, so a payload may be masked in pieces. All zero changes nothing.
#[derive(Clone, Copy, Default)]
pub struct Mask(pub [u8; 4]);

impl Mask {
    /// Copies between slices of one length.
    #[inline]
    pub fn copy(&mut self, to: &mut [u8], from: &[u8]) {
        if self.0 == [0; 4] {
            return to.copy_from_slice(from);
        }
        let key = u32::from_le_bytes(self.0);
        // Whole words, which the compiler widens to vectors.
        let (to_words, to_tail) = to.as_chunks_mut::<4>();
        let (from_words, from_tail) = from.as_chunks::<4>();
        for (to, from) in to_words.iter_mut().zip(from_words) {
            *to = (u32::from_le_bytes(*from) ^ key).to_le_bytes();
        }
        for ((to, from), key) in to_tail.iter_mut().zip(from_tail).zip(self.0) {
            *to = from ^ key;
        }
        self.0 = key.rotate_right(8 * from_tail.len() as u32).to_le_bytes();
    }
}
