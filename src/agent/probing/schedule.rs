//! Which of one back end's children asks about which card, and when. Pure.
//!
//! One child serves every card while they are quick. More are started while cards have to wait, and a card that
//! keeps failing is tried in a fresh child of its own, where it can hang or crash at no cost to the rest.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use telemetry_backends::lines::{Op, Request};

use super::prober::next_second;
use crate::agent::cards::Interest;

pub const LOAD_TIMEOUT: Duration = Duration::from_secs(60);
const LIST_INTERVAL: Duration = Duration::from_secs(15);
/// For what takes a new process each time. With a tick and a listing on top, it stays under 30 s.
const LONGEST_RETRY: Duration = Duration::from_secs(25);
/// How much expected work goes into one request.
const BATCH_BUDGET: Duration = Duration::from_millis(500);
/// After this long, the cards that wait behind a slow one move to another child.
const BATCH_PATIENCE: Duration = Duration::from_millis(1500);
const WAITING_PATIENCE: Duration = Duration::from_secs(1);
const SPARE_WORKER_LIFE: Duration = Duration::from_secs(10);
const FAULT_MEMORY: Duration = Duration::from_secs(60);
/// A card that answers with an error harms nobody, so it gets this many tries among the others.
const TRIES_IN_COMPANY: u32 = 3;
const MAX_WORKERS: usize = 16;
const MAX_TRIALS: usize = 2;
/// With this many children stuck in the kernel, failed cards aren't retried; with twice as many, nothing is started.
const MAX_UNKILLABLE: usize = 4;

pub type WorkerId = u64;

#[derive(Debug, PartialEq)]
pub enum Order {
    Spawn(WorkerId),
    Ask(WorkerId, Request),
    Kill(WorkerId),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Answered,
    Error,
    /// The child hung, died or broke the rules.
    Fault,
}

#[derive(Default)]
struct Turn {
    interest: Interest,
    described: bool,
    describe_due: bool,
    read_once: bool,
    due: Duration,
    taken: bool,
    cost: Option<Duration>,
    strikes: u32,
    failed_op: Option<Op>,
    apart: bool,
}

impl Turn {
    fn wants(&self, now: Duration) -> Option<Op> {
        let describe = self.describe_due && self.interest.describe;
        match () {
            () if self.taken => None,
            () if describe && (self.strikes == 0 || now >= self.due) => Some(Op::Describe),
            () => (self.interest.read && self.described && now >= self.due).then_some(Op::Read),
        }
    }
}

struct Job {
    op: Op,
    cards: VecDeque<String>,
    asked: Duration,
}

struct Worker {
    id: WorkerId,
    job: Option<Job>,
    /// When it last answered or was asked.
    since: Duration,
    loaded: bool,
    trial: bool,
    /// It is killed once the card that it is on has answered.
    retiring: bool,
}

#[derive(Default)]
pub struct Schedule {
    workers: Vec<Worker>,
    next_id: WorkerId,
    turns: BTreeMap<String, Turn>,
    listed_once: bool,
    list_due: Duration,
    /// Stands in for the cost of a card that hasn't been timed.
    latest_cost: Option<Duration>,
    /// Faults that no card is to blame for hold back the next child.
    faults: u32,
    spawn_after: Duration,
    grown_at: Duration,
    orders: Vec<Order>,
}

fn retry_delay(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(5)).min(LONGEST_RETRY)
}

/// Deadlines sit on whole seconds, to share the wake-up that the readings need anyway.
fn after(now: Duration, delay: Duration) -> Duration {
    Duration::from_secs(now.as_secs()) + delay
}

impl Schedule {
    pub fn set_interests(&mut self, interests: impl Iterator<Item = Interest>) {
        self.turns.values_mut().zip(interests).for_each(|(turn, interest)| turn.interest = interest);
    }

    /// The request, and the card, that `id`'s next line must answer; `Some(None)` where it owes none.
    pub fn expected(&self, id: WorkerId) -> Option<Option<(Op, Option<&str>)>> {
        let job = self.workers.iter().find(|worker| worker.id == id)?.job.as_ref();
        Some(job.map(|job| (job.op, job.cards.front().map(String::as_str))))
    }

    /// Each busy child, and when its next line is due.
    pub fn deadlines(&self, timeout: Duration) -> impl Iterator<Item = (WorkerId, Duration)> {
        let allowed = move |job: &Job| if job.op == Op::List { LOAD_TIMEOUT } else { timeout };
        self.workers.iter().filter_map(move |worker| Some((worker.id, worker.since + allowed(worker.job.as_ref()?))))
    }

    pub fn has_loaded_worker(&self) -> bool {
        self.workers.iter().any(|worker| worker.loaded)
    }

    /// Whether a card has been neither described nor found failing. Ids can't be given before all have.
    pub fn is_describing(&self) -> bool {
        self.turns.values().any(|turn| !turn.described && turn.strikes == 0)
    }

    /// Whether every card has been listed, described and read once, or has failed to be.
    pub fn has_had_its_say(&self) -> bool {
        let done = |turn: &Turn| turn.strikes > 0 || turn.described && (turn.read_once || !turn.interest.read);
        self.listed_once && self.turns.values().all(done)
    }

    /// Says whether `keys`, which are sorted, differ from the last list.
    pub fn listed(&mut self, now: Duration, id: WorkerId, keys: &[String]) -> bool {
        let changed = !self.turns.keys().eq(keys);
        if changed {
            // A key may be a mere index, so nothing that is known under the old list holds, in us or in a child.
            self.kill_where(|worker| worker.id != id);
            let interest = Interest { describe: true, read: false };
            self.turns.clear();
            self.turns.extend(keys.iter().map(|key| (key.clone(), Turn { interest, due: now, ..Turn::default() })));
        }
        if changed || now >= self.list_due {
            self.turns.values_mut().for_each(|turn| turn.describe_due = true);
            let keeps_child = changed || self.keeps_child();
            self.list_due = after(now, if keeps_child && !keys.is_empty() { LIST_INTERVAL } else { LONGEST_RETRY });
        }
        self.listed_once = true;
        if let Some(worker) = self.workers.iter_mut().find(|worker| worker.id == id) {
            (worker.job, worker.since, worker.loaded) = (None, now, true);
            worker.trial &= !changed;
        }
        changed
    }

    /// `id` failed to list, or misbehaved while it owed nothing.
    pub fn failed_blameless(&mut self, now: Duration, id: WorkerId) {
        self.kill_where(|worker| worker.id == id);
        self.faults = if now > self.spawn_after + FAULT_MEMORY { 1 } else { self.faults + 1 };
        self.spawn_after = next_second(now) + retry_delay(self.faults) - Duration::from_secs(1);
        self.listed_once = true;
        if !self.has_loaded_worker() {
            (self.turns, self.list_due) = (BTreeMap::new(), now);
        }
    }

    /// Settles the card that `id` is on. Gives how long the request took, if that ends it.
    pub fn finished_card(&mut self, now: Duration, id: WorkerId, outcome: Outcome) -> Option<Duration> {
        let worker = self.workers.iter_mut().find(|worker| worker.id == id)?;
        let job = worker.job.as_mut()?;
        let (op, asked, turn) = (job.op, job.asked, self.turns.get_mut(&job.cards.pop_front()?)?);
        let took = worker.job.take_if(|job| job.cards.is_empty()).map(|_| now - asked);
        let cost = now - std::mem::replace(&mut worker.since, now);
        turn.taken = false;
        let mut healed = false;
        if outcome == Outcome::Answered {
            if op == Op::Read {
                (turn.read_once, turn.due, turn.cost) = (true, next_second(asked), Some(cost));
            } else {
                (turn.described, turn.describe_due) = (true, false);
            }
            self.latest_cost = Some(cost);
            if turn.failed_op.take_if(|failed| op == Op::Read || *failed == op).is_some() {
                (healed, turn.strikes, turn.apart) = (worker.trial, 0, false);
            }
        } else {
            (turn.strikes, turn.cost) = (turn.strikes + 1, None);
            turn.failed_op = turn.failed_op.filter(|failed| *failed == Op::Read).or(Some(op));
            turn.apart |= outcome == Outcome::Fault || turn.strikes >= TRIES_IN_COMPANY;
            turn.due = after(now, retry_delay(if turn.apart { turn.strikes } else { 1 }));
        }
        if healed {
            // The older children may hold the stale driver state that made the card fail.
            worker.trial = false;
            self.workers
                .iter_mut()
                .filter(|other| other.id != id && !other.trial)
                .for_each(|other| other.retiring = true);
        }
        if outcome == Outcome::Fault {
            self.kill_where(|worker| worker.id == id);
        }
        took
    }

    /// Kills every child, so that none holds a card that has been released.
    pub fn restart(&mut self) {
        self.kill_where(|_| true);
    }

    /// Kills every child and forgets the cards.
    pub fn stop(&mut self) -> Vec<Order> {
        self.restart();
        let orders = std::mem::take(&mut self.orders);
        *self = Self { next_id: self.next_id, ..Self::default() };
        orders
    }

    pub fn orders(&mut self, now: Duration, unkillable: usize) -> Vec<Order> {
        self.relieve_slow_workers(now);
        self.kill_where(|worker| worker.retiring && worker.job.is_none());
        for index in 0..self.workers.len() {
            if self.workers[index].job.is_none() {
                self.employ(now, index);
            }
        }
        let keeps_child = self.keeps_child();
        let first_regular =
            self.workers.iter().find(|worker| !worker.trial && !worker.retiring).map(|worker| worker.id);
        let kept = |worker: &Worker| {
            keeps_child && !worker.trial && (Some(worker.id) == first_regular || now < worker.since + SPARE_WORKER_LIFE)
        };
        self.kill_where(|worker| worker.job.is_none() && !kept(worker));
        if now >= self.spawn_after {
            self.hire(now, unkillable);
        }
        std::mem::take(&mut self.orders)
    }

    fn keeps_child(&self) -> bool {
        self.is_describing() || self.turns.values().any(|turn| turn.interest.read && !turn.apart)
    }

    fn relieve_slow_workers(&mut self, now: Duration) {
        for worker in &mut self.workers {
            let Some(job) = worker.job.as_mut().filter(|job| job.cards.len() > 1 && now >= job.asked + BATCH_PATIENCE)
            else {
                continue;
            };
            for key in job.cards.drain(1..) {
                self.turns.entry(key).and_modify(|turn| (turn.taken, turn.cost) = (false, None));
            }
            (worker.retiring, self.latest_cost) = (true, None);
        }
    }

    fn employ(&mut self, now: Duration, index: usize) {
        let trial = self.workers[index].trial;
        if !trial && now >= self.list_due {
            return self.ask(now, index, Op::List, Vec::new());
        }
        let wanting = self.turns.iter_mut().filter(|(_, turn)| turn.apart == trial);
        let mut wanting: Vec<_> = wanting.filter_map(|(key, turn)| Some((turn.wants(now)?, key, turn))).collect();
        // Whoever has waited longest goes first.
        wanting.sort_unstable_by_key(|(op, key, turn)| (turn.due, *op != Op::Describe, *key));
        let Some(op) = wanting.first().map(|(op, ..)| *op) else { return };
        let (mut cards, mut expected) = (Vec::new(), Duration::ZERO);
        for (_, key, turn) in wanting.into_iter().filter(|(wanted, ..)| *wanted == op) {
            expected += turn.cost.or(self.latest_cost).unwrap_or(BATCH_BUDGET);
            if !cards.is_empty() && (trial || expected > BATCH_BUDGET) {
                break;
            }
            turn.taken = true;
            cards.push(key.clone());
        }
        self.ask(now, index, op, cards);
    }

    fn ask(&mut self, now: Duration, index: usize, op: Op, cards: Vec<String>) {
        let worker = &mut self.workers[index];
        (worker.job, worker.since) = (Some(Job { op, cards: cards.clone().into(), asked: now }), now);
        self.orders.push(Order::Ask(worker.id, Request::new(op, cards)));
    }

    fn hire(&mut self, now: Duration, unkillable: usize) {
        let waiting = |apart| self.turns.values().filter(move |turn| turn.apart == apart && turn.wants(now).is_some());
        let (trials, regulars): (Vec<_>, Vec<_>) = self.workers.iter().filter(|w| !w.retiring).partition(|w| w.trial);
        let loading = |workers: &[&Worker]| workers.iter().filter(|worker| !worker.loaded).count();

        let overdue = waiting(false).filter(|turn| now >= turn.due + WAITING_PATIENCE).count();
        let more_regulars = match regulars.len() {
            _ if unkillable >= 2 * MAX_UNKILLABLE => 0,
            0 => usize::from(now >= self.list_due || waiting(false).next().is_some()),
            _ if loading(&regulars) > 0 || now < next_second(self.grown_at) => 0,
            working => overdue.min(working).min(MAX_WORKERS.saturating_sub(working)),
        };
        let untried = waiting(true).count().saturating_sub(loading(&trials));
        let more_trials = if unkillable < MAX_UNKILLABLE { untried.min(MAX_TRIALS - trials.len()) } else { 0 };

        if more_regulars > 0 {
            self.grown_at = now;
        }
        for trial in std::iter::repeat_n(false, more_regulars).chain(std::iter::repeat_n(true, more_trials)) {
            self.next_id += 1;
            self.workers.push(Worker {
                id: self.next_id,
                job: None,
                since: now,
                loaded: false,
                trial,
                retiring: false,
            });
            self.orders.push(Order::Spawn(self.next_id));
            self.ask(now, self.workers.len() - 1, Op::List, Vec::new());
        }
    }

    fn kill_where(&mut self, doomed: impl Fn(&Worker) -> bool) {
        for worker in self.workers.extract_if(.., |worker| doomed(worker)) {
            for key in worker.job.into_iter().flat_map(|job| job.cards) {
                self.turns.entry(key).and_modify(|turn| turn.taken = false);
            }
            self.orders.push(Order::Kill(worker.id));
        }
    }
}
