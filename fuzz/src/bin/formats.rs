//! What is parsed whole: cell blocks, their compression, SOFARPC header maps and endpoints.
#![no_main]

use std::iter::from_fn;

use libzlink_fuzz::conversation::assert_printable;
use libzlink_fuzz::samples::{self, DECOMPRESSOR_BYTES, INFLATED_MAX};
use libzlink_fuzz::{Settings, heap, sow};
use zlink::error::{Result, errno};
use zlink::protocol::bolt::header_map;
use zlink::protocol::hbase::{Cell, Codec, Compressor};
use zlink::transport::{Endpoint, EndpointUse};

fn cells(settings: Settings, block: &[u8]) {
    let codec = settings.pick(1, &Codec::ALL);
    let walk = |block| {
        let mut offset = 0;
        from_fn(|| codec.next(block, &mut offset).transpose()).collect::<Result<Vec<_>>>()
    };
    // A program may pass any offset.
    _ = codec.next(block, &mut settings.0[2].into());
    assert_eq!(walk(block).is_ok(), codec.check(block).is_ok());
    let Ok(cells) = walk(block) else { return };
    let typed = || cells.iter().map(|cell| cell.or_kind(Cell::PUT));
    match codec.build(cells.iter().copied().map(Ok)) {
        Ok(built) => {
            let mut offset = 0;
            assert!(from_fn(|| codec.next(&built, &mut offset).unwrap()).eq(typed()));
        }
        // Only writing insists on a known type, and on Java's signed lengths.
        Err(_) => assert!(typed().any(|it| {
            it.family.len() > 127 || it.row.len() > 32767 || ![4, 8, 10, 12, 14].contains(&it.kind)
        })),
    }
}

fn compression(settings: Settings, bytes: &[u8]) {
    let compressor = settings.pick(1, &Compressor::ALL);
    let limit = settings.pick(4, &[INFLATED_MAX, 100, 0]);
    let (plain, peak) = heap::peak_of(|| compressor.decompress(bytes, limit));
    heap::assert_follows_input(peak, bytes.len(), DECOMPRESSOR_BYTES);
    match plain {
        Ok(plain) => {
            assert!(plain.len() <= limit);
            assert_eq!(compressor.decompress(bytes, plain.len()), Ok(plain));
        }
        Err(error) => assert!([errno::EPROTO, errno::EMSGSIZE].contains(&error.errno())),
    }
    // Compressing is slow, so it has a setting of its own.
    if settings.0[2] == 1 && !bytes.is_empty() {
        let packed = compressor.compress(bytes).unwrap();
        assert_eq!(compressor.decompress(&packed, bytes.len()).unwrap(), bytes);
        let refusal = compressor.decompress(&packed, bytes.len() - 1).unwrap_err();
        assert_eq!(refusal.errno(), errno::EMSGSIZE);
    }
}

fn header_maps(_: Settings, map: &[u8]) {
    fn walk(mut map: &[u8]) -> Result<Vec<header_map::Pair<'_>>> {
        from_fn(|| header_map::next(&mut map).transpose()).collect()
    }
    let Ok(pairs) = walk(map) else { return assert!(header_map::find(map, b"").is_err()) };
    if let Some([key, _]) = pairs.first() {
        let last = pairs.iter().rfind(|pair| pair[0] == *key).copied();
        assert_eq!(header_map::find(map, key), Ok(last));
    }
    match header_map::build(pairs.iter().flatten().copied().map(Ok)) {
        Ok(built) => assert_eq!(walk(&built), Ok(pairs)),
        Err(_) => assert!(map.len() > i16::MAX as usize),
    }
}

/// Parsing touches neither the network nor the file system.
fn endpoints(settings: Settings, bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match Endpoint::parse(&text, settings.pick(1, &[EndpointUse::Bind, EndpointUse::Connect])) {
        Ok(endpoint) => {
            assert_eq!(endpoint.text, text);
            let address = text.strip_prefix(endpoint.scheme_name()).unwrap();
            let address = address.strip_prefix("://").unwrap();
            match endpoint.scheme_name() {
                "inproc" => assert_eq!(endpoint.inproc_name(), Some(address)),
                "ipc" => assert!(address.len() <= 108 && !address.contains('\0')),
                // It goes into HTTP headers and TLS names as it is.
                _ => assert!(address.bytes().all(|byte| byte.is_ascii_graphic())),
            }
        }
        Err(error) => assert_printable(error.text()),
    }
}

const FORMATS: [fn(Settings, &[u8]); 4] = [cells, compression, header_maps, endpoints];

fn seeds(add: &mut dyn FnMut(Settings, &[u8])) {
    for (index, codec) in (0..).zip(Codec::ALL) {
        add(Settings([0, index, 0, 0, 0, 0]), &samples::cell_block(codec));
    }
    let mut random = fastrand::Rng::with_seed(1);
    let letters: Vec<u8> = (0..1500).map(|_| random.lowercase() as u8).collect();
    for plain in [samples::cell_block(Codec::KeyValue), letters] {
        for (index, compressor) in (0..).zip(Compressor::ALL) {
            add(Settings([1, index, 0, 0, 0, 0]), &compressor.compress(&plain).unwrap());
            add(Settings([1, index, 1, 0, 0, 0]), &plain);
        }
    }
    add(Settings([2, 0, 0, 0, 0, 0]), &[samples::header_map(), vec![0xff; 8]].concat());
    let endpoints = "inproc://a ipc://* ipc://@a tcp://*:* tls://127.0.0.1:0;localhost:1 \
        bolt://[::1]:1 hbases://[fe80::1%lo]:1 wss://localhost:1/a?b";
    for endpoint in endpoints.split(' ') {
        (0..2).for_each(|usage| add(Settings([3, usage, 0, 0, 0, 0]), endpoint.as_bytes()));
    }
}

libfuzzer_sys::fuzz_target!(init: sow(seeds), |input: &[u8]| {
    let Some((settings, bytes)) = Settings::split(input) else { return };
    settings.pick(0, &FORMATS)(settings, bytes);
});
