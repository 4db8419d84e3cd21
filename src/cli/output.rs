//! Results go to stdout, and complaints to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::Table;
use serde::Serialize;

/// A reader that has left, as `head` does, is no failure of ours.
pub fn say(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    say(serde_json::to_string_pretty(value)?)
}

/// `value` for programs, or `text` for people.
pub fn either(as_json: bool, value: &impl Serialize, text: impl Display) -> io::Result<()> {
    if as_json { json(value) } else { say(text) }
}

pub fn complain(text: impl Display) {
    let _ = writeln!(io::stderr(), "error: {text}");
}

pub fn warn(text: impl Display) {
    let _ = writeln!(io::stderr(), "warning: {text}");
}

pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// A figure with its unit, or a mark that it is unknown.
pub fn figure(value: Option<f64>, unit: &str) -> String {
    value.map_or("?".into(), |value| format!("{value:.0}{unit}"))
}
