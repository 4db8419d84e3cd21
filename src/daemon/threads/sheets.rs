//! Reads the sheets and `ca_file` again whenever they change.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::fs::OFlags;

use crate::daemon::inbox::{Inbox, Input};
use crate::net::tls::Trust;
use crate::os::clock::wall_time;
use crate::os::files::{Stamp, open_plain_file};
use crate::sheets::codes::Sheet;
use crate::sheets::tokens::HostTokens;
use meris_core::agent::event::{CodeSheet, Event, TokenSheet};
use meris_core::config::Server;

const INTERVAL: Duration = Duration::from_secs(1);
/// A file is read once it has been left alone this long, since half a copy may lack a line or hold half a token.
const QUIET: Duration = Duration::from_millis(500);
/// The same for a file that doesn't end in a line end, as a copy that has stalled doesn't.
const QUIET_WITHIN_A_LINE: Duration = Duration::from_secs(5);

pub struct WatchedFile {
    path: PathBuf,
    /// `None` until it has been read.
    stamp_when_read: Option<Stamp>,
    /// A change that hasn't been read yet, and when it was first seen.
    unread: Option<(Stamp, Instant)>,
}

impl WatchedFile {
    fn unread(path: PathBuf) -> Self {
        Self { path, stamp_when_read: None, unread: None }
    }

    /// For a file that the caller is about to read.
    pub fn as_of_now(path: PathBuf) -> Self {
        Self { stamp_when_read: Some(Stamp::of(&path)), ..Self::unread(path) }
    }

    /// Its path, if it must be read now. The path is followed anew each time, as Kubernetes swaps a link on the way.
    fn take_change(&mut self) -> Option<&Path> {
        self.take_change_at(wall_time(), Instant::now())
    }

    fn take_change_at(&mut self, wall: Timestamp, now: Instant) -> Option<&Path> {
        let stamp = Stamp::of(&self.path);
        if Some(stamp) == self.stamp_when_read {
            self.unread = None;
            return None;
        }
        self.unread.take_if(|(earlier, _)| *earlier != stamp);
        let (_, first_seen) = self.unread.get_or_insert((stamp, now));
        // A file server's clock may be ahead of ours, so our own wait counts too.
        let quiet_for = stamp.age(wall).max(now - *first_seen);
        if quiet_for < quiet_needed(&self.path) {
            return None;
        }
        self.unread = None;
        self.stamp_when_read = Some(stamp);
        Some(&self.path)
    }
}

fn quiet_needed(path: &Path) -> Duration {
    let Ok(file) = open_plain_file(path, File::options().read(true), OFlags::empty()) else { return Duration::ZERO };
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    // Two bytes, for UTF-16.
    let mut end = [0; 2];
    let _ = file.read_at(&mut end, length.saturating_sub(2));
    match end {
        [_, b'\n' | b'\r'] | [b'\n' | b'\r', 0] => QUIET,
        _ => QUIET_WITHIN_A_LINE,
    }
}

struct Paths {
    codes: Option<PathBuf>,
    tokens: Option<PathBuf>,
    pool_name: Option<String>,
}

pub struct SheetWatcher(Sender<Paths>);

impl SheetWatcher {
    pub fn start(host: String, server: Server, ca_file: Option<WatchedFile>, inbox: Inbox) -> anyhow::Result<Self> {
        let (requests, requested) = channel();
        let watched = Watched { host, pool_name: None, server, codes: None, tokens: None, ca_file, inbox };
        super::spawn("sheets", move || watched.watch(&requested))?;
        Ok(Self(requests))
    }

    pub fn watch(&self, codes: Option<PathBuf>, tokens: Option<PathBuf>, pool_name: Option<String>) {
        let _ = self.0.send(Paths { codes, tokens, pool_name });
    }
}

struct Watched {
    host: String,
    /// The name that the tokens are read for, if it isn't the host's.
    pool_name: Option<String>,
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
                    self.pool_name = paths.pool_name;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.read_changed_files();
        }
    }

    fn read_changed_files(&mut self) {
        if let Some(path) = self.tokens.as_mut().and_then(WatchedFile::take_change) {
            let name = self.pool_name.as_ref().unwrap_or(&self.host);
            self.inbox.send_from_thread(Event::TokensRead(read_tokens(path, &self.server, name)));
        }
        // The tokens that are on their way may make a code needless.
        let awaits_tokens = self.tokens.as_ref().is_some_and(|tokens| tokens.unread.is_some());
        if !awaits_tokens && let Some(path) = self.codes.as_mut().and_then(WatchedFile::take_change) {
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
        Ok(sheet) => Ok(CodeSheet { warning: sheet.note.map(about), own: sheet.own, unnamed: sheet.unnamed }),
        Err(error) => empty_if_missing(&error).map_err(about),
    }
}

fn read_tokens(path: &Path, server: &Server, host: &str) -> Result<TokenSheet, String> {
    let about = |note: String| format!("pairing.tokens_file {}: {note}", path.display());
    match HostTokens::read(path, server, host) {
        Ok(sheet) => Ok(TokenSheet { by_name: sheet.by_name, is_cut: sheet.is_cut, warning: sheet.note.map(about) }),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sheet_is_read_once_it_is_at_rest_and_later_if_it_stops_within_a_line() {
        let sheet = tempfile::NamedTempFile::new().unwrap();
        let mut watched = WatchedFile::unread(sheet.path().to_owned());
        let start = Instant::now();
        // By this wall clock the file's change lies ahead, so only our own wait counts.
        let mut is_read_at =
            |second| watched.take_change_at(Timestamp::UNIX_EPOCH, start + Duration::from_secs(second)).is_some();

        std::fs::write(&sheet, "name,token\nrig,mw_ha").unwrap();
        assert_eq!([0, 1, 4].map(&mut is_read_at), [false; 3]);
        std::fs::write(&sheet, "name,token\nrig,mw_half_no_more\n").unwrap();
        assert_eq!([5, 6, 7].map(&mut is_read_at), [false, true, false]);
        std::fs::write(&sheet, "rig,mw_typed_by_hand").unwrap();
        assert_eq!([8, 12, 13].map(&mut is_read_at), [false, false, true]);
    }

    #[test]
    fn a_sheet_that_is_old_is_read_at_the_first_look() {
        let sheet = tempfile::NamedTempFile::new().unwrap();
        assert!(WatchedFile::unread(sheet.path().to_owned()).take_change_at(Timestamp::MAX, Instant::now()).is_some());
    }
}
