//! What goes into the [`Prober`](super::Prober) and what comes out.

use telemetry_backends::lines::Request;

use super::ChildId;
use crate::state::KnownCard;

#[derive(Debug)]
pub enum ProbeEvent {
    Started {
        child: ChildId,
        pid: u32,
    },
    /// A line on its stdout.
    Line {
        child: ChildId,
        line: Vec<u8>,
    },
    /// Its latest line on stderr, already cut and cleaned.
    Stderr {
        child: ChildId,
        line: String,
    },
    /// It will write no more. `how` follows the backend's name in a message: "crashed with signal 11".
    Ended {
        child: ChildId,
        how: String,
    },
    /// It was killed, and nothing is left of it or of its process group.
    Reaped {
        child: ChildId,
    },
}

#[derive(Debug)]
pub enum ProbeCommand {
    Spawn {
        child: ChildId,
        backend: String,
    },
    Ask {
        child: ChildId,
        request: Request,
    },
    /// Every child gets one in the end, also one that has ended by itself.
    Kill {
        child: ChildId,
    },
}

/// A card has a new reading.
#[derive(Debug)]
pub struct CardRead {
    pub id: String,
    /// The XID errors that are new with this reading.
    pub xids: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct ProbeUpdate {
    pub commands: Vec<ProbeCommand>,
    /// Something in the inventory has changed, other than the figures of a reading.
    pub cards_changed: bool,
    pub read: Vec<CardRead>,
    /// The cards to store, as they are new or have changed.
    pub newly_known: Vec<KnownCard>,
    /// The ids of stored cards to drop, to make room for those.
    pub forgotten: Vec<String>,
}
