//! What NVML and nvidia-smi have in common.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::sysfs::attribute::{entries, text};
use crate::{ProbeError, Reading, Throttle};

pub const VENDOR: &str = "nvidia";
pub const UNNAMED: &str = "NVIDIA GPU";
pub const UNSUPPORTED: &str = "the GPU doesn't support this query";
pub const DENIED: &str = "the driver denies this query, as it does in an unprivileged container while MIG is on; \
    run the agent on the host or in a privileged container, or turn MIG off";
pub const TOO_OLD: &str = "the driver is too old for this query; upgrade it";
pub const MIG_HIDES_LOAD: &str = "MIG is on, and the driver gives no load for a partitioned GPU";
pub const SHARED_MEMORY: &str = "the GPU shares system memory, and the driver doesn't count its use";
pub const LOST_REMEDY: &str = "look for an XID in the kernel's log, then reset the GPU or reboot";
pub const MISMATCH_REMEDY: &str = "reload the nvidia kernel modules or reboot, to finish the driver's upgrade";
pub const ACCESS_REMEDY: &str =
    "give the agent's user, container or sandbox access to /dev/nvidiactl and the /dev/nvidiaN devices";
pub const CONTAINER_REMEDY: &str =
    "recreate a container that had the GPUs and lost them, as after `systemctl daemon-reload` on its host";
pub const NO_RECOVERY_ACTION: &str = "None";

pub fn not_loaded() -> ProbeError {
    ProbeError::absent(format!(
        "NVIDIA's driver is not loaded, or its devices are hidden; load it with `modprobe nvidia`, or {ACCESS_REMEDY}"
    ))
}

/// The reading of a GPU whose load query fails with "reset required".
/// The agent learns of a fault only from a reading, so an error in its place would leave the GPU offered.
pub fn reset_required_reading() -> Reading {
    let mut reading = Reading::unknown("the GPU must be reset before it answers");
    reading.needs_reset = Some("the driver refuses its queries until then".to_owned());
    reading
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

/// Whether a GPU of this name is part of a system on a chip, and has no memory of its own.
///
/// A memory query that has no answer doesn't prove it: virtual and faulty GPUs give none either.
pub fn shares_system_memory(name: &str) -> bool {
    const CHIPS: &[&str] = &["GB10", "Thor", "Orin", "Xavier", "Tegra", "nvgpu"];
    let mut words = name.split(|character: char| !character.is_ascii_alphanumeric());
    words.any(|word| CHIPS.iter().any(|chip| chip.eq_ignore_ascii_case(word)))
}

/// What the driver says about a GPU's need for a reset. Each is `None` where it doesn't say.
pub struct ResetSigns<'a> {
    /// In nvidia-smi's words, such as `None` or `Drain and Reset`.
    pub recovery_action: Option<&'a str>,
    pub is_remapping_pending: Option<bool>,
    pub has_remapping_failed: Option<bool>,
    /// GPUs before Ampere retire pages in place of remapping rows.
    pub is_retirement_pending: Option<bool>,
}

impl ResetSigns<'_> {
    /// The value of [`Reading::needs_reset`](crate::Reading::needs_reset).
    pub fn needs_reset(&self) -> Option<String> {
        if self.has_remapping_failed == Some(true) {
            return Some("a faulty memory row could not be remapped; the GPU may need replacing".to_owned());
        }
        if let Some(action) = self.recovery_action.filter(|action| *action != NO_RECOVERY_ACTION) {
            return Some(format!("the driver asks for the recovery action \"{action}\""));
        }
        if self.is_remapping_pending == Some(true) {
            return Some("a faulty memory row will be remapped at the next GPU reset".to_owned());
        }
        if self.is_retirement_pending == Some(true) {
            return Some(
                "a faulty memory page stays in use until the GPU is reset or the driver is reloaded".to_owned(),
            );
        }
        if self.recovery_action.is_none() && self.is_remapping_pending.or(self.is_retirement_pending).is_none() {
            return None;
        }
        Some(String::new())
    }
}

/// How far a GPU behind an NVSwitch has got with joining the others.
#[derive(Clone, Copy, PartialEq)]
pub enum Fabric {
    NotJoined,
    Failed,
    Joined,
}

/// The value of [`Reading::cannot_compute`]. Each argument is `None` where the driver doesn't say.
pub fn cannot_compute(is_prohibited: Option<bool>, fabric: Option<Fabric>) -> Option<String> {
    let reason = match fabric {
        _ if is_prohibited == Some(true) => "its compute mode is Prohibited; `nvidia-smi -c DEFAULT` allows jobs again",
        Some(Fabric::NotJoined) => "it hasn't joined its NVLink fabric; start nvidia-fabricmanager, or see its log",
        Some(Fabric::Failed) => "it failed to join its NVLink fabric; see the log of nvidia-fabricmanager",
        None if is_prohibited.is_none() => return None,
        None | Some(Fabric::Joined) => "",
    };
    Some(reason.to_owned())
}

/// Changes when a GPU comes or goes or the driver is reloaded, none of which a running NVML notices.
#[derive(PartialEq, Eq)]
pub struct DriverState {
    version: Option<String>,
    /// The driver's links to its GPUs. One that is made again has a new inode.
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
