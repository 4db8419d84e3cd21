//! One log line for each change in how a card is read, or in a backend.

use std::collections::BTreeMap;

use telemetry_backends::ErrorKind;

use super::cards::{CardState, Inventory};
use super::command::LogLine;
use super::outbox::Outbox;
use crate::settings::LogLevel;

/// What was last logged about each.
#[derive(Default)]
pub struct CardLog {
    cards: BTreeMap<String, String>,
    backends: BTreeMap<String, String>,
}

impl CardLog {
    pub fn log_changes(&mut self, inventory: &Inventory, out: &mut Outbox) {
        let cards_before = std::mem::take(&mut self.cards);
        for (id, card) in &inventory.cards {
            // A card that only awaits its first reading must not be logged as unreadable.
            if inventory.is_warming_up && card.is_unread() {
                continue;
            }
            let Some((level, message)) = describe(card, inventory) else { continue };
            if cards_before.get(id) != Some(&message) {
                out.log(LogLine::new(level, "card", &message).with("gpu", id).with("name", &card.card.name));
            }
            self.cards.insert(id.clone(), message);
        }

        let backends_before = std::mem::take(&mut self.backends);
        for source in &inventory.sources {
            let Some(Err(failure)) = &source.listed else { continue };
            // Most machines lack most vendors' libraries.
            if failure.kind == ErrorKind::Absent {
                continue;
            }
            if backends_before.get(&source.name) != Some(&failure.message) {
                out.log(LogLine::new(LogLevel::Warn, "backend", &failure.message).with("backend", &source.name));
            }
            self.backends.insert(source.name.clone(), failure.message.clone());
        }
    }
}

fn describe(card: &CardState, inventory: &Inventory) -> Option<(LogLevel, String)> {
    let should_be_readable = card.known && card.is_wanted() && !card.released && !card.replaced;
    if should_be_readable && let Some(problem) = &card.problem {
        return Some((LogLevel::Warn, format!("cannot be read: {problem}")));
    }
    if card.backend.is_none() && !card.released {
        return None;
    }
    let message = match card.why_not_lendable() {
        Some(reason) => format!("not lent: {reason}"),
        None => format!("read through {}", inventory.sources[card.backend?].name),
    };
    Some((LogLevel::Info, message))
}
