//! The agent's copy of the state: what is on the disk, plus the changes that haven't reached it yet.

use std::time::Duration;

use super::command::{Command, LogLine};
use super::outbox::{Outbox, Topic};
use crate::config::LogLevel;
use crate::state::{Change, Merged, State, XidFault};

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A sync that takes this long is worth a warning. The agent goes on meanwhile.
const SLOW_SYNC: Duration = Duration::from_secs(15);

pub struct Storage {
    state: State,
    unsaved: Vec<Change>,
    /// The disk may hold something that `state` doesn't, or lack something that it does.
    needs_sync: bool,
    sync: Option<Sync>,
    /// Set while the last sync has failed.
    retry_at: Option<Duration>,
}

/// A sync that is under way.
struct Sync {
    started: Duration,
    /// How many of the unsaved changes it carries.
    changes: usize,
}

impl Storage {
    /// It syncs once at the start, which clears the notes of any `unpair` that ran before the agent did.
    pub fn new(state: State) -> Self {
        Self { state, unsaved: Vec::new(), needs_sync: true, sync: None, retry_at: None }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Takes effect at once, and is saved as soon as the disk allows.
    pub fn change(&mut self, change: Change) {
        self.state.apply(&change);
        self.unsaved.push(change);
        self.needs_sync = true;
    }

    /// Saved even if it is stored already, as a `resume` that we haven't read yet may just have cleared it.
    pub fn record_xid(&mut self, fault: XidFault) {
        let being_saved = self.sync.as_ref().map_or(0, |sync| sync.changes);
        let is_the_same = |change: &Change| matches!(change, Change::XidSeen(other) if other.is_same_as(&fault));
        if !self.unsaved[being_saved..].iter().any(is_the_same) {
            self.change(Change::XidSeen(fault));
        }
    }

    pub fn read_again(&mut self) {
        self.needs_sync = true;
    }

    /// Whether the disk and this copy agree, so that a code can safely be spent.
    pub fn is_current(&self) -> bool {
        !self.needs_sync && self.sync.is_none()
    }

    /// A failing disk is worth waiting for only where something would be lost.
    pub fn has_work_left(&self) -> bool {
        !self.unsaved.is_empty() || !(self.is_current() || self.is_failing())
    }

    pub fn is_failing(&self) -> bool {
        self.retry_at.is_some()
    }

    /// The names of the devices whose tokens exist only in memory.
    pub fn unsaved_tokens(&self) -> impl Iterator<Item = &str> {
        self.unsaved.iter().filter_map(|change| match change {
            Change::Paired(device, _) => Some(device.name.as_str()),
            _ => None,
        })
    }

    /// Starts a sync if one is due.
    pub fn advance(&mut self, now: Duration, out: &mut Outbox) {
        if let Some(sync) = &self.sync {
            if now >= sync.started + SLOW_SYNC {
                warn(out, "the state folder's disk has not answered for 15 s; check it");
            }
            return;
        }
        let must_wait = self.retry_at.is_some_and(|time| now < time);
        if !self.needs_sync || must_wait {
            return;
        }
        self.needs_sync = false;
        self.sync = Some(Sync { started: now, changes: self.unsaved.len() });
        out.push(Command::SyncState { in_memory: Box::new(self.state.clone()), unsaved: self.unsaved.clone() });
    }

    pub fn synced(&mut self, now: Duration, result: Result<Box<Merged>, String>, out: &mut Outbox) {
        let Some(sync) = self.sync.take() else { return };
        let Merged { mut state, restored } = match result {
            Ok(merged) => *merged,
            Err(error) => {
                warn(out, &error);
                self.needs_sync = true;
                self.retry_at = Some(now + RETRY_AFTER);
                return;
            }
        };
        out.warn(Topic::State, None);
        self.retry_at = None;
        for name in restored {
            let message = format!(
                "the token of {name} had disappeared from the state folder, and was saved again; to forget a token, \
                 run `meris-agent unpair`"
            );
            out.log(LogLine::new(LogLevel::Warn, "token restored", message));
        }

        self.unsaved.drain(..sync.changes);
        for change in &self.unsaved {
            state.apply(change);
        }
        self.state = state;
    }
}

fn warn(out: &mut Outbox, problem: &str) {
    let warning = format!("{problem} (until then, tokens are used from memory and no code is spent)");
    out.warn(Topic::State, Some(warning));
}
