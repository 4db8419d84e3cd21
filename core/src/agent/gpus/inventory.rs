//! The host's GPUs. `answers` takes in what the backends say, and [`Inventory::refresh`] works out what follows.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use super::choice::Choice;
use super::known::{KnownChanges, KnownGpus};
use super::source::Listing;
use super::{Gpu, Source};
use crate::config::{Config, Mode};
use crate::state::{Released, State};

/// How many GPUs' reasons one message quotes.
const MAX_QUOTED_GPUS: usize = 4;

pub struct Inventory {
    /// In the order of `telemetry.backends`.
    pub sources: Vec<Source>,
    /// By id.
    pub gpus: BTreeMap<String, Gpu>,
    pub released: Released,
    /// Every backend has tried its GPUs once, or has had its time. Until then ids may change, so none is stored.
    pub started: bool,
    /// A backend is loading or a GPU awaits its first reading, as for a moment after `resume`.
    pub is_warming_up: bool,
    pub(super) known: KnownGpus,
    pub(super) host_memory_bytes: u64,
    pub(super) reads_unwanted_gpus: bool,
    pub(super) wants_unidentified_gpus: bool,
    pub(super) has_new_answers: bool,
    has_new_settings: bool,
}

impl Inventory {
    pub fn new(config: &Config, state: &State, host_memory_bytes: u64) -> Self {
        let source = |name: &String| Source { name: name.clone(), ..Source::default() };
        Self {
            sources: config.telemetry.backends.iter().map(source).collect(),
            gpus: BTreeMap::new(),
            released: state.released.clone(),
            started: false,
            is_warming_up: true,
            known: KnownGpus::of(state),
            host_memory_bytes,
            reads_unwanted_gpus: false,
            wants_unidentified_gpus: true,
            has_new_answers: true,
            has_new_settings: true,
        }
    }

    pub fn read_unwanted_gpus_too(&mut self) {
        self.reads_unwanted_gpus = true;
    }

    /// Takes over what has changed in the stored state, from the next refresh on.
    pub fn recall(&mut self, state: &State) {
        let known = KnownGpus::of(state);
        if self.known.gpus != known.gpus || self.released != state.released {
            self.has_new_settings = true;
        }
        self.known = known;
        self.released.clone_from(&state.released);
    }

    pub fn settings_changed(&mut self) {
        self.has_new_settings = true;
    }

    /// The settings or the stored state have changed since the last refresh.
    pub fn has_new_settings(&self) -> bool {
        self.has_new_settings
    }

    /// More than the figures of a reading has changed since the last refresh.
    pub fn has_new_answers(&self) -> bool {
        self.has_new_answers
    }

    /// The UUIDs of the GPUs that this machine has, lent or not. They tell it from a clone of its disk.
    ///
    /// Only what a backend has described in this run counts: a clone has the same GPUs in its stored state.
    pub fn hardware_uuids(&self) -> Vec<String> {
        let mut uuids = BTreeSet::new();
        for source in &self.sources {
            for listing in source.listings.values().filter(|listing| listing.uuid.is_some()) {
                // Backends may spell one GPU's UUID differently, so the merged GPU's is taken.
                let merged = self.gpu_of(listing).and_then(|gpu| gpu.description.uuid.as_ref());
                uuids.extend(merged.or(listing.uuid.as_ref()));
            }
            uuids.extend(&source.uuids_when_stopped);
        }
        uuids.into_iter().cloned().collect()
    }

    /// For a host that has nothing to lend: the GPUs' first few reasons, each once, and then the backends'.
    pub fn why_nothing_is_lent(&self) -> String {
        let mut ids_by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (id, gpu) in &self.gpus {
            if let Some(reason) = gpu.why_not_lendable() {
                ids_by_reason.entry(reason).or_default().push(id);
            }
        }
        let gpus = ids_by_reason.iter().map(|(reason, ids)| match ids.len() {
            1 => format!("{}: {reason}", ids[0]),
            count => format!("{} and {} more: {reason}", ids[0], count - 1),
        });
        let running = self.sources.iter().filter(|source| source.dormant.is_none());
        let backends = running.map(|source| format!("{}: {}", source.name, source.summary()));
        let reasons: Vec<_> = gpus.take(MAX_QUOTED_GPUS).chain(backends).collect();
        format!("no GPU can be lent, and `meris-agent gpus` says why in full ({})", reasons.join(" | "))
    }

    /// After a suspend, the readings are far older than their times say.
    pub fn forget_readings(&mut self) {
        for gpu in self.gpus.values_mut() {
            gpu.history.forget_readings();
            gpu.counters.note_gap();
        }
    }

    /// Stops reading the GPUs that `may_rest`, and takes up the others again.
    pub fn let_rest(&mut self, may_rest: impl Fn(&str) -> bool) {
        for (id, gpu) in &mut self.gpus {
            let resting = self.started && gpu.is_lendable() && may_rest(id);
            if resting != gpu.resting {
                gpu.forget_readings();
                gpu.resting = resting;
                // As after `resume`, it isn't lent before it has been read again.
                gpu.present = resting;
                self.is_warming_up = true;
                self.has_new_settings = true;
            }
        }
    }

    pub fn notice_unread_gpus(&mut self, now: Duration) {
        if self.gpus.values().any(|gpu| gpu.present && !gpu.resting && !gpu.history.is_present(now)) {
            self.has_new_answers = true;
        }
    }

    /// Works out the GPUs, which of them can be lent, and which backends should run.
    pub fn refresh(&mut self, now: Duration, config: &Config) -> KnownChanges {
        let mut changes = KnownChanges::default();
        loop {
            self.merge_listings();
            self.apply_settings(now, config);
            if self.started {
                self.known.update(&mut self.gpus, &mut changes);
            }
            // Stopping a backend drops its listings, so the GPUs have to be merged again.
            let dropped_listings = self.start_and_stop_backends();
            if !dropped_listings {
                break;
            }
        }
        self.explain_unread_gpus();
        self.mark_replaced_gpus();
        self.mark_gone_gpus();
        self.is_warming_up =
            self.sources.iter().any(Source::is_loading) || self.gpus.values().any(Gpu::awaits_first_reading);
        self.has_new_answers = false;
        self.has_new_settings = false;
        changes
    }

    pub(super) fn gpu_of(&self, listing: &Listing) -> Option<&Gpu> {
        self.gpus.get(listing.id.as_ref()?)
    }

    fn apply_settings(&mut self, now: Duration, config: &Config) {
        let choice = Choice::new(&config.gpus, &self.gpus);
        self.wants_unidentified_gpus = choice.wants_unidentified_gpus();
        for (id, gpu) in &mut self.gpus {
            gpu.unwanted = choice.unwanted(id, gpu);
            gpu.released = self.released.covers(id);
            if gpu.released {
                gpu.forget_readings();
                gpu.resting = false;
            }
            gpu.present = gpu.resting || gpu.history.is_present(now);
        }

        let gives_load = |gpu: &Gpu| gpu.present && gpu.is_wanted() && !gpu.load_unsupported;
        let would_keep_others_busy = config.mode == Mode::PerHost && self.gpus.values().any(gives_load);
        for (id, gpu) in &mut self.gpus {
            let is_named = choice.includes_by_name(id, gpu);
            gpu.left_out = gpu.load_unsupported && would_keep_others_busy && !is_named;
        }
    }

    /// Says whether that dropped any listing.
    fn start_and_stop_backends(&mut self) -> bool {
        let mut dropped_listings = false;
        for backend in 0..self.sources.len() {
            let dormant = self.why_dormant(backend);
            let resting = self.may_rest(backend);
            let source = &mut self.sources[backend];
            source.resting = resting;
            if dormant.is_some() && source.dormant.is_none() {
                dropped_listings |= !source.listings.is_empty();
                source.stop();
            }
            source.dormant = dormant;
        }
        dropped_listings
    }

    fn mark_replaced_gpus(&mut self) {
        let listed = self.gpus.values().filter(|gpu| gpu.backend.is_some());
        let occupied: HashSet<_> = listed.filter_map(|gpu| gpu.description.pci).collect();
        // The old GPU stays replaced while the new one is released or missing too.
        let last_at_address = self.known.last_at_address();
        for (id, gpu) in &mut self.gpus {
            let has_successor =
                |pci| occupied.contains(&pci) || last_at_address.get(&pci).is_some_and(|last| last != id);
            gpu.replaced = gpu.backend.is_none() && gpu.description.pci.is_some_and(has_successor);
        }
    }
}
