//! Carries out the prober's commands on real processes, and reports what they do.

use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep};

use super::child::Child;
use super::group::{self, ProcessGroup};
use super::launch;
use meris_core::agent::probing::{ChildId, ProbeCommand, ProbeEvent};
use meris_core::config::Telemetry;

/// A child that floods waits for us.
const MAX_QUEUED_EVENTS: usize = 32;
/// The agent looks at every GPU after each event, so the lines of quick GPUs are gathered into one. A child that works
/// on its GPUs at once gathers its lines itself.
const GATHER_LINES_FOR: Duration = Duration::from_millis(2);

/// Dropping it kills every child.
pub struct Backends {
    telemetry: Telemetry,
    children: BTreeMap<ChildId, Child>,
    killed: Vec<(ChildId, Rc<ProcessGroup>)>,
    /// What `execute` itself has to report.
    ready: Vec<ProbeEvent>,
    sender: mpsc::Sender<ProbeEvent>,
    receiver: mpsc::Receiver<ProbeEvent>,
    child_ended: Signal,
    gathering: Option<Pin<Box<Sleep>>>,
}

impl Backends {
    pub fn new(telemetry: &Telemetry) -> io::Result<Self> {
        group::adopt_orphans();
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_EVENTS);
        Ok(Self {
            telemetry: telemetry.clone(),
            children: BTreeMap::new(),
            killed: Vec::new(),
            ready: Vec::new(),
            sender,
            receiver,
            child_ended: signal(SignalKind::child())?,
            gathering: None,
        })
    }

    pub fn execute(&mut self, command: ProbeCommand) {
        match command {
            ProbeCommand::Spawn { child, backend } => self.spawn(child, &backend),
            ProbeCommand::Ask { child, request } => {
                if request.gpus.len() > 1 && !request.at_once {
                    self.gathering = Some(Box::pin(sleep(GATHER_LINES_FOR)));
                }
                if let Some(child) = self.children.get(&child) {
                    child.ask(request);
                }
            }
            ProbeCommand::Kill { child } => self.kill(child),
        }
    }

    /// Waits for at least one event. Cancelling it loses none.
    pub async fn next_events(&mut self) -> Vec<ProbeEvent> {
        if let Some(pause) = &mut self.gathering {
            pause.await;
            self.gathering = None;
        }
        while self.ready.is_empty() {
            tokio::select! {
                _ = self.receiver.recv_many(&mut self.ready, MAX_QUEUED_EVENTS) => {}
                _ = self.child_ended.recv() => self.reap(),
            }
        }
        std::mem::take(&mut self.ready)
    }

    fn spawn(&mut self, id: ChildId, backend: &str) {
        let command = launch::backend_command(&self.telemetry, backend);
        match command.and_then(|command| Child::spawn(command, id, self.sender.clone())) {
            Ok(child) => {
                self.ready.push(ProbeEvent::Started { child: id, pid: child.pid() });
                self.children.insert(id, child);
            }
            Err(error) => {
                let how = format!(
                    "can't be started: {error}; check the limits on the agent's processes, open files and memory"
                );
                self.ready.push(ProbeEvent::Ended { child: id, how });
            }
        }
    }

    fn kill(&mut self, id: ChildId) {
        let Some(child) = self.children.remove(&id) else {
            self.ready.push(ProbeEvent::Reaped { child: id });
            return;
        };
        self.killed.push((id, child.kill()));
        self.reap();
    }

    fn reap(&mut self) {
        group::reap_all();
        for (child, _) in self.killed.extract_if(.., |(_, group)| group.is_gone()) {
            self.ready.push(ProbeEvent::Reaped { child });
        }
    }
}
