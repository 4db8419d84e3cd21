//! Everything that the agent can ask the outside world to do.

use std::fmt;
use std::path::PathBuf;

use super::probing::ProbeCommand;
use crate::config::LogLevel;
use crate::protocol::Code;
use crate::protocol::close::Fatal;
use crate::state::{Change, Pairing, State};

/// Names a session's connection too, as a session opens no new one until the last has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

#[derive(Debug)]
pub enum Command {
    Probe(ProbeCommand),
    Connect(SessionId),
    Send(SessionId, Json),
    /// Closes with this code, or gives up opening.
    Close(SessionId, u16),
    Pairing(PairingCommand),
    /// Saves `unsaved`, and reads the stored state back. Only one is under way at a time.
    SyncState {
        in_memory: Box<State>,
        unsaved: Vec<Change>,
    },
    /// Reads these sheets now, and again whenever they change.
    WatchSheets {
        codes: Option<PathBuf>,
        tokens: Option<PathBuf>,
    },
    /// Runs the owner's check, in place of one that is still running.
    RunCheck(Vec<String>),
    Log(LogLine),
    SetLogLevel(LogLevel),
    /// The agent has finished. It names the server's reason, if the server stopped it.
    Exit(Option<Fatal>),
}

/// The steps of one pairing, in order.
#[derive(Debug)]
pub enum PairingCommand {
    Lock,
    Connect,
    Record(Pairing),
    Send { code: Code, name: String },
    Unlock,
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
