//! The agent as a command runs it, where none is running: with sessions off, and only until it has answered.

use std::pin::pin;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::inbox::{Inbox, Input};
use super::outside::{Network, Outside};
use super::replies::Message;
use super::threads::disk::Disk;
use super::threads::processes::ProcessLookups;
use super::{Daemon, startup, stop_signal};
use crate::net::Connector;
use crate::os::process::Backends;
use crate::state_folder::{CommandLock, Folder, StateWriter};
use meris_core::agent::event::Event;
use meris_core::agent::requests::{Credential, Pair, Refusal, Reply, Request};
use meris_core::agent::{Agent, Role, Survey};
use meris_core::config::Config;
use meris_core::state::{Pauses, State};

/// Lists and reads every GPU once. It saves nothing, and needs no lock.
pub async fn survey(config: &Config, state: State) -> anyhow::Result<Survey> {
    let mut daemon = Daemon::without_sessions(config, Role::Survey, state)?;
    daemon.outside.processes = Some(ProcessLookups::start(config.telemetry.proc_root.clone(), daemon.inbox.clone())?);
    while !daemon.agent.has_read_every_gpu() {
        daemon.take_a_turn().await;
    }
    let now = daemon.now();
    Ok(daemon.agent.into_survey(now))
}

/// For a request that changes nothing.
pub async fn look_up(config: &Config, state: State, request: Request) -> anyhow::Result<Reply> {
    let daemon = Daemon::without_sessions(config, Role::Survey, state)?;
    Ok(daemon.answer(request, std::future::pending(), |_| {}).await)
}

/// For a request that changes the state.
pub async fn carry_out(
    config: &Config,
    lock: CommandLock,
    request: Request,
    warn: fn(String),
) -> anyhow::Result<Reply> {
    let folder = Folder::at(&config.state_dir);
    let state = folder.load()?;
    let writer = StateWriter::new(folder, &state);
    let mut daemon = Daemon::without_sessions(config, Role::Command, state)?;
    daemon.outside.disk = Some(Disk::start(writer, Some(lock), daemon.inbox.clone())?);
    // The other requests must work whatever is wrong with the proxy or the certificates.
    if matches!(request, Request::Pair(Pair { credential: Credential::Code(_), .. })) {
        daemon.outside.network = Some(Network::new(Connector::new(config)?, &daemon.inbox));
    }
    // Listening to it keeps a dropped SSH connection from ending the process while a token is on its way.
    let _hangup = signal(SignalKind::hangup())?;
    Ok(daemon.answer(request, stop_signal()?, warn).await)
}

impl Daemon {
    fn without_sessions(config: &Config, role: Role, state: State) -> anyhow::Result<Self> {
        let (inbox, inputs) = Inbox::new();
        let agent = Agent::new(config.clone(), role, startup::facts(), state, Pauses::default(), fastrand::u64(..));
        let outside = Outside::new(Backends::new(&config.telemetry)?, &inbox);
        Self::new(agent, outside, inbox, inputs)
    }

    async fn answer(mut self, request: Request, stop: impl Future<Output = ()>, warn: fn(String)) -> Reply {
        let (sender, mut messages) = mpsc::unbounded_channel();
        self.take_input(Input::Request(request, sender));
        let mut stop = pin!(stop);
        let mut is_stopping = false;
        loop {
            while let Ok(message) = messages.try_recv() {
                match message {
                    Message::Warning(warning) => warn(warning),
                    Message::Reply(reply) => return reply,
                }
            }
            if self.outside.exit.is_some() {
                return Err(Refusal::Failed(
                    "stopped before the change was saved; check the state folder's disk".into(),
                ));
            }
            tokio::select! {
                () = &mut stop, if !is_stopping => {
                    is_stopping = true;
                    self.give(Event::Stop);
                }
                () = self.take_a_turn() => {}
            }
        }
    }
}
