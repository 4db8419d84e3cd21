//! Puts each token on the disk as it arrives. The server can't give one out again, so a failed write is not the end.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sheets::tokens_file::TokensFile;
use crate::sheets::tokens_text::TokensText;
use meris_core::config::Server;
use meris_core::protocol::Token;

pub struct Saver {
    path: PathBuf,
    server: Server,
    /// `None` after a failed write, until the file has been opened again and given what it lacks.
    file: Option<TokensFile>,
    /// Every token of this run, by name.
    tokens: Vec<(String, Token)>,
}

impl Saver {
    pub fn new(path: &Path, server: &Server, file: TokensFile) -> Self {
        Self { path: path.to_owned(), server: server.clone(), file: Some(file), tokens: Vec::new() }
    }

    /// Fails unless one more token would find a place.
    pub fn make_room(&mut self) -> io::Result<()> {
        self.catch_up()?.reserve_room()
    }

    pub fn save(&mut self, name: &str, token: Token) -> io::Result<()> {
        self.tokens.push((name.to_owned(), token.clone()));
        if let Some(file) = &mut self.file {
            let line = file.text.line(name, &token, &self.server)?;
            if file.append(&line).is_err() {
                self.file = None;
            }
        }
        self.catch_up()?;
        Ok(())
    }

    /// After a failed write, opens what is at the path now, and adds the tokens that it lacks.
    pub fn catch_up(&mut self) -> io::Result<&mut TokensFile> {
        let file = match self.file.take() {
            Some(file) => file,
            None => self.reopen()?,
        };
        Ok(self.file.insert(file))
    }

    fn reopen(&self) -> io::Result<TokensFile> {
        let mut file = TokensFile::open(&self.path, &self.server, Duration::ZERO)?;
        let entries = file.text.entries_for(&self.server)?;
        let saved: HashSet<_> = entries.iter().map(|(_, entry)| &entry.token).collect();
        for (name, token) in self.tokens.iter().filter(|(_, token)| !saved.contains(token)) {
            let line = file.text.line(name, token, &self.server)?;
            file.append(&line)?;
        }
        Ok(file)
    }

    /// The last resort: writes this run's tokens to a new file of mode 0600 in the temporary folder.
    pub fn rescue(&self) -> io::Result<PathBuf> {
        let mut text = TokensText::default();
        for (name, token) in &self.tokens {
            text.push(&text.line(name, token, &self.server)?);
        }
        let mut file = tempfile::Builder::new().prefix("meris-tokens-").suffix(".csv").tempfile()?;
        file.write_all(text.as_str().as_bytes())?;
        file.as_file().sync_all()?;
        Ok(file.into_temp_path().keep()?)
    }
}
