//! Splits a sheet's text into records. A record is one line, or a few where a quoted cell holds line breaks.

use super::rows::SEPARATORS;

/// A quote that isn't closed within this many more lines is a stray one, and costs only its own line.
const MAX_LINE_BREAKS_IN_CELL: usize = 20;

/// Each record without its line end, and the number of its first line.
pub fn records(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut rest = text;
    let mut next_line = 1;
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (length, lines) = record_length(rest);
        let record = (next_line, &rest[..length]);
        rest = after_line_end(&rest[length..]);
        next_line += lines;
        Some(record)
    })
}

/// The length of the record with which `text` starts, in bytes and in lines.
fn record_length(text: &str) -> (usize, usize) {
    let first = first_line(text);
    if !opens_a_cell(first) {
        return (first.len(), 1);
    }
    let mut rest = &text[first.len()..];
    for line_breaks in 1..=MAX_LINE_BREAKS_IN_CELL {
        rest = after_line_end(rest);
        let line = first_line(rest);
        rest = &rest[line.len()..];
        let Some(after_quote) = after_first_lone_quote(line) else { continue };
        if !after_quote.bytes().next().is_none_or(is_separator) {
            break;
        }
        if !opens_a_cell(after_quote) {
            return (text.len() - rest.len(), 1 + line_breaks);
        }
    }
    (first.len(), 1)
}

/// A lone CR ends a line too, as Excel for Mac writes them.
fn first_line(text: &str) -> &str {
    text.split(['\n', '\r']).next().unwrap_or_default()
}

fn after_line_end(text: &str) -> &str {
    text.strip_prefix("\r\n").or(text.strip_prefix(['\n', '\r'])).unwrap_or(text)
}

/// Whether the line leaves a quote open at the start of a cell. An inch mark, as in `3.5" bay`, opens none.
fn opens_a_cell(line: &str) -> bool {
    if line.starts_with('#') || line.matches('"').count().is_multiple_of(2) {
        return false;
    }
    let plain = line.replace("\"\"", "");
    let before_quote = plain.rsplit_once('"').map_or("", |(before, _)| before);
    before_quote.bytes().last().is_none_or(is_separator)
}

/// Within a quoted cell, two quotes in a row stand for one, and a lone one ends the cell.
fn after_first_lone_quote(line: &str) -> Option<&str> {
    let mut rest = line;
    loop {
        let (_, after) = rest.split_once('"')?;
        match after.strip_prefix('"') {
            Some(after_pair) => rest = after_pair,
            None => return Some(after),
        }
    }
}

fn is_separator(byte: u8) -> bool {
    SEPARATORS.contains(&byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Vec<(usize, &str)> {
        records(text).collect()
    }

    #[test]
    fn every_kind_of_line_end_counts_once() {
        assert_eq!(split("a\r\nb\rc\n\nd\n"), [(1, "a"), (2, "b"), (3, "c"), (4, ""), (5, "d")]);
    }

    #[test]
    fn a_quoted_cell_may_hold_line_breaks() {
        let record = "a,\"one\r\n\"\"two\"\"\n\",\"three\nfour\",b";
        assert_eq!(split(&format!("{record}\nc")), [(1, record), (5, "c")]);
    }

    #[test]
    fn a_stray_quote_joins_no_lines() {
        for text in ["\"a,b\nc,d", "\"a,b\n\"c\",d", "a,3.5\"\nc,5.25\"", "# a,\"b\nc\",d"] {
            assert_eq!(split(text).len(), 2, "{text}");
        }
    }
}
