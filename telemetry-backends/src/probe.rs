//! What every back end offers.

use serde::{Deserialize, Serialize};

use crate::lines::{Answer, Op};
use crate::{Card, Reading};

/// One card's `describe` or `read`, which may run on any thread.
pub type Task = Box<dyn FnOnce() -> Result<Answer, ProbeError> + Send>;

/// A source of GPU readings. Any call may block for ever or crash, so the agent makes them in a child process.
///
/// A key is the back end's own name for a card. `list` comes first; `describe` and `read` follow in any order, and a
/// key means the same card in every process that returns the same list.
pub trait GpuProbe {
    /// The keys of the cards that are there now, found without opening a card.
    fn list(&mut self) -> Result<Vec<String>, ProbeError>;
    /// What does not change about one card.
    fn describe(&mut self, key: &str) -> Result<Card, ProbeError>;
    /// One card's present state. A sleeping card is not woken.
    fn read(&mut self, key: &str) -> Result<Reading, ProbeError>;
    /// The same work as a task that may run beside those of other cards. `None` if the cards must take turns.
    fn task(&mut self, _op: Op, _key: &str) -> Option<Task> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The library, tool, driver or card is not on this machine.
    Absent,
    /// It is there, and this back end can't read it.
    Unsupported,
    /// The card was there and no longer answers.
    Lost,
    /// Anything else, including kinds that a later version adds.
    #[serde(other)]
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ProbeError {
    pub kind: ErrorKind,
    /// What failed, on what, and what to do.
    pub message: String,
}

impl ProbeError {
    pub fn absent(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Absent, message: message.into() }
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unsupported, message: message.into() }
    }

    pub fn lost(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Lost, message: message.into() }
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Failed, message: message.into() }
    }
}
