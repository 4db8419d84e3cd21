//! Imports point one way, and the pure modules reach for no I/O and no clock. `docs/architecture.md` has the map.

use std::fs;
use std::path::{Path, PathBuf};

/// A module may import only those before it.
const MODULES: &[&str] = &[
    "text", "protocol", "settings", "state", "agent", "files", "clock", "ffi", "host", "power", "config", "sheets",
    "store", "net", "process", "observe", "daemon", "sandbox", "terminal", "cli",
];
/// These come first in `MODULES`, so they can import nothing that isn't pure.
const PURE: &[&str] = &["text", "protocol", "settings", "state", "agent"];
/// Nothing on the loop's thread may block. `threads` and `startup` run on others.
const ON_THE_LOOP: &[&str] =
    &["daemon/mod.rs", "daemon/outside.rs", "daemon/http.rs", "daemon/inbox.rs", "daemon/drivers"];

const IO_OR_CLOCK: &[&str] = &[
    "tokio",
    "rustix",
    "std::fs",
    "std::io",
    "std::env",
    "std::process",
    "std::thread",
    "std::os",
    "TcpStream",
    "UdpSocket",
    "ToSocketAddrs",
    "::now()",
    "Instant",
    "TimeZone::get",
    "TimeZone::system",
    "in_tz(",
    "print!",
    "println!",
    "dbg!",
    "Rng::new",
    ".exists()",
    ".metadata()",
    ".is_file()",
    ".is_dir()",
];
const BLOCKING: &[&str] = &[
    "std::fs",
    "fs::",
    "File::",
    "crate::store",
    "crate::files",
    "thread::sleep",
    "spawn_blocking",
    "println!",
    "stderr",
];

fn files_under(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| files_under(&entry.unwrap().path())).collect();
    }
    let file = path.with_extension("rs");
    assert!(file.exists() || path.exists(), "{} is gone", path.display());
    if file.exists() { vec![file] } else { Vec::new() }
}

/// The lines of a module that go into the program, with their places. Comments and tests are left out.
fn code_of(module: &str) -> Vec<(String, String)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut lines = Vec::new();
    for file in files_under(&source.join(module)) {
        let name = file.strip_prefix(&source).unwrap().display().to_string();
        let text = fs::read_to_string(&file).unwrap();
        if name.contains("tests") || name.contains("simulation") {
            continue;
        }
        let program = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for (number, line) in (1..).zip(program.lines()) {
            if !line.trim_start().starts_with("//") {
                lines.push((format!("{name}:{number}"), line.to_owned()));
            }
        }
    }
    lines
}

fn uses_of(words: &[&str], modules: &[&str]) -> Vec<String> {
    let mut found = Vec::new();
    for (place, line) in modules.iter().flat_map(|module| code_of(module)) {
        found.extend(words.iter().filter(|word| line.contains(*word)).map(|word| format!("{place}: {word}")));
    }
    found
}

#[test]
fn every_module_has_a_place_in_the_order() {
    let main = include_str!("../src/main.rs");
    let mut declared: Vec<_> = main.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    declared.retain(|module| *module != "testing");
    let mut ordered = MODULES.to_vec();
    ordered.sort_unstable();
    assert_eq!(declared, ordered);
    assert!(MODULES.starts_with(PURE));
}

#[test]
fn imports_point_one_way() {
    for (place, module) in MODULES.iter().enumerate() {
        for (at, line) in code_of(module) {
            for path in line.split("crate::").skip(1) {
                let first_name = path.split(';').next().unwrap();
                let grouped =
                    first_name.strip_prefix('{').map(|group| group.split([',', '}']).map(str::trim).collect());
                let names: Vec<_> = grouped.unwrap_or_else(|| path.split([':', ';']).take(1).collect());
                let upwards = names.iter().find(|name| MODULES[place + 1..].contains(name));
                assert_eq!(upwards, None, "{at} imports a module that comes after {module}");
            }
        }
    }
}

#[test]
fn the_pure_modules_reach_for_no_io_and_no_clock() {
    assert_eq!(uses_of(IO_OR_CLOCK, PURE), [""; 0]);
    let unseeded = uses_of(&["fastrand::"], PURE).len() - uses_of(&["fastrand::Rng"], PURE).len();
    assert_eq!(unseeded, 0, "randomness comes from a seed");
    assert!(!uses_of(IO_OR_CLOCK, &["clock"]).is_empty(), "the search finds what is there");
}

#[test]
fn the_loops_own_code_touches_no_file() {
    assert_eq!(uses_of(BLOCKING, ON_THE_LOOP), [""; 0]);
    assert!(!uses_of(BLOCKING, &["daemon/threads"]).is_empty(), "the search finds what is there");
}
