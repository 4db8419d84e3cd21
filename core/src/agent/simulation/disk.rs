//! The state folder, in memory.

use std::collections::{BTreeMap, BTreeSet};

use crate::agent::event::Saved;
use crate::protocol::Token;
use crate::state::{Faults, Owner, State};

#[derive(Default)]
pub struct Disk {
    /// `None` while the file is missing.
    pub state: Option<State>,
    /// What the file of faults held when the other went missing.
    faults: Faults,
    deleted_tokens: BTreeSet<Token>,
    pub is_full: bool,
    /// The latest token that each session was given, unless it was unpaired since.
    pub owed: BTreeMap<Owner, Token>,
}

impl Disk {
    pub fn load(&self) -> State {
        self.state.clone().unwrap_or_else(|| {
            let mut empty = State::default();
            empty.faults = self.faults.clone();
            empty
        })
    }

    pub fn delete_state_file(&mut self) {
        let state = self.load();
        self.deleted_tokens.extend(state.devices.into_iter().map(|device| device.token));
        self.faults = state.faults;
        self.state = None;
    }

    pub fn has_every_token(&self) -> bool {
        let devices = self.state.as_ref().map_or(&[][..], |state| &state.devices);
        self.owed.iter().all(|(owner, token)| devices.iter().any(|it| it.owner == *owner && it.token == *token))
    }

    pub fn save(&mut self, state: State) -> Result<Saved, String> {
        if self.is_full {
            return Err("the disk is full".into());
        }
        let deleted = std::mem::take(&mut self.deleted_tokens);
        let restored = state.devices.iter().filter(|device| deleted.contains(&device.token));
        let restored = restored.map(|device| device.name.clone()).collect();
        self.state = Some(state);
        Ok(Saved { restored, faults_unreadable: None })
    }
}
