use super::*;
use crate::protocol::hbase::compression::Compressor;

fn sample() -> Cell<'static> {
    let (row, family, qualifier, value) = (b"r", b"f", b"q", b"v");
    Cell { row, family, qualifier, value, timestamp: 1, kind: 4, ..Cell::default() }
}

fn captured() -> [(Compressor, Vec<u8>); 4] {
    [
        (
            Compressor::Gzip,
            "1f8b080000000000000063606090606060e007624606c622c6b4420608606429030039cdb8741c000000",
        ),
        (Compressor::Zlib, "789c63606090606060e007624606c622c6b44206086064290300143c01ef"),
        (Compressor::Snappy, &format!("0000001c 0000001e 1c6c {CELL}")),
        (Compressor::Lz4, &format!("0000001c 0000001e f00d {CELL}")),
    ]
    .map(|(compressor, hex)| (compressor, bytes(hex)))
}

#[test]
fn each_codec_writes_its_layout_reads_it_back_and_refuses_every_truncation() {
    let tagged = "0000001f 0000000f 00000001 0001 72 01 66 71 0000000000000001 04 76
        0005 0003 07 'ab'";
    let flat = "00000001 72 00000001 66 00000001 71 0000000000000001 04 00000001 76
        0000000000000009";
    for (codec, cell, layout) in [
        (Codec::KeyValue, sample(), CELL),
        (Codec::KeyValueWithTags, sample(), CELL),
        (Codec::KeyValueWithTags, Cell { tags: b"\0\x03\x07ab", ..sample() }, tagged),
        (Codec::Cell, Cell { sequence_id: 9, ..sample() }, flat),
    ] {
        let block = codec.build([cell, cell].into_iter().map(Ok)).unwrap();
        assert_eq!(*block, bytes(layout).repeat(2));
        let mut offset = 0;
        let cells = std::iter::from_fn(|| codec.next(&block, &mut offset).unwrap());
        assert_eq!(cells.collect::<Vec<_>>(), [cell, cell]);
        for len in 1..block.len() {
            assert_eq!(codec.check(&block[..len]).is_ok(), len == block.len() / 2);
        }
    }
}

#[test]
fn a_cell_that_its_codec_cannot_carry_is_refused_by_position_and_field() {
    let long = vec![0; 1 << 16];
    for (codec, cell, reason) in [
        (Codec::KeyValue, Cell { row: &long[..32768], ..sample() }, "cell 1: a row holds 32767"),
        (Codec::Cell, Cell { family: &long[..128], ..sample() }, "cell 1: a family holds 127"),
        (Codec::KeyValue, Cell { tags: b"\0\x01\x07", ..sample() }, "cell 1: it has tags"),
        (Codec::KeyValueWithTags, Cell { tags: b"\0\x02\x07", ..sample() }, "cell 1: its tags"),
        (Codec::KeyValueWithTags, Cell { tags: &long, ..sample() }, "cell 1: a tag list holds"),
    ] {
        let error = codec.build([sample(), cell].into_iter().map(Ok)).unwrap_err();
        assert!(error.text().starts_with(reason), "{error}");
    }
}

#[test]
fn blocks_that_hadoop_compressed_decode_at_every_cut() {
    for (compressor, packed) in captured() {
        let mut options = client_options(1);
        options.hbase_compressor = compressor as i32;
        let front = format!("{:08x} 06 08021a0208{:02x} 00", packed.len() + 8, packed.len());
        each_cut(&[bytes(&front), packed].concat(), |pieces| {
            let mut client = client(&options);
            client.feed_all(pieces).unwrap();
            assert_eq!(client.received_replies(), [record(Kind::Reply, 2, 1, &["", CELL])]);
        });
    }
}

#[test]
fn a_block_of_several_chunks_may_end_with_a_size_of_zero() {
    let packed = bytes(&format!("00000038 0000001e f00d {CELL} 0000001e f00d {CELL} 00000000"));
    assert_eq!(Compressor::Lz4.decompress(&packed, 56).unwrap(), bytes(CELL).repeat(2));
}

#[test]
fn a_compressed_block_that_is_cut_short_or_has_a_tail_is_refused() {
    for compressor in Compressor::ALL {
        let packed = compressor.compress(&bytes(CELL)).unwrap();
        let tailed = [&packed[..], b"x"].concat();
        for damaged in (1..packed.len()).map(|len| &packed[..len]).chain([&tailed[..]]) {
            let outcome = compressor.decompress(damaged, 1000).map_err(|error| error.errno());
            assert_eq!(outcome, Err(EPROTO), "{compressor:?} at {}", damaged.len());
        }
    }
}

#[test]
fn a_block_inflates_to_exactly_the_limit_and_no_further() {
    let plain = bytes(CELL).repeat(10_000);
    for compressor in Compressor::ALL {
        let packed = compressor.compress(&plain).unwrap();
        assert!(packed.len() < plain.len() / 10);
        assert!(compressor.decompress(&packed, plain.len()).unwrap() == plain);
        let error = compressor.decompress(&packed, plain.len() - 1).unwrap_err();
        assert_eq!(error.errno(), EMSGSIZE, "{compressor:?}");
    }
}

#[test]
fn p06_a_client_inflates_no_more_at_a_time_than_its_size_limit() {
    let mut options = client_options(1);
    (options.hbase_compressor, options.maxmsgsize) = (Compressor::Lz4 as i32, 5000);
    let (mut client, mut server) = joined(&options, server());
    let reply = server.encode(&record(Kind::Reply, 1, 1, &["", &CELL.repeat(100)])).unwrap();
    let wire = reply.repeat(10);
    let mut input = &wire[..];
    let event = client.with_io(|protocol, io| protocol.decode(&mut input, io));
    assert_eq!(event, Ok(Some(crate::protocol::Event::Full)));
    assert_eq!((client.replies.len(), input.len()), (2, 8 * reply.len()));
}
