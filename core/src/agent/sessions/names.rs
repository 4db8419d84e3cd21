//! Gives each session its name. No two are alike, as they label the metrics.

use std::collections::HashSet;

use crate::config::Config;
use crate::state::{Owner, State};

pub struct Names<'a> {
    host: &'a str,
    /// Those that a token or a pairing has, and that a new GPU therefore can't get.
    stored: HashSet<&'a str>,
    given: HashSet<&'a str>,
    next_number: usize,
}

impl<'a> Names<'a> {
    pub fn new(config: &'a Config, server: &str, state: &'a State) -> Self {
        let devices =
            state.devices.iter().filter(|device| device.server == server && device.owner.mode() == config.mode);
        let pending = state.pending.iter().filter(|pairing| pairing.server == server);
        let mut stored: HashSet<_> = devices.map(|device| device.name.as_str()).collect();
        stored.extend(pending.map(|pairing| pairing.name.as_str()));
        Self { host: &config.name, stored, given: HashSet::new(), next_number: 0 }
    }

    /// For a session whose name was fixed at pairing.
    pub fn keep(&mut self, owner: &Owner, name: &'a str) -> String {
        if self.given.contains(name) {
            return format!("{name}-{}", owner.gpu().unwrap_or_default());
        }
        self.given.insert(name);
        name.to_owned()
    }

    /// The host's own name, or for a GPU the lowest free `HOST-gpuN`.
    pub fn make(&mut self, owner: &Owner) -> String {
        if *owner == Owner::Host {
            return self.host.to_owned();
        }
        loop {
            let name = format!("{}-gpu{}", self.host, self.next_number);
            self.next_number += 1;
            if !self.stored.contains(name.as_str()) {
                return name;
            }
        }
    }
}
