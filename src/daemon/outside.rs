//! Hands each of the agent's commands to the driver that carries it out.

use std::rc::Rc;

use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};

use super::drivers::connections::Connections;
use super::drivers::kubernetes;
use super::drivers::pairing::PairingConnection;
use super::inbox::Inbox;
use super::replies::Replies;
use super::threads::disk::Disk;
use super::threads::history::HistoryThread;
use super::threads::processes::ProcessLookups;
use super::threads::sheets::SheetWatcher;
use crate::net::Connector;
use crate::observe::logs;
use crate::os::process::{self, Backends};
use meris_core::agent::command::{Command, PairingCommand};
use meris_core::agent::event::Event;
use meris_core::protocol::close::Fatal;

/// An agent that a command runs has only the drivers that its request needs.
pub struct Outside {
    pub backends: Backends,
    pub replies: Replies,
    pub network: Option<Network>,
    pub disk: Option<Disk>,
    pub history: Option<HistoryThread>,
    pub sheets: Option<SheetWatcher>,
    pub kubernetes_request: watch::Sender<kubernetes::Request>,
    pub processes: Option<ProcessLookups>,
    /// Set once the agent has finished, to the server's reason if the server stopped it.
    pub exit: Option<Option<Fatal>>,
    check: Option<JoinHandle<()>>,
    inbox: Inbox,
}

pub struct Network {
    pub connector: Rc<Connector>,
    pub connections: Connections,
    pairing: PairingConnection,
}

impl Network {
    pub fn new(connector: Connector, inbox: &Inbox) -> Self {
        let connector = Rc::new(connector);
        Self {
            connections: Connections::new(connector.clone(), inbox.clone()),
            pairing: PairingConnection::new(connector.clone(), inbox.clone()),
            connector,
        }
    }
}

impl Outside {
    pub fn new(backends: Backends, inbox: &Inbox) -> Self {
        Self {
            backends,
            replies: Replies::default(),
            network: None,
            disk: None,
            history: None,
            sheets: None,
            kubernetes_request: watch::Sender::default(),
            processes: None,
            exit: None,
            check: None,
            inbox: inbox.clone(),
        }
    }

    pub fn execute(&mut self, command: Command) {
        match command {
            Command::Probe(command) => self.backends.execute(command),
            Command::Connect(id) => self.network().connections.connect(id),
            Command::Send(id, message) => self.network().connections.send(id, message.0),
            Command::Close(id, code) => self.network().connections.close(id, code),
            Command::Pairing(PairingCommand::Connect) => self.network().pairing.connect(),
            Command::Pairing(PairingCommand::Send { code, name }) => self.network().pairing.send(code, name),
            Command::Pairing(PairingCommand::Disconnect) => self.network().pairing.close(),
            Command::SaveState { state, reserves_room } => {
                self.disk.as_ref().expect("an agent that saves has a disk").save(state, reserves_room);
            }
            Command::Warn(id, warning) => self.replies.warn(id, warning),
            Command::Reply(id, reply) => self.replies.reply(id, reply),
            Command::WatchSheets { codes, tokens, pool_name } => {
                if let Some(sheets) = &self.sheets {
                    sheets.watch(codes, tokens, pool_name);
                }
            }
            Command::LookUpProcesses(question) => {
                if let Some(processes) = &mut self.processes {
                    processes.ask(question);
                }
            }
            Command::TellWatcher(line) => {
                self.kubernetes_request.send_replace(Some(line));
            }
            Command::RunCheck(command) => self.run_check(command),
            Command::History(command) => self.history.as_ref().expect("`run` keeps a history").request(command),
            Command::Log(line) => logs::write(line.level, line.kind, &line.message, &line.fields),
            Command::SetLogLevel(level) => logs::set_level(level),
            Command::Exit(cause) => self.exit = Some(cause),
        }
    }

    pub fn network(&mut self) -> &mut Network {
        self.network.as_mut().expect("an agent that has sessions or a code has a network")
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
