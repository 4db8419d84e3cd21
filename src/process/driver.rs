//! Carries out the supervisor's orders on real processes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use rustix::process::Pid;
use tokio::sync::mpsc;

use super::alarm::Alarm;
use super::child::{self, Child, Heard};
use super::launch;
use crate::agent::cards::inventory::{Inventory, Policy, Process};
use crate::agent::probing::schedule::Order;
use crate::agent::probing::supervisor::{ChildId, Supervisor};
use crate::clock::Clock;
use crate::settings::{Config, Telemetry};
use crate::state::State;

/// A killed child that is still there after this long is stuck in the kernel.
const DEATH_PATIENCE: Duration = Duration::from_secs(2);

struct Killed {
    pid: Pid,
    backend: usize,
    at: Duration,
}

pub struct Survey {
    pub inventory: Inventory,
    /// When it ended, on the clock of its readings.
    pub time: Duration,
}

/// Dropping it kills every child.
pub struct Sampler {
    pub inventory: Rc<RefCell<Inventory>>,
    clock: Clock,
    alarm: Alarm,
    telemetry: Telemetry,
    supervisor: Supervisor,
    children: BTreeMap<ChildId, Child>,
    killed: Vec<Killed>,
    /// Bounded, so that a child that floods waits for us.
    lines: (mpsc::Sender<Heard>, mpsc::Receiver<Heard>),
}

impl Sampler {
    pub fn new(config: &Config, state: &State, clock: Clock, read_all: bool) -> io::Result<Self> {
        // What a killed child has started then falls to us, so we can tell when it has gone too.
        let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        let telemetry = config.telemetry.clone();
        let policy = Policy {
            backends: telemetry.backends.clone(),
            gpus: config.gpus.clone(),
            mode: config.mode,
            busy: crate::agent::cards::BusyRule {
                util_percent: config.busy.util_percent,
                window: config.busy.window,
                leave_after: config.busy.leave_after,
            },
            host_memory_bytes: crate::host::memory_bytes(),
            read_all,
        };
        Ok(Self {
            inventory: Rc::new(RefCell::new(Inventory::new(policy, state))),
            supervisor: Supervisor::new(telemetry.backends.len(), telemetry.timeout),
            clock,
            telemetry,
            children: BTreeMap::new(),
            killed: Vec::new(),
            lines: mpsc::channel(32),
            alarm: Alarm::new()?,
        })
    }

    /// Lists and reads every card once, for a command that needs no agent.
    pub async fn survey(config: &Config, state: &State) -> io::Result<Survey> {
        let mut sampler = Self::new(config, state, Clock::start(), true)?;
        while !sampler.supervisor.all_have_had_their_say(&sampler.inventory.borrow()) {
            sampler.step().await;
        }
        let mut inventory = Rc::into_inner(sampler.inventory).expect("nothing else holds it").into_inner();
        inventory.processes.clear();
        Ok(Survey { inventory, time: sampler.clock.now() })
    }

    /// Waits for lines or a deadline, and acts on them.
    pub async fn step(&mut self) {
        let mut heard = tokio::select! {
            biased;
            heard = self.lines.1.recv() => heard,
            () = self.alarm.sleep(self.supervisor.deadline().saturating_sub(self.clock.now())) => None,
        };
        let (now, inventory) = (self.clock.now(), self.inventory.clone());
        let inventory = &mut *inventory.borrow_mut();
        while let Some((id, line)) = heard {
            if let Err(what) = line.and_then(|line| self.supervisor.line(now, inventory, id, &line)) {
                self.fault(now, inventory, id, what);
            }
            heard = self.lines.1.try_recv().ok();
        }
        while let Some((id, what)) = self.supervisor.overdue(now) {
            self.fault(now, inventory, id, what);
        }

        self.killed.retain(|killed| !child::reap(killed.pid));
        let stuck =
            |backend| self.killed.iter().filter(|k| k.backend == backend && now >= k.at + DEATH_PATIENCE).count();
        for (backend, order) in self.supervisor.orders(now, inventory, stuck) {
            self.obey(now, inventory, backend, order);
        }
        let process = |pid: Pid, backend, dying| Process { pid: pid.as_raw_pid().unsigned_abs(), backend, dying };
        inventory.processes.clear();
        inventory.processes.extend(self.children.iter().map(|(id, child)| process(child.pid(), id.0, false)));
        inventory.processes.extend(self.killed.iter().map(|killed| process(killed.pid, killed.backend, true)));
    }

    fn fault(&mut self, now: Duration, inventory: &mut Inventory, id: ChildId, mut what: String) {
        if let Some(words) = self.children.get(&id).map(Child::last_words).filter(|words| !words.is_empty()) {
            what = format!("{what}; its last line on stderr: {words}");
        }
        self.supervisor.fault(now, inventory, id, &what);
    }

    fn obey(&mut self, now: Duration, inventory: &mut Inventory, backend: usize, order: Order) {
        match order {
            Order::Spawn(worker) => {
                let (id, command) =
                    ((backend, worker), launch::command(&self.telemetry, &self.telemetry.backends[backend]));
                match command.and_then(|command| Child::spawn(command, id, self.lines.0.clone())) {
                    Ok(child) => drop(self.children.insert(id, child)),
                    Err(error) => {
                        self.fault(now, inventory, id, format!("can't be started: {error}; check its command"))
                    }
                }
            }
            Order::Ask(worker, request) => {
                if let Some(child) = self.children.get(&(backend, worker)) {
                    child.ask(request);
                }
            }
            Order::Kill(worker) => {
                let child = self.children.remove(&(backend, worker));
                self.killed.extend(child.map(|child| Killed { pid: child.pid(), backend, at: now }));
            }
        }
    }
}
