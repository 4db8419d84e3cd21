//! What a command asks of the agent, and what it gets back. Both travel over the socket as JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{Config, Mode};
use crate::protocol::{Code, Token};

/// A GPU is named as the user typed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Which GPUs these names mean.
    Identify(Vec<String>),
    /// Answered once no connection offers a paused GPU.
    ConfirmPauses,
    Pair(Pair),
    Unpair {
        server: String,
        gpu: Option<String>,
    },
    Release {
        gpu: Option<String>,
    },
    Resume {
        gpu: Option<String>,
        adopt: bool,
    },
    Export(TokenScope),
}

impl Request {
    /// Whether the service's group may ask it. The rest is for the agent's own user and root.
    pub fn is_open_to_the_group(&self) -> bool {
        matches!(self, Self::Identify(_) | Self::ConfirmPauses)
    }

    pub fn changes_the_state(&self) -> bool {
        !matches!(self, Self::Identify(_) | Self::ConfirmPauses | Self::Export(_))
    }
}

/// Which tokens a command means, by its own settings. A running agent's may differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenScope {
    pub server: String,
    pub mode: Mode,
}

impl TokenScope {
    pub fn of(config: &Config) -> Self {
        Self { server: config.server.to_string(), mode: config.mode }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pair {
    pub scope: TokenScope,
    pub credential: Credential,
    pub gpu: Option<String>,
    pub name: Option<String>,
    /// Replaces a token that still works.
    pub force: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Credential {
    Code(Code),
    Token(Token),
}

pub type Reply = Result<Answer, Refusal>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// The GPUs' ids, each once.
    Identified(Vec<String>),
    PausesConfirmed,
    Paired {
        /// False where the session had a working token, and nothing was spent.
        is_new: bool,
        name: String,
        worker_id: Option<String>,
        gpu: Option<String>,
    },
    Unpaired {
        changed: bool,
        /// The device's, if there was a token.
        name: Option<String>,
        gpu: Option<String>,
        /// The GPU is gone, and has been forgotten too.
        forgot_gpu: bool,
    },
    Released {
        changed: bool,
        gpu: Option<String>,
        /// A library may open a GPU that nobody asks it about. So the command looks for these files in `backends`.
        device_files: Vec<PathBuf>,
        /// The pid and the name of each that runs on.
        backends: Vec<(u32, String)>,
    },
    Resumed {
        changed: bool,
        gpu: Option<String>,
        /// The name of the device whose token was adopted.
        adopted: Option<String>,
    },
    Tokens(Vec<StoredToken>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// The command can't be right as it was typed.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    /// Nothing was done, so it can be asked again.
    #[error("stopped before anything was changed or spent")]
    Stopping,
}

/// One of this host's tokens, for `export`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredToken {
    pub token: Token,
    pub paired_as: String,
    pub gpu: Option<String>,
    /// The N of the `NAME-gpuN` that this host would look up with no state, or `None` for the host's own token.
    pub number: Result<Option<usize>, LeftOut>,
}

/// Why a token is not exported.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LeftOut {
    Foreign,
    Rejected,
    /// `may_return` is false for a GPU that is excluded or was replaced.
    NoGpu {
        may_return: bool,
    },
}
