//! The folder of pauses, which the service's group may write. They are files, so that they work with no agent too.

mod files;
mod kept;

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use self::files::{PauseFolder, SyncTime};
pub use self::kept::KeptPauses;
use super::folder::{is_locked, lock_within};
use super::{Folder, StateError};
use crate::os::host;
use meris_core::state::{Pause, PauseChange, PauseTotals, Pauses, Scope, Unpause};
use meris_core::text::printable;

const PAUSES: &str = "pauses";
const EDIT_PATIENCE: Duration = Duration::from_secs(5);
const HOW_TO_CLEAR: &str = "run `meris-agent unpause --all` to clear every pause";

/// Makes the folder, so that members of the group, who can't, find it there.
pub fn prepare(folder: &Folder) -> Result<(), StateError> {
    folder.make_if_missing()?;
    let make = || {
        match DirBuilder::new().mode(0o700).create(path(folder)) {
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

pub fn path(folder: &Folder) -> PathBuf {
    folder.path().join(PAUSES)
}

/// A pause that the agent can read already, and that a power cut could still damage.
pub struct Added {
    /// A command's pause lasts for as long as this stays open.
    pub lock: Option<File>,
    name: String,
    file: File,
    pauses: PauseFolder,
    folder: Folder,
}

impl Added {
    pub fn lock_path(&self) -> PathBuf {
        path(&self.folder).join(format!("{}.lock", self.name))
    }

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
    let in_force = read(folder, pause.since, &host::boot_id());
    check_room(in_force.list.iter(), pause)?;
    store(folder, &new_name(pause), pause)
}

fn check_room<'a>(in_force: impl Iterator<Item = &'a Pause>, new: &'a Pause) -> Result<(), StateError> {
    let mut totals = PauseTotals::default();
    for pause in in_force.chain([new]) {
        totals.add(pause).map_err(StateError::TooManyPauses)?;
    }
    Ok(())
}

/// Names sort by age.
fn new_name(pause: &Pause) -> String {
    format!("{}-{:016x}", pause.since.as_second(), fastrand::u64(..))
}

fn store(folder: &Folder, name: &str, pause: &Pause) -> Result<Added, StateError> {
    prepare(folder)?;
    let store = || {
        let pauses = PauseFolder::open(folder)?;
        let lock = if pause.command.is_some() { Some(pauses.take_lock(name)?) } else { None };
        match pauses.write(name, pause, SyncTime::Later) {
            Ok(file) => Ok(Added { lock, name: name.to_owned(), file, pauses, folder: folder.clone() }),
            Err(error) => {
                let _ = pauses.remove(name);
                Err(error)
            }
        }
    };
    store().map_err(folder.failed("store a pause in", PAUSES))
}

/// The pauses that are in force, oldest first. The files of those that have ended are removed.
pub fn read(folder: &Folder, now: Timestamp, boot_id: &str) -> Pauses {
    let listing = Listing::of(folder, now, boot_id);
    Pauses { list: listing.by_name.into_values().collect(), unreadable: listing.unreadable }
}

#[derive(Default)]
struct Listing {
    by_name: BTreeMap<String, Pause>,
    unreadable: Option<String>,
}

impl Listing {
    fn of(folder: &Folder, now: Timestamp, boot_id: &str) -> Self {
        let mut listing = Self::default();
        if let Err(error) = listing.fill(folder, now, boot_id)
            && error.kind() != ErrorKind::NotFound
        {
            listing.fail(folder, format!(": {error}; make it a folder that the agent's user can read"));
        }
        listing
    }

    fn fill(&mut self, folder: &Folder, now: Timestamp, boot_id: &str) -> io::Result<()> {
        let pauses = PauseFolder::open(folder)?;
        let mut totals = PauseTotals::default();
        for name in pauses.names()? {
            let name = name?;
            let pause = match pauses.read(&name) {
                Ok(pause) => pause,
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                Err(error) => {
                    self.fail(folder, format!("/{}.json: {error}; {HOW_TO_CLEAR}", printable(&name)));
                    continue;
                }
            };
            if pause.has_ended(now, boot_id) || (pause.command.is_some() && command_has_ended(&pauses, &name)) {
                // If it can't be removed, it is found to have ended again next time.
                let _ = pauses.remove(&name);
                continue;
            }
            if let Err(limit) = totals.add(&pause) {
                self.fail(folder, format!(": {limit}; {HOW_TO_CLEAR}"));
                break;
            }
            self.by_name.insert(name, pause);
        }
        Ok(())
    }

    fn fail(&mut self, folder: &Folder, rest_of_message: String) {
        self.unreadable = Some(format!("cannot read {}{rest_of_message}", path(folder).display()));
    }
}

fn command_has_ended(pauses: &PauseFolder, name: &str) -> bool {
    match pauses.open_lock(name) {
        Ok(lock) => !is_locked(&lock),
        Err(error) => error.kind() == ErrorKind::NotFound,
    }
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
            let name = name?;
            let change = if clears_everything {
                PauseChange::Ended
            } else {
                pauses.read(&name).map_or(PauseChange::Unchanged, |pause| request.apply(&pause))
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
