//! A sheet of tokens that `enroll` or `export` writes. It may hold the only copies, so no step can lose a line.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{FallocateFlags, OFlags, fallocate};
use rustix::io::Errno;

use super::table::{MAX_FILE_BYTES, MAX_ROW_BYTES};
use super::tokens_text::{TokensText, too_large};
use crate::os::files::{open_plain_file, read_limited};
use meris_core::config::Server;

const MODE: u32 = 0o600;
/// Enough for the lines of all the pairings in flight.
const ROOM_BYTES: usize = 16 * MAX_ROW_BYTES;
const LOCK_POLL: Duration = Duration::from_millis(50);
const CANNOT_REPLACE: [ErrorKind; 3] =
    [ErrorKind::ResourceBusy, ErrorKind::ReadOnlyFilesystem, ErrorKind::PermissionDenied];

/// Locked against other writers for as long as it is open.
pub struct TokensFile {
    /// With no links in it, so that replacing the file keeps a link to it.
    path: PathBuf,
    file: File,
    pub text: TokensText,
}

impl TokensFile {
    /// Creates the file if it is missing. Fails with `WouldBlock` if another writer has it for over `patience`.
    pub fn open(path: &Path, server: &Server, patience: Duration) -> io::Result<Self> {
        let file = open_locked(path, patience)?;
        let bytes = read_limited(&file, MAX_FILE_BYTES)?;
        let text = TokensText::parse(bytes, server)?;
        let mut opened = Self { path: path.canonicalize()?, file, text };
        // New lines are UTF-8 and start on a line of their own, so the rest has to be that way too.
        opened.save()?;
        opened.file.set_permissions(Permissions::from_mode(MODE))?;
        Ok(opened)
    }

    /// Proves that more lines can be written, by writing empty ones and taking them off again.
    pub fn test_writing(&self) -> io::Result<()> {
        self.reserve_room()?;
        let length = self.text.as_str().len() as u64;
        self.add_at_end(length, &[b'\n'; ROOM_BYTES])?;
        self.file.set_len(length)
    }

    /// Sets disk space aside for the next lines, where the file system can.
    pub fn reserve_room(&self) -> io::Result<()> {
        let length = self.text.as_str().len() as u64;
        if length + ROOM_BYTES as u64 > MAX_FILE_BYTES {
            return Err(too_large());
        }
        match fallocate(&self.file, FallocateFlags::KEEP_SIZE, length, ROOM_BYTES as u64) {
            Err(errno @ (Errno::NOSPC | Errno::DQUOT)) => Err(errno.into()),
            _ => Ok(()),
        }
    }

    /// Returns once `line` is on the disk.
    pub fn append(&mut self, line: &str) -> io::Result<()> {
        let length = self.text.as_str().len() as u64;
        if self.file.metadata()?.len() != length || !is_at(&self.file, &self.path) {
            return Err(io::Error::other("another program has changed or removed it"));
        }
        self.add_at_end(length, line.as_bytes())?;
        self.text.push(line);
        Ok(())
    }

    /// Adds all of `bytes` or none, since half a line would read as a wrong token.
    fn add_at_end(&self, length: u64, bytes: &[u8]) -> io::Result<()> {
        let written = self.file.write_all_at(bytes, length).and_then(|()| self.file.sync_data());
        if written.is_err() {
            let _ = self.file.set_len(length);
        }
        written
    }

    /// Makes the file hold `text`.
    pub fn save(&mut self) -> io::Result<()> {
        self.text.check_room_for(0)?;
        self.file.rewind()?;
        let on_disk = read_limited(&self.file, MAX_FILE_BYTES)?;
        match self.text.as_str().as_bytes().strip_prefix(on_disk.as_slice()) {
            Some(added) => self.add_at_end(on_disk.len() as u64, added)?,
            None => match self.replace_file() {
                // A file that is mounted into a container can't be replaced, and its folder may take no draft.
                Err(error) if CANNOT_REPLACE.contains(&error.kind()) => self.overwrite(on_disk.len())?,
                replaced => replaced?,
            },
        }
        File::open(self.folder())?.sync_all()
    }

    /// The new text goes after the old one first, so that the file holds a whole copy at every moment.
    fn overwrite(&self, old_length: usize) -> io::Result<()> {
        let text = self.text.as_str();
        let gap = "\n".repeat(1 + text.len().saturating_sub(old_length));
        self.add_at_end(old_length as u64, format!("{gap}{text}").as_bytes())?;
        self.file.write_all_at(text.as_bytes(), 0)?;
        self.file.sync_data()?;
        self.file.set_len(text.len() as u64)?;
        self.file.sync_all()
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("/"))
    }

    /// In one step. The file keeps its owner, who may be the agent's user.
    fn replace_file(&mut self) -> io::Result<()> {
        let mut draft = tempfile::Builder::new().prefix(".tokens").tempfile_in(self.folder())?;
        let old = self.file.metadata()?;
        // Only root can give a file away, and others keep it as their own.
        let _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
        draft.write_all(self.text.as_str().as_bytes())?;
        draft.as_file().sync_all()?;
        draft.as_file().lock()?;
        self.file = draft.persist(&self.path)?;
        Ok(())
    }
}

fn open_locked(path: &Path, patience: Duration) -> io::Result<File> {
    let mut waited = Duration::ZERO;
    loop {
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(MODE);
        let file = open_plain_file(path, &mut options, OFlags::NOCTTY)?;
        match file.try_lock() {
            // The last writer may have replaced the file between our opening and locking it.
            Ok(()) if is_at(&file, path) => return Ok(file),
            Ok(()) => continue,
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        if waited >= patience {
            return Err(io::Error::new(ErrorKind::WouldBlock, "another `enroll` or `export` is writing it"));
        }
        std::thread::sleep(LOCK_POLL);
        waited += LOCK_POLL;
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let (Ok(open), Ok(named)) = (file.metadata(), fs::metadata(path)) else { return false };
    open.dev() == named.dev() && open.ino() == named.ino()
}

#[cfg(test)]
mod tests {
    use super::*;
    use meris_core::testing::test_config;

    #[test]
    fn a_sheet_near_the_size_that_hosts_read_takes_no_more() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tokens.csv");
        let mut file = TokensFile::open(&path, &test_config().server, Duration::ZERO).unwrap();

        file.text.push(&"#".repeat(MAX_FILE_BYTES as usize - ROOM_BYTES));
        assert!(file.test_writing().unwrap_err().to_string().contains("32 MiB"));
        file.text.push(&"#".repeat(ROOM_BYTES));
        assert!(file.save().unwrap_err().to_string().contains("32 MiB"));

        assert_eq!(fs::read_to_string(&path).unwrap(), "name,token,server\n");
    }
}
