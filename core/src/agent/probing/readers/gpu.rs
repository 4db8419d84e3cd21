//! What the schedule knows of one GPU: what it needs next, how long that takes, and how it has failed.

use std::collections::VecDeque;
use std::time::Duration;

use telemetry_types::lines::Op;

use super::worker::WorkerId;
use crate::agent::gpus::Interest;

/// Some backends ask the driver for more on every fifth read, so one of these is among the last six.
const READ_TIMES_KEPT: usize = 6;

#[derive(Default)]
pub struct ScheduledGpu {
    pub interest: Interest,
    /// It has just been described, and the inventory has yet to say whether it is to be read.
    pub awaits_interest: bool,
    /// The regular worker that asks about it.
    pub worker: Option<WorkerId>,
    /// A worker owes an answer about it.
    pub is_asked: bool,
    pub is_described: bool,
    pub is_describe_due: bool,
    pub has_been_read: bool,
    /// When it is next read, or retried.
    pub due: Duration,

    /// The longest that a worker's first answer about it has taken.
    pub open_time: Option<Duration>,
    /// How long its latest description took, with the GPU open already.
    pub describe_time: Option<Duration>,
    pub read_times: VecDeque<Duration>,
    /// After repeated stalls, it is planned for as if it took this long, until it has been read again.
    pub assumed_time: Duration,

    /// In a row.
    pub failures: u32,
    pub failed_op: Option<Op>,
    /// One of those failures was an answer, so the child that gave it lives on.
    pub has_answered_with_error: bool,
    /// Only a trial worker asks about it.
    pub is_isolated: bool,
    /// A child hung or died while doing this to several GPUs at once. Doing it in turn will show which is to blame.
    pub suspected_in: Option<Op>,
}

impl ScheduledGpu {
    pub fn new(now: Duration) -> Self {
        Self { interest: Interest::DESCRIBE_ONLY, is_describe_due: true, due: now, ..Self::default() }
    }

    pub fn needs_regular_worker(&self) -> bool {
        !self.is_isolated && (self.interest.describe || self.interest.read)
    }

    /// What to ask about it now. `is_open` says that the worker has answered about it.
    pub fn next_op(&self, now: Duration, is_open: bool, may_describe_again: bool) -> Option<Op> {
        let waits_for_retry = self.failures > 0 && now < self.due;
        if self.is_asked || waits_for_retry {
            return None;
        }
        if self.interest.describe {
            // A trial gets long to open the GPU. Doing that in a describe keeps the read's timeout short.
            let must_open = self.is_isolated && self.interest.read && !is_open;
            let is_urgent = !self.is_described || self.failed_op == Some(Op::Describe);
            if must_open || is_urgent || self.is_describe_due && may_describe_again {
                return Some(Op::Describe);
            }
        }
        if self.interest.read && self.is_described && now >= self.due {
            return Some(Op::Read);
        }
        None
    }

    /// Whether a new worker would have something to ask about it.
    pub fn has_work(&self, now: Duration) -> bool {
        self.next_op(now, false, true).is_some()
    }

    pub fn has_been_tried(&self) -> bool {
        self.failures > 0 || self.is_described && (self.has_been_read || !self.interest.read)
    }

    /// The longest of its last few reads.
    pub fn read_time(&self) -> Option<Duration> {
        self.read_times.iter().copied().max()
    }

    pub fn record_read_time(&mut self, time: Duration) {
        if self.read_times.len() == READ_TIMES_KEPT {
            self.read_times.pop_front();
        }
        self.read_times.push_back(time);
        self.assumed_time = Duration::ZERO;
    }
}
