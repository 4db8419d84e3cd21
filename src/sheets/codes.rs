//! The fleet's sheet of codes, as people and spreadsheets save it.

use std::fs::File;
use std::io;
use std::path::Path;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use rustix::fs::OFlags;

use crate::files::{open_plain_file, read_text};
use crate::protocol::Code;

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_ROWS: usize = 250_000;
const MAX_LINE_BYTES: usize = 4096;
const MAX_LINES_NAMED: usize = 20;
const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// A title sits within this many lines above its header.
const HEADER_WITHIN: usize = 20;
const CODE_HEADINGS: &[&str] = &["code", "codes", "paircode", "pairingcode", "pairingcodes", "meriscode"];
const NAME_HEADINGS: &[&str] = &["name", "host", "rig", "node", "machine", "device", "server", "worker", "computer"];

/// What a sheet holds for one host.
#[derive(Debug, Default, PartialEq)]
pub struct Sheet {
    /// On lines that name this host.
    pub own: Vec<Code>,
    /// On lines that name none.
    pub unnamed: Vec<Code>,
    pub for_other_hosts: usize,
    /// The first few lines that weren't understood, by number, and how many there were.
    pub skipped_lines: Vec<usize>,
    pub skipped: usize,
}

#[derive(Clone, Copy)]
struct Columns {
    name: Option<usize>,
    code: usize,
}

impl Sheet {
    pub fn read(path: &Path, host: &str) -> io::Result<Self> {
        let file = open_plain_file(path, File::options().read(true), OFlags::empty())?;
        Self::parse(&read_text(file, MAX_FILE_BYTES)?, host)
    }

    pub fn parse(text: &str, host: &str) -> io::Result<Self> {
        let (host, mut splitter, mut sheet) = (host.to_lowercase(), Splitter::new(), Self::default());
        // A lone CR ends a line too, as Excel for Mac writes them.
        let lines = || (1..).zip(text.lines().flat_map(|line| line.split('\r'))).filter(|(_, line)| !is_blank(line));
        let header =
            lines().take(HEADER_WITHIN).find_map(|(number, line)| Some((number, columns(&splitter.cells(line))?)));
        for (row, (number, line)) in lines().enumerate() {
            if row == MAX_ROWS {
                return Err(io::Error::other(format!("it is over the limit of {MAX_ROWS} rows")));
            }
            let cells = splitter.cells(line);
            if columns(&cells).is_some() {
                continue;
            }
            let above_header = header.is_some_and(|(header, _)| number < header);
            let by_header = header.filter(|_| !above_header).and_then(|(_, columns)| by_columns(&cells, columns));
            match by_header.unwrap_or_else(|| by_shape(&cells)) {
                // Above a header is the title, which may happen to be shaped like a code.
                None | Some(("", _)) if above_header => {}
                Some(("", code)) if Code::shaped(&host).as_ref() != Some(&code) => sheet.unnamed.push(code),
                Some((name, code)) if name.to_lowercase() == host => sheet.own.push(code),
                Some((name, _)) if !name.is_empty() => sheet.for_other_hosts += 1,
                _ => {
                    sheet.skipped += 1;
                    sheet.skipped_lines.extend((sheet.skipped <= MAX_LINES_NAMED).then_some(number));
                }
            }
        }
        Ok(sheet)
    }

    /// Names lines by number only, as a line may hold a code.
    pub fn note(&self) -> Option<String> {
        let numbers: Vec<_> = self.skipped_lines.iter().map(usize::to_string).collect();
        let more = match self.skipped - numbers.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let lines = if self.skipped == 1 { "line" } else { "lines" };
        (self.skipped > 0).then(|| {
            format!(
                "skipped {lines} {}{more}: write XXXX-XXXX, alone or after a host's name and a comma",
                numbers.join(", ")
            )
        })
    }
}

fn is_blank(line: &str) -> bool {
    let filler =
        |c: char| c.is_whitespace() || c == '"' || u8::try_from(c).is_ok_and(|byte| SEPARATORS.contains(&byte));
    let content = line.trim_start_matches(filler);
    content.is_empty() || content.starts_with('#') || content.starts_with("sep=")
}

/// Where this row, if it is a header, says the names and codes are.
fn columns(cells: &[String]) -> Option<Columns> {
    let words: Vec<_> = cells.iter().map(|cell| cell.to_lowercase().replace([' ', '-', '_'], "")).collect();
    let code = words.iter().position(|word| CODE_HEADINGS.contains(&word.as_str()))?;
    // A host may be called "code".
    if cells.iter().enumerate().any(|(column, cell)| column > code && Code::shaped(cell).is_some()) {
        return None;
    }
    let names = |word: &String| word == "name" || NAME_HEADINGS.contains(&word.trim_end_matches("name"));
    let before_the_codes = || words[..code].iter().rposition(|word| !word.is_empty());
    Some(Columns { name: words.iter().position(names).or_else(before_the_codes), code })
}

type Row<'a> = Option<(&'a str, Code)>;

/// `None` where the header doesn't settle it: it has no column of names, or the row is a lone cell.
fn by_columns(cells: &[String], columns: Columns) -> Option<Row<'_>> {
    let (name, code) = (cells.get(columns.name?)?, cells.get(columns.code)?);
    Some(Code::shaped(code).map(|code| (name.as_str(), code)))
}

/// A name may be shaped like a code (`rack-0001`), so the second cell is tried first. A code that is followed by
/// text may be another host's with the columns swapped, so it is not taken.
fn by_shape(cells: &[String]) -> Row<'_> {
    let mut filled = cells.iter().filter(|cell| !cell.is_empty());
    match (filled.next()?, filled.next()) {
        (name, Some(code)) => Some((name, Code::shaped(code)?)),
        (code, None) => Some(("", Code::shaped(code)?)),
    }
}

/// Splits each line by itself, so that a stray quote or a change of separator costs one line and not the rest.
struct Splitter([Reader; SEPARATORS.len()]);

impl Splitter {
    fn new() -> Self {
        Self(SEPARATORS.map(|separator| ReaderBuilder::new().delimiter(separator).build()))
    }

    fn cells(&mut self, line: &str) -> Vec<String> {
        if line.len() > MAX_LINE_BYTES {
            return Vec::new();
        }
        let mut unquoted = line.split('"').step_by(2).flat_map(str::bytes);
        let reader = &mut self.0[unquoted.find_map(|byte| SEPARATORS.iter().position(|s| *s == byte)).unwrap_or(0)];
        reader.reset();
        let (mut rest, mut cells, mut cell, mut length) = (line.as_bytes(), Vec::new(), vec![0; line.len() + 1], 0);
        loop {
            let (result, read, written) = reader.read_field(rest, &mut cell[length..]);
            (rest, length) = (&rest[read..], length + written);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => {
                    let text = String::from_utf8_lossy(&cell[..std::mem::take(&mut length)]);
                    let padding = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}' | '\u{200b}');
                    cells.push(text.trim_matches(padding).to_owned());
                }
                ReadFieldResult::End | ReadFieldResult::OutputFull => return cells,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{damaged, seeded};

    fn codes(list: &[&str]) -> Vec<Code> {
        list.iter().map(|code| code.parse().unwrap()).collect()
    }

    fn parse(text: &str) -> Sheet {
        Sheet::parse(text, "Rig-07").unwrap()
    }

    #[test]
    fn a_sheet_is_the_same_however_it_was_saved() {
        let expected = Sheet {
            own: codes(&["AAAA-1111"]),
            unnamed: codes(&["CCCC-3333"]),
            for_other_hosts: 1,
            ..Sheet::default()
        };
        let saved = [
            "rig-07,AAAA-1111\nrig-08,BBBB-2222\nCCCC-3333\n",
            "RIG-07;aaaa-1111\r\n\r\n;\r\nrig-08;bbbb-2222\r\n;cccc-3333",
            "rig-07\tAAAA-1111\t\rrig-08\tBBBB-2222\t\rCCCC-3333\t\t\r",
            "\"rig-07\", \"AAAA-1111\"\n\"rack 2, rig-07\";\"BBBB-2222\"\n\"\",\"\"\n  CCCC-3333  ",
            "sep=;\n# spring\nRack-Four;;\nHost-Name;Pair-Code;Note\nrig-07;AAAA-1111;top, left\nrig-08;BBBB-2222\nCCCC-3333",
            "Codes for the hall\n\nCode,Rack,Rig name\nAAAA-1111,3,rig-07\nBBBB-2222,3,rig-08\nCCCC-3333,3,",
            ",Rechner,Code\n,rig-07,AAAA-1111\n,rack-0008,BBBB-2222\n,,CCCC-3333",
            "Codes\nname,code\nrig-07,AAAA-1111\nrig-08,BBBB-2222\nCCCC-3333",
            "rig-07,AAAA-1111\nname,code\ncode,BBBB-2222\nname,code\n,CCCC-3333",
        ];
        for text in saved {
            assert_eq!(parse(text), expected, "{text:?}");
        }
    }

    #[test]
    fn a_line_that_is_not_understood_is_named_and_the_rest_count() {
        let sheet = parse("rig-07,AAAA-111\n\"rig-07,BBBB-2222\nCCCC-3333,rig-08\n\nrig-07,DEAD-CODE");
        assert_eq!((&sheet.own, &sheet.unnamed), (&codes(&["DEAD-CODE"]), &codes(&[])));
        assert!(sheet.note().unwrap().starts_with("skipped lines 1, 2, 3: "));
    }

    #[test]
    fn a_name_shaped_like_a_code_is_never_sent_as_one() {
        let sheet = Sheet::parse("rack-0001,\nrack-0001,AAAA-1111\nrack-0002,BBBB-2222", "rack-0001").unwrap();
        assert_eq!((sheet.own, sheet.unnamed), (codes(&["AAAA-1111"]), codes(&[])));
        assert_eq!(parse("name,code\nrack-0002,").unnamed, []);
    }

    #[test]
    fn a_hundred_thousand_rows_work_and_far_more_are_refused() {
        let rows: String = (0..100_000).map(|n| format!("rig-{n:02},{:04}-{:04}\n", n / 10_000, n % 10_000)).collect();
        let sheet = parse(&rows);
        assert_eq!((sheet.own, sheet.for_other_hosts), (codes(&["0000-0007"]), 99_999));
        assert!(Sheet::parse(&"x\n".repeat(250_001), "").unwrap_err().to_string().contains("250000 rows"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

        #[test]
        fn rubbish_in_one_line_costs_no_other_host_its_code(bytes in damaged("\"rig-09\";\"BBBB-2222\";x")) {
            let sheet = parse(&format!("rig-08,CCCC-3333\n{}\nrig-07,AAAA-1111", String::from_utf8_lossy(&bytes)));
            let theirs = codes(&["CCCC-3333"]).remove(0);
            prop_assert!(sheet.own.ends_with(&codes(&["AAAA-1111"])));
            prop_assert!(!sheet.own.contains(&theirs) && !sheet.unnamed.contains(&theirs));
        }
    }
}
