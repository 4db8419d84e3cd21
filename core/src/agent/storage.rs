//! The state, of which the agent is the only writer, and how much of it has reached the disk.

use std::time::Duration;

use super::command::{Command, LogLine};
use super::event::Saved;
use super::outbox::{Outbox, Topic};
use crate::config::LogLevel;
use crate::state::{Change, State, XidFault};

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A save that takes this long is worth a warning. The agent goes on meanwhile.
pub const SLOW_SAVE: Duration = Duration::from_secs(15);
pub const DISK_IS_SILENT: &str = "the state folder's disk has not answered for 15 s; check it";

/// Counts the changes, so that one can wait for the save that carries a certain change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(u64);

pub struct Storage {
    state: State,
    latest: Revision,
    saved: Revision,
    save: Option<Save>,
    /// Set while the last save has failed.
    failure: Option<Failure>,
    /// A code is about to be sent, so the next save must also reserve the room for its token.
    needs_room: bool,
    /// The names of the devices whose tokens exist only in memory.
    unsaved_tokens: Vec<(Revision, String)>,
}

/// A save that is under way.
struct Save {
    started: Duration,
    revision: Revision,
}

struct Failure {
    revision: Revision,
    error: String,
    retry_at: Duration,
}

impl Storage {
    /// `state` is what the disk holds.
    pub fn new(state: State) -> Self {
        Self {
            state,
            latest: Revision::default(),
            saved: Revision::default(),
            save: None,
            failure: None,
            needs_room: false,
            unsaved_tokens: Vec::new(),
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn revision(&self) -> Revision {
        self.latest
    }

    /// Takes effect at once, and is saved as soon as the disk allows.
    pub fn change(&mut self, change: Change) {
        self.state.apply(&change);
        self.save_again();
        match change {
            Change::Sending(_) => self.needs_room = true,
            Change::Paired(device, _) => self.unsaved_tokens.push((self.latest, device.name)),
            _ => {}
        }
    }

    pub fn record_xid(&mut self, fault: XidFault) {
        if !self.state.faults.xids.iter().any(|known| known.is_same_as(&fault)) {
            self.change(Change::XidSeen(fault));
        }
    }

    /// Brings what `resume --gpu` has accepted in line with the driver's latest count.
    pub fn record_error_count(&mut self, gpu: &str, count: u64, boot_id: &str) {
        let Some(accepted) = self.state.faults.accepted_errors.get(gpu) else { return };
        let errors = accepted.after_reading(count, boot_id);
        if errors.as_ref() != Some(accepted) {
            self.change(Change::ErrorsAccepted { gpu: gpu.to_owned(), errors });
        }
    }

    /// For when the disk may have lost something. A file that is as it should be isn't written.
    pub fn save_again(&mut self) {
        self.latest.0 += 1;
    }

    pub fn is_saved(&self) -> bool {
        self.saved == self.latest
    }

    /// How saving `revision` has ended. `None` until it has been tried.
    pub fn outcome_of(&self, revision: Revision) -> Option<Result<(), String>> {
        if self.saved >= revision {
            return Some(Ok(()));
        }
        let failure = self.failure.as_ref().filter(|failure| failure.revision >= revision)?;
        Some(Err(failure.error.clone()))
    }

    pub fn unsaved_tokens(&self) -> impl Iterator<Item = &str> {
        self.unsaved_tokens.iter().map(|(_, name)| name.as_str())
    }

    /// Starts a save if one is due.
    pub fn advance(&mut self, now: Duration, out: &mut Outbox) {
        if let Some(save) = &self.save {
            if now >= save.started + SLOW_SAVE {
                warn(out, DISK_IS_SILENT);
            }
            return;
        }
        let has_just_failed = |failure: &Failure| failure.revision == self.latest && now < failure.retry_at;
        if self.is_saved() || self.failure.as_ref().is_some_and(has_just_failed) {
            return;
        }
        self.save = Some(Save { started: now, revision: self.latest });
        out.push(Command::SaveState { state: Box::new(self.state.clone()), reserves_room: self.needs_room });
        self.needs_room = false;
    }

    pub fn save_ended(&mut self, now: Duration, result: Result<Saved, String>, out: &mut Outbox) {
        let Some(Save { revision, .. }) = self.save.take() else { return };
        let saved = match result {
            Ok(saved) => saved,
            Err(error) => {
                warn(out, &error);
                self.failure = Some(Failure { revision, error, retry_at: now + RETRY_AFTER });
                return;
            }
        };
        out.warn(Topic::State, None);
        self.failure = None;
        self.saved = revision;
        self.unsaved_tokens.retain(|(stored_in, _)| *stored_in > revision);
        self.state.faults.unreadable = saved.faults_unreadable;
        for name in saved.restored {
            let message = format!(
                "the token of {name} had disappeared from the state folder, and was saved again; to forget a token, \
                 run `meris-agent unpair`"
            );
            out.log(LogLine::new(LogLevel::Warn, "token restored", message));
        }
    }
}

fn warn(out: &mut Outbox, problem: &str) {
    let warning = format!("{problem} (until then, tokens and releases are used from memory and no code is spent)");
    out.warn(Topic::State, Some(warning));
}
