//! Reads the fleet's sheet of tokens: `name,token,server`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::rows::{self, HEADER_WITHIN, LineNumbers, Row};
use meris_core::config::Server;
use meris_core::protocol::{Code, Token};

/// How the service's tokens start.
pub const TOKEN_PREFIX: &str = "mw_";
const TOKEN_HEADINGS: &[&str] = &["token", "tokens", "devicetoken", "workertoken", "meristoken"];
const SERVER_HEADINGS: &[&str] = &["server", "serverurl", "url", "service"];
/// What people and programs put in a cell that has no value.
const PLACEHOLDERS: &[&str] = &["-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "tbd", "todo"];

/// What a sheet holds for one host and server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostTokens {
    /// By name in lower case. An error says why that name has no usable token.
    pub by_name: BTreeMap<String, Result<Token, String>>,
    /// What the owner should know about the lines that weren't used.
    pub note: Option<String>,
}

impl HostTokens {
    /// Keeps the lines for `server` whose name is `host`, or starts with `host` and a hyphen.
    pub fn read(path: &Path, server: &Server, host: &str) -> io::Result<Self> {
        Self::parse(&rows::read_file(path)?, server, host)
    }

    pub fn parse(text: &str, server: &Server, host: &str) -> io::Result<Self> {
        let host = host.to_lowercase();
        let gpu_prefix = format!("{host}-");
        let mut by_name = BTreeMap::new();
        let mut not_understood = LineNumbers::default();
        let mut for_other_servers = LineNumbers::default();
        for (line, entry) in entries(text)? {
            let Some(entry) = entry else {
                not_understood.push(line);
                continue;
            };
            let name = entry.name.to_lowercase();
            if name != host && !name.starts_with(&gpu_prefix) {
                continue;
            }
            if !entry.is_for(server) {
                for_other_servers.push(line);
                continue;
            }
            let known = by_name.entry(name).or_insert_with(|| Ok(entry.token.clone()));
            if known.as_ref().is_ok_and(|token| *token != entry.token) {
                *known = Err(format!("the sheet has two tokens for this name, the second on line {line}; keep one"));
            }
        }

        let mut notes = Vec::new();
        if !not_understood.is_empty() {
            notes.push(format!("skipped {not_understood}: write NAME,TOKEN,SERVER"));
        }
        if by_name.is_empty() && !for_other_servers.is_empty() {
            notes.push(format!("skipped {for_other_servers}: this host's name, but not the server {server}"));
        }
        let note = if notes.is_empty() { None } else { Some(notes.join("; ")) };
        Ok(Self { by_name, note })
    }
}

/// The name of a host's GPU, by its position among the GPUs that the host lends.
pub fn gpu_name(host: &str, position: usize) -> String {
    format!("{host}-gpu{position}")
}

/// One line of the sheet.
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

    /// Any word may be a token, so it takes more than that to tell a sheet of tokens from another table.
    pub fn is_typical(&self) -> bool {
        self.token.reveal().starts_with(TOKEN_PREFIX)
    }
}

/// Each line's number and its entry, which is `None` if the line wasn't understood. Titles and headers are left out.
pub fn entries(text: &str) -> io::Result<impl Iterator<Item = (usize, Option<Entry>)>> {
    let first_header = rows::rows(text)?.take(HEADER_WITHIN).find(|row| Columns::of_header(row).is_some());
    let first_header_line = first_header.map_or(0, |row| row.line);
    let mut columns = Columns::USUAL;
    Ok(rows::rows(text)?.filter_map(move |row| {
        // Sheets that were joined with `cat` each bring their own header.
        if let Some(header) = Columns::of_header(&row) {
            columns = header;
            return None;
        }
        let entry = columns.entry(&row);
        let is_title = row.line < first_header_line && entry.is_none();
        if is_title { None } else { Some((row.line, entry)) }
    }))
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

    pub fn of_header(row: &Row) -> Option<Self> {
        // A host may be called "token".
        if row.cells.iter().any(|cell| cell.starts_with(TOKEN_PREFIX) || cell.contains("://")) {
            return None;
        }
        let headings = row.headings();
        let token = headings.iter().position(|heading| TOKEN_HEADINGS.contains(&heading.as_str()))?;
        let server = headings.iter().position(|heading| SERVER_HEADINGS.contains(&heading.as_str()));
        let is_other_heading = |column: &usize| *column != token && Some(*column) != server;
        let others: Vec<usize> = (0..headings.len()).filter(is_other_heading).collect();
        if let Some(name) = rows::name_column(&headings, &others) {
            return Some(Self { name, token, server });
        }
        // Under an unknown heading, the names are in the last column before the tokens.
        if let Some(&name) = others.iter().rfind(|column| **column < token && !headings[**column].is_empty()) {
            return Some(Self { name, token, server });
        }
        // In `server,token`, the servers are the machines.
        Some(Self { name: server?, token, server: None })
    }

    fn entry(&self, row: &Row) -> Option<Entry> {
        let name = row.cell(self.name);
        let token = row.cell(self.token);
        // A code is no token, and a token in place of the name means that the columns are swapped.
        if name.is_empty() || name.starts_with(TOKEN_PREFIX) || is_placeholder(token) || Code::shaped(token).is_some() {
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
    use super::*;

    fn parse(text: &str) -> HostTokens {
        HostTokens::parse(text, &Server::try_from("https://meris.test".to_owned()).unwrap(), "Rig").unwrap()
    }

    fn usable(tokens: &HostTokens) -> Vec<String> {
        let usable = tokens.by_name.iter().filter_map(|(name, token)| Some((name, token.as_ref().ok()?)));
        usable.map(|(name, token)| format!("{name}={}", token.reveal())).collect()
    }

    #[test]
    fn a_sheet_is_the_same_however_it_was_saved() {
        let saved = [
            "name,token,server\nrig,mw_A,https://meris.test\nrig-gpu0,mw_b,https://meris.test\nrigel,mw_c,https://meris.test",
            "RIG;mw_A\r\n\r\n;\r\nRig-GPU0;mw_b\r\nrig;mw_A\r\n",
            "Hall 2\n\nServer\tToken\tHost name\nHTTPS://Meris.test:443/\tmw_A\trig\rmeris.test\tmw_b\trig-gpu0",
            "\"name\",\"token\",\"rack\"\n\"rig\", \"mw_A\" ,3\n“rig-gpu0”,“mw_b”,3",
            "name,token\nrig,mw_A\n\u{feff}token,name\nmw_b,rig-gpu0",
            "Device,Host,Token,Notes\nRTX,rig,mw_A,see https://wiki.test/rig\nRTX,rig-gpu0,mw_b,",
            "server,token\nrig,mw_A\nrig-gpu0,mw_b",
        ];
        for text in saved {
            let tokens = parse(text);
            assert_eq!(usable(&tokens), ["rig=mw_A", "rig-gpu0=mw_b"], "{text:?}");
            assert_eq!(tokens.note, None, "{text:?}");
        }
    }

    #[test]
    fn a_line_for_another_server_is_never_used() {
        let sheets = [
            "rig,mw_a,https://other.test",
            "rig,mw_a,http://meris.test",
            "name,token,Adresse\nrig,mw_a,https://other.test",
            "name,token\nrig,mw_a,https://other.test",
            "name,token,server\nrig,mw_a,,https://other.test",
            "rig,mw_a,not a URL",
        ];
        for text in sheets {
            let tokens = parse(text);
            assert!(tokens.by_name.is_empty() && tokens.note.is_some(), "{text:?}");
        }
    }

    #[test]
    fn two_tokens_are_an_error_for_that_name_only() {
        let tokens = parse("rig-gpu0,mw_a\nrig-gpu1,mw_b\nRIG-gpu0,mw_c\nrig-gpu0,mw_a\nrig-gpu1,mw_d,other.test");
        assert_eq!(usable(&tokens), ["rig-gpu1=mw_b"]);
        assert!(tokens.by_name["rig-gpu0"].as_ref().unwrap_err().contains("line 3"));
    }

    #[test]
    fn a_code_a_placeholder_or_swapped_columns_give_no_token() {
        let tokens = parse("rig,AAAA-BBBB\nrig,N/A\nmw_a,rig\nrig,\nrig,mw_a b");
        assert!(tokens.by_name.is_empty());
        assert_eq!(tokens.note.unwrap(), "skipped lines 1, 2, 3, 4, 5: write NAME,TOKEN,SERVER");
    }
}
