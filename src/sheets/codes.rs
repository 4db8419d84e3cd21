//! Reads the fleet's sheet of codes: `name,code`, or a code alone.

use std::io;
use std::path::Path;

use super::rows::{self, HEADER_WITHIN, LineNumbers, Row};
use crate::os::files::read_text_file;
use meris_core::protocol::Code;

const CODE_HEADINGS: &[&str] = &["code", "codes", "paircode", "pairingcode", "pairingcodes", "meriscode"];

/// What a sheet holds for one host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sheet {
    /// On lines that name this host.
    pub own: Vec<Code>,
    /// On lines that name none.
    pub unnamed: Vec<Code>,
    pub for_other_hosts: usize,
    /// The lines that weren't understood.
    pub skipped: LineNumbers,
}

impl Sheet {
    pub fn read(path: &Path, host: &str) -> io::Result<Self> {
        Self::parse(&rows::read_file(path)?, host)
    }

    pub fn parse(text: &str, host: &str) -> io::Result<Self> {
        let host = host.to_lowercase();
        // A name such as `rack-0001` has the shape of a code, and must not be sent as one.
        let host_as_code = Code::shaped(&host);
        let mut sheet = Self::default();
        for (line, entry) in entries(text)? {
            match entry {
                Entry::Named { name, code } if name.to_lowercase() == host => sheet.own.push(code),
                Entry::Named { .. } => sheet.for_other_hosts += 1,
                Entry::Unnamed(code) if Some(&code) != host_as_code.as_ref() => sheet.unnamed.push(code),
                Entry::Unnamed(_) | Entry::NotUnderstood { .. } => sheet.skipped.push(line),
            }
        }
        Ok(sheet)
    }

    pub fn note(&self) -> Option<String> {
        if self.skipped.is_empty() {
            return None;
        }
        Some(format!("skipped {}: write XXXX-XXXX, alone or after a host's name and a comma", self.skipped))
    }
}

/// One line of the sheet.
#[derive(Debug, PartialEq)]
pub enum Entry {
    Named {
        name: String,
        code: Code,
    },
    Unnamed(Code),
    NotUnderstood {
        /// What stands in the place of the name. It may be anything, so it is never shown.
        name: String,
    },
}

/// For a command that reads the sheet once, so `path` may be a pipe.
pub fn read_entries(path: &Path) -> io::Result<Vec<(usize, Entry)>> {
    Ok(entries(&read_text_file(path, rows::MAX_FILE_BYTES)?)?.collect())
}

/// Each line's number and its entry. Titles and headers are left out.
pub fn entries(text: &str) -> io::Result<impl Iterator<Item = (usize, Entry)>> {
    let first_header = rows::rows(text)?.take(HEADER_WITHIN).find(|row| Columns::of_header(row).is_some());
    let first_header_line = first_header.map_or(0, |row| row.line);
    let mut columns = None;
    Ok(rows::rows(text)?.filter_map(move |row| {
        // Sheets that were joined with `cat` each bring their own header.
        if let Some(header) = Columns::of_header(&row) {
            columns = Some(header);
            return None;
        }
        let entry = by_columns(&row, columns).unwrap_or_else(|| by_shape(&row));
        // A title may happen to be shaped like a code.
        let is_title = row.line < first_header_line && !matches!(entry, Entry::Named { .. });
        if is_title { None } else { Some((row.line, entry)) }
    }))
}

#[derive(Clone, Copy)]
struct Columns {
    name: Option<usize>,
    code: usize,
}

impl Columns {
    fn of_header(row: &Row) -> Option<Self> {
        let headings = row.headings();
        let code = headings.iter().position(|heading| CODE_HEADINGS.contains(&heading.as_str()))?;
        // A host may be called "code".
        if row.cells[code + 1..].iter().any(|cell| Code::shaped(cell).is_some()) {
            return None;
        }
        let by_heading = rows::name_column(&headings, &Vec::from_iter(0..headings.len()));
        let before_the_codes = headings[..code].iter().rposition(|heading| !heading.is_empty());
        Some(Self { name: by_heading.or(before_the_codes), code })
    }
}

/// `None` where no header settles it: there is no column of names, or the row is too short.
fn by_columns(row: &Row, columns: Option<Columns>) -> Option<Entry> {
    let columns = columns?;
    let name = row.cells.get(columns.name?)?;
    let code = row.cells.get(columns.code)?;
    Some(entry(name, code))
}

/// A name may be shaped like a code (`rack-0001`), so of two cells the second is the code. A code that is followed by
/// text may be another host's with the columns swapped, so it is not taken.
fn by_shape(row: &Row) -> Entry {
    let filled: Vec<_> = row.cells.iter().filter(|cell| !cell.is_empty()).collect();
    match filled[..] {
        [] => entry("", ""),
        [only] if Code::shaped(only).is_some() => entry("", only),
        [only] => entry(only, ""),
        [name, code, ..] => entry(name, code),
    }
}

fn entry(name: &str, code: &str) -> Entry {
    let name = name.to_owned();
    match Code::shaped(code) {
        Some(code) if name.is_empty() => Entry::Unnamed(code),
        Some(code) => Entry::Named { name, code },
        None => Entry::NotUnderstood { name },
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use meris_core::testing::{damaged, seeded};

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
            "```csv\nrig-07\0,AAAA-1111\nrig-08,BBBB-2222\nCCCC-3333\n```\n\x1a",
            "name,note,code\nrig-07,\"top\nleft\",AAAA-1111\nrig-08,\"new\n\",BBBB-2222\n,,CCCC-3333",
            "Device,Server,Host,Code\nRTX,a,rig-07,AAAA-1111\nRTX,a,rig-08,BBBB-2222\nRTX,a,,CCCC-3333",
            "FQDN,Rack,Code\nrig-07,A1,AAAA-1111\nrig-08,A1,BBBB-2222\n,A1,CCCC-3333",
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
