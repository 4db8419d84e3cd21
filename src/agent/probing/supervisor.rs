//! Turns what the children say, and the passing of time, into the inventory and into orders. Pure.

use std::collections::HashSet;
use std::time::Duration;

use telemetry_backends::ProbeError;
use telemetry_backends::lines::{Answer, Op};

use super::schedule::{LOAD_TIMEOUT, Order, Outcome, Schedule, WorkerId};
use crate::agent::cards::inventory::Inventory;
use crate::clock::next_second;
use crate::text::printable;

/// Sessions wait this long at most for a slow back end.
const START_PATIENCE: Duration = Duration::from_secs(10);

/// A back end's place in the list, and one of its children.
pub type ChildId = (usize, WorkerId);

pub struct Supervisor {
    schedules: Vec<Schedule>,
    /// For each back end, the keys of the released cards that its children have been replaced for.
    let_go: Vec<HashSet<String>>,
    timeout: Duration,
    next_tick: Duration,
}

impl Supervisor {
    pub fn new(backends: usize, timeout: Duration) -> Self {
        let schedules = std::iter::repeat_with(Schedule::default).take(backends).collect();
        Self { schedules, let_go: vec![HashSet::new(); backends], timeout, next_tick: Duration::ZERO }
    }

    /// When [`Self::orders`] is next due if no child speaks.
    pub fn deadline(&self) -> Duration {
        self.deadlines().map(|(_, deadline)| deadline).fold(self.next_tick, Duration::min)
    }

    fn deadlines(&self) -> impl Iterator<Item = (ChildId, Duration)> {
        let schedules = self.schedules.iter().enumerate();
        schedules.flat_map(|(backend, schedule)| {
            schedule.deadlines(self.timeout).map(move |(id, time)| ((backend, id), time))
        })
    }

    /// A child whose answer is overdue, and the words for that.
    pub fn overdue(&self, now: Duration) -> Option<(ChildId, String)> {
        let ((backend, worker), _) = self.deadlines().find(|(_, deadline)| now >= *deadline)?;
        let listing = matches!(self.schedules[backend].expected(worker), Some(Some((Op::List, _))));
        let waited = humantime::format_duration(if listing { LOAD_TIMEOUT } else { self.timeout });
        Some(((backend, worker), format!("hung: it gave no answer within {waited}")))
    }

    /// Takes a line from a child. An error is for [`Self::fault`].
    pub fn line(
        &mut self,
        now: Duration,
        inventory: &mut Inventory,
        child: ChildId,
        line: &[u8],
    ) -> Result<(), String> {
        let quoted = || printable(&String::from_utf8_lossy(&line[..line.len().min(80)]));
        let answer = match self.schedules[child.0].expected(child.1) {
            None => return Ok(()),
            Some(None) => return Err(format!("wrote a line that wasn't asked for: {}", quoted())),
            Some(Some((op, key))) => Answer::decode(line, op, key),
        };
        let answer =
            answer.map_err(|problem| format!("gave a bad answer: {problem}; the line starts: {}", quoted()))?;
        let outcome = if matches!(answer, Answer::Error(_)) { Outcome::Error } else { Outcome::Answered };
        self.take(now, inventory, child, answer, outcome);
        Ok(())
    }

    /// A child hung, died or broke the rules. The card that it was on takes the blame.
    pub fn fault(&mut self, now: Duration, inventory: &mut Inventory, child: ChildId, what: &str) {
        if self.schedules[child.0].expected(child.1).is_some() {
            let source = &mut inventory.sources[child.0];
            source.restarts += 1;
            let error = ProbeError::failed(format!("{} {what}", source.name));
            self.take(now, inventory, child, Answer::Error(error), Outcome::Fault);
        }
    }

    fn take(
        &mut self,
        now: Duration,
        inventory: &mut Inventory,
        (backend, worker): ChildId,
        answer: Answer,
        outcome: Outcome,
    ) {
        let (schedule, source) = (&mut self.schedules[backend], &mut inventory.sources[backend]);
        // A library that this machine doesn't have is no error to count every 25 s.
        let is_absent = matches!(&answer, Answer::Error(error) if error.kind == telemetry_backends::ErrorKind::Absent);
        source.errors += u64::from(outcome != Outcome::Answered && !is_absent);
        match (schedule.expected(worker).flatten(), answer) {
            (Some((op, Some(key))), answer) => {
                inventory.answered(now, backend, key, op, answer);
                if let Some(took) = schedule.finished_card(now, worker, outcome).filter(|_| op == Op::Read) {
                    inventory.sources[backend].read_time = Some(took);
                }
            }
            (_, Answer::Listed(mut keys)) => {
                keys.sort_unstable();
                let changed = schedule.listed(now, worker, &keys);
                inventory.listed(backend, Ok(()), changed.then_some(&keys));
                if changed {
                    self.let_go[backend].clear();
                }
            }
            (_, Answer::Error(error)) => {
                schedule.failed_blameless(now, worker);
                // One more child that fails to load says nothing against the one that works.
                if !schedule.has_loaded_worker() {
                    let keys = (!source.sightings.is_empty()).then_some(&[][..]);
                    inventory.listed(backend, Err(ProbeError { message: printable(&error.message), ..error }), keys);
                }
            }
            _ => {}
        }
    }

    /// `unkillable` counts a back end's children that outlive being killed.
    pub fn orders(
        &mut self,
        now: Duration,
        inventory: &mut Inventory,
        unkillable: impl Fn(usize) -> usize,
    ) -> Vec<(usize, Order)> {
        let is_tick = now >= self.next_tick;
        if is_tick {
            self.next_tick = next_second(now);
            inventory.age(now);
        }
        if inventory.unsettled && (is_tick || !self.schedules.iter().any(Schedule::is_describing)) {
            self.settle(now, inventory);
        }
        if !inventory.started && (now >= START_PATIENCE || self.all_have_had_their_say(inventory)) {
            inventory.started = true;
            self.settle(now, inventory);
        }
        let mut orders = Vec::new();
        for (backend, schedule) in self.schedules.iter_mut().enumerate() {
            let own = match inventory.sources[backend].dormant {
                Some(_) => schedule.stop(),
                None => schedule.orders(now, unkillable(backend)),
            };
            orders.extend(own.into_iter().map(|order| (backend, order)));
        }
        orders
    }

    pub fn all_have_had_their_say(&self, inventory: &Inventory) -> bool {
        let mut backends = self.schedules.iter().zip(&inventory.sources);
        !inventory.unsettled
            && backends.all(|(schedule, source)| source.dormant.is_some() || schedule.has_had_its_say())
    }

    fn settle(&mut self, now: Duration, inventory: &mut Inventory) {
        inventory.settle(now);
        for (backend, source) in inventory.sources.iter().enumerate() {
            let schedule = &mut self.schedules[backend];
            schedule.set_interests(source.sightings.values().map(|sighting| inventory.interest(backend, sighting)));
            // A library keeps open whatever it has once described, so only a new child is sure to hold nothing.
            let released =
                source.sightings.iter().filter(|(_, sighting)| inventory.tracked(sighting).is_some_and(|t| t.released));
            let released: HashSet<_> = released.map(|(key, _)| key.clone()).collect();
            if !released.is_subset(&self.let_go[backend]) {
                schedule.restart();
            }
            self.let_go[backend] = released;
        }
    }
}
