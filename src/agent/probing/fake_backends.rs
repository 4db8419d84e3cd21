//! Stands in for the child processes in tests: takes commands and gives events, on a made-up clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use telemetry_backends::lines::{Answer, Op, Request};
use telemetry_backends::{Card, ProbeError, Reading};

use super::{ChildId, ProbeCommand, ProbeEvent};
use crate::testing::reading;

/// Even a quick answer takes some time.
const LATENCY: Duration = Duration::from_micros(100);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Lost,
    Hang,
    Crash,
    Rubbish,
}

/// How one card behaves.
pub struct Script {
    card: Card,
    pub reading: Reading,
    pub fault: Option<Fault>,
    pub delay: Duration,
    pub described: u32,
}

impl Script {
    fn bus(&self) -> u8 {
        self.card.pci.unwrap().bus
    }
}

struct Backend {
    name: String,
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

#[derive(Default)]
pub struct FakeBackends {
    pub spawns: u32,
    pub read_requests: u32,
    /// A child that hangs is never reaped, as if it were stuck in the kernel.
    pub hung_children_linger: bool,
    pub unkillable: usize,
    backends: Vec<Backend>,
    children: BTreeMap<ChildId, Child>,
    /// Starts and deaths, each with its time.
    notices: Vec<(Duration, ProbeEvent)>,
}

impl FakeBackends {
    /// `names` is `telemetry.backends`.
    pub fn new(names: &[impl ToString]) -> Self {
        let backends = names.iter().map(|name| Backend { name: name.to_string(), cards: Vec::new(), fault: None });
        Self { backends: backends.collect(), ..Self::default() }
    }

    fn backend(&mut self, name: &str) -> &mut Backend {
        self.backends.iter_mut().find(|backend| backend.name == name).unwrap()
    }

    pub fn plug(&mut self, backend: &str, card: Card) {
        self.unplug(backend, card.pci.unwrap().bus);
        let script = Script { card, reading: reading(5.0), fault: None, delay: Duration::ZERO, described: 0 };
        self.backend(backend).cards.push(script);
    }

    pub fn unplug(&mut self, backend: &str, bus: u8) {
        self.backend(backend).cards.retain(|script| script.bus() != bus);
    }

    pub fn script(&mut self, backend: &str, bus: u8) -> &mut Script {
        self.backend(backend).cards.iter_mut().find(|script| script.bus() == bus).unwrap()
    }

    pub fn break_backend(&mut self, backend: &str, fault: Option<Fault>) {
        self.backend(backend).fault = fault;
    }

    pub fn children(&self) -> usize {
        self.children.len()
    }

    /// Whether a living child has opened the card.
    pub fn is_held(&self, bus: u8) -> bool {
        self.children.values().any(|child| child.opened.contains(&bus))
    }

    /// The agent has ended, and its children with it. The cards stay as they are.
    pub fn kill_all(&mut self) {
        self.children.clear();
        self.notices.clear();
    }

    pub fn execute(&mut self, now: Duration, command: ProbeCommand) {
        match command {
            ProbeCommand::Spawn { child, backend } => {
                assert_eq!(self.backends[child.backend].name, backend);
                self.spawns += 1;
                self.children.insert(child, Child::default());
                self.notices.push((now, ProbeEvent::Started { child, pid: 1000 + self.spawns }));
            }
            ProbeCommand::Ask { child, request } => self.ask(now, child, request),
            ProbeCommand::Kill { child } => {
                let killed = self.children.remove(&child).unwrap();
                if killed.hung && self.hung_children_linger {
                    self.unkillable += 1;
                } else {
                    self.notices.push((now, ProbeEvent::Reaped { child }));
                }
            }
        }
    }

    pub fn next_event_time(&self) -> Option<Duration> {
        let answers = self.children.keys().filter_map(|id| self.answer_time(*id));
        answers.chain(self.notices.iter().map(|(time, _)| *time)).min()
    }

    pub fn events_due(&mut self, now: Duration) -> Vec<ProbeEvent> {
        let mut events: Vec<_> = self.notices.drain(..).map(|(_, event)| event).collect();
        let ids: Vec<_> = self.children.keys().copied().collect();
        for id in ids {
            while let Some(time) = self.answer_time(id).filter(|time| *time <= now) {
                events.extend(self.answer(time, id));
            }
        }
        events
    }

    fn ask(&mut self, now: Duration, id: ChildId, request: Request) {
        let child = self.children.get_mut(&id).unwrap();
        assert!(child.owed.is_empty(), "a child has one request at a time");
        child.since = now;
        if request.op == Op::Read {
            self.read_requests += 1;
        }
        if request.op == Op::List {
            child.owed.push_back((Op::List, None));
        }
        for key in request.cards {
            child.owed.push_back((request.op, Some(key)));
        }
    }

    fn answer_time(&self, id: ChildId) -> Option<Duration> {
        let child = self.children.get(&id).filter(|child| !child.hung)?;
        let (_, key) = child.owed.front()?;
        let script = key.as_ref().and_then(|key| self.backends[id.backend].cards.get(key.parse::<usize>().unwrap()));
        Some(child.since + script.map_or(Duration::ZERO, |script| script.delay) + LATENCY)
    }

    fn answer(&mut self, now: Duration, id: ChildId) -> Option<ProbeEvent> {
        let backend = &mut self.backends[id.backend];
        let child = self.children.get_mut(&id).unwrap();
        let (op, key) = child.owed.pop_front().unwrap();
        child.since = now;
        let keys = (0..backend.cards.len()).map(|index| index.to_string()).collect();
        let script = key.as_ref().and_then(|key| backend.cards.get_mut(key.parse::<usize>().unwrap()));
        if let Some(script) = &script {
            child.opened.insert(script.bus());
        }
        let lost = Answer::Error(ProbeError::lost("it fell off the bus"));
        let answer = match backend.fault.or(script.as_ref().and_then(|script| script.fault)) {
            Some(Fault::Hang) => {
                child.hung = true;
                return None;
            }
            Some(Fault::Crash) => {
                child.owed.clear();
                return Some(ProbeEvent::Ended { child: id, how: "crashed".into() });
            }
            Some(Fault::Rubbish) => return Some(ProbeEvent::Line { child: id, line: b"Traceback\n".into() }),
            Some(Fault::Lost) => lost,
            None if op == Op::List => Answer::Listed(keys),
            None => script.map_or(lost, |script| healthy_answer(op, script)),
        };
        let mut line = Vec::new();
        answer.encode(key, &mut line).unwrap();
        Some(ProbeEvent::Line { child: id, line })
    }
}

fn healthy_answer(op: Op, script: &mut Script) -> Answer {
    if op == Op::Read {
        return Answer::Read(script.reading.clone());
    }
    script.described += 1;
    Answer::Described(script.card.clone())
}
