//! What an operator must see to, for the watcher to record as Events. Routine lending is none of it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::Context;
use super::token_pool::EXHAUSTED;
use crate::status::{Reason, SessionState};

/// Every agent is unpaired for a moment before it pairs, which is worth no Event.
const SETTLING_TIME: Duration = Duration::from_secs(10);

/// Its name is the Event's reason.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Trouble {
    Unpaired,
    Foreign,
    Stopped,
    GpuFault,
    CheckCannotStart,
    TokenPoolExhausted,
}

/// For each, its first case in words.
pub type Troubles = BTreeMap<Trouble, String>;

pub fn present(context: &Context, pool_is_exhausted: bool) -> Troubles {
    let mut troubles = Troubles::new();
    for session in context.sessions.reports() {
        let trouble = match session.state {
            SessionState::Unpaired => Trouble::Unpaired,
            SessionState::Foreign => Trouble::Foreign,
            state if state.is_stopped() => Trouble::Stopped,
            _ => continue,
        };
        troubles.entry(trouble).or_insert_with(|| session.describe());
    }
    for (id, _) in context.inventory.gpus.iter().filter(|(_, gpu)| gpu.is_wanted()) {
        let fault = context.lending.standing(id).and_then(|standing| standing.holds.get(&Reason::Fault));
        if let Some(fault) = fault.filter(|hold| hold.has_a_known_cause()) {
            troubles.entry(Trouble::GpuFault).or_insert_with(|| format!("{id} is withheld: {}", fault.detail));
        }
    }
    if let Some(why) = context.lending.rules.check.cannot_start() {
        troubles.insert(Trouble::CheckCannotStart, why.to_owned());
    }
    if pool_is_exhausted {
        troubles.insert(Trouble::TokenPoolExhausted, EXHAUSTED.to_owned());
    }
    troubles
}

#[derive(Default)]
pub struct SettledTroubles {
    /// The last that stayed the same for a while. `None` until some have.
    pub settled: Option<Troubles>,
    /// The latest, and since when they have been of these kinds.
    latest: Option<(Troubles, Duration)>,
}

impl SettledTroubles {
    pub fn observe(&mut self, now: Duration, troubles: Troubles) {
        let unchanged = self.latest.as_ref().filter(|(latest, _)| latest.keys().eq(troubles.keys()));
        let since = unchanged.map_or(now, |(_, since)| *since);
        if now >= since + SETTLING_TIME {
            self.settled = Some(troubles.clone());
        }
        self.latest = Some((troubles, since));
    }
}
