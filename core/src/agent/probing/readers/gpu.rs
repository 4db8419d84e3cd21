//! What the schedule knows of one GPU: who asks about it, what it needs next, and how it has failed.

use std::time::Duration;

use telemetry_types::lines::Op;

use crate::agent::gpus::Interest;

/// Which worker asks about a GPU.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Place {
    #[default]
    Shared,
    /// It has failed, or may have crashed a worker. Each try gets a new worker, until one succeeds.
    OnTrial,
    /// The shared worker was too slow to reach it, so it has its own for a while.
    Alone { until: Duration },
}

#[derive(Default)]
pub struct ScheduledGpu {
    pub interest: Interest,
    /// It has just been described, and the inventory has yet to say whether it is to be read.
    pub awaits_interest: bool,
    pub place: Place,
    pub times_alone: u32,
    /// A worker owes an answer about it.
    pub is_asked: bool,
    pub is_described: bool,
    pub is_describe_due: bool,
    /// Keeps slow descriptions from crowding out the readings.
    pub describe_again_after: Duration,
    pub has_been_read: bool,
    /// When it is next read, or retried.
    pub due: Duration,

    /// In a row.
    pub failures: u32,
    pub failed_op: Option<Op>,
    /// One of those failures was an answer, so the child that gave it lives on.
    pub has_answered_with_error: bool,
}

impl ScheduledGpu {
    pub fn new(now: Duration) -> Self {
        Self { interest: Interest::DESCRIBE_ONLY, is_describe_due: true, due: now, ..Self::default() }
    }

    /// What to ask about it now.
    pub fn next_op(&self, now: Duration) -> Option<Op> {
        let waits_for_retry = self.failures > 0 && now < self.due;
        if self.is_asked || waits_for_retry {
            return None;
        }
        if self.interest.describe && (self.is_describe_due || self.failed_op == Some(Op::Describe)) {
            return Some(Op::Describe);
        }
        if self.interest.read && self.is_described && now >= self.due {
            return Some(Op::Read);
        }
        None
    }

    /// It is read every second, or may be about to be.
    pub fn keeps_a_worker(&self) -> bool {
        self.interest.read || self.awaits_interest || !self.is_described
    }

    pub fn has_been_tried(&self) -> bool {
        self.failures > 0 || self.is_described && (self.has_been_read || !self.interest.read)
    }
}
