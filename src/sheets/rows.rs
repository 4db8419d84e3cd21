//! Splits a sheet into rows and cells, whatever saved it.

use std::fs::File;
use std::io;
use std::path::Path;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use rustix::fs::OFlags;

use super::records::records;
use crate::os::files::{open_plain_file, read_text};

pub const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_ROWS: usize = 250_000;
const MAX_ROW_BYTES: usize = 4096;
const MAX_LINES_NAMED: usize = 20;
pub const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
const NAME_HEADINGS: &[&str] = &["name", "host", "rig", "node", "machine", "computer"];
/// These may also head a GPU's model, a URL or a longer name, so they count only where none of the above does.
const VAGUE_NAME_HEADINGS: &[&str] = &["device", "server", "worker", "fqdn"];
/// A header is among this many rows at the top. What is above it is a title.
pub const HEADER_WITHIN: usize = 20;

pub fn read_file(path: &Path) -> io::Result<String> {
    let file = open_plain_file(path, File::options().read(true), OFlags::empty())?;
    read_text(file, MAX_FILE_BYTES)
}

pub struct Row {
    /// Counted from 1, as an editor does.
    pub line: usize,
    pub cells: Vec<String>,
}

impl Row {
    /// Empty where the row is shorter.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The cells as they are compared with headings: `Pair-Code` is `paircode`.
    pub fn headings(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.to_lowercase().replace([' ', '-', '_'], "")).collect()
    }
}

/// Which of `columns` holds the hosts' names, by its heading.
pub fn name_column(headings: &[String], columns: &[usize]) -> Option<usize> {
    let first_among = |known: &[&str]| {
        let is_known = |heading: &str| known.contains(&heading) || known.contains(&heading.trim_end_matches("name"));
        columns.iter().copied().find(|column| is_known(&headings[*column]))
    };
    first_among(NAME_HEADINGS).or_else(|| first_among(VAGUE_NAME_HEADINGS))
}

/// Every row but blank ones and comments. They are split one at a time, so a large sheet takes little memory.
pub fn rows(text: &str) -> io::Result<impl Iterator<Item = Row>> {
    let filled = || records(text).filter(|(_, record)| !is_blank(record));
    if filled().nth(MAX_ROWS).is_some() {
        return Err(io::Error::other(format!("it is over the limit of {MAX_ROWS} rows")));
    }
    let mut splitter = Splitter::new();
    Ok(filled().map(move |(line, record)| Row { line, cells: splitter.cells(record) }))
}

/// Whether the line holds no data.
pub fn is_blank(line: &str) -> bool {
    let is_separator = |c: char| u8::try_from(c).is_ok_and(|byte| SEPARATORS.contains(&byte));
    let content = line.trim_start_matches(|c: char| is_padding(c) || is_separator(c));
    // Excel's note of the separator, and the fence around text that was copied from a chat or a wiki.
    let is_markup = content.starts_with("sep=") || content.starts_with("```");
    content.is_empty() || content.starts_with('#') || is_markup
}

/// The first of the separators that is outside quotes, or else a comma.
pub fn separator_of(line: &str) -> u8 {
    let mut unquoted = line.split('"').step_by(2).flat_map(str::bytes);
    unquoted.find(|byte| SEPARATORS.contains(byte)).unwrap_or(b',')
}

/// Splits each record by itself, so that a stray quote or a change of separator costs one row and not the rest.
struct Splitter {
    /// One for each of `SEPARATORS`, since a reader is slow to build.
    readers: [Reader; SEPARATORS.len()],
}

impl Splitter {
    fn new() -> Self {
        Self { readers: SEPARATORS.map(|separator| ReaderBuilder::new().delimiter(separator).build()) }
    }

    fn cells(&mut self, line: &str) -> Vec<String> {
        if line.len() > MAX_ROW_BYTES {
            return Vec::new();
        }
        let separator = separator_of(line);
        let reader = &mut self.readers[SEPARATORS.iter().position(|known| *known == separator).unwrap_or(0)];
        reader.reset();

        let mut cells = Vec::new();
        let mut rest = line.as_bytes();
        let mut cell = vec![0; line.len() + 1];
        let mut length = 0;
        loop {
            let (result, read, written) = reader.read_field(rest, &mut cell[length..]);
            rest = &rest[read..];
            length += written;
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => {
                    cells.push(String::from_utf8_lossy(&cell[..length]).trim_matches(is_padding).to_owned());
                    length = 0;
                }
                ReadFieldResult::End | ReadFieldResult::OutputFull => return cells,
            }
        }
    }
}

pub fn is_padding(character: char) -> bool {
    character.is_whitespace() || character.is_control() || "\"'“”„‘’\u{feff}\u{200b}".contains(character)
}

/// Some lines of a sheet. Messages name them by number only, as a line may hold a secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LineNumbers {
    first_few: Vec<usize>,
    count: usize,
}

impl LineNumbers {
    pub fn push(&mut self, line: usize) {
        self.count += 1;
        if self.count <= MAX_LINES_NAMED {
            self.first_few.push(line);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}

/// Such as `line 3`, or `lines 1, 2 and 5 more`.
impl std::fmt::Display for LineNumbers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let noun = if self.count == 1 { "line" } else { "lines" };
        let numbers: Vec<_> = self.first_few.iter().map(usize::to_string).collect();
        write!(f, "{noun} {}", numbers.join(", "))?;
        if self.count > numbers.len() {
            write!(f, " and {} more", self.count - numbers.len())?;
        }
        Ok(())
    }
}
