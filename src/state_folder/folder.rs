//! Files and locks in the state folder. Root may work in it beside the service's user, so no link in it is followed.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Access, OFlags};

use super::StateError;
use crate::os::files::{open_plain_file, read_limited};

const MAX_FILE_BYTES: u64 = 16 << 20;
const LOCK_POLL: Duration = Duration::from_millis(10);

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
        folder.make_if_missing()?;
        folder.check_writable()?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn make_if_missing(&self) -> Result<(), StateError> {
        if self.0.is_dir() {
            return Ok(());
        }
        let make = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            File::open(self.0.join(".."))?.sync_all()
        };
        make().map_err(self.failed("keep state in", ""))
    }

    /// Whether the folder can be written, or made if it is missing.
    pub fn check_writable(&self) -> Result<(), StateError> {
        let nearest = self.0.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        let access = rustix::fs::access(nearest.join("."), Access::WRITE_OK);
        access.map_err(io::Error::from).map_err(self.failed("keep state in", ""))
    }

    /// `None` where there is no such file.
    pub(super) fn read(&self, name: &str) -> Result<Option<Vec<u8>>, StateError> {
        let file = match self.open(name, OpenOptions::new().read(true)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(self.failed("read", name))?,
        };
        let bytes = read_limited(file, MAX_FILE_BYTES).map_err(self.failed("read", name))?;
        Ok(Some(bytes))
    }

    /// After a crash or a power cut, the file is the old one or the new one, whole.
    pub(super) fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), StateError> {
        let draft = format!("{name}.new");
        let replace = || {
            if bytes.len() as u64 > MAX_FILE_BYTES {
                return Err(ErrorKind::FileTooLarge.into());
            }
            self.write_anew(&draft, bytes)?;
            fs::rename(self.0.join(&draft), self.0.join(name))?;
            File::open(&self.0)?.sync_all()
        };
        let replaced = replace();
        if replaced.is_err() {
            self.remove(&draft);
        }
        replaced.map_err(self.failed("save state in", ""))
    }

    pub(super) fn lock(&self, name: &str, patience: Duration) -> Result<File, StateError> {
        let take = || {
            let file = match self.create(name) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    self.open(name, OpenOptions::new().read(true).write(true))?
                }
                created => created?,
            };
            lock_within(&file, patience)?;
            Ok(file)
        };
        take().map_err(self.failed("lock", name))
    }

    pub(super) fn write_anew(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.remove(name);
        let mut file = self.create(name)?;
        file.write_all(bytes)?;
        file.sync_all()
    }

    fn create(&self, name: &str) -> io::Result<File> {
        let file = self.open(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?;
        self.give_to_owner(&file)?;
        Ok(file)
    }

    /// What root makes is given to the folder's owner, who is the service's user.
    pub(super) fn give_to_owner(&self, file: &File) -> io::Result<()> {
        let folder = fs::metadata(&self.0)?;
        if rustix::process::geteuid().is_root() && folder.uid() != 0 {
            fchown(file, Some(folder.uid()), Some(folder.gid()))?;
        }
        Ok(())
    }

    pub(super) fn open(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        open_plain_file(&self.0.join(name), options, OFlags::NOFOLLOW)
    }

    /// A failure is ignored: a file that is left in the way makes the next step fail, with a better message.
    pub(super) fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.0.join(name));
    }

    pub(super) fn failed(&self, action: &'static str, name: &str) -> impl FnOnce(io::Error) -> StateError + use<> {
        // Collecting drops the slash that an empty name would leave at the end.
        let path = self.0.join(name).components().collect();
        move |cause| StateError::Io { action, path, cause }
    }
}

pub(super) fn lock_within(file: &File, patience: Duration) -> io::Result<()> {
    let mut waited = Duration::ZERO;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if waited >= patience => {
                return Err(io::Error::new(ErrorKind::ResourceBusy, "another meris-agent holds it"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
        }
        waited += LOCK_POLL;
    }
}

/// Whether some process holds the exclusive lock on this file.
pub(super) fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}
