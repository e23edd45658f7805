//! Fails the build if a struct leaves the layout that C expects.

use super::budget::*;
use super::completion::*;
use super::counters::*;
use super::extras::*;
use super::message::*;
use super::monitor::*;
use super::monitor_status::*;
use super::poll::*;
use super::service::*;
use super::snapshot::*;
use super::socket::*;

macro_rules! layouts {
    ($($type:ident $size:literal { $($field:ident $offset:literal),* })*) => {
        const _: () = {$(
            assert!(size_of::<$type>() == $size);
            $(assert!(std::mem::offset_of!($type, $field) == $offset);)*
        )*};
    };
}

include!("layout_table.rs");
