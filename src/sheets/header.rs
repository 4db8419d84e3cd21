//! Tells from a header which column holds what.

use std::io;

use super::table::{Row, Table};
use meris_core::protocol::Code;
use meris_core::text::TOKEN_PREFIX;

pub const CODES: &[&str] = &["code", "codes", "paircode", "pairingcode", "pairingcodes", "meriscode"];
pub const TOKENS: &[&str] = &["token", "tokens", "devicetoken", "workertoken", "meristoken"];
pub const SERVERS: &[&str] = &["server", "serverurl", "url", "service"];
/// Each may also end in `name`.
const NAMES: &[&str] = &["name", "host", "hosts", "rig", "node", "machine", "computer"];
/// These may stand beside a shorter name, so they count only where none of the above does. A bare `device` is not
/// among them, as it often heads the GPU's model.
const OTHER_NAMES: &[&str] = &["devicename", "server", "worker", "fqdn"];
/// A header is among this many rows at the top. What is above it is a title.
const HEADER_WITHIN: usize = 20;

/// What a header says about the hosts' names.
#[derive(Clone, Copy, PartialEq)]
pub enum NameColumn {
    Known(usize),
    /// The only other column, under a heading that we don't know. It may hold racks or models.
    Guessed(usize),
    /// There are several other columns, and we know none of their headings.
    Unclear,
    None,
}

/// A cell as it is compared with headings: `Pair-Code` is `paircode`.
fn heading(cell: &str) -> String {
    cell.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The columns that have one of `headings`.
pub fn columns(row: &Row, headings: &[&str]) -> Vec<usize> {
    (0..row.cells.len()).filter(|column| headings.contains(&heading(row.cell(*column)).as_str())).collect()
}

/// Looks among the columns that aren't `taken`.
pub fn name_column(row: &Row, taken: &[usize]) -> NameColumn {
    let mut others = row.filled_columns();
    others.retain(|column| !taken.contains(column));
    let first_among = |known: &[&str]| {
        let is_known =
            |heading: String| known.contains(&&*heading) || known.contains(&heading.trim_end_matches("name"));
        others.iter().copied().find(|column| is_known(heading(row.cell(*column))))
    };
    if let Some(column) = first_among(NAMES).or_else(|| first_among(OTHER_NAMES)) {
        return NameColumn::Known(column);
    }
    match others[..] {
        [] => NameColumn::None,
        [only] => NameColumn::Guessed(only),
        _ => NameColumn::Unclear,
    }
}

/// Such as `Pairing codes, hall 2`, which has a heading in it by chance.
pub fn is_a_title(row: &Row) -> bool {
    let starts_with_a_plural = ["codes", "tokens"].iter().any(|plural| heading(row.cell(0)).ends_with(plural));
    starts_with_a_plural && matches!(name_column(row, &[0]), NameColumn::Guessed(_) | NameColumn::Unclear)
}

pub fn names_are_unclear(line: usize) -> io::Error {
    io::Error::other(format!("the header on line {line} doesn't say which column has the hosts; call that one `name`"))
}

/// The line of the first header, or 0 if there is none near the top.
pub fn first_line(table: &Table, is_header: impl Fn(&Row) -> bool) -> usize {
    table.rows().take(HEADER_WITHIN).find(is_header).map_or(0, |row| row.line)
}

pub fn is_heading_or_secret(cell: &str) -> bool {
    let is_one_word = cell.chars().all(|c| c.is_ascii_alphanumeric() || "_- ".contains(c));
    let is_heading = [CODES, TOKENS].concat().contains(&heading(cell).as_str());
    is_one_word && (is_heading || cell.starts_with(TOKEN_PREFIX) || Code::shaped(cell).is_some())
}
