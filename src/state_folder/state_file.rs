//! Loads and saves the state: `state.json` with the tokens, and `faults.json` beside it.

use std::fs::{self, File};
use std::time::Duration;

use super::{Folder, StateError};
use crate::os::files::Stamp;
use meris_core::state::{Change, Device, Faults, FormatError, Merged, Pairing, State, Unpairing, merge};

const STATE: &str = "state.json";
const FAULTS: &str = "faults.json";
const UNPAIRINGS: &str = "unpaired.json";
/// What a running agent had in memory when it found `state.json` damaged.
const RESCUED: &str = "state.json.rescued";
const RESERVE: &str = "state.json.reserve";
const WRITE_LOCK: &str = "write.lock";
const PAIRING_LOCK: &str = "pairing.lock";
const ROOM_FOR_A_TOKEN: u64 = 8 << 10;
const WRITE_LOCK_PATIENCE: Duration = Duration::from_secs(10);

impl Folder {
    /// Differs after any change to the stored state.
    pub fn stamps(&self) -> [Stamp; 2] {
        [STATE, FAULTS].map(|name| Stamp::of(&self.path().join(name)))
    }

    pub fn load(&self) -> Result<State, StateError> {
        let mut state = self.load_tokens()?.unwrap_or_default();
        state.faults = self.load_faults();
        Ok(state)
    }

    /// For a command. Applies `changes` to what is on the disk now, and says whether that changed anything.
    pub fn update(&self, changes: &[Change]) -> Result<bool, StateError> {
        let _lock = self.lock(WRITE_LOCK, WRITE_LOCK_PATIENCE)?;
        let before = self.load()?;
        let mut state = before.clone();
        for change in changes {
            state.apply(change);
        }
        self.note_unpairings(changes)?;
        self.free_reserved_room(changes);
        self.save(&before, &state)?;
        Ok(state != before)
    }

    /// For the running agent. Saves its changes and any token that the disk has lost, and reads what commands wrote.
    pub fn sync(&self, in_memory: &State, unsaved: &[Change]) -> Result<Merged, StateError> {
        self.make_if_missing()?;
        let _lock = self.lock(WRITE_LOCK, WRITE_LOCK_PATIENCE)?;
        let stored = self.load_or_rescue_tokens(in_memory)?;
        let file_exists = stored.is_some();
        let mut before = stored.unwrap_or_default();
        before.faults = self.load_faults();
        let on_disk = if file_exists { Some(before.clone()) } else { None };

        let merged = merge(on_disk, in_memory, unsaved, &self.load_unpairings());
        self.free_reserved_room(unsaved);
        self.save(&before, &merged.state)?;
        self.remove(UNPAIRINGS);
        self.remove_needless_rescue(&merged.state);
        Ok(merged)
    }

    /// Stores that a code is about to be sent, and holds the disk space that its token will take.
    pub fn record_pairing(&self, pairing: &Pairing) -> Result<(), StateError> {
        self.reserve_room()?;
        self.update(&[Change::Sending(pairing.clone())])?;
        Ok(())
    }

    /// Held from choosing a code until its answer is stored, so that `pair` and `run` never pair one session twice.
    pub fn lock_for_pairing(&self, patience: Duration) -> Result<File, StateError> {
        self.lock(PAIRING_LOCK, patience)
    }

    fn load_tokens(&self) -> Result<Option<State>, StateError> {
        let Some(bytes) = self.read(STATE)? else { return Ok(None) };
        let path = self.path().join(STATE);
        let copy = self.path().join(RESCUED);
        match State::parse(&bytes) {
            Ok(state) => Ok(Some(state)),
            Err(FormatError::Damaged(_)) if copy.exists() => Err(StateError::Rescued { path, copy }),
            Err(cause) => Err(StateError::Format { path, cause }),
        }
    }

    /// A damaged file is never overwritten, as somebody may be editing it. The tokens are saved beside it instead.
    fn load_or_rescue_tokens(&self, in_memory: &State) -> Result<Option<State>, StateError> {
        let loaded = self.load_tokens();
        let is_damaged = loaded.as_ref().is_err_and(StateError::is_damage);
        if !is_damaged || in_memory.devices.is_empty() {
            return loaded;
        }
        let bytes = in_memory.to_bytes();
        if self.read(RESCUED)?.as_ref() != Some(&bytes) {
            self.replace(RESCUED, &bytes)?;
        }
        // Loaded again for the error that names the copy.
        self.load_tokens()
    }

    /// The copy stays for as long as it has a token that `saved` lacks.
    fn remove_needless_rescue(&self, saved: &State) {
        let Ok(Some(bytes)) = self.read(RESCUED) else { return };
        let Ok(rescued) = State::parse(&bytes) else { return };
        let is_saved = |device: &Device| saved.devices.iter().any(|other| other.token == device.token);
        if rescued.devices.iter().all(is_saved) {
            self.remove(RESCUED);
        }
    }

    /// Never fails, as a damaged list of faults must not keep the tokens from being used.
    fn load_faults(&self) -> Faults {
        let problem = match self.read(FAULTS).map(|bytes| bytes.as_deref().map(Faults::parse)) {
            Ok(None) => return Faults::default(),
            Ok(Some(Ok(faults))) => return faults,
            Ok(Some(Err(_))) => {
                let path = self.path().join(FAULTS);
                format!("{} is damaged or from a newer version; delete it to forget its faults", path.display())
            }
            Err(error) => error.to_string(),
        };
        Faults { xids: Vec::new(), unreadable: Some(problem) }
    }

    /// Writes only the files whose content differs from `before`.
    fn save(&self, before: &State, state: &State) -> Result<(), StateError> {
        if state == before {
            return Ok(());
        }
        let bytes = state.to_bytes();
        if bytes != before.to_bytes() {
            self.replace(STATE, &bytes)?;
        }
        if state.faults.xids != before.faults.xids && before.faults.unreadable.is_none() {
            self.replace(FAULTS, &state.faults.to_bytes())?;
        }
        Ok(())
    }

    fn load_unpairings(&self) -> Vec<Unpairing> {
        // Where this can't be read the token is kept, which is the mistake that can be undone.
        let bytes = self.read(UNPAIRINGS).ok().flatten().unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    fn note_unpairings(&self, changes: &[Change]) -> Result<(), StateError> {
        for change in changes {
            let Change::Unpaired { server, owner } = change else { continue };
            let unpairing = Unpairing { server: server.clone(), owner: owner.clone() };
            let mut unpairings = self.load_unpairings();
            if !unpairings.contains(&unpairing) {
                unpairings.push(unpairing);
                self.replace(UNPAIRINGS, &serde_json::to_vec(&unpairings).expect("it has only string keys"))?;
            }
        }
        Ok(())
    }

    pub(super) fn reserve_room(&self) -> Result<(), StateError> {
        let size = fs::metadata(self.path().join(STATE)).map_or(0, |file| file.len()) + ROOM_FOR_A_TOKEN;
        // Random, as a compressing file system would store zeros in no space.
        let filler: Vec<u8> = (0..size).map(|_| fastrand::u8(..)).collect();
        let written = self.write_anew(RESERVE, &filler);
        if written.is_err() {
            self.remove(RESERVE);
        }
        written.map_err(self.failed("make room for a token in", ""))
    }

    fn free_reserved_room(&self, changes: &[Change]) {
        let ends_a_pairing = |change: &Change| matches!(change, Change::Paired(..) | Change::Abandoned(_));
        if changes.iter().any(ends_a_pairing) {
            self.remove(RESERVE);
        }
    }
}
