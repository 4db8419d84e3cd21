//! One card, as the agent knows it.

use std::collections::BTreeMap;
use std::time::Duration;

use telemetry_backends::{Card, Reading};

use super::{History, PassedOver};
use crate::state::KnownCard;

/// Bounds what a plugin that invents XIDs can make us keep.
const MAX_XID_KINDS: usize = 64;

#[derive(Default)]
pub struct CardState {
    pub card: Card,
    /// The back end that reads it, or would if it could.
    pub backend: Option<usize>,
    pub history: History,
    pub xids: BTreeMap<u32, u64>,
    /// Why no back end reads it.
    pub problem: Option<String>,
    pub unwanted: Option<PassedOver>,
    /// Its unsupported load would keep the whole host busy.
    pub left_out: bool,
    pub released: bool,
    /// It has been read within the last 30 s.
    pub present: bool,
    /// It has been lent, so its absence is news.
    pub known: bool,
    /// It is absent, and another card is at its PCI address.
    pub replaced: bool,
    pub last_backend: Option<usize>,
    pub asleep: bool,
    pub load_unsupported: bool,
}

impl CardState {
    pub fn recalled(known: &KnownCard) -> Self {
        let mut card = Card::new(&known.name, &known.vendor);
        (card.uuid, card.pci, card.form) = (known.uuid.clone(), known.pci, known.form);
        Self { card, ..Self::default() }
    }

    /// Says whether more than the figures changed.
    pub fn record(&mut self, now: Duration, mut reading: Reading) -> bool {
        reading.drop_impossible(self.card.memory_total_bytes);
        for xid in std::mem::take(&mut reading.xids) {
            if self.xids.len() < MAX_XID_KINDS || self.xids.contains_key(&xid) {
                *self.xids.entry(xid).or_default() += 1;
            }
        }
        let before = (self.present, self.asleep, self.load_unsupported);
        self.asleep = reading.asleep;
        if !reading.asleep {
            self.load_unsupported = reading.load_unsupported;
        }
        self.history.record(now, reading);
        before != (true, self.asleep, self.load_unsupported)
    }

    /// The settings allow lending it.
    pub fn is_wanted(&self) -> bool {
        self.unwanted.is_none()
    }

    pub fn is_lendable(&self) -> bool {
        self.present && self.is_wanted() && !self.left_out
    }

    /// `None` for a card that can be lent, is released, is gone, or hasn't been tried yet.
    pub fn passed_over(&self) -> Option<PassedOver> {
        if self.released {
            return None;
        }
        if self.unwanted.is_some() {
            return self.unwanted;
        }
        if self.left_out {
            return Some(PassedOver::LoadUnsupported);
        }
        if !self.present && self.backend.is_some() && self.problem.is_some() {
            return Some(PassedOver::Unreadable);
        }
        None
    }

    pub fn why_not_lendable(&self) -> Option<&str> {
        if self.is_lendable() {
            return None;
        }
        if self.released {
            return Some("it is released; run `meris-agent resume` to lend it again");
        }
        match self.passed_over() {
            None | Some(PassedOver::Unreadable) => Some(self.problem.as_deref().unwrap_or("it hasn't been read yet")),
            Some(reason) => Some(reason.message()),
        }
    }
}
