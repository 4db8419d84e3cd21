//! Chooses what each idle worker is asked next.

use std::time::Duration;

use telemetry_types::lines::Op;

use super::gpu::ScheduledGpu;
use super::worker::{Job, OPEN_TIMEOUT, Question, Role, SLOW_ENOUGH_FOR_A_THREAD, Worker};
use super::{Order, Schedule};

/// How much expected work goes into a request whose GPUs are done in turn.
const REQUEST_BUDGET: Duration = Duration::from_millis(500);
/// Each of them takes a thread.
const MAX_GPUS_AT_ONCE: usize = 64;

/// A GPU that a worker could be asked about now.
struct Candidate<'a> {
    key: &'a str,
    gpu: &'a ScheduledGpu,
    op: Op,
    is_open: bool,
}

impl Schedule {
    pub(super) fn make_requests(&mut self, now: Duration) {
        for index in 0..self.workers.len() {
            if let Some(job) = self.next_job(now, &self.workers[index]) {
                self.ask(index, job);
            }
        }
    }

    pub(super) fn ask(&mut self, index: usize, job: Job) {
        for key in job.unanswered() {
            if let Some(gpu) = self.gpus.get_mut(key) {
                gpu.is_asked = true;
            }
        }
        let worker = &mut self.workers[index];
        self.orders.push(Order::Ask(worker.id, job.request()));
        worker.job = Some(job);
    }

    fn next_job(&self, now: Duration, worker: &Worker) -> Option<Job> {
        if worker.job.is_some() {
            return None;
        }
        if worker.role == Role::Regular && now >= self.list_due {
            return Some(Job::list(now));
        }
        let mut candidates = self.candidates(now, worker);
        let op = candidates.first()?.op;
        candidates.retain(|candidate| candidate.op == op);

        let in_turn = if worker.role == Role::Trial { 1 } else { self.count_within_budget(&candidates) };
        let at_once = worker.role == Role::Regular && self.is_worth_threads(now, &candidates);
        if at_once {
            candidates.retain(|candidate| candidate.gpu.suspected_in != Some(op));
            candidates.truncate(MAX_GPUS_AT_ONCE);
        } else {
            candidates.truncate(in_turn);
        }
        let questions = candidates.iter().map(|candidate| self.question(worker, candidate)).collect();
        Some(Job::new(now, op, questions, at_once))
    }

    /// The most urgent first.
    fn candidates(&self, now: Duration, worker: &Worker) -> Vec<Candidate<'_>> {
        let mut candidates = Vec::new();
        for (key, gpu) in &self.gpus {
            let is_its_gpu = match worker.role {
                Role::Regular => gpu.worker == Some(worker.id),
                Role::Trial => gpu.is_isolated,
            };
            let is_open = worker.has_opened(key);
            let op = gpu.next_op(now, is_open, now >= worker.describe_again_after);
            if let Some(op) = op.filter(|_| is_its_gpu) {
                candidates.push(Candidate { key, gpu, op, is_open });
            }
        }
        match worker.role {
            Role::Regular => candidates.sort_by_key(|candidate| (candidate.gpu.due, candidate.op == Op::Read)),
            // A trial finishes with the GPU that it has opened before it risks another.
            Role::Trial => candidates.sort_by_key(|candidate| (!candidate.is_open, candidate.gpu.due)),
        }
        candidates
    }

    /// `None` if neither this GPU nor any other has been timed.
    fn expected_time(&self, candidate: &Candidate) -> Option<Duration> {
        let gpu = candidate.gpu;
        let open_time = gpu.open_time.or(self.latest_open_time);
        let read_time = gpu.read_time().or(self.latest_read_time);
        match candidate.op {
            Op::Read if candidate.is_open => read_time,
            Op::Read => read_time.max(open_time),
            _ if candidate.is_open => gpu.describe_time.or(open_time),
            _ => open_time,
        }
    }

    /// At least 1.
    fn count_within_budget(&self, candidates: &[Candidate]) -> usize {
        let mut total = Duration::ZERO;
        for (count, candidate) in candidates.iter().enumerate() {
            total += self.expected_time(candidate).unwrap_or(REQUEST_BUDGET).max(candidate.gpu.assumed_time);
            if total > REQUEST_BUDGET {
                return count.max(1);
            }
        }
        candidates.len()
    }

    /// Only GPUs that are known to be slow are: in turn, a hang or crash is easier to blame.
    fn is_worth_threads(&self, now: Duration, candidates: &[Candidate]) -> bool {
        let is_suspected = |candidate: &Candidate| candidate.gpu.suspected_in == Some(candidate.op);
        if !self.uses_threads(now) || candidates.len() < 2 || is_suspected(&candidates[0]) {
            return false;
        }
        let mut total = Duration::ZERO;
        for candidate in candidates {
            let time = self.expected_time(candidate).unwrap_or_default().max(candidate.gpu.assumed_time);
            if time >= SLOW_ENOUGH_FOR_A_THREAD {
                total += time;
            }
        }
        total > REQUEST_BUDGET
    }

    fn question(&self, worker: &Worker, candidate: &Candidate) -> Question {
        Question {
            key: candidate.key.to_owned(),
            expected_time: self.expected_time(candidate).unwrap_or_default(),
            time_to_open: time_to_open(worker, candidate),
        }
    }
}

fn time_to_open(worker: &Worker, candidate: &Candidate) -> Duration {
    if candidate.is_open {
        return Duration::ZERO;
    }
    match candidate.gpu.open_time {
        // A GPU that hangs must not pass for one that is slow to open. If it has become slow, its trial will show that.
        Some(time) if worker.role == Role::Regular => Duration::from_secs((2 * time).as_secs()),
        _ => OPEN_TIMEOUT,
    }
}
