//! Every edit of the state. Each can be applied twice, since one that failed to save is applied again.

use std::collections::HashSet;

use super::{Device, KnownCard, Owner, Pairing, Released, State};
use crate::protocol::CodeHash;
use crate::protocol::Token;

#[derive(Clone, Debug)]
pub enum Change {
    /// The code is about to be sent.
    Sending(Pairing),
    /// The code won't be tried again.
    Abandoned(Pairing),
    /// A token was issued for the code with this hash, or was imported.
    Paired(Device, Option<CodeHash>),
    Welcomed {
        token: Token,
        gpu_uuids: Vec<String>,
    },
    Rejected {
        token: Token,
        codes_at_hand: Vec<CodeHash>,
    },
    Unpaired {
        server: String,
        owner: Owner,
    },
    CardsSeen(Vec<KnownCard>),
    CardForgotten(String),
    /// One card, or all.
    Released(Option<String>),
    Resumed(Option<String>),
    /// The host's token is this hardware's from now on.
    Adopted {
        server: String,
    },
}

impl State {
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Sending(pairing) => {
                self.drop_pending(&pairing.server, &pairing.owner);
                self.pending.push(pairing.clone());
            }
            Change::Abandoned(pairing) => self.pending.retain(|pending| pending != pairing),
            Change::Paired(device, code) => {
                self.unpair(&device.server, &device.owner);
                self.devices.push(device.clone());
                self.spent_codes.extend(code.clone());
            }
            Change::Welcomed { token, gpu_uuids } => {
                for device in self.devices.iter_mut().filter(|device| device.token == *token) {
                    device.rejected = None;
                    if !gpu_uuids.is_empty() {
                        device.gpu_uuids.clone_from(gpu_uuids);
                    }
                }
            }
            Change::Rejected { token, codes_at_hand } => self.reject(token, codes_at_hand),
            Change::Unpaired { server, owner } => self.unpair(server, owner),
            Change::CardsSeen(cards) => {
                for card in cards {
                    // The latest card at an address goes last, where a look-up by address finds it first.
                    self.cards.retain(|known| known.id != card.id);
                    self.cards.push(card.clone());
                }
            }
            Change::CardForgotten(id) => {
                self.cards.retain(|card| card.id != *id);
                self.released.gpus.remove(id);
            }
            Change::Released(None) => self.released.all = true,
            Change::Released(Some(id)) => self.released.gpus.extend((!self.released.all).then(|| id.clone())),
            Change::Resumed(None) => self.released = Released::default(),
            Change::Resumed(Some(id)) => {
                if std::mem::take(&mut self.released.all) {
                    self.released.gpus.extend(self.cards.iter().map(|card| card.id.clone()));
                }
                self.released.gpus.remove(id);
            }
            Change::Adopted { server } => {
                let on_server = self.devices.iter_mut().filter(|device| device.server == *server);
                on_server.for_each(|device| device.gpu_uuids.clear());
            }
        }
        if self.devices.iter().all(|device| device.rejected.is_none()) {
            self.spare_codes.clear();
        }
    }

    /// A second rejection keeps the first one's mark, or it would rule out the code that was brought to mend it.
    fn reject(&mut self, token: &Token, codes_at_hand: &[CodeHash]) {
        let unmarked = |device: &&mut Device| device.token == *token && device.rejected.is_none();
        let Some(device) = self.devices.iter_mut().find(unmarked) else { return };
        let listed: HashSet<_> = self.spare_codes.iter().cloned().collect();
        let unlisted = codes_at_hand.iter().filter(|code| !listed.contains(code) && !self.spent_codes.contains(code));
        self.spare_codes.extend(unlisted.cloned());
        device.rejected = Some(self.spare_codes.len());
    }

    fn unpair(&mut self, server: &str, owner: &Owner) {
        self.devices.retain(|device| device.server != server || device.owner != *owner);
        self.drop_pending(server, owner);
    }

    fn drop_pending(&mut self, server: &str, owner: &Owner) {
        self.pending.retain(|pairing| pairing.server != server || pairing.owner != *owner);
    }
}
