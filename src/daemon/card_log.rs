//! One log line for each change in a card or a back end.

use std::collections::BTreeMap;

use telemetry_backends::ErrorKind;

use crate::agent::cards::Inventory;

#[derive(Default)]
pub struct CardLog {
    cards: BTreeMap<String, String>,
    backends: BTreeMap<usize, String>,
}

impl CardLog {
    pub fn changes(&mut self, inventory: &Inventory) {
        let before = std::mem::take(&mut self.cards);
        for (gpu, tracked) in &inventory.cards {
            let reader = tracked.backend.map_or("", |backend| &inventory.sources[backend].name);
            let problem =
                tracked.problem.as_ref().filter(|_| tracked.known && !tracked.released && tracked.unwanted.is_none());
            let line = match (problem, tracked.why_not_lendable()) {
                (Some(problem), _) => format!("cannot be read: {problem}"),
                (None, _) if tracked.backend.is_none() && !tracked.released => continue,
                (None, Some(reason)) => format!("not lent: {reason}"),
                (None, None) => format!("read through {reader}"),
            };
            match () {
                () if before.get(gpu) == Some(&line) => {}
                () if problem.is_some() => tracing::warn!(gpu, name = tracked.card.name, "{line}"),
                () => tracing::info!(gpu, name = tracked.card.name, "{line}"),
            }
            self.cards.insert(gpu.clone(), line);
        }
        for (index, source) in inventory.sources.iter().enumerate() {
            // Most machines lack most vendors' libraries.
            let failure =
                source.listed.as_ref().and_then(|listed| listed.as_ref().err()).filter(|e| e.kind != ErrorKind::Absent);
            let Some(failure) = failure else {
                self.backends.remove(&index);
                continue;
            };
            if self.backends.insert(index, failure.message.clone()).as_ref() != Some(&failure.message) {
                tracing::warn!(backend = source.name, "{failure}");
            }
        }
    }
}
