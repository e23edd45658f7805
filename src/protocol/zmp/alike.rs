//! Finding the small records that are alike, which a queue takes as they lie on the wire.

use super::frame::{BASE_LEN, Base, EXTENDED_LEN, flag, kind};
use crate::message::PACKED_MAX;

/// The bytes that some records take, and their number.
pub type Extent = (usize, usize);

/// Whole data records at the front of `input` that have `PARTS` small parts and are within `limit`.
#[inline(always)]
pub fn data<const PARTS: usize>(input: &[u8], limit: usize) -> Extent {
    measure::<PARTS>(
        input,
        kind::DATA,
        limit,
        #[inline(always)]
        |_| true,
    )
}

/// Whole requests or replies of one small part and within `limit`, for as long as `admit` takes their
/// sequences.
#[inline(always)]
pub fn exchanges(
    input: &[u8],
    kind: u8,
    limit: usize,
    mut admit: impl FnMut(u64) -> bool,
) -> Extent {
    measure::<1>(
        input,
        kind,
        limit,
        #[inline(always)]
        |record| {
            record[BASE_LEN..]
                .first_chunk()
                .is_some_and(|&number| admit(u64::from_be_bytes(number)))
        },
    )
}

#[inline(always)]
fn measure<const PARTS: usize>(
    input: &[u8],
    kind: u8,
    limit: usize,
    mut admit: impl FnMut(&[u8]) -> bool,
) -> Extent {
    let size_max = PACKED_MAX.min(limit / PARTS);
    let (mut unread, mut records) = (input, 0);
    'sizes: loop {
        let (mut headers, mut len) = ([(0, [0; BASE_LEN]); PARTS], 0);
        for (index, found) in headers.iter_mut().enumerate() {
            let empty = header(kind, index + 1 < PARTS);
            let Some((bytes, end)) = frame_at(unread, len, empty, size_max) else { break 'sizes };
            (*found, len) = ((len, bytes), end);
        }
        // While the sizes repeat, the processor need not wait for one header to find the next.
        while let Some((record, rest)) = unread.split_at_checked(len)
            && headers.iter().all(|(at, bytes)| record[*at..].starts_with(bytes))
        {
            if !admit(record) {
                break 'sizes;
            }
            (unread, records) = (rest, records + 1);
        }
    }
    (input.len() - unread.len(), records)
}

/// That of an empty part.
#[inline(always)]
fn header(kind: u8, has_more: bool) -> Base {
    Base::new(if has_more { flag::MORE } else { 0 }, kind, 0)
}

/// The header at `at` and where its frame ends, if that is whole and the header is `empty` but for
/// the size.
#[inline(always)]
fn frame_at(
    input: &[u8],
    at: usize,
    empty: Base,
    size_max: usize,
) -> Option<([u8; BASE_LEN], usize)> {
    let &bytes = input[at..].first_chunk()?;
    let size = Base::from_bytes(bytes).size_beyond(empty);
    let header_len = if empty.kind() == kind::DATA { BASE_LEN } else { EXTENDED_LEN };
    let end = (size <= size_max as u64).then(|| at + header_len + size as usize)?;
    (end <= input.len()).then_some((bytes, end))
}
