//! Adds lines to the text of a sheet of tokens, in the sheet's own columns and separator.

use std::collections::HashSet;
use std::io;

use csv::{QuoteStyle, WriterBuilder};

use super::formula::as_text;
use super::header;
use super::separator::SEPARATORS;
use super::table::{self, MAX_FILE_BYTES, MAX_ROW_BYTES, MAX_ROWS, Row, Table};
use super::tokens::{self, Columns, Entry, Line};
use crate::os::files::decode;
use meris_core::config::Server;
use meris_core::protocol::Token;
use meris_core::text::TOKEN_PREFIX;

const HEADER: &str = "name,token,server\n";

/// It has no `Debug`, as it holds tokens.
pub struct TokensText {
    /// Every line ends in LF.
    text: String,
    /// Those of the last header. They include the server's.
    columns: Columns,
    separator: u8,
}

impl Default for TokensText {
    fn default() -> Self {
        Self { text: HEADER.to_owned(), columns: Columns::USUAL, separator: b',' }
    }
}

impl TokensText {
    /// Refuses text that is something else, so that a mistyped path spoils no other file.
    pub fn parse(bytes: Vec<u8>, server: &Server) -> io::Result<Self> {
        let table = Table::new(bytes)?;
        let mut text = decode(table.bytes().to_vec())?;
        if text.contains('\0') {
            return Err(io::Error::other("it is not text"));
        }
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        if table.rows().next().is_none() {
            return Ok(Self { text: text + HEADER, ..Self::default() });
        }

        let mut has_a_typical_token = false;
        for line in tokens::lines(&table) {
            let line = line?;
            // A line end after half a token would pass it off as a whole one.
            if line.is_cut(server) {
                return Err(io::Error::other(tokens::cut_advice(line.row.line)));
            }
            has_a_typical_token |= line.entry.is_some_and(|entry| entry.token.reveal().starts_with(TOKEN_PREFIX));
        }
        let mut parsed = Self { text, columns: Columns::USUAL, separator: table.separator };
        match table.rows().filter(tokens::is_header).last() {
            Some(header) => parsed.follow_header(&table, &header)?,
            // Any word may be a token, so it takes more than that to tell a sheet of tokens from another table.
            None if has_a_typical_token => {}
            None => return Err(io::Error::other("it is not a sheet of tokens, whose first line is name,token,server")),
        }
        Ok(parsed)
    }

    /// Adds a column for the server if there is none. Without it, a rehearsal's token would pass for a real one.
    fn follow_header(&mut self, table: &Table, header: &Row) -> io::Result<()> {
        self.columns = Columns::of_header(header)?;
        if self.columns.server.is_some() {
            return Ok(());
        }
        let rows_below = table.rows().filter(|row| row.line >= header.line);
        let column = rows_below.map(|row| row.cells.len()).max().unwrap_or_default();
        let separators = char::from(self.separator).to_string().repeat(column + 1 - header.cells.len());
        let heading = if header::columns(header, header::SERVERS).is_empty() { "server" } else { "url" };
        self.text.insert_str(header.span.end, &format!("{separators}{heading}"));
        self.columns.server = Some(column);
        Ok(())
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Fails unless hosts could still read it with this many more rows.
    pub fn check_room_for(&self, more_rows: usize) -> io::Result<()> {
        if self.text.len() as u64 > MAX_FILE_BYTES {
            return Err(too_large());
        }
        if self.table()?.rows().count() + more_rows > MAX_ROWS {
            return Err(io::Error::other(format!("it would be over the {MAX_ROWS} rows that hosts read")));
        }
        Ok(())
    }

    fn table(&self) -> io::Result<Table> {
        Table::new(self.text.as_str())
    }

    /// The lines that are for `server`.
    pub fn entries_for(&self, server: &Server) -> io::Result<Vec<(Row, Entry)>> {
        let mut entries = Vec::new();
        for line in tokens::lines(&self.table()?) {
            if let Line { row, entry: Some(entry), .. } = line?
                && entry.is_for(server)
            {
                entries.push((row, entry));
            }
        }
        Ok(entries)
    }

    /// In lower case.
    pub fn names_for(&self, server: &Server) -> io::Result<HashSet<String>> {
        Ok(self.entries_for(server)?.iter().map(|(_, entry)| entry.name.to_lowercase()).collect())
    }

    /// A line that fits under the last header.
    pub fn line(&self, name: &str, token: &Token, server: &Server) -> io::Result<String> {
        let mut cells = vec![String::new(); self.columns.width()];
        cells[self.columns.name] = as_text(name).into_owned();
        cells[self.columns.token] = as_text(token.reveal()).into_owned();
        if let Some(column) = self.columns.server {
            cells[column] = server.to_string();
        }
        // A spreadsheet that expects another separator would split such a cell, and its second half may be a formula.
        let is_other_separator = |byte| byte != self.separator && SEPARATORS.contains(&byte);
        let has_another_separator = cells.concat().bytes().any(is_other_separator);
        let quotes = if has_another_separator { QuoteStyle::Always } else { QuoteStyle::Necessary };

        let mut writer = WriterBuilder::new().delimiter(self.separator).quote_style(quotes).from_writer(Vec::new());
        writer.write_record(cells)?;
        let line = writer.into_inner().map_err(|error| error.into_error())?;
        if line.len() > MAX_ROW_BYTES {
            return Err(io::Error::other(format!("a row would be over the {MAX_ROW_BYTES} bytes that hosts read")));
        }
        decode(line)
    }

    pub fn push(&mut self, line: &str) {
        self.text.push_str(line);
    }

    /// Makes these the only lines for their names and `server`.
    ///
    /// A token that would leave the sheet may be the only copy of another host's, so its line becomes a comment.
    /// This returns the names of those lines.
    pub fn replace(&mut self, new: &[(&str, &Token)], server: &Server) -> io::Result<Vec<String>> {
        let mut replaced_names = Vec::new();
        let mut in_place = HashSet::new();
        // From the end, so that a change moves none of the rows that are left.
        for (row, entry) in self.entries_for(server)?.into_iter().rev() {
            let has_its_name = |(name, _): &&(&str, &Token)| name.to_lowercase() == entry.name.to_lowercase();
            let Some((name, token)) = new.iter().find(has_its_name) else { continue };
            if entry.token == **token {
                in_place.insert(*name);
                continue;
            }
            let mut comment = String::new();
            if !new.iter().any(|(_, token)| entry.token == **token) {
                comment.extend(self.text[row.span.clone()].lines().map(|line| format!("# replaced: {line}\n")));
                replaced_names.push(entry.name);
            }
            self.text.replace_range(row.span.start..=row.span.end, &comment);
        }
        for (name, token) in new.iter().filter(|(name, _)| !in_place.contains(name)) {
            self.push(&self.line(name, token, server)?);
        }
        replaced_names.reverse();
        Ok(replaced_names)
    }
}

pub fn too_large() -> io::Error {
    io::Error::other(format!("it would be over the {} MiB that hosts read", MAX_FILE_BYTES >> 20))
}

/// Whether a line with this name would be read back under it. One that starts with `#` would be a comment.
pub fn can_hold_name(name: &str) -> bool {
    !table::is_blank(name) && table::trimmed(name) == name && !tokens::is_token_or_url(name)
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

    fn parse(text: impl Into<Vec<u8>>) -> io::Result<TokensText> {
        TokensText::parse(text.into(), &server())
    }

    fn with_rig(text: &str) -> String {
        let mut text = parse(text).unwrap();
        text.replace(&[("rig", &Token::parse("mw_new").unwrap())], &server()).unwrap();
        text.text
    }

    #[test]
    fn a_new_line_follows_the_sheets_own_layout() {
        assert_eq!(with_rig(""), "name,token,server\nrig,mw_new,https://meris.test\n");
        assert_eq!(with_rig("# hall 2"), "# hall 2\nname,token,server\nrig,mw_new,https://meris.test\n");
        assert_eq!(with_rig("URL;Token;Host\r\n;mw_a;b"), "URL;Token;Host\n;mw_a;b\nhttps://meris.test;mw_new;rig\n");
        assert_eq!(with_rig("other\tmw_a\r"), "other\tmw_a\nrig\tmw_new\thttps://meris.test\n");
    }

    #[test]
    fn a_new_line_always_says_its_server() {
        assert_eq!(with_rig("name,token\nb,mw_a\n"), "name,token,server\nb,mw_a\nrig,mw_new,https://meris.test\n");
        assert_eq!(
            with_rig("name,token\nb,mw_a,x\n"),
            "name,token,,server\nb,mw_a,x\nrig,mw_new,,https://meris.test\n"
        );
        assert_eq!(with_rig("server,token\n"), "server,token,url\nrig,mw_new,https://meris.test\n");
    }

    #[test]
    fn only_the_lines_of_that_name_and_server_are_replaced_and_they_stay_as_comments() {
        let kept = "name,token,server\n# a note\nrig,mw_a,https://other.test\nrig-gpu0,mw_b,\nbroken\n";
        let text = with_rig(&format!("{kept}RIG,mw_c,https://Meris.test/,\"two\nlines\"\nrig,mw_d\n"));
        let comments = "# replaced: RIG,mw_c,https://Meris.test/,\"two\n# replaced: lines\"\n# replaced: rig,mw_d\n";
        assert_eq!(text, format!("{kept}{comments}rig,mw_new,https://meris.test\n"));
        assert_eq!(with_rig(&text), text);
    }

    #[test]
    fn tokens_that_swap_their_names_leave_no_comment() {
        let [a, b] = ["mw_a", "mw_b"].map(|text| Token::parse(text).unwrap());
        let mut text = parse("rig-gpu0,mw_a\nrig-gpu1,mw_b\n").unwrap();
        assert!(text.replace(&[("rig-gpu0", &b), ("rig-gpu1", &a)], &server()).unwrap().is_empty());
        assert_eq!(text.text, "rig-gpu0,mw_b,https://meris.test\nrig-gpu1,mw_a,https://meris.test\n");
    }

    #[test]
    fn another_kind_of_file_or_half_a_copy_is_refused() {
        let files: [&[u8]; 5] = [
            b"name,code\nrig,AAAA-BBBB",
            b"mode = 'per-card'",
            b"apples,3\npears,4",
            b"name,token\nh\xf4te,mw_a",
            b"name,token,server\nrig,mw_hal",
        ];
        for bytes in files {
            assert!(parse(bytes).is_err(), "{}", bytes.escape_ascii());
        }
    }

    #[test]
    fn it_never_grows_past_what_hosts_read() {
        let mut text = TokensText::default();
        assert!(text.check_room_for(MAX_ROWS - 1).is_ok());
        assert!(text.check_room_for(MAX_ROWS).unwrap_err().to_string().contains("250000 rows"));
        let token = Token::parse("mw_a").unwrap();
        assert!(text.line(&"x".repeat(MAX_ROW_BYTES), &token, &server()).unwrap_err().to_string().contains("4096"));
        text.push(&"#".repeat(MAX_FILE_BYTES as usize));
        assert!(text.check_room_for(0).unwrap_err().to_string().contains("32 MiB"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, ..seeded() })]

        #[test]
        fn a_name_that_can_be_held_is_read_back_and_is_no_formula(
            name in "[a-cé#,;|\"' =@]{1,8}|token|name|server",
            header in "|name;token|token\tserver\tname|server,token",
            token in "(mw_|=|-)[a,;|\"]{0,3}z",
        ) {
            prop_assume!(can_hold_name(&name));
            let token = Token::parse(&token).unwrap();
            let mut text = parse(header).unwrap();
            text.replace(&[(&name, &token)], &server()).unwrap();
            let read = HostTokens::of_table(&text.table().unwrap(), &server(), &name).unwrap();
            prop_assert_eq!(read.by_name.get(&name), Some(&Ok(token)));
            let mut reader = csv::ReaderBuilder::new().delimiter(text.separator).from_reader(text.text.as_bytes());
            let row = reader.records().next().unwrap().unwrap();
            prop_assert!(row.iter().all(|cell| !cell.starts_with(['=', '+', '-', '@'])));
        }
    }
}
