//! One `run` to a folder, and how other commands find it.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Folder, StateError};
use crate::files::read_limited;
use crate::settings::Mode;

const RUN_LOCK: &str = "run.lock";
/// Outlasts another command's glance at the lock.
const PATIENCE: Duration = Duration::from_millis(500);
/// The note is padded to this and written in place, so that a restart on a full disk needs no new block.
const NOTE_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningAgent {
    pub pid: u32,
    pub server: String,
    pub mode: Mode,
    pub listen: SocketAddr,
}

pub struct RunLock(File);

impl RunLock {
    pub fn take(folder: &Folder) -> Result<Self, StateError> {
        folder.lock(RUN_LOCK, PATIENCE).map(Self)
    }

    pub fn announce(&self, folder: &Folder, agent: &RunningAgent) -> Result<(), StateError> {
        let note = format!("{:NOTE_BYTES$}", serde_json::to_string(agent).expect("it has only string keys"));
        self.0.write_all_at(note.as_bytes(), 0).map_err(folder.failed("write", RUN_LOCK))
    }
}

impl RunningAgent {
    pub fn find(folder: &Folder) -> Result<Option<Self>, StateError> {
        let read = || {
            let file = match folder.open(RUN_LOCK, OpenOptions::new().read(true)) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                file => file?,
            };
            if file.try_lock_shared().is_ok() {
                return Ok(None);
            }
            let note = read_limited(file, 1 << 20)?;
            let starting = |_| std::io::Error::new(ErrorKind::ResourceBusy, "an agent is just starting");
            serde_json::from_slice(&note).map(Some).map_err(starting)
        };
        read().map_err(folder.failed("read", RUN_LOCK))
    }
}
