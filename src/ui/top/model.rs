//! What the live view knows: each host's last answer and history, and what the user has chosen.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::history::{History, Sample};
use crate::ui::explain;
use meris_core::status::{GpuReport, Status};

const EVENTS_KEPT: usize = 20;

#[derive(Default)]
pub struct Model {
    pub(super) hosts: Vec<Host>,
    /// `None` until the user chooses one.
    pub(super) detail: Option<Detail>,
    pub(super) only_problems: bool,
    /// How many lines are above the screen.
    pub(super) scroll: usize,
    /// The demo's lines under the title.
    pub captions: Vec<String>,
    /// The demo's recent events, the oldest first.
    pub(super) events: VecDeque<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Charts,
    /// A line for each GPU.
    Gpus,
    /// A line for each host.
    Hosts,
}

impl Detail {
    pub fn next(self) -> Self {
        match self {
            Self::Charts => Self::Gpus,
            Self::Gpus => Self::Hosts,
            Self::Hosts => Self::Charts,
        }
    }
}

#[derive(Default)]
pub struct Host {
    pub name: String,
    /// It is kept through a failure, so that the rows below don't jump.
    pub last_status: Option<Status>,
    pub answered_at: Duration,
    /// Why the last request failed.
    pub failure: Option<String>,
    /// By GPU id.
    histories: HashMap<String, History>,
}

impl Model {
    /// Gives the number that [`Self::record`] knows it by.
    pub(super) fn add_host(&mut self, name: &str) -> usize {
        self.hosts.push(Host { name: name.into(), ..Host::default() });
        self.hosts.len() - 1
    }

    pub(super) fn record(&mut self, host: usize, now: Duration, answer: Result<Status, String>) {
        match answer {
            Ok(status) => self.hosts[host].record_status(now, status),
            Err(failure) => self.hosts[host].record_failure(now, failure),
        }
    }

    pub fn add_event(&mut self, event: String) {
        if self.events.len() == EVENTS_KEPT {
            self.events.pop_front();
        }
        self.events.push_back(event);
    }
}

impl Host {
    fn record_status(&mut self, now: Duration, status: Status) {
        // A GPU that has gone takes its history along.
        let mut earlier = std::mem::take(&mut self.histories);
        for gpu in &status.gpus {
            let mut history = earlier.remove(&gpu.id).unwrap_or_default();
            history.record(now, Sample::of(gpu));
            self.histories.insert(gpu.id.clone(), history);
        }
        self.last_status = Some(status);
        self.answered_at = now;
        self.failure = None;
    }

    fn record_failure(&mut self, now: Duration, failure: String) {
        for history in self.histories.values_mut() {
            history.record(now, Sample::default());
        }
        self.failure = Some(failure);
    }

    /// `None` before the first answer, and while it doesn't answer.
    pub fn status(&self) -> Option<&Status> {
        self.last_status.as_ref().filter(|_| self.failure.is_none())
    }

    /// Those that are passed over have no readings to show.
    pub fn gpus(&self) -> impl Iterator<Item = &GpuReport> {
        self.last_status.iter().flat_map(|status| &status.gpus).filter(|gpu| !gpu.is_left_out())
    }

    pub fn problem(&self) -> Option<String> {
        match self.status() {
            Some(status) => explain::first_problem(status),
            None => self.failure.clone(),
        }
    }

    pub fn history(&self, gpu: &GpuReport, width: usize) -> Vec<Sample> {
        self.histories.get(&gpu.id).map(|history| history.columns(width)).unwrap_or_default()
    }
}
