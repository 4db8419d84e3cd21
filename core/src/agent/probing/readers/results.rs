//! Acts on what comes of a request: an answer, an error, or a child that hangs or dies.

use std::time::Duration;

use telemetry_types::Reading;
use telemetry_types::lines::Op;

use super::Schedule;
use super::gpu::ScheduledGpu;
use super::worker::{Role, WorkerId};
use crate::agent::probing::timing::{LONGEST_RETRY, next_second, retry_delay, whole_seconds_after};

const LIST_INTERVAL: Duration = Duration::from_secs(15);
/// A GPU that answers with an error harms nobody, so it gets this many tries among the others.
const ERRORS_BEFORE_ISOLATION: u32 = 3;
/// A worker spends at most a tenth of its time on describing GPUs again.
const DESCRIBE_PAUSE_FACTOR: u32 = 10;
const LONGEST_DESCRIBE_PAUSE: Duration = Duration::from_secs(30);
/// Some GPUs never give their load, and aren't worth a new child more often than this.
const LONGEST_REPLACEMENT_DELAY: Duration = Duration::from_secs(120);
const THREADS_RETRY_DELAY: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Answered,
    Error,
    /// The child hung, died or broke the rules.
    Fault,
}

/// One GPU's part of a request, once it is over.
struct Attempt {
    op: Op,
    asked_at: Duration,
    took: Duration,
    /// The worker hadn't answered about this GPU before.
    was_opening: bool,
}

impl Schedule {
    /// Says whether `keys`, which are sorted, differ from the last list.
    pub fn listed(&mut self, now: Duration, id: WorkerId, keys: &[String]) -> bool {
        let has_changed = !self.gpus.keys().eq(keys);
        if has_changed {
            // A key may be a mere index, so nothing that is known under the old list holds, in us or in a child.
            self.kill_where(|worker| worker.id != id);
            self.gpus = keys.iter().map(|key| (key.clone(), ScheduledGpu::new(now))).collect();
        }
        if has_changed || now >= self.list_due {
            for gpu in self.gpus.values_mut() {
                gpu.is_describe_due = true;
            }
            let interval = if self.needs_a_worker() { LIST_INTERVAL } else { LONGEST_RETRY };
            self.list_due = whole_seconds_after(now, interval);
        }
        self.has_tried_to_list = true;
        if let Some(worker) = self.workers.iter_mut().find(|worker| worker.id == id) {
            worker.job = None;
            worker.has_loaded = true;
            if has_changed {
                worker.role = Role::Regular;
                worker.open_gpus.clear();
            }
        }
        has_changed
    }

    /// The worker failed to list, or misbehaved while it owed nothing.
    pub fn failed_without_a_gpu(&mut self, now: Duration, id: WorkerId) {
        self.kill_where(|worker| worker.id == id);
        self.spawning.record_failure(now, LONGEST_RETRY);
        self.has_tried_to_list = true;
        if !self.has_loaded_worker() {
            self.gpus.clear();
            self.list_due = now;
        }
    }

    /// The worker hung or died while it worked on several GPUs at once.
    pub fn failed_on_several_gpus(&mut self, id: WorkerId) {
        let job = self.workers.iter().find(|worker| worker.id == id).and_then(|worker| worker.job.as_ref());
        if let Some(job) = job {
            for key in job.unanswered() {
                if let Some(gpu) = self.gpus.get_mut(key) {
                    gpu.suspected_in = Some(job.op);
                }
            }
        }
        self.kill_where(|worker| worker.id == id);
    }

    /// Ends one GPU's part of the worker's job. Gives how long the whole job took, if that ends it.
    pub fn finished_gpu(&mut self, now: Duration, id: WorkerId, key: &str, outcome: Outcome) -> Option<Duration> {
        let worker = self.workers.iter_mut().find(|worker| worker.id == id)?;
        let was_opening = !worker.has_opened(key);
        let job = worker.job.as_mut()?;
        let attempt = Attempt { op: job.op, asked_at: job.asked_at, took: job.answered(now, key), was_opening };
        let job_time = worker.job.take_if(|job| job.is_done()).map(|job| now - job.asked_at);
        if attempt.op == Op::Describe {
            worker.describe_again_after = now + LONGEST_DESCRIBE_PAUSE.min(DESCRIBE_PAUSE_FACTOR * attempt.took);
        }
        if outcome == Outcome::Answered && was_opening {
            worker.open_gpus.insert(key.to_owned(), Default::default());
        }

        if outcome == Outcome::Answered {
            self.record_success(key, &attempt);
            self.end_failures(id, key, attempt.op);
        } else {
            self.record_failure(now, key, &attempt, outcome);
        }
        if outcome == Outcome::Fault {
            self.kill_where(|worker| worker.id == id);
            for gpu in self.gpus.values_mut() {
                gpu.suspected_in = None;
            }
        }
        job_time
    }

    /// Replaces the worker, with backoff, if its readings of this GPU keep lacking a field.
    pub fn check_fields(&mut self, now: Duration, id: WorkerId, key: &str, reading: &Reading) {
        let Some(worker) = self.workers.iter_mut().find(|worker| worker.id == id) else { return };
        let Some(fields) = worker.open_gpus.get_mut(key) else { return };
        fields.record(reading);
        if fields.calls_for_a_new_child() && !worker.is_retiring && self.replacing.allows(now) {
            worker.is_retiring = true;
            self.replacing.record_failure(now, LONGEST_REPLACEMENT_DELAY);
        }
    }

    /// Goes back to reading in turn if GPUs that were to be read at once are answered one after the other: the child
    /// can't start threads, or the driver serves one at a time. Call it after each answer.
    pub fn check_threads(&mut self, now: Duration, id: WorkerId, timeout: Duration) {
        let Some(job) = self.job(id) else { return };
        let is_reading_at_once = job.at_once && job.op == Op::Read && job.unanswered().count() > 1;
        if is_reading_at_once && job.is_answered_in_turn(timeout) {
            self.no_threads_until = now + THREADS_RETRY_DELAY;
            self.kill_where(|worker| worker.id == id);
            // These include the wait for the GPUs before.
            self.latest_open_time = None;
            self.latest_read_time = None;
            for gpu in self.gpus.values_mut() {
                gpu.open_time = None;
                gpu.read_times.clear();
            }
        }
    }

    fn record_success(&mut self, key: &str, attempt: &Attempt) {
        let Some(gpu) = self.gpus.get_mut(key) else { return };
        gpu.is_asked = false;
        if gpu.suspected_in == Some(attempt.op) {
            gpu.suspected_in = None;
        }
        if attempt.was_opening {
            gpu.open_time = gpu.open_time.max(Some(attempt.took));
            self.latest_open_time = Some(attempt.took);
        } else if attempt.op == Op::Read {
            gpu.record_read_time(attempt.took);
            self.latest_read_time = Some(attempt.took);
        } else {
            gpu.describe_time = Some(attempt.took);
        }
        if attempt.op == Op::Read {
            gpu.has_been_read = true;
            gpu.due = next_second(attempt.asked_at);
        } else {
            gpu.awaits_interest |= !gpu.is_described;
            gpu.is_described = true;
            gpu.is_describe_due = false;
        }
    }

    /// A GPU that fails to be read may still describe itself, so only a reading proves that one well.
    fn end_failures(&mut self, id: WorkerId, key: &str, succeeded: Op) {
        let Some(gpu) = self.gpus.get_mut(key) else { return };
        if gpu.failed_op.is_none() || gpu.failed_op == Some(Op::Read) && succeeded != Op::Read {
            return;
        }
        // The older workers may hold the stale driver state that made the GPU fail.
        let replaces_others = gpu.is_isolated && gpu.has_answered_with_error;
        gpu.failures = 0;
        gpu.failed_op = None;
        gpu.has_answered_with_error = false;
        gpu.is_isolated = false;
        gpu.worker = Some(id);
        for worker in &mut self.workers {
            if worker.id == id {
                worker.role = Role::Regular;
            } else if replaces_others && worker.role == Role::Regular {
                worker.is_retiring = true;
            }
        }
    }

    fn record_failure(&mut self, now: Duration, key: &str, attempt: &Attempt, outcome: Outcome) {
        let Some(gpu) = self.gpus.get_mut(key) else { return };
        gpu.is_asked = false;
        gpu.suspected_in = None;
        gpu.failures += 1;
        gpu.has_answered_with_error |= outcome == Outcome::Error;
        if gpu.failed_op != Some(Op::Read) {
            gpu.failed_op = Some(attempt.op);
        }
        if outcome == Outcome::Fault || gpu.failures >= ERRORS_BEFORE_ISOLATION {
            gpu.is_isolated = true;
        }
        gpu.due = next_second(now);
        if gpu.is_isolated {
            // Counted from the request, so that waiting for a hang doesn't add to it.
            let delay = retry_delay(gpu.failures, LONGEST_RETRY);
            gpu.due = gpu.due.max(whole_seconds_after(attempt.asked_at, delay));
        }
    }
}
