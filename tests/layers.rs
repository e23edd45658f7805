//! The rules of `docs/architecture.md` about what each layer of `src/` may name.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// From the top. A layer imports only from later rows.
const LAYERS: &[&[&str]] = &[
    &["simulation"],
    &["ffi"],
    &["client", "proxy"],
    &["poller"],
    &["context"],
    &["socket"],
    &["link"],
    &["protocol", "transport"],
    &["runtime"],
    &["message"],
    &["options"],
    &["sys"],
    &["error"],
];

const UNSAFE_LAYERS: [&str; 3] = ["ffi", "message", "sys"];

struct Source {
    /// From `src/`.
    path: PathBuf,
    layer: String,
    /// Without comments.
    code: String,
}

impl Source {
    fn new(path: &Path, text: &str) -> Self {
        let Some(Component::Normal(first)) = path.components().next() else { panic!("{path:?}") };
        let layer = first.to_string_lossy().trim_end_matches(".rs").to_owned();
        let lines = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        Self { path: path.into(), layer, code: Vec::from_iter(lines).join("\n") }
    }

    fn mentions(&self, word: &str) -> bool {
        self.code.split(|letter| !is_in_word(letter)).any(|found| found == word)
    }

    /// What is left without its unit tests, which come last in a file.
    fn product_code(&self) -> &str {
        let is_test = self.path.iter().any(|name| name == "tests" || name == "tests.rs");
        if is_test { "" } else { self.code.split("#[cfg(test)]\nmod tests {").next().unwrap() }
    }

    /// Whether it names a variant of this enum, or imports them.
    fn names_variant_of(&self, name: &str) -> bool {
        self.product_code().contains(&format!("{name}::"))
    }

    /// The first name of each path from the crate's root, those in `crate::{a, b::c}` too.
    fn imports(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for rest in self.code.split("crate::").skip(1) {
            names.push(first_word(rest));
            let mut depth = 0;
            for (at, letter) in rest.char_indices() {
                depth += i32::from(letter == '{') - i32::from(letter == '}');
                match (depth, letter) {
                    (0, _) => break,
                    (1, '{' | ',') => names.push(first_word(&rest[at + 1..])),
                    _ => {}
                }
            }
        }
        names.retain(|name| !name.is_empty() && *name != self.layer);
        names
    }

    /// Whether a `use super::…` outside any inline module reaches the crate's root.
    fn climbs_out(&self) -> bool {
        let depth = self.path.iter().count() - usize::from(self.path.ends_with("mod.rs"));
        let to_root = format!("use {}", "super::".repeat(depth));
        self.code.lines().any(|line| line.trim_start_matches("pub ").starts_with(&to_root))
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|letter| !is_in_word(letter)).next().unwrap_or_default()
}

fn rank(layer: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&layer))
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut unread, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            unread.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            sources.push(Source::new(path.strip_prefix(&root).unwrap(), &text));
        }
    }
    sources
}

#[track_caller]
fn assert_no_file(offends: impl Fn(&Source) -> bool) {
    let offenders = Vec::from_iter(sources().into_iter().filter(offends).map(|it| it.path));
    assert!(offenders.is_empty(), "{offenders:?}");
}

fn imports_point_up(source: &Source) -> bool {
    let is_below = |name| rank(&source.layer).is_some_and(|own| rank(name) > Some(own));
    !source.imports().into_iter().all(is_below) || source.climbs_out()
}

#[test]
fn imports_point_down() {
    assert_no_file(|source| !matches!(&*source.layer, "lib" | "bin") && imports_point_up(source));
}

#[test]
fn every_way_to_spell_an_upward_import_is_seen() {
    let offends = |path: &str, code| imports_point_up(&Source::new(path.as_ref(), code));
    assert!(offends("link/lane.rs", "let socket = crate::socket::Socket::from_raw(0);"));
    assert!(offends("link/lane.rs", "use crate::{sys::{Flag, Time},\n socket};"));
    assert!(offends("link/lane.rs", "use super::super::socket;"));
    assert!(offends("link/mod.rs", "use super::socket;"));
    assert!(offends("protocol/raw.rs", "use crate::transport::Wire;"));
    assert!(!offends("link/lane.rs", "use crate::{error, sys::{socket}};\n// crate::socket"));
}

/// The compiler refuses `unsafe` wherever the lint is not lifted.
#[test]
fn unsafe_code_is_allowed_in_three_layers() {
    assert_no_file(|source| {
        source.mentions("unsafe_code") && !UNSAFE_LAYERS.contains(&&*source.layer)
    });
}

#[test]
fn only_those_layers_and_the_errno_list_name_libc() {
    assert_no_file(|source| {
        source.mentions("libc")
            && !UNSAFE_LAYERS.contains(&&*source.layer)
            && source.layer != "error"
    });
}

#[test]
fn protocols_do_no_io_and_read_no_clock() {
    let outside = ["::now(", ".has_come(", "mio::", "socket2::", "std::net", "std::fs", "std::os"];
    assert_no_file(|source| {
        source.layer == "protocol" && outside.iter().any(|name| source.code.contains(name))
    });
}

fn asks_which_protocol(source: &Source) -> bool {
    let mut words = source.product_code().split(|letter| !is_in_word(letter));
    source.names_variant_of("ProtocolKind")
        || words.any(|word| {
            ["Zmp", "Zmtp", "Bolt", "Hbase", "zmtp", "bolt", "hbase", "Raw", "WsStream"]
                .contains(&word)
        })
}

#[test]
fn no_link_asks_which_protocol() {
    assert_no_file(|source| source.layer == "link" && asks_which_protocol(source));
}

#[test]
fn no_socket_asks_which_protocol() {
    assert_no_file(|source| source.layer == "socket" && asks_which_protocol(source));
}

#[test]
fn transports_name_protocols_only_in_the_table_of_schemes() {
    assert_no_file(|source| {
        source.layer == "transport"
            && source.names_variant_of("ProtocolKind")
            && source.path != Path::new("transport/endpoint.rs")
    });
}

#[test]
fn no_link_or_transport_asks_which_pattern() {
    assert_no_file(|source| {
        matches!(&*source.layer, "link" | "transport") && source.names_variant_of("SocketType")
    });
}

#[test]
fn a_question_about_the_protocol_is_seen_outside_tests() {
    let asks = |code| asks_which_protocol(&Source::new("link/peer.rs".as_ref(), code));
    assert!(asks("peer.protocol() == ProtocolKind::Zmp"));
    assert!(asks("Box::new(crate::protocol::bolt::Bolt::new(options))"));
    assert!(!asks("fn of(kind: ProtocolKind) {}\n#[cfg(test)]\nmod tests { ProtocolKind::Zmp }"));
}

#[test]
fn a_link_type_has_its_methods_in_the_file_that_defines_it() {
    assert_no_file(|source| {
        let blocks = source.code.lines().filter_map(|line| line.strip_prefix("impl "));
        let mut types = blocks.filter(|rest| !rest.contains(" for ")).map(first_word);
        let words = Vec::from_iter(source.code.split(|letter| !is_in_word(letter)));
        let defines = |name| {
            words.windows(2).any(|pair| matches!(pair[0], "struct" | "enum") && pair[1] == name)
        };
        source.layer == "link" && !types.all(defines)
    });
}

/// A forked child must not park in parking_lot's table: see `sys/lock.rs`. The two files that are
/// excused only ever try their locks.
#[test]
fn the_library_locks_with_the_mutex_of_sys() {
    let excused = ["message/recycling.rs", "transport/tls/system.rs"].map(Path::new);
    assert_no_file(|source| {
        source.mentions("parking_lot")
            && !matches!(&*source.layer, "sys" | "bin")
            && !excused.contains(&&*source.path)
    });
}
