//! The running agent's copy of the pauses. It outlasts a deleted folder, and takes the pauses that the disk can't.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::files::PauseFolder;
use super::{Listing, check_room, new_name, path, store};
use crate::os::files::is_at;
use crate::state_folder::folder::is_locked;
use crate::state_folder::{Folder, StateError};
use meris_core::state::{Pause, PauseChange, Pauses, Unpause};

pub struct KeptPauses {
    folder: Folder,
    boot_id: String,
    /// The folder that the stored pauses were read from. `unpause` never removes it, so if it goes, they are lost.
    source: Option<PauseFolder>,
    by_name: BTreeMap<String, Kept>,
    unreadable: Option<String>,
}

struct Kept {
    pause: Pause,
    is_stored: bool,
    /// For a command's pause, how its end shows.
    command: Option<RunningCommand>,
    /// Where we have stored a command's pause ourselves, we hold its new lock for it.
    lock: Option<File>,
}

enum RunningCommand {
    /// The lock that it holds. That lasts even if the file is deleted.
    Lock(File),
    /// A pidfd, for a command that couldn't make a file.
    Process(OwnedFd),
}

impl RunningCommand {
    fn has_ended(&self) -> bool {
        match self {
            Self::Lock(lock) => !is_locked(lock),
            Self::Process(pidfd) => poll(&mut [PollFd::new(pidfd, PollFlags::IN)], Some(&Timespec::default())) == Ok(1),
        }
    }
}

impl Kept {
    fn command_has_ended(&self) -> bool {
        self.command.as_ref().is_some_and(RunningCommand::has_ended)
    }
}

impl KeptPauses {
    pub fn read(folder: &Folder, now: Timestamp, boot_id: &str) -> Self {
        let mut kept = Self {
            folder: folder.clone(),
            boot_id: boot_id.to_owned(),
            source: None,
            by_name: BTreeMap::new(),
            unreadable: None,
        };
        kept.read_again(now);
        kept
    }

    pub fn pauses(&self) -> Pauses {
        let list = self.by_name.values().map(|kept| kept.pause.clone()).collect();
        Pauses { list, unreadable: self.unreadable.clone() }
    }

    pub fn unstored(&self) -> Vec<Pause> {
        self.by_name.values().filter(|kept| !kept.is_stored).map(|kept| kept.pause.clone()).collect()
    }

    pub fn has_a_command(&self) -> bool {
        self.by_name.values().any(|kept| kept.pause.command.is_some())
    }

    pub fn any_command_has_ended(&self) -> bool {
        self.by_name.values().any(Kept::command_has_ended)
    }

    /// Takes a pause that a command couldn't store. It lasts no longer than `process`, a pidfd.
    pub fn hold(&mut self, pause: Pause, process: Option<OwnedFd>) -> Result<(), StateError> {
        check_room(self.by_name.values().map(|kept| &kept.pause), &pause)?;
        let command = process.map(RunningCommand::Process);
        self.by_name.insert(new_name(&pause), Kept { pause, is_stored: false, command, lock: None });
        Ok(())
    }

    /// Does to the pauses that have no file what `unpause` does to the files, and says how many it changed.
    pub fn end_unstored(&mut self, request: &Unpause) -> usize {
        let mut changed = 0;
        self.by_name.retain(|_, kept| {
            let change = if kept.is_stored { PauseChange::Unchanged } else { request.apply(&kept.pause) };
            if change != PauseChange::Unchanged {
                changed += 1;
            }
            if let PauseChange::Narrowed(pause) = &change {
                kept.pause.clone_from(pause);
            }
            change != PauseChange::Ended
        });
        changed
    }

    /// Says whether pauses have just been lost with their folder.
    pub fn notice_a_lost_folder(&mut self) -> bool {
        if self.source.as_ref().is_none_or(|source| is_at(&source.0, &path(&self.folder))) {
            return false;
        }
        self.source = None;
        for kept in self.by_name.values_mut() {
            kept.is_stored = false;
        }
        !self.by_name.is_empty()
    }

    /// Gives a file to each pause that has none.
    pub fn store_the_rest(&mut self) -> Result<(), StateError> {
        for (name, kept) in self.by_name.iter_mut().filter(|(_, kept)| !kept.is_stored) {
            let mut added = store(&self.folder, name, &kept.pause)?;
            kept.lock = added.lock.take();
            kept.is_stored = true;
            if self.source.is_none() {
                self.source = PauseFolder::open(&self.folder).ok();
            }
            added.sync()?;
        }
        Ok(())
    }

    pub fn read_again(&mut self, now: Timestamp) {
        self.by_name.retain(|_, kept| !kept.pause.has_ended(now, &self.boot_id) && !kept.command_has_ended());
        if self.source.is_none() {
            self.source = PauseFolder::open(&self.folder).ok();
        }
        let listing = Listing::of(&self.folder, now, &self.boot_id);
        // A file that is missing from a whole listing of the same folder was ended on purpose.
        let is_same_folder = self.source.as_ref().is_some_and(|source| is_at(&source.0, &path(&self.folder)));
        if is_same_folder {
            self.by_name.retain(|name, kept| !kept.is_stored || listing.by_name.contains_key(name));
        }
        self.unreadable = listing.unreadable;

        for (name, pause) in listing.by_name {
            if let Some(kept) = self.by_name.get_mut(&name) {
                kept.pause = pause;
                continue;
            }
            let mut command = None;
            if pause.command.is_some() {
                match self.source.as_ref().map(|source| source.open_lock(&name)) {
                    Some(Ok(lock)) => command = Some(RunningCommand::Lock(lock)),
                    _ => self.unreadable = Some("cannot open the lock of a command's pause; trying again".into()),
                }
                if command.is_none() {
                    continue;
                }
            }
            self.by_name.insert(name, Kept { pause, is_stored: true, command, lock: None });
        }
    }
}
