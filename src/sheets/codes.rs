//! Reads the fleet's sheet of codes: `name,code`, or a code alone.

use std::io;
use std::path::Path;

use super::header::{self, NameColumn};
use super::line_numbers::LineNumbers;
use super::names::{differ_by_a_domain, host_of_gpu, near_name_advice};
use super::table::{Row, Table};
use meris_core::protocol::Code;

/// What a sheet holds for one host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sheet {
    /// On lines that name this host.
    pub own: Vec<Code>,
    /// On lines that name none.
    pub unnamed: Vec<Code>,
    pub for_other_hosts: usize,
    /// What the owner should know about the lines that weren't used.
    pub note: Option<String>,
}

impl Sheet {
    pub fn read(path: &Path, host: &str) -> io::Result<Self> {
        Self::of_table(&Table::read(path)?, host)
    }

    fn of_table(table: &Table, host: &str) -> io::Result<Self> {
        let host = host.to_lowercase();
        // A name such as `rack-0001` has the shape of a code, and must not be sent as one.
        let host_as_code = Code::shaped(&host);
        let mut sheet = Self::default();
        let mut skipped = LineNumbers::default();
        let mut near_name = None;
        // A guess does no harm here: a host takes only the lines that have its own name in that column.
        for line in entries(table, Guess::Allowed) {
            match line? {
                (_, Entry::Named { name, code }) if name.to_lowercase() == host => sheet.own.push(code),
                (line, Entry::Named { name, .. }) => {
                    sheet.for_other_hosts += 1;
                    near_name = near_name.or_else(|| advice_if_near(line, &name.to_lowercase(), &host));
                }
                (_, Entry::Unnamed(code)) if Some(&code) != host_as_code.as_ref() => sheet.unnamed.push(code),
                (line, _) => skipped.push(line),
            }
        }

        let mut notes = Vec::new();
        if sheet.own.is_empty() {
            notes.extend(near_name);
        }
        if !skipped.is_empty() {
            notes.push(format!("skipped {skipped}: write {}, in UTF-8", table.example(&["NAME", "XXXX-XXXX"])));
        }
        if !notes.is_empty() {
            sheet.note = Some(notes.join("; "));
        }
        Ok(sheet)
    }
}

fn advice_if_near(line: usize, name: &str, host: &str) -> Option<String> {
    if host_of_gpu(name) == Some(host) {
        return Some(format!("line {line} names a GPU, and a host takes its codes by its own name; drop the -gpuN"));
    }
    if differ_by_a_domain(name, host) { Some(near_name_advice(line, name, host)) } else { None }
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
        problem: &'static str,
    },
}

/// Whether a column under an unknown heading may be taken for the names.
#[derive(Clone, Copy, PartialEq)]
pub enum Guess {
    Allowed,
    Refused,
}

/// Each line's number and its entry. Titles and headers are left out.
pub fn entries(table: &Table, guess: Guess) -> impl Iterator<Item = io::Result<(usize, Entry)>> {
    let first_header_line = header::first_line(table, |row| Columns::of_header(row).is_some());
    let mut columns = None;
    let mut has_had_a_code = false;
    table.rows().filter_map(move |row| {
        // Sheets that were joined with `cat` each bring their own header.
        if let Some(header) = Columns::of_header(&row) {
            columns = Some(header);
            return match (header.name, guess) {
                (NameColumn::Unclear, _) | (NameColumn::Guessed(_), Guess::Refused) => {
                    Some(Err(header::names_are_unclear(row.line)))
                }
                _ => None,
            };
        }
        let is_at_the_top = first_header_line == 0 && !has_had_a_code;
        if is_at_the_top && guess == Guess::Refused && looks_like_a_header(&row) {
            let problem = format!("line {} looks like a header; call its columns `name` and `code`", row.line);
            return Some(Err(io::Error::other(problem)));
        }
        let entry = by_columns(&row, columns).unwrap_or_else(|| by_shape(&row));
        has_had_a_code |= !matches!(entry, Entry::NotUnderstood { .. });
        // A title may happen to be shaped like a code.
        let is_title = row.line < first_header_line && !matches!(entry, Entry::Named { .. });
        if is_title { None } else { Some(Ok((row.line, entry))) }
    })
}

/// Several cells, none of which could be a mistyped code.
fn looks_like_a_header(row: &Row) -> bool {
    let is_words = |cell: &String| !cell.contains(|c: char| c.is_ascii_digit()) && Code::shaped(cell).is_none();
    row.filled_columns().len() > 1 && row.cells.iter().all(is_words)
}

#[derive(Clone, Copy)]
struct Columns {
    name: NameColumn,
    code: usize,
}

impl Columns {
    fn of_header(row: &Row) -> Option<Self> {
        let code = *header::columns(row, header::CODES).first()?;
        // A host or a note may be called "code". `Host-Name` has the shape of a code too, and is a heading.
        let names = header::name_column(row, &[code]);
        let is_a_code = |column: &usize| {
            *column != code && names != NameColumn::Known(*column) && Code::shaped(row.cell(*column)).is_some()
        };
        if row.filled_columns().iter().any(is_a_code) || header::is_a_title(row) {
            return None;
        }
        Some(Self { name: names, code })
    }
}

/// `None` where no header settles it: there is no column of names, or the row is too short.
fn by_columns(row: &Row, columns: Option<Columns>) -> Option<Entry> {
    let columns = columns?;
    let (NameColumn::Known(name) | NameColumn::Guessed(name)) = columns.name else { return None };
    if row.cells.len() <= name.max(columns.code) {
        return None;
    }
    Some(entry(row, name, columns.code))
}

/// A name may be shaped like a code (`rack-0001`), so of two cells the second is the code. A code that is followed by
/// text may be another host's with the columns swapped, so it is not taken.
fn by_shape(row: &Row) -> Entry {
    let past_the_end = row.cells.len();
    match row.filled_columns()[..] {
        [] => entry(row, past_the_end, past_the_end),
        [only] if Code::shaped(row.cell(only)).is_some() => entry(row, past_the_end, only),
        [only] => entry(row, only, past_the_end),
        [name, code, ..] => entry(row, name, code),
    }
}

fn entry(row: &Row, name_column: usize, code_column: usize) -> Entry {
    let name = row.cell(name_column).to_owned();
    if !row.is_utf8(name_column) {
        return Entry::NotUnderstood { name, problem: "the name is not UTF-8; save the sheet as CSV UTF-8" };
    }
    match Code::shaped(row.cell(code_column)) {
        Some(code) if name.is_empty() => Entry::Unnamed(code),
        Some(code) => Entry::Named { name, code },
        None => Entry::NotUnderstood { name, problem: "it is not a name and XXXX-XXXX, with the sheet's separator" },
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

    fn parse_for(host: &str, text: impl Into<Vec<u8>>) -> io::Result<Sheet> {
        Sheet::of_table(&Table::new(text)?, host)
    }

    fn parse(text: &str) -> Sheet {
        parse_for("Rig-07", text).unwrap()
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
            "\"rig-07\", \"AAAA-1111\"\n\"rack 2, rig-07\",\"BBBB-2222\"\n\"\",\"\"\n  CCCC-3333  ",
            "sep=;\n# spring\nRack-Four;;\nHost-Name;Pair-Code;Note\nrig-07;AAAA-1111;top, left\nrig-08;BBBB-2222\nCCCC-3333",
            "Codes for the hall\n\nCode,Rack,Rig name\nAAAA-1111,3,rig-07\nBBBB-2222,3,rig-08\nCCCC-3333,3,",
            ",Rechner,Code\n,rig-07,AAAA-1111\n,rack-0008,BBBB-2222\n,,CCCC-3333",
            "```csv\nrig-07\0,AAAA-1111\nrig-08,BBBB-2222\nCCCC-3333\n```\n\x1a",
            "name,note,code\nrig-07,\"top\nleft\",AAAA-1111\nrig-08,\"new\n\",BBBB-2222\n,,CCCC-3333",
            "Device,Server,Host,Code\nRTX,a,rig-07,AAAA-1111\nRTX,a,rig-08,BBBB-2222\nRTX,a,,CCCC-3333",
            "FQDN,Rack,Code\nrig-07,A1,AAAA-1111\nrig-08,A1,BBBB-2222\n,A1,CCCC-3333",
            "Codes, hall 2\nNote;Host;Code\ntop, left;rig-07;AAAA-1111\nlow, left;rig-08;BBBB-2222\n;;CCCC-3333",
            "Pairing codes, hall 2, spring\nname,code\nrig-07,AAAA-1111\nrig-08,BBBB-2222\nCCCC-3333",
            "Pair-Code,Host-Name\nAAAA-1111,rig-07\nBBBB-2222,rig-08\nCCCC-3333,",
            "name,note,code\nrig-08,code,BBBB-2222\nrig-07,,AAAA-1111\n,,CCCC-3333",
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
        assert!(sheet.note.unwrap().starts_with("skipped lines 1, 2, 3: "));
    }

    #[test]
    fn a_name_shaped_like_a_code_is_never_sent_as_one() {
        let sheet = parse_for("rack-0001", "rack-0001,\nrack-0001,AAAA-1111\nrack-0002,BBBB-2222").unwrap();
        assert_eq!((sheet.own, sheet.unnamed), (codes(&["AAAA-1111"]), codes(&[])));
        assert_eq!(parse("name,code\nrack-0002,").unnamed, []);
    }

    #[test]
    fn only_a_name_that_is_not_utf8_costs_its_line() {
        let sheet = parse_for("rig", *b"name;code;note\nrig;AAAA-1111;B\xfcro\nb\xfcro;BBBB-2222\n").unwrap();
        assert_eq!((sheet.own, sheet.for_other_hosts), (codes(&["AAAA-1111"]), 0));
        assert_eq!(sheet.note.unwrap(), "skipped line 3: write NAME;XXXX-XXXX, in UTF-8");
    }

    #[test]
    fn a_line_that_is_nearly_this_hosts_is_pointed_out_and_not_used() {
        let cases = [
            ("node07.hpc.example", "Node07", "set name = \"node07\""),
            ("node07", "node07.hpc.example", "set name = \"node07.hpc.example\""),
            ("node07", "node07-gpu0", "drop the -gpuN"),
        ];
        for (host, in_sheet, advice) in cases {
            let sheet = parse_for(host, format!("node070,AAAA-1111\n{in_sheet},BBBB-2222")).unwrap();
            let note = sheet.note.unwrap();
            assert!(sheet.own.is_empty() && note.starts_with("line 2 ") && note.contains(advice), "{note}");
            assert_eq!(parse_for(host, format!("{in_sheet},BBBB-2222\n{host},AAAA-1111")).unwrap().note, None);
        }
    }

    #[test]
    fn where_no_guess_is_allowed_racks_and_models_are_never_taken_for_hosts() {
        let names = |text: &str| -> io::Result<Vec<String>> {
            let table = Table::new(text)?;
            let entries = entries(&table, Guess::Refused).collect::<io::Result<Vec<_>>>()?;
            let name = |(_, entry)| if let Entry::Named { name, .. } = entry { Some(name) } else { None };
            Ok(entries.into_iter().filter_map(name).collect())
        };
        let unclear = [
            "Rechner,Rack,Code\nrig,A1,AAAA-1111",
            "Rack,Code\nA1,AAAA-1111",
            "Device,Code\nRTX 4090,AAAA-1111",
            "Rechner,Device,Code\nrig,RTX 4090,AAAA-1111",
            "Rack;Schlüssel;Rechner\nA1;AAAA-1111;rig",
        ];
        for text in unclear {
            let error = names(text).unwrap_err().to_string();
            assert!(error.contains("line 1") && error.contains("`name`"), "{error}");
        }
        for text in ["Rack,Device name,Code\nA1,rig,AAAA-1111", "Spring\nrig-2,AAAA-111\nrig,AAAA-1111"] {
            assert_eq!(names(text).unwrap(), ["rig"]);
        }
    }

    #[test]
    fn a_hundred_thousand_rows_work_and_far_more_are_refused() {
        let rows: String = (0..100_000).map(|n| format!("rig-{n:02},{:04}-{:04}\n", n / 10_000, n % 10_000)).collect();
        let sheet = parse(&rows);
        assert_eq!((sheet.own, sheet.for_other_hosts), (codes(&["0000-0007"]), 99_999));
        assert!(parse_for("", "x\n".repeat(250_001)).unwrap_err().to_string().contains("250000 rows"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

        #[test]
        fn rubbish_in_one_line_costs_no_other_host_its_code(bytes in damaged("\"rig-09\",\"BBBB-2222\",x")) {
            let sheet = [b"name,code\nrig-08,CCCC-3333\n", &bytes[..], b"\nrig-07,AAAA-1111"].concat();
            let sheet = parse_for("rig-07", sheet).unwrap();
            let theirs = codes(&["CCCC-3333"]).remove(0);
            prop_assert!(sheet.own.ends_with(&codes(&["AAAA-1111"])));
            prop_assert!(!sheet.own.contains(&theirs) && !sheet.unnamed.contains(&theirs));
        }
    }
}
