//! Writes `zlink.h`. This module belongs to the build script, not to the library.

mod options;

use std::env;

/// Each name that starts with the first text is also given the second in its place.
const SHORTER_NAMES: [(&str, &str); 3] = [
    ("ZLINK_SEND_FLAGS_DONTWAIT", "ZLINK_DONTWAIT"),
    ("ZLINK_SOCKET_MONITOR_EVENT_", "ZLINK_EVENT_"),
    ("ZLINK_DISCONNECT_REASON_", "ZLINK_DISCONNECT_"),
];

pub fn generate() -> String {
    let rows = options::rows();
    let declarations = declarations();
    let header = [
        prelude(&rows),
        options::enums(&rows),
        "\n".into(),
        declarations.clone(),
        shorter_names(&declarations),
        layout_checks(),
        "\n#endif\n".into(),
    ];
    with_tags(&header.concat())
}

fn prelude(rows: &[options::Row]) -> String {
    let mut text = include_str!("prelude.h.in").to_owned();
    for part in ["MAJOR", "MINOR", "PATCH"] {
        let number = env::var(format!("CARGO_PKG_VERSION_{part}")).unwrap();
        text = text.replace(&format!("@{part}@"), &number);
    }
    rows.iter().fold(text, |text, row| text.replace(&format!("@{}@", row.field), row.c_default()))
}

fn declarations() -> String {
    let config = cbindgen::Config::from_file("src/ffi/header/cbindgen.toml").unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src("src/ffi/mod.rs");
    let mut text = Vec::new();
    match builder.generate() {
        Ok(bindings) => bindings.write(&mut text),
        // The compiler is about to report the same fault, and better.
        Err(cbindgen::Error::ParseSyntaxError { .. }) => {}
        Err(error) => panic!("{error}"),
    }
    String::from_utf8(text).unwrap().replace("_fn * ", "_fn *")
}

fn shorter_names(declarations: &str) -> String {
    let enumerators =
        declarations.lines().filter_map(|line| Some(line.split_once(" = ")?.0.trim()));
    let defines = enumerators.flat_map(|name| {
        SHORTER_NAMES.iter().filter_map(move |(long, short)| {
            Some(format!("#define {short}{} {name}\n", name.strip_prefix(long)?))
        })
    });
    format!("\n// Shorter names.\n{}", defines.collect::<String>())
}

fn layout_checks() -> String {
    macro_rules! layouts {
        ($($type:ident $size:literal { $($field:ident $offset:literal),* })*) => {
            concat!($(
                "typedef char ", stringify!($type), "_layout[",
                "sizeof(", stringify!($type), ") == ", $size,
                $(
                    "\n  && offsetof(", stringify!($type), ", ", stringify!($field), ")",
                    " == ", $offset,
                )*
                " ? 1 : -1];\n",
            )*)
        };
    }
    let why = "These fail to compile where structs are laid out otherwise than in the library.";
    format!("\n// {why}\n{}", include!("../layout_table.rs"))
}

/// Lets programs write `struct zlink_pollitem_t`. cbindgen's own tags would also clutter every
/// signature.
fn with_tags(header: &str) -> String {
    let mut lines: Vec<String> = header.lines().map(str::to_owned).collect();
    let mut opening = None;
    for index in 0..lines.len() {
        if matches!(&*lines[index], "typedef struct {" | "typedef enum {") {
            opening = Some(index);
        } else if let Some(name) = lines[index].strip_prefix("} ")
            && let Some(opening) = opening.take()
        {
            lines[opening] = lines[opening].replace('{', &name.replace(';', " {"));
        }
    }
    lines.join("\n") + "\n"
}
