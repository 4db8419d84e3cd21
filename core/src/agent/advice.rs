//! Warnings about settings that are valid, and probably not what the owner meant for these GPUs.

use std::collections::HashSet;

use super::gpus::Inventory;
use crate::config::{Config, Mode, Selector};

pub fn unlike_gpus(config: &Config, inventory: &Inventory) -> Option<String> {
    let mut models = HashSet::new();
    for state in inventory.gpus.values().filter(|gpu| gpu.is_lendable()) {
        let whole_gib = state.description.memory_total_bytes.map(|bytes| bytes >> 30);
        models.insert((&state.description.name, whole_gib));
    }
    if config.mode == Mode::PerCard || models.len() < 2 {
        return None;
    }
    Some(
        "the GPUs differ, and one session shows them all as the largest; mode = \"per-card\" lends each as it is"
            .into(),
    )
}

pub fn unmatched_selector(config: &Config, inventory: &Inventory) -> Option<String> {
    // While every GPU is released, no backend runs, so a selector would seem to name nothing.
    if inventory.released.all {
        return None;
    }
    let names_a_gpu = |selector: &Selector| {
        inventory
            .gpus
            .iter()
            .any(|(id, state)| selector.matches(id, state.description.uuid.as_deref(), state.description.pci))
    };
    let selector = config.gpus.include.iter().chain(&config.gpus.exclude).find(|selector| !names_a_gpu(selector))?;
    Some(format!("{selector} in gpus.include or gpus.exclude is no GPU here; see `meris-agent gpus`"))
}
