//! What the server has said about the stored tokens, where the state doesn't hold that yet.

use super::Sessions;
use crate::agent::gpus::Inventory;
use crate::protocol::Token;
use crate::protocol::close::Fatal;
use crate::state::{Change, Device, Owner, State};

/// The tokens that the server has closed with 4001.
pub fn newly_rejected(state: &State, server: &str, sessions: &Sessions) -> Vec<Token> {
    let unmarked = state.devices.iter().filter(|device| device.server == server && device.rejected.is_none());
    let removed = unmarked.filter(|device| sessions.stop_of(&device.token) == Some(Fatal::Removed));
    removed.map(|device| device.token.clone()).collect()
}

/// Whether a welcome could change what is stored about this device.
fn learns_from_a_welcome(device: &Device) -> bool {
    device.rejected.is_some() || device.owner == Owner::Host
}

/// A welcome clears a rejection, and ties a host's token to the GPUs that the host has now.
pub fn newly_welcomed(state: &State, server: &str, sessions: &Sessions, inventory: &Inventory) -> Vec<Change> {
    let mut changes = Vec::new();
    for device in state.devices.iter().filter(|device| device.server == server && learns_from_a_welcome(device)) {
        if !sessions.is_welcomed_with(&device.token) {
            continue;
        }
        let gpu_uuids = if device.owner == Owner::Host { inventory.hardware_uuids() } else { Vec::new() };
        // Only a new GPU is stored: one that is away for a while is still this host's.
        let has_new_gpu = gpu_uuids.iter().any(|uuid| !device.gpu_uuids.contains(uuid));
        if device.rejected.is_some() || (has_new_gpu && !device.is_foreign(&gpu_uuids)) {
            changes.push(Change::Welcomed { token: device.token.clone(), gpu_uuids });
        }
    }
    changes
}
