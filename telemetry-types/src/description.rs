//! What does not change about a GPU.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::PciAddress;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    /// `nvidia`, `amd`, `intel`, or another maker's name in lower case.
    pub vendor: String,
    /// The vendor's unique id, spelled the same by every backend that sees the GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pci: Option<PciAddress>,
    /// The driver's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_total_bytes: Option<u64>,
    /// The GPU has no memory of its own, so the host's RAM is its size.
    #[serde(default)]
    pub shares_system_memory: bool,
    #[serde(default)]
    pub form: Form,
    /// Why this backend can't read the GPU, or can't tell its size. Another backend may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreadable: Option<String>,
    /// It has no kernel driver, or one that no built-in backend reads, so the vendors' tools don't number it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_compute_driver: bool,
    /// The nodes under `/dev` that stand for this GPU alone. `release` checks that none stays open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub device_files: Vec<PathBuf>,
}

impl Description {
    pub fn new(name: impl Into<String>, vendor: impl Into<String>) -> Self {
        Self { name: name.into(), vendor: vendor.into(), ..Self::default() }
    }

    /// A GPU without a size is unreadable, for the reason given.
    pub fn set_memory_total(&mut self, bytes: Result<u64, String>) {
        let reason = match bytes {
            Ok(impossible @ (0 | u64::MAX)) => format!("the driver reports {impossible} bytes; see the kernel's log"),
            Ok(bytes) => {
                self.memory_total_bytes = Some(bytes);
                return;
            }
            Err(reason) => reason,
        };
        self.unreadable = Some(format!("its memory size is unknown: {reason}"));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    #[default]
    Discrete,
    /// Part of the processor.
    Integrated,
    /// Drives a console and computes nothing: a server's management chip, or a virtual machine's display.
    Display,
}
