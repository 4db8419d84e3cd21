//! Merges every backend's listings, and the stored GPUs, into one entry for each GPU.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::identity::{ListedGpu, identify};
use super::source::Listing;
use super::{Gpu, Inventory, Source};
use crate::state::Released;

impl Inventory {
    pub(super) fn merge_listings(&mut self) {
        self.give_ids();
        let mut before = std::mem::take(&mut self.gpus);
        for known in &self.known.gpus {
            let mut gpu = before.remove(&known.id).unwrap_or_else(|| Gpu::recalled(known));
            gpu.known = true;
            gpu.backend = None;
            gpu.is_described = false;
            self.gpus.insert(known.id.clone(), gpu);
        }
        for (id, best) in best_listings(&self.sources) {
            let not_stored = || Gpu { known: false, ..before.remove(id).unwrap_or_default() };
            let gpu = self.gpus.entry(id.to_owned()).or_insert_with(not_stored);
            // A backend that can't read the GPU knows less of it than the one that could.
            if best.listing.is_readable() || !gpu.known {
                let earlier_uuid = gpu.description.uuid.take();
                gpu.description = best.listing.description.clone().unwrap_or_default();
                gpu.description.uuid = best.uuid.cloned().or(earlier_uuid);
            }
            gpu.description.lacks_compute_driver = best.lacks_compute_driver;
            gpu.is_described = best.listing.is_readable();
            gpu.all_device_files = best.device_files;
            gpu.backend = Some(best.backend);
            gpu.problem = best.listing.problem().map(str::to_owned);
            if best.listing.is_readable() || gpu.last_backend.is_none() {
                gpu.last_backend = Some(best.backend);
            }
        }
    }

    fn give_ids(&mut self) {
        let mut listed = Vec::new();
        for source in &self.sources {
            for (key, listing) in &source.listings {
                if let Some(gpu) = &listing.description {
                    listed.push(ListedGpu { backend: &source.name, key, description: gpu });
                }
            }
        }
        let identities = identify(&listed, &self.known.gpus);
        let listings = self.sources.iter_mut().flat_map(|source| source.listings.values_mut());
        let described = listings.filter(|listing| listing.description.is_some());
        for (listing, identity) in described.zip(identities) {
            listing.id = Some(identity.id);
            listing.uuid = identity.uuid;
        }
    }

    /// Gives a reason to each GPU that no backend lists, and a better one to some that are only seen on the bus.
    pub(super) fn explain_unread_gpus(&mut self) {
        let unidentified: Vec<_> = self.sources.iter().map(Source::why_unidentified).collect();
        let readable = self.sources.iter().flat_map(|source| source.listings.values()).filter(|l| l.is_readable());
        let readable: HashSet<_> = readable.filter_map(|listing| listing.id.as_ref()).collect();
        for (_, gpu) in self.gpus.iter_mut().filter(|(id, _)| !readable.contains(id)) {
            let expected = expected_backend(&self.sources, gpu);
            if let Some(backend) = expected.filter(|backend| gpu.backend != Some(*backend))
                && let Some(reasons) = &unidentified[backend]
            {
                let name = &self.sources[backend].name;
                gpu.problem = Some(format!("{name} can't identify a GPU, which may be this one: {reasons}"));
            } else if gpu.backend.is_none() {
                gpu.problem = why_absent(expected.map(|backend| &self.sources[backend]));
            }
        }
    }

    pub(super) fn mark_gone_gpus(&mut self) {
        let is_any_released = self.released != Released::default();
        for gpu in self.gpus.values_mut() {
            if gpu.backend.is_some() || gpu.replaced {
                gpu.is_gone = gpu.replaced;
            } else if let Some(backend) = expected_backend(&self.sources, gpu) {
                // It may be one that the backend lists and can't describe. One that is loading has yet to tell.
                let source = &self.sources[backend];
                if !source.is_loading() {
                    gpu.is_gone = source.undescribed_keys().next().is_none();
                }
            } else if !is_any_released {
                // No backend is stopped for a release, so every one that could list it has had its say.
                gpu.is_gone = true;
            }
        }
    }
}

struct BestListing<'a> {
    backend: usize,
    listing: &'a Listing,
    /// From the first backend that gives one.
    uuid: Option<&'a String>,
    device_files: Vec<PathBuf>,
    /// Every backend that sees the GPU says so.
    lacks_compute_driver: bool,
}

/// By id, the first listing that works, or else the first that is meant to be readable, or else the first.
fn best_listings(sources: &[Source]) -> BTreeMap<&str, BestListing<'_>> {
    let rank = |listing: &Listing| (listing.problem().is_some(), !listing.is_readable());
    let mut best_by_id = BTreeMap::new();
    for (backend, source) in sources.iter().enumerate() {
        for listing in source.listings.values() {
            let (Some(id), Some(description)) = (listing.id.as_deref(), &listing.description) else { continue };
            let first =
                BestListing { backend, listing, uuid: None, device_files: Vec::new(), lacks_compute_driver: true };
            let best = best_by_id.entry(id).or_insert(first);
            best.device_files.extend_from_slice(&description.device_files);
            best.lacks_compute_driver &= description.lacks_compute_driver;
            if rank(listing) < rank(best.listing) {
                best.backend = backend;
                best.listing = listing;
            }
            best.uuid = best.uuid.or(listing.uuid.as_ref());
        }
    }
    best_by_id
}

/// The first running backend that should list this GPU.
fn expected_backend(sources: &[Source], gpu: &Gpu) -> Option<usize> {
    (0..sources.len()).find(|backend| {
        let source = &sources[*backend];
        let would_list = gpu.last_backend == Some(*backend) || source.vendor() == Some(&gpu.description.vendor);
        would_list && source.dormant.is_none()
    })
}

/// A GPU has gone only if the backend that would list it works.
fn why_absent(expected: Option<&Source>) -> Option<String> {
    if let Some(source) = expected {
        // While that is still loading, there is nothing to say.
        let listed = source.listed.as_ref()?;
        if let Err(error) = listed {
            return Some(error.message.clone());
        }
    }
    Some("no backend lists it; if it is gone for good, run `meris-agent unpair --gpu ID`".into())
}
