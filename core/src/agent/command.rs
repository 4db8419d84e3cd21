//! Everything that the agent can ask the outside world to do.

use std::fmt;
use std::path::PathBuf;

use super::probing::ProbeCommand;
use super::requests::Reply;
use crate::config::LogLevel;
use crate::history::{Millis, Save};
use crate::processes::Question;
use crate::protocol::Code;
use crate::protocol::close::Fatal;
use crate::state::State;

/// Names a session's connection too, as a session opens no new one until the last has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

/// Ties a reply to its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

#[derive(Debug)]
pub enum Command {
    Probe(ProbeCommand),
    Connect(SessionId),
    Send(SessionId, Json),
    /// Closes with this code, or gives up opening.
    Close(SessionId, u16),
    Pairing(PairingCommand),
    /// Only one is under way at a time.
    SaveState {
        state: Box<State>,
        /// Also holds the disk space that one more token will take, and fails if there is none.
        reserves_room: bool,
    },
    /// Something that the maker of this request should hear before the reply.
    Warn(RequestId, String),
    Reply(RequestId, Reply),
    /// Reads these sheets now, and again whenever they change.
    WatchSheets {
        codes: Option<PathBuf>,
        tokens: Option<PathBuf>,
        /// The tokens are read for this name, in place of the host's own.
        pool_name: Option<String>,
    },
    /// A line of JSON for the Kubernetes watcher, in place of the last one.
    TellWatcher(String),
    /// Runs the owner's check, in place of one that is still running.
    RunCheck(Vec<String>),
    /// Answered with `Event::ProcessesFound`. Of several that are waiting, only the last may be.
    LookUpProcesses(Question),
    History(HistoryCommand),
    Log(LogLine),
    SetLogLevel(LogLevel),
    /// The agent has finished. It names the server's reason, if the server stopped it.
    Exit(Option<Fatal>),
}

/// The network's part in one pairing.
#[derive(Debug)]
pub enum PairingCommand {
    Connect,
    Send {
        code: Code,
        name: String,
    },
    /// Closes the connection unused.
    Disconnect,
}

#[derive(Debug)]
pub enum HistoryCommand {
    /// Recording starts at this moment. What was offered in the week before it is counted.
    Open(Millis),
    /// Only one is under way at a time.
    Save(Box<Save>),
}

/// A message for the server. Its `Debug` hides it, as `hello` holds the token.
pub struct Json(pub String);

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[message]")
    }
}

#[derive(Debug)]
pub struct LogLine {
    pub level: LogLevel,
    /// Each kind of line has a rate limit of its own, so that a flood of one hides no other.
    pub kind: &'static str,
    pub message: String,
    pub fields: Vec<(&'static str, String)>,
}

impl LogLine {
    pub fn new(level: LogLevel, kind: &'static str, message: impl Into<String>) -> Self {
        Self { level, kind, message: message.into(), fields: Vec::new() }
    }

    pub fn with(mut self, field: &'static str, value: impl Into<String>) -> Self {
        self.fields.push((field, value.into()));
        self
    }
}
