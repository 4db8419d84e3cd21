//! Gives each session its name. No two are alike, as they label the metrics.

use std::collections::{HashMap, HashSet};

use crate::agent::gpus::Inventory;
use crate::config::Config;
use crate::state::{Owner, State};

pub struct Names<'a> {
    host: &'a str,
    /// Those that a token or a pairing has, and that a new GPU therefore can't get.
    stored: HashSet<&'a str>,
    given: HashSet<&'a str>,
    inventory: &'a Inventory,
    /// Worked out when the first GPU needs a name.
    numbers: Option<HashMap<&'a str, usize>>,
    /// GPUs are named in order, so each gets a higher number than the last.
    next_number: usize,
}

impl<'a> Names<'a> {
    pub fn new(host: &'a str, config: &Config, server: &str, state: &'a State, inventory: &'a Inventory) -> Self {
        let devices =
            state.devices.iter().filter(|device| device.server == server && device.owner.mode() == config.mode);
        let pending = state.pending.iter().filter(|pairing| pairing.server == server);
        let mut stored: HashSet<_> = devices.map(|device| device.name.as_str()).collect();
        stored.extend(pending.map(|pairing| pairing.name.as_str()));
        Self { host, stored, given: HashSet::new(), inventory, numbers: None, next_number: 0 }
    }

    /// For a session whose name was fixed at pairing.
    pub fn keep(&mut self, owner: &Owner, name: &'a str) -> String {
        if self.given.contains(name) {
            return format!("{name}-{}", owner.gpu().unwrap_or_default());
        }
        self.given.insert(name);
        name.to_owned()
    }

    /// The host's own name, or for a GPU `HOST-gpuN`, where N is its device number or else the next that is free.
    pub fn make(&mut self, owner: &Owner) -> String {
        let Some(id) = owner.gpu() else { return self.host.to_owned() };
        let numbers = self.numbers.get_or_insert_with(|| self.inventory.device_numbers());
        self.next_number = self.next_number.max(numbers.get(id).copied().unwrap_or(0));
        loop {
            let name = format!("{}-gpu{}", self.host, self.next_number);
            self.next_number += 1;
            if !self.stored.contains(name.as_str()) {
                return name;
            }
        }
    }
}
