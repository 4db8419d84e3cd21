//! Reads the fleet's sheet of tokens: `name,token,server`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::header::{self, NameColumn};
use super::line_numbers::LineNumbers;
use super::names::{differ_by_a_domain, host_of_gpu, near_name_advice};
use super::table::{Row, Table};
use meris_core::config::Server;
use meris_core::protocol::{Code, Token};
use meris_core::text::TOKEN_PREFIX;

/// What people and programs put in a cell that has no value.
const PLACEHOLDERS: &[&str] = &["-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "tbd", "todo"];

/// What a sheet holds for one host and server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostTokens {
    /// By name in lower case. An error says why that name has no usable token.
    pub by_name: BTreeMap<String, Result<Token, String>>,
    /// The sheet seems to be half copied, so a name that it lacks may have a token all the same.
    pub is_cut: bool,
    /// What the owner should know about the lines that weren't used.
    pub note: Option<String>,
}

impl HostTokens {
    /// Keeps the lines for `server` whose name is `host`, or that of one of its GPUs.
    pub fn read(path: &Path, server: &Server, host: &str) -> io::Result<Self> {
        Self::of_table(&Table::read(path)?, server, host)
    }

    pub fn of_table(table: &Table, server: &Server, host: &str) -> io::Result<Self> {
        let host = host.to_lowercase();
        let mut sheet = Self::default();
        let mut near_names = BTreeMap::new();
        let mut notes = Vec::new();
        let mut not_understood = LineNumbers::default();
        let mut for_other_servers = LineNumbers::default();
        for line in lines(table) {
            let line = line?;
            let number = line.row.line;
            if line.is_cut(server) {
                sheet.is_cut = true;
                notes.push(cut_advice(number));
                continue;
            }
            let Some(entry) = line.entry else {
                not_understood.push(number);
                continue;
            };
            let name = entry.name.to_lowercase();
            let its_host = host_of_gpu(&name).unwrap_or(&name);
            let is_own = name == host || its_host == host;
            if is_own && entry.is_for(server) {
                sheet.add(number, name, entry.token);
            } else if is_own {
                for_other_servers.push(number);
            } else if entry.is_for(server) && differ_by_a_domain(its_host, &host) {
                let own_name = name.replacen(its_host, &host, 1);
                near_names.entry(own_name).or_insert_with(|| Err(near_name_advice(number, its_host, &host)));
            }
        }

        if !not_understood.is_empty() {
            notes.push(format!("skipped {not_understood}: write {}", table.example(&["NAME", "TOKEN", "SERVER"])));
        }
        if sheet.by_name.is_empty() && !for_other_servers.is_empty() {
            notes.push(format!("skipped {for_other_servers}: this host's name, but not the server {server}"));
        }
        if sheet.by_name.is_empty() {
            // As errors, they keep a code from making a second device for this host.
            sheet.by_name = near_names;
        }
        if !notes.is_empty() {
            sheet.note = Some(notes.join("; "));
        }
        Ok(sheet)
    }

    fn add(&mut self, line: usize, name: String, token: Token) {
        let known = self.by_name.entry(name).or_insert_with(|| Ok(token.clone()));
        if known.as_ref().is_ok_and(|known| *known != token) {
            *known = Err(format!("the sheet has two tokens for this name, the second on line {line}; keep one"));
        }
    }
}

pub fn cut_advice(line: usize) -> String {
    format!("line {line} stops short and has no line end, as in half a copy; copy the sheet again, or end that line")
}

/// A row that is neither a title nor a header.
pub struct Line {
    pub row: Row,
    /// `None` if it wasn't understood.
    pub entry: Option<Entry>,
    /// It has fewer cells than its header, or with no header, than the row above.
    is_short: bool,
}

impl Line {
    /// Whether the file seems to stop in the middle of this line. Half a token looks like a whole one.
    pub fn is_cut(&self, server: &Server) -> bool {
        let last_cell = self.row.cells.last().map_or("", String::as_str);
        let is_for_server = self.entry.as_ref().is_some_and(|entry| entry.is_for(server));
        let ends_within_server = !is_for_server && !last_cell.is_empty() && server.to_string().starts_with(last_cell);
        self.row.is_open && (self.is_short || ends_within_server)
    }
}

pub struct Entry {
    pub name: String,
    pub token: Token,
    /// `None` means the configured one.
    pub server: Option<Server>,
}

impl Entry {
    pub fn is_for(&self, server: &Server) -> bool {
        self.server.as_ref().is_none_or(|own| own == server)
    }
}

pub fn lines(table: &Table) -> impl Iterator<Item = io::Result<Line>> {
    let first_header_line = header::first_line(table, is_header);
    let mut columns = Columns::USUAL;
    let mut usual_width = 0;
    table.rows().filter_map(move |row| {
        // Sheets that were joined with `cat` each bring their own header.
        if is_header(&row) {
            columns = match Columns::of_header(&row) {
                Ok(columns) => columns,
                Err(error) => return Some(Err(error)),
            };
            usual_width = columns.width();
            return None;
        }
        let entry = columns.entry(&row);
        let is_short = row.cells.len() < usual_width;
        if first_header_line == 0 {
            usual_width = row.cells.len().min(columns.width());
        }
        let is_title = row.line < first_header_line && entry.is_none();
        if is_title { None } else { Some(Ok(Line { row, entry, is_short })) }
    })
}

pub fn is_token_or_url(cell: &str) -> bool {
    cell.starts_with(TOKEN_PREFIX) || cell.contains("://")
}

pub fn is_header(row: &Row) -> bool {
    // A host or a note may be called "token".
    let is_data = row.cells.iter().any(|cell| is_token_or_url(cell));
    if is_data || header::columns(row, header::TOKENS).is_empty() {
        return false;
    }
    row.filled_columns().len() > 1 && !header::is_a_title(row)
}

#[derive(Clone, Copy, PartialEq)]
pub struct Columns {
    pub name: usize,
    pub token: usize,
    pub server: Option<usize>,
}

impl Columns {
    /// As `enroll` and `export` write them, and as a sheet with no header is read.
    pub const USUAL: Self = Self { name: 0, token: 1, server: Some(2) };

    /// For a row that [`is_header`].
    pub fn of_header(row: &Row) -> io::Result<Self> {
        let token = header::columns(row, header::TOKENS)[0];
        let servers = header::columns(row, header::SERVERS);
        match (header::name_column(row, &[&[token], &servers[..]].concat()), &servers[..]) {
            (NameColumn::Known(name) | NameColumn::Guessed(name), _) => {
                Ok(Self { name, token, server: servers.first().copied() })
            }
            // In `server,token`, the servers are the machines.
            (NameColumn::None, [name, others @ ..]) => Ok(Self { name: *name, token, server: others.first().copied() }),
            _ => Err(header::names_are_unclear(row.line)),
        }
    }

    /// How many cells a row needs to reach them all.
    pub fn width(&self) -> usize {
        1 + self.name.max(self.token).max(self.server.unwrap_or(0))
    }

    fn entry(&self, row: &Row) -> Option<Entry> {
        let name = row.cell(self.name);
        let token = row.cell(self.token);
        // A token or a URL in place of the name means that columns are swapped or missing.
        if name.is_empty() || is_token_or_url(name) || !row.is_utf8(self.name) {
            return None;
        }
        if is_placeholder(token) || Code::shaped(token).is_some() {
            return None;
        }
        let server = match self.server_cell(row) {
            Some(text) => Some(server(text)?),
            None => None,
        };
        Some(Entry { name: name.to_owned(), token: Token::parse(token)?, server })
    }

    /// A URL counts under any heading, so that a token never goes to a server that it isn't for.
    fn server_cell<'a>(&self, row: &'a Row) -> Option<&'a str> {
        let in_column = self.server.map_or("", |column| row.cell(column));
        if !in_column.is_empty() {
            return Some(in_column);
        }
        // A note may well have a link among its words.
        let is_url = |cell: &&str| cell.contains("://") && !cell.contains(char::is_whitespace);
        row.cells.iter().map(String::as_str).find(is_url)
    }
}

fn is_placeholder(cell: &str) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| placeholder.eq_ignore_ascii_case(cell))
}

fn server(text: &str) -> Option<Server> {
    let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    Server::try_from(url).ok()
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Deserialize)]
    struct Cases {
        server: Server,
        cases: Vec<Case>,
    }

    #[derive(Deserialize)]
    struct Case {
        about: String,
        sheet: String,
        encoding: String,
        name: String,
        tokens: BTreeMap<String, Token>,
        problem: Option<String>,
    }

    impl Case {
        fn bytes(&self) -> Vec<u8> {
            match self.encoding.as_str() {
                "utf-16-le" => self.sheet.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                // The cases keep to the letters that it shares with Latin-1.
                "cp1252" => self.sheet.chars().map(|letter| u8::try_from(letter).unwrap()).collect(),
                _ => self.sheet.clone().into_bytes(),
            }
        }
    }

    /// The usable tokens, and all that the owner is told.
    fn read(bytes: Vec<u8>, server: &Server, host: &str) -> (BTreeMap<String, Token>, String) {
        let sheet = match HostTokens::of_table(&Table::new(bytes).unwrap(), server, host) {
            Ok(sheet) => sheet,
            Err(error) => return (BTreeMap::new(), error.to_string()),
        };
        let mut tokens = BTreeMap::new();
        let mut told = sheet.note.unwrap_or_default();
        for (name, token) in sheet.by_name {
            match token {
                Ok(token) => tokens.extend([(name, token)]),
                Err(problem) => told += &problem,
            }
        }
        (tokens, told)
    }

    fn cases() -> Cases {
        serde_json::from_str(include_str!("../../tests/fixtures/token-sheets.json")).unwrap()
    }

    #[test]
    fn each_sheet_of_the_shared_cases_gives_its_tokens_and_its_problem() {
        let Cases { server, cases } = cases();
        for case in cases {
            let (tokens, told) = read(case.bytes(), &server, &case.name);
            assert_eq!(tokens, case.tokens, "{}", case.about);
            let expected = match case.problem.as_deref() {
                None => "",
                Some("skipped") => "skipped line",
                Some("two_tokens") => "two tokens for this name",
                Some("cut") => "half a copy",
                Some("near_name") => "set name = ",
                Some("no_name_column") => "call that one `name`",
                Some(other) => panic!("unknown problem {other}"),
            };
            assert!(told.contains(expected) && told.is_empty() == expected.is_empty(), "{}: {told}", case.about);
        }
    }

    #[test]
    fn a_sheet_that_has_lost_its_names_is_not_taken_for_one_of_other_hosts() {
        let (_, told) = read("token,server\nmw_a,https://meris.test\n".into(), &cases().server, "rig");
        assert_eq!(told, "skipped line 2: write NAME,TOKEN,SERVER");
    }

    #[test]
    fn wherever_a_copy_stops_within_a_line_it_gives_no_wrong_token_and_is_known_for_cut() {
        let server = cases().server;
        let header = "name,token,server\n";
        let sheet = format!("{header}rig-gpu0,mw_first,{server}\nrig-gpu1,mw_second,{server}\n");
        for length in header.len()..sheet.len() {
            let copy = &sheet[..length];
            let read = HostTokens::of_table(&Table::new(copy).unwrap(), &server, "rig").unwrap();
            for token in read.by_name.values() {
                assert!(["mw_first", "mw_second"].contains(&token.as_ref().unwrap().reveal()), "{copy}");
            }
            assert_eq!(read.by_name.len() + usize::from(read.is_cut), copy.lines().count() - 1, "{copy}");
        }
    }
}
