//! Loads and saves the state: `state.json` with the tokens, and `faults.json` beside it.

use std::collections::HashSet;

use super::{Folder, StateError};
use meris_core::agent::event::Saved;
use meris_core::protocol::Token;
use meris_core::state::{Faults, FormatError, State};

const STATE: &str = "state.json";
const FAULTS: &str = "faults.json";
/// What a running agent had in memory when it found that it must not overwrite `state.json`.
const RESCUED: &str = "state.json.rescued";
const RESERVE: &str = "state.json.reserve";
const ROOM_FOR_A_TOKEN: usize = 8 << 10;

impl Folder {
    pub fn load(&self) -> Result<State, StateError> {
        let mut state = self.load_tokens()?;
        state.faults = self.load_faults();
        Ok(state)
    }

    fn load_tokens(&self) -> Result<State, StateError> {
        let Some(bytes) = self.read(STATE)? else { return Ok(State::default()) };
        let path = self.path().join(STATE);
        let copy = self.path().join(RESCUED);
        match State::parse(&bytes) {
            Ok(state) => Ok(state),
            Err(FormatError::Damaged(_)) if copy.exists() => Err(StateError::Rescued { path, copy }),
            Err(cause) => Err(StateError::Format { path, cause }),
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
        Faults { unreadable: Some(problem), ..Faults::default() }
    }
}

/// For whoever holds the run lock.
pub struct StateWriter {
    folder: Folder,
    /// Every token that this process has had. Any other on the disk was put there by hand.
    own_tokens: HashSet<Token>,
    /// Those that the disk should have.
    saved_tokens: HashSet<Token>,
}

impl StateWriter {
    pub fn new(folder: Folder, loaded: &State) -> Self {
        Self { folder, own_tokens: tokens(loaded), saved_tokens: tokens(loaded) }
    }

    /// Writes only the files that differ from `state`. `reserves_room` first holds the space that a token will take.
    pub fn save(&mut self, state: &State, reserves_room: bool) -> Result<Saved, StateError> {
        self.own_tokens.extend(tokens(state));
        self.folder.make_if_missing()?;
        let on_disk = self.load_or_rescue(state)?;

        let bytes = state.to_bytes();
        let ends_a_pairing = on_disk.pending.iter().any(|pairing| !state.pending.contains(pairing));
        if reserves_room {
            self.reserve(bytes.len() + ROOM_FOR_A_TOKEN)?;
        } else if ends_a_pairing {
            self.folder.remove(RESERVE);
        }
        if bytes != on_disk.to_bytes() {
            self.folder.replace(STATE, &bytes)?;
        }
        let restored = self.lost_devices(state, &on_disk);
        self.saved_tokens = tokens(state);
        self.remove_needless_rescue();

        let faults = self.folder.load_faults();
        if faults.unreadable.is_none() && faults.to_bytes() != state.faults.to_bytes() {
            self.folder.replace(FAULTS, &state.faults.to_bytes())?;
        }
        Ok(Saved { restored, faults_unreadable: faults.unreadable })
    }

    /// A damaged file is never overwritten, as somebody may be editing it. Nor is one with a token that we have never
    /// had, such as a backup. Our own tokens are saved beside it instead.
    fn load_or_rescue(&self, state: &State) -> Result<State, StateError> {
        let loaded = self.load_if_ours();
        if !loaded.as_ref().is_err_and(StateError::forbids_overwriting) || state.devices.is_empty() {
            return loaded;
        }
        let bytes = state.to_bytes();
        if self.folder.read(RESCUED)?.as_ref() != Some(&bytes) {
            self.folder.replace(RESCUED, &bytes)?;
        }
        // Loaded again for the error that names the copy.
        self.load_if_ours()
    }

    fn load_if_ours(&self) -> Result<State, StateError> {
        let on_disk = self.folder.load_tokens()?;
        if !tokens(&on_disk).is_subset(&self.own_tokens) {
            return Err(StateError::Replaced { path: self.folder.path().join(STATE) });
        }
        Ok(on_disk)
    }

    /// The names of the devices whose tokens were saved once, and are missing from the disk.
    fn lost_devices(&self, state: &State, on_disk: &State) -> Vec<String> {
        let lost_tokens = &self.saved_tokens - &tokens(on_disk);
        let lost = state.devices.iter().filter(|device| lost_tokens.contains(&device.token));
        lost.map(|device| device.name.clone()).collect()
    }

    /// The copy stays for as long as it has a token that is neither saved nor forgotten on purpose.
    fn remove_needless_rescue(&self) {
        let Ok(Some(bytes)) = self.folder.read(RESCUED) else { return };
        if State::parse(&bytes).is_ok_and(|rescued| tokens(&rescued).is_subset(&self.own_tokens)) {
            self.folder.remove(RESCUED);
        }
    }

    fn reserve(&self, size: usize) -> Result<(), StateError> {
        // Random, as a compressing file system would store zeros in no space.
        let mut filler = vec![0; size];
        fastrand::fill(&mut filler);
        let written = self.folder.write_anew(RESERVE, &filler);
        if written.is_err() {
            self.folder.remove(RESERVE);
        }
        written.map_err(self.folder.failed("make room for a token in", ""))
    }
}

fn tokens(state: &State) -> HashSet<Token> {
    state.devices.iter().map(|device| device.token.clone()).collect()
}
