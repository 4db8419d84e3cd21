//! Turns what the children say, and the passing of time, into the inventory and into orders. Pure.

use std::collections::HashSet;
use std::time::Duration;

use telemetry_backends::ProbeError;
use telemetry_backends::lines::{Answer, Op};

use super::children::{Children, Process};
use super::schedule::{LOAD_TIMEOUT, Order, Outcome, Schedule};
use super::{CardRead, ChildId, ProbeCommand, ProbeEvent, ProbeUpdate};
use crate::agent::cards::inventory::Inventory;
use crate::settings::Config;
use crate::text::printable;

/// Sessions wait this long at most for a slow back end.
const START_PATIENCE: Duration = Duration::from_secs(10);

/// All periodic work falls on whole seconds, so that it shares one wake-up.
pub fn next_second(now: Duration) -> Duration {
    Duration::from_secs(now.as_secs() + 1)
}

pub struct Prober {
    schedules: Vec<Schedule>,
    /// For each back end, the keys of the released cards that its children have been replaced for.
    let_go: Vec<HashSet<String>>,
    children: Children,
    next_tick: Duration,
    update: ProbeUpdate,
}

impl Prober {
    pub fn new(config: &Config) -> Self {
        let backends = config.telemetry.backends.len();
        Self {
            schedules: std::iter::repeat_with(Schedule::default).take(backends).collect(),
            let_go: vec![HashSet::new(); backends],
            children: Children::default(),
            next_tick: Duration::ZERO,
            update: ProbeUpdate::default(),
        }
    }

    /// With no events, it only acts on the time.
    pub fn handle(
        &mut self,
        now: Duration,
        config: &Config,
        inventory: &mut Inventory,
        events: Vec<ProbeEvent>,
    ) -> ProbeUpdate {
        for event in events {
            match event {
                ProbeEvent::Started { child, pid } => self.children.started(child, pid),
                ProbeEvent::Line { child, line } => {
                    if let Err(what) = self.line(now, config, inventory, child, &line) {
                        self.fault(now, config, inventory, child, &what);
                    }
                }
                ProbeEvent::Stderr { child, line } => self.children.wrote_to_stderr(child, line),
                ProbeEvent::Ended { child, how } => self.fault(now, config, inventory, child, &how),
                ProbeEvent::Reaped { child } => self.children.reaped(child),
            }
        }
        while let Some((child, what)) = self.overdue(now, config) {
            self.fault(now, config, inventory, child, &what);
        }
        self.orders(now, config, inventory);
        std::mem::take(&mut self.update)
    }

    /// When [`Self::handle`] is next due if no child speaks.
    pub fn deadline(&self, config: &Config) -> Duration {
        self.deadlines(config).map(|(_, deadline)| deadline).fold(self.next_tick, Duration::min)
    }

    pub fn processes(&self) -> Vec<Process> {
        self.children.processes()
    }

    fn deadlines(&self, config: &Config) -> impl Iterator<Item = (ChildId, Duration)> {
        let schedules = self.schedules.iter().enumerate();
        schedules.flat_map(|(backend, schedule)| {
            schedule.deadlines(config.telemetry.timeout).map(move |(number, time)| (ChildId { backend, number }, time))
        })
    }

    /// A child whose answer is overdue, and the words for that.
    fn overdue(&self, now: Duration, config: &Config) -> Option<(ChildId, String)> {
        let (child, _) = self.deadlines(config).find(|(_, deadline)| now >= *deadline)?;
        let listing = matches!(self.schedules[child.backend].expected(child.number), Some(Some((Op::List, _))));
        let waited = humantime::format_duration(if listing { LOAD_TIMEOUT } else { config.telemetry.timeout });
        Some((child, format!("hung: it gave no answer within {waited}")))
    }

    /// Takes a line from a child. An error is for [`Self::fault`].
    fn line(
        &mut self,
        now: Duration,
        config: &Config,
        inventory: &mut Inventory,
        child: ChildId,
        line: &[u8],
    ) -> Result<(), String> {
        let quoted = || printable(&String::from_utf8_lossy(&line[..line.len().min(80)]));
        let answer = match self.schedules[child.backend].expected(child.number) {
            None => return Ok(()),
            Some(None) => return Err(format!("wrote a line that wasn't asked for: {}", quoted())),
            Some(Some((op, key))) => Answer::decode(line, op, key),
        };
        let answer =
            answer.map_err(|problem| format!("gave a bad answer: {problem}; the line starts: {}", quoted()))?;
        let outcome = if matches!(answer, Answer::Error(_)) { Outcome::Error } else { Outcome::Answered };
        self.take(now, config, inventory, child, answer, outcome);
        Ok(())
    }

    /// A child hung, died or broke the rules. The card that it was on takes the blame.
    fn fault(&mut self, now: Duration, config: &Config, inventory: &mut Inventory, child: ChildId, what: &str) {
        if self.schedules[child.backend].expected(child.number).is_some() {
            let source = &mut inventory.sources[child.backend];
            source.restarts += 1;
            let mut message = format!("{} {what}", source.name);
            if let Some(line) = self.children.last_stderr_line(child) {
                message = format!("{message}; its last line on stderr: {line}");
            }
            let error = ProbeError::failed(message);
            self.take(now, config, inventory, child, Answer::Error(error), Outcome::Fault);
        }
    }

    fn take(
        &mut self,
        now: Duration,
        config: &Config,
        inventory: &mut Inventory,
        ChildId { backend, number: worker }: ChildId,
        answer: Answer,
        outcome: Outcome,
    ) {
        let (schedule, source) = (&mut self.schedules[backend], &mut inventory.sources[backend]);
        // A library that this machine doesn't have is no error to count every 25 s.
        let is_absent = matches!(&answer, Answer::Error(error) if error.kind == telemetry_backends::ErrorKind::Absent);
        source.errors += u64::from(outcome != Outcome::Answered && !is_absent);
        match (schedule.expected(worker).flatten(), answer) {
            (Some((op, Some(key))), answer) => {
                let xids = if let Answer::Read(reading) = &answer { reading.xids.clone() } else { Vec::new() };
                if let Some(id) = inventory.answered(now, config, backend, key, op, answer) {
                    self.update.read.push(CardRead { id, xids });
                }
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

    fn orders(&mut self, now: Duration, config: &Config, inventory: &mut Inventory) {
        let is_tick = now >= self.next_tick;
        if is_tick {
            self.next_tick = next_second(now);
            inventory.age(now);
        }
        if inventory.must_settle
            || inventory.unsettled && (is_tick || !self.schedules.iter().any(Schedule::is_describing))
        {
            self.settle(now, config, inventory);
        }
        if !inventory.started && (now >= START_PATIENCE || self.has_tried_every_card(inventory)) {
            inventory.started = true;
            self.settle(now, config, inventory);
        }
        for (backend, schedule) in self.schedules.iter_mut().enumerate() {
            let own = match inventory.sources[backend].dormant {
                Some(_) => schedule.stop(),
                None => schedule.orders(now, self.children.stuck(backend, now)),
            };
            for order in own {
                let id = |number| ChildId { backend, number };
                self.update.commands.push(match order {
                    Order::Spawn(number) => {
                        self.children.spawned(id(number));
                        ProbeCommand::Spawn { child: id(number), backend: inventory.sources[backend].name.clone() }
                    }
                    Order::Ask(number, request) => ProbeCommand::Ask { child: id(number), request },
                    Order::Kill(number) => {
                        self.children.killed(id(number), now);
                        ProbeCommand::Kill { child: id(number) }
                    }
                });
            }
        }
    }

    pub fn has_tried_every_card(&self, inventory: &Inventory) -> bool {
        let mut backends = self.schedules.iter().zip(&inventory.sources);
        !inventory.unsettled
            && backends.all(|(schedule, source)| source.dormant.is_some() || schedule.has_had_its_say())
    }

    fn settle(&mut self, now: Duration, config: &Config, inventory: &mut Inventory) {
        inventory.settle(now, config, &mut self.update.newly_known);
        self.update.cards_changed = true;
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
