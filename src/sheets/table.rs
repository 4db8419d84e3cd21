//! Splits a sheet into rows and cells, whatever saved it.

use std::io::{self, Cursor, SeekFrom};
use std::ops::Range;
use std::path::Path;

use csv::{ByteRecord, Position, ReaderBuilder};

use super::separator::{self, SEPARATORS};
use crate::os::files::{read_plain_file, without_byte_order_mark};

pub const MAX_FILE_BYTES: u64 = 32 << 20;
pub const MAX_ROWS: usize = 250_000;
pub const MAX_ROW_BYTES: usize = 4096;
/// How `.xlsx` and `.ods` files start, and how `.xls` files do.
const WORKBOOK_STARTS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];

/// It has no `Debug`, as it holds secrets.
pub struct Table {
    /// With LF for every line end. A cell that isn't UTF-8 spoils no other, so it stays bytes.
    bytes: Vec<u8>,
    pub separator: u8,
}

pub struct Row {
    /// Counted from 1, as an editor does.
    pub line: usize,
    /// Its place in the table's bytes, without its line end.
    pub span: Range<usize>,
    /// It is the last row, and has no line end.
    pub is_open: bool,
    /// Without the spaces and quotes around them. A row that is too long has none.
    pub cells: Vec<String>,
    columns_not_utf8: Vec<usize>,
}

impl Table {
    /// For a file that is read again and again, so a pipe is refused.
    pub fn read(path: &Path) -> io::Result<Self> {
        Self::new(read_plain_file(path, MAX_FILE_BYTES)?)
    }

    pub fn new(bytes: impl Into<Vec<u8>>) -> io::Result<Self> {
        let bytes = bytes.into();
        if WORKBOOK_STARTS.iter().any(|start| bytes.starts_with(start)) {
            return Err(io::Error::other("it is a workbook; save it as CSV"));
        }
        let bytes = with_lf_line_ends(without_byte_order_mark(bytes)?);
        let table = Self { separator: separator::of(&bytes), bytes };
        if table.rows().nth(MAX_ROWS).is_some() {
            return Err(io::Error::other(format!("it is over the limit of {MAX_ROWS} rows")));
        }
        Ok(table)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Every row but blank ones and comments. They are split one at a time, so a large sheet takes little memory.
    pub fn rows(&self) -> impl Iterator<Item = Row> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.separator).has_headers(false).flexible(true).buffer_capacity(256);
        Rows { table: self, reader: builder.from_reader(Cursor::default()), offset: 0, line: 1 }
    }

    /// Completes "write …", as in "NAME;TOKEN".
    pub fn example(&self, cells: &[&str]) -> String {
        match self.separator {
            b'\t' => cells.join("<tab>"),
            separator => cells.join(&char::from(separator).to_string()),
        }
    }
}

/// A lone CR ends a line too, as Excel for Mac writes them.
fn with_lf_line_ends(mut bytes: Vec<u8>) -> Vec<u8> {
    let mut previous = 0;
    bytes.retain_mut(|byte| {
        let is_end_of_crlf = previous == b'\r' && *byte == b'\n';
        previous = *byte;
        if *byte == b'\r' {
            *byte = b'\n';
        }
        !is_end_of_crlf
    });
    bytes
}

struct Rows<'a> {
    table: &'a Table,
    reader: csv::Reader<Cursor<&'a [u8]>>,
    offset: usize,
    line: usize,
}

impl Iterator for Rows<'_> {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        let bytes = &self.table.bytes[..];
        while self.offset < bytes.len() {
            let rest = &bytes[self.offset..];
            let first_line = rest.split(|byte| *byte == b'\n').next().unwrap_or_default();
            if is_blank(&String::from_utf8_lossy(first_line)) {
                self.pass(first_line);
                continue;
            }
            let (text, record) = self.read_row(rest, first_line);
            let span = self.offset..self.offset + text.len();
            let row = Row::new(self.line, span, text.len() == rest.len(), &record);
            self.pass(text);
            return Some(row);
        }
        None
    }
}

impl<'a> Rows<'a> {
    fn pass(&mut self, text: &[u8]) {
        self.offset += text.len() + 1;
        self.line += 1 + text.iter().filter(|byte| **byte == b'\n').count();
    }

    /// The row with which `rest` starts, as text and as cells.
    fn read_row(&mut self, rest: &'a [u8], first_line: &'a [u8]) -> (&'a [u8], ByteRecord) {
        if first_line.len() > MAX_ROW_BYTES {
            return (first_line, ByteRecord::new());
        }
        let (text, record) = self.read_record(&rest[..rest.len().min(MAX_ROW_BYTES + 2)]);
        let has_line_breaks = text.len() > first_line.len();
        if has_line_breaks && (text.len() > MAX_ROW_BYTES || has_a_stray_quote(text, self.table.separator)) {
            // The quote would swallow other hosts' lines, so it gets only its own.
            return self.read_record(first_line);
        }
        (text, record)
    }

    fn read_record(&mut self, input: &'a [u8]) -> (&'a [u8], ByteRecord) {
        const IN_MEMORY: &str = "bytes in memory can be read, and rows may differ in length";
        *self.reader.get_mut() = Cursor::default();
        self.reader.seek_raw(SeekFrom::Start(0), Position::new()).expect(IN_MEMORY);
        *self.reader.get_mut() = Cursor::new(input);
        let mut record = ByteRecord::new();
        self.reader.read_byte_record(&mut record).expect(IN_MEMORY);
        let text = &input[..self.reader.position().byte() as usize];
        (text.strip_suffix(b"\n").unwrap_or(text), record)
    }
}

/// In a sound row the quotes come in pairs, and the last one ends a cell.
fn has_a_stray_quote(row: &[u8], separator: u8) -> bool {
    let quotes = row.iter().filter(|byte| **byte == b'"').count();
    let after_last_quote = row.rsplit(|byte| *byte == b'"').next().unwrap_or_default();
    quotes % 2 == 1 || after_last_quote.first().is_some_and(|byte| *byte != separator)
}

impl Row {
    fn new(line: usize, span: Range<usize>, is_open: bool, record: &ByteRecord) -> Self {
        let cells = record.iter().map(|cell| trimmed(&String::from_utf8_lossy(cell)).to_owned()).collect();
        let columns_not_utf8 = (0..record.len()).filter(|column| str::from_utf8(&record[*column]).is_err()).collect();
        Self { line, span, is_open, cells, columns_not_utf8 }
    }

    /// Empty where the row is shorter.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn is_utf8(&self, column: usize) -> bool {
        !self.columns_not_utf8.contains(&column)
    }

    pub fn filled_columns(&self) -> Vec<usize> {
        (0..self.cells.len()).filter(|column| !self.cells[*column].is_empty()).collect()
    }
}

/// Whether the line holds no data.
pub fn is_blank(line: &str) -> bool {
    let is_separator = |c: char| u8::try_from(c).is_ok_and(|byte| SEPARATORS.contains(&byte));
    let content = line.trim_start_matches(|c: char| is_padding(c) || is_separator(c));
    // Excel's note of the separator, and the fence around text that was copied from a chat or a wiki.
    let is_markup = content.starts_with("sep=") || content.starts_with("```");
    content.is_empty() || content.starts_with('#') || is_markup
}

pub fn trimmed(cell: &str) -> &str {
    cell.trim_matches(is_padding)
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || character.is_control() || "\"'“”„‘’\u{feff}\u{200b}".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row as `line:cell|cell`.
    fn split(text: &str) -> Vec<String> {
        Table::new(text).unwrap().rows().map(|row| format!("{}:{}", row.line, row.cells.join("|"))).collect()
    }

    #[test]
    fn every_kind_of_line_end_counts_once() {
        assert_eq!(split("a\r\nb\rc\n\nd\n"), ["1:a", "2:b", "3:c", "5:d"]);
    }

    #[test]
    fn a_quoted_cell_may_hold_line_breaks() {
        assert_eq!(split("a,\"one\r\n\"\"two\"\"\nx\",\"y\nz\",b\nc"), ["1:a|one\n\"two\"\nx|y\nz|b", "5:c"]);
    }

    #[test]
    fn a_stray_quote_joins_no_lines() {
        for text in ["\"a,b\nc,d", "\"a,b\n\"c\",d", "\"a,b\n\"c,d", "a,3.5\"\nc,5.25\"", "a,\"b\nc,d\n"] {
            assert_eq!(split(text).len(), 2, "{text}");
        }
        assert_eq!(split("# a,\"b\nc\",d"), ["2:c|d"]);
        assert_eq!(split(&("a\",\"\n".repeat(2000) + "b")).len(), 2001);
    }

    #[test]
    fn a_row_past_the_limit_has_no_cells_and_costs_no_other() {
        let longest = "x".repeat(MAX_ROW_BYTES);
        assert_eq!(split(&format!("{longest}\n{longest},\nb")), [format!("1:{longest}"), "2:".into(), "3:b".into()]);
    }

    #[test]
    fn a_workbook_is_named_as_one() {
        assert!(Table::new(*b"PK\x03\x04\x14\0").err().unwrap().to_string().contains("save it as CSV"));
    }
}
