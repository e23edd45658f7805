//! What the fuzz targets share. An input is [`Settings`], then bytes from a peer.

pub mod conversation;
pub mod heap;
pub mod samples;

use std::path::PathBuf;
use std::{env, fs};

use zlink::options::{Options, SocketType};

/// Bytes that choose what is under test. A target gives each its meaning, but the last two pick
/// the limit on a record and the way that the input is cut.
#[derive(Clone, Copy)]
pub struct Settings(pub [u8; 6]);

impl Settings {
    pub fn split(input: &[u8]) -> Option<(Self, &[u8])> {
        input.split_first_chunk().map(|(settings, rest)| (Self(*settings), rest))
    }

    pub fn pick<T: Copy>(self, index: usize, choices: &[T]) -> T {
        choices[usize::from(self.0[index]) % choices.len()]
    }

    pub fn options(self, socket_type: SocketType) -> Options {
        let mut options = Options::new(socket_type);
        options.routing_id = b"id".into();
        options.maxmsgsize = self.pick(4, &[options.maxmsgsize, -1, 5, 100, 10_000]);
        options
    }

    /// Small at first, so that even a short input is cut many times. None is 0.
    pub fn read_sizes(self) -> impl FnMut() -> usize + Send + 'static {
        let mut random = fastrand::Rng::with_seed(self.0[5].into());
        let (small, mut count) = (self.pick(5, &[1, 3, 20, 300]), 0);
        move || {
            count += 1;
            let most = if count > 400 && random.bool() { 5000 } else { small };
            random.usize(1..=most)
        }
    }

    pub fn cut(self, mut wire: &[u8]) -> Vec<&[u8]> {
        let mut size = self.read_sizes();
        let next = || wire.split_off(..size().min(wire.len())).filter(|read| !read.is_empty());
        std::iter::from_fn(next).collect()
    }
}

/// Puts valid inputs in the corpus, which is the program's first argument. They are made by the
/// encoders of the day, so they never go stale.
pub fn sow(seeds: impl FnOnce(&mut dyn FnMut(Settings, &[u8]))) {
    heap::assert_is_counted();
    let Some(corpus) = env::args_os().nth(1).map(PathBuf::from).filter(|it| it.is_dir()) else {
        return;
    };
    let mut count = 0;
    seeds(&mut |settings, wire| {
        count += 1;
        fs::write(corpus.join(format!("seed-{count}")), [&settings.0, wire].concat()).unwrap();
    });
}
