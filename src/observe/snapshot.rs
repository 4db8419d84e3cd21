//! The one picture of the agent that statuses, metrics, readiness and `status` are all drawn from.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::cards::{BackendReport, GpuReport};
use super::sessions::{SessionReport, SessionState, Tally};
use crate::agent::cards::Inventory;
use crate::agent::probing::Process;
use crate::clock::Clock;
use crate::settings::{Config, Mode};
use crate::state::KnownCard;

pub struct Snapshot {
    pub clock: Clock,
    pub inventory: Rc<RefCell<Sampled>>,
    pub sessions: RefCell<Vec<Rc<RefCell<SessionReport>>>>,
    pub unused_tokens: RefCell<Vec<UnusedToken>>,
    pub pairing_attempts: RefCell<Tally>,
    warnings: RefCell<BTreeMap<Topic, String>>,
    server: String,
    mode: Mode,
}

/// What a standing warning is about. Each has one at most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    State,
    Sheet,
    Pairing,
    Orphan,
    UnlikeCards,
    Selectors,
}

/// A token that is kept for another server or mode, or for a card that isn't wanted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnusedToken {
    pub server: String,
    pub mode: Mode,
    pub name: String,
    pub gpu: Option<String>,
}

/// What `/status` serves.
#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub ready: bool,
    pub reasons: Vec<String>,
    pub version: String,
    pub pid: u32,
    pub server: String,
    pub mode: Mode,
    pub sessions: Vec<SessionReport>,
    pub gpus: Vec<GpuReport>,
    pub backends: Vec<BackendReport>,
    /// Whether `release` has taken out every card, also those that appear later.
    pub all_released: bool,
    pub unused_tokens: Vec<UnusedToken>,
    pub pairing_attempts: Tally,
    pub warnings: Vec<String>,
}

impl Snapshot {
    pub fn new(config: &Config, clock: Clock, inventory: Rc<RefCell<Sampled>>) -> Self {
        Self {
            clock,
            inventory,
            sessions: RefCell::default(),
            unused_tokens: RefCell::default(),
            pairing_attempts: RefCell::default(),
            warnings: RefCell::default(),
            server: config.server.to_string(),
            mode: config.mode,
        }
    }

    /// Sets or clears a warning that `status` shows. It is logged when it changes.
    pub fn warn(&self, topic: Topic, warning: Option<String>) {
        let mut warnings = self.warnings.borrow_mut();
        match warning {
            Some(warning) if warnings.get(&topic) != Some(&warning) => {
                tracing::warn!("{warning}");
                warnings.insert(topic, warning);
            }
            Some(_) => {}
            None => drop(warnings.remove(&topic)),
        }
    }

    /// Empty if the agent is ready: some session is connected, and none needs an operator.
    pub fn reasons_not_ready(&self) -> Vec<String> {
        let (sessions, inventory) = (self.sessions.borrow(), self.inventory.borrow());
        if sessions.is_empty() {
            return vec![if inventory.started {
                inventory.why_nothing_is_lent()
            } else {
                "the cards are being read".into()
            }];
        }
        let sessions = || sessions.iter().map(|session| session.borrow());
        let any_connected = sessions().any(|session| session.state == SessionState::Connected);
        let at_fault = sessions().filter(|session| !any_connected || session.state.needs_an_operator());
        at_fault
            .map(|s| format!("{} is {}: {}", s.name, s.state.name(), s.detail).trim_end_matches([':', ' ']).into())
            .collect()
    }

    pub fn report(&self) -> Report {
        let (inventory, reasons) = (self.inventory.borrow(), self.reasons_not_ready());
        let mut sessions: Vec<_> = self.sessions.borrow().iter().map(|session| session.borrow().clone()).collect();
        sessions.sort_unstable_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
        Report {
            ready: reasons.is_empty(),
            reasons,
            version: crate::VERSION.into(),
            pid: std::process::id(),
            server: self.server.clone(),
            mode: self.mode,
            sessions,
            gpus: GpuReport::all(&inventory, self.clock.now()),
            backends: BackendReport::all(&inventory, &inventory.processes),
            all_released: inventory.released.all,
            unused_tokens: self.unused_tokens.borrow().clone(),
            pairing_attempts: self.pairing_attempts.borrow().clone(),
            warnings: self.warnings.borrow().values().cloned().collect(),
        }
    }
}

pub struct Sampled {
    pub inventory: Inventory,
    pub revision: u64,
    pub newly_known: Vec<KnownCard>,
    pub processes: Vec<Process>,
}

impl std::ops::Deref for Sampled {
    type Target = Inventory;
    fn deref(&self) -> &Inventory {
        &self.inventory
    }
}

impl std::ops::DerefMut for Sampled {
    fn deref_mut(&mut self) -> &mut Inventory {
        &mut self.inventory
    }
}
