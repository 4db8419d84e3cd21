//! Reads the sheets and `ca_file` again whenever they change.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use crate::daemon::inbox::{Inbox, Input};
use crate::net::tls::Trust;
use crate::os::files::Stamp;
use crate::sheets::codes::Sheet;
use crate::sheets::tokens::HostTokens;
use meris_core::agent::event::{CodeSheet, Event, TokenSheet};
use meris_core::config::Server;

const INTERVAL: Duration = Duration::from_secs(1);

pub struct WatchedFile {
    path: PathBuf,
    /// `None` until it has been read.
    stamp_when_read: Option<Stamp>,
}

impl WatchedFile {
    fn unread(path: PathBuf) -> Self {
        Self { path, stamp_when_read: None }
    }

    /// For a file that the caller is about to read.
    pub fn as_of_now(path: PathBuf) -> Self {
        let stamp_when_read = Some(Stamp::of(&path));
        Self { path, stamp_when_read }
    }

    /// Its path, if it must be read now. The path is followed anew each time, as Kubernetes swaps a link on the way.
    fn take_change(&mut self) -> Option<&Path> {
        let stamp = Some(Stamp::of(&self.path));
        if stamp == self.stamp_when_read {
            return None;
        }
        self.stamp_when_read = stamp;
        Some(&self.path)
    }
}

struct Paths {
    codes: Option<PathBuf>,
    tokens: Option<PathBuf>,
}

pub struct SheetWatcher(Sender<Paths>);

impl SheetWatcher {
    pub fn start(host: String, server: Server, ca_file: Option<WatchedFile>, inbox: Inbox) -> anyhow::Result<Self> {
        let (requests, requested) = channel();
        let watched = Watched { host, server, codes: None, tokens: None, ca_file, inbox };
        super::spawn("sheets", move || watched.watch(&requested))?;
        Ok(Self(requests))
    }

    pub fn watch(&self, codes: Option<PathBuf>, tokens: Option<PathBuf>) {
        let _ = self.0.send(Paths { codes, tokens });
    }
}

struct Watched {
    host: String,
    server: Server,
    codes: Option<WatchedFile>,
    tokens: Option<WatchedFile>,
    ca_file: Option<WatchedFile>,
    inbox: Inbox,
}

impl Watched {
    fn watch(mut self, requested: &Receiver<Paths>) {
        loop {
            let has_files = self.codes.is_some() || self.tokens.is_some() || self.ca_file.is_some();
            match requested.recv_timeout(if has_files { INTERVAL } else { Duration::MAX }) {
                Ok(paths) => {
                    self.codes = paths.codes.map(WatchedFile::unread);
                    self.tokens = paths.tokens.map(WatchedFile::unread);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.read_changed_files();
        }
    }

    fn read_changed_files(&mut self) {
        if let Some(path) = self.tokens.as_mut().and_then(WatchedFile::take_change) {
            self.inbox.send_from_thread(Event::TokensRead(read_tokens(path, &self.server, &self.host)));
        }
        if let Some(path) = self.codes.as_mut().and_then(WatchedFile::take_change) {
            self.inbox.send_from_thread(Event::CodesRead(read_codes(path, &self.host)));
        }
        if let Some(path) = self.ca_file.as_mut().and_then(WatchedFile::take_change) {
            match Trust::load(Some(path)) {
                Ok(trust) => self.inbox.send_from_thread(Input::Trust(trust)),
                Err(error) => {
                    let warning = format!("{} (until then, the certificates read before are used)", error.0);
                    self.inbox.send_from_thread(Event::TrustReloaded(Err(warning)));
                }
            }
        }
    }
}

fn read_codes(path: &Path, host: &str) -> Result<CodeSheet, String> {
    let about = |note: String| format!("pairing.codes_file {}: {note}", path.display());
    match Sheet::read(path, host) {
        Ok(sheet) => Ok(CodeSheet { warning: sheet.note().map(about), own: sheet.own, unnamed: sheet.unnamed }),
        Err(error) => empty_if_missing(&error).map_err(about),
    }
}

fn read_tokens(path: &Path, server: &Server, host: &str) -> Result<TokenSheet, String> {
    let about = |note: String| format!("pairing.tokens_file {}: {note}", path.display());
    match HostTokens::read(path, server, host) {
        Ok(sheet) => Ok(TokenSheet { by_name: sheet.by_name, warning: sheet.note.map(about) }),
        Err(error) => empty_if_missing(&error).map_err(about),
    }
}

/// A sheet often comes late, or is removed once it has been used. An unpaired session says that it waits for one.
fn empty_if_missing<T: Default>(error: &io::Error) -> Result<T, String> {
    if error.kind() == ErrorKind::NotFound {
        return Ok(T::default());
    }
    Err(format!("cannot read it: {error}; it is read again when it changes"))
}
