//! Valid payloads for seeds, and the bounds on inflating them.

use zlink::protocol::bolt::header_map;
use zlink::protocol::hbase::{Cell, Codec};

/// Compressed input gets a limit no higher, or a few bytes could fill the machine.
pub const INFLATED_MAX: usize = 64 << 10;
/// The largest zstd window under that limit, twice over while its buffer grows, and the output.
pub const DECOMPRESSOR_BYTES: usize = 26 << 20;

pub fn cell_block(codec: Codec) -> Vec<u8> {
    let tags: &[u8] = if codec == Codec::KeyValueWithTags { b"\0\x02\x01t" } else { b"" };
    let (row, family, qualifier) = (b"row", b"f", b"q");
    let cell = Cell { row, family, qualifier, tags, timestamp: 1, kind: 4, ..Cell::default() };
    let cells = [cell, Cell { value: b"value value value value", ..cell }];
    codec.build(cells.into_iter().map(Ok)).unwrap().to_vec()
}

pub fn header_map() -> Vec<u8> {
    let strings: [&[u8]; 4] = [b"service", b"echo:1.0", b"method", b""];
    header_map::build(strings.into_iter().map(Ok)).unwrap().to_vec()
}
