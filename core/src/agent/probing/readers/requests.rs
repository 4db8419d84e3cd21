//! Starts and ends workers, and chooses what each is asked next.

use std::time::Duration;

use telemetry_types::lines::Op;

use super::gpu::{Place, ScheduledGpu};
use super::worker::Worker;
use super::{Order, Schedule};

/// How long GPUs that take turns may wait for the shared worker. A reading counts for 10 s.
const LONGEST_REQUEST: Duration = Duration::from_secs(4);
/// A GPU then keeps its own worker for this long, and twice as long each further time.
const FIRST_TIME_ALONE: Duration = Duration::from_secs(30);
const LONGEST_TIME_ALONE: Duration = Duration::from_secs(3600);
const MAX_GPUS_ALONE: usize = 16;
/// NVIDIA's library takes 15 MiB in each process.
const MAX_TRIALS: usize = 2;
/// Children that are stuck in the kernel must not pile up. With this many dying, failing GPUs aren't retried.
const DYING_TO_STOP_TRIALS: usize = 4;
/// With this many, nothing is started.
const DYING_TO_STOP_ALL: usize = 8;

impl Schedule {
    /// When the GPUs that the shared worker hasn't answered by then get workers of their own.
    pub(super) fn shared_worker_is_late_at(&self) -> Option<Duration> {
        let oldest = self.shared_worker().filter(|worker| !worker.has_threads)?.unanswered.front()?;
        let would_help = self.gpus.len() > 1 && self.room_for_gpus_alone() > 0;
        if oldest.op == Op::List || !would_help {
            return None;
        }
        Some(oldest.asked_at + LONGEST_REQUEST)
    }

    fn room_for_gpus_alone(&self) -> usize {
        MAX_GPUS_ALONE - self.gpus.values().filter(|gpu| matches!(gpu.place, Place::Alone { .. })).count()
    }

    pub(super) fn move_late_gpus(&mut self, now: Duration) {
        for gpu in self.gpus.values_mut().filter(|gpu| !gpu.is_asked) {
            if matches!(gpu.place, Place::Alone { until } if now >= until) {
                gpu.place = Place::Shared;
            }
        }
        if self.shared_worker_is_late_at().is_none_or(|time| now < time) {
            return;
        }
        let room = self.room_for_gpus_alone();
        let late = self.gpus.values_mut().filter(|gpu| gpu.place == Place::Shared && gpu.is_asked);
        for gpu in late.take(room) {
            gpu.times_alone += 1;
            let time_alone = FIRST_TIME_ALONE.saturating_mul(2_u32.saturating_pow(gpu.times_alone - 1));
            gpu.place = Place::Alone { until: now + time_alone.min(LONGEST_TIME_ALONE) };
        }
        // It would go on with its request.
        self.kill_where(Worker::is_shared);
    }

    pub(super) fn make_requests(&mut self, now: Duration) {
        for index in 0..self.workers.len() {
            while let Some((op, keys)) = self.next_request(now, &self.workers[index]) {
                self.ask(now, index, op, keys);
            }
        }
    }

    fn next_request(&self, now: Duration, worker: &Worker) -> Option<(Op, Vec<String>)> {
        if !worker.takes_requests() {
            return None;
        }
        if let Some(key) = &worker.own_gpu {
            let gpu = self.gpus.get(key).filter(|gpu| gpu.place != Place::Shared)?;
            return Some((gpu.next_op(now)?, vec![key.clone()]));
        }
        if now >= self.list_due {
            return Some((Op::List, Vec::new()));
        }
        let shared = || self.gpus.iter().filter(|(_, gpu)| gpu.place == Place::Shared);
        for op in [Op::Describe, Op::Read] {
            let due = shared().filter(|(_, gpu)| gpu.next_op(now) == Some(op));
            let keys: Vec<_> = due.map(|(key, _)| key.clone()).collect();
            if !keys.is_empty() {
                return Some((op, keys));
            }
        }
        None
    }

    fn ask(&mut self, now: Duration, index: usize, op: Op, keys: Vec<String>) {
        for key in &keys {
            if let Some(gpu) = self.gpus.get_mut(key) {
                gpu.is_asked = true;
            }
        }
        let worker = &mut self.workers[index];
        self.orders.push(Order::Ask(worker.id, worker.ask(now, op, keys)));
    }

    pub(super) fn kill_unneeded_workers(&mut self) {
        let is_kept = |worker: &Worker| match &worker.own_gpu {
            None => self.keeps_shared_worker(),
            Some(key) => self.gpus.get(key).is_some_and(keeps_its_own_worker),
        };
        let unneeded = self.workers.iter().filter(|worker| worker.is_idle() && !is_kept(worker));
        let ids: Vec<_> = unneeded.map(|worker| worker.id).collect();
        self.kill_where(|worker| ids.contains(&worker.id));
    }

    pub(super) fn start_workers(&mut self, now: Duration, dying: usize) {
        if dying >= DYING_TO_STOP_ALL || !self.spawning.allows(now) {
            return;
        }
        if self.shared_worker().is_none() && self.has_shared_work(now) {
            self.spawn(now, None);
        }
        for key in self.gpus_awaiting_own_worker(now) {
            let may_start_trial = dying < DYING_TO_STOP_TRIALS && self.trials() < MAX_TRIALS;
            if self.gpus[&key].place != Place::OnTrial || may_start_trial {
                self.spawn(now, Some(key));
            }
        }
    }

    fn has_shared_work(&self, now: Duration) -> bool {
        now >= self.list_due || self.gpus.values().any(|gpu| gpu.place == Place::Shared && gpu.next_op(now).is_some())
    }

    /// The one that has waited longest comes first.
    fn gpus_awaiting_own_worker(&self, now: Duration) -> Vec<String> {
        let has_worker = |key: &String| self.workers.iter().any(|worker| worker.own_gpu.as_ref() == Some(key));
        let mut waiting: Vec<_> = self.gpus.iter().filter(|(_, gpu)| gpu.place != Place::Shared).collect();
        waiting.retain(|(key, gpu)| gpu.next_op(now).is_some() && !has_worker(key));
        waiting.sort_by_key(|(_, gpu)| gpu.due);
        waiting.into_iter().map(|(key, _)| key.clone()).collect()
    }

    fn trials(&self) -> usize {
        let own_gpus = self.workers.iter().filter_map(|worker| self.gpus.get(worker.own_gpu.as_ref()?));
        own_gpus.filter(|gpu| gpu.place == Place::OnTrial).count()
    }

    fn spawn(&mut self, now: Duration, own_gpu: Option<String>) {
        self.last_id += 1;
        self.workers.push(Worker::new(self.last_id, own_gpu, self.has_threads));
        self.orders.push(Order::Spawn(self.last_id));
        self.ask(now, self.workers.len() - 1, Op::List, Vec::new());
    }
}

fn keeps_its_own_worker(gpu: &ScheduledGpu) -> bool {
    matches!(gpu.place, Place::Alone { .. }) && gpu.keeps_a_worker()
}
