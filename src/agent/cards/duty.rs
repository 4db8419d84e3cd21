//! Which back ends should run, and which cards each should ask about. Pure.

use telemetry_backends::Backend;

use super::card::CardState;
use super::inventory::Inventory;
use super::source::{Listing, Source};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interest {
    pub describe: bool,
    pub read: bool,
}

impl Inventory {
    /// Why `backend` shouldn't be started, if it shouldn't.
    pub fn dormancy(&self, backend: usize) -> Option<&'static str> {
        let built_in = Backend::named(&self.sources[backend].name);
        let of_vendor = |tracked: &&CardState| Some(tracked.card.vendor.as_str()) == self.sources[backend].vendor();
        let counts = |tracked: &&CardState| tracked.unwanted.is_none() && (tracked.known || tracked.present);
        let mut its_cards = self.cards.values().filter(of_vendor).filter(counts).peekable();
        if self.released.all || its_cards.peek().is_some() && its_cards.all(|tracked| tracked.released) {
            return Some("its cards are released");
        }
        let named = |other: Backend| move |source: &&Source| source.name == other.name();
        match built_in? {
            Backend::NvidiaSmi => {
                let nvml = self.sources[..backend].iter().find(named(Backend::Nvml))?;
                let matters =
                    |sighting: &&Listing| self.tracked(sighting).is_none_or(|t| !t.released && t.unwanted.is_none());
                let falls_short = matches!(nvml.listed, Some(Err(_)))
                    || nvml.sightings.values().filter(matters).any(|sighting| sighting.problem().is_some());
                (!falls_short).then_some("it starts only where NVML can't read a card")
            }
            Backend::RocmSmi => {
                let sysfs = self.sources.iter().find(named(Backend::Sysfs))?;
                let may_be_amd = |sighting: &Listing| sighting.card.as_ref().is_none_or(|card| card.vendor == "amd");
                (!sysfs.sightings.values().any(may_be_amd)).then_some("sysfs shows no AMD card")
            }
            _ => None,
        }
    }

    /// What `backend` should ask about this card. Those ahead of the one that reads it keep trying to win it back.
    pub fn interest(&self, backend: usize, sighting: &Listing) -> Interest {
        let Some(tracked) = self.tracked(sighting) else { return Interest { describe: true, read: false } };
        let in_line = tracked.problem.is_some() || tracked.backend.is_none_or(|reader| backend <= reader);
        let wanted = in_line && !tracked.released && (tracked.unwanted.is_none() || self.read_all);
        Interest { describe: wanted && !tracked.asleep, read: wanted && sighting.is_readable() }
    }
}

/// Why a known card is in no list. It has gone only if the back ends that would list it work.
pub fn absence(sources: &[Source], tracked: &CardState) -> Option<String> {
    let would_list = |(index, source): &(usize, &Source)| {
        source.dormant.is_none()
            && (tracked.last_backend == Some(*index) || source.vendor() == Some(&tracked.card.vendor))
    };
    match sources.iter().enumerate().filter(would_list).map(|(_, source)| &source.listed).next() {
        Some(None) => None,
        Some(Some(Err(error))) => Some(error.message.clone()),
        _ => Some("no back end lists it; if it is gone for good, run `meris-agent unpair --gpu ID`".into()),
    }
}
