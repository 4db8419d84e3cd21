//! Stands in for the driver in tests: scripted children on a made-up clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use telemetry_backends::lines::{Answer, Op};
use telemetry_backends::{Card, ProbeError, Reading};

use super::schedule::Order;
use super::supervisor::{ChildId, Supervisor};
use crate::agent::cards::inventory::{Inventory, Policy};
use crate::settings::{Gpus, Mode};
use crate::state::{Change, State};
use crate::testing::{RULE, at, reading};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Lost,
    Hang,
    Crash,
    Rubbish,
}

pub struct Script {
    card: Card,
    pub reading: Reading,
    pub fault: Option<Fault>,
    pub delay: Duration,
    pub described: u32,
}

#[derive(Default)]
struct Backend {
    /// A card's key is its index, as in NVML.
    cards: Vec<Script>,
    fault: Option<Fault>,
}

#[derive(Default)]
struct Child {
    owed: VecDeque<(Op, Option<String>)>,
    /// When it began on the first of those.
    since: Duration,
    hung: bool,
    opened: BTreeSet<u8>,
}

pub struct FakeBackends {
    pub now: Duration,
    pub inventory: Inventory,
    pub state: State,
    pub spawns: u32,
    pub read_requests: u32,
    pub hung_children_linger: bool,
    pub unkillable: usize,
    supervisor: Supervisor,
    backends: Vec<Backend>,
    children: BTreeMap<ChildId, Child>,
}

fn bus(script: &Script) -> u8 {
    script.card.pci.unwrap().bus
}

impl FakeBackends {
    pub const HOST_MEMORY: u64 = 128 << 30;

    pub fn new(backends: &[&str]) -> Self {
        Self::with(backends, |_| ())
    }

    pub fn with(backends: &[&str], adjust: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = Policy {
            backends: backends.iter().map(ToString::to_string).collect(),
            gpus: Gpus::default(),
            mode: Mode::PerHost,
            busy: RULE,
            host_memory_bytes: Self::HOST_MEMORY,
            read_all: false,
        };
        adjust(&mut policy);
        Self {
            now: Duration::ZERO,
            inventory: Inventory::new(policy, &State::default()),
            state: State::default(),
            spawns: 0,
            read_requests: 0,
            hung_children_linger: false,
            unkillable: 0,
            supervisor: Supervisor::new(backends.len(), at(3.0)),
            backends: backends.iter().map(|_| Backend::default()).collect(),
            children: BTreeMap::new(),
        }
    }

    fn backend(&mut self, name: &str) -> &mut Backend {
        &mut self.backends[self.inventory.sources.iter().position(|source| source.name == name).unwrap()]
    }

    pub fn plug(&mut self, backend: &str, card: Card) {
        self.unplug(backend, card.pci.unwrap().bus);
        let script = Script { card, reading: reading(5.0), fault: None, delay: Duration::ZERO, described: 0 };
        self.backend(backend).cards.push(script);
    }

    pub fn unplug(&mut self, backend: &str, on_bus: u8) {
        self.backend(backend).cards.retain(|script| bus(script) != on_bus);
    }

    pub fn script(&mut self, backend: &str, on_bus: u8) -> &mut Script {
        self.backend(backend).cards.iter_mut().find(|script| bus(script) == on_bus).unwrap()
    }

    pub fn break_backend(&mut self, backend: &str, fault: Option<Fault>) {
        self.backend(backend).fault = fault;
    }

    /// As a command and then the agent would.
    pub fn store(&mut self, change: Change) {
        self.state.apply(&Change::CardsSeen(self.inventory.take_newly_known()));
        self.state.apply(&change);
        self.inventory.recall(&self.state);
    }

    pub fn children(&self) -> usize {
        self.children.len()
    }

    pub fn is_held(&self, on_bus: u8) -> bool {
        self.children.values().any(|child| child.opened.contains(&on_bus))
    }

    pub fn run(&mut self, seconds: f64) {
        self.run_until(self.now + at(seconds));
    }

    pub fn run_until(&mut self, end: Duration) {
        loop {
            let speaker = self.children.keys().filter_map(|id| Some((self.answer_time(*id)?, *id))).min();
            let next = speaker.map_or(Duration::MAX, |(time, _)| time).min(self.supervisor.deadline()).max(self.now);
            self.now = next.min(end);
            if next > end {
                return;
            }
            if let Some((_, id)) = speaker.filter(|(time, _)| *time <= next) {
                self.answer(id);
            }
            while let Some((id, what)) = self.supervisor.overdue(self.now) {
                self.supervisor.fault(self.now, &mut self.inventory, id, &what);
            }
            for (backend, order) in self.supervisor.orders(self.now, &mut self.inventory, |_| self.unkillable) {
                self.obey(backend, order);
            }
        }
    }

    fn answer_time(&self, id: ChildId) -> Option<Duration> {
        let child = self.children.get(&id).filter(|child| !child.hung)?;
        let script =
            child.owed.front()?.1.as_ref().and_then(|key| self.backends[id.0].cards.get(key.parse::<usize>().ok()?));
        Some(child.since + script.map_or(Duration::ZERO, |script| script.delay) + Duration::from_micros(100))
    }

    fn answer(&mut self, id: ChildId) {
        let (backend, child) = (&mut self.backends[id.0], self.children.get_mut(&id).unwrap());
        let (op, key) = child.owed.pop_front().unwrap();
        child.since = self.now;
        let keys = (0..backend.cards.len()).map(|index| index.to_string()).collect();
        let script = key.as_ref().and_then(|key| backend.cards.get_mut(key.parse::<usize>().unwrap()));
        child.opened.extend(script.as_deref().map(bus));
        let answer = match (backend.fault.or(script.as_ref().and_then(|script| script.fault)), op, script) {
            (Some(Fault::Hang), ..) => return child.hung = true,
            (Some(Fault::Crash), ..) => return self.supervisor.fault(self.now, &mut self.inventory, id, "crashed"),
            (Some(Fault::Rubbish), ..) => None,
            (None, Op::List, _) => Some(Answer::Listed(keys)),
            (None, Op::Read, Some(script)) => Some(Answer::Read(script.reading.clone())),
            (None, _, Some(script)) => {
                script.described += 1;
                Some(Answer::Described(script.card.clone()))
            }
            _ => Some(Answer::Error(ProbeError::lost("it fell off the bus"))),
        };
        let mut line = Vec::new();
        match answer {
            Some(answer) => answer.encode(key, &mut line).unwrap(),
            None => line.extend(b"Traceback\n"),
        }
        if let Err(what) = self.supervisor.line(self.now, &mut self.inventory, id, &line) {
            self.supervisor.fault(self.now, &mut self.inventory, id, &what);
        }
    }

    fn obey(&mut self, backend: usize, order: Order) {
        match order {
            Order::Spawn(worker) => {
                self.spawns += 1;
                self.children.insert((backend, worker), Child::default());
            }
            Order::Ask(worker, request) => {
                let child = self.children.get_mut(&(backend, worker)).unwrap();
                assert!(child.owed.is_empty(), "a child has one request at a time");
                self.read_requests += u32::from(request.op == Op::Read);
                child.since = self.now;
                child.owed.extend(request.cards.into_iter().map(|key| (request.op, Some(key))));
                child.owed.extend((request.op == Op::List).then_some((Op::List, None)));
            }
            Order::Kill(worker) => {
                let child = self.children.remove(&(backend, worker)).unwrap();
                self.unkillable += usize::from(child.hung && self.hung_children_linger);
            }
        }
    }
}
