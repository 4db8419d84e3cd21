//! Takes the backends' answers into the inventory.

use std::time::Duration;

use telemetry_types::lines::Op;
use telemetry_types::{Description, ProbeError, Reading};

use super::source::Listing;
use super::{ChildId, Inventory, clean};
use crate::text::printable;

impl Inventory {
    /// `keys` is sorted.
    pub fn listed(&mut self, backend: usize, keys: Vec<String>) {
        self.set_list(backend, Ok(()), keys);
    }

    pub fn list_failed(&mut self, backend: usize, error: ProbeError) {
        let error = ProbeError { message: printable(&error.message), ..error };
        self.set_list(backend, Err(error), Vec::new());
    }

    fn set_list(&mut self, backend: usize, outcome: Result<(), ProbeError>, keys: Vec<String>) {
        let source = &mut self.sources[backend];
        source.uuids_when_stopped.clear();
        if source.listed.as_ref() != Some(&outcome) {
            source.listed = Some(outcome);
            self.has_new_answers = true;
        }
        // A key may be a mere index, so no description holds under another list.
        if !source.listings.keys().eq(&keys) {
            source.listings = keys.into_iter().map(|key| (key, Listing::default())).collect();
            self.has_new_answers = true;
        }
    }

    pub fn described(&mut self, child: ChildId, key: &str, description: Description) {
        let Some(listing) = self.sources[child.backend].listings.get_mut(key) else { return };
        let description = Some(clean::description(description, self.host_memory_bytes));
        if listing.description != description {
            listing.description = description;
            self.has_new_answers = true;
        }
        // A GPU may describe itself and still fail to be read.
        if listing.failure.is_some() && !listing.fails_to_read() {
            listing.failure = None;
            self.has_new_answers = true;
        }
        if let Some(gpu) = listing.id.as_ref().and_then(|id| self.gpus.get_mut(id)) {
            gpu.xid_reporters.opened(child, &gpu.xids);
        }
    }

    /// If the reading was recorded, gives the GPU's id and the XIDs that are new.
    pub fn read(&mut self, now: Duration, child: ChildId, key: &str, reading: Reading) -> Option<(String, Vec<u32>)> {
        let listing = self.sources[child.backend].listings.get_mut(key)?;
        if listing.failure.is_some() {
            listing.failure = None;
            self.has_new_answers = true;
        }
        let id = listing.id.as_ref()?;
        let gpu = self.gpus.get_mut(id).filter(|gpu| !gpu.is_let_go())?;
        if gpu.is_changed_by(&reading) {
            self.has_new_answers = true;
        }
        let xids = gpu.record(now, child, reading);
        Some((id.clone(), xids))
    }

    pub fn gpu_failed(&mut self, backend: usize, key: &str, op: Op, error: &ProbeError) {
        let Some(listing) = self.sources[backend].listings.get_mut(key) else { return };
        // Only a reading ends a failure to read, whatever else fails in between.
        let op = if listing.fails_to_read() { Op::Read } else { op };
        let failure = Some((op, printable(&error.message)));
        if listing.failure != failure {
            listing.failure = failure;
            self.has_new_answers = true;
        }
        let gpu = listing.id.as_ref().and_then(|id| self.gpus.get_mut(id));
        if let Some(gpu) = gpu.filter(|gpu| gpu.backend == Some(backend)) {
            gpu.history.forget_latest();
            gpu.counters.note_gap();
        }
    }

    pub fn child_ended(&mut self, child: ChildId) {
        for gpu in self.gpus.values_mut() {
            gpu.xid_reporters.ended(child);
        }
    }
}
