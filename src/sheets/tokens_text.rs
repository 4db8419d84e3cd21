//! Adds lines to the text of a sheet of tokens, in the sheet's own columns and separator.

use std::collections::HashSet;
use std::io;

use super::records::records;
use super::rows::{self, SEPARATORS};
use super::tokens::{Columns, Entry, TOKEN_PREFIX, entries};
use meris_core::config::Server;
use meris_core::protocol::Token;

const HEADER: &str = "name,token,server\n";

/// It has no `Debug`, as it holds tokens.
pub struct TokensText {
    /// Every record ends in LF.
    text: String,
    columns: Columns,
    separator: char,
}

impl Default for TokensText {
    fn default() -> Self {
        Self { text: HEADER.to_owned(), columns: Columns::USUAL, separator: ',' }
    }
}

impl TokensText {
    /// Refuses text that is something else, so that a mistyped path spoils no other file.
    pub fn parse(text: &str) -> io::Result<Self> {
        if text.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return Err(io::Error::other("it is not UTF-8 text"));
        }
        let mut parsed = Self { text: without_lines(text, &HashSet::new()), ..Self::default() };
        let Some(first_row) = rows::rows(text)?.next() else {
            parsed.text.push_str(HEADER);
            return Ok(parsed);
        };
        let last_header = rows::rows(text)?.filter_map(|row| Some((row.line, Columns::of_header(&row)?))).last();
        if last_header.is_none() && !entries(text)?.any(|(_, entry)| entry.is_some_and(|entry| entry.is_typical())) {
            return Err(io::Error::other("it is not a sheet of tokens, whose first line is name,token,server"));
        }
        let (line, columns) = last_header.unwrap_or((first_row.line, Columns::USUAL));
        parsed.columns = columns;
        let record = records(text).find(|(first_line, _)| *first_line == line).map_or("", |(_, record)| record);
        parsed.separator = char::from(rows::separator_of(record));
        Ok(parsed)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Each line's number and entry, for the lines that are for `server`.
    pub fn entries_for(&self, server: &Server) -> io::Result<Vec<(usize, Entry)>> {
        let understood = entries(&self.text)?.filter_map(|(line, entry)| Some((line, entry?)));
        Ok(understood.filter(|(_, entry)| entry.is_for(server)).collect())
    }

    /// In lower case.
    pub fn names_for(&self, server: &Server) -> io::Result<HashSet<String>> {
        Ok(self.entries_for(server)?.iter().map(|(_, entry)| entry.name.to_lowercase()).collect())
    }

    /// A line that fits under the last header.
    pub fn line(&self, name: &str, token: &Token, server: &Server) -> String {
        let Columns { name: name_column, token: token_column, server: server_column } = self.columns;
        let last_column = name_column.max(token_column).max(server_column.unwrap_or(0));
        let mut cells = vec![String::new(); last_column + 1];
        cells[name_column] = quoted(name);
        cells[token_column] = quoted(token.reveal());
        if let Some(column) = server_column {
            cells[column] = quoted(&server.to_string());
        }
        cells.join(&self.separator.to_string()) + "\n"
    }

    pub fn push(&mut self, line: &str) {
        self.text.push_str(line);
    }

    /// Takes out every line for this name and server, and adds a new one unless it is there already.
    pub fn replace(&mut self, name: &str, token: &Token, server: &Server) -> io::Result<()> {
        let mut old = self.entries_for(server)?;
        old.retain(|(_, entry)| entry.name.to_lowercase() == name.to_lowercase());
        if !old.is_empty() && old.iter().all(|(_, entry)| entry.token == *token) {
            return Ok(());
        }
        let old_lines: HashSet<usize> = old.iter().map(|(line, _)| *line).collect();
        self.text = without_lines(&self.text, &old_lines);
        self.push(&self.line(name, token, server));
        Ok(())
    }
}

/// The records that don't start on one of `lines`, each ending in LF.
fn without_lines(text: &str, lines: &HashSet<usize>) -> String {
    let kept = records(text).filter(|(line, _)| !lines.contains(line));
    kept.map(|(_, record)| format!("{record}\n")).collect()
}

fn quoted(cell: &str) -> String {
    let cell = &*super::formula::as_text(cell);
    if cell.bytes().any(|byte| byte == b'"' || SEPARATORS.contains(&byte)) {
        format!("\"{}\"", cell.replace('"', "\"\""))
    } else {
        cell.to_owned()
    }
}

/// Whether a line with this name would be read back under it. One that starts with `#` would be a comment.
pub fn can_hold_name(name: &str) -> bool {
    let is_comment = rows::is_blank(name);
    let is_trimmed = name.starts_with(rows::is_padding) || name.ends_with(rows::is_padding);
    !is_comment && !is_trimmed && !name.starts_with(TOKEN_PREFIX) && !name.contains("://")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sheets::tokens::HostTokens;
    use meris_core::testing::seeded;

    fn server() -> Server {
        Server::try_from("https://meris.test".to_owned()).unwrap()
    }

    fn with_rig(text: &str) -> String {
        let mut text = TokensText::parse(text).unwrap();
        text.replace("rig", &Token::parse("mw_new").unwrap(), &server()).unwrap();
        text.text
    }

    #[test]
    fn a_new_line_follows_the_sheets_own_layout() {
        assert_eq!(with_rig(""), "name,token,server\nrig,mw_new,https://meris.test\n");
        assert_eq!(with_rig("# hall 2"), "# hall 2\nname,token,server\nrig,mw_new,https://meris.test\n");
        assert_eq!(with_rig("Token;Rack;Host\r\nmw_a;3;other"), "Token;Rack;Host\nmw_a;3;other\nmw_new;;rig\n");
        assert_eq!(with_rig("other\tmw_a\r"), "other\tmw_a\nrig\tmw_new\thttps://meris.test\n");
    }

    #[test]
    fn only_the_lines_of_that_name_and_server_are_replaced() {
        let kept = "name,token,server\n# a note\nrig,mw_a,https://other.test\nrig-gpu0,mw_b,\nbroken\n";
        let text = with_rig(&format!("{kept}RIG,mw_c,https://Meris.test/,\"two\nlines\"\nrig,mw_d\n"));
        assert_eq!(text, format!("{kept}rig,mw_new,https://meris.test\n"));
        assert_eq!(with_rig("name,token,note\nrig,mw_new,top shelf\n"), "name,token,note\nrig,mw_new,top shelf\n");
    }

    #[test]
    fn another_kind_of_file_is_refused() {
        for text in ["name,code\nrig,AAAA-BBBB", "mode = 'per-card'", "apples,3\npears,4", "name,token\nh\u{fffd},mw_a"]
        {
            assert!(TokensText::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, ..seeded() })]

        #[test]
        fn a_name_that_can_be_held_is_read_back(
            name in "[a-cé#,;|\"' =]{1,8}|token|name|server",
            header in "|name;token|token\tserver\tname",
            token in "mw_[a,;|\"]{0,3}z",
        ) {
            prop_assume!(can_hold_name(&name));
            let token = Token::parse(&token).unwrap();
            let mut text = TokensText::parse(&header).unwrap();
            text.replace(&name, &token, &server()).unwrap();
            let read = HostTokens::parse(text.as_str(), &server(), &name).unwrap();
            prop_assert_eq!(read.by_name.get(&name), Some(&Ok(token)));
        }
    }
}
