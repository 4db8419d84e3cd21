//! What one back end has said so far.

use std::collections::BTreeMap;
use std::time::Duration;

use telemetry_backends::lines::Op;
use telemetry_backends::{Backend, Card, ProbeError};

use crate::text::printable;

/// A petabyte. Sizes are summed, so an absurd one must not get in.
const MAX_MEMORY_BYTES: u64 = 1 << 50;

#[derive(Default)]
pub struct Source {
    pub name: String,
    /// Why it isn't being run.
    pub dormant: Option<&'static str>,
    /// How its latest listing went, once there has been one.
    pub listed: Option<Result<(), ProbeError>>,
    pub sightings: BTreeMap<String, Listing>,
    pub errors: u64,
    pub restarts: u64,
    /// How long its latest request for readings took.
    pub read_time: Option<Duration>,
}

impl Source {
    pub fn vendor(&self) -> Option<&'static str> {
        Backend::named(&self.name)?.vendor()
    }

    pub fn summary(&self) -> String {
        match (self.dormant, &self.listed, self.sightings.len()) {
            (Some(reason), ..) => format!("not started: {reason}"),
            (_, None, _) => "still loading".into(),
            (_, Some(Err(error)), _) => error.message.clone(),
            (.., 0) => "it lists no card".into(),
            (.., 1) => "it lists 1 card".into(),
            (.., cards) => format!("it lists {cards} cards"),
        }
    }
}

/// One card, as this back end sees it.
#[derive(Default)]
pub struct Listing {
    pub card: Option<Card>,
    pub id: Option<String>,
    /// The request that last failed, and how.
    pub trouble: Option<(Op, String)>,
}

impl Listing {
    pub fn is_readable(&self) -> bool {
        self.card.as_ref().is_some_and(|card| card.unreadable.is_none())
    }

    /// Why this back end gives no readings for the card.
    pub fn problem(&self) -> Option<&str> {
        self.trouble.as_ref().map(|(_, message)| message.as_str()).or(self.card.as_ref()?.unreadable.as_deref())
    }
}

/// Makes a description safe to show and to sum, and settles the card's size.
pub fn vetted(mut card: Card, host_memory_bytes: u64) -> Card {
    let optional = [&mut card.uuid, &mut card.driver, &mut card.unreadable].into_iter().flatten();
    optional.chain([&mut card.name, &mut card.vendor]).for_each(|text| *text = printable(text));
    card.vendor.make_ascii_lowercase();
    card.device_files.truncate(16);
    let size = if card.shares_system_memory { Some(host_memory_bytes) } else { card.memory_total_bytes };
    card.memory_total_bytes = size.filter(|bytes| (1 << 20..=MAX_MEMORY_BYTES).contains(bytes));
    if card.memory_total_bytes.is_none() {
        card.unreadable.get_or_insert_with(|| "its memory size is unknown".into());
    }
    card
}
