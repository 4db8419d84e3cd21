//! Merges every backend's listings, and the stored cards, into one entry for each card.

use std::collections::{BTreeMap, HashSet};

use super::identity::{Description, identify};
use super::source::Listing;
use super::{CardState, Inventory, Source};

impl Inventory {
    pub(super) fn merge_listings(&mut self) {
        self.give_ids();
        let mut before = std::mem::take(&mut self.cards);
        for known in &self.known.cards {
            let mut state = before.remove(&known.id).unwrap_or_else(|| CardState::recalled(known));
            state.known = true;
            state.backend = None;
            self.cards.insert(known.id.clone(), state);
        }
        for (id, best) in best_listings(&self.sources) {
            let not_stored = || CardState { known: false, ..before.remove(id).unwrap_or_default() };
            let state = self.cards.entry(id.to_owned()).or_insert_with(not_stored);
            // A backend that can't read the card knows less of it than the one that could.
            if best.listing.is_readable() || !state.known {
                let earlier_uuid = state.card.uuid.take();
                state.card = best.listing.card.clone().unwrap_or_default();
                state.card.uuid = best.uuid.cloned().or(earlier_uuid);
            }
            state.backend = Some(best.backend);
            state.problem = best.listing.problem().map(str::to_owned);
            if best.listing.is_readable() || state.last_backend.is_none() {
                state.last_backend = Some(best.backend);
            }
        }
    }

    fn give_ids(&mut self) {
        let mut descriptions = Vec::new();
        for source in &self.sources {
            for (key, listing) in &source.listings {
                if let Some(card) = &listing.card {
                    descriptions.push(Description { backend: &source.name, key, card });
                }
            }
        }
        let identities = identify(&descriptions, &self.known.cards);
        let listings = self.sources.iter_mut().flat_map(|source| source.listings.values_mut());
        let described = listings.filter(|listing| listing.card.is_some());
        for (listing, identity) in described.zip(identities) {
            listing.id = Some(identity.id);
            listing.uuid = identity.uuid;
        }
    }

    /// Gives a reason to each card that no backend lists, and a better one to some that are only seen on the bus.
    pub(super) fn explain_unread_cards(&mut self) {
        let unidentified: Vec<_> = self.sources.iter().map(Source::why_unidentified).collect();
        let readable = self.sources.iter().flat_map(|source| source.listings.values()).filter(|l| l.is_readable());
        let readable: HashSet<_> = readable.filter_map(|listing| listing.id.as_ref()).collect();
        for (_, state) in self.cards.iter_mut().filter(|(id, _)| !readable.contains(id)) {
            let expected = expected_backend(&self.sources, state);
            if let Some(backend) = expected.filter(|backend| state.backend != Some(*backend))
                && let Some(reasons) = &unidentified[backend]
            {
                let name = &self.sources[backend].name;
                state.problem = Some(format!("{name} can't identify a card, which may be this one: {reasons}"));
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

/// The first running backend that should list this card.
fn expected_backend(sources: &[Source], state: &CardState) -> Option<usize> {
    (0..sources.len()).find(|backend| {
        let source = &sources[*backend];
        let would_list = state.last_backend == Some(*backend) || source.vendor() == Some(&state.card.vendor);
        would_list && source.dormant.is_none()
    })
}

/// A card has gone only if the backend that would list it works.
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
