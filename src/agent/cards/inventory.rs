//! The host's cards, merged from what each back end says. Pure.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use telemetry_backends::lines::{Answer, Op};
use telemetry_backends::{Card, Form, ProbeError};

use super::card::CardState;
use super::identity::{Seen, identify};
use super::source::{Listing, Source, vetted};
use super::{choice, duty};
use crate::agent::cards::History;
use crate::settings::{Config, Mode};
use crate::state::{KnownCard, Released, State};
use crate::text::printable;

/// Bounds what a plugin that invents cards can make us keep.
const MAX_KNOWN_CARDS: usize = 4096;

pub struct Inventory {
    host_memory_bytes: u64,
    pub(super) read_all: bool,
    pub sources: Vec<Source>,
    pub cards: BTreeMap<String, CardState>,
    known: Vec<KnownCard>,
    pub released: Released,
    /// Every back end has had its say once, or its time. Until then ids may change, so none is kept.
    pub started: bool,
    /// The settings or the stored state have changed, which can't wait for cards that are being described.
    pub must_settle: bool,
    /// Something has changed that [`Self::settle`] must follow up.
    pub unsettled: bool,
}

impl Inventory {
    pub fn new(config: &Config, state: &State, host_memory_bytes: u64) -> Self {
        let source = |name: &String| Source { name: name.clone(), ..Source::default() };
        Self {
            host_memory_bytes,
            read_all: false,
            sources: config.telemetry.backends.iter().map(source).collect(),
            cards: BTreeMap::new(),
            known: state.cards.clone(),
            released: state.released.clone(),
            started: false,
            must_settle: true,
            unsettled: true,
        }
    }

    pub fn read_unwanted_cards_too(&mut self) {
        self.read_all = true;
    }

    /// Takes over what a command may have changed in the stored state.
    pub fn recall(&mut self, state: &State) {
        if self.known != state.cards || self.released != state.released {
            self.known.clone_from(&state.cards);
            self.released.clone_from(&state.released);
            self.must_settle = true;
        }
    }

    pub fn settings_changed(&mut self) {
        self.must_settle = true;
    }

    /// In the order of their addresses, which is the order that `gpus` shows.
    pub fn in_order(&self) -> Vec<(&String, &CardState)> {
        let mut cards: Vec<_> = self.cards.iter().collect();
        cards.sort_unstable_by_key(|(id, tracked)| (tracked.card.pci.is_none(), tracked.card.pci, *id));
        cards
    }

    /// The UUIDs of the cards that a backend describes now, lent or not, which tell this host from a clone of its disk.
    pub fn hardware_uuids(&self) -> Vec<String> {
        let listings = self.sources.iter().flat_map(|source| source.sightings.values());
        let with_uuid = listings.filter(|listing| listing.card.as_ref().is_some_and(|card| card.uuid.is_some()));
        let uuids = with_uuid.filter_map(|listing| self.tracked(listing)?.card.uuid.clone());
        Vec::from_iter(std::collections::BTreeSet::from_iter(uuids))
    }

    /// For a host that has nothing to lend: the first few cards' reasons, or else the back ends'.
    pub fn why_nothing_is_lent(&self) -> String {
        let cards =
            self.cards.iter().filter_map(|(id, tracked)| Some(format!("{id}: {}", tracked.why_not_lendable()?)));
        let running = self.sources.iter().filter(|source| source.dormant.is_none());
        let backends = running.map(|source| format!("{}: {}", source.name, source.summary()));
        let reasons: Vec<_> = cards.take(4).chain(backends).collect();
        format!("no card can be lent, and `meris-agent gpus` says why in full ({})", reasons.join(" | "))
    }

    pub fn forget_readings(&mut self) {
        self.cards.values_mut().for_each(|tracked| tracked.history.forget_readings());
    }

    /// `keys` is given where the list is not the one that the sightings were made under.
    pub fn listed(&mut self, backend: usize, outcome: Result<(), ProbeError>, keys: Option<&[String]>) {
        let source = &mut self.sources[backend];
        self.unsettled |= keys.is_some() || source.listed.as_ref() != Some(&outcome);
        source.listed = Some(outcome);
        if let Some(keys) = keys {
            source.sightings.clear();
            source.sightings.extend(keys.iter().map(|key| (key.clone(), Listing::default())));
        }
    }

    /// Gives the id of the card, if the answer was a reading of it.
    pub fn answered(
        &mut self,
        now: Duration,
        _config: &Config,
        backend: usize,
        key: &str,
        op: Op,
        answer: Answer,
    ) -> Option<String> {
        let mut read = None;
        let sighting = self.sources[backend].sightings.get_mut(key)?;
        let tracked = sighting.id.as_ref().and_then(|id| self.cards.get_mut(id)).filter(|tracked| !tracked.released);
        let mut trouble = None;
        match (answer, tracked) {
            (Answer::Error(error), tracked) => {
                trouble = Some((op, printable(&error.message)));
                tracked
                    .filter(|tracked| tracked.backend == Some(backend))
                    .into_iter()
                    .for_each(|t| t.history.forget_latest());
            }
            (Answer::Described(card), _) => {
                let card = Some(vetted(card, self.host_memory_bytes));
                self.unsettled |= sighting.card != card;
                sighting.card = card;
                // A card may describe itself and still fail to be read.
                trouble = sighting.trouble.clone().filter(|(failed, _)| *failed == Op::Read);
            }
            (Answer::Read(reading), Some(tracked)) => {
                self.unsettled |= tracked.record(now, reading);
                read = sighting.id.clone();
            }
            _ => {}
        }
        self.unsettled |= sighting.trouble != trouble;
        sighting.trouble = trouble;
        read
    }

    /// Notices the cards that have gone unread for too long.
    pub fn age(&mut self, now: Duration) {
        self.unsettled |= self.cards.values().any(|tracked| tracked.present && !tracked.history.is_present(now));
    }

    pub fn settle(&mut self, now: Duration, config: &Config, newly_known: &mut Vec<KnownCard>) {
        self.merge_sightings();
        self.choose(now, config);
        self.remember(newly_known);
        self.unsettled = false;
        self.must_settle = false;
        for backend in 0..self.sources.len() {
            let dormant = self.dormancy(backend);
            let source = &mut self.sources[backend];
            if std::mem::replace(&mut source.dormant, dormant).is_none() && dormant.is_some() {
                (source.listed, source.read_time) = (None, None);
                self.unsettled |= !std::mem::take(&mut source.sightings).is_empty();
            }
        }
        if self.unsettled {
            return self.settle(now, config, newly_known);
        }
        for tracked in self.cards.values_mut().filter(|tracked| tracked.backend.is_none()) {
            tracked.problem = duty::absence(&self.sources, tracked);
        }
    }

    fn merge_sightings(&mut self) {
        let seen = self.sources.iter().flat_map(|source| {
            let described = source.sightings.iter().filter_map(|(key, sighting)| Some((key, sighting.card.as_ref()?)));
            described.map(|(key, card)| Seen { backend: &source.name, key, card })
        });
        let mut identities = identify(&Vec::from_iter(seen), &self.known).into_iter();
        let mut best: HashMap<String, (usize, &Listing, Option<String>)> = HashMap::new();
        for (backend, source) in self.sources.iter_mut().enumerate() {
            for sighting in source.sightings.values_mut().filter(|sighting| sighting.card.is_some()) {
                let Some((id, uuid)) = identities.next() else { break };
                sighting.id = Some(id.clone());
                let sighting = &*sighting;
                let rank = |sighting: &Listing| (sighting.problem().is_some(), !sighting.is_readable());
                let entry = best.entry(id).or_insert((backend, sighting, None));
                if rank(sighting) < rank(entry.1) {
                    (entry.0, entry.1) = (backend, sighting);
                }
                entry.2 = entry.2.take().or(uuid);
            }
        }

        let mut before = std::mem::take(&mut self.cards);
        for known in &self.known {
            let mut tracked = before.remove(&known.id).unwrap_or_else(|| CardState::recalled(known));
            (tracked.last_backend, tracked.known) = (tracked.backend.take().or(tracked.last_backend), true);
            self.cards.insert(known.id.clone(), tracked);
        }
        for (id, (backend, sighting, uuid)) in best {
            let unknown = || CardState { known: false, ..before.remove(&id).unwrap_or_default() };
            let tracked = self.cards.entry(id.clone()).or_insert_with(unknown);
            // A back end that can't read the card knows less of it than the one that could.
            if sighting.is_readable() || !tracked.known {
                let uuid = uuid.or(tracked.card.uuid.take());
                tracked.card = sighting.card.clone().unwrap_or_default();
                tracked.card.uuid = uuid;
            }
            (tracked.backend, tracked.problem) = (Some(backend), sighting.problem().map(str::to_owned));
        }
    }

    fn choose(&mut self, now: Duration, config: &Config) {
        let gpus = &config.gpus;
        let has_discrete = self.cards.values().any(|tracked| tracked.card.form == Form::Discrete);
        for (id, tracked) in &mut self.cards {
            tracked.unwanted = choice::unwanted(gpus, id, &tracked.card, has_discrete);
            tracked.released = self.released.covers(id);
            if tracked.released {
                (tracked.history, tracked.asleep) = (History::default(), false);
            }
            tracked.present = tracked.history.is_present(now);
        }
        let seen = self.cards.values().filter(|tracked| tracked.backend.is_some());
        let occupied: Vec<_> = seen.filter_map(|tracked| tracked.card.pci).collect();
        for tracked in self.cards.values_mut() {
            tracked.replaced = tracked.backend.is_none() && tracked.card.pci.is_some_and(|pci| occupied.contains(&pci));
        }
        let has_load = |tracked: &CardState| tracked.present && tracked.unwanted.is_none() && !tracked.load_unsupported;
        let would_idle_others = config.mode == Mode::PerHost && self.cards.values().any(has_load);
        for (id, tracked) in &mut self.cards {
            tracked.left_out =
                would_idle_others && tracked.load_unsupported && !choice::names(&gpus.include, id, &tracked.card);
        }
    }

    fn remember(&mut self, newly_known: &mut Vec<KnownCard>) {
        let lendable = |tracked: &CardState| self.started && tracked.present && tracked.unwanted.is_none();
        let places: HashMap<String, usize> = self.known.iter().map(|known| known.id.clone()).zip(0..).collect();
        for (id, tracked) in self.cards.iter_mut().filter(|(_, tracked)| lendable(tracked)) {
            let Card { uuid, pci, name, vendor, form, .. } = tracked.card.clone();
            let card = KnownCard { id: id.clone(), uuid, pci, name, vendor, form };
            match places.get(id) {
                Some(place) if self.known[*place] != card => self.known[*place] = card.clone(),
                None if self.known.len() < MAX_KNOWN_CARDS => self.known.push(card.clone()),
                _ => continue,
            }
            tracked.known = true;
            newly_known.push(card);
        }
    }

    pub fn tracked(&self, sighting: &Listing) -> Option<&CardState> {
        self.cards.get(sighting.id.as_ref()?)
    }
}
