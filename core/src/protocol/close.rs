//! The ways in which a connection ends.

pub const NORMAL: u16 = 1000;
pub const GOING_AWAY: u16 = 1001;
pub const PROTOCOL_ERROR: u16 = 1002;
/// Never on the wire: it stands for a close frame that has no code.
pub const NO_STATUS: u16 = 1005;
/// Never on the wire: it stands for a connection that ended with no close frame.
pub const ABNORMAL: u16 = 1006;
/// A text message that is not UTF-8.
pub const INVALID_DATA: u16 = 1007;
pub const TOO_BIG: u16 = 1009;

/// An ending that is never retried with the same token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fatal {
    Removed,
    Replaced,
    Outdated,
}

impl Fatal {
    pub const ALL: [Self; 3] = [Self::Removed, Self::Replaced, Self::Outdated];

    pub fn from_close_code(code: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|fatal| fatal.close_code() == code)
    }

    pub fn close_code(self) -> u16 {
        match self {
            Self::Removed => 4001,
            Self::Replaced => 4002,
            Self::Outdated => 4003,
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Removed => 41,
            Self::Replaced => 42,
            Self::Outdated => 43,
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::Removed => "the server doesn't know this device (4001); run `meris-agent pair CODE` with a new code",
            Self::Replaced => {
                "another connection used this token (4002); stop that agent and restart this one, or run \
                 `meris-agent pair --force CODE` here"
            }
            Self::Outdated => "the server says this version is too old (4003); install a newer meris-agent",
        }
    }
}

/// Why a session connects again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Closed,
    ConnectFailed,
    Timeout,
    ProtocolError,
    GpusChanged,
}

impl Reason {
    pub const ALL: [Self; 5] =
        [Self::Closed, Self::ConnectFailed, Self::Timeout, Self::ProtocolError, Self::GpusChanged];

    pub fn name(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::ConnectFailed => "connect_failed",
            Self::Timeout => "timeout",
            Self::ProtocolError => "protocol_error",
            Self::GpusChanged => "cards_changed",
        }
    }
}
