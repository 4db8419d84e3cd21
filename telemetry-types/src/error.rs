//! Why a backend has no answer.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    /// The library, tool, driver or GPU is not on this machine.
    Absent,
    /// It is there, and this backend can't read it.
    Unsupported,
    /// The GPU was there and no longer answers.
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
