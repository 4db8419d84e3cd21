//! Runs the owner's `lend.check`, and withholds every GPU unless its last run exited 0.

use std::time::Duration;

use super::rule::{Answer, Situation};
use crate::agent::command::Command;
use crate::agent::outbox::Outbox;
use crate::config::Lend;

/// Why a run of the check lends nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum CheckFailure {
    /// It ran, and didn't exit 0 in time.
    SaidNo(String),
    /// The owner has to mend it.
    CannotStart(String),
}

#[derive(Default)]
pub struct CheckRule {
    last_result: Option<Result<(), CheckFailure>>,
    last_start: Option<Duration>,
    is_running: bool,
}

impl CheckRule {
    pub fn answer(&self, situation: &Situation) -> Answer {
        if situation.config.lend.check.is_empty() {
            return Answer::Off;
        }
        match &self.last_result {
            None => Answer::NotYetKnown("waiting for the first run of lend.check"),
            Some(Ok(())) => Answer::Lend,
            Some(Err(CheckFailure::SaidNo(detail) | CheckFailure::CannotStart(detail))) => Answer::withhold(detail),
        }
    }

    /// Why the latest run couldn't start, if it couldn't.
    pub fn cannot_start(&self) -> Option<&str> {
        match &self.last_result {
            Some(Err(CheckFailure::CannotStart(why))) => Some(why),
            _ => None,
        }
    }

    pub fn run_if_due(&mut self, now: Duration, lend: &Lend, out: &mut Outbox) {
        let is_due = self.last_start.is_none_or(|start| now >= start + lend.check_every);
        if lend.check.is_empty() || self.is_running || !is_due {
            return;
        }
        self.is_running = true;
        // Counted from the whole second, as the agent wakes on those.
        self.last_start = Some(Duration::from_secs(now.as_secs()));
        out.push(Command::RunCheck(lend.check.clone()));
    }

    /// After a suspend, the last result is far older than it seems.
    pub fn run_soon(&mut self) {
        self.last_start = None;
    }

    pub fn finished(&mut self, result: Result<(), CheckFailure>) {
        self.is_running = false;
        self.last_result = Some(result);
    }

    /// A new check runs at once. Until it answers the GPUs stay as they were, so that a reload drops no session.
    pub fn settings_changed(&mut self, old: &Lend, new: &Lend) {
        if old.check == new.check {
            return;
        }
        self.last_start = None;
        self.is_running = false;
        if old.check.is_empty() || new.check.is_empty() {
            self.last_result = Some(Ok(()));
        }
    }
}
