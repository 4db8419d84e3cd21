//! Joins what is on the disk with what a running agent has in memory, so that only `unpair` forgets a token.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Change, Owner, State};

/// What `unpair` leaves for a running agent, which would otherwise take the missing token for a loss.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unpairing {
    pub server: String,
    pub owner: Owner,
}

#[derive(Debug)]
pub struct Merged {
    pub state: State,
    /// The names of the devices whose tokens the disk had lost.
    pub restored: Vec<String>,
}

/// `on_disk` is `None` where the file has gone. `unsaved` has been applied to `in_memory` already.
pub fn merge(on_disk: Option<State>, in_memory: &State, unsaved: &[Change], unpairings: &[Unpairing]) -> Merged {
    let file_is_gone = on_disk.is_none();
    let mut state = on_disk.unwrap_or_else(|| State { devices: Vec::new(), ..in_memory.clone() });
    for change in unsaved {
        state.apply(change);
    }

    let stored_tokens: HashSet<_> = state.devices.iter().map(|device| &device.token).collect();
    let mut lost = Vec::new();
    for device in in_memory.devices.iter().filter(|device| !stored_tokens.contains(&device.token)) {
        let was_replaced = state.device(&device.server, &device.owner).is_some();
        let was_unpaired = unpairings.iter().any(|mark| mark.server == device.server && mark.owner == device.owner);
        if !was_replaced && !was_unpaired {
            lost.push(device.clone());
        }
    }

    let restored = lost.iter().map(|device| device.name.clone()).collect();
    if file_is_gone || !lost.is_empty() {
        // These say which codes must not be sent, and were lost with the tokens.
        state.spent_codes.extend(in_memory.spent_codes.iter().cloned());
        state.spare_codes.clone_from(&in_memory.spare_codes);
    }
    state.devices.extend(lost);
    Merged { state, restored }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{SERVER, device};

    fn paired(token: &str) -> State {
        let mut state = State::default();
        state.apply(&Change::Paired(device(Owner::Host, token), None));
        state
    }

    #[test]
    fn a_missing_file_is_restored_whole() {
        let mut in_memory = paired("a");
        in_memory.apply(&Change::Released(None));

        let merged = merge(None, &in_memory, &[], &[]);

        assert_eq!(merged.state, in_memory);
        assert_eq!(merged.restored, ["paired-host"]);
    }

    #[test]
    fn a_file_that_a_command_started_afresh_gets_the_tokens_back_and_keeps_the_commands_edit() {
        let mut afresh = State::default();
        afresh.apply(&Change::Released(None));

        let merged = merge(Some(afresh), &paired("a"), &[], &[]);

        assert_eq!(merged.state.devices, paired("a").devices);
        assert!(merged.state.released.all);
    }

    #[test]
    fn an_unpaired_or_replaced_token_stays_gone() {
        let unpairing = [Unpairing { server: SERVER.into(), owner: Owner::Host }];
        assert_eq!(merge(Some(State::default()), &paired("a"), &[], &unpairing).state.devices, []);
        assert_eq!(merge(None, &paired("a"), &[], &unpairing).state.devices, []);
        assert_eq!(merge(Some(paired("b")), &paired("a"), &[], &[]).state, paired("b"));
    }

    #[test]
    fn a_first_token_is_saved_and_not_called_restored() {
        let unsaved = [Change::Paired(device(Owner::Host, "a"), None)];

        let merged = merge(None, &paired("a"), &unsaved, &[]);

        assert_eq!(merged.state, paired("a"));
        assert!(merged.restored.is_empty());
    }
}
