//! The files of the pauses.
//!
//! Each pause is one file, `NAME.json`, so that adding one takes no lock. A command's pause also has `NAME.lock`, and
//! lasts while a process holds that. A lock can be seen across users and pid namespaces, where a process can't.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use rustix::io::Errno;

use super::PAUSES;
use crate::os::files::read_limited;
use crate::state_folder::Folder;
use meris_core::state::Pause;

pub const MAX_PAUSE_BYTES: u64 = 64 << 10;

/// When a pause's bytes go to the disk: before it can be read, or afterwards.
#[derive(PartialEq)]
pub enum SyncTime {
    First,
    Later,
}

/// Files are reached through the open folder, so that no link can lead a command that runs as root elsewhere.
pub struct PauseFolder(pub File);

impl PauseFolder {
    pub fn open(folder: &Folder) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open(folder.path().join(PAUSES), flags, Mode::empty())?.into()))
    }

    /// The pauses' names, in no order. They come one by one, as there may be any number.
    pub fn names(&self) -> io::Result<impl Iterator<Item = io::Result<String>> + use<>> {
        Ok(Dir::read_from(&self.0)?.filter_map(|entry| match entry {
            Ok(entry) => Some(Ok(entry.file_name().to_str().ok()?.strip_suffix(".json")?.to_owned())),
            Err(error) => Some(Err(error.into())),
        }))
    }

    pub fn read(&self, name: &str) -> io::Result<Pause> {
        let file = self.open_file(&format!("{name}.json"), OFlags::RDONLY)?;
        let bytes = read_limited(&file, MAX_PAUSE_BYTES)?;
        let mut pause = Pause::parse(&bytes).map_err(|_| io::Error::other("it is damaged or from a newer version"))?;
        // A pause that doesn't say whose it is belongs to the file's owner.
        if pause.uid.is_none() {
            pause.uid = Some(file.metadata()?.uid());
        }
        Ok(pause)
    }

    /// The caller syncs the folder.
    pub fn write(&self, name: &str, pause: &Pause, sync: SyncTime) -> io::Result<File> {
        let bytes = pause.to_bytes();
        if bytes.len() as u64 > MAX_PAUSE_BYTES {
            return Err(io::Error::other(format!("the pause is over the limit of {} KiB", MAX_PAUSE_BYTES >> 10)));
        }
        let draft = format!("{name}.new");
        let write = || {
            let mut file = self.create_anew(&draft)?;
            file.write_all(&bytes)?;
            if sync == SyncTime::First {
                file.sync_all()?;
            }
            rustix::fs::renameat(&self.0, &draft, &self.0, format!("{name}.json"))?;
            Ok(file)
        };
        let written = write();
        if written.is_err() {
            let _ = self.remove_file(&draft);
        }
        written
    }

    pub fn take_lock(&self, name: &str) -> io::Result<File> {
        let file = self.create_anew(&format!("{name}.lock"))?;
        file.lock()?;
        Ok(file)
    }

    pub fn open_lock(&self, name: &str) -> io::Result<File> {
        self.open_file(&format!("{name}.lock"), OFlags::RDONLY)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        self.remove_file(&format!("{name}.json"))?;
        self.remove_file(&format!("{name}.lock"))
    }

    fn open_file(&self, file_name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.0, file_name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    fn create_anew(&self, file_name: &str) -> io::Result<File> {
        self.remove_file(file_name)?;
        let file = self.open_file(file_name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        // The agent must be able to read it, whoever made it. The folder's own mode keeps other users out.
        file.set_permissions(Permissions::from_mode(0o644))?;
        Ok(file)
    }

    fn remove_file(&self, file_name: &str) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.0, file_name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(()),
            Err(Errno::ISDIR) => self.remove_folder(file_name),
            removed => Ok(removed?),
        }
    }

    /// One that has something in it is only moved out of the way, as that may be anybody's files.
    fn remove_folder(&self, folder_name: &str) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.0, folder_name, AtFlags::REMOVEDIR).map_err(io::Error::from) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                let aside = format!("not-a-pause-{:016x}", fastrand::u64(..));
                Ok(rustix::fs::renameat(&self.0, folder_name, &self.0, aside)?)
            }
            removed => removed,
        }
    }
}
