//! Hands each of the agent's commands to the driver that carries it out.

use std::rc::Rc;

use tokio::task::{JoinHandle, spawn_local};

use super::drivers::connections::Connections;
use super::drivers::pairing::PairingConnection;
use super::inbox::Inbox;
use super::threads::disk::{Disk, Job};
use super::threads::sheets::SheetWatcher;
use crate::net::Connector;
use crate::observe::logs;
use crate::os::process::{self, Backends};
use meris_core::agent::command::{Command, PairingCommand};
use meris_core::agent::event::Event;
use meris_core::protocol::close::Fatal;

pub struct Outside {
    pub backends: Backends,
    pub connections: Connections,
    pub connector: Rc<Connector>,
    /// Set once the agent has finished, to the server's reason if the server stopped it.
    pub exit: Option<Option<Fatal>>,
    pairing: PairingConnection,
    disk: Disk,
    sheets: SheetWatcher,
    check: Option<JoinHandle<()>>,
    inbox: Inbox,
}

impl Outside {
    pub fn new(backends: Backends, connector: Connector, disk: Disk, sheets: SheetWatcher, inbox: &Inbox) -> Self {
        let connector = Rc::new(connector);
        Self {
            backends,
            connections: Connections::new(connector.clone(), inbox.clone()),
            pairing: PairingConnection::new(connector.clone(), inbox.clone()),
            connector,
            exit: None,
            disk,
            sheets,
            check: None,
            inbox: inbox.clone(),
        }
    }

    pub fn execute(&mut self, command: Command) {
        match command {
            Command::Probe(command) => self.backends.execute(command),
            Command::Connect(id) => self.connections.connect(id),
            Command::Send(id, message) => self.connections.send(id, message.0),
            Command::Close(id, code) => self.connections.close(id, code),
            Command::Pairing(command) => self.pair(command),
            Command::SyncState { in_memory, unsaved } => self.disk.request(Job::Sync { in_memory, unsaved }),
            Command::WatchSheets { codes, tokens } => self.sheets.watch(codes, tokens),
            Command::RunCheck(command) => self.run_check(command),
            Command::Log(line) => logs::write(line.level, line.kind, &line.message, &line.fields),
            Command::SetLogLevel(level) => logs::set_level(level),
            Command::Exit(cause) => self.exit = Some(cause),
        }
    }

    fn pair(&mut self, command: PairingCommand) {
        match command {
            PairingCommand::Lock => self.disk.request(Job::LockForPairing),
            PairingCommand::Connect => self.pairing.connect(),
            PairingCommand::Record(pairing) => self.disk.request(Job::RecordPairing(pairing)),
            PairingCommand::Send { code, name } => self.pairing.send(code, name),
            PairingCommand::Unlock => {
                self.pairing.close();
                self.disk.request(Job::Unlock);
            }
        }
    }

    fn run_check(&mut self, command: Vec<String>) {
        if let Some(earlier) = &self.check {
            earlier.abort();
        }
        let inbox = self.inbox.clone();
        self.check = Some(spawn_local(async move {
            let result = process::run_check(&command).await;
            inbox.send(Event::CheckFinished(result)).await;
        }));
    }
}
