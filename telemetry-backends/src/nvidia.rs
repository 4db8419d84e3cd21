//! What NVML and nvidia-smi have in common.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::sysfs::attribute::{entries, text};
use crate::{ProbeError, Throttle};

pub const VENDOR: &str = "nvidia";
pub const UNNAMED: &str = "NVIDIA GPU";
pub const UNSUPPORTED: &str = "the card doesn't support this query";
pub const DENIED: &str = "the driver denies this query, as in a container with part of a card; give it the whole card";
pub const TOO_OLD: &str = "the driver is too old for this query; upgrade it";
pub const MIG_HIDES_LOAD: &str = "MIG is on, and the driver gives no load for a partitioned card";
pub const SHARED_MEMORY: &str = "the card shares system memory, and the driver doesn't count its use";
pub const LOST_REMEDY: &str = "look for an XID in the kernel's log, then reset the card or reboot";
pub const MISMATCH_REMEDY: &str = "reload the nvidia kernel modules or reboot, to finish the driver's upgrade";
pub const ACCESS_REMEDY: &str =
    "give the agent's user, container or sandbox access to /dev/nvidiactl and the /dev/nvidiaN devices";

pub fn not_loaded() -> ProbeError {
    ProbeError::absent(format!(
        "NVIDIA's driver is not loaded, or its devices are hidden; load it with `modprobe nvidia`, or {ACCESS_REMEDY}"
    ))
}

/// The rest of the mask is idleness and clocks that someone chose, which are no fault.
const THROTTLE_BITS: &[(u64, Throttle)] = &[
    (0x04, Throttle::PowerCap),
    (0x20 | 0x40, Throttle::Thermal),
    (0x80, Throttle::PowerBrake),
    (0x08, Throttle::HardwareSlowdown),
];

pub fn throttles(mask: u64) -> Vec<Throttle> {
    THROTTLE_BITS.iter().filter(|(bits, _)| mask & bits != 0).map(|(_, throttle)| *throttle).collect()
}

/// Changes when a card comes or goes or the driver is reloaded, none of which a running NVML notices.
#[derive(PartialEq, Eq)]
pub struct DriverState {
    version: Option<String>,
    /// The driver's links to its cards. One that is made again has a new inode.
    bound: Vec<(PathBuf, Option<u64>)>,
}

impl DriverState {
    pub fn look(root: &Path) -> Self {
        let with_inode = |link: PathBuf| {
            let inode = link.symlink_metadata().ok().map(|metadata| metadata.ino());
            (link, inode)
        };
        Self {
            version: text(root.join("module/nvidia/version")),
            bound: entries(root.join("bus/pci/drivers/nvidia")).into_iter().map(with_inode).collect(),
        }
    }
}
