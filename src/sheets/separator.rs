//! Tells which separator a sheet has. A file has one.

use super::header;
use super::table::{MAX_ROW_BYTES, is_blank, trimmed};

/// In a tie, the first wins.
pub const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
const LINES_LOOKED_AT: usize = 100;

/// The one that most often sets a heading, a code or a token apart, since notes and titles have commas too.
pub fn of(sheet: &[u8]) -> u8 {
    let lines: Vec<_> = sheet
        .split(|byte| *byte == b'\n')
        .filter(|line| line.len() <= MAX_ROW_BYTES && line.iter().any(|byte| SEPARATORS.contains(byte)))
        .map(String::from_utf8_lossy)
        .filter(|line| !is_blank(line))
        .take(LINES_LOOKED_AT)
        .collect();
    let score = |separator: &u8| {
        let separator = char::from(*separator);
        let with_it = || lines.iter().filter(|line| line.contains(separator));
        let sets_one_apart = |line: &str| line.split(separator).map(trimmed).any(header::is_heading_or_secret);
        (with_it().filter(|line| sets_one_apart(line)).count(), with_it().count())
    };
    SEPARATORS.into_iter().rev().max_by_key(score).unwrap_or(b',')
}
