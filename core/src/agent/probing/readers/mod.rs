//! Which of one backend's children asks about which GPU, and when.
//!
//! One worker, which is a child process, reads all the GPUs. A GPU gets a worker of its own while it fails, so that it
//! can hang or crash at no cost to the rest, or when the shared worker is too slow to reach it. `requests` starts
//! workers and asks them, and `results` acts on what comes of it.

mod gpu;
mod missing_fields;
mod requests;
mod results;
mod worker;

use std::collections::BTreeMap;
use std::time::Duration;

use telemetry_types::lines::Request;

use self::gpu::{Place, ScheduledGpu};
pub use self::results::Outcome;
pub use self::worker::{Question, Worker, WorkerId};
use super::timing::Backoff;
use crate::agent::gpus::Interest;

#[derive(Debug, PartialEq)]
pub enum Order {
    Spawn(WorkerId),
    Ask(WorkerId, Request),
    Kill(WorkerId),
}

#[derive(Default)]
pub struct Schedule {
    /// The backend gives each GPU a thread, so none waits for another.
    has_threads: bool,
    workers: Vec<Worker>,
    last_id: WorkerId,
    /// By the backend's key.
    gpus: BTreeMap<String, ScheduledGpu>,
    has_tried_to_list: bool,
    list_due: Duration,
    has_slow_opens: bool,
    /// Faults that no GPU is to blame for hold back the next worker.
    spawning: Backoff,
    /// Holds back replacing a worker whose readings lack a field.
    replacing: Backoff,
    orders: Vec<Order>,
}

impl Schedule {
    pub fn new(has_threads: bool) -> Self {
        Self { has_threads, ..Self::default() }
    }

    /// `interests` is in the order of the keys.
    pub fn set_interests(&mut self, interests: impl Iterator<Item = Interest>) {
        for (gpu, interest) in self.gpus.values_mut().zip(interests) {
            gpu.interest = interest;
            gpu.awaits_interest = false;
        }
    }

    /// `None` for one that has been killed.
    pub fn worker(&self, id: WorkerId) -> Option<&Worker> {
        self.workers.iter().find(|worker| worker.id == id)
    }

    /// When the first worker will have hung or be too slow, if none speaks.
    pub fn deadline(&self, timeout: Duration) -> Option<Duration> {
        let hangs = self.workers.iter().filter_map(|worker| worker.hangs_at(timeout));
        hangs.chain(self.shared_worker_is_late_at()).min()
    }

    pub fn hung_worker(&self, now: Duration, timeout: Duration) -> Option<&Worker> {
        self.workers.iter().find(|worker| worker.hangs_at(timeout).is_some_and(|time| now >= time))
    }

    pub fn awaits_answers(&self) -> bool {
        !self.workers.iter().all(Worker::is_idle)
    }

    pub fn has_loaded_worker(&self) -> bool {
        self.workers.iter().any(|worker| worker.has_loaded)
    }

    /// Whether a GPU has been neither described nor found failing. Ids can't be given before all have.
    pub fn is_describing(&self) -> bool {
        self.gpus.values().any(|gpu| !gpu.is_described && gpu.failures == 0)
    }

    pub fn has_slow_opens(&self) -> bool {
        self.has_slow_opens
    }

    /// Whether every GPU has been listed, described and read once, or has failed to be.
    pub fn has_tried_every_gpu(&self) -> bool {
        self.has_tried_to_list && self.gpus.values().all(ScheduledGpu::has_been_tried)
    }

    /// Kills every worker, so that none holds a GPU that the agent has let go of.
    pub fn restart(&mut self) {
        self.kill_where(|_| true);
    }

    /// Kills every worker, and starts none.
    pub fn pause(&mut self) -> Vec<Order> {
        self.restart();
        std::mem::take(&mut self.orders)
    }

    /// Also forgets the GPUs.
    pub fn stop(&mut self) -> Vec<Order> {
        let orders = self.pause();
        *self = Self { last_id: self.last_id, ..Self::new(self.has_threads) };
        orders
    }

    /// `dying` counts this backend's children that were killed earlier and haven't ended.
    pub fn orders(&mut self, now: Duration, dying: usize) -> Vec<Order> {
        self.move_late_gpus(now);
        self.make_requests(now);
        self.kill_unneeded_workers();
        self.start_workers(now, dying);
        std::mem::take(&mut self.orders)
    }

    fn shared_worker(&self) -> Option<&Worker> {
        self.workers.iter().find(|worker| worker.is_shared())
    }

    /// A backend with nothing to read keeps no child between its lists.
    fn keeps_shared_worker(&self) -> bool {
        self.gpus.values().any(|gpu| gpu.place == Place::Shared && gpu.keeps_a_worker())
    }

    fn kill_where(&mut self, should_die: impl Fn(&Worker) -> bool) {
        for worker in self.workers.extract_if(.., |worker| should_die(worker)) {
            for key in worker.unanswered_keys() {
                if let Some(gpu) = self.gpus.get_mut(key) {
                    gpu.is_asked = false;
                }
            }
            self.orders.push(Order::Kill(worker.id));
        }
    }
}
