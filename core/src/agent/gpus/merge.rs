//! Merges every backend's listings, and the stored GPUs, into one entry for each GPU.

use std::collections::{BTreeMap, HashSet};

use super::identity::{ListedGpu, identify};
use super::source::Listing;
use super::{Gpu, Inventory, Source};

impl Inventory {
    pub(super) fn merge_listings(&mut self) {
        self.give_ids();
        let mut before = std::mem::take(&mut self.gpus);
        for known in &self.known.gpus {
            let mut state = before.remove(&known.id).unwrap_or_else(|| Gpu::recalled(known));
            state.known = true;
            state.backend = None;
            self.gpus.insert(known.id.clone(), state);
        }
        for (id, best) in best_listings(&self.sources) {
            let not_stored = || Gpu { known: false, ..before.remove(id).unwrap_or_default() };
            let state = self.gpus.entry(id.to_owned()).or_insert_with(not_stored);
            // A backend that can't read the GPU knows less of it than the one that could.
            if best.listing.is_readable() || !state.known {
                let earlier_uuid = state.description.uuid.take();
                state.description = best.listing.description.clone().unwrap_or_default();
                state.description.uuid = best.uuid.cloned().or(earlier_uuid);
            }
            state.backend = Some(best.backend);
            state.problem = best.listing.problem().map(str::to_owned);
            if best.listing.is_readable() || state.last_backend.is_none() {
                state.last_backend = Some(best.backend);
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
        for (_, state) in self.gpus.iter_mut().filter(|(id, _)| !readable.contains(id)) {
            let expected = expected_backend(&self.sources, state);
            if let Some(backend) = expected.filter(|backend| state.backend != Some(*backend))
                && let Some(reasons) = &unidentified[backend]
            {
                let name = &self.sources[backend].name;
                state.problem = Some(format!("{name} can't identify a GPU, which may be this one: {reasons}"));
            } else if state.backend.is_none() {
                state.problem = why_absent(expected.map(|backend| &self.sources[backend]));
            }
        }
    }
}

struct BestListing<'a> {
    backend: usize,
    listing: &'a Listing,
    /// From the first backend that gives one.
    uuid: Option<&'a String>,
}

/// By id, the first listing that works, or else the first that is meant to be readable, or else the first.
fn best_listings(sources: &[Source]) -> BTreeMap<&str, BestListing<'_>> {
    let rank = |listing: &Listing| (listing.problem().is_some(), !listing.is_readable());
    let mut best_by_id = BTreeMap::new();
    for (backend, source) in sources.iter().enumerate() {
        for listing in source.listings.values() {
            let Some(id) = listing.id.as_deref() else { continue };
            let best = best_by_id.entry(id).or_insert(BestListing { backend, listing, uuid: None });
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
fn expected_backend(sources: &[Source], state: &Gpu) -> Option<usize> {
    (0..sources.len()).find(|backend| {
        let source = &sources[*backend];
        let would_list = state.last_backend == Some(*backend) || source.vendor() == Some(&state.description.vendor);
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
