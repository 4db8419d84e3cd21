//! Runs the owner's `lend.check`, and withholds every GPU unless its last run exited 0.

use std::collections::BTreeSet;
use std::time::Duration;

use super::rule::{Answer, Situation, Subject};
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
    /// Set while the last result is out of date. A yes then holds only for these GPUs, which were on offer already.
    holds_only_for: Option<BTreeSet<String>>,
}

impl CheckRule {
    pub fn answer(&self, situation: &Situation, subject: Subject) -> Answer {
        if situation.config.lend.check.is_empty() {
            return Answer::Off;
        }
        let is_out_of_date = self.holds_only_for.as_ref().is_some_and(|ids| !ids.contains(subject.id));
        match &self.last_result {
            None => Answer::NotYetKnown("waiting for the first run of lend.check"),
            Some(Ok(())) if is_out_of_date => Answer::NotYetKnown("waiting for the next run of lend.check"),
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
    pub fn woke(&mut self) {
        self.last_start = None;
        self.holds_only_for = Some(BTreeSet::new());
    }

    pub fn finished(&mut self, result: Result<(), CheckFailure>) {
        self.is_running = false;
        self.last_result = Some(result);
        self.holds_only_for = None;
    }

    /// A new check runs at once. Until it answers, the GPUs `on_offer` stay so, and no other joins them.
    pub fn settings_changed(&mut self, old: &Lend, new: &Lend, on_offer: BTreeSet<String>) {
        if old.check == new.check {
            return;
        }
        self.last_start = None;
        self.is_running = false;
        self.holds_only_for = Some(on_offer);
        if old.check.is_empty() || new.check.is_empty() {
            self.last_result = Some(Ok(()));
        }
    }
}
