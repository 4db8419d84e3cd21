//! Whoever holds `run.lock` is the only writer of the state: `run`, or else one command.
//!
//! `run` locks the folder itself too. That tells it from a command, shows to the service's group, and keeps a second
//! agent out even if the file is deleted.

use std::fs::File;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use serde_json::json;

use super::folder::{is_at, is_locked, lock_within};
use super::{Folder, StateError};

const RUN_LOCK: &str = "run.lock";
/// A command holds the folder's lock for a moment when it checks whether an agent runs.
const PATIENCE: Duration = Duration::from_millis(500);
/// Longer than a `pair` keeps the lock, and shorter than systemd waits for a service to start.
pub const COMMAND_PATIENCE: Duration = Duration::from_secs(80);
/// The note is padded to this and written in place, so that a restart on a full disk needs no new block.
const NOTE_BYTES: usize = 4096;

pub struct RunLock {
    folder: Folder,
    locked_folder: File,
    locked_file: File,
    note: String,
}

impl RunLock {
    /// Waits for a command that is at work, and not for another agent.
    pub fn take(folder: &Folder) -> Result<Self, StateError> {
        let locked_folder = lock_folder(folder)?;
        let locked_file = folder.lock(RUN_LOCK, COMMAND_PATIENCE)?;
        Ok(Self { folder: folder.clone(), locked_folder, locked_file, note: String::new() })
    }

    /// Notes in the file who holds it, and the port that it got.
    pub fn sign(&mut self, pid: u32, listen: Option<SocketAddr>) -> Result<(), StateError> {
        self.note = json!({"pid": pid, "listen": listen}).to_string();
        self.write_note()
    }

    /// Makes and locks the folder and the file again, if they have been deleted.
    pub fn restore(&mut self) -> Result<(), StateError> {
        if !is_at(&self.locked_folder, self.folder.path()) {
            self.folder.make_if_missing()?;
            self.locked_folder = lock_folder(&self.folder)?;
        }
        if is_at(&self.locked_file, &self.folder.path().join(RUN_LOCK)) {
            return Ok(());
        }
        self.locked_file = self.folder.lock(RUN_LOCK, PATIENCE)?;
        self.write_note()
    }

    fn write_note(&self) -> Result<(), StateError> {
        let padded = format!("{:NOTE_BYTES$}", self.note);
        self.locked_file.write_all_at(padded.as_bytes(), 0).map_err(self.folder.failed("write", RUN_LOCK))
    }
}

fn lock_folder(folder: &Folder) -> Result<File, StateError> {
    let opened = File::open(folder.path()).map_err(folder.failed("lock", ""))?;
    match lock_within(&opened, PATIENCE) {
        Err(error) if error.kind() == ErrorKind::ResourceBusy => Err(folder.failed("lock", "")(error)),
        // NFS can't lock a folder. `run.lock` alone guards it there.
        _ => Ok(opened),
    }
}

/// The lock of a command that has found no agent, and does the work itself.
pub struct CommandLock {
    _file: File,
}

impl CommandLock {
    /// Doesn't wait, as whoever has the lock may be an agent that is starting, and can then be asked.
    pub fn take(folder: &Folder) -> Result<Self, StateError> {
        Ok(Self { _file: folder.lock(RUN_LOCK, Duration::ZERO)? })
    }
}

impl Folder {
    pub fn is_locked_by_an_agent(&self) -> Result<bool, StateError> {
        match File::open(self.path()) {
            Ok(opened) => Ok(is_locked(&opened)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(false),
            Err(error) => Err(self.failed("read", "")(error)),
        }
    }
}
