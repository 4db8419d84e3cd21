//! Which of one backend's children asks about which GPU, and when.
//!
//! Each GPU is assigned to one worker, which is a child process, and most hosts need only one. `assign` adds workers
//! when that one is stalled or too slow, and merges them again. A GPU that keeps failing is isolated: it is retried in
//! a new worker, where it can hang or crash at no cost to the rest. `requests` chooses what a worker is asked next,
//! and `results` acts on what comes of it.

mod assign;
mod gpu;
mod missing_fields;
mod requests;
mod results;
mod worker;

use std::collections::BTreeMap;
use std::time::Duration;

use telemetry_types::lines::Request;

use self::gpu::ScheduledGpu;
pub use self::results::Outcome;
pub use self::worker::{Job, WorkerId};
use self::worker::{Role, Worker};
use super::timing::Backoff;
use crate::agent::gpus::Interest;

/// An open that takes this long shows that this host's GPUs are slow to open.
const SLOW_OPEN: Duration = Duration::from_secs(1);
/// Stalls this close together are taken to have one cause.
const STALL_MEMORY: Duration = Duration::from_secs(10);
/// What a GPU is assumed to take for each stall after the first.
const TIME_PER_STALL: Duration = Duration::from_millis(1500);

#[derive(Debug, PartialEq)]
pub enum Order {
    Spawn(WorkerId),
    Ask(WorkerId, Request),
    Kill(WorkerId),
}

#[derive(Default)]
pub struct Schedule {
    /// The backend can work on several GPUs at once, each on a thread.
    has_threads: bool,
    /// Threads turned out not to help, so they aren't used before this.
    no_threads_until: Duration,
    /// Oldest first.
    workers: Vec<Worker>,
    last_id: WorkerId,
    /// By the backend's key.
    gpus: BTreeMap<String, ScheduledGpu>,
    has_tried_to_list: bool,
    list_due: Duration,
    /// These two stand in for a GPU that hasn't been timed.
    latest_open_time: Option<Duration>,
    latest_read_time: Option<Duration>,
    recent_stalls: Vec<Duration>,
    /// The last merge of two workers should be over by then.
    next_merge: Duration,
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

    /// False for a worker that has been killed or is about to be.
    pub fn listens_to(&self, id: WorkerId) -> bool {
        self.workers.iter().any(|worker| worker.id == id && !worker.has_retired())
    }

    /// What the worker still has to answer.
    pub fn job(&self, id: WorkerId) -> Option<&Job> {
        self.workers.iter().find(|worker| worker.id == id)?.job.as_ref()
    }

    /// When the first worker will have stalled or hung, if none speaks.
    pub fn deadline(&self, timeout: Duration) -> Option<Duration> {
        let jobs = self.workers.iter().filter_map(|worker| worker.job.as_ref());
        jobs.flat_map(|job| [Some(job.hangs_at(timeout)), job.stalls_at()]).flatten().min()
    }

    /// A worker whose next line is overdue, and the time that it had.
    pub fn hung_worker(&self, now: Duration, timeout: Duration) -> Option<(WorkerId, Duration)> {
        for worker in &self.workers {
            if let Some(job) = worker.job.as_ref().filter(|job| now >= job.hangs_at(timeout)) {
                return Some((worker.id, job.time_limit(timeout)));
            }
        }
        None
    }

    pub fn has_loaded_worker(&self) -> bool {
        self.workers.iter().any(|worker| worker.has_loaded)
    }

    /// Whether a GPU has been neither described nor found failing. Ids can't be given before all have.
    pub fn is_describing(&self) -> bool {
        self.gpus.values().any(|gpu| !gpu.is_described && gpu.failures == 0)
    }

    pub fn has_slow_opens(&self) -> bool {
        self.gpus.values().any(|gpu| gpu.open_time >= Some(SLOW_OPEN))
    }

    /// Whether every GPU has been listed, described and read once, or has failed to be.
    pub fn has_tried_every_gpu(&self) -> bool {
        self.has_tried_to_list && self.gpus.values().all(ScheduledGpu::has_been_tried)
    }

    /// Kills every worker, so that none holds a GPU that has been released.
    pub fn restart(&mut self) {
        self.kill_where(|_| true);
    }

    /// Kills every worker and forgets the GPUs.
    pub fn stop(&mut self) -> Vec<Order> {
        self.restart();
        let orders = std::mem::take(&mut self.orders);
        *self = Self { last_id: self.last_id, ..Self::new(self.has_threads) };
        orders
    }

    /// `dying` counts this backend's children that were killed earlier and haven't ended.
    pub fn orders(&mut self, now: Duration, dying: usize) -> Vec<Order> {
        self.notice_stalls(now);
        self.kill_where(Worker::has_retired);
        self.assign_gpus(now, dying);
        self.make_requests(now);
        self.kill_unneeded_workers();
        let just_killed = self.orders.iter().filter(|order| matches!(order, Order::Kill(_))).count();
        self.start_trials(now, dying + just_killed);
        std::mem::take(&mut self.orders)
    }

    fn uses_threads(&self, now: Duration) -> bool {
        self.has_threads && now >= self.no_threads_until
    }

    /// A backend with nothing to read keeps no child between its lists.
    fn needs_a_worker(&self) -> bool {
        let is_read = |gpu: &ScheduledGpu| gpu.awaits_interest || gpu.interest.read && !gpu.is_isolated;
        self.is_describing() || self.gpus.values().any(is_read)
    }

    /// Frees the GPUs that wait behind a late one, so that another worker can take them.
    fn notice_stalls(&mut self, now: Duration) {
        for worker in &mut self.workers {
            let Some(job) = &mut worker.job else { continue };
            if job.stalls_at().is_none_or(|time| now < time) {
                continue;
            }
            for key in job.stall() {
                // The child would go on to answer for these, so it can't be asked anything else.
                worker.is_retiring = true;
                if let Some(gpu) = self.gpus.get_mut(&key) {
                    gpu.is_asked = false;
                }
            }
            // One stall may be one bad GPU. After more, the rest are probably slow too, and are spread out.
            self.recent_stalls.retain(|time| now < *time + STALL_MEMORY);
            let assumed_time = TIME_PER_STALL * self.recent_stalls.len() as u32;
            for gpu in self.gpus.values_mut().filter(|gpu| gpu.worker == Some(worker.id)) {
                gpu.assumed_time = assumed_time;
            }
            if worker.role == Role::Regular {
                self.recent_stalls.push(now);
            }
        }
    }

    fn kill_unneeded_workers(&mut self) {
        let mut needed = Vec::new();
        if self.needs_a_worker() {
            needed.extend(self.gpus.values().filter_map(|gpu| gpu.worker));
        }
        self.kill_where(|worker| worker.job.is_none() && !needed.contains(&worker.id));
    }

    fn spawn(&mut self, now: Duration, role: Role) -> WorkerId {
        self.last_id += 1;
        self.workers.push(Worker::new(self.last_id, role));
        self.orders.push(Order::Spawn(self.last_id));
        self.ask(self.workers.len() - 1, Job::list(now));
        self.last_id
    }

    fn kill_where(&mut self, should_die: impl Fn(&Worker) -> bool) {
        for worker in self.workers.extract_if(.., |worker| should_die(worker)) {
            for key in worker.job.iter().flat_map(Job::unanswered) {
                if let Some(gpu) = self.gpus.get_mut(key) {
                    gpu.is_asked = false;
                }
            }
            self.orders.push(Order::Kill(worker.id));
        }
    }
}
