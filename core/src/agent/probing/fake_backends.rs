//! Stands in for the child processes in tests: takes commands and gives events, on a made-up clock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use telemetry_types::lines::{Answer, Op, Request};
use telemetry_types::{Description, ProbeError, Reading};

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

/// How one GPU behaves.
pub struct Script {
    description: Description,
    pub reading: Reading,
    pub fault: Option<Fault>,
    /// How long each answer takes.
    pub delay: Duration,
    /// How much longer a child's first answer takes.
    pub open_delay: Duration,
    /// The fault is in reading, and the GPU still describes itself.
    pub fails_only_reads: bool,
    pub described: u32,
}

impl Script {
    fn bus(&self) -> u8 {
        self.description.pci.unwrap().bus
    }

    fn time_in(&self, child: &Child) -> Duration {
        if child.opened.contains(&self.bus()) { self.delay } else { self.delay + self.open_delay }
    }

    fn fault_in(&self, op: Op) -> Option<Fault> {
        self.fault.filter(|_| op == Op::Read || !self.fails_only_reads)
    }
}

struct Backend {
    name: String,
    /// A GPU's key is its index, as in NVML.
    gpus: Vec<Script>,
    fault: Option<Fault>,
}

#[derive(Default)]
struct Child {
    /// The request, the GPU's key, and when it was asked.
    owed: VecDeque<(Op, Option<String>, Duration)>,
    /// It works on all of those, not just on the first.
    at_once: bool,
    /// When it gave its latest answer.
    answered_at: Duration,
    hung: bool,
    /// Its library no longer gives any GPU's load.
    is_spoilt: bool,
    /// By bus, the XIDs that it has yet to report.
    xids: BTreeMap<u8, Vec<u32>>,
    opened: BTreeSet<u8>,
}

#[derive(Default)]
pub struct FakeBackends {
    pub spawns: u32,
    pub read_requests: u32,
    /// A child that hangs is never reaped, as if it were stuck in the kernel.
    pub hung_children_linger: bool,
    pub unkillable: usize,
    /// Children can't start threads, so they answer in turn however they are asked.
    pub has_no_threads: bool,
    /// The most children that have lived at one time.
    pub most_children: usize,
    backends: Vec<Backend>,
    children: BTreeMap<ChildId, Child>,
    /// Starts and deaths, each with its time.
    notices: Vec<(Duration, ProbeEvent)>,
}

impl FakeBackends {
    /// `names` is `telemetry.backends`.
    pub fn new(names: &[impl ToString]) -> Self {
        let backends = names.iter().map(|name| Backend { name: name.to_string(), gpus: Vec::new(), fault: None });
        Self { backends: backends.collect(), ..Self::default() }
    }

    fn backend(&mut self, name: &str) -> &mut Backend {
        self.backends.iter_mut().find(|backend| backend.name == name).unwrap()
    }

    pub fn plug(&mut self, backend: &str, gpu: Description) {
        self.unplug(backend, gpu.pci.unwrap().bus);
        let script = Script {
            description: gpu,
            reading: reading(5.0),
            fault: None,
            delay: Duration::ZERO,
            open_delay: Duration::ZERO,
            fails_only_reads: false,
            described: 0,
        };
        self.backend(backend).gpus.push(script);
    }

    pub fn unplug(&mut self, backend: &str, bus: u8) {
        self.backend(backend).gpus.retain(|script| script.bus() != bus);
    }

    pub fn script(&mut self, backend: &str, bus: u8) -> &mut Script {
        self.backend(backend).gpus.iter_mut().find(|script| script.bus() == bus).unwrap()
    }

    pub fn break_backend(&mut self, backend: &str, fault: Option<Fault>) {
        self.backend(backend).fault = fault;
    }

    pub fn children(&self) -> usize {
        self.children.len()
    }

    /// Whether a living child has opened the GPU.
    pub fn is_held(&self, bus: u8) -> bool {
        self.children.values().any(|child| child.opened.contains(&bus))
    }

    /// As a suspend may: the children that live now never give a load again.
    pub fn spoil_children(&mut self) {
        for child in self.children.values_mut() {
            child.is_spoilt = true;
        }
    }

    /// Every child that has the GPU open is told.
    pub fn raise_xid(&mut self, bus: u8, xid: u32) {
        for child in self.children.values_mut().filter(|child| child.opened.contains(&bus)) {
            child.xids.entry(bus).or_default().push(xid);
        }
    }

    /// The agent has ended, and its children with it. The GPUs stay as they are.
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
                self.most_children = self.most_children.max(self.children.len());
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
        let answers = self.children.keys().filter_map(|id| self.next_answer(*id)).map(|(time, _)| time);
        answers.chain(self.notices.iter().map(|(time, _)| *time)).min()
    }

    pub fn events_due(&mut self, now: Duration) -> Vec<ProbeEvent> {
        let mut events: Vec<_> = self.notices.drain(..).map(|(_, event)| event).collect();
        let ids: Vec<_> = self.children.keys().copied().collect();
        for id in ids {
            while let Some((time, place)) = self.next_answer(id).filter(|(time, _)| *time <= now) {
                events.extend(self.answer(time, id, place));
            }
        }
        events
    }

    fn ask(&mut self, now: Duration, id: ChildId, request: Request) {
        let child = self.children.get_mut(&id).unwrap();
        assert!(request.at_once || child.owed.is_empty(), "a child without threads has one request at a time");
        child.at_once = request.at_once && !self.has_no_threads;
        if request.op == Op::Read {
            self.read_requests += 1;
        }
        if request.op == Op::List {
            child.owed.push_back((Op::List, None, now));
        }
        for key in request.gpus {
            child.owed.push_back((request.op, Some(key), now));
        }
    }

    /// When the child next answers, and which of the answers that it owes.
    fn next_answer(&self, id: ChildId) -> Option<(Duration, usize)> {
        let child = &self.children[&id];
        if child.hung && !child.at_once {
            return None;
        }
        let at_work = if child.at_once { child.owed.len() } else { 1 };
        let times = child.owed.iter().take(at_work).map(|(_, key, asked_at)| {
            let script = key.as_ref().and_then(|key| self.backends[id.backend].gpus.get(key.parse::<usize>().unwrap()));
            let began = if child.at_once { *asked_at } else { child.answered_at.max(*asked_at) };
            began + LATENCY + script.map_or(Duration::ZERO, |script| script.time_in(child))
        });
        times.zip(0..).min()
    }

    fn answer(&mut self, now: Duration, id: ChildId, place: usize) -> Option<ProbeEvent> {
        let backend = &mut self.backends[id.backend];
        let child = self.children.get_mut(&id).unwrap();
        let (op, key, _) = child.owed.remove(place).unwrap();
        child.answered_at = now;
        let keys = (0..backend.gpus.len()).map(|index| index.to_string()).collect();
        let script = key.as_ref().and_then(|key| backend.gpus.get_mut(key.parse::<usize>().unwrap()));
        if let Some(script) = &script {
            child.opened.insert(script.bus());
        }
        let lost = Answer::Error(ProbeError::lost("it fell off the bus"));
        let answer = match backend.fault.or(script.as_ref().and_then(|script| script.fault_in(op))) {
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
            None => script.map_or(lost, |script| healthy_answer(op, script, child)),
        };
        let mut line = Vec::new();
        answer.encode(key, &mut line).unwrap();
        Some(ProbeEvent::Line { child: id, line })
    }
}

fn healthy_answer(op: Op, script: &mut Script, child: &mut Child) -> Answer {
    if op == Op::Read {
        let mut reading = script.reading.clone();
        reading.xids.extend(child.xids.remove(&script.bus()).unwrap_or_default());
        if child.is_spoilt {
            reading.compute_percent = None;
        }
        return Answer::Read(reading);
    }
    script.described += 1;
    Answer::Described(script.description.clone())
}
