//! What goes into the [`Prober`](super::Prober) and what comes out.

use telemetry_types::lines::Request;

use super::ChildId;
use crate::state::KnownGpu;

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

/// A GPU has a new reading.
#[derive(Debug)]
pub struct GpuRead {
    pub id: String,
    /// The XID errors that are new with this reading.
    pub xids: Vec<u32>,
    pub uncorrected_errors: Option<u64>,
}

#[derive(Debug, Default)]
pub struct ProbeUpdate {
    pub commands: Vec<ProbeCommand>,
    /// Something in the inventory has changed, other than the figures of a reading.
    pub gpus_changed: bool,
    pub read: Vec<GpuRead>,
    /// The GPUs to store, as they are new or have changed.
    pub newly_known: Vec<KnownGpu>,
    /// The ids of stored GPUs to drop, to make room for those.
    pub forgotten: Vec<String>,
}
