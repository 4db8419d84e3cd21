//! Drives a [`Prober`] against [`FakeBackends`] in tests, as the agent and its loop would.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::fake_backends::FakeBackends;
use super::{ProbeEvent, Prober};
use crate::agent::gpus::Inventory;
use crate::config::Config;
use crate::state::{Change, State};
use crate::testing::{at, test_config};

/// The methods of [`FakeBackends`] can be called on it.
pub struct Harness {
    pub now: Duration,
    pub config: Config,
    pub inventory: Inventory,
    pub state: State,
    pub prober: Prober,
    /// Every XID that the prober has called new.
    pub xids: Vec<u32>,
    backends: FakeBackends,
}

impl Harness {
    pub const HOST_MEMORY: u64 = 128 << 30;

    pub fn new(backends: &[&str]) -> Self {
        Self::with(backends, |_| ())
    }

    pub fn with(backends: &[&str], adjust: impl FnOnce(&mut Config)) -> Self {
        let mut config = test_config();
        config.telemetry.backends = backends.iter().map(ToString::to_string).collect();
        adjust(&mut config);
        Self {
            now: Duration::ZERO,
            inventory: Inventory::new(&config, &State::default(), Self::HOST_MEMORY),
            state: State::default(),
            prober: Prober::new(&config),
            xids: Vec::new(),
            backends: FakeBackends::new(backends),
            config,
        }
    }

    /// As a command and then the agent would.
    pub fn store(&mut self, change: Change) {
        self.state.apply(&change);
        self.inventory.recall(&self.state);
    }

    /// Keeps the stored state and the GPUs.
    pub fn restart_agent(&mut self) {
        self.backends.kill_all();
        self.now = Duration::ZERO;
        self.inventory = Inventory::new(&self.config, &self.state, Self::HOST_MEMORY);
        self.prober = Prober::new(&self.config);
    }

    pub fn run(&mut self, seconds: f64) {
        self.run_until(self.now + at(seconds));
    }

    pub fn run_until(&mut self, end: Duration) {
        loop {
            let next_event = self.backends.next_event_time().unwrap_or(Duration::MAX);
            let next = next_event.min(self.prober.deadline(&self.config)).max(self.now);
            self.now = next.min(end);
            if next > end {
                return;
            }
            let events = self.backends.events_due(self.now);
            self.handle(events);
        }
    }

    fn handle(&mut self, events: Vec<ProbeEvent>) {
        let update = self.prober.handle(self.now, &self.config, &mut self.inventory, events);
        for command in update.commands {
            self.backends.execute(self.now, command);
        }
        for read in update.read {
            assert!(self.inventory.gpus.contains_key(&read.id));
            self.xids.extend(read.xids);
        }
        for id in update.forgotten {
            self.state.apply(&Change::GpuForgotten(id));
        }
        self.state.apply(&Change::GpusSeen(update.newly_known));
    }
}

impl Deref for Harness {
    type Target = FakeBackends;

    fn deref(&self) -> &FakeBackends {
        &self.backends
    }
}

impl DerefMut for Harness {
    fn deref_mut(&mut self) -> &mut FakeBackends {
        &mut self.backends
    }
}
