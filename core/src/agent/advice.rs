//! Warnings about settings that are valid, and probably not what the owner meant for these GPUs.

use std::collections::HashSet;

use super::gpus::Inventory;
use crate::config::{Config, GpuChoice, Mode, Selector};

pub fn unlike_gpus(config: &Config, inventory: &Inventory) -> Option<String> {
    let mut models = HashSet::new();
    for gpu in inventory.gpus.values().filter(|gpu| gpu.is_lendable()) {
        let whole_gib = gpu.description.memory_total_bytes.map(|bytes| bytes >> 30);
        models.insert((&gpu.description.name, whole_gib));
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
    let GpuChoice { include, exclude, rules } = &config.gpus;
    let lists = [("gpus.exclude", exclude), ("gpus.include", include)];
    let lists_of_rules = rules.iter().map(|rule| ("gpus.rules", &rule.selectors));
    let names_a_gpu = |selector: &Selector| inventory.gpus.iter().any(|(id, gpu)| gpu.is(id, selector));
    for (key, selectors) in lists.into_iter().chain(lists_of_rules) {
        if let Some(selector) = selectors.iter().find(|selector| !names_a_gpu(selector)) {
            return Some(format!("{selector} in {key} is no GPU here; see `meris-agent gpus`"));
        }
    }
    None
}
