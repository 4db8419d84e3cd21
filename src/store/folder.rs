//! The state folder. Root may work in it beside the service's user, so no link in it is followed.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, OFlags};

use crate::files::{open_plain_file, read_limited};
use crate::state::{Change, FormatError, State};

const STATE: &str = "state.json";
const DRAFT: &str = "state.json.new";
const RESERVE: &str = "state.json.reserve";
const WRITE_LOCK: &str = "write.lock";
const PAIRING_LOCK: &str = "pairing.lock";
const MAX_STATE_BYTES: u64 = 16 << 20;
const ROOM_FOR_A_TOKEN: u64 = 8 << 10;
const WRITE_LOCK_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("cannot {action} {}: {cause}; {}", path.display(), remedy(cause))]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    Format { path: PathBuf, cause: FormatError },
}

impl StateError {
    /// Another meris-agent holds the lock.
    pub fn is_busy(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == ErrorKind::ResourceBusy)
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        ErrorKind::PermissionDenied => "use sudo, or run as the folder's owner",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space",
        ErrorKind::ResourceBusy => "wait for that meris-agent, or stop it",
        _ => "state_dir must be a writable folder that holds the agent's own files and no links",
    }
}

/// Tells whether a file has changed, or been swapped for another, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp([u64; 5]);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        Some(Self([file.dev(), file.ino(), file.size(), file.ctime() as u64, file.ctime_nsec() as u64]))
    }
}

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// For reading. It need not exist.
    pub fn at(path: &Path) -> Self {
        Self(path.to_owned())
    }

    /// For writing. It is made if it is missing.
    pub fn prepare(path: &Path) -> Result<Self, StateError> {
        let folder = Self::at(path);
        let make = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            File::open(path.join(".."))?.sync_all()
        };
        if !path.is_dir() {
            make().map_err(folder.failed("keep state in", ""))?;
        }
        folder.check_writable().map(|()| folder)
    }

    /// Whether the folder can be written, or made if it is missing.
    pub fn check_writable(&self) -> Result<(), StateError> {
        let nearest = self.0.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        let access = rustix::fs::access(nearest.join("."), Access::WRITE_OK);
        access.map_err(|errno| self.failed("keep state in", "")(errno.into()))
    }

    #[cfg(test)]
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn stamp(&self) -> Option<Stamp> {
        Stamp::of(&self.0.join(STATE))
    }

    pub fn load(&self) -> Result<State, StateError> {
        match self.open(STATE, OpenOptions::new().read(true)).and_then(|file| read_limited(file, MAX_STATE_BYTES)) {
            Ok(bytes) => State::parse(&bytes).map_err(|cause| StateError::Format { path: self.0.join(STATE), cause }),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::default()),
            Err(error) => Err(self.failed("read", STATE)(error)),
        }
    }

    /// Applies `changes` to what is on the disk now, and says whether that changed anything.
    pub fn update(&self, changes: &[Change]) -> Result<bool, StateError> {
        let _lock = self.lock(WRITE_LOCK, WRITE_LOCK_PATIENCE)?;
        let before = self.load()?;
        let mut state = before.clone();
        changes.iter().for_each(|change| state.apply(change));
        if changes.iter().any(|change| matches!(change, Change::Paired(..) | Change::Abandoned(_))) {
            self.remove(RESERVE);
        }
        if state == before {
            return Ok(false);
        }
        self.save(&state).inspect_err(|_| self.remove(DRAFT)).map_err(self.failed("save state in", ""))?;
        Ok(true)
    }

    fn save(&self, state: &State) -> io::Result<()> {
        let bytes = state.to_bytes();
        if bytes.len() as u64 > MAX_STATE_BYTES {
            return Err(ErrorKind::FileTooLarge.into());
        }
        self.write_anew(DRAFT, &bytes)?;
        fs::rename(self.0.join(DRAFT), self.0.join(STATE))?;
        File::open(&self.0)?.sync_all()
    }

    /// Holds the disk space that storing one more token takes, until the pairing is settled.
    pub fn reserve_room(&self) -> Result<(), StateError> {
        let size = fs::metadata(self.0.join(STATE)).map_or(0, |file| file.size()) + ROOM_FOR_A_TOKEN;
        // Random, as a compressing file system would store zeros in no space.
        let filler: Vec<u8> = (0..size).map(|_| fastrand::u8(..)).collect();
        let written = self.write_anew(RESERVE, &filler).inspect_err(|_| self.remove(RESERVE));
        written.map_err(self.failed("make room for a token in", ""))
    }

    /// Held from choosing a code until its answer is stored, so that `pair` and `run` never pair one session twice.
    pub fn lock_for_pairing(&self, patience: Duration) -> Result<File, StateError> {
        self.lock(PAIRING_LOCK, patience)
    }

    pub(super) fn lock(&self, name: &'static str, patience: Duration) -> Result<File, StateError> {
        let take = || {
            let file = match self.create(name) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    self.open(name, OpenOptions::new().read(true).write(true))?
                }
                created => created?,
            };
            let mut waited = Duration::ZERO;
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(file),
                    Err(TryLockError::Error(error)) => return Err(error),
                    Err(TryLockError::WouldBlock) if waited >= patience => {
                        return Err(io::Error::new(ErrorKind::ResourceBusy, "another meris-agent holds it"));
                    }
                    Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
                }
                waited += LOCK_POLL;
            }
        };
        take().map_err(self.failed("lock", name))
    }

    fn write_anew(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.remove(name);
        let mut file = self.create(name)?;
        file.write_all(bytes)?;
        file.sync_all()
    }

    /// A file that root makes is given to the folder's owner, who is the service's user.
    fn create(&self, name: &str) -> io::Result<File> {
        let file = self.open(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
        let folder = fs::metadata(&self.0)?;
        if rustix::process::geteuid().is_root() && folder.uid() != 0 {
            fchown(&file, Some(folder.uid()), Some(folder.gid()))?;
        }
        Ok(file)
    }

    pub(super) fn open(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        open_plain_file(&self.0.join(name), options, OFlags::NOFOLLOW)
    }

    /// What is left in the way makes the next step fail, with a better message.
    fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.0.join(name));
    }

    pub(super) fn failed(&self, action: &'static str, name: &str) -> impl FnOnce(io::Error) -> StateError {
        let path = self.0.join(name).components().collect();
        move |cause| StateError::Io { action, path, cause }
    }
}
