//! One child process as the schedule sees it, and the answers that it owes.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use telemetry_types::lines::{Op, Request};

use super::missing_fields::MissingFields;

/// A backend loads its library when it first lists.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// A driver may initialise a GPU when it is first opened.
const OPEN_TIMEOUT: Duration = Duration::from_secs(25);

pub type WorkerId = u64;

/// One line that a worker owes.
#[derive(Clone)]
pub struct Question {
    pub op: Op,
    /// `None` for a list.
    pub key: Option<String>,
    pub asked_at: Duration,
}

pub struct Worker {
    pub id: WorkerId,
    /// The key of the one GPU that it is for. `None` for the shared worker.
    pub own_gpu: Option<String>,
    /// It takes a request while it works on others, and answers in any order.
    pub has_threads: bool,
    /// It has answered its first `list`.
    pub has_loaded: bool,
    /// By key, the GPUs that it has answered about without an error.
    pub open_gpus: BTreeMap<String, MissingFields>,
    /// Oldest first.
    pub unanswered: VecDeque<Question>,
    /// When the oldest question became the oldest. Only that one is timed, as the others may be waiting for it.
    waiting_since: Duration,
}

impl Worker {
    pub fn new(id: WorkerId, own_gpu: Option<String>, has_threads: bool) -> Self {
        Self {
            id,
            own_gpu,
            has_threads,
            has_loaded: false,
            open_gpus: BTreeMap::new(),
            unanswered: VecDeque::new(),
            waiting_since: Duration::ZERO,
        }
    }

    pub fn is_shared(&self) -> bool {
        self.own_gpu.is_none()
    }

    pub fn is_idle(&self) -> bool {
        self.unanswered.is_empty()
    }

    pub fn takes_requests(&self) -> bool {
        let is_listing = self.unanswered.iter().any(|question| question.op == Op::List);
        self.is_idle() || self.has_threads && !is_listing
    }

    pub fn unanswered_keys(&self) -> impl Iterator<Item = &str> {
        self.unanswered.iter().filter_map(|question| question.key.as_deref())
    }

    /// Notes the questions, and gives the request to send.
    pub fn ask(&mut self, now: Duration, op: Op, keys: Vec<String>) -> Request {
        if self.is_idle() {
            self.waiting_since = now;
        }
        if op == Op::List {
            self.unanswered.push_back(Question { op, key: None, asked_at: now });
        }
        for key in &keys {
            self.unanswered.push_back(Question { op, key: Some(key.clone()), asked_at: now });
        }
        Request { at_once: self.has_threads, ..Request::new(op, keys) }
    }

    pub fn answered(&mut self, now: Duration, key: Option<&str>) -> Option<Question> {
        let place = self.unanswered.iter().position(|question| question.key.as_deref() == key)?;
        if place == 0 {
            self.waiting_since = now;
        }
        self.unanswered.remove(place)
    }

    /// How long the oldest question may take.
    pub fn time_limit(&self, timeout: Duration) -> Duration {
        match self.unanswered.front().and_then(|question| question.key.as_ref()) {
            None => LIST_TIMEOUT,
            Some(key) if self.open_gpus.contains_key(key) => timeout,
            Some(_) => OPEN_TIMEOUT.max(timeout),
        }
    }

    pub fn hangs_at(&self, timeout: Duration) -> Option<Duration> {
        if self.is_idle() { None } else { Some(self.waiting_since + self.time_limit(timeout)) }
    }
}
