//! The agent's copy of the state: what is on the disk, plus the changes that haven't reached it yet.

use std::fs::File;

use crate::observe::snapshot::{Snapshot, Topic};
use crate::state::{Change, State};
use crate::store::{Folder, Stamp, StateError};

pub struct Keeper {
    folder: Folder,
    stamp: Option<Stamp>,
    state: State,
    unsaved: Vec<Change>,
    untried: bool,
    /// A pairing's lock, kept until its outcome has been written, so that `pair` doesn't decide on the old state.
    pairing_lock: Option<File>,
    /// Rises with each change of `state`.
    pub revision: u64,
}

impl Keeper {
    pub fn open(folder: Folder) -> Result<Self, StateError> {
        let (stamp, state) = (folder.stamp(), folder.load()?);
        Ok(Self { folder, stamp, state, unsaved: Vec::new(), untried: false, pairing_lock: None, revision: 0 })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Takes effect at once, and is saved by [`Self::sync`] for as long as that takes.
    pub fn change(&mut self, change: Change) {
        self.state.apply(&change);
        self.unsaved.push(change);
        (self.untried, self.revision) = (true, self.revision + 1);
    }

    pub fn unlock_after_saving(&mut self, pairing_lock: File) {
        self.pairing_lock = Some(pairing_lock);
    }

    pub fn has_untried_changes(&self) -> bool {
        self.untried
    }

    /// Whether the disk and this copy agree, so that a code can safely be spent.
    pub fn is_current(&self) -> bool {
        self.unsaved.is_empty() && self.stamp == self.folder.stamp()
    }

    pub fn unsaved_tokens(&self) -> impl Iterator<Item = &str> {
        self.unsaved.iter().filter_map(|change| match change {
            Change::Paired(device, _) => Some(device.name.as_str()),
            _ => None,
        })
    }

    /// Saves what is unsaved, and takes in what commands have written. After a failure it goes on from memory.
    pub async fn sync(&mut self, snapshot: &Snapshot) {
        if !self.is_current() {
            let (folder, unsaved) = (self.folder.clone(), self.unsaved.clone());
            let exchange = move || {
                let saved = if unsaved.is_empty() { Ok(false) } else { folder.update(&unsaved) };
                (saved, folder.stamp(), folder.load())
            };
            let (saved, stamp, loaded) = crate::blocking(exchange).await;
            if saved.is_ok() {
                self.unsaved.clear();
            }
            let loaded = loaded.map(|state| self.adopt(stamp, state));
            let problem = saved.and(loaded).err();
            snapshot.warn(
                Topic::State,
                problem.map(|error| format!("{error} (until then, tokens are used from memory and no code is spent)")),
            );
        }
        (self.untried, self.pairing_lock) = (false, None);
    }

    fn adopt(&mut self, stamp: Option<Stamp>, mut state: State) {
        self.unsaved.iter().for_each(|change| state.apply(change));
        self.revision += u64::from(state != self.state);
        (self.stamp, self.state) = (stamp, state);
    }
}
