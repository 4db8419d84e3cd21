//! Counts of events, by label.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally(pub BTreeMap<Cow<'static, str>, u64>);

impl Tally {
    pub fn count(&mut self, label: impl Into<Cow<'static, str>>) {
        *self.0.entry(label.into()).or_default() += 1;
    }

    pub fn total(&self) -> u64 {
        self.0.values().copied().fold(0, u64::saturating_add)
    }
}
