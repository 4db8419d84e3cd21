//! The folder of pauses, which the service's group may write.
//!
//! Each pause is one file, `NAME.json`, so that adding one takes no lock. A command's pause also has `NAME.lock`, and
//! lasts while a process holds that. A lock can be seen across users and pid namespaces, where a process can't.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::time::Duration;

use jiff::Timestamp;
use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use super::folder::{is_locked, lock_within};
use super::{Folder, StateError};
use crate::os::files::read_limited;
use meris_core::state::{Pause, PauseChange, Pauses, Scope, Unpause};
use meris_core::text::printable;

const PAUSES: &str = "pauses";
const MAX_PAUSES: usize = 1024;
const MAX_PAUSE_BYTES: u64 = 64 << 10;
const EDIT_PATIENCE: Duration = Duration::from_secs(5);
const HOW_TO_CLEAR: &str = "run `meris-agent unpause --all` to clear every pause";

/// Makes the folder, so that members of the group, who can't, find it there.
pub fn prepare(folder: &Folder) -> Result<(), StateError> {
    folder.make_if_missing()?;
    let make = || {
        match DirBuilder::new().mode(0o700).create(folder.path().join(PAUSES)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
            made => made?,
        }
        let made = PauseFolder::open(folder)?.0;
        made.set_permissions(Permissions::from_mode(0o770))?;
        folder.give_to_owner(&made)?;
        File::open(folder.path())?.sync_all()
    };
    make().map_err(folder.failed("make", PAUSES))
}

pub fn exists(folder: &Folder) -> bool {
    folder.path().join(PAUSES).exists()
}

/// A pause that the agent can read already, and that a power cut could still damage.
pub struct Added {
    /// A command's pause lasts for as long as this stays open.
    pub lock: Option<File>,
    file: File,
    pauses: PauseFolder,
    folder: Folder,
}

impl Added {
    /// This can take seconds on a busy disk, so tell the agent first.
    pub fn sync(&self) -> Result<(), StateError> {
        let sync = || {
            self.file.sync_all()?;
            self.pauses.0.sync_all()
        };
        sync().map_err(self.folder.failed("sync a pause in", PAUSES))
    }
}

pub fn add(folder: &Folder, pause: &Pause) -> Result<Added, StateError> {
    prepare(folder)?;
    let add = || {
        let pauses = PauseFolder::open(folder)?;
        if pauses.names()?.len() >= MAX_PAUSES {
            return Err(io::Error::other(format!("it holds {MAX_PAUSES} pauses, which is the limit; {HOW_TO_CLEAR}")));
        }
        let name = format!("{}-{:016x}", pause.since.as_second(), fastrand::u64(..));
        let mut lock = None;
        if pause.command.is_some() {
            let file = pauses.create(&format!("{name}.lock"))?;
            file.lock()?;
            lock = Some(file);
        }
        let file = pauses.write(&name, pause, SyncTime::Later)?;
        Ok(Added { lock, file, pauses, folder: folder.clone() })
    };
    add().map_err(folder.failed("store a pause in", PAUSES))
}

/// The pauses that are in force. The files of those that have ended are removed.
pub fn read(folder: &Folder, now: Timestamp, boot_id: &str) -> Pauses {
    let unreadable = |what: String| format!("cannot read {}{what}", folder.path().join(PAUSES).display());
    let listed = PauseFolder::open(folder).and_then(|pauses| Ok((pauses.names()?, pauses)));
    let (names, pauses) = match listed {
        Ok(listed) => listed,
        Err(error) if error.kind() == ErrorKind::NotFound => return Pauses::default(),
        Err(error) => {
            let problem = unreadable(format!(": {error}; make it a folder that the agent's user can read"));
            return Pauses { list: Vec::new(), unreadable: Some(problem) };
        }
    };

    let mut found = Pauses::default();
    if names.len() > MAX_PAUSES {
        found.unreadable = Some(unreadable(format!(": it holds over {MAX_PAUSES} pauses; {HOW_TO_CLEAR}")));
        return found;
    }
    for name in names {
        match pauses.read(&name) {
            Ok(pause) if pause.has_ended(now, boot_id) || pauses.command_has_ended(&name, &pause) => {
                // If it can't be removed, it is found to have ended again next time.
                let _ = pauses.remove(&name);
            }
            Ok(pause) => found.list.push(pause),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => {
                found.unreadable = Some(unreadable(format!("/{}.json: {error}; {HOW_TO_CLEAR}", printable(&name))));
            }
        }
    }
    found
}

/// Ends or narrows the pauses that `request` concerns, and says how many that was.
pub fn end(folder: &Folder, request: &Unpause) -> Result<usize, StateError> {
    let end = || {
        let pauses = match PauseFolder::open(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(0),
            opened => opened?,
        };
        // Two commands that narrow one pause at once would each undo the other's edit.
        lock_within(&pauses.0, EDIT_PATIENCE)?;
        let clears_everything = request.scope == Scope::All && request.gpus.is_empty();
        let mut changed = 0;
        for name in pauses.names()? {
            let change = match pauses.read(&name) {
                Ok(pause) => request.apply(&pause),
                Err(_) if clears_everything => PauseChange::Ended,
                Err(_) => PauseChange::Unchanged,
            };
            match change {
                PauseChange::Unchanged => continue,
                PauseChange::Narrowed(pause) => {
                    pauses.write(&name, &pause, SyncTime::First)?;
                }
                PauseChange::Ended => pauses.remove(&name)?,
            }
            changed += 1;
        }
        pauses.0.sync_all()?;
        Ok(changed)
    };
    end().map_err(folder.failed("end a pause in", PAUSES))
}

/// When a pause's bytes go to the disk: before it can be read, or afterwards.
#[derive(PartialEq)]
enum SyncTime {
    First,
    Later,
}

/// Files are reached through the open folder, so that no link can lead a command that runs as root elsewhere.
struct PauseFolder(File);

impl PauseFolder {
    fn open(folder: &Folder) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open(folder.path().join(PAUSES), flags, Mode::empty())?.into()))
    }

    /// The pauses' names, oldest first. It stops one past the limit.
    fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)? {
            if let Some(name) = entry?.file_name().to_string_lossy().strip_suffix(".json") {
                names.push(name.to_owned());
            }
            if names.len() > MAX_PAUSES {
                break;
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    fn open_file(&self, file_name: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(&self.0, file_name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    fn create(&self, file_name: &str) -> io::Result<File> {
        let file = self.open_file(file_name, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        // The agent must be able to read it, whoever made it. The folder's own mode keeps other users out.
        file.set_permissions(Permissions::from_mode(0o644))?;
        Ok(file)
    }

    fn read(&self, name: &str) -> io::Result<Pause> {
        let file = self.open_file(&format!("{name}.json"), OFlags::RDONLY)?;
        let bytes = read_limited(file, MAX_PAUSE_BYTES)?;
        Pause::parse(&bytes).map_err(|_| io::Error::other("it is damaged or from a newer version"))
    }

    /// The caller syncs the folder.
    fn write(&self, name: &str, pause: &Pause, sync: SyncTime) -> io::Result<File> {
        let bytes = pause.to_bytes();
        if bytes.len() as u64 > MAX_PAUSE_BYTES {
            return Err(io::Error::other(format!("the pause is over the limit of {} KiB", MAX_PAUSE_BYTES >> 10)));
        }
        let draft = format!("{name}.new");
        let write = || {
            self.remove_file(&draft)?;
            let mut file = self.create(&draft)?;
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

    fn command_has_ended(&self, name: &str, pause: &Pause) -> bool {
        if pause.command.is_none() {
            return false;
        }
        match self.open_file(&format!("{name}.lock"), OFlags::RDONLY) {
            Ok(lock) => !is_locked(&lock),
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.remove_file(&format!("{name}.json"))?;
        self.remove_file(&format!("{name}.lock"))
    }

    fn remove_file(&self, file_name: &str) -> io::Result<()> {
        match rustix::fs::unlinkat(&self.0, file_name, AtFlags::empty()) {
            Err(rustix::io::Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }
}
