//! The state folder, in memory. It joins the agent's state with its own by the real `merge`.

use std::collections::BTreeMap;

use crate::protocol::Token;
use crate::state::{Change, Faults, Merged, Owner, State, Unpairing, merge};

#[derive(Default)]
pub struct Disk {
    /// `None` while the file is missing.
    pub state: Option<State>,
    /// What the file of faults held when the other went missing.
    faults: Faults,
    unpairings: Vec<Unpairing>,
    pub is_full: bool,
    pub agent_holds_pairing_lock: bool,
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
        self.faults = self.load().faults;
        self.state = None;
    }

    pub fn has_every_token(&self) -> bool {
        let devices = self.state.as_ref().map_or(&[][..], |state| &state.devices);
        self.owed.iter().all(|(owner, token)| devices.iter().any(|it| it.owner == *owner && it.token == *token))
    }

    /// As a command writes.
    pub fn update(&mut self, change: &Change) -> Result<(), String> {
        self.check_room()?;
        let mut state = self.load();
        state.apply(change);
        self.state = Some(state);
        match change {
            Change::Paired(device, _) => {
                self.owed.insert(device.owner.clone(), device.token.clone());
            }
            Change::Unpaired { server, owner } => {
                self.owed.remove(owner);
                self.unpairings.push(Unpairing { server: server.clone(), owner: owner.clone() });
            }
            _ => {}
        }
        Ok(())
    }

    pub fn sync(&mut self, in_memory: &State, unsaved: &[Change]) -> Result<Merged, String> {
        self.check_room()?;
        let merged = merge(self.state.take(), in_memory, unsaved, &self.unpairings);
        self.state = Some(merged.state.clone());
        self.unpairings.clear();
        Ok(merged)
    }

    fn check_room(&self) -> Result<(), String> {
        if self.is_full { Err("the disk is full".into()) } else { Ok(()) }
    }
}
