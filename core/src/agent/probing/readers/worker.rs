//! One child process as the schedule sees it, and the request that it is working on.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use telemetry_types::lines::{Op, Request};

use super::missing_fields::MissingFields;

/// A backend loads its library when it first lists.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// A driver may initialise a GPU when it is first opened.
pub const OPEN_TIMEOUT: Duration = Duration::from_secs(25);
/// A request has stalled once it has taken this much longer than expected.
const STALL_MARGIN: Duration = Duration::from_millis(1500);
/// A GPU that is read at once is timed with the start of all the threads, which must not pass for a slow GPU.
pub const SLOW_ENOUGH_FOR_A_THREAD: Duration = Duration::from_millis(50);

pub type WorkerId = u64;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Regular,
    /// Retries isolated GPUs, and becomes a regular worker if one recovers.
    Trial,
}

pub struct Worker {
    pub id: WorkerId,
    pub role: Role,
    pub job: Option<Job>,
    /// It has answered its first `list`.
    pub has_loaded: bool,
    /// It is killed once its job is done.
    pub is_retiring: bool,
    /// By key, the GPUs that it has answered about without an error.
    pub open_gpus: BTreeMap<String, MissingFields>,
    /// Keeps slow descriptions from crowding out the readings.
    pub describe_again_after: Duration,
}

impl Worker {
    pub fn new(id: WorkerId, role: Role) -> Self {
        Self {
            id,
            role,
            job: None,
            has_loaded: false,
            is_retiring: false,
            open_gpus: BTreeMap::new(),
            describe_again_after: Duration::ZERO,
        }
    }

    pub fn has_opened(&self, key: &str) -> bool {
        self.open_gpus.contains_key(key)
    }

    pub fn has_retired(&self) -> bool {
        self.is_retiring && self.job.is_none()
    }

    pub fn can_take_gpus(&self) -> bool {
        let has_stalled = self.job.as_ref().is_some_and(|job| job.has_stalled);
        self.role == Role::Regular && !self.is_retiring && !has_stalled
    }
}

/// One GPU of a request.
pub struct Question {
    pub key: String,
    pub expected_time: Duration,
    /// What it gets on top of `telemetry.timeout`, to open the GPU.
    pub time_to_open: Duration,
}

pub struct Job {
    pub op: Op,
    /// The GPUs are worked on together, and answered in any order.
    pub at_once: bool,
    pub asked_at: Duration,
    /// When it was asked, or gave its latest line.
    progress_at: Duration,
    /// What `progress_at` was before that line.
    earlier_progress_at: Duration,
    unanswered: VecDeque<Question>,
    expected_time: Duration,
    has_stalled: bool,
}

impl Job {
    pub fn list(now: Duration) -> Self {
        Self::new(now, Op::List, Vec::new(), false)
    }

    pub fn new(now: Duration, op: Op, questions: Vec<Question>, at_once: bool) -> Self {
        let times = questions.iter().map(|question| question.expected_time);
        let expected_time = if at_once { times.max().unwrap_or_default() } else { times.sum() };
        Self {
            op,
            at_once,
            asked_at: now,
            progress_at: now,
            earlier_progress_at: now,
            unanswered: questions.into(),
            expected_time,
            has_stalled: false,
        }
    }

    pub fn request(&self) -> Request {
        let mut request = Request::new(self.op, self.unanswered().map(str::to_owned).collect());
        request.at_once = self.at_once;
        request
    }

    pub fn unanswered(&self) -> impl Iterator<Item = &str> {
        self.unanswered.iter().map(|question| question.key.as_str())
    }

    pub fn is_done(&self) -> bool {
        self.unanswered.is_empty()
    }

    /// The GPU to blame if the child hangs or dies now. `None` if it is working on none, or on several.
    pub fn only_gpu_at_work(&self) -> Option<&str> {
        if self.at_once && self.unanswered.len() > 1 {
            return None;
        }
        self.unanswered().next()
    }

    /// Gives how long the GPU took.
    pub fn answered(&mut self, now: Duration, key: &str) -> Duration {
        if let Some(place) = self.unanswered.iter().position(|question| question.key == key) {
            self.unanswered.remove(place);
        }
        let began = if self.at_once { self.asked_at } else { self.progress_at };
        self.earlier_progress_at = self.progress_at;
        self.progress_at = now;
        now - began
    }

    /// Whether the lines come one by one, and have done so for longer than any single GPU may take.
    /// Late lines that come together don't count: that is only this machine having been busy for a moment.
    pub fn is_answered_in_turn(&self, timeout: Duration) -> bool {
        let is_late = self.progress_at > self.asked_at + self.time_limit(timeout);
        let has_earlier_line = self.earlier_progress_at > self.asked_at;
        let came_apart = self.progress_at - self.earlier_progress_at >= SLOW_ENOUGH_FOR_A_THREAD;
        is_late && has_earlier_line && came_apart
    }

    /// How long the next line may take.
    pub fn time_limit(&self, timeout: Duration) -> Duration {
        if self.op == Op::List {
            return LIST_TIMEOUT;
        }
        let at_work = if self.at_once { self.unanswered.len() } else { 1 };
        let times_to_open = self.unanswered.iter().take(at_work).map(|question| question.time_to_open);
        let with_opening = timeout + times_to_open.max().unwrap_or_default();
        with_opening.min(OPEN_TIMEOUT).max(timeout)
    }

    pub fn hangs_at(&self, timeout: Duration) -> Duration {
        self.progress_at + self.time_limit(timeout)
    }

    /// `None` for a list, and for a job that has stalled already.
    pub fn stalls_at(&self) -> Option<Duration> {
        if self.op == Op::List || self.has_stalled {
            return None;
        }
        Some(self.asked_at + self.expected_time + STALL_MARGIN)
    }

    /// Gives up on the GPUs that the child hasn't begun with, and returns their keys.
    pub fn stall(&mut self) -> Vec<String> {
        self.has_stalled = true;
        if self.at_once {
            return Vec::new();
        }
        self.unanswered.drain(1..).map(|question| question.key).collect()
    }
}
