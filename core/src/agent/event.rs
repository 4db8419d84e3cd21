//! Everything that can happen to the agent.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::command::{RequestId, SessionId};
use super::lending::CheckFailure;
use super::probing::ProbeEvent;
use super::requests::Request;
use crate::config::Config;
use crate::history::OfferedTime;
use crate::power::Power;
use crate::processes::Found;
use crate::protocol::messages::ServerMessage;
use crate::protocol::pairing_reply::Outcome;
use crate::protocol::{Code, Token};
use crate::state::Pauses;

/// The time of an event, on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Since the agent started. It never jumps, so every timeout uses it.
    pub uptime: Duration,
    /// For what people mean by a time: schedules, pauses and reports.
    pub wall: Timestamp,
}

impl Now {
    /// The wall time at `uptime`, if the wall clock runs on evenly from now.
    pub fn wall_at(self, uptime: Duration) -> Timestamp {
        let wall = if uptime >= self.uptime {
            self.wall.checked_add(uptime - self.uptime)
        } else {
            self.wall.checked_sub(self.uptime - uptime)
        };
        wall.unwrap_or(self.wall)
    }
}

#[derive(Debug)]
pub enum Event {
    /// The agent's deadline has come.
    Tick,
    Probe(Vec<ProbeEvent>),
    Connection(SessionId, ConnectionEvent),
    Pairing(PairingEvent),
    History(HistoryEvent),
    /// What a command asks. It gets one `Command::Reply`, unless the agent exits first.
    Request(RequestId, Request),

    /// The answer to `Command::SaveState`.
    StateSaved(Result<Saved, String>),
    /// The state folder may have changed, so the state is saved again if need be. An error says what is missing there and can't be put back.
    FolderChecked(Result<(), String>),
    CodesRead(Result<CodeSheet, String>),
    TokensRead(Result<TokenSheet, String>),
    /// A changed `ca_file` was loaded, or couldn't be.
    TrustReloaded(Result<(), String>),
    /// The port's token, certificate or key has turned bad, or all are good again.
    PortFilesRead {
        warning: Option<String>,
    },
    /// A reload was asked for.
    ConfigRead(ConfigRead),
    /// The file has changed, and no reload was asked for.
    ConfigFileChanged(ConfigRead),
    HostZoneChanged(TimeZone),

    PausesRead(Pauses),
    PowerRead(Power),
    /// The owner's check exited 0, or else failed with this detail.
    CheckFinished(Result<(), CheckFailure>),
    ProcessesFound(Found),
    /// A line from the Kubernetes container.
    KubernetesLine(Vec<u8>),

    /// The machine woke from a suspend.
    Woke,
    Stop,
}

/// A connection's last event is `Failed`, `Cancelled` or `Closed`.
#[derive(Debug)]
pub enum ConnectionEvent {
    Opened,
    Received(ServerMessage),
    /// A ping or a pong.
    Heard,
    /// The server broke WebSocket's rules or our size limit, and is owed this close code.
    Violated(u16),
    /// It never opened.
    Failed {
        cause: String,
        retry_after: Option<Duration>,
    },
    /// It was told to close before it had opened.
    Cancelled,
    Closed(u16),
}

/// The answers to the `PairingCommand`s.
#[derive(Debug)]
pub enum PairingEvent {
    Connected(Result<(), String>),
    Answered(Outcome),
}

/// What a save found on the disk.
#[derive(Debug, Default, PartialEq)]
pub struct Saved {
    /// The names of the devices whose tokens the disk had lost.
    pub restored: Vec<String>,
    /// Why the file of faults can't be read, and so wasn't written.
    pub faults_unreadable: Option<String>,
}

/// The answers to the `HistoryCommand`s.
#[derive(Debug)]
pub enum HistoryEvent {
    Opened { offered_earlier: OfferedTime },
    Saved(Result<(), String>),
}

/// What `pairing.codes_file` holds for this host. A missing file is an empty sheet.
#[derive(Debug, Default)]
pub struct CodeSheet {
    pub own: Vec<Code>,
    pub unnamed: Vec<Code>,
    pub warning: Option<String>,
}

/// The settings as they are now, or why they don't load.
pub type ConfigRead = Result<Box<Config>, String>;

/// What `pairing.tokens_file` holds for this host. A missing file is an empty sheet.
#[derive(Debug, Default)]
pub struct TokenSheet {
    /// By name in lower case: the token, or why the sheet's lines for that name can't be used.
    pub by_name: BTreeMap<String, Result<Token, String>>,
    /// It seems to be half copied, so a name that it lacks may have a token all the same.
    pub is_cut: bool,
    pub warning: Option<String>,
}
