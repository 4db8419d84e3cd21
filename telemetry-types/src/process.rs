//! A process that has a GPU open.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuProcess {
    /// As the driver sees it, which in a container may be the host's number.
    pub pid: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<ProcessKind>,
}

/// Which contexts a process has on the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProcessKind {
    /// A compute context and no graphics context, or an MPS client.
    Compute,
    Graphics,
    Both,
    /// A kind that a later version adds.
    #[serde(other)]
    Other,
}

impl GpuProcess {
    pub fn new(pid: u32, memory_bytes: Option<u64>) -> Self {
        Self { pid, memory_bytes, kind: None }
    }

    pub fn of_kind(self, kind: ProcessKind) -> Self {
        Self { kind: Some(kind), ..self }
    }
}
