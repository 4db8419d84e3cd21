//! Acts on what comes of a request: an answer, an error, or a child that hangs or dies.

use std::time::Duration;

use telemetry_types::Reading;
use telemetry_types::lines::Op;

use super::Schedule;
use super::gpu::{Place, ScheduledGpu};
use super::worker::{Question, Worker, WorkerId};
use crate::agent::probing::timing::{LONGEST_RETRY, next_second, retry_delay, whole_seconds_after};

const LIST_INTERVAL: Duration = Duration::from_secs(15);
/// A GPU that answers with an error harms nobody, so it gets this many tries among the others.
const ERRORS_BEFORE_A_TRIAL: u32 = 3;
const SLOW_ANSWER: Duration = Duration::from_secs(1);
const SLOW_DESCRIBE_INTERVAL: Duration = Duration::from_secs(120);
/// Some GPUs never give their load, and aren't worth a new child more often than this.
const LONGEST_REPLACEMENT_DELAY: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Answered,
    Error,
    /// The child hung, died or broke the rules.
    Fault,
}

impl Schedule {
    /// Says whether `keys`, which are sorted, differ from the last list.
    pub fn listed(&mut self, now: Duration, id: WorkerId, keys: &[String]) -> bool {
        let Some(worker) = self.workers.iter_mut().find(|worker| worker.id == id) else { return false };
        worker.answered(now, None);
        worker.has_loaded = true;
        self.has_tried_to_list = true;

        let has_changed = !self.gpus.keys().eq(keys);
        if has_changed {
            // A key may be a mere index, so nothing that is known under the old list holds, in us or in a child.
            worker.own_gpu = None;
            worker.open_gpus.clear();
            self.kill_where(|worker| worker.id != id || !worker.is_idle());
            self.gpus = keys.iter().map(|key| (key.clone(), ScheduledGpu::new(now))).collect();
        }
        if has_changed || now >= self.list_due {
            for gpu in self.gpus.values_mut().filter(|gpu| now >= gpu.describe_again_after) {
                gpu.is_describe_due = true;
            }
            let interval = if self.keeps_shared_worker() { LIST_INTERVAL } else { LONGEST_RETRY };
            self.list_due = whole_seconds_after(now, interval);
        }
        has_changed
    }

    /// The worker failed to list, or misbehaved while it owed nothing.
    pub fn failed_without_a_gpu(&mut self, now: Duration, id: WorkerId) {
        self.kill_where(|worker| worker.id == id);
        self.spawning.record_failure(now, LONGEST_RETRY);
        self.has_tried_to_list = true;
        if !self.has_loaded_worker() {
            self.restart();
            self.gpus.clear();
            self.list_due = now;
        }
    }

    /// The shared worker died while it worked on several GPUs at once. Their trials will show which is to blame.
    pub fn failed_on_several_gpus(&mut self) {
        for gpu in self.gpus.values_mut().filter(|gpu| gpu.place == Place::Shared && gpu.is_asked) {
            gpu.place = Place::OnTrial;
        }
        self.kill_where(Worker::is_shared);
    }

    /// Ends the worker's question about one GPU, and gives that question.
    pub fn finished_gpu(&mut self, now: Duration, id: WorkerId, key: &str, outcome: Outcome) -> Option<Question> {
        let worker = self.workers.iter_mut().find(|worker| worker.id == id)?;
        let question = worker.answered(now, Some(key))?;
        if outcome == Outcome::Answered && !worker.open_gpus.contains_key(key) {
            worker.open_gpus.insert(key.to_owned(), Default::default());
            self.has_slow_opens |= now - question.asked_at >= SLOW_ANSWER;
        }

        let gpu = self.gpus.get_mut(key)?;
        gpu.is_asked = false;
        if outcome == Outcome::Answered {
            record_success(gpu, now, &question);
            self.end_failures(id, key, question.op);
        } else {
            record_failure(gpu, now, &question, outcome);
        }
        if outcome == Outcome::Fault {
            self.kill_where(|worker| worker.id == id);
            self.clear_suspects();
        }
        Some(question)
    }

    /// Replaces the worker, with backoff, if its readings of this GPU keep lacking a field.
    pub fn check_fields(&mut self, now: Duration, id: WorkerId, key: &str, reading: &Reading) {
        let Some(worker) = self.workers.iter_mut().find(|worker| worker.id == id) else { return };
        let Some(fields) = worker.open_gpus.get_mut(key) else { return };
        fields.record(reading);
        if fields.calls_for_a_new_child() && self.replacing.allows(now) {
            self.kill_where(|worker| worker.id == id);
            self.replacing.record_failure(now, LONGEST_REPLACEMENT_DELAY);
        }
    }

    /// A GPU has taken the blame, so those that were only at work beside it need no trial.
    fn clear_suspects(&mut self) {
        for gpu in self.gpus.values_mut() {
            if gpu.place == Place::OnTrial && gpu.failures == 0 && !gpu.is_asked {
                gpu.place = Place::Shared;
            }
        }
    }

    fn end_failures(&mut self, id: WorkerId, key: &str, succeeded: Op) {
        let Some(gpu) = self.gpus.get_mut(key) else { return };
        // A GPU that fails to be read may still describe itself, so only a reading proves that one well.
        let awaits_a_reading = gpu.failed_op != Some(Op::Describe) && gpu.interest.read;
        if succeeded != Op::Read && awaits_a_reading {
            return;
        }
        let had_errors = gpu.has_answered_with_error;
        gpu.failures = 0;
        gpu.failed_op = None;
        gpu.has_answered_with_error = false;
        if gpu.place != Place::OnTrial {
            return;
        }
        gpu.place = Place::Shared;
        if had_errors {
            // It may hold the stale driver state that made the GPU fail.
            self.kill_where(Worker::is_shared);
        }
        if self.shared_worker().is_none()
            && let Some(worker) = self.workers.iter_mut().find(|worker| worker.id == id)
        {
            worker.own_gpu = None;
        }
    }
}

fn record_success(gpu: &mut ScheduledGpu, now: Duration, question: &Question) {
    if question.op == Op::Read {
        gpu.has_been_read = true;
        gpu.due = next_second(question.asked_at);
        return;
    }
    gpu.awaits_interest |= !gpu.is_described;
    gpu.is_described = true;
    gpu.is_describe_due = false;
    if now - question.asked_at >= SLOW_ANSWER {
        gpu.describe_again_after = now + SLOW_DESCRIBE_INTERVAL;
    }
}

fn record_failure(gpu: &mut ScheduledGpu, now: Duration, question: &Question, outcome: Outcome) {
    gpu.failures += 1;
    gpu.has_answered_with_error |= outcome == Outcome::Error;
    if gpu.failed_op != Some(Op::Read) {
        gpu.failed_op = Some(question.op);
    }
    gpu.due = next_second(now);
    if outcome == Outcome::Fault || gpu.failures >= ERRORS_BEFORE_A_TRIAL {
        gpu.place = Place::OnTrial;
        // Opening it with a description keeps the timeout of its read short.
        gpu.is_describe_due = true;
        // Counted from the request, so that waiting for a hang doesn't add to it.
        let delay = retry_delay(gpu.failures, LONGEST_RETRY);
        gpu.due = gpu.due.max(whole_seconds_after(question.asked_at, delay));
    }
}
