//! Compares settings: which keys differ, which of those a running agent can take over, and a hash of them all.

use ring::digest::{SHA256, digest};
use serde_json::Value;

use super::{Config, Key};

const HASH_BYTES: usize = 8;

/// A key that differs. The values may be secrets.
pub struct KeyChange {
    pub key: &'static Key,
    pub old: Value,
    pub new: Value,
}

impl Config {
    /// Every key in its table, each value in one spelling however it was typed. It holds the secrets.
    pub fn to_json(&self) -> Value {
        serde_json::to_value(self).expect("every setting was read from text")
    }

    pub fn changes_in(&self, new: &Config) -> Vec<KeyChange> {
        let old_settings = self.to_json();
        let new_settings = new.to_json();
        let mut changes = Vec::new();
        for key in Key::all() {
            let old = key.get(&old_settings);
            let new = key.get(&new_settings);
            if old != new {
                changes.push(KeyChange { key, old: old.clone(), new: new.clone() });
            }
        }
        changes
    }

    /// These settings with the reloadable keys of `new`.
    pub fn reloaded(&self, new: &Config) -> Config {
        let mut settings = self.to_json();
        for change in self.changes_in(new).into_iter().filter(|change| change.key.declared.reloads) {
            change.key.set(&mut settings, change.new);
        }
        let mut merged: Config = serde_json::from_value(settings).expect("every setting reads back as it is written");
        merged.file = new.file.clone();
        merged.name_is_from_file = if self.name == new.name { new.name_is_from_file } else { self.name_is_from_file };
        merged.lend.resolved_zone = new.lend.resolved_zone.clone();
        merged
    }

    /// With no codes, and with each plugin's variables emptied.
    pub fn without_secrets(&self) -> Config {
        let mut public = self.clone();
        public.pairing.codes.clear();
        for plugin in &mut public.telemetry.plugins {
            plugin.env.values_mut().for_each(String::clear);
        }
        public
    }

    /// Equal for equal settings. It leaves out the secrets, which could otherwise be guessed and checked against it.
    pub fn hash(&self) -> String {
        let mut public = self.without_secrets();
        if !self.name_is_from_file {
            public.name.clear();
        }
        let sha256 = digest(&SHA256, public.to_json().to_string().as_bytes());
        sha256.as_ref()[..HASH_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
