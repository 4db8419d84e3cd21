//! Warnings about settings that are valid, and probably not what the owner meant for these cards.

use std::collections::HashSet;

use super::cards::Inventory;
use crate::settings::{Config, Mode, Selector};

pub fn unlike_cards(config: &Config, inventory: &Inventory) -> Option<String> {
    let mut models = HashSet::new();
    for state in inventory.cards.values().filter(|card| card.is_lendable()) {
        let whole_gib = state.card.memory_total_bytes.map(|bytes| bytes >> 30);
        models.insert((&state.card.name, whole_gib));
    }
    if config.mode == Mode::PerCard || models.len() < 2 {
        return None;
    }
    Some(
        "the cards differ, and one session shows them all as the largest; mode = \"per-card\" lends each as it is"
            .into(),
    )
}

pub fn unmatched_selector(config: &Config, inventory: &Inventory) -> Option<String> {
    // No card is looked for then.
    if inventory.released.all {
        return None;
    }
    let names_a_card = |selector: &Selector| {
        inventory.cards.iter().any(|(id, state)| selector.matches(id, state.card.uuid.as_deref(), state.card.pci))
    };
    let selector = config.gpus.include.iter().chain(&config.gpus.exclude).find(|selector| !names_a_card(selector))?;
    Some(format!("{selector} in gpus.include or gpus.exclude is no card here; see `meris-agent gpus`"))
}
