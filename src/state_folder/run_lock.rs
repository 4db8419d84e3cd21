//! One `run` to a folder, and how other commands find it.

use std::fs::{self, File, OpenOptions};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::folder::{is_locked, lock_within};
use super::{Folder, StateError};
use crate::os::files::read_limited;
use meris_core::config::Mode;

const RUN_LOCK: &str = "run.lock";
/// Another command holds the lock for a moment when it checks whether an agent runs.
const PATIENCE: Duration = Duration::from_millis(500);
/// The note is padded to this and written in place, so that a restart on a full disk needs no new block.
const NOTE_BYTES: usize = 4096;

/// The note in `run.lock`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningAgent {
    pub pid: u32,
    pub server: String,
    pub mode: Mode,
    pub listen: Option<SocketAddr>,
}

/// Locks the folder itself as well as `run.lock`, so that deleting that file lets no second agent in.
pub struct RunLock {
    folder: Folder,
    locked_folder: File,
    locked_file: File,
}

impl RunLock {
    pub fn take(folder: &Folder) -> Result<Self, StateError> {
        let locked_folder = lock_folder(folder)?;
        let locked_file = folder.lock(RUN_LOCK, PATIENCE)?;
        Ok(Self { folder: folder.clone(), locked_folder, locked_file })
    }

    pub fn announce(&self, agent: &RunningAgent) -> Result<(), StateError> {
        let note = serde_json::to_string(agent).expect("it has only string keys");
        let padded = format!("{note:NOTE_BYTES$}");
        self.locked_file.write_all_at(padded.as_bytes(), 0).map_err(self.folder.failed("write", RUN_LOCK))
    }

    /// Makes and locks the folder and the file again, if they have been deleted.
    pub fn restore(&mut self, agent: &RunningAgent) -> Result<(), StateError> {
        if is_at(&self.locked_file, &self.folder.path().join(RUN_LOCK)) {
            return Ok(());
        }
        if !is_at(&self.locked_folder, self.folder.path()) {
            self.folder.make_if_missing()?;
            self.locked_folder = lock_folder(&self.folder)?;
        }
        self.locked_file = self.folder.lock(RUN_LOCK, PATIENCE)?;
        self.announce(agent)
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

fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), fs::metadata(path)) {
        (Ok(open), Ok(named)) => open.dev() == named.dev() && open.ino() == named.ino(),
        _ => false,
    }
}

impl RunningAgent {
    /// `None` if no agent runs on this folder. An error if one may, and its note can't be read.
    pub fn find(folder: &Folder) -> Result<Option<Self>, StateError> {
        let folder_is_locked = File::open(folder.path()).map(|opened| is_locked(&opened));
        let not_announced = || std::io::Error::new(ErrorKind::ResourceBusy, "an agent is just starting");
        let read = || match folder.open(RUN_LOCK, OpenOptions::new().read(true)) {
            Ok(file) if is_locked(&file) => {
                let note = read_limited(file, 1 << 20)?;
                serde_json::from_slice(&note).map(Some).map_err(|_| not_announced())
            }
            // The service's group can see the folder's lock, though it can't open the file.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => match folder_is_locked {
                Ok(false) => Ok(None),
                _ => Err(error),
            },
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ if matches!(folder_is_locked, Ok(true)) => Err(not_announced()),
            _ => Ok(None),
        };
        read().map_err(folder.failed("read", RUN_LOCK))
    }
}
