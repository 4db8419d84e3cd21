//! The cards that are stored, so that their ids never change and their absence shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use telemetry_backends::PciAddress;

use super::CardState;
use crate::state::{KnownCard, State};

/// Bounds what a plugin that invents cards can make us keep.
const MAX_KNOWN_CARDS: usize = 4096;

/// What to change in the stored state.
#[derive(Default)]
pub struct KnownChanges {
    pub remembered: Vec<KnownCard>,
    pub forgotten: Vec<String>,
}

#[derive(PartialEq)]
pub struct KnownCards {
    /// As in the state: the latest to be stored comes last.
    pub cards: Vec<KnownCard>,
    /// The ids of the cards that have a token, or are being paired.
    paired: BTreeSet<String>,
}

impl KnownCards {
    pub fn of(state: &State) -> Self {
        let with_token = state.devices.iter().map(|device| &device.owner);
        let being_paired = state.pending.iter().map(|pairing| &pairing.owner);
        let paired = with_token.chain(being_paired).filter_map(|owner| owner.gpu()).map(str::to_owned).collect();
        Self { cards: state.cards.clone(), paired }
    }

    /// The id of the latest known card at each address.
    pub fn last_at_address(&self) -> HashMap<PciAddress, &str> {
        self.cards.iter().filter_map(|card| Some((card.pci?, card.id.as_str()))).collect()
    }

    /// Stores each card that can be lent and is new or has changed.
    pub fn update(&mut self, cards: &mut BTreeMap<String, CardState>, changes: &mut KnownChanges) {
        for card in self.cards_to_store(cards) {
            if cards[&card.id].known {
                self.cards.retain(|known| known.id != card.id);
            } else if self.cards.len() >= MAX_KNOWN_CARDS {
                let Some(id) = self.forget_one(cards) else { continue };
                cards.remove(&id);
                changes.forgotten.push(id);
            }
            if let Some(state) = cards.get_mut(&card.id) {
                state.known = true;
            }
            self.cards.push(card.clone());
            changes.remembered.push(card);
        }
    }

    fn cards_to_store(&self, cards: &BTreeMap<String, CardState>) -> Vec<KnownCard> {
        let stored: HashMap<&str, &KnownCard> = self.cards.iter().map(|card| (card.id.as_str(), card)).collect();
        let last_at_address = self.last_at_address();
        let mut to_store = Vec::new();
        for (id, state) in cards.iter().filter(|(_, state)| state.present && state.is_wanted()) {
            let card = as_known(id, state);
            // A card that is back in its slot is stored again, to be the latest there.
            let last_here = card.pci.and_then(|pci| cards.get(*last_at_address.get(&pci)?));
            let is_back = last_here.is_some_and(|other| other.backend.is_none() && !other.present);
            if is_back || stored.get(id.as_str()) != Some(&&card) {
                to_store.push(card);
            }
        }
        to_store
    }

    /// The newest absent card goes first: one that has been known for long is more likely real.
    fn forget_one(&mut self, cards: &BTreeMap<String, CardState>) -> Option<String> {
        let is_gone = |state: &CardState| state.backend.is_none() && !state.present && !state.released;
        let can_go = |card: &KnownCard| !self.paired.contains(&card.id) && cards.get(&card.id).is_some_and(is_gone);
        let place = self.cards.iter().rposition(can_go)?;
        Some(self.cards.remove(place).id)
    }
}

fn as_known(id: &str, state: &CardState) -> KnownCard {
    let card = &state.card;
    KnownCard {
        id: id.to_owned(),
        uuid: card.uuid.clone(),
        pci: card.pci,
        name: card.name.clone(),
        vendor: card.vendor.clone(),
        form: card.form,
    }
}
