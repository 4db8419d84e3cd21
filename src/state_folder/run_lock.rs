//! Whoever holds `run.lock` is the only writer of the state: `run`, or else one command.
//!
//! `run` locks the folder itself too. That tells it from a command, shows to the service's group, and keeps a second
//! agent out even if the file is deleted.
//!
//! The file holds a note, which is the one thing that a full disk still lets the agent write.

use std::fs::File;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::folder::{is_locked, lock_within};
use super::{Folder, StateError};
use crate::os::files::is_at;
use meris_core::state::Pause;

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
    note: Note,
}

#[derive(Default, Serialize, Deserialize)]
struct Note {
    pid: u32,
    listen: Option<SocketAddr>,
    /// Those that have no file yet, for the next agent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pauses: Vec<Pause>,
}

impl Note {
    fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a note has only string keys")
    }
}

impl RunLock {
    /// Waits for a command that is at work, and not for another agent.
    pub fn take(folder: &Folder) -> Result<Self, StateError> {
        let locked_folder = lock_folder(folder)?;
        let locked_file = folder.lock(RUN_LOCK, COMMAND_PATIENCE)?;
        let note = serde_json::from_slice(&folder.read(RUN_LOCK)?.unwrap_or_default()).unwrap_or_default();
        Ok(Self { folder: folder.clone(), locked_folder, locked_file, note })
    }

    /// Notes in the file who holds it, and the port that it got.
    pub fn sign(&mut self, pid: u32, listen: Option<SocketAddr>) -> Result<(), StateError> {
        self.note.pid = pid;
        self.note.listen = listen;
        self.write_note()
    }

    /// At the start, these are the pauses that the last agent had only in memory.
    pub fn noted_pauses(&self) -> &[Pause] {
        &self.note.pauses
    }

    /// A command's pause is left out, as the next agent couldn't tell when it ends.
    pub fn note_pauses(&mut self, mut pauses: Vec<Pause>) -> Result<(), StateError> {
        pauses.retain(|pause| pause.command.is_none());
        if pauses == self.note.pauses {
            return Ok(());
        }
        self.note.pauses = pauses;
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
        let mut fitting = Note { pauses: Vec::new(), ..self.note };
        for pause in &self.note.pauses {
            fitting.pauses.push(pause.clone());
            if fitting.to_bytes().len() > NOTE_BYTES {
                fitting.pauses.pop();
            }
        }
        let mut padded = fitting.to_bytes();
        padded.resize(NOTE_BYTES, b' ');
        self.locked_file.write_all_at(&padded, 0).map_err(self.folder.failed("write", RUN_LOCK))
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
