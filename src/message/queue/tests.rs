use std::collections::VecDeque;

use super::*;
use crate::message::FrameReader;

type Model = VecDeque<(Head, Vec<Vec<u8>>)>;

/// Adds a few records that are alike, in either of the ways that make frames.
fn push_alike(queue: &mut RecordQueue, model: &mut Model, random: &mut fastrand::Rng) {
    let kind = if random.bool() { Kind::Data } else { Kind::Request };
    let (parts, are_lones) = if random.bool() { (1, true) } else { (random.u32(1..4), false) };
    let (first, mut bytes) = (model.len(), Vec::new());
    for _ in 0..random.usize(1..12) {
        let sequence = if kind == Kind::Data { 0 } else { random.u64(..) };
        let len_max = if random.u8(..8) == 0 { 2 * PACKED_MAX } else { 70 };
        let record =
            Vec::from_iter((0..parts).map(|_| vec![random.u8(..); random.usize(..len_max)]));
        for part in &record {
            bytes.extend(&Frames::header(part.len() as u32, sequence)[..Frames::header_len(kind)]);
            bytes.extend(part);
        }
        let head = Head { kind, parts, bytes: record.concat().len(), sequence, ..Head::default() };
        model.push_back((head, record));
    }
    let mut added = model.range(first..).map(|(head, parts)| (head.sequence, &parts[0][..]));
    match are_lones {
        true => queue.push_lones(kind, || added.next()),
        false => queue.push_frames(
            Frames::new(kind, &bytes),
            None,
            (added.len(), parts),
            Deadline::default(),
        ),
    }
    .unwrap();
}

#[test]
fn a_read_is_kept_only_if_its_frames_fill_half_of_it_and_only_until_they_have_left() {
    const FRAME: usize = 512;
    let mut read = Scratch::take();
    for (number, frame) in read.chunks_mut(FRAME).enumerate() {
        frame.fill(number as u8);
        frame[..8].copy_from_slice(&Frames::header(FRAME as u32 - 8, 0)[..8]);
    }
    let half = Scratch::WORTH_KEEPING / FRAME;
    let (mut queue, elsewhere) = (RecordQueue::default(), read.to_vec());
    let mut numbers = Vec::new();
    for (bytes, records, kept) in [
        (&read[..], 1..half, 0),
        (&elsewhere[..], 0..half, 0),
        (&read[..], 3..half + 3, 1),
        (&read[..], 0..2, 1),
        (&read[..], half..2 * half, 2),
    ] {
        let frames = Frames::new(Kind::Data, &bytes[records.start * FRAME..records.end * FRAME]);
        queue.push_frames(frames, Some(&read), (records.len(), 1), Deadline::default()).unwrap();
        assert_eq!(read.holders() - 1, kept);
        assert_eq!(queue.held_bytes(), queue.heap_bytes() + kept * SCRATCH_BYTES);
        numbers.extend(records);
    }
    assert_eq!(queue.sequences().len(), numbers.len());
    for &number in &numbers[..numbers.len() - 1] {
        queue.pop(|_, part| assert_eq!(*part, [number as u8; FRAME - 8])).unwrap();
    }
    assert_eq!((queue.len(), read.holders()), (1, 2));
    drop(queue);
    assert_eq!(read.holders(), 1);
}

#[test]
fn frames_leave_as_records_whether_popped_read_or_taken_in_bulk() {
    let mut random = fastrand::Rng::with_seed(11);
    let (mut queue, mut model) = (RecordQueue::default(), Model::new());
    let (mut reader, mut taken_as_frames) = (FrameReader::default(), 0);
    for step in 0..if cfg!(miri) { 100 } else { 8_000 } {
        if random.u8(..if step % 400 < 200 { 2 } else { 9 }) == 0 {
            push_alike(&mut queue, &mut model, &mut random);
        }
        let Some(front) = queue.front().cloned() else { continue };
        assert_eq!((&front, queue.front_part()), (&model[0].0, Some(&model[0].1[0][..])));
        let (mut wanted, mut counted) = (random.usize(..4), (0, 0));
        let mut take = |sequence, payload: &[u8]| {
            wanted = wanted.checked_sub(1)?;
            let (head, parts) = model.pop_front().unwrap();
            assert_eq!((sequence, vec![payload.to_vec()]), (head.sequence, parts));
            counted = (counted.0 + 1, counted.1 + payload.len());
            Some(())
        };
        let taken = if random.bool() {
            queue.pop_lones(front.kind, |sequence, payload| take(sequence, payload).is_some())
        } else if front.parts == 1 && reader.begin(&mut queue, random.usize(..2000)) {
            while reader.take(front.kind, |sequence, [part], _| take(sequence, part)).is_some() {}
            reader.end(&mut queue)
        } else {
            let mut got = Vec::new();
            let head = queue.pop(|_, part| got.push(part.to_vec()));
            assert_eq!(head.map(|head| (head, got)), model.pop_front());
            (0, 0)
        };
        assert_eq!(taken, counted);
        taken_as_frames += taken.0;
        queue.trim();
        assert!(step % 50 != 0 || model.iter().map(|it| it.0.sequence).eq(queue.sequences()));
        let cost = model.iter().map(|(head, _)| head.cost()).sum();
        assert_eq!((queue.len(), queue.cost()), (model.len(), cost));
    }
    assert!(taken_as_frames > 20);
}

#[test]
fn records_leave_as_they_came_through_growth_rollbacks_and_appends() {
    let mut random = fastrand::Rng::with_seed(9);
    let shared = Message::copy_of(&[7; 2 * PACKED_MAX]).unwrap();
    let (mut queue, mut model) = (RecordQueue::default(), VecDeque::new());
    for sequence in 0..if cfg!(miri) { 300 } else { 20_000 } {
        let part = |_| match random.u8(..8) {
            0 => shared.clone(),
            1 => {
                Message::copy_of(&vec![random.u8(..); PACKED_MAX - 2 + random.usize(..5)]).unwrap()
            }
            _ => Message::copy_of(&vec![random.u8(..); random.usize(..70)]).unwrap(),
        };
        let parts: Vec<_> = (0..sequence % 4).map(part).collect();
        let mut head = Head { sequence, ..Head::of(Kind::Reply, &parts) };
        head.extras.exception = random.bool().then(Default::default);
        let arrives = random.bool();
        if let ([only], true) = (&parts[..], sequence % 8 == 1) {
            queue.push_lone(Kind::Data, sequence, only).unwrap();
            model.push_back((Head { sequence, ..Head::of(Kind::Data, &parts) }, parts));
            continue;
        } else if arrives {
            parts.iter().for_each(|part| queue.push_copy(part).unwrap());
        } else {
            let mut other = RecordQueue::default();
            other.push(&head, &parts);
            queue.append(&mut other);
            model.push_back((head.clone(), parts.clone()));
        }
        for _ in 0..random.u8(..if sequence % 200 < 100 { 2 } else { 5 }) {
            let (first, mut got) = (queue.front_part().map(<[u8]>::to_vec), Vec::new());
            let head = queue.pop(|_, part| got.push(part.to_vec()));
            let (wanted, parts) = model.pop_front().unzip();
            assert_eq!((head, first.as_ref()), (wanted, got.first()));
            assert!(parts.iter().flatten().map(|part| &part[..]).eq(got.iter()));
            queue.trim();
        }
        if arrives && random.u8(..4) == 0 {
            queue.push_part(shared.clone());
            queue.rollback();
        } else if arrives {
            queue.commit(head.kind, sequence, head.extras.clone());
            model.push_back((head, parts));
        }
        assert!(
            sequence % 50 != 0 || model.iter().map(|(head, _)| head.sequence).eq(queue.sequences())
        );
        let cost = model.iter().map(|(head, _)| head.cost()).sum();
        assert_eq!((queue.len(), queue.cost()), (model.len(), cost));
    }
    queue.push(&Head::of(Kind::Data, slice::from_ref(&shared)), [&shared]);
    queue.push_part(shared.clone());
    drop((queue, model));
    assert_eq!(shared.holders(), 1);
}
